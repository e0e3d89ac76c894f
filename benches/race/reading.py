"""Times a first query on CSV and JSON files beside DuckDB: python reading.py DIR [--dfu PATH]."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

ROWS = 5_000_000
RUNS = 3
EVENTS = f"""
SELECT range AS id, hash(range) % 2000000 AS user_id, 'page/' || hash(range, 1) % 10000 AS page,
    TIMESTAMP '2026-01-01' + to_seconds(hash(range, 2) % 30000000) AS ts,
    (hash(range, 3) % 1000000 / 100)::DECIMAL(9, 2) AS amount
FROM range({ROWS})"""
# For each file: its rows, how DuckDB writes them, and what DuckDB must be told to read them.
FILES = {
    "plain.csv": (EVENTS, "HEADER", ""),
    "quoted.csv": (EVENTS, "FORCE_QUOTE *", ""),
    "doubles.csv": (f"SELECT * REPLACE (amount / 7 AS amount) FROM ({EVENTS})", "HEADER", ""),
    "local.csv": (
        f"""SELECT * REPLACE (strftime(ts, '%d.%m.%Y %H:%M:%S') AS ts,
            replace(amount::TEXT, '.', ',') AS amount) FROM ({EVENTS})""",
        "DELIMITER ';'",
        ", decimal_separator = ',', timestampformat = '%d.%m.%Y %H:%M:%S'",
    ),
    "lines.json": (EVENTS, "FORMAT json", ""),
}
QUERY = """SELECT count(*), max(user_id), max(page), CAST(max(ts) AS DATE),
    CAST(floor(max(amount)) AS BIGINT) FROM {}"""


def in_dfu(dfu: str, path: Path) -> str:
    command = [dfu, "--format", "csv", "-c", QUERY.format(f"'{path}'")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (done.stdout or done.stderr).splitlines()[-1]


def in_duckdb(path: Path, options: str) -> str:
    table = f"read_{path.suffix[1:]}('{path}'{options})"
    return ",".join(map(str, duckdb.connect().sql(QUERY.format(table)).fetchall()[0]))


def best(run: Callable[[], str]) -> tuple[float, str]:
    timed = []
    for _ in range(RUNS):
        start = time.perf_counter()
        answer = run()
        timed.append((time.perf_counter() - start, answer))
    return min(timed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dfu", default="target/release/dfu")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    print("| File | MB | DuckDB | `dfu` |\n|---|---|---|---|")
    for name, (rows, writing, reading) in FILES.items():
        path = arguments.folder / name
        if not path.exists():
            duckdb.sql(f"COPY ({rows}) TO '{path}' ({writing})")
        theirs, expected = best(partial(in_duckdb, path, reading))
        ours, answer = best(partial(in_dfu, arguments.dfu, path))
        print(f"| `{name}` | {path.stat().st_size / 1e6:.0f} | {theirs:.2f} | {ours:.2f} |")
        if answer != expected:
            print(f"{name}: expected {expected}, got {answer}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
