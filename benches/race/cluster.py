"""Run the race's jobs on clusters of one-thread executors. Exits 1 where an answer differs from dfu's.

Each cell has the best time, the CPU seconds of all executors in one run, and the MB that they shuffled, compressed.
It needs Linux.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from engines import Setup, measure
from jobs import JOBS
from race import agree, parser_for, print_header, print_row, setup_of


@dataclass(frozen=True)
class Cluster:
    client: Setup
    executors: list[int]

    def cpu_seconds(self) -> float:
        fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split() for pid in self.executors]
        return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


@contextmanager
def cluster(local: Setup, executors: int) -> Iterator[Cluster]:
    command = f"{local.dfu}-cluster"
    with tempfile.TemporaryDirectory() as folder:
        secret = f"--secret={folder}/secret.pem"
        subprocess.run([command, "secret", secret], check=True, capture_output=True)
        start = [command, "local", secret, f"--executors={executors}", "--threads=1", "--port=0", f"--work-dir={folder}"]
        with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                address = next(word for word in server.stdout.readline().split() if ":" in word)
                children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
                client = replace(local, dfu=command, dfu_flags=["sql", secret, f"--scheduler={address}"])
                yield Cluster(client, [int(pid) for pid in children])
            finally:
                server.terminate()


def cost(sql: str, paths: list[Path], remote: Cluster) -> str:
    tables = [f"--table={path.stem}={path}" for path in paths]
    analyze = [remote.client.dfu, *remote.client.dfu_flags, *tables, "--format=csv", "-c", f"EXPLAIN ANALYZE {sql}"]
    before = remote.cpu_seconds()
    [shuffled] = re.findall(r'Shuffled,"\d+ rows, (\d+) bytes', subprocess.check_output(analyze, text=True))
    return f"{remote.cpu_seconds() - before:.1f} s of CPU, {int(shuffled) / 1e6:.1f} MB"


def main() -> int:
    parser = parser_for(__doc__, JOBS)
    parser.add_argument("--executors", default="1,2,4", help="the sizes of the clusters")
    args = parser.parse_args()
    local, sizes = setup_of(args), [int(size) for size in args.executors.split(",")]
    print_header(["job", "MB of Parquet", "dfu", *(f"{size} executors" for size in sizes)])
    wrong = False
    ratios: dict[int, list[float]] = {size: [] for size in sizes}
    with ExitStack() as stack:
        clusters = {size: stack.enter_context(cluster(local, size)) for size in sizes}
        for name in args.jobs:
            [sql] = JOBS[name].spellings["dfu"]
            paths = [path for path in Path(local.folder).glob("*.parquet") if re.search(rf"\b{path.stem}\b", sql)]
            alone, cells = measure("dfu", [sql], local), []
            for size, remote in clusters.items():
                result = measure("dfu", [sql], remote.client)
                if not (alone and result):
                    sys.exit(f"{name} failed")
                agrees = agree([alone.row, result.row], 1e-9)
                cells.append(f"{result.seconds:.2f} s, {cost(sql, paths, remote)}" if agrees else "ANSWERS DIFFER")
                ratios[size].append(result.seconds / alone.seconds)
                wrong |= not agrees
            megabytes = sum(path.stat().st_size for path in paths) / 1e6
            print_row([name, f"{megabytes:.0f}", f"{alone.seconds:.2f} s" if alone else "", *cells])
    for size, own in ratios.items():
        print(f"\n{size} executors take {statistics.geometric_mean(own):.2f} times dfu's time, and at most {max(own):.1f}")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
