"""Nothing aborts or hangs the interpreter."""

import os
import pty
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datafusion_fu as fu
import pyarrow as pa
import pytest

ENDLESS = "SELECT value FROM range(1000000000000) WHERE value % 1000003 = -1 OR value < 0"
DFU = str(Path(sys.executable).with_name("dfu"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("read", ["result.pl()", "pa.table(result)", "pl.DataFrame(result)", "result.show()"])
def test_ctrl_c_cancels_the_query_and_leaves_the_session(output, read):
    assert output(
        f"""
        import os, signal, threading, time, polars as pl, pyarrow as pa
        result = fu.sql("{ENDLESS}")
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            try:
                {read}
            finally:
                time.sleep(0)
        except KeyboardInterrupt:
            print("interrupted")
        print(fu.sql("SELECT sum(value) FROM range(100000)").fetchall())
        """
    ) == ["interrupted", "[(4999950000,)]"]


def test_ctrl_c_leaves_no_file_of_a_write(python, folder):
    Path("out").mkdir()
    process = python("fu.sql('SELECT value FROM range(1000000000000)').write_csv('out/a.csv')")
    wait_until(lambda: any(Path("out").iterdir()))
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert list(Path("out").iterdir()) == []


def test_threads_share_a_connection_and_keep_their_own_tables():
    shared = fu.sql("SELECT count(*) FROM range(50000)")

    def work(n):
        own = fu.sql("SELECT sum(x) + $n FROM t", t=pa.table({"x": [n] * 10}), params={"n": n})
        return own.fetchall() + shared.fetchall()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [[(11 * n,), (50_000,)] for n in range(64)]


def test_a_reader_that_needs_the_gil_feeds_a_library_that_holds_it(output):
    assert output(
        """
        import numpy as np, polars as pl, pyarrow as pa
        batches = (pa.record_batch({"n": np.arange(1000)}) for _ in range(50))
        reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)
        inner = pa.RecordBatchReader.from_stream(fu.sql("SELECT n + 1 AS n FROM t", t=fu.stream(reader)))
        print(pl.DataFrame(fu.connect(threads=1).sql("SELECT * FROM t", t=fu.stream(inner))).height)
        """
    ) == ["50000"]


def test_a_forked_process_runs_queries_and_spares_the_spills_of_its_parent(output):
    assert output(
        """
        import multiprocessing, os, sys, warnings, pyarrow as pa
        warnings.simplefilter("ignore", DeprecationWarning)
        con = fu.connect(memory_limit="8m", threads=2)
        con.sql("CREATE TABLE t AS VALUES (7)")
        spilling = con.sql("SELECT count(*) FROM dedup((SELECT value AS k FROM range(400000)), key => k, latest => k)")
        half_read = pa.RecordBatchReader.from_stream(con.sql("SELECT * FROM range(1000000)"))
        half_read.read_next_batch()
        print(spilling.fetchall())

        def work(n):
            return con.sql("SELECT column1 + $n FROM t", params={"n": n}).fetchall() + spilling.fetchall()

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, [1, 2]))
        if os.fork() == 0:
            try:
                half_read.read_all()
            except pa.ArrowException as error:
                print("before the process forked" in str(error))
            del con, spilling, half_read
            sys.exit()
        print(os.wait()[1], spilling.fetchall(), half_read.read_all().num_rows)
        """
    ) == ["[(400000,)]", "[[(8,), (400000,)], [(9,), (400000,)]]", "True", "0 [(400000,)] 991808"]


def test_python_exits_with_queries_half_read_or_running(output, folder):
    assert output(
        f"""
        import os, threading, time, numpy as np, pyarrow as pa
        os.environ["TMPDIR"] = {str(folder)!r}
        table = pa.table({{"n": np.arange(2_000_000)}})
        spilled = fu.connect(memory_limit="8m", threads=1).sql("SELECT n FROM t ORDER BY -n", t=table)
        reader = pa.RecordBatchReader.from_stream(spilled)
        print(reader.read_next_batch()["n"][0], any(name.startswith("dfu-spill") for name in os.listdir()))
        threading.Thread(target=fu.sql("{ENDLESS}").fetchall, daemon=True).start()
        time.sleep(0.3)
        """
    ) == ["1999999 True"]
    assert [path.name for path in folder.iterdir()] == ["examples"]


def test_a_daemon_thread_ends_quietly_when_its_query_is_stopped_at_exit(output):
    assert output(
        f"""
        import threading, time
        thread = threading.Thread(target=fu.sql("{ENDLESS}").fetchall, daemon=True)
        thread.start()
        time.sleep(1)
        fu._native.shut_down()
        thread.join()
        print("ended")
        """
    ) == ["ended"]


def test_a_deep_plan_needs_no_stack_of_pythons(output):
    assert output(
        """
        import threading, pyarrow as pa

        def work():
            result = fu.sql("SELECT " + "value = 2 OR " * 300 + "value = 1 AS n FROM range(1, 2)")
            print(result.fetchall(), pa.table(result).num_rows)

        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        """
    ) == ["[(True,)] 1"]


def test_the_package_needs_no_other_and_handles_no_signal(output):
    assert output(
        """
        import signal, sys
        print(sorted({"numpy", "pandas", "polars", "pyarrow"} & set(sys.modules)))
        sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "pyarrow"]))
        planes = "examples/data/planes.parquet"
        fu.dedup(planes, key="tailnum", latest="year").write_csv("planes.csv")
        print(fu.diff(planes, "planes.csv").unchanged, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        try:
            fu.sql("SELECT 1").pl()
        except ImportError as error:
            print(error)
        """
    ) == ["[]", "3322 True", "pl() needs polars; run: pip install polars"]


def test_long_work_shows_progress_on_a_terminal(python):
    ours, theirs = pty.openpty()
    python(f'fu.sql("{ENDLESS}").fetchall()', stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"rows read" not in shown:
        shown += os.read(ours, 100)
    assert shown.startswith(b"\r") and b"\n" not in shown
    os.close(ours)


def dfu(*words, **options):
    done = subprocess.run([DFU, *words], capture_output=True, text=True, check=False, timeout=120, **options)
    return done.returncode, done.stdout, done.stderr


def test_the_command_has_its_flags_and_statuses():
    Path("a.csv").write_text("n\n1\n")
    assert dfu("--version") == (0, f"dfu {fu.__version__}\n", "")
    assert dfu("--format", "csv", "-c", "SELECT n + 1 AS m FROM '-'", input="n\n1\n") == (0, "m\n2\n", "")
    assert [dfu(*words)[0] for words in [("-c", "SELEC"), ("--nope",), ("diff", "a.csv", "SELECT 2 AS n")]] == [1, 2, 1]
    arrow = subprocess.run([DFU, "--format", "arrow", "-c", "SELECT 1 AS n"], capture_output=True, check=True).stdout
    assert arrow.endswith(b"\xff\xff\xff\xff\0\0\0\0")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_the_command_stops_on_a_signal_without_a_traceback(number, status):
    command = [DFU, "--format", "csv", "-c", "SELECT 1 AS n", "-c", ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n\n"
        process.send_signal(number)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", status)
