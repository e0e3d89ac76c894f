import datetime as dt
import decimal
import uuid

import datafusion_fu as fu
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet
import pytest

NOON = dt.datetime(2026, 7, 1, 12, 0, 0, 5)
LONG = "a text that no view holds inline"
ARROW = {
    "int8": pa.array([-128, None, 3], pa.int8()),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float32": pa.array([0.5, None, float("inf")], pa.float32()),
    "bool": pa.array([True, None, False]),
    "null": pa.nulls(3),
    "decimal": pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("-" + "9" * 31)], pa.decimal128(38, 2)),
    "wide decimal": pa.array([decimal.Decimal("1.5"), None, 0], pa.decimal256(60, 1)),
    "Text With Spaces": pa.array(["é", None, LONG]),
    "large": pa.array(["", None, LONG], pa.large_string()),
    "view": pa.array(["x", None, LONG], pa.string_view()),
    "bytes": pa.array([b"\0\xff", None, b""]),
    "uuid": pa.array([uuid.UUID(int=1).bytes, None, uuid.UUID(int=2).bytes], pa.uuid()),
    "date": pa.array([NOON.date(), None, dt.date(1, 1, 1)]),
    "time": pa.array([NOON.time(), None, dt.time()]),
    "naive": pa.array([NOON, None, dt.datetime(9999, 1, 1)]),
    "zoned": pa.array([NOON, None, NOON], pa.timestamp("ns", "America/New_York")),
    "duration": pa.array([dt.timedelta(days=-3), None, dt.timedelta(0)]),
    "category": pa.array(["b", None, "a"]).dictionary_encode(),
    "list": pa.array([[1, None], None, []]),
    "large list": pa.array([[LONG], None, ["x", None]], pa.large_list(pa.string())),
    "pair": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int32(), 2)),
    "struct": pa.array([{"A b": [1], "c": LONG}, None, {"A b": None, "c": "x"}]),
    "deep struct": pa.array([{"a": {"b": {"c": 1}}}, None, {"a": {"b": None}}]),
    "list of structs": pa.array([[{"a": {"b": 1}}], None, [None, {"a": None}]]),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
}


def many(column, rows):
    """`rows` rows in one batch, so that the scan slices it."""
    if pa.types.is_string_view(column.type):
        return many(column.cast(pa.string()), rows).cast(column.type)
    return column.take(np.random.default_rng(0).integers(0, 3, rows))


@pytest.mark.parametrize("name", ARROW)
@pytest.mark.parametrize("rows", [0, 3, 20_011])
def test_arrow_types_survive(name, rows):
    table = pa.table({"Row Id": np.arange(rows + 5), name: many(ARROW[name], rows + 5)}).slice(5)
    latest = fu.dedup(table, key="Row Id", latest="Row Id")
    for result in [fu.sql("SELECT * FROM t", t=table), fu.sql('SELECT * FROM t ORDER BY "Row Id"', t=latest)]:
        got = pa.table(result) if name == "view" else result.arrow()
        got.validate(full=True)
        assert got.schema.types == table.schema.types and got.column_names == table.column_names
        assert got.to_pylist() == table.to_pylist()


def test_uuids_stay_uuids_in_parquet(tmp_path):
    table = pa.table({"id": [1, 2, 3], "u": ARROW["uuid"]})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write(table)
    for source in [table, str(tmp_path / "t.arrow")]:
        fu.dedup(source, key="u", latest="id").write_parquet(tmp_path / "out.parquet")
        rows = duckdb.sql(f"SELECT u FROM '{tmp_path}/out.parquet' ORDER BY id").fetchall()
        assert rows == [(uuid.UUID(int=1),), (None,), (uuid.UUID(int=2),)]


def test_polars_types_survive():
    frame = pl.DataFrame(
        {
            "Id": [1, 2, 3],
            "text": ["a", None, LONG],
            "nothing": [None, None, None],
            "empty": [[], None, [None]],
            "category": pl.Series(["b", None, "a"], dtype=pl.Categorical),
            "enum": pl.Series(["low", None, "high"], dtype=pl.Enum(["low", "unused", "high"])),
            "zoned": pl.Series([NOON, None, NOON]).dt.replace_time_zone("Asia/Kolkata"),
            "decimal": pl.Series([decimal.Decimal("1.10"), None, decimal.Decimal(3)], dtype=pl.Decimal(12, 2)),
            "duration": [dt.timedelta(seconds=1), None, dt.timedelta(0)],
            "time": [NOON.time(), None, dt.time()],
            "bytes": [b"\0", None, LONG.encode()],
            "list": [[LONG, None], None, []],
            "tags": pl.Series([["b", "a"], None, ["a"]], dtype=pl.List(pl.Categorical)),
            "array": pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Int16, 2)),
            "struct": [{"A b": 1, "c": [NOON]}, None, {"A b": None, "c": []}],
        }
    )
    large = pl.concat([frame] * 7000, rechunk=True).with_columns(Id=pl.int_range(pl.len()))
    for own in [frame, frame.clear(), large, large.slice(3, 9000)]:
        polars.testing.assert_frame_equal(fu.sql("SELECT * FROM t", t=own).pl(), own)
        polars.testing.assert_frame_equal(fu.dedup(own, key="Id", latest="zoned").pl().sort("Id"), own)


