"""Runs one spelling of a job in one engine, in a process of its own, and times it."""

import atexit
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

Ask = Callable[[str], list[Any]]

LIMIT_S = 90.0
BUDGET_S = 5.0


@dataclass(frozen=True)
class Setup:
    folder: str
    dfu: str
    runs: int = 5
    dfu_flags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Result:
    seconds: float
    row: list[Any]
    mb: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mb} MB"


def connect_dfu(paths: dict[str, str], setup: Setup) -> Ask:
    tables = [word for name, path in paths.items() for word in ("--table", f"{name}={path}")]
    command = [setup.dfu, *setup.dfu_flags, *tables, "--format", "csv"]
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(shell.communicate)

    def ask(sql: str) -> list[Any]:
        assert shell.stdout
        print(f"{sql};", file=shell.stdin, flush=True)
        _header, row = shell.stdout.readline(), shell.stdout.readline()
        if not row:
            sys.exit(1)
        return [float(cell) for cell in row.split(",")]

    return ask


def connect(engine: str, setup: Setup) -> Ask:
    """A function from a query to its first row."""
    paths = {path.stem: str(path) for path in Path(setup.folder).glob("*.parquet")}
    if engine == "dfu":
        return connect_dfu(paths, setup)
    if engine in ("datafusion", "floor"):
        import datafusion

        ctx = datafusion.SessionContext()
        for name, path in paths.items():
            ctx.register_parquet(name, path)
        return lambda sql: next(list(row.values()) for part in sql.split(";") for row in ctx.sql(part).to_pylist())
    if engine == "duckdb":
        import duckdb

        for name, path in paths.items():
            duckdb.read_parquet(path).create_view(name)
        return lambda sql: list(duckdb.sql(sql).fetchall()[0])
    if engine == "clickhouse":
        from chdb import session

        house = session.Session()
        os.chdir(setup.folder)
        for name in paths:
            house.query(f"CREATE VIEW {name} AS SELECT * FROM file('{name}.parquet')")
        return lambda sql: list(str(house.query(sql, "CSV")).strip().split(","))
    import polars as pl

    scope: dict[str, Any] = {name: pl.scan_parquet(path) for name, path in paths.items()}
    scope |= {"pl": pl, "c": pl.col}
    return lambda code: list(eval(code, scope).collect(engine=engine.split(":")[1]).row(0))


def work(engine: str, query: str, to_beat: float, setup: Setup) -> None:
    ask = connect(engine, setup)
    times: list[float] = []
    # A spelling that takes twice as long as its engine's best is not tried again.
    while not times or (len(times) < setup.runs and sum(times) < BUDGET_S and min(times) < 2 * to_beat):
        start = time.perf_counter()
        row = ask(query)
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(times), "row": row}, default=str))


def measure(engine: str, queries: Sequence[str], setup: Setup) -> Result | None:
    """The fastest of an engine's spellings, or None where none finishes."""
    best: Result | None = None
    for mode in ("polars:streaming", "polars:in-memory") if engine == "polars" else (engine,):
        for query in queries:
            to_beat = best.seconds if best else LIMIT_S
            limit = min(LIMIT_S, 2 * to_beat + 2 * BUDGET_S)
            task = json.dumps([mode, query, to_beat, asdict(setup)])
            command = ["timeout", str(limit), sys.executable, "-B", __file__, task]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
                assert child.stdout
                output = child.stdout.read()
                _, child.returncode, usage = os.wait4(child.pid, 0)
            if child.returncode == 0:
                result = Result(**json.loads(output), mb=usage.ru_maxrss // 1024)
                best = result if result.seconds < to_beat else best
    return best


if __name__ == "__main__":
    mode, query, to_beat, settings = json.loads(sys.argv[1])
    work(mode, query, to_beat, Setup(**settings))
