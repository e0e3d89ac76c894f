-- Ten card transactions, two rewards, and a reason for each of the other eight.
-- Run: dfu -f examples/rewards.sql

CREATE TABLE transactions(id INT, account TEXT, merchant TEXT, amount DOUBLE) AS VALUES
  (1, 'A', 'books', 120), (2, 'A', 'casino', 80), (3, 'C', 'books', 45), (4, 'X', 'fuel', 60),
  (5, 'B', 'fuel', 4), (6, 'B', 'fuel', 60), (7, NULL, 'books', 25), (8, 'C', 'casino', 5),
  (9, 'A', 'books', NULL), (10, 'Y', 'casino', 300);
CREATE TABLE accounts(account TEXT, active BOOLEAN) AS VALUES ('A', true), ('B', true), ('C', false);
CREATE TABLE merchants(merchant TEXT, percent INT) AS VALUES ('books', 2), ('fuel', 3);

-- The pipeline as it was, with labels added. They change neither its result nor its plan.
CREATE VIEW eligible AS
SELECT t.* FROM transactions t
JOIN accounts a ON check('known account', a.account = t.account)
WHERE check('active account', a.active);

CREATE VIEW rewards AS
SELECT e.id, e.amount * m.percent / 100 AS reward FROM eligible e
JOIN merchants m ON check('rewarded merchant', m.merchant = e.merchant)
WHERE check('at least 10', e.amount >= 10);

\echo The rewards
SELECT * FROM rewards ORDER BY id;

\echo Why each other transaction got none
SELECT id, dropped_by FROM enrich(rewards) WHERE NOT kept ORDER BY id;

\echo The funnel
SELECT step, label, rows_in, dropped, rows_out FROM enrich_summary(rewards) ORDER BY step;

\echo Every check of transaction 8
SELECT c.step, c.label, c.outcome
FROM (SELECT unnest(checks) AS c FROM enrich(rewards) WHERE id = 8) ORDER BY c.step;
