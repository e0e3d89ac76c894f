import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, but for a link to the examples."""
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def repository():
    return REPOSITORY


@pytest.fixture
def python():
    """Starts a script in an interpreter of its own, so that a hang or an abort fails one test."""
    started = []

    def start(script, **options):
        command = [sys.executable, "-u", "-c", "import datafusion_fu as fu\n" + textwrap.dedent(script)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def output(python):
    """What a script prints. It must end well, and say nothing on standard error."""

    def run(script):
        process = python(script)
        out, err = process.communicate(timeout=120)
        assert (process.returncode, err) == (0, "")
        return out.splitlines()

    return run
