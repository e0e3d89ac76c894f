"""Small tables with NULLs, ties, NaN, decimals, zones and structs, as SQL that both engines read."""

from random import Random

# Floats are sums of powers of two, so that their totals do not depend on the order of rows.
VALUES: dict[str, list[str]] = {
    "INT": ["-2", "0", "1", "2", "3"],
    "BIGINT": ["-7", "0", "1", "2", "3", "12", "100"],
    "DOUBLE": ["NaN", "-0.0", "0.0", "0.5", "1.0", "2.0", "-1.25", "Infinity"],
    "DECIMAL(9, 2)": ["-1.25", "0.00", "0.50", "1.00", "1.25", "2.00", "12.75"],
    "VARCHAR": ["", "a", "A", "ab", "b", "8", "12", "a%"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["1969-12-31", "2024-02-29", "2024-03-10", "2024-03-31", "2024-11-03"],
    "TIMESTAMP": ["1969-12-31 23:59:59.5", "2024-02-29 00:00:00", "2024-03-10 02:30:00", "2024-11-03 01:30:00"],
    "TIMESTAMPTZ": ["2024-03-10 06:59:59+00", "2024-03-10 02:00:00-05", "2024-11-03 05:30:00+00"],
}
TYPES = list(VALUES)
COLUMNS = dict(zip(["i", "b", "f", "d", "s", "ok", "dt", "ts", "tz"], TYPES, strict=True))
NAMES = ["t", "u", "v"]


def literal(rng: Random, kind: str, nulls: float = 0.1) -> str:
    return f"CAST(NULL AS {kind})" if rng.random() < nulls else f"CAST('{rng.choice(VALUES[kind])}' AS {kind})"


def rows(rng: Random) -> str:
    """A query for a table with `id`, the `COLUMNS` and the struct `r`. It may be empty."""
    nulls = {name: rng.choice([0, 0.2, 0.5]) for name in COLUMNS}
    count = rng.choice([0, 1, 4, 7, 9, 12, 12])
    made = []
    for number in range(max(count, 1)):
        cells = [str(number), *(literal(rng, kind, nulls[name]) for name, kind in COLUMNS.items())]
        made.append(f"({', '.join([*cells, literal(rng, 'BIGINT'), literal(rng, 'VARCHAR')])})")
    names = ", ".join(COLUMNS)
    return (
        f"SELECT CAST(id AS BIGINT) AS id, {names}, CASE WHEN id % 4 <> 3 THEN {{b: rb, s: rs}} END AS r "
        f"FROM (VALUES {', '.join(made)}) x(id, {names}, rb, rs) WHERE id < {count}"
    )
