"""Time dfu beside OpenNLP, each on one thread, with models trained here. Exits 1 where answers differ.

OpenNLP's time is the CPU time of a warm JVM over strings in memory. dfu's is the wall time of a query in a running
shell, which also reads Parquet and builds lists. The best run of each counts, and neither includes loading the model.
"""

import argparse
import math
import random
import subprocess
import sys
import time
from pathlib import Path

import oracle
import pyarrow as pa
import pyarrow.parquet as pq
from corpus import ABBREVIATIONS, Corpus

FUNCTIONS = {"tagger": "pos_tags", "tokenizer": "tokenize", "sentences": "sentences"}
# A name starts with the model's kind. Each has the sentences to run on, and the options to train with.
JOBS: dict[str, tuple[int, dict[str, str]]] = {
    "tagger": (20_000, {"cutoff": "1"}),
    "tagger-perceptron": (20_000, {"cutoff": "1", "algorithm": "PERCEPTRON"}),
    "tokenizer": (200_000, {"cutoff": "1", "skip_alphanumeric": "", "words": ABBREVIATIONS}),
    "tokenizer-every-word": (50_000, {"cutoff": "1"}),
    "sentences": (500_000, {"cutoff": "1", "words": ABBREVIATIONS}),
}
TRAINING_SENTENCES, STEMS = 20_000, 200_000


def prepare(name: str, folder: Path) -> tuple[Path, oracle.Rows]:
    """Trains the job's model, unless the folder has it, and makes the job's input."""
    kind, (sentences, options), model = name.split("-")[0], JOBS[name], folder / f"{name}.bin"
    if not model.exists():
        oracle.train(kind, model, Corpus(random.Random(1), STEMS).training(kind, TRAINING_SENTENCES), options)
    return model, Corpus(random.Random(2), STEMS).inputs(kind, sentences)


def dfu_seconds(command: list[str], sql: str, runs: int) -> float:
    times = []
    with subprocess.Popen(
        [*command, "--format=csv"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:
        assert shell.stdout
        for _ in range(runs + 1):
            start = time.perf_counter()
            print(f"{sql};", file=shell.stdin, flush=True)
            if not (shell.stdout.readline() and shell.stdout.readline()):
                sys.exit(f"dfu failed on {sql}")
            times.append(time.perf_counter() - start)
    return min(times[1:])


def agrees(kind: str, written: Path, expected: oracle.Rows) -> bool:
    answers = [row["answer"] for row in sorted(pq.read_table(written).to_pylist(), key=lambda row: row["id"])]
    if kind != "tagger":
        return bool(answers == expected)
    return len(answers) == len(expected) and all(
        [word["tag"] for word in ours] == theirs[: len(theirs) // 2]
        and all(math.isclose(w["probability"], float(p), rel_tol=1e-6) for w, p in zip(ours, theirs[len(ours) :]))
        for ours, theirs in zip(answers, expected)
    )


def race(name: str, folder: Path, dfu: Path, runs: int) -> bool:
    kind, (model, rows) = name.split("-")[0], prepare(name, folder)
    table, written = folder / f"{name}.parquet", folder / f"{name}-answers.parquet"
    inputs = rows if kind == "tagger" else [text for [text] in rows]
    pq.write_table(pa.table({"id": range(len(rows)), "input": inputs}), table)
    command, call = [str(dfu), "--threads=1", f"--table=t={table}"], f"{FUNCTIONS[kind]}(input, '{model}')"
    written.unlink(missing_ok=True)
    copy = f"COPY (SELECT id, {call} AS answer FROM t) TO '{written}'"
    subprocess.run([*command, "-c", copy], check=True, stdout=subprocess.DEVNULL)
    same = agrees(kind, written, oracle.run(kind, model, rows))
    theirs = oracle.seconds(kind, model, rows, runs)
    ours = dfu_seconds(command, f"SELECT sum(array_length({call})) FROM t", runs)
    verdict = f"{theirs / ours:.1f}" if same else "ANSWERS DIFFER"
    size = f"{model.stat().st_size / 1e6:.2f}"
    print(f"| {name} | {size} | {JOBS[name][0]} | {theirs:.2f} s | {ours:.2f} s | {verdict} |", flush=True)
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the models and tables")
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--dfu", type=Path, default=Path("target/release/dfu"))
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print("| job | model's MB | sentences | OpenNLP | dfu | speed-up |\n" + "|---" * 6 + "|")
    agreed = [race(name, args.folder.resolve(), args.dfu.resolve(), args.runs) for name in args.jobs]
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main())
