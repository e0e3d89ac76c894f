"""Run the jobs under --memory-limit 256m. Exits 1 if one is wrong, too large, or slow to cancel."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobs import JOBS, ROW
from race import agree, parser_for, print_header, print_row
from single import run, table_flags

LIMIT = ["--memory-limit", "256m"]
MAX_MB = 512
MAX_CANCEL_S = 1.0


def must_finish() -> dict[str, str]:
    cases = {}
    for shape, key in {"": "user_id", ", distinct keys": "(user_id, ts)", ", one key": "item_id / 1000000000"}.items():
        cut = f"(events, key => {key}, time => ts, gap => '10m')"
        cases[f"dedup{shape}"] = f"SELECT {ROW} FROM dedup(events, key => {key}, latest => ts)"
        cases[f"sessionize{shape}"] = f"SELECT {ROW}, sum(session_number) FROM sessionize{cut}"
        cases[f"sessions{shape}"] = f"SELECT count(*), sum(events * session_number) FROM sessions{cut}"
    for shape, key in {", distinct keys": "id", ", one key": "visits / 1000"}.items():
        diff = f"table_diff(v1, v2, key => {key})"
        cases[f"table_diff{shape}"] = f"SELECT count(*), sum(old.visits), sum(new.balance) FROM {diff}"
    return cases


def cancel(dfu: Path, sql: str, flags: list[str], after: float) -> tuple[float, int]:
    """The seconds that Ctrl-C takes to stop `sql`, and the spill files that it leaves."""
    with tempfile.TemporaryDirectory() as spills:
        command, environment = [str(dfu), *flags, "-c", sql], os.environ | {"TMPDIR": spills}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            time.sleep(after)
            start = time.perf_counter()
            child.send_signal(signal.SIGINT)
        return time.perf_counter() - start, len(list(Path(spills).rglob("*")))


def main() -> int:
    required = must_finish()
    cases = required | {f"race: {name}": job.spellings["dfu"][0] for name, job in JOBS.items()}
    args = parser_for(__doc__, cases).parse_args()
    tables = table_flags(args.folder)
    print_header(["job", "no limit", "256m", "Ctrl-C halfway", "verdict"])
    failed = False
    for name in args.jobs:
        free, limited = run(args.dfu, cases[name], tables), run(args.dfu, cases[name], tables + LIMIT)
        stop, leftovers = cancel(args.dfu, cases[name], tables + LIMIT, limited.seconds / 2)
        if limited.status == 0:
            verdict = "ok" if agree(free.rows() + limited.rows(), 1e-9) else "WRONG"
        else:
            verdict = "refused" if "out of memory" in limited.output and name not in required else "FAILED"
        if limited.mb >= MAX_MB or stop > MAX_CANCEL_S or leftovers:
            verdict = "OVER A LIMIT"
        failed |= verdict not in ("ok", "refused")
        print_row([name, *(f"{r.seconds:.1f} s, {r.mb} MB" for r in (free, limited)), f"{stop:.2f} s", verdict])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
