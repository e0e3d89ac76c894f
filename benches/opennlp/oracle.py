"""Calls OpenNLP through Oracle.java. It needs a JDK, and Debian's `opennlp` or the jar in OPENNLP_JAR."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

Rows = Sequence[Sequence[str]]

JAR = os.environ.get("OPENNLP_JAR", "/usr/share/java/opennlp-tools.jar")


def encode(rows: Rows) -> bytes:
    return "".join("".join(f"{field}\1" for field in row) + "\2" for row in rows).encode()


def decode(data: bytes) -> Rows:
    return [row.split("\1")[:-1] for row in data.decode().split("\2")[:-1]]


def call(verb: str, kind: str, model: Path, rows: Rows, *rest: str) -> str:
    with tempfile.NamedTemporaryFile() as file:
        file.write(encode(rows))
        file.flush()
        driver = Path(__file__).with_name("Oracle.java")
        command = ["java", "-XX:+UseSerialGC", "-cp", JAR, str(driver), verb, kind, str(model), file.name, *rest]
        return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C.UTF-8"})


def train(kind: str, model: Path, rows: Rows, options: Mapping[str, str]) -> None:
    """`kind` is tagger, tokenizer or sentences."""
    call("train", kind, model, rows, *(word for option in options.items() for word in option))


def run(kind: str, model: Path, rows: Rows) -> Rows:
    """Each row's tokens or sentences, or its tags and then their probabilities."""
    with tempfile.NamedTemporaryFile() as answers:
        call("run", kind, model, rows, answers.name)
        return decode(Path(answers.name).read_bytes())


def seconds(kind: str, model: Path, rows: Rows, runs: int) -> float:
    """The CPU time of the best pass over the rows, on one thread of a warm JVM."""
    return float(call("time", kind, model, rows, str(runs)).split()[0])
