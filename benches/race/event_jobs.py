"""The jobs over each key's events, as every engine's users would best write them."""

from jobs import Job

HOUR_US = 3_600_000_000
# The first Monday before the data, in days since 1970.
MONDAY = 20_451
WEEKS = 5
OVER = "OVER (PARTITION BY user_id ORDER BY ts)"


def funnel() -> Job:
    total = "SELECT count(*), sum(level), sum(level * level) FROM {} WHERE level > 0"
    steps = "{viewed: kind = 'view', carted: kind = 'cart', bought: kind = 'buy'}"
    running = "OVER (PARTITION BY user_id ORDER BY ts ROWS UNBOUNDED PRECEDING)"
    near = "ts <= {} + INTERVAL 1 HOUR"
    windows = f"""(
        SELECT max(CASE WHEN kind = 'buy' AND {near.format("s2")} THEN 3 WHEN s2 IS NOT NULL THEN 2
                        WHEN s1 IS NOT NULL THEN 1 ELSE 0 END) AS level
        FROM (SELECT *, max(CASE WHEN kind = 'cart' AND {near.format("s1")} THEN s1 END) {running} AS s2
              FROM (SELECT *, max(CASE WHEN kind = 'view' THEN ts END) {running} AS s1
                    FROM actions WHERE kind <> 'leave'))
        GROUP BY user_id)"""
    joins = f"""(
        WITH v AS (SELECT user_id, ts FROM actions WHERE kind = 'view'),
        c AS (SELECT c.user_id, c.ts, v.ts AS s FROM (FROM actions WHERE kind = 'cart') c
              ASOF JOIN v USING (user_id, ts) WHERE c.{near.format("v.ts")}),
        b AS (SELECT b.user_id FROM (FROM actions WHERE kind = 'buy') b
              ASOF JOIN c USING (user_id, ts) WHERE b.{near.format("s")})
        SELECT max(level) AS level
        FROM (SELECT user_id, 1 AS level FROM v UNION ALL SELECT user_id, 2 FROM c UNION ALL SELECT user_id, 3 FROM b)
        GROUP BY user_id)"""
    house = (
        f"(SELECT windowFunnel({HOUR_US}{{}})(toUInt64(toUnixTimestamp64Micro(ts)), kind = 'view', kind = 'cart', kind = 'buy')"
        " AS level FROM actions GROUP BY user_id)"
    )
    polars = (
        "actions.filter(c.kind != 'leave').sort('user_id', 'ts')"
        # Filled across users, with the user beside the time, which is faster than `over`.
        ".with_columns(s=pl.when(c.kind == 'view').then(c.ts).forward_fill(), u=pl.when(c.kind == 'view').then(c.user_id).forward_fill())"
        ".with_columns(two=(c.kind == 'cart') & (c.u == c.user_id) & (c.ts - c.s <= pl.duration(hours=1)))"
        ".with_columns(s=pl.when(c.two).then(c.s).forward_fill(), u=pl.when(c.two).then(c.user_id).forward_fill())"
        ".with_columns(three=(c.kind == 'buy') & (c.u == c.user_id) & (c.ts - c.s <= pl.duration(hours=1)))"
        ".group_by('user_id').agg(level=pl.when(c.three).then(3).when(c.two).then(2).when(c.kind == 'view').then(1).max())"
        ".filter(c.level > 0).select(pl.len(), c.level.sum(), squares=(c.level * c.level).sum())"
    )
    return Job(
        {
            "dfu": [total.format(f"funnel(actions, key => user_id, time => ts, within => '1h', steps => {steps})")],
            "duckdb": [total.format(joins), total.format(windows)],
            "clickhouse": [total.format(house.format(mode)) for mode in ("", ", 'strict_once'")],
            "polars": [polars],
        }
    )