def test_pandas_types_survive():
    frame = pd.DataFrame(
        {
            "Id": [1, 2, 3],
            "text": ["a", None, LONG],
            "big": pd.array([2**62 + 1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "float": [0.5, np.nan, 2.0],
            "category": pd.Categorical(["b", None, "a"], categories=["b", "unused", "a"]),
            "ordered": pd.Categorical(["low", "high", None], categories=["low", "high"], ordered=True),
            "zoned": pd.to_datetime([NOON, None, NOON]).tz_localize("Europe/Oslo").as_unit("ns"),
            "duration": pd.to_timedelta([1, None, 3], unit="s"),
            "decimal": [decimal.Decimal("1.10"), None, decimal.Decimal("2.00")],
            "date": [NOON.date(), None, NOON.date()],
            "list": [[2**62 + 1, None], None, []],
        }
    )
    latest = fu.dedup(frame, key="Id", latest="zoned").df().sort_values("Id", ignore_index=True)
    pd.testing.assert_frame_equal(latest, frame)
    assert fu.sql("SELECT ordered FROM t WHERE false", t=frame).df()["ordered"].dtype == frame["ordered"].dtype


def test_duckdb_types_survive():
    rows = duckdb.sql(
        """SELECT 1 AS "Id", 1.5::DECIMAL(9, 3) AS d, TIMESTAMPTZ '2026-01-01 00:00:00+02' AS z, [{'a b': 1}] AS l,
        MAP {'k': 2} AS m, INTERVAL '1 month 2 seconds' AS i, 'b'::ENUM ('b', 'a') AS e"""
    )
    back = fu.dedup(rows, key="Id", latest="z")
    assert duckdb.from_arrow(back).fetchall() == rows.fetchall()


def test_a_categorical_is_text_to_sql_and_to_other_libraries():
    frame = pl.DataFrame({"c": pl.Series(["b", "a", "b"], dtype=pl.Categorical)})
    counts = fu.sql("SELECT c, upper(c) AS u, count(*) AS n FROM t GROUP BY c ORDER BY c", t=frame)
    assert counts.pl().dtypes == [pl.Categorical, pl.String, pl.Int64]
    assert counts.fetchall() == list(counts.df().itertuples(index=False, name=None)) == [("a", "A", 1), ("b", "B", 2)]
    both = fu.sql("SELECT c FROM t UNION SELECT 'new' ORDER BY 1", t=frame)
    assert both.pl()["c"].to_list() == ["a", "b", "new"]


def test_categories_that_differ_between_batches_or_are_many_come_back():
    def batch(start, count, keys):
        values = pa.array([f"v{n}" for n in range(start, start + count)])
        return pa.record_batch({"c": pa.DictionaryArray.from_arrays(pa.array(range(count), keys), values)})

    for batches in [[batch(0, 100, pa.int8()), batch(50, 100, pa.int8())], [batch(0, 20_000, pa.int16())]]:
        table = pa.Table.from_batches(batches)
        got = fu.sql("SELECT c FROM t ORDER BY c", t=table).df()["c"]
        assert (got.dtype, list(got)) == ("category", sorted(table["c"].to_pylist()))


def test_a_field_of_a_null_struct_is_null():
    hidden = pa.StructArray.from_arrays([pa.array([1, 2])], ["x"], mask=pa.array([False, True]))
    assert fu.sql("SELECT s.x FROM t", t=pa.table({"s": hidden})).fetchall() == [(1,), (None,)]


def test_no_frame_shares_memory_with_a_pandas_frame():
    frame = pd.DataFrame({"n": [1, 2]})
    result = fu.sql("SELECT * FROM t", t=frame)
    back, edited = result.pl(), result.df()
    frame.loc[0, "n"] = 8
    edited.loc[1, "n"] = 9
    assert (back["n"].to_list(), result.fetchall(), list(edited["n"])) == ([1, 2], [(1,), (2,)], [1, 9])


def test_pyarrow_can_work_on_text_from_polars():
    frame = pl.DataFrame({"s": ["b", "a"], "l": [[LONG], []], "c": pl.Series(["x", "y"], dtype=pl.Categorical)})
    table = fu.sql("SELECT * FROM t", t=frame).arrow().sort_by("s")
    pyarrow.parquet.write_table(table, "t.parquet")
    assert pyarrow.parquet.read_table("t.parquet").to_pylist() == frame.reverse().to_dicts()


def test_a_type_that_a_library_lacks_becomes_the_nearest():
    result = fu.sql(
        """SELECT $gap AS gap, INTERVAL '2 days' AS days, 1.5::DECIMAL(60, 2) AS wide,
        arrow_cast(0, 'Timestamp(Microsecond, Some("+05:30"))') AS at""",
        params={"gap": dt.timedelta(hours=25)},
    )
    want = (dt.timedelta(hours=25), dt.timedelta(2), 1.5, dt.datetime.fromtimestamp(0, dt.timezone.utc))
    assert result.pl().rows() == result.fetchall() == [tuple(result.df().iloc[0])] == [want]


def test_categories_that_are_no_text_keep_their_values():
    times = pd.to_datetime([NOON, NOON]).tz_localize("Europe/Oslo")
    frame = pd.DataFrame({"bin": pd.cut([1, 3], [0, 2, 4]), "at": pd.Categorical(times), "n": pd.Categorical([5, 4])})
    got = fu.sql("SELECT * FROM t", t=frame).df()
    assert list(got["bin"]) == [{"left": 0, "right": 2}, {"left": 2, "right": 4}]
    assert (list(got["at"]), got["n"].equals(frame["n"])) == (list(times), True)
