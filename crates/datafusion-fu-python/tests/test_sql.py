import datetime as dt
import decimal
import math
from pathlib import Path
from zoneinfo import ZoneInfo

import datafusion_fu as fu
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROWS = {"id": [1, 1, 2], "ts": [5, 9, 7]}


def csv_file():
    Path("t.csv").write_text("id,ts\n1,5\n1,9\n2,7\n")
    return "t.csv"


@pytest.mark.parametrize(
    "make",
    [
        lambda: pl.DataFrame(ROWS),
        lambda: pd.DataFrame(ROWS),
        lambda: pd.DataFrame(ROWS, index=[7, 3, 4]),
        lambda: pd.DataFrame(ROWS).set_index("id"),
        lambda: pd.DataFrame(ROWS).set_index("id", drop=False),
        lambda: pa.table(ROWS),
        lambda: pa.record_batch(ROWS),
        lambda: pa.table(ROWS).to_reader(max_chunksize=1),
        lambda: duckdb.sql("FROM (VALUES (1, 5), (1, 9), (2, 7)) t(id, ts)"),
        lambda: fu.sql("SELECT * FROM (VALUES (1, 5), (1, 9), (2, 7)) t(id, ts)"),
        lambda: fu.connect().sql("SELECT * FROM t", t=csv_file()),
        lambda: fu.stream(pa.table(ROWS).to_reader()),
        csv_file,
        lambda: Path(csv_file()),
        lambda: csv_file().replace("t.", "*."),
    ],
)
def test_every_kind_of_table_is_read(make):
    latest = fu.sql("SELECT * FROM dedup(events, key => id, latest => ts) ORDER BY id", events=make())
    assert (latest.columns, latest.fetchall()) == (["id", "ts"], [(1, 9), (2, 7)])
    assert sorted(fu.dedup(make(), key="id", earliest="ts").fetchall()) == [(1, 5), (2, 7)]


def test_every_library_reads_a_result_again_and_again():
    result = fu.sql("SELECT id, ts * 2 AS twice FROM t", t=pa.table(ROWS).to_reader())
    want = {"id": [1, 1, 2], "twice": [10, 18, 14]}
    for _ in range(2):
        assert result.arrow().to_pydict() == pa.table(result).to_pydict() == want
        assert result.pl().to_dict(as_series=False) == pl.DataFrame(result).to_dict(as_series=False) == want
        assert result.df().to_dict("list") == want
        assert duckdb.sql("SELECT sum(twice) FROM result").fetchall() == [(42,)]
    assert pa.schema(result).names == ["id", "twice"]


def test_a_reader_gives_its_rows_to_each_call():
    reader = pa.table(ROWS).to_reader()
    assert [fu.sql("SELECT count(*) FROM t", t=reader).fetchall() for _ in range(2)] == [[(3,)], [(3,)]]
    assert fu.diff(reader, reader).unchanged == 3


def test_a_stream_is_read_once_and_not_for_display():
    reader = pa.table(ROWS).to_reader()
    result = fu.sql("SELECT * FROM t", t=fu.sql("SELECT id FROM t", t=fu.stream(reader)))
    assert (repr(result), result._repr_html_()) == ("<Result of the columns ['id']>", None)
    assert duckdb.sql("SELECT count(*) FROM result").fetchall() == [(3,)]
    with pytest.raises(fu.ExecutionError, match="read only once"):
        result.fetchall()
    with pytest.raises(fu.ExecutionError, match="was read before"):
        fu.sql("SELECT * FROM t", t=reader)
    with pytest.raises(fu.ExecutionError, match="read only once"):
        fu.sql("SELECT * FROM t a JOIN t b USING (id)", t=fu.stream(pa.table(ROWS))).fetchall()


def test_a_result_follows_its_files():
    result = fu.sql("SELECT count(*) FROM t", t=csv_file())
    Path("t.csv").write_text("id,ts\n1,5\n")
    assert result.fetchall() == [(1,)]


def test_a_filter_keeps_the_order_of_its_frame():
    frame = pl.DataFrame({"n": np.random.default_rng(1).permutation(100_000)})
    got = fu.connect(threads=4).sql("SELECT n + 1 AS m FROM t WHERE n % 3 > 0", t=frame).pl()
    assert got.equals(frame.filter(pl.col("n") % 3 > 0).select(m=pl.col("n") + 1))


def test_numbers_are_not_copied():
    table = pa.table({"n": np.arange(100)})
    got = fu.sql("SELECT n FROM t", t=table).arrow()
    assert got["n"].chunk(0).buffers()[1].address == table["n"].chunk(0).buffers()[1].address


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -5,
        -(2**63),
        2**70,
        0.1,
        -math.inf,
        decimal.Decimal("-12.50"),
        decimal.Decimal("1E+3"),
        decimal.Decimal("0.001"),
        "5",
        "true",
        "it's '' \\ $x --\n\0",
        b"\0\xff",
        dt.date(2026, 1, 31),
        dt.time(1, 2, 3, 4),
        dt.datetime(9999, 12, 31, 1, 2, 3, 4),
        dt.datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo")),
        pd.Timestamp("2026-01-01 00:00:00.000000007"),
        np.int32(4),
        np.float32(0.5),
        np.True_,
        [1, None, 3],
        {"A b": [1], "c": "d"},
    ],
    ids=repr,
)
def test_a_parameter_keeps_its_value(value):
    [(got,)] = fu.sql("SELECT $v AS v", params={"v": value}).fetchall()
    assert got == value
    assert isinstance(got, str) == isinstance(value, str)


