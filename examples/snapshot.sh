#!/bin/sh
# Applies a day's change log to yesterday's snapshot, and writes the result back in its place.
# It works in the current folder, where it makes accounts/ and changes.csv.
set -e

dfu <<'SQL'
COPY (SELECT * FROM (VALUES (1, 'Ann', 'free', 'north'), (2, 'Bo', 'free', 'north'), (3, 'Cy', 'paid', 'south'))
      AS yesterday(id, name, plan, region))
TO 'accounts/' PARTITIONED BY (region) OPTIONS (mode 'overwrite');
SQL

# An update has only the columns that changed. Change 2 was delivered twice, and 5 came before 4.
cat > changes.csv <<'CSV'
lsn,op,id,name,plan,region
1,U,1,,paid,
2,U,2,,,west
2,U,2,,,west
3,D,3,,,
5,U,4,,paid,
4,I,4,Di,free,west
CSV

# The snapshot's rows come before every change. Cy was the last in the south, and 'overwrite' removes
# that partition, which 'overwrite_partitions' would leave as it was.
dfu <<'SQL'
COPY (
  SELECT id, name, plan, region
  FROM apply_changes(
    (SELECT 0 AS lsn, 'I' AS op, * FROM 'accounts/' UNION ALL BY NAME SELECT * FROM 'changes.csv'),
    key => id, sequence => lsn, delete => op = 'D', partial => true)
) TO 'accounts/' PARTITIONED BY (region) OPTIONS (mode 'overwrite');
SQL

dfu --format csv -c "SELECT * FROM 'accounts/' ORDER BY id"
