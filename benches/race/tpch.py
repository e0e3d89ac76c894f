"""Times the 22 TPC-H queries in two builds of dfu: python tpch.py DIR QUERIES --before PATH [--dfu PATH]."""

import argparse
import csv
import math
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
MOST_COST = 1.05
MOST_SECONDS = 120


def run(dfu: str, folder: Path, query: Path) -> tuple[float, list[str]]:
    """The seconds that a fresh process takes, and the cells that it prints."""
    tables = [f"--table={name}={folder / name}.parquet" for name in TABLES]
    start = time.perf_counter()
    done = subprocess.run(
        [dfu, *tables, "--format=csv", "-f", query], capture_output=True, text=True, check=True, timeout=MOST_SECONDS
    )
    return time.perf_counter() - start, [cell for row in csv.reader(done.stdout.splitlines()) for cell in row]


def is_same(one: str, other: str) -> bool:
    are_numbers = all(re.fullmatch(r"-?\d+\.\d+", cell) for cell in (one, other))
    return math.isclose(float(one), float(other), rel_tol=1e-6) if are_numbers else one == other


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the data, which tpchgen-cli makes if it is not there")
    parser.add_argument("queries", type=Path, help="has q1.sql to q22.sql")
    parser.add_argument("--before", required=True)
    parser.add_argument("--dfu", default="target/release/dfu")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    if not (arguments.folder / "lineitem.parquet").exists():
        subprocess.run(
            ["tpchgen-cli", "parquet", "-s", arguments.scale, f"--output-dir={arguments.folder}"], check=True
        )
    ratios, all_agree = [], True
    for number in range(1, 23):
        query = arguments.queries / f"q{number}.sql"
        # In turns, so that a slow spell of the machine falls on both.
        pairs = [
            [run(dfu, arguments.folder, query) for dfu in (arguments.before, arguments.dfu)]
            for _ in range(arguments.runs)
        ]
        (before, old), (after, new) = (min(runs) for runs in zip(*pairs, strict=True))
        agrees = len(old) == len(new) and all(map(is_same, old, new))
        ratios.append(after / before)
        all_agree &= agrees
        print(
            f"q{number:<3}{before:7.3f} s{after:7.3f} s{after / before:6.2f}{'' if agrees else '  the answers differ'}"
        )
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.3f}")
    return int(not all_agree or mean > MOST_COST)


if __name__ == "__main__":
    sys.exit(main())
