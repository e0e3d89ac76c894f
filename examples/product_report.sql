-- A shop's report: visits, a funnel and weekly retention.
-- From the repository's root: cargo run -- -f examples/product_report.sql

CREATE TABLE events(member INT, ts TIMESTAMP, kind TEXT) AS VALUES
  (1, '2026-03-02 09:00:00', 'view'), (1, '2026-03-02 09:04:00', 'cart'), (1, '2026-03-02 09:10:00', 'buy'),
  (1, '2026-03-02 09:12:00', 'view'), (1, '2026-03-17 18:00:00', 'view'),
  (2, '2026-03-03 12:00:00', 'view'), (2, '2026-03-03 12:20:00', 'cart'), (2, '2026-03-10 08:00:00', 'buy'),
  (3, '2026-03-05 20:00:00', 'view'),
  (4, '2026-03-11 10:00:00', 'view'), (4, '2026-03-11 10:02:00', 'cart'), (4, '2026-03-18 10:00:00', 'view');

\echo Visits in each week. A purchase ends a visit.
SELECT CAST(date_trunc('week', session_start) AS DATE) AS week, count(*) AS visits, sum(events) AS events
FROM sessions(events, key => member, time => ts, gap => '30m', max_length => '4h', ends_on => kind = 'buy')
GROUP BY week ORDER BY week;

\echo From a view to a purchase within an hour
SELECT label, reached, round(of_previous, 2) AS of_previous, median_time
FROM funnel_summary(events, key => member, time => ts, within => '1h',
                    steps => {viewed: kind = 'view', carted: kind = 'cart', bought: kind = 'buy'})
ORDER BY step;

\echo Who comes back, by the week of the first visit
SELECT CAST(cohort AS DATE) AS cohort, period_number AS week, cohort_size, retained
FROM retention(events, key => member, time => ts, period => 'week')
ORDER BY cohort, week;
