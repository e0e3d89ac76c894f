//! The reference entries.

use crate::udf::doc::{FunctionDoc, FunctionKind};

pub(super) const DOCS: [FunctionDoc; 4] = [
    FunctionDoc {
        name: "enrich",
        kind: FunctionKind::Table,
        syntax: "enrich(query [, prefix => 's_'])",
        description: "Runs a query that filters by joins and WHERE without dropping a row of its \
            leftmost table. Adds `kept`, `dropped_by` (the first check that did not pass) and \
            `checks` (a list of `{step, label, outcome}`). The kept rows are the query's rows, and \
            each other input row appears once.",
        example: "SELECT id, kept, dropped_by FROM enrich((\n  \
            SELECT t.id FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) t(id, account)\n  \
            JOIN (VALUES ('a', true), ('b', false)) a(name, active) ON a.name = t.account\n  \
            WHERE a.active\n)) ORDER BY id",
        result: "id | kept | dropped_by\n1 | true | NULL\n2 | false | a.active\n3 | false | join a",
    },
    FunctionDoc {
        name: "enrich_summary",
        kind: FunctionKind::Table,
        syntax: "enrich_summary(query)",
        description: "One row per check of `enrich`, counted in input rows: `step`, `label`, \
            `rows_in`, `dropped`, `rows_out`, `failed` (rows that are failed or unknown there, \
            first or not) and `failed_only_here` (those with no other such check).",
        example: "SELECT label, rows_in, dropped, failed FROM enrich_summary((\n  \
            SELECT * FROM (VALUES (1), (5), (7), (20)) t(x) WHERE x > 2 AND x % 5 = 0\n\
            )) ORDER BY step",
        result: "label | rows_in | dropped | failed\nt.x > 2 | 4 | 1 | 1\nt.x % 5 = 0 | 3 | 1 | 2",
    },
    CHECK,
    FunctionDoc {
        name: "left_outer_join",
        kind: FunctionKind::Table,
        syntax: "left_outer_join(a, b, ..., key => k | keys => [k1, k2, ...])",
        description: "Joins any number of tables to the first on one key, and keeps all rows of the \
            first. `keys` gives one key per table. NULL matches nothing. A key column of the same \
            name appears once; other names that clash take their table's position, as in `val_2`.",
        example: "SELECT * FROM left_outer_join(\n  \
            (SELECT * FROM (VALUES (1, 'a'), (2, 'b')) t(id, val)),\n  \
            (SELECT 1 AS id, 'x' AS val), (SELECT 2 AS id, 'y' AS val), key => id\n) ORDER BY id",
        result: "id | val | val_2 | val_3\n1 | a | x | NULL\n2 | b | NULL | y",
    },
];

pub(super) const CHECK: FunctionDoc = FunctionDoc {
    name: "check",
    kind: FunctionKind::Scalar,
    syntax: "check(label, test)",
    description: "Is `test`, in any query and at no cost. Within `enrich` it names the term of \
            WHERE, or the join, that it is part of. `label` is constant text.",
    example: "SELECT x, dropped_by FROM enrich((\n  \
            SELECT x FROM (VALUES (1), (-1)) t(x) WHERE check('positive', x > 0)\n)) ORDER BY x",
    result: "x | dropped_by\n-1 | positive\n1 | NULL",
};