def retention() -> Job:
    total = "SELECT count(*), sum(retained), sum(retained * period_number), max(retained) FROM {} WHERE retained > 0"
    cells = "(SELECT w - cohort AS period_number, count(*) AS retained FROM {} GROUP BY cohort, w)"
    # A bit for each week is the fastest way, though it holds only 64.
    week = f"(epoch_us(ts) // {24 * HOUR_US} - {MONDAY}) // 7"
    bits = f"(SELECT min({week}) AS cohort, bit_or(1::BIGINT << ({week})) AS weeks FROM actions GROUP BY user_id)"
    distinct = f"(SELECT w, min(w) OVER (PARTITION BY user_id) AS cohort FROM (SELECT DISTINCT user_id, {week} AS w FROM actions))"
    house_weeks = f"(SELECT user_id, intDiv(intDiv(toUnixTimestamp64Micro(assumeNotNull(ts)), {24 * HOUR_US}) - {MONDAY}, 7) AS n FROM actions)"
    house = f"(SELECT min(n) AS cohort, arrayJoin({{}}) AS w FROM {house_weeks} GROUP BY user_id)"
    flags = f"retention(1, {', '.join(f'n = {week}' for week in range(WEEKS))})"
    house_ways = [
        "bitPositionsToArray(groupBitOr(bitShiftLeft(toUInt64(1), n)))",
        f"arrayFilter((at, on) -> on, range({WEEKS}), arrayPopFront({flags}))",
        "groupUniqArray(n)",
    ]
    polars = f"actions.select('user_id', w=(c.ts.dt.epoch('d') - {MONDAY}) // 7)"
    polars_total = (
        ".group_by('cohort', 'w').agg(n=pl.len().cast(pl.Int64))"
        ".select(pl.len(), c.n.sum(), weighted=(c.n * (c.w - c.cohort)).sum(), most=c.n.max())"
    )
    return Job(
        {
            "dfu": [total.format("retention(actions, key => user_id, time => ts, period => 'week')")],
            "duckdb": [
                total.format(cells.format(rows))
                for rows in (f"{bits}, range({WEEKS}) r(w) WHERE (weeks >> w) & 1 = 1", distinct)
            ],
            "clickhouse": [total.format(cells.format(house.format(way))) for way in house_ways],
            "polars": [
                (
                    f"{polars}.group_by('user_id').agg(cohort=c.w.min(), bits=pl.lit(2).pow(c.w).bitwise_or())"
                    f".join(pl.LazyFrame({{'w': range({WEEKS})}}), how='cross').filter(c.bits & pl.lit(2).pow(c.w) > 0){polars_total}"
                ),
                f"{polars}.unique().with_columns(cohort=c.w.min().over('user_id')){polars_total}",
            ],
        }
    )


def history() -> Job:
    def windows(lag: str, lead: str, micros: str) -> str:
        changed = f"SELECT * FROM (SELECT *, {lag} AS was FROM actions) WHERE was IS NULL OR was <> kind"
        return f"SELECT count(*), count(ended), sum({micros} / 1e6) FROM (SELECT kind, ts, {lead} AS ended FROM ({changed})) WHERE kind <> 'leave'"

    frame = "OVER (PARTITION BY user_id ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"
    arrays = (
        "SELECT count(*), countIf(ended > 0), sumIf(ended - v.1, ended > 0) / 1e6 FROM (SELECT arrayCompact(e -> e.2,"
        " arraySort(groupArray((toUnixTimestamp64Micro(ts), kind)))) AS versions FROM actions GROUP BY user_id)"
        " ARRAY JOIN versions AS v, arrayShiftLeft(arrayMap(e -> assumeNotNull(e.1), versions), 1) AS ended WHERE v.2 <> 'leave'"
    )
    return Job(
        {
            "dfu": [
                (
                    "SELECT count(*), count(valid_to), sum(CAST(valid_to - valid_from AS BIGINT) / 1e6)"
                    " FROM change_history(actions, key => user_id, sequence => ts, delete => kind = 'leave', track => kind)"
                )
            ],
            "duckdb": [windows(f"lag(kind) {OVER}", f"lead(ts) {OVER}", "(epoch_us(ended) - epoch_us(ts))")],
            "clickhouse": [
                arrays,
                windows(f"lagInFrame(kind) {frame}", f"leadInFrame(ts) {frame}", "dateDiff('microsecond', ts, ended)"),
            ],
            "polars": [
                (
                    "actions.sort('user_id', 'ts').filter(c.user_id.ne_missing(c.user_id.shift()) | (c.kind != c.kind.shift()))"
                    ".with_columns(ended=pl.when(c.user_id == c.user_id.shift(-1)).then(c.ts.shift(-1))).filter(c.kind != 'leave')"
                    ".select(pl.len(), c.ended.count(), lasted=((c.ended - c.ts).dt.total_microseconds() / 1e6).sum())"
                )
            ],
        },
        # Peers break a tie of times in any way.
        agree=1e-6,
    )


