"""Compare the CPU time of each job on 16 threads with that on 2, each in fresh processes."""

import math
import statistics
import sys

from jobs import JOBS
from race import parser_for, print_header, print_row
from single import run, table_flags

MAX_GROWTH = 1.2


def main() -> int:
    args = parser_for(__doc__, JOBS).parse_args()
    print_header(["job", "2 threads", "16 threads", "growth"])
    growths = []
    for name in args.jobs:
        sql, tables = JOBS[name].spellings["dfu"][0], table_flags(args.folder)
        runs = [[run(args.dfu, sql, [*tables, f"--threads={n}"]) for _ in range(args.runs)] for n in (2, 16)]
        few, many = (min((one.cpu_seconds for one in own if one.status == 0), default=math.nan) for own in runs)
        growths.append(many / few)
        print_row([name, f"{few:.2f}", f"{many:.2f}", f"{growths[-1]:.2f}"])
    growth = math.exp(statistics.fmean(map(math.log, growths)))
    print(f"\nGeometric mean: {growth:.2f}")
    return int(not growth < MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
