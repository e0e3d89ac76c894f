import datetime as dt
import importlib.util

import datafusion_fu as fu
import polars as pl
import pytest

FLIGHTS = "examples/data/flights.parquet"
PLANES = "examples/data/planes.parquet"


def test_the_calls_are_those_of_the_registry(repository):
    spec = importlib.util.spec_from_file_location(
        "generate", repository / "crates/datafusion-fu-python/generate_jobs.py"
    )
    generate = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generate)
    for path, text in generate.files().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run generate_jobs.py"


def rows(result, *columns):
    frame = result.pl()
    return sorted(frame.select(columns or frame.columns).rows(), key=repr)


def test_names_are_never_sql():
    odd = ["Order Id", 'a"b', "x.y", "select", "1); DROP TABLE t; --", "$key", "it's"]
    for name in odd:
        frame = pl.DataFrame({name: [1, 1], "TS": [1, 2], "ts": [2, 1]})
        assert rows(fu.dedup(frame, key=name, latest="TS")) == [(1, 2, 1)]
        assert rows(fu.dedup(frame, key=[name], latest=("ts", "TS"))) == [(1, 1, 2)]
        assert fu.diff(frame.head(1), frame.tail(1), key=name).changed == 1


def test_an_expression_is_marked():
    frame = pl.DataFrame({"email": ["A@x", "a@x"], "ts": [1, 2]})
    assert rows(fu.dedup(frame, key=fu.expr("lower(email)"), latest="ts")) == [("a@x", 2)]
    with pytest.raises(fu.QueryError, match=r"dedup: in key: No field named \"lower\(email\)\""):
        fu.dedup(frame, key="lower(email)", latest="ts")
    with pytest.raises(fu.QueryError, match="dedup: in key: syntax"):
        fu.dedup(frame, key=fu.expr("email), latest => (ts"), latest="ts")


@pytest.mark.parametrize("gap", ["10m", "10 minutes", dt.timedelta(minutes=10), fu.expr("INTERVAL '600 seconds'")])
def test_sessions(gap):
    times = [dt.datetime(2026, 1, 1, 0, minute) for minute in (0, 10, 21)]
    frame = pl.DataFrame({"user": "a", "at": times})
    assert rows(fu.sessions(frame, key="user", time="at", gap=gap), "session_start", "events") == [
        (times[0], 2),
        (times[2], 1),
    ]
    assert rows(fu.sessionize(frame, key="user", time="at", gap=gap, prefix="s_"), "s_session_number") == [
        (1,),
        (1,),
        (2,),
    ]


def test_samples():
    frame = pl.DataFrame({"k": range(100)})
    assert rows(fu.sample_by_keys(frame, pl.DataFrame({"id": [3, 3, 200]}), key="k", list_key="id")) == [(3,)]
    sample = fu.sample_exact(frame, rate=0.07, seed=1)
    assert len(rows(sample)) == 7
    assert rows(sample) == rows(fu.sql("SELECT * FROM sample_exact(t, rate => 0.07, seed => 1)", t=frame))


def test_table_diff_takes_each_kind_of_argument():
    old = pl.DataFrame({"id": [1, 2], "Zip Code": ["a ", "b"], "price": [1.0, 2.0], "note": ["x", "y"]})
    new = pl.DataFrame({"id": [1, 2], "post": ["A", "b"], "price": [1.004, 2.1], "note": ["z", "z"]})
    options = {"key": "id", "rename": {"Zip Code": "post"}, "ignore": "note", "tolerance": {"price": 0.01}}
    options |= {"trim": True, "ignore_case": ["post"]}
    assert rows(fu.table_diff(old, new, **options), "id", "change", "fields") == [(2, "changed", ["price"])]
    assert ("unchanged", None, 1) in rows(fu.diff_summary(old, new, **options))


