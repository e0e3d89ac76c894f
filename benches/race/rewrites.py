"""Time plain SQL that a rewrite catches, beside the function and the plan that it replaces."""

import sys
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Case:
    rewrite: str
    plain: str
    # The job as it is written with the pack's function, if there is one.
    function: list[str] | None = None


def of_job(job: str, rewrite: str, plain: str | None = None) -> Case:
    spellings = JOBS[job].spellings
    return Case(rewrite, plain or spellings["datafusion"][0], spellings["dfu"])


CASES = {
    "row_number() = 1": of_job("dedup_many", "dedup"),
    "row_number() <= 3": of_job("dedup_top3", "dedup"),
    "row_number(), few keys": of_job("dedup_few", "dedup"),
    "DISTINCT ON": of_job("dedup_many", "dedup", DISTINCT_ON),
    "least(count(DISTINCT), 5)": of_job("distinct_many", "distinct_cap"),
    "least(count(DISTINCT), 20), few keys": of_job("distinct_few", "distinct_cap"),
    "array_agg(ORDER BY)": Case("aggregates", ORDERED_LIST),
    "count(DISTINCT text)": Case("aggregates", DISTINCT_TEXT),
    "count(DISTINCT text), 10 keys": Case("aggregates", DISTINCT_TEXT_FEW),
}


def main() -> int:
    args = parser_for(__doc__, CASES).parse_args()
    setup = setup_of(args)
    print_header(["SQL", "rewrite off", "rewritten", "function", "rewritten / function"])
    wrong = False
    for name in args.jobs:
        case = CASES[name]
        stock = measure("dfu", [f"SET fu.rewrite_{case.rewrite} = false; {case.plain}"], replace(setup, runs=1))
        rewritten = measure("dfu", [case.plain], setup)
        function = measure("dfu", case.function, setup) if case.function else None
        reference = function if case.function else stock
        rows = [result.row for result in (stock, rewritten, function) if result]
        if rewritten and reference and agree(rows, 1e-9):
            verdict = f"{rewritten.seconds / function.seconds:.2f}" if function else ""
        else:
            wrong, verdict = True, f"ANSWERS DIFFER {rows}"
        print_row([name, stock, rewritten, function if case.function else "", verdict])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
