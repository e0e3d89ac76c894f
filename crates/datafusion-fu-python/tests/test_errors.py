import pickle
from pathlib import Path

import datafusion_fu as fu
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

FRAME = pl.DataFrame({"id": [1], "text": ["a\0b"]})


def read(table):
    return fu.sql("SELECT * FROM t", t=table).fetchall()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: fu.sql("SELEC 1"), fu.QueryError, "^syntax"),
        (lambda: fu.sql(" -- nothing"), fu.QueryError, "no statement"),
        (lambda: fu.sql("SELECT 1;\nSELECT nope"), fu.QueryError, "^line 2"),
        (lambda: fu.sql("SELECT assert_true(false); SELECT 1"), fu.ExecutionError, "^line 1"),
        (lambda: fu.sql(None), fu.QueryError, "sql takes a string, got None"),
        (lambda: fu.sql("SELECT '\ud800'"), fu.QueryError, "valid Unicode"),
        (lambda: fu.sql("SELECT $x"), fu.QueryError, "add it to params, as x$"),
        (lambda: fu.sql("SELECT $x", params={"$x": 1}), fu.QueryError, "with no \\$"),
        (lambda: fu.sql("SELECT $x", params=[1]), fu.QueryError, "takes a dict"),
        (lambda: fu.sql("SELECT $x", params={"x": object()}), fu.QueryError, r"\$x takes"),
        (lambda: fu.sql("SELECT $x", params={"x": np.datetime64(1, "ns")}), fu.QueryError, "datetime64"),
        (lambda: fu.sql("SELECT $x", params={"x": fu.expr("$x")}), fu.QueryError, "parameter"),
        (lambda: fu.sql("SELECT 1 + " + "1 + " * 20_000 + "1"), fu.QueryError, "too long"),
        (lambda: fu.sql("SELECT * FROM t", t="none.parquet"), fu.FileError, "none.parquet"),
        (lambda: fu.sql("SELECT * FROM t", t=[1]), fu.QueryError, "the table t takes a path"),
        (lambda: fu.sql("SELECT * FROM t", t=FRAME.lazy()), fu.QueryError, "collect"),
        (lambda: fu.sql("SELECT * FROM t", t=FRAME["id"]), fu.QueryError, "pass a frame"),
        (lambda: fu.sql("SELECT * FROM t", t=pd.DataFrame({"mixed": [1, "a"]})), fu.QueryError, "mixed"),
        (lambda: fu.sql("SELECT * FROM t", t=pa.table([[1], [2]], ["a", "a"])), fu.QueryError, "two columns"),
        (lambda: fu.sql("SELECT * FROM t", t=FRAME, T=FRAME), fu.QueryError, "given twice"),
        (lambda: fu.sql("INSERT INTO t VALUES (1, '')", t=FRAME), fu.QueryError, "only read"),
        (lambda: fu.sql("SELECT text::INT FROM t", t=FRAME).pl(), fu.ExecutionError, "TRY_CAST gives NULL"),
        (lambda: read(pl.DataFrame({"o": pl.Series([object()], dtype=pl.Object)})), fu.QueryError, "column 'o'"),
        (lambda: read(pl.DataFrame({"big": pl.Series([1], dtype=pl.Int128)})), fu.QueryError, 'column "big"'),
        (lambda: read(pd.DataFrame({"p": pd.PeriodIndex(["2026-01"], freq="M")})), fu.QueryError, "periods"),
        (lambda: read(pd.DataFrame({"a": [1]}, index=pd.Index([2], name="a"))), fu.QueryError, "rename one"),
        (lambda: read(duckdb.sql(f"SELECT {2**127 - 1}::HUGEINT AS h")), fu.ExecutionError, 'column "h"'),
        (lambda: fu.sql("SELECT INTERVAL '1 month' AS m").pl(), fu.ExecutionError, 'column "m"'),
        (
            lambda: fu.sql("SELECT * FROM t", t=duckdb.sql("SELECT union_value(a := 1) u")).pl(),
            fu.ExecutionError,
            '"u"',
        ),
        (lambda: fu.sql("SELECT $n AS n", params={"n": 10**40}).pl(), fu.ExecutionError, 'column "n"'),
        (lambda: fu.sql("SELECT DATE '9999-12-31' + 1 AS d").fetchall(), fu.ExecutionError, "column 'd'"),
        (lambda: fu.dedup(FRAME, key="id"), fu.QueryError, "latest"),
        (lambda: fu.dedup(FRAME, key=[], latest="id"), fu.QueryError, "at least one"),
        (lambda: fu.dedup(FRAME, key=pl.col("id"), latest="id"), fu.QueryError, "dedup: key takes a column's name"),
        (lambda: fu.dedup(FRAME, key=FRAME["text"], latest="id"), fu.QueryError, "Series"),
        (lambda: fu.dedup(FRAME, key="id", latest="id", n=0), fu.QueryError, "dedup: n"),
        (lambda: fu.diff(FRAME, FRAME, key="nope"), fu.QueryError, "nope"),
        (lambda: fu.why("DROP TABLE t"), fu.QueryError, "takes a query"),
        (lambda: fu.connect(threads=0), fu.QueryError, "threads"),
        (lambda: fu.connect(threads=5000), fu.QueryError, "from 1 to 1024"),
        (lambda: fu.connect(memory_limit="lots"), fu.QueryError, "256m"),
        (lambda: fu.sql("SELECT 1").write_parquet("a.csv"), fu.FileError, "cannot hold"),
    ],
)
def test_bad_input_raises_our_message(call, kind, words):
    with pytest.raises(kind, match=words) as raised:
        call()
    assert isinstance(raised.value, fu.Error)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_message_holds_no_key(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-key")
    with pytest.raises(fu.Error, match=r"\*\*\*") as raised:
        fu.sql("SELECT CAST('not-a-real-key' AS INT)").fetchall()
    assert "not-a-real-key" not in str(raised.value)


def test_a_stream_that_has_failed_does_not_end_as_if_it_were_whole():
    reader = pa.RecordBatchReader.from_stream(fu.sql("SELECT text::INT FROM t", t=FRAME))
    for _ in range(2):
        with pytest.raises(pa.ArrowException, match="TRY_CAST gives NULL"):
            reader.read_next_batch()


def failing_reader():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise ConnectionError("the server has gone")

    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())


