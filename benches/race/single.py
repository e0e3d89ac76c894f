"""Runs one statement in a dfu process of its own."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    seconds: float
    mb: int
    status: int
    output: str
    cpu_seconds: float

    def rows(self) -> list[list[float]]:
        return [[float(cell) for cell in line.split(",")] for line in self.output.splitlines()[1:]]


def table_flags(folder: Path) -> list[str]:
    return [f"--table={path.stem}={path}" for path in folder.glob("*.parquet")]


def run(dfu: Path, sql: str, flags: Sequence[str] = ()) -> Run:
    command = [str(dfu), *flags, "--format", "csv", "-c", sql]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Run(seconds, usage.ru_maxrss // 1024, child.returncode, output, cpu_seconds)