def asof() -> Job:
    total = "SELECT count(*), count(balance), sum(balance) FROM"
    join = f"{total} actions a ASOF LEFT JOIN balances b ON a.user_id = b.user_id AND a.ts >= b.ts"
    polars = (
        "actions.sort({0}).join_asof(balances.sort({0}), on='ts', by='user_id', check_sortedness=False)"
        ".select(pl.len(), c.balance.count(), spent=c.balance.sum())"
    )
    return Job(
        {
            "dfu": [f"{total} asof_join(actions, balances, key => user_id, time => ts)"],
            "duckdb": [join],
            "clickhouse": [
                f"{join} SETTINGS join_use_nulls = 1, join_algorithm = '{way}'"
                for way in ("parallel_hash", "full_sorting_merge")
            ],
            "polars": [polars.format(order) for order in ("'ts'", "'user_id', 'ts'")],
        }
    )


def gaps() -> Job:
    total = "SELECT count(*), sum(stock), sum({}) FROM {}"
    until = "OVER (PARTITION BY item_id ORDER BY day"
    duck = f"(SELECT stock, unnest(range(day - DATE '1970-01-01', coalesce(lead(day) {until}), day + 1) - DATE '1970-01-01')) AS n FROM stocks)"
    house = (
        f"(SELECT stock, toInt32(assumeNotNull(day)) AS d, toInt32(leadInFrame(day) {until} ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)) AS e"
        " FROM stocks) ARRAY JOIN range(d, coalesce(e, d + 1)) AS n"
    )
    with_fill = (
        "(SELECT item_id, toInt32(day) AS n, stock FROM stocks ORDER BY item_id, n WITH FILL INTERPOLATE (stock))"
    )
    polars_total = ".select(pl.len(), c.stock.sum(), c.day.cast(pl.Int64).sum())"
    filled = "fill_gaps(stocks, key => item_id, time => day, every => '1 day', fill => {stock: 'previous'})"
    return Job(
        {
            "dfu": [total.format("CAST(day AS INT)", filled)],
            "duckdb": [total.format("n", duck)],
            "clickhouse": [total.format("n", rows) for rows in (house, with_fill)],
            "polars": [
                (
                    "stocks.sort('item_id', 'day').with_columns(c.day.cast(pl.Int32)).with_columns(day=pl.int_ranges(c.day,"
                    f" pl.when(c.item_id == c.item_id.shift(-1)).then(c.day.shift(-1)).otherwise(c.day + 1))).explode('day'){polars_total}"
                ),
                (
                    "stocks.sort('item_id', 'day').collect().upsample('day', every='1d', group_by='item_id', maintain_order=True)"
                    f".lazy().with_columns(c.stock.forward_fill()){polars_total}"
                ),
            ],
        }
    )


JOBS = {"funnel": funnel(), "retention": retention(), "history": history(), "asof": asof(), "gaps": gaps()}