def test_a_reader_that_fails_midway_gives_no_answer():
    reader = failing_reader()
    with pytest.raises(fu.ExecutionError, match="(?s)t failed while it was read.*the server has gone"):
        fu.sql("SELECT * FROM t", t=reader)
    with pytest.raises(fu.ExecutionError, match="was read before"):
        fu.sql("SELECT * FROM t", t=reader)
    with pytest.raises(fu.ExecutionError, match="the server has gone"):
        fu.sql("SELECT * FROM t", t=fu.stream(failing_reader())).write_parquet("out.parquet")
    assert [path.name for path in Path().iterdir()] == ["examples"]


def test_a_frame_larger_than_the_limit_is_sorted_and_deduped():
    count = 600_000
    frame = pl.DataFrame({"k": np.random.default_rng(2).permutation(count)}).with_columns(
        text=pl.format("a text that no view holds inline, number {}", "k"), items=pl.concat_list("k", "k")
    )
    con = fu.connect(threads=1, memory_limit="48m")
    for table in [frame, frame.to_arrow()]:
        assert con.sql("SELECT * FROM t ORDER BY k", t=table).pl().equals(frame.sort("k"))
    assert con.dedup(frame, key="text", latest="k").pl().sort("k").equals(frame.sort("k"))


def test_what_cannot_spill_names_the_limit():
    con, table = fu.connect(memory_limit="1m"), pa.table({"n": np.arange(1_000_000)})
    with pytest.raises(fu.MemoryLimitError, match=r"(?s)raise memory_limit or lower threads.*stream\(\)"):
        con.sql("SELECT * FROM t", t=table.to_reader())
    assert con.sql("SELECT max(n) FROM t", t=fu.stream(table.to_reader())).fetchall() == [(999_999,)]
