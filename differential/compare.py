"""Runs random queries in dfu and in DuckDB, and prints those whose rows differ. It exits 1 if there are any."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import UTC, date, datetime
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import tables
from expressions import BOOLEAN, DATE, INSTANT, TEXT, TIMESTAMP
from queries import Generator, Query

QUERIES_PER_SEED = 100
# A refusal is no wrong answer, but a run in which many queries are refused proves little.
MOST_REFUSED = 0.05
Rows = list[tuple[str, ...]]


def cell(value: Any, kind: str) -> str:
    if value is None or kind in (TEXT, BOOLEAN):
        return repr(value)
    if kind in (DATE, TIMESTAMP, INSTANT):
        time = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
        return str(time.astimezone(UTC) if time.tzinfo else time)
    return repr(float(value) + 0.0)


def comparable(rows: list[Any], query: Query) -> Rows:
    made = [tuple(cell(value, column.kind) for value, column in zip(row, query.columns, strict=True)) for row in rows]
    return made if query.is_ordered else sorted(made)


def create_tables(rng: Random, duck: duckdb.DuckDBPyConnection, folder: Path) -> str:
    """Makes the tables in `duck`, and gives the statements that make them in dfu, in memory or of Parquet files."""
    script = f"SET datafusion.execution.target_partitions = {rng.choice([1, 2, 4])};"
    script += f"SET datafusion.execution.batch_size = {rng.choice([3, 8192, 8192])};"
    for name in tables.NAMES:
        rows = tables.rows(rng)
        duck.execute(f"CREATE TABLE {name} AS {rows}")
        if rng.random() < 0.5:
            script += f"CREATE TABLE {name} AS {rows};"
            continue
        (folder / name).mkdir()
        for part in range(3):
            duck.sql(f"FROM {name} WHERE id // 4 = {part}").write_parquet(str(folder / name / f"{part}.parquet"))
        script += f"CREATE VIEW {name} AS SELECT * FROM '{name}/';"
    return script


def run_dfu(dfu: Path, folder: Path, setup: str, queries: list[Query]) -> list[Rows | str]:
    """The rows or the error of each query. An error ends dfu, which is then started on the rest."""
    answers: list[Rows | str] = []
    while rest := queries[len(answers) :]:
        script = setup + "".join(f"\n{query.sql};" for query in rest)
        done = subprocess.run(
            [dfu, "--format=json"], input=script, cwd=folder, capture_output=True, text=True, timeout=120, check=False
        )
        results = [result + "]" for result in done.stdout.split("]\n")[:-1]]
        answers += [
            comparable([row.values() for row in json.loads(result)], query) for result, query in zip(results, rest)
        ]
        if len(results) < len(rest):
            answers.append(done.stderr.strip() or f"exit status {done.returncode}")
    return answers


def run_duckdb(duck: duckdb.DuckDBPyConnection, query: Query, is_optimized: bool) -> Rows | None:
    duck.execute(f"PRAGMA {'enable' if is_optimized else 'disable'}_optimizer")
    try:
        return comparable(duck.execute(query.sql).fetchall(), query)
    except duckdb.Error:
        return None


def compare(dfu: Path, seed: int, folder: Path, shows_refusals: bool) -> Counter[str]:
    rng, duck = Random(seed), duckdb.connect(config={"threads": 1})
    duck.execute("SET TimeZone = 'UTC'")
    setup = create_tables(rng, duck, folder)
    queries = [Generator(rng).query(rng.choice([0, 1, 1, 2]), []) for _ in range(QUERIES_PER_SEED)]
    outcomes: Counter[str] = Counter()
    for number, (query, got) in enumerate(zip(queries, run_dfu(dfu, folder, setup, queries), strict=True)):
        want = run_duckdb(duck, query, is_optimized=True)
        if want is None:
            outcome = "refused by DuckDB"
        elif isinstance(got, str):
            outcome = "crashed" if re.search("please report it|exit status", got) else "refused"
        elif got == want:
            outcome = "equal"
        else:
            outcome = (
                "DuckDB disagrees with itself" if run_duckdb(duck, query, is_optimized=False) != want else "different"
            )
        outcomes[outcome] += 1
        if outcome in ("different", "crashed") or (shows_refusals and outcome == "refused"):
            print(
                json.dumps(
                    {"outcome": outcome, "seed": seed, "number": number, "sql": query.sql, "dfu": got, "duckdb": want}
                ),
                flush=True,
            )
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dfu", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=4, help=f"each has its own tables and {QUERIES_PER_SEED} queries")
    parser.add_argument("--refusals", action="store_true", help="also print the queries that only dfu refuses")
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            outcomes += compare(arguments.dfu.resolve(), seed, Path(folder), arguments.refusals)
    print(dict(outcomes), file=sys.stderr)
    return int(outcomes["different"] + outcomes["crashed"] > 0 or outcomes["refused"] > MOST_REFUSED * outcomes.total())


if __name__ == "__main__":
    sys.exit(main())
