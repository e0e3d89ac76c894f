-- For each airport, how many flights arrived more than $minutes late.
-- The feed sends a flight when it leaves and again when it lands, so the last version counts.
SELECT origin, count(*) AS flights, count(*) FILTER (WHERE arr_delay > $minutes) AS late
FROM dedup(flights, key => (day, id), latest => version)
GROUP BY origin
ORDER BY origin;
