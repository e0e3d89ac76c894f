"""Time the jobs over each key's events beside dfu's peers, and under --memory-limit 256m.

It writes its tables to the folder, unless they are there. Exits 1 where answers disagree.
"""

import sys
from pathlib import Path

import data
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from event_jobs import JOBS
from memory import LIMIT
from race import agree, parser_for, print_header, print_row, race
from single import run, table_flags

ROWS = 20_000_000
KINDS = {"view": 0.65, "cart": 0.2, "buy": 0.1, "leave": 0.05}
DAYS = 125


def write_tables(folder: Path) -> None:
    """The race's click log with a kind for each event, 5M balances, and stocks on four days in five."""
    rng = np.random.default_rng(1)
    folder.mkdir(parents=True, exist_ok=True)
    data.events(folder, rng, ROWS, 3)
    events = pq.read_table(folder / "events.parquet", columns=["user_id", "ts"])
    kinds = pa.array(list(KINDS)).take(rng.choice(len(KINDS), ROWS, p=list(KINDS.values())))
    data.write(folder, "actions", {"user_id": events["user_id"], "ts": events["ts"], "kind": kinds})
    count = ROWS // 4
    balances = {
        "user_id": events["user_id"].take(rng.integers(0, ROWS, count)),
        "ts": pa.array(data.START_US + np.sort(rng.choice(30 * data.DAY_US, count, replace=False)), pa.timestamp("us")),
        "balance": np.round(rng.lognormal(5, 1, count), 2),
    }
    data.write(folder, "balances", balances)
    items = rng.permutation(ROWS // 100).astype(np.int64) * 2_654_435_761 % (1 << 45)
    cells = np.sort(rng.choice(DAYS * len(items), ROWS, replace=False))
    days = pa.array((data.START_US // data.DAY_US + cells // len(items)).astype(np.int32), pa.date32())
    data.write(
        folder, "stocks", {"item_id": items[cells % len(items)], "day": days, "stock": rng.integers(0, 500, ROWS)}
    )


def main() -> int:
    parser = parser_for(__doc__, JOBS)
    parser.add_argument("--peers", default="duckdb,clickhouse,polars")
    args = parser.parse_args()
    if not (args.folder / "stocks.parquet").exists():
        write_tables(args.folder)
    is_right = race(JOBS, args) is not None
    print()
    print_header(["job", "256m"])
    for name in args.jobs:
        sql, tables = JOBS[name].spellings["dfu"][0], table_flags(args.folder)
        free, limited = run(args.dfu, sql, tables), run(args.dfu, sql, tables + LIMIT)
        agrees = limited.status == 0 and agree(free.rows() + limited.rows(), 1e-9)
        print_row([name, f"{limited.seconds:.1f} s, {limited.mb} MB" if agrees else None])
        is_right &= agrees
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
