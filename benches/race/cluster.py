"""Run the race's jobs on two executors, at two sizes. Exits 1 where an answer differs from dfu's.

Sizes are in MB. `shuffled` is what the executors wrote for one another, compressed, and `growth` is its increase
for each byte more of the job's Parquet files.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from engines import Setup, measure
from jobs import JOBS
from race import agree, parser_for, print_header, print_row, setup_of

# Sketches that are merged in another order may give a neighbouring value.
APPROXIMATE = {"quantile_3": 1e-3, "quantile_few": 1e-3, "quantile_many": 1e-3}


@dataclass(frozen=True)
class Run:
    parquet: int
    shuffled: int
    seconds: str
    agrees: bool


@contextmanager
def cluster(command: str) -> Iterator[str]:
    """The address of a scheduler with two executors."""
    with tempfile.TemporaryDirectory() as folder:
        start = [command, "local", "--executors=2", "--port=0", f"--work-dir={folder}"]
        with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as local:
            assert local.stdout
            try:
                yield next(word for word in local.stdout.readline().split() if ":" in word)
            finally:
                local.terminate()


def run(name: str, local: Setup, remote: Setup) -> Run:
    [sql] = JOBS[name].spellings["dfu"]
    paths = [path for path in Path(local.folder).glob("*.parquet") if re.search(rf"\b{path.stem}\b", sql)]
    tables = [f"--table={path.stem}={path}" for path in paths]
    analyze = [remote.dfu, *remote.dfu_flags, *tables, "--format=csv", "-c", f"EXPLAIN ANALYZE {sql}"]
    [shuffled] = re.findall(r'Shuffled,"\d+ rows, (\d+) bytes', subprocess.check_output(analyze, text=True))
    one, two = (measure("dfu", [sql], setup) for setup in (local, remote))
    if not (one and two):
        sys.exit(f"{name} failed")
    return Run(
        parquet=sum(path.stat().st_size for path in paths),
        shuffled=int(shuffled),
        seconds=f"{one.seconds:.1f}, {two.seconds:.1f}",
        agrees=agree([one.row, two.row], APPROXIMATE.get(name, 1e-9)),
    )


def main() -> int:
    parser = parser_for(__doc__, JOBS)
    parser.add_argument("--larger", type=Path, required=True, help="where the larger tables are")
    args = parser.parse_args()
    setups = [setup_of(args), replace(setup_of(args), folder=str(args.larger.resolve()))]
    command = f"{setups[0].dfu}-cluster"
    print_header(["job", *["Parquet", "shuffled", "seconds in dfu, on the cluster"] * 2, "growth"])
    wrong = False
    with cluster(command) as address:
        flags = ["sql", f"--scheduler={address}"]
        for name in args.jobs:
            small, large = (run(name, setup, replace(setup, dfu=command, dfu_flags=flags)) for setup in setups)
            growth = (large.shuffled - small.shuffled) / (large.parquet - small.parquet)
            cells = [cell for r in (small, large) for cell in (f"{r.parquet / 1e6:.0f}", f"{r.shuffled / 1e6:.3f}", r.seconds)]
            agrees = small.agrees and large.agrees
            print_row([name, *cells, f"{growth:.3g}" if agrees else "ANSWERS DIFFER"])
            wrong |= not agrees
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