def test_parameters_stand_in_filters_paths_and_lists():
    frame = pl.DataFrame({"code": ["7", "007"], "at": [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 3)]})
    ask = lambda test, **params: fu.sql(f"SELECT code FROM t WHERE {test}", t=frame, params=params).fetchall()
    assert ask("code = $c", c="7") == [("7",)]
    assert ask("code = ANY($codes)", codes=np.array(["007", "x"])) == [("007",)]
    assert ask("at > $day + $more", day=dt.date(2026, 1, 1), more=dt.timedelta(hours=47)) == [("007",)]
    fu.sql("COPY t TO $path", t=frame, params={"path": Path("it's.parquet")})
    assert fu.sql("SELECT count(*) FROM read_parquet($path)", params={"path": "it's.parquet"}).fetchall() == [(2,)]


def test_a_connection_keeps_what_is_created_and_set_but_no_call_table():
    con, frame = fu.connect(), pl.DataFrame(ROWS)
    con.sql("CREATE VIEW v AS SELECT * FROM t; CREATE TABLE kept AS SELECT * FROM v; SET timezone = '+02:00'", t=frame)
    assert con.sql("INSERT INTO kept SELECT * FROM t", t=frame).fetchall() == [(3,)]
    assert con.sql("SELECT count(*) FROM kept JOIN v USING (id, ts)").fetchall() == [(6,)]
    assert con.sql("SELECT count(*) FROM kept", Kept=frame.head(1)).fetchall() == [(1,)]
    assert con.sql("SELECT count(*) FROM kept", kept=csv_file()).fetchall() == [(3,)]
    assert len(con.dedup("kept", key="id", latest="ts").fetchall()) == 2
    assert "+02:00" in repr(con.sql("SELECT now()"))
    for other, table in [(con, "t"), (fu.connect(), "kept")]:
        with pytest.raises(fu.QueryError, match="not found"):
            other.sql(f"SELECT * FROM {table}")


def test_a_write_runs_once_however_often_its_result_is_read():
    done = fu.sql("COPY (SELECT 1 AS n) TO 'out/' OPTIONS (mode 'append')")
    assert done.fetchall() == done.fetchall() == fu.sql("SELECT count(*) FROM 'out/'").fetchall() == [(1,)]


def test_the_corrections_are_on():
    frames = {"a": pl.DataFrame({"x": [1, 1, 1]}), "b": pl.DataFrame({"x": [1]})}
    assert fu.sql("SELECT x FROM a EXCEPT ALL SELECT x FROM b", **frames).fetchall() == [(1,), (1,)]
    with pytest.raises(fu.ExecutionError, match="(?i)overflow"):
        fu.sql("SELECT x + 9223372036854775807 FROM b", **frames).fetchall()


def test_columns_of_one_name_are_told_apart():
    result = fu.sql("SELECT a.id, b.id, 0 AS id_1 FROM t a JOIN t b USING (ts) ORDER BY ts DESC", t=pa.table(ROWS))
    assert result.pl().to_dict(as_series=False) == {"id": [1, 2, 1], "id_2": [1, 2, 1], "id_1": [0, 0, 0]}


def test_a_result_shows_its_first_rows_as_text(capsys):
    result = fu.sql('SELECT $text AS "<b>", value FROM range(50)', params={"text": "<script>\x1b[2J"})
    page = result._repr_html_()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert page.count("<tr>") == 21 and "html {" not in page
    result.show(2)
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and shown.endswith("+\nThese are the first 2 rows.\n")
    assert "FuDedupExec" in repr(fu.sql("EXPLAIN SELECT * FROM dedup(t, key => id, latest => ts)", t=pa.table(ROWS)))


def test_results_are_written_as_copy_writes_them():
    frame = pl.DataFrame({"n": np.arange(50_000), 'The "Day"': np.arange(50_000) % 2})
    ordered = fu.sql("SELECT * FROM t ORDER BY n DESC", t=frame)
    assert ordered.write_parquet("a.parquet") == 50_000
    assert pl.read_parquet("a.parquet").equals(frame.reverse())
    ordered.write_csv(Path("a.txt"), delimiter=";", has_header=False, null_value=None)
    assert Path("a.txt").read_text().startswith("49999;1\n49998;0\n")
    ordered.write_json("a.ndjson")
    assert pl.read_ndjson("a.ndjson").equals(frame.reverse())
    ordered.write_parquet("days/", partition_by='The "Day"')
    with pytest.raises(fu.FileError, match="mode"):
        ordered.write_parquet("days/", partition_by='The "Day"')
    fu.sql("SELECT * FROM 'days/' WHERE n < 4").write_parquet("days/", partition_by='The "Day"', mode="overwrite")
    assert sorted(fu.sql("SELECT * FROM 'days/'").fetchall()) == [(0, 0), (1, 1), (2, 0), (3, 1)]


def test_a_warning_about_files_points_at_the_caller():
    Path("d.csv").write_text("day\n01/02/2026\n03/04/2026\n")
    with pytest.warns(fu.FileWarning, match="d.csv") as caught:
        fu.connect().sql("SELECT * FROM 'd.csv'")
    assert caught[0].filename == __file__
