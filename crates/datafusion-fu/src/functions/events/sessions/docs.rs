//! The reference entries of the session functions.

use crate::udf::doc::{FunctionDoc, FunctionKind};

pub(super) const DOCS: [FunctionDoc; 3] = [
    FunctionDoc {
        name: "sessionize",
        kind: FunctionKind::Table,
        syntax: "sessionize(t, key => k, time => ts, gap => INTERVAL '10 minutes'\n    \
            [, max_length => '4h'] [, split_on => campaign] [, ends_on => kind = 'logout'] [, prefix => 's_'])",
        description: "Gives every row of `t` with its session. It adds `session_number` (1, 2, ... \
            per key), `session_start` and `session_id`, each after `prefix`. A session ends where \
            the time to the key's next event is more than `gap`; exactly `gap` continues it. A NULL \
            time gives NULL in all three.\n\n\
            A new session also starts at an event that is more than `max_length` after the start, \
            or whose `split_on` differs from the event before, or that follows one which meets \
            `ends_on`. Events of equal time always share a session: they stand for their greatest \
            `split_on`, and end the session if any of them meets `ends_on`.\n\n\
            `session_id` is a UUID made from the key and the start, so reruns and later events keep \
            it. A late event that moves the start, or joins two sessions, changes it.\n\n\
            `time` is a timestamp or a date, with an interval or text such as `'30m'`, `'1h30m'` or \
            `'10 minutes'` as the gap; or it is a number, with a number. A gap is elapsed time: a \
            day is 24 hours, and months and years are refused.",
        example: "SELECT ts, session_number, session_start FROM sessionize(\n  \
            (SELECT * FROM (VALUES ('a', 0), ('a', 10), ('a', 21)) v(k, ts)),\n  \
            key => k, time => ts, gap => 10)\nORDER BY ts",
        result: "ts | session_number | session_start\n0 | 1 | 0\n10 | 1 | 0\n21 | 2 | 21",
    },
    FunctionDoc {
        name: "sessions",
        kind: FunctionKind::Table,
        syntax: "sessions(t, key => k, time => ts, gap => INTERVAL '10 minutes'\n    \
            [, max_length => '4h'] [, split_on => campaign] [, ends_on => kind = 'logout'] [, prefix => 's_'])",
        description: "Gives one row per session. Its columns are the key, the three that \
            `sessionize` adds, `session_end` (the last event's time) and `events`. Rows with a NULL \
            time are left out. Keys that are expressions are named `key_1`, `key_2`, ... by position.",
        example: "SELECT k, session_start, session_end, events FROM sessions(\n  \
            (SELECT * FROM (VALUES ('a', 0), ('a', 10), ('a', 21)) v(k, ts)),\n  \
            key => k, time => ts, gap => 10)\nORDER BY session_start",
        result: "k | session_start | session_end | events\na | 0 | 10 | 2\na | 21 | 21 | 1",
    },
    WINDOW,
];

pub(super) const WINDOW: FunctionDoc = FunctionDoc {
    name: "sessionize",
    kind: FunctionKind::Window,
    syntax: "sessionize(ts, gap) OVER (PARTITION BY k ORDER BY ts)",
    description: "Gives each row's session number, as the table function does. Times must \
            ascend within the window: one that is out of order is an error.",
    example: "SELECT day, sessionize(day, '1 day') OVER (ORDER BY day) AS session\n\
            FROM (VALUES (DATE '2026-05-01'), (DATE '2026-05-02'), (DATE '2026-05-04')) v(day)\n\
            ORDER BY day",
    result: "day | session\n2026-05-01 | 1\n2026-05-02 | 1\n2026-05-04 | 2",
};
