"""Time `dfu diff` beside datacompy on a CSV export and its Parquet copy. Exits 1 where counts disagree.

Each run is a fresh process that reads both files and makes the whole report. The time of datacompy leaves out
starting Python and its imports.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import duckdb
from race import parser_for, print_header, print_row

ROWS = 1_000_000
COLUMNS = """i AS id, hash(i) % 50000 AS customer, 'city ' || hash(i + 1) % 900 AS city, md5(i::TEXT) AS reference,
    (hash(i + 2) % 1000000 / 100)::DECIMAL(9, 2) AS amount, DATE '2024-01-01' + (i % 365)::INT AS day,
    TIMESTAMP '2024-01-01' + to_seconds(i * 31) AS seen, hash(i + 3) % 2 = 0 AS paid"""
Counts = tuple[int, int, int]


def write(folder: Path) -> None:
    """The copy lacks one row in 1,000, has 500 more, and has another city in one row of 100."""
    folder.mkdir(parents=True, exist_ok=True)
    table = f"SELECT * REPLACE (customer::INT AS customer) FROM (SELECT {COLUMNS} FROM range({ROWS + 500}) t(i))"
    duckdb.sql(f"{table} WHERE id < {ROWS}").write_csv(str(folder / "export.csv"))
    copy = f"SELECT * REPLACE (if(id % 100 = 7, 'moved', city) AS city) FROM ({table}) WHERE id % 1000 <> 999"
    duckdb.sql(copy).write_parquet(str(folder / "copy.parquet"))


def with_pandas(folder: Path) -> tuple[float, Counts]:
    import datacompy
    import pandas as pd

    start = time.perf_counter()
    old = pd.read_csv(folder / "export.csv", engine="pyarrow", parse_dates=["day", "seen"])
    new = pd.read_parquet(folder / "copy.parquet").astype({"amount": float, "day": old["day"].dtype})
    return reported(datacompy.PandasCompare(old, new, join_columns="id"), start)


def with_polars(folder: Path) -> tuple[float, Counts]:
    import datacompy
    import polars as pl

    start = time.perf_counter()
    new = pl.read_parquet(folder / "copy.parquet")
    old = pl.read_csv(folder / "export.csv", schema=new.schema)
    return reported(datacompy.PolarsCompare(old, new, join_columns="id"), start)


def reported(compare: Any, start: float) -> tuple[float, Counts]:
    compare.report()
    changed = len(compare.intersect_rows) - compare.count_matching_rows()
    return time.perf_counter() - start, (changed, len(compare.df2_unq_rows), len(compare.df1_unq_rows))


def in_new_process(job: Callable[[Path], tuple[float, Counts]], folder: Path) -> tuple[float, Counts]:
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(job, [folder])


def with_dfu(dfu: Path, folder: Path) -> tuple[float, Counts]:
    start = time.perf_counter()
    command: list[str | Path] = [dfu, "diff", folder / "export.csv", folder / "copy.parquet", "--key", "id"]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    totals = {name: int(count.replace(",", "")) for name, count in map(str.split, report.splitlines()[2:6])}
    return time.perf_counter() - start, (totals["changed"], totals["added"], totals["missing"])


def main() -> int:
    args = parser_for(__doc__, []).parse_args()
    write(args.folder)
    runs = [
        [in_new_process(with_pandas, args.folder) for _ in range(args.runs)],
        [in_new_process(with_polars, args.folder) for _ in range(args.runs)],
        [with_dfu(args.dfu, args.folder) for _ in range(args.runs)],
    ]
    print_header(["datacompy on pandas", "datacompy on Polars", "dfu diff"])
    print_row(f"{min(own)[0]:.2f}" for own in runs)
    counts = {counts for own in runs for _, counts in own}
    print(f"\nChanged, added and missing rows: {counts}")
    return int(len(counts) > 1)


if __name__ == "__main__":
    sys.exit(main())
