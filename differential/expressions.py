"""Random expressions of a given type. They keep clear of the differences of dialect in docs/sql.md."""

import re
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from tables import TYPES, literal


class Column(NamedTuple):
    sql: str
    kind: str


Scope = list[Column]
INT, BIGINT, DOUBLE, DECIMAL, TEXT, BOOLEAN, DATE, TIMESTAMP, INSTANT = TYPES
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
DISTANCES = [("week", DATE), ("month", DATE), ("day", TIMESTAMP), ("hour", TIMESTAMP), ("year", INSTANT)]
ZONES = ["UTC", "America/New_York", "Asia/Kolkata"]

# Each <TYPE> stands for an expression of that type, and <op> for a comparison.
FORMS: dict[str, list[str]] = {
    INT: ["(<INT> + <INT>)", "(- <INT>)", "abs(<INT>)", "CAST(<BOOLEAN> AS INT)"],
    BIGINT: [
        "(<BIGINT> + <INT>)", "(<BIGINT> - <BIGINT>)", "(<BIGINT> * <INT>)", "(<BIGINT> % 3)", "(- <BIGINT>)",
        "CAST(<INT> AS BIGINT)", "TRY_CAST(<VARCHAR> AS BIGINT)", "CAST(length(<VARCHAR>) AS BIGINT)",
        "CAST(extract(hour FROM <TIMESTAMP>) AS BIGINT)", "CAST(extract(day FROM <DATE>) AS BIGINT)",
        "CAST(floor(<DECIMAL>) AS BIGINT)", "CAST(extract(hour FROM <TIMESTAMPTZ>) AS BIGINT)",
        "year(<DATE>)", "month(<TIMESTAMP>)", "day(<TIMESTAMPTZ>)", "hour(<TIMESTAMP>)", "dayofweek(<DATE>)",
        "epoch_ms(<TIMESTAMP>)", "len(<VARCHAR>)", "len(string_split(<VARCHAR>, <VARCHAR>))",
        *(f"date_diff('{part}', <{kind}>, <{kind}>)" for part, kind in DISTANCES),
    ],
    DOUBLE: [
        "(<DOUBLE> + <DOUBLE>)", "(<DOUBLE> * <INT>)", "(- <DOUBLE>)", "abs(<DOUBLE>)", "floor(<DOUBLE>)",
        "CAST(<BIGINT> AS DOUBLE)", "CAST(<DECIMAL> AS DOUBLE)", "epoch(<TIMESTAMP>)",
        "CAST(list_transform([<BIGINT>, <BIGINT>], lambda x: x + <INT>)[2] AS DOUBLE)",
    ],
    DECIMAL: ["(<DECIMAL> + <DECIMAL>)", "(<DECIMAL> - <INT>)", "(- <DECIMAL>)", "CAST(<INT> AS DECIMAL(9, 2))"],
    TEXT: [
        "lower(<VARCHAR>)", "(<VARCHAR> || <VARCHAR>)", "substr(<VARCHAR>, 2)", "CAST(<BIGINT> AS VARCHAR)",
        "strftime(<TIMESTAMP>, '%d/%m/%Y %-I:%M:%S.%f %p')", "regexp_extract(<VARCHAR>, '(a)|[0-9]+', 1)",
        "(to_json({a: <BIGINT>, b: [<VARCHAR>]}) ->> '$.b[0]')", "CAST(to_json({a: [<INT>]}) -> 'a' AS VARCHAR)",
    ],
    BOOLEAN: [
        "(<BOOLEAN> AND <BOOLEAN>)", "(<BOOLEAN> OR <BOOLEAN>)", "(NOT <BOOLEAN>)", "(<BOOLEAN> IS NOT TRUE)",
        "(<VARCHAR> LIKE 'a%')", "(<VARCHAR> NOT ILIKE '_')", "(<INT> <op> <BIGINT>)", "(<DECIMAL> <op> <INT>)",
        "(<DOUBLE> <op> <INT>)", "(<DATE> <op> <TIMESTAMP>)", "(<TIMESTAMP> <op> <TIMESTAMPTZ>)",
        "(<TIMESTAMP> - <TIMESTAMP> <op> INTERVAL '30 hours')", "(<DECIMAL> <op> 1.25)", "(<DOUBLE> <op> 0)",
    ],
    DATE: ["CAST(<TIMESTAMP> AS DATE)", "last_day(<DATE>)", "time_bucket(INTERVAL '2 weeks', <DATE>)"],
    TIMESTAMP: [
        "(<TIMESTAMP> + INTERVAL '1 month')", "(<DATE> + INTERVAL '6 hours')", "CAST(<DATE> AS TIMESTAMP)",
        "CAST(date_trunc('hour', <TIMESTAMP>) AS TIMESTAMP)", *(f"(<TIMESTAMPTZ> AT TIME ZONE '{z}')" for z in ZONES),
        "date_add(<TIMESTAMP>, <INT> * INTERVAL '1 day 2 hours')", "time_bucket(INTERVAL '7 hours', <TIMESTAMP>)",
        "time_bucket(INTERVAL '5 months', <TIMESTAMP>)", "strptime(strftime(<TIMESTAMP>, '%y %j %H'), '%y %j %H')",
    ],
    INSTANT: ["(<TIMESTAMPTZ> + INTERVAL '90 minutes')", "CAST(<TIMESTAMP> AS TIMESTAMPTZ)"],
}  # fmt: skip
# Here <T> is the type asked for, and <X> any one type.
OF_ANY_TYPE = [
    "CASE WHEN <BOOLEAN> THEN <T> ELSE <T> END", "CASE WHEN <BOOLEAN> THEN <T> END",
    "CASE <X> WHEN <X> THEN <T> ELSE <T> END", "coalesce(<T>, <T>)", "nullif(<T>, <T>)", "greatest(<T>, <T>)",
    "if(<BOOLEAN>, <T>, <T>)",
]  # fmt: skip
TESTS = [
    "(<X> <op> <X>)", "(<X> <op> <X>)", "(<X> = <X>)", "(<X> IS NULL)", "(<X> IS NOT NULL)",
    "(<X> IS DISTINCT FROM <X>)", "(<X> IS NOT DISTINCT FROM <X> AND <BOOLEAN>)", "(<X> BETWEEN <X> AND <X>)",
    "(<X> IN (<L>, <L>))", "(<X> NOT IN (<L>, <L>, <L>, <L>))", "(<X> IN (<X>, <L>))",
    # With no NULL in them, since DuckDB compares tuples as structs, in which NULL equals NULL.
    "((coalesce(<INT>, 0) + 1, <X> IS NULL) <op> (coalesce(<INT>, 2), <X> IS NULL))",
]  # fmt: skip


