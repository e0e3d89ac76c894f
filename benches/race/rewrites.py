"""Time plain SQL that a rewrite catches, beside the function and the plan that it replaces."""

import sys
from dataclasses import replace

from engines import measure
from jobs import JOBS, ROW
from race import agree, parser_for, print_header, print_row, setup_of

DISTINCT_ON = f"SELECT {ROW} FROM (SELECT DISTINCT ON (user_id) * FROM events ORDER BY user_id, ts DESC)"


def grouped(call: str, key: str, rows: str = "true") -> str:
    groups = f"SELECT count(*) AS n, {call} AS x FROM events WHERE {rows} GROUP BY {key}"
    return f"SELECT count(*), sum(n), sum(x) FROM ({groups})"


# Without the rewrite, all users would not fit in memory.
SOME_USERS = "user_id % 20 = 0"
ORDERED_LIST = grouped("array_position(array_agg(amount > 50 ORDER BY ts, amount), true)", "user_id", SOME_USERS)
DISTINCT_TEXT = grouped("count(DISTINCT page)", "user_id", SOME_USERS)
DISTINCT_TEXT_FEW = grouped("count(DISTINCT user_id::TEXT)", "item_id % 10")

# The job of the race if there is one, the rewrite, and the plain SQL if it is not stock's first spelling.
CASES: dict[str, tuple[str | None, str, str | None]] = {
    "row_number() = 1": ("dedup_many", "dedup", None),
    "row_number() <= 3": ("dedup_top3", "dedup", None),
    "row_number(), few keys": ("dedup_few", "dedup", None),
    "DISTINCT ON": ("dedup_many", "dedup", DISTINCT_ON),
    "least(count(DISTINCT), 5)": ("distinct_many", "distinct_cap", None),
    "least(count(DISTINCT), 20), few keys": ("distinct_few", "distinct_cap", None),
    "array_agg(ORDER BY)": (None, "aggregates", ORDERED_LIST),
    "count(DISTINCT text)": (None, "aggregates", DISTINCT_TEXT),
    "count(DISTINCT text), 10 keys": (None, "aggregates", DISTINCT_TEXT_FEW),
}


def main() -> int:
    args = parser_for(__doc__, CASES).parse_args()
    setup = setup_of(args)
    print_header(["SQL", "rewrite off", "rewritten", "function", "rewritten / function"])
    wrong = False
    for name in args.jobs:
        job, rewrite, sql = CASES[name]
        spellings = JOBS[job].spellings if job else {}
        plain = sql or spellings["datafusion"][0]
        stock = measure("dfu", [f"SET fu.rewrite_{rewrite} = false; {plain}"], replace(setup, runs=1))
        rewritten = measure("dfu", [plain], setup)
        function = measure("dfu", spellings["dfu"], setup) if job else None
        rows = [result.row for result in (stock, rewritten, function) if result]
        if rewritten and (function if job else stock) and agree(rows, 1e-9):
            verdict = f"{rewritten.seconds / function.seconds:.2f}" if function else ""
        else:
            wrong, verdict = True, f"ANSWERS DIFFER {rows}"
        print_row([name, stock, rewritten, function if job else "", verdict])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
