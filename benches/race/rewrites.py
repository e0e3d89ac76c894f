"""Time plain SQL that a rewrite catches, beside the function and the plan that it replaces."""

import sys
from dataclasses import replace

from engines import measure
from jobs import JOBS, ROW
from race import agree, parser_for, print_header, print_row, setup_of

DISTINCT_ON = f"SELECT {ROW} FROM (SELECT DISTINCT ON (user_id) * FROM events ORDER BY user_id, ts DESC)"

# The job of the race, the rewrite, and the plain SQL if it is not stock's first spelling.
CASES = {
    "row_number() = 1": ("dedup_many", "dedup", None),
    "row_number() <= 3": ("dedup_top3", "dedup", None),
    "row_number(), few keys": ("dedup_few", "dedup", None),
    "DISTINCT ON": ("dedup_many", "dedup", DISTINCT_ON),
    "least(count(DISTINCT), 5)": ("distinct_many", "distinct_cap", None),
    "least(count(DISTINCT), 20), few keys": ("distinct_few", "distinct_cap", None),
}


def main() -> int:
    args = parser_for(__doc__, CASES).parse_args()
    setup = setup_of(args)
    print_header(["SQL", "rewrite off", "rewritten", "function", "rewritten / function"])
    wrong = False
    for name in args.jobs:
        job, rewrite, sql = CASES[name]
        plain = sql or JOBS[job].spellings["datafusion"][0]
        stock = measure("dfu", [f"SET fu.rewrite_{rewrite} = false; {plain}"], replace(setup, runs=1))
        rewritten, function = measure("dfu", [plain], setup), measure("dfu", JOBS[job].spellings["dfu"], setup)
        rows = [result.row for result in (stock, rewritten, function) if result]
        if rewritten and function and agree(rows, 1e-9):
            verdict = f"{rewritten.seconds / function.seconds:.2f}"
        else:
            wrong, verdict = True, f"ANSWERS DIFFER {rows}"
        print_row([name, stock, rewritten, function, verdict])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