def fill(form: str, part: Callable[[str], str]) -> str:
    """`form`, with what `part` gives for each <name> in it."""
    return re.sub("<([A-Za-z]+)>", lambda found: part(found[1]), form)


def any_type(rng: Random, scope: Scope) -> str:
    """Mostly a type that a column has."""
    return rng.choice(scope).kind if scope and rng.random() < 0.9 else rng.choice(TYPES)


def expression(rng: Random, scope: Scope, kind: str, depth: int) -> str:
    if depth <= 0 or rng.random() < (0.05 if kind == BOOLEAN else 0.45):
        columns = [column.sql for column in scope if column.kind == kind]
        return rng.choice(columns) if columns and rng.random() < 0.85 else literal(rng, kind)
    other = any_type(rng, scope)
    kinds = {"T": kind, "X": other, "DECIMAL": DECIMAL}

    def part(name: str) -> str:
        if name == "op":
            return rng.choice(COMPARISONS)
        if name == "L":
            return literal(rng, other)
        return expression(rng, scope, kinds.get(name, name), depth - 1)

    choices = [FORMS[kind], FORMS[kind], OF_ANY_TYPE, *([TESTS] * 4 if kind == BOOLEAN else [])]
    return fill(rng.choice(rng.choice(choices)), part)


def aggregate(rng: Random, scope: Scope, is_window: bool) -> Column:
    kind = any_type(rng, scope)
    value = expression(rng, scope, kind, 1)
    distinct = "DISTINCT " if not is_window and rng.random() < 0.25 else ""
    calls = [
        ("count(*)", BIGINT),
        (f"count({distinct}{value})", BIGINT),
        (f"min({value})", kind),
        (f"max({value})", kind),
        (f"quantile_disc({value}, 0.4)", kind),
        # Ties would be open, so the order is by the value itself.
        (f"{rng.choice(['max_by', 'min_by'])}({value}, {value})", kind),
        (f"count_if({expression(rng, scope, BOOLEAN, 1)})", BIGINT),
    ]
    if kind in (INT, BIGINT, DOUBLE, DECIMAL):
        calls += [(f"sum({distinct}{value})", BIGINT if kind == INT else kind)] * 2
    if kind == BOOLEAN:
        calls += [(f"bool_and({value})", kind), (f"bool_or({value})", kind)]
    call, result = rng.choice(calls)
    return Column(
        call + (f" FILTER (WHERE {expression(rng, scope, BOOLEAN, 1)})" if rng.random() < 0.15 else ""), result
    )


def order(rng: Random, keys: list[str]) -> str:
    return ", ".join(f"{key} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}" for key in keys)


def window(rng: Random, scope: Scope, may_count_rows: bool) -> Column:
    """A call that counts rows is ordered by every column, so that only equal rows tie."""
    partition = f"PARTITION BY {rng.choice(scope).sql} " if rng.random() < 0.6 else ""
    call, kind = aggregate(rng, scope, is_window=True)
    if may_count_rows and rng.random() < 0.5:
        keys = order(rng, [column.sql for column in rng.sample(scope, len(scope))])
        value = rng.choice(scope)
        frame = rng.choice(
            ["1 PRECEDING AND 1 FOLLOWING", "2 PRECEDING AND 1 PRECEDING", "CURRENT ROW AND UNBOUNDED FOLLOWING"]
        )
        plain = [
            ("row_number()", BIGINT),
            ("ntile(3)", BIGINT),
            (f"lag({value.sql})", value.kind),
            (f"lead({value.sql}, 2)", value.kind),
        ]
        framed = [
            (call, kind),
            (call, kind),
            (f"first_value({value.sql})", value.kind),
            (f"last_value({value.sql})", value.kind),
        ]
        is_framed = rng.random() < 0.5
        call, kind = rng.choice(framed if is_framed else plain)
        return Column(f"{call} OVER ({partition}ORDER BY {keys}{f' ROWS BETWEEN {frame}' if is_framed else ''})", kind)
    keys = "ORDER BY " + order(rng, [rng.choice(scope).sql])
    if rng.random() < 0.3:
        return Column(f"{rng.choice(['rank', 'dense_rank'])}() OVER ({partition}{keys})", BIGINT)
    keys = rng.choice(["", keys, keys + " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"])
    return Column(f"{call} OVER ({partition}{keys})", kind)