def test_enrich_sees_into_a_result():
    orders, users = pl.DataFrame({"id": [1, 2, 3], "u": [1, 2, 9]}), pl.DataFrame({"u": [1, 2], "ok": [True, False]})
    query = fu.sql("SELECT id FROM orders JOIN users USING (u) WHERE check('is ok', ok)", orders=orders, users=users)
    (kept, failed, missed) = rows(fu.enrich(query), "id", "dropped_by")
    assert (kept, failed) == ((1, None), (2, "is ok")) and "users" in missed[1]
    assert rows(fu.enrich_summary(query), "rows_in", "dropped") == [(2, 1), (3, 1)]


def test_left_outer_join_takes_any_number_of_tables():
    a, b, c = (
        pl.DataFrame({key: [1, n], value: [n, n]}) for n, key, value in [(2, "k", "x"), (3, "K", "y"), (2, "j", "z")]
    )
    assert rows(fu.left_outer_join(a, b, c, keys=["k", "K", "j"]), "k", "y", "z") == [(1, 3, 2), (2, None, 2)]


def test_pagerank_and_tf_idf():
    ranks = fu.pagerank(pl.DataFrame({"From": [1, 2], "To": [2, 1]}), source="From", target="To", damping=0.5)
    assert rows(ranks) == [(1, pytest.approx(0.5)), (2, pytest.approx(0.5))]
    texts = pl.DataFrame({"id": [1, 2], "body": ["the cat", "the dog"]})
    assert rows(fu.tf_idf(texts, key="id", text="body", n=1), "id", "token") == [(1, "cat"), (2, "dog")]


def test_a_frame_gives_what_its_file_gives():
    frame = pl.read_parquet(FLIGHTS)
    want = frame.sort("sched_ts", "id").group_by("tailnum").last().select(frame.columns)
    for table in [FLIGHTS, frame, frame.to_pandas(use_pyarrow_extension_array=True)]:
        assert rows(fu.dedup(table, key="tailnum", latest=["sched_ts", "id"])) == sorted(want.rows(), key=repr)


def test_funnels_and_retention():
    days = [dt.date(2026, 1, day) for day in (5, 6, 5, 13)]
    frame = pl.DataFrame({"user": ["a", "a", "b", "b"], "day": days, "Bought": [False, True, False, True]})
    steps = {"Came by": fu.expr('NOT "Bought"'), "bought": "Bought"}
    call = {"key": "user", "time": "day", "steps": steps, "within": dt.timedelta(days=2)}
    assert rows(fu.funnel(frame, **call), "user", "level", "Came by") == [("a", 2, days[0]), ("b", 1, days[0])]
    assert rows(fu.funnel_summary(frame, **call), "label", "reached", "median_time") == [
        ("Came by", 2, None),
        ("bought", 1, dt.timedelta(days=1)),
    ]
    assert rows(fu.retention(frame, key="user", time="day", period="week"), "period_number", "rate") == [
        (0, 1),
        (1, 0.5),
    ]
    with pytest.raises(fu.QueryError, match="steps takes a dict from labels"):
        fu.funnel(frame, key="user", time="day", steps=["Bought"])


def test_change_logs_and_series():
    log = pl.DataFrame({"id": 1, "At": [1, 2, 4], "Plan": ["free", None, "paid"]})
    assert rows(fu.apply_changes(log.head(2), key="id", sequence="At", partial=True)) == [(1, 2, "free")]
    history = fu.change_history(log, key="id", sequence="At", partial=True, track="Plan")
    assert rows(history, "valid_from", "valid_to") == [(1, 4), (4, None)]
    assert rows(fu.asof_join(pl.DataFrame({"At": [3]}), log, time="At", direction="forward")) == [(3, 1, 4, "paid")]
    filled = fu.fill_gaps(log, key="id", time="At", every=1, fill={"Plan": "previous"})
    assert rows(filled, "At", "Plan") == [(1, "free"), (2, None), (3, "free"), (4, "paid")]
