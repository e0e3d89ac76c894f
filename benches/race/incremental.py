"""Time `dfu incremental` on a sliding window of days, beside engines that recompute it.

Exits 1 if answers differ or an unchanged run reads source data.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import datafusion
import duckdb
import numpy as np
import pyarrow as pa
from data import labels, skewed, write
from race import agree, print_header, print_row
from single import run

SLIDES = 8
MEASURES = "count(*) AS n, sum(amount) AS spent, avg(ms) AS mean, max(ms) AS slowest"
# The key of each case: 1,000 pages, or 2M users.
KEYS = {"few groups": "page", "many groups": "user_id"}


@dataclass(frozen=True)
class Refresh:
    seconds: float
    row: list[float]
    report: str


def day(number: int) -> date:
    return date(2025, 1, 1) + timedelta(days=number)


def generate(folder: Path, days: int, rows: int) -> None:
    for number in range(days):
        rng, own = np.random.default_rng(number), folder / f"day={day(number)}"
        if not own.exists():
            own.mkdir(parents=True)
            columns = {
                "page": labels("/page/{}", 1000, skewed(rng, 1000, rows, 2)),
                "user_id": skewed(rng, 2_000_000, rows, 3),
                "amount": rng.integers(0, 10_000, rows) / 100,
                "ms": rng.lognormal(5, 1, rows).astype(np.int64),
            }
            write(own, "part", columns)


def query(key: str, where: str = "true") -> str:
    groups = f"SELECT {MEASURES} FROM events WHERE {where} GROUP BY {key}"
    return f"SELECT count(*), sum(n * n), sum(spent), sum(mean), sum(slowest) FROM ({groups})"


def refresh(dfu: Path, folder: Path, key: str, days: int, last: int) -> Refresh:
    command = [str(dfu), "incremental", "run", query(key), "--format=csv", f"--table=events={folder / 'events'}"]
    command += [f"--state={folder / 'state'}", f"--window=last {days} days", f"--end={day(last)}"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    row = [float(cell) for cell in done.stdout.splitlines()[1].split(",")]
    return Refresh(time.perf_counter() - start, row, done.stderr.strip())


def recomputations(dfu: Path, events: Path, key: str, first: int, last: int) -> dict[str, Callable[[], list[float]]]:
    sql = query(key, f"day BETWEEN '{day(first)}' AND '{day(last)}'")
    duckdb.read_parquet(str(events / "*/*.parquet"), hive_partitioning=True).create_view("events")
    ctx = datafusion.SessionContext()
    ctx.register_parquet("events", str(events), table_partition_cols=[("day", pa.date32())])
    return {
        "DuckDB": lambda: list(duckdb.sql(sql).fetchall()[0]),
        "DataFusion": lambda: list(ctx.sql(sql).to_pylist()[0].values()),
        "dfu": lambda: run(dfu, sql, [f"--table=events={events}"]).rows()[0],
    }


def timed(work: Callable[[], list[float]]) -> tuple[float, list[float]]:
    start = time.perf_counter()
    row = work()
    return time.perf_counter() - start, row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the days and the state")
    parser.add_argument("cases", nargs="*", default=list(KEYS))
    parser.add_argument("--days", type=int, nargs="+", default=[30, 90, 365])
    parser.add_argument("--rows", type=int, default=500_000, help="per day")
    parser.add_argument("--dfu", type=Path, default=Path("target/release/dfu"))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    events, state = args.folder / "events", args.folder / "state"
    generate(events, max(args.days) + SLIDES, args.rows)
    names = ["DuckDB", "DataFusion", "dfu", "first run", "unchanged", "slide", "worst slide", "speed-up", "state"]
    print_header(["case", *names])
    failed = False
    for case in args.cases:
        for days in args.days:
            ending_at, firsts = partial(refresh, args.dfu, args.folder, KEYS[case], days), []
            for _ in range(args.runs):
                shutil.rmtree(state, ignore_errors=True)
                firsts.append(ending_at(days - 1).seconds)
            stored = sum(path.stat().st_size for path in state.rglob("*"))
            unchanged = min((ending_at(days - 1) for _ in range(args.runs)), key=lambda done: done.seconds)
            slides = [ending_at(days + slide) for slide in range(SLIDES)]
            full = recomputations(args.dfu, events, KEYS[case], SLIDES, days + SLIDES - 1)
            peers = [min(timed(work) for _ in range(args.runs)) for work in full.values()]
            mean, worst = sum(done.seconds for done in slides) / SLIDES, max(done.seconds for done in slides)
            times = [*(seconds for seconds, _ in peers), min(firsts), unchanged.seconds, mean, worst]
            speed_up = min(times[:2]) / mean
            print_row([f"{case}, {days} days", *(f"{t:.3f}" for t in times), f"{speed_up:.1f}", f"{stored >> 20} MB"])
            if not agree([slides[-1].row, *(row for _, row in peers)], 1e-9) or "(0 B)" not in unchanged.report:
                failed = True
                print(f"WRONG {slides[-1]} {peers} {unchanged}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
