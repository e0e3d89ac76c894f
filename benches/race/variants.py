"""Time dfu beside DuckDB on other shapes of data: python variants.py DIR [shape ...].

The tables are written into DIR on first use. Exits 1 where answers disagree.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
from engines import measure
from race import agree, parser_for, print_header, print_row, setup_of

ROWS = 5_000_000
USER = f"CAST(hash(i) % {ROWS // 10} * 2654435761 AS BIGINT)"
# Distinct, so that every engine keeps the same rows.
TIME = f"make_timestamp(i * 7919 % {ROWS} * 20000)"


@dataclass(frozen=True)
class Shape:
    key: str = USER
    key_columns: str = "k"
    extra_columns: int = 0
    order: str = "i"
    rows: int = ROWS
    threads: int = 2


SHAPES = {
    "integer key": Shape(),
    "string key": Shape(key=f"'customer number ' || {USER}"),
    "composite key": Shape(key=f"{USER} // 26544357610", key_columns="k, region"),
    "nullable key": Shape(key=f"CASE WHEN i % 10 > 0 THEN {USER} END"),
    "50 columns": Shape(extra_columns=45, rows=ROWS // 5),
    "sorted": Shape(order="k, ts"),
    "reversed": Shape(order="k DESC, ts DESC"),
    "one hot key": Shape(key=f"CASE WHEN i % 10 = 0 THEN {USER} ELSE 7 END"),
    "distinct keys": Shape(key="i * 2654435761"),
    "1 partition": Shape(threads=1),
    "16 partitions": Shape(threads=16),
}


def write(folder: Path, shape: Shape) -> None:
    folder.mkdir(parents=True)
    extra = "".join(f", CAST(hash(i, {n}) % 1000 AS INT) AS c{n}" for n in range(shape.extra_columns))
    rows = f"""
        SELECT i AS id, {shape.key} AS k, 'region ' || hash(i, 'r') % 10 AS region, {TIME} AS ts,
            CAST(hash(i, 'x') % 100000 AS BIGINT) AS x {extra}
        FROM range({shape.rows}) t(i) ORDER BY {shape.order}"""
    duckdb.sql(rows).write_parquet(str(folder / "t.parquet"))
    changed = f"SELECT * REPLACE (x + CAST(id % 100 = 0 AS INT) AS x) FROM ({rows}) WHERE id % 200 <> 1"
    duckdb.sql(changed).write_parquet(str(folder / "u.parquet"))


def jobs(shape: Shape) -> dict[str, tuple[str, list[str]]]:
    """For each job, its spelling in dfu and those in DuckDB."""
    key = shape.key_columns
    values = ["x", *(f"c{n}" for n in range(shape.extra_columns))]
    total = f"SELECT count(*), sum({' + '.join(values)})"
    over = f"OVER (PARTITION BY {key} ORDER BY ts"
    latest = ", ".join(f"arg_max({value}, ts) AS {value}" for value in values)
    starts = f"SELECT *, CASE WHEN ts <= lag(ts) {over}) + INTERVAL '10 minutes' THEN 0 ELSE 1 END AS s FROM t"
    grouped = f"SELECT count(*), avg(n) FROM (SELECT {{}} AS n FROM t GROUP BY {key})"
    paired = " AND ".join(f"t.{c} IS NOT DISTINCT FROM u.{c}" for c in [*key.split(", "), "id"])
    differs = " OR ".join(f"t.{c} IS DISTINCT FROM u.{c}" for c in ["region", "ts", *values])
    return {
        "dedup": (
            f"{total} FROM dedup(t, key => ({key}), latest => ts)",
            [
                f"{total} FROM (SELECT {latest} FROM t GROUP BY {key})",
                f"{total} FROM (SELECT * FROM t QUALIFY row_number() {over} DESC) = 1)",
            ],
        ),
        "distinct": (grouped.format("count_distinct_up_to(x, 5)"), [grouped.format("least(count(DISTINCT x), 5)")]),
        "quantile": (
            grouped.format("streaming_median(x)"),
            [grouped.format("quantile_disc(x, 0.5)")],
        ),
        "sessionize": (
            f"{total}, sum(session_number) FROM sessionize(t, key => ({key}), time => ts, gap => '10m')",
            [f"{total}, sum(n) FROM (SELECT *, sum(s) {over} ROWS UNBOUNDED PRECEDING) AS n FROM ({starts}))"],
        ),
        "diff": (
            f"SELECT count(*), sum(old.x) FROM table_diff(t, u, key => ({key}, id))",
            [f"SELECT count(*), sum(t.x) FROM t FULL JOIN u ON {paired} WHERE {differs}"],
        ),
    }


def main() -> int:
    args = parser_for(__doc__, SHAPES).parse_args()
    print_header(["shape", *jobs(Shape())])
    wrong = False
    for name in args.jobs:
        shape, folder = SHAPES[name], args.folder.resolve() / name.replace(" ", "_")
        if not folder.exists():
            write(folder, shape)
        setup = replace(setup_of(args), folder=str(folder), dfu_flags=["--threads", str(shape.threads)])
        cells = []
        for job, (ours, theirs) in jobs(shape).items():
            dfu = measure("dfu", [ours], setup)
            peer = measure("duckdb", [f"SET threads = {shape.threads}; {sql}" for sql in theirs], setup)
            if dfu and peer and agree([dfu.row, peer.row], 1e-4 if job == "quantile" else 1e-9):
                cells.append(f"{dfu.seconds:.2f} s, {peer.seconds / dfu.seconds:.1f}x")
            else:
                wrong = True
                cells.append(f"ANSWERS DIFFER {dfu and dfu.row} {peer and peer.row}")
        print_row([name, *cells])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
