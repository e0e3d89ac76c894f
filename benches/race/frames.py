"""Time the Python package beside Polars and DuckDB, from a Polars frame to a Polars frame.

The frames are the tables of data.py. Each spelling runs several times in a process of its own, and
its best run counts. Exits 1 where answers disagree, or where a stated limit is missed.
"""

import json
import subprocess
import sys
import time
from typing import Any

from race import agree, parser_for, print_header, print_row

LEAST_SPEED_UP = 1.5
MAX_IMPORT_SECONDS = 0.1

PAYLOAD = ["item_id", "amount", "page"]
VALUES = ["name", "city", "balance", "visits"]
OVER = "OVER (PARTITION BY user_id ORDER BY ts"
STARTS = (
    f"SELECT user_id, ts, CASE WHEN ts <= lag(ts) {OVER}) + INTERVAL '10 minutes' THEN 0 ELSE 1 END AS s FROM events"
)
NUMBERED = f"SELECT user_id, ts, sum(s) {OVER} ROWS UNBOUNDED PRECEDING)::BIGINT AS session_number FROM ({STARTS})"
SESSION = "session_start=c.ts.first(), session_end=c.ts.last(), events=pl.len()"
IS_START = "((c.user_id != c.user_id.shift()) | (c.ts.diff() > pl.duration(minutes=10))).fill_null(True)"


def both_engines(code: str) -> list[str]:
    return [f"{code}.collect(engine='{engine}')" for engine in ("streaming", "in-memory")]


def duckdb(sql: str) -> str:
    return f"duckdb.sql({sql!r}).pl()"


# For each job: its tables, each engine's spellings, and checksums of the `result`.
JOBS: dict[str, tuple[list[str], dict[str, list[str]], str]] = {
    "dedup": (
        ["events"],
        {
            "polars": both_engines(f"events.lazy().group_by('user_id').agg(c.ts.max(), pl.col({PAYLOAD}).max_by('ts'))")
            + both_engines("events.lazy().filter(c.ts == c.ts.max().over('user_id'))"),
            "duckdb": [
                duckdb(
                    "SELECT user_id, max(ts) AS ts, "
                    + ", ".join(f"arg_max({name}, ts) AS {name}" for name in PAYLOAD)
                    + " FROM events GROUP BY user_id"
                )
            ],
            "fu": ["fu.dedup(events, key='user_id', latest='ts').pl()"],
        },
        "result.select(pl.len(), c.item_id.sum(), c.amount.sum(), c.page.str.len_bytes().cast(pl.Int64).sum())",
    ),
    "sessions": (
        ["events"],
        {
            "polars": both_engines(
                f"events.lazy().select('user_id', 'ts').sort('user_id', 'ts').with_columns(s={IS_START}.cum_sum())"
                f".group_by('s').agg(c.user_id.first(), {SESSION})"
            ),
            "duckdb": [
                duckdb(
                    "SELECT user_id, session_number, min(ts) AS session_start, max(ts) AS session_end, "
                    f"count(*) AS events FROM ({NUMBERED}) GROUP BY ALL"
                )
            ],
            "fu": ["fu.sessions(events, key='user_id', time='ts', gap='10m').pl()"],
        },
        "result.select(pl.len(), c.events.max(), (c.session_end - c.session_start).dt.total_milliseconds().sum())",
    ),
    "diff": (
        ["v1", "v2"],
        {
            "polars": both_engines(
                "v1.lazy().join(v2.lazy(), on='id', how='full', coalesce=True).filter("
                + " | ".join(f"c.{name}.ne_missing(c.{name}_right)" for name in VALUES)
                + ")"
            ),
            "duckdb": [
                duckdb(
                    "SELECT * FROM v1 FULL JOIN v2 USING (id) WHERE "
                    + " OR ".join(f"v1.{name} IS DISTINCT FROM v2.{name}" for name in VALUES)
                )
            ],
            "fu": ["fu.table_diff(v1, v2, key='id').pl()"],
        },
        "result.select(pl.len(), (c.id % 1000).sum())",
    ),
}


def work(folder: str, job: str, code: str, runs: int) -> None:
    names: dict[str, Any] = {}
    exec("import datafusion_fu as fu, duckdb, polars as pl; c = pl.col", names)  # noqa: S102
    names["duckdb"].sql("SET enable_progress_bar = false")
    tables, _, checksums = JOBS[job]
    names |= {table: names["pl"].read_parquet(f"{folder}/{table}.parquet") for table in tables}
    times = []
    for _ in range(runs):
        names["result"] = None
        start = time.perf_counter()
        names["result"] = eval(code, names)
        times.append(time.perf_counter() - start)
    print(json.dumps([min(times), eval(checksums, names).row(0)]))


def in_process(code: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0]))


def main() -> int:
    args = parser_for(__doc__, JOBS).parse_args()
    print_header(["job", "polars", "duckdb", "fu", "speed-up over the best peer"])
    failed = False
    for job in args.jobs:
        call = f"import frames; frames.work({str(args.folder.resolve())!r}, {job!r}, %r, {args.runs})"
        best = [min(in_process(call % code) for code in spellings) for spellings in JOBS[job][1].values()]
        (*peers, ours), rows = zip(*best, strict=True)
        is_right = agree(rows, 1e-9)
        failed |= not is_right or min(peers) / ours < LEAST_SPEED_UP
        verdict = f"{min(peers) / ours:.2f}" if is_right else f"ANSWERS DIFFER {rows}"
        print_row([job, *(f"{seconds:.2f} s" for seconds in [*peers, ours]), verdict])
    timed = "import time; start = time.perf_counter(); import datafusion_fu; print(time.perf_counter() - start)"
    seconds = min(in_process(timed) for _ in range(args.runs))
    print(f"\nImport: {seconds * 1000:.0f} ms")
    return int(failed or seconds > MAX_IMPORT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
