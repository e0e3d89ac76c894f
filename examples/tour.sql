-- A tour of the pack on the flights that left New York in January 2013.
-- From the repository's root: cargo run -- -f examples/tour.sql

CREATE VIEW flights AS SELECT * FROM 'examples/data/flights.parquet'
WHERE check('has a plane', tailnum IS NOT NULL);

\echo dedup: each plane's latest flight
SELECT tailnum, sched_ts, origin, dest
FROM dedup(flights, key => tailnum, latest => (sched_ts, id))
ORDER BY tailnum LIMIT 3;

\echo sessions: the longest runs of departures at most 12 hours apart
SELECT tailnum, session_number, session_start, session_end, events
FROM sessions(flights, key => tailnum, time => sched_ts, gap => INTERVAL '12 hours')
ORDER BY events DESC, tailnum, session_number LIMIT 3;

\echo streaming_quantile: minutes of delay at the median, and at the 90th and 99th percentiles
SELECT origin, streaming_quantile(dep_delay, [0.5, 0.9, 0.99]) AS delay
FROM flights GROUP BY origin ORDER BY origin;

\echo count_distinct_up_to: planes by how many destinations they serve, counting no further than 3
SELECT destinations, count(*) AS planes
FROM (SELECT count_distinct_up_to(dest, 3) AS destinations FROM flights GROUP BY tailnum)
GROUP BY destinations ORDER BY destinations;

\echo sample_by_key: all flights of 5% of the planes, the same ones on every run
SELECT count(DISTINCT tailnum) AS planes, count(*) AS flights
FROM flights WHERE sample_by_key(tailnum, 0.05);

\echo diff_summary: what differs between each plane's first flight and its last
WITH routes AS (SELECT tailnum, sched_ts, id, carrier, origin, dest FROM flights)
SELECT * FROM diff_summary(dedup(routes, key => tailnum, earliest => (sched_ts, id)),
                           dedup(routes, key => tailnum, latest => (sched_ts, id)),
                           key => tailnum, ignore => (sched_ts, id));

\echo enrich_summary: which join or filter drops how many flights
SELECT label, rows_in, dropped FROM enrich_summary((
  SELECT f.id FROM flights f JOIN 'examples/data/planes.parquet' p ON p.tailnum = f.tailnum
  WHERE p.year >= 2000 AND check('on time', f.arr_delay <= 15)));
