"""Time the jobs on the tables of data.py, and on tables with ten times the rows."""

import sys
from dataclasses import replace
from pathlib import Path

from engines import measure
from jobs import JOBS
from race import parser_for, print_header, print_row, setup_of

MAX_GROWTH = 13


def main() -> int:
    parser = parser_for(__doc__, JOBS)
    parser.add_argument("--tenfold", type=Path, required=True, help="where the larger tables are")
    args = parser.parse_args()
    setups = [setup_of(args), replace(setup_of(args), folder=str(args.tenfold.resolve()))]
    print_header(["job", "small", "tenfold", "growth"])
    growths = []
    for name in args.jobs:
        small, large = (measure("dfu", JOBS[name].spellings["dfu"], setup) for setup in setups)
        growths.append(large.seconds / small.seconds if small and large else float("inf"))
        print_row([name, small, large, f"{growths[-1]:.1f}"])
    return int(max(growths) > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
