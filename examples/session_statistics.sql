-- How long do visits last, and who makes the longest ones?
-- From the repository's root: cargo run -- -f examples/session_statistics.sql

CREATE TABLE page_views(member INT, ts TIMESTAMP) AS VALUES
  (1, '2024-03-01 09:00:00'), (1, '2024-03-01 09:04:00'), (1, '2024-03-01 13:00:00'), (1, '2024-03-01 13:02:00'),
  (2, '2024-03-01 10:00:00'), (2, '2024-03-01 10:10:00'), (2, '2024-03-01 10:18:00'),
  (3, '2024-03-01 11:00:00'), (3, '2024-03-01 20:00:00'), (3, '2024-03-01 20:06:00');

CREATE VIEW visits AS
SELECT member, (to_unixtime(session_end) - to_unixtime(session_start)) / 60.0 AS minutes
FROM sessions(page_views, key => member, time => ts, gap => INTERVAL '10 minutes');

CREATE VIEW lengths AS
SELECT avg(minutes) AS mean, round(stddev_pop(minutes), 2) AS deviation,
       streaming_median(minutes) AS median, streaming_quantile(minutes, 0.95) AS p95
FROM visits;

\echo Minutes per session
SELECT * FROM lengths;

\echo The most engaged members: those with a session at the 95th percentile or above
SELECT member, max(minutes) AS longest FROM visits, lengths
WHERE minutes >= p95 GROUP BY member ORDER BY member;
