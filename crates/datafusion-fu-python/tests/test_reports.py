import datetime as dt
from pathlib import Path

import datafusion_fu as fu
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

OLD = pl.DataFrame({"id": [1, 2, 3, 4], "Full Name": ["a", "b ", "c ", "<i>"], "price": [1.0, 2.0, 3.0, 4.0]})
NEW = pl.DataFrame({"id": [1, 2, 3, 5], "Full Name": ["a", "b", "c", "e"], "price": [1.0, 2.004, 3.0, 5.0]})


def test_a_diff_has_its_numbers_and_rows():
    changes = fu.diff(OLD, NEW.with_columns(extra=1), key="id", tolerance={"price": 0.01})
    assert (changes.matches(), changes.unchanged, changes.changed, changes.added, changes.missing) == (
        False,
        1,
        2,
        1,
        1,
    )
    assert (changes.changed_columns, changes.schema_changes) == ({"Full Name": 2}, {"extra": "added"})
    assert sorted(changes.rows().df()["id"]) == [2, 3, 4, 5]
    assert ("changed", "Full Name", 2) in changes.summary().fetchall()
    with pytest.raises(TypeError, match="matches"):
        bool(changes)


def test_a_report_names_options_that_work():
    old, new = (
        OLD.head(3).with_columns(price=pl.Series([1.004, 2.0, 3.001])),
        NEW.head(3).with_columns(pl.col("price").round(2)),
    )
    report = fu.diff(old, new, key="id").report()
    assert 'trim="Full Name"' in report and 'tolerance={"price": 0.005}' in report and "--" not in report
    assert fu.diff(old, new, key="id", trim="Full Name", tolerance={"price": 0.005}).matches()
    assert "With key=," in fu.diff(old, new).report()


def test_a_report_is_a_page_in_which_values_stay_text():
    changes = fu.diff(OLD, NEW, key="id")
    assert "<i>" in changes.report() and changes.report().html.startswith("<!DOCTYPE")
    assert "&lt;i&gt;" in changes._repr_html_() and "<i>" not in changes._repr_html_()
    assert changes.report().markdown.startswith("### old (4 rows) and new (4 rows) differ")


def test_a_csv_file_is_read_in_the_types_of_the_frame():
    Path("old.csv").write_text("id,zip,seen\n1,10,2026-01-01 00:00:00\n")
    frame = pl.DataFrame(
        {"id": pl.Series([1], dtype=pl.Int16), "zip": ["10"], "seen": [dt.datetime(2026, 1, 1, 0, 0, 1)]}
    )
    assert fu.diff("old.csv", frame, key="id").changed_columns == {"seen": 1}
    assert fu.diff("old.csv", frame, key="id", tolerance=dt.timedelta(seconds=1)).matches()
    assert fu.diff(Path("old.csv"), frame, key="id", tolerance={"seen": "1s"}).report().startswith("old.csv (1 row)")


def test_assert_equal_passes_across_libraries_and_orders():
    categories = OLD.with_columns(pl.col("Full Name").cast(pl.Categorical))
    for got in [OLD.reverse(), OLD.to_pandas().iloc[[2, 0, 3, 1]], pa.table(OLD.to_dict(as_series=False)), categories]:
        fu.testing.assert_equal(got, OLD, key="id")
        fu.testing.assert_equal(got, OLD)


def test_assert_equal_fails_with_the_report():
    with pytest.raises(AssertionError, match=r"(?s)^want \(4 rows\) and got \(4 rows\) differ.*2\.004"):
        fu.testing.assert_equal(NEW, OLD, key="id")
    with pytest.raises(AssertionError, match="ignore_types=True"):
        fu.testing.assert_equal(OLD.with_columns(pl.col("id").cast(pl.Int8)), OLD)
    with pytest.raises(AssertionError, match="added"):
        fu.testing.assert_equal(pl.concat([OLD, OLD.head(1)]), OLD)


def test_why_counts_each_step():
    orders = pd.DataFrame({"u": [1, 1, 2, 9], "amount": [5, 50, 50, 50]})
    sql = "SELECT * FROM orders o JOIN users USING (u) WHERE amount > $least"
    given = {"orders": orders, "users": pl.DataFrame({"u": [1, 2]}), "params": {"least": 10}}
    for found in [fu.why(sql, verify=True, **given), fu.why(fu.sql(sql, **given), verify=True)]:
        assert (found.rows_in, found.rows_out, found.verified) == (4, 2, True)
        assert [(step.kind, step.dropped) for step in found.steps] == [("join", 1), ("where", 1)]
        assert found.rows().pl()["dropped_no_match"].to_list() == [1, 0]
        assert "amount > 10" in repr(found) and "amount &gt; 10" in found._repr_html_()


def test_an_incremental_run_reads_only_what_has_changed():
    def write(day, pages):
        fu.sql("SELECT * FROM t", t=pl.DataFrame({"page": pages})).write_parquet(f"events/day=2026-01-0{day}/a.parquet")

    def job(names, **options):
        sql = "SELECT name, count(*) AS n FROM events JOIN pages USING (page) WHERE page < $most GROUP BY name ORDER BY name"
        pages = pl.DataFrame({"page": [1, 2], "name": names})
        return fu.incremental(
            sql, state="state", window="last 2 days", events="events/", pages=pages, params={"most": 5}, **options
        )

    write(1, [1, 1])
    write(2, [1, 2])
    stopped = job(["a", "b"], max_days_per_run=1).run()
    assert (stopped.is_complete, stopped.days_left) == (False, 1)
    with pytest.raises(fu.ExecutionError, match="incomplete"):
        stopped.result()
    assert job(["a", "b"]).run().result().fetchall() == [("a", 3), ("b", 1)]
    write(3, [2])
    assert job(["a", "b"]).status().pl()["status"].to_list() == ["cached", "new"]
    run = job(["a", "b"]).run(publish="out")
    assert (run.days_read, run.days_reused, run.commit, run.differences().fetchall()) == (1, 1, 1, [])
    assert run.result().fetchall() == fu.published("out").fetchall() == [("a", 1), ("b", 2)]
    assert job(["x", "x"]).run().result().fetchall() == [("x", 3)]
    with pytest.raises(fu.QueryError, match="force=True"):
        job(["a", "b"], end=dt.date(2026, 1, 2)).run(publish="out")
    assert fu.gc("state", keep_days=0, grace_minutes=0)[0] > 0
