"""Time joins of 10M points with 1M ranges of very mixed widths, beside DuckDB and stock's joins."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from data import write
from engines import measure
from race import agree, parser_for, print_header, print_row, setup_of

POINTS, RANGES, SPAN = 10_000_000, 1_000_000, 10**12
SELECT = "SELECT count(*), sum(points.id), sum(ranges.id) FROM points"

CASES = {
    "inner": "JOIN ranges ON p BETWEEN lo AND hi",
    "left": "LEFT JOIN ranges ON p BETWEEN lo AND hi",
    "times": "JOIN ranges ON ts >= since AND ts < until",
    "keyed": "JOIN ranges ON points.k = ranges.k AND p BETWEEN lo AND hi",
}


def generate(folder: Path) -> None:
    """Widths span 7 powers of ten evenly, and a few ranges cover a fifth of everything."""
    rng = np.random.default_rng(1)
    p, lo = rng.integers(0, SPAN, POINTS), rng.integers(0, SPAN, RANGES)
    hi = lo + (10 ** rng.uniform(0, 7, RANGES)).astype(np.int64)
    hi[:5] = lo[:5] + SPAN // 5
    ts, since, until = (ends.astype("datetime64[us]") for ends in (p, lo, hi))
    folder.mkdir(parents=True, exist_ok=True)
    write(folder, "points", {"id": np.arange(POINTS), "k": rng.integers(0, 10_000, POINTS), "p": p, "ts": ts})
    ends = {"lo": lo, "hi": hi, "since": since, "until": until}
    write(folder, "ranges", {"id": np.arange(RANGES), "k": rng.integers(0, 10_000, RANGES), **ends})


def main() -> int:
    args = parser_for(__doc__, CASES).parse_args()
    generate(args.folder)
    setup, wrong = setup_of(args), False
    print_header(["join", "rewrite off", "duckdb", "dfu", "speed-up over DuckDB"])
    for name in args.jobs:
        sql = f"{SELECT} {CASES[name]}"
        # With no key, stock would try 10^13 pairs.
        tried = [f"SET fu.rewrite_range_join = false; {sql}"] if name == "keyed" else []
        stock = measure("dfu", tried, replace(setup, runs=1))
        duckdb, dfu = measure("duckdb", [sql], setup), measure("dfu", [sql], setup)
        rows = [result.row for result in (stock, duckdb, dfu) if result]
        if duckdb and dfu and agree(rows, 1e-15):
            verdict = f"{duckdb.seconds / dfu.seconds:.2f}"
        else:
            wrong, verdict = True, f"ANSWERS DIFFER {rows}"
        print_row([name, stock if tried else "not run", duckdb, dfu, verdict])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
