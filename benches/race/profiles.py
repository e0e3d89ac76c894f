"""Times `dfu profile` beside DuckDB's SUMMARIZE: python profiles.py DIR [--dfu PATH]. data.py writes DIR."""

import argparse
import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

Rows = list[dict[str, Any]]

TABLES = ("events", "readings", "v1", "accounts")
RUNS = 3
# Four standard errors at the default cap.
DISTINCT_ERROR = 0.04


def in_dfu(dfu: str, path: Path) -> Rows:
    done = subprocess.run([dfu, "profile", str(path), "--format", "json"], stdout=subprocess.PIPE, check=True)
    return list(json.loads(done.stdout))


def in_duckdb(path: Path) -> Rows:
    summary = duckdb.connect().sql(f"SUMMARIZE SELECT * FROM '{path}'")
    return [dict(zip(summary.columns, row, strict=True)) for row in summary.fetchall()]


def best(run: Callable[[], Rows], runs: int) -> tuple[float, Rows]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        rows = run()
        times.append(time.perf_counter() - start)
    return min(times), rows


def mistakes(path: Path, ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    """SUMMARIZE rounds its NULLs and estimates its distinct values, so those are counted apart."""
    con = duckdb.connect()
    column, kind = f'"{theirs["column_name"]}"', theirs["column_type"]
    ranked = f"quantile_disc({column}, [0.25, 0.5, 0.75])" if ours["is_exact"] and ours["q50"] else "NULL"
    query = f"SELECT count(*) - count({column}), count(DISTINCT {column}), {ranked} FROM '{path}'"
    nulls, distinct, quartiles = con.sql(query).fetchall()[0]
    expected = {"column_name": theirs["column_name"], "row_count": theirs["count"], "null_count": nulls}
    yield from (f"{name} is {ours[name]}, not {value}" for name, value in expected.items() if ours[name] != value)
    values = {end: theirs[end] for end in ("min", "max")} | dict(
        zip(("q25", "q50", "q75"), quartiles or (), strict=False)
    )
    for name, value in values.items():
        # The two engines write times and floats differently.
        if not con.sql(f"SELECT ?::{kind} = ?::{kind}", params=[ours[name], value]).fetchall()[0][0]:
            yield f"{name} is {ours[name]}, not {value}"
    if ours["mean"] is not None and not math.isclose(ours["mean"], float(theirs["avg"])):
        yield f"mean is {ours['mean']}, not {theirs['avg']}"
    if not math.isclose(ours["distinct_count"], distinct, rel_tol=0 if ours["is_exact"] else DISTINCT_ERROR):
        yield f"distinct_count is {ours['distinct_count']}, not {distinct}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dfu", default="target/release/dfu")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--runs", type=int, default=RUNS)
    arguments = parser.parse_args()
    status = 0
    print("| Table | Rows | DuckDB | `dfu` | Times as fast |\n|---|---|---|---|---|")
    for name in arguments.tables:
        path = arguments.folder / f"{name}.parquet"
        theirs, summary = best(partial(in_duckdb, path), arguments.runs)
        ours, profile = best(partial(in_dfu, arguments.dfu, path), arguments.runs)
        print(f"| `{name}` | {summary[0]['count']:,} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} |")
        for our_row, their_row in zip(profile, summary, strict=True):
            for mistake in mistakes(path, our_row, their_row):
                print(f"{name}.{their_row['column_name']}: {mistake}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
