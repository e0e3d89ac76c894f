-- How often was each item shown to each member, accepted and rejected? One GROUP BY, and no join.
-- From the repository's root: cargo run -- -f examples/recommendations.sql

CREATE TABLE impressions(member INT, item TEXT) AS VALUES
  (1, 'book'), (1, 'book'), (1, 'lamp'), (2, 'book'), (2, 'kite'), (2, 'kite'), (2, 'kite');
CREATE TABLE accepts(member INT, item TEXT) AS VALUES (1, 'book'), (2, 'kite'), (2, 'kite');
CREATE TABLE rejects(member INT, item TEXT) AS VALUES (1, 'lamp'), (2, 'kite');

CREATE VIEW events AS
SELECT *, 'impression' AS kind FROM impressions
UNION ALL SELECT *, 'accept' AS kind FROM accepts
UNION ALL SELECT *, 'reject' AS kind FROM rejects;

\echo A row for each member and item
SELECT member, item,
       count(*) FILTER (WHERE kind = 'impression') AS impressions,
       count(*) FILTER (WHERE kind = 'accept') AS accepts,
       count(*) FILTER (WHERE kind = 'reject') AS rejects
FROM events GROUP BY member, item ORDER BY member, item;

\echo A row for each member, as a model's features
SELECT member,
       count_each(item) FILTER (WHERE kind = 'impression') AS impressions,
       count_each(item) FILTER (WHERE kind = 'accept') AS accepts,
       count_each(item) FILTER (WHERE kind = 'reject') AS rejects
FROM events GROUP BY member ORDER BY member;
