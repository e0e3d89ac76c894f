//! The entries of the function reference.

use crate::udf::doc::{FunctionDoc, FunctionKind};

pub(super) const DOCS: [FunctionDoc; 2] = [
    FunctionDoc {
        name: "table_diff",
        kind: FunctionKind::Table,
        syntax: "table_diff(old, new [, key => k] [, ignore => (c, ...)] [, tolerance => t] [, relative_tolerance => r] [, rename => {a: b}] [, trim => c] [, ignore_case => c] [, empty_as_null => c])",
        description: "Gives one row per difference between two tables. Its columns are the key, \
            `change` (`added`, `missing` or `changed`), the `fields` that changed, and the whole \
            rows as the structs `old` and `new`.\n\n\
            It compares the columns that both tables have, by name and exact value. Under a \
            repeated key, equal rows cancel and the rest pair in sorted order. Without a key, the \
            tables are compared as multisets of rows. A tolerance is a number, an interval, or one \
            per column: `{price: 0.01, seen: INTERVAL '1 second'}`. `rename` pairs columns \
            whose names differ by more than letter case. `trim`, `ignore_case` and `empty_as_null` \
            overlook those differences of text, and each takes `true` or some columns.",
        example: "WITH a(id, price) AS (VALUES (1, 10), (2, 20)), b(id, price) AS (VALUES (2, 25), (3, 30))\n\
            SELECT id, change, fields, old.price AS was, new.price AS now\n\
            FROM table_diff(a, b, key => id) ORDER BY id",
        result: "id | change | fields | was | now\n1 | missing | [] | 10 | NULL\n\
            2 | changed | [price] | 20 | 25\n3 | added | [] | NULL | 30",
    },
    FunctionDoc {
        name: "diff_summary",
        kind: FunctionKind::Table,
        syntax: "diff_summary(old, new [, key => k] [, ignore => (c, ...)] [, tolerance => t] [, relative_tolerance => r] [, rename => {a: b}] [, trim => c] [, ignore_case => c] [, empty_as_null => c])",
        description: "Counts what `table_diff` would list, as rows of `(change, field, count)`. \
            Five totals always come first, with a NULL field: `unchanged`, `added`, `missing`, \
            `changed`, and `duplicate_key`, the number of keys that either table repeats. Then comes \
            `changed` for each field that did, and `field_added`, `field_missing` or `field_retyped`, \
            with a count of 1, for each change of schema.",
        example: "WITH a(id, price) AS (VALUES (1, 10), (2, 20)), b(id, price, note) AS (VALUES (2, 25, ''))\n\
            SELECT * FROM diff_summary(a, b, key => id)",
        result: "change | field | count\nunchanged | NULL | 0\nadded | NULL | 0\nmissing | NULL | 1\n\
            changed | NULL | 1\nduplicate_key | NULL | 0\nchanged | price | 1\nfield_added | note | 1",
    },
];
