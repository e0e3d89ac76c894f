//! The faults of the filter that a hash join puts on its probe side, which need plans of these shapes.

use crate::support::{Folder, Run};

const PARTITIONS: &str = "SET datafusion.execution.target_partitions = 4;";

#[test]
fn a_nested_key_loses_no_rows() {
    let sql = "CREATE TABLE t AS SELECT value AS id,
        CASE WHEN value % 4 <> 3 THEN {s: nullif('s' || value % 3, 's0')} END AS r FROM range(12);
      SELECT count(*) OVER (ORDER BY id) AS n FROM t a
      WHERE EXISTS (SELECT b.r['s'] FROM t b WHERE b.r['s'] IS NOT DISTINCT FROM a.r['s'] ORDER BY 1 LIMIT 1)";
    let run = Folder::new().sql(&format!("{PARTITIONS}{sql}"));
    assert_eq!(run.out.lines().skip(1).count(), 12, "each row matches itself: {}", run.err);
}

const ROWS: &str = "CREATE VIEW r AS SELECT value AS id, value::INT AS i, value AS b, value::DOUBLE AS f,
    value::DECIMAL(9, 2) AS d, 'a' AS s, value % 2 = 0 AS ok, DATE '2024-03-10' AS dt,
    TIMESTAMP '2024-03-10 02:30:00' AS ts, TIMESTAMPTZ '2024-03-10 07:00:00+00' AS tz, {b: value, s: 'a'} AS r
    FROM range(7);";

/// `u` has no rows, so `q1` has none, and nothing equals `q1.b`.
const JOINS: &str = "
    SELECT q1.b AS b FROM t q0 JOIN (SELECT (EXISTS (SELECT CAST('2024-03-10 06:59:59+00' AS TIMESTAMPTZ) AS
    tz FROM u q5 FULL JOIN u q6 ON (q5.dt = q6.dt) JOIN v q7 ON (q5.f = q7.f) AND (q6.r['b'] NOT IN (CAST('-7'
    AS BIGINT), CAST('-7' AS BIGINT), CAST('1' AS BIGINT), CAST(NULL AS BIGINT))) WHERE (q5.r['b'] >=
    q2.r['b']) ORDER BY 1 DESC NULLS LAST)) AS ok, CAST(extract(day FROM CAST(CAST('2024-02-29 00:00:00' AS
    TIMESTAMP) AS DATE)) AS BIGINT) AS b, CAST('0' AS BIGINT) AS bx FROM v q2 WHERE (q2.tz IN (SELECT ((tz +
    INTERVAL '90 minutes') + INTERVAL '90 minutes') AS tz FROM v q3 JOIN u q4 USING (tz) WHERE (q3.tz =
    q2.tz))) ORDER BY 2 ASC NULLS FIRST, 3 ASC NULLS LAST, 1 ASC NULLS LAST LIMIT 3) q1 ON (q0.r['b'] = q1.bx)
    AND (q0.ok IS NOT DISTINCT FROM q1.ok AND CAST('true' AS BOOLEAN)) FULL JOIN (SELECT ((count(*) FILTER
    (WHERE q9.ok) OVER (PARTITION BY q9.ts ORDER BY q9.ok ASC NULLS LAST) + CAST('3' AS INT)) % 3) AS b,
    nullif((q9.id * CAST('1' AS INT)), CAST(CAST('-2' AS INT) AS BIGINT)) AS bx, CASE (CAST('a%' AS VARCHAR)
    LIKE 'a%') WHEN (q9.ok <> q9.ok) THEN (q9.ok IS DISTINCT FROM CAST('false' AS BOOLEAN)) ELSE
    (min(q9.r['b']) OVER (ORDER BY q9.ok DESC NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) =
    count(*) FILTER (WHERE q9.ok) OVER (PARTITION BY q9.ts ORDER BY q9.ok ASC NULLS LAST)) END AS ok,
    (q9.r['b'] * CAST('2' AS INT)) AS bxx FROM t q9) q8 ON (q1.bx < q8.bx) AND (q0.ok BETWEEN q0.ok AND q8.ok)
    WHERE (EXISTS (SELECT DISTINCT count(*) FILTER (WHERE (q10.ts = q10.ts)) OVER () AS b FROM v q10 WHERE
    (q10.r['b'] = q1.b) AND (q10.ts = ANY (SELECT CAST('2024-03-10 02:30:00' AS TIMESTAMP) AS ts FROM u q11
    JOIN v q12 ON (q11.d = q12.d) AND (q11.dt > q11.dt) RIGHT JOIN v q13 ON (q12.b >= q13.id) WHERE (q11.s =
    q10.s)))))";

#[test]
#[cfg(target_os = "linux")]
fn a_join_does_not_wait_for_partitions_that_nothing_reads() {
    let mut sql = [PARTITIONS, ROWS].concat();
    for (table, rows) in [("t", 7), ("u", 0), ("v", 1)] {
        for file in 0..3 {
            sql += &format!(
                "COPY (FROM r WHERE id < {rows} AND id / 4 = {file}) TO '{table}/{file}.parquet';"
            );
        }
        sql += &format!("CREATE VIEW {table} AS FROM '{table}/';");
    }
    let arguments = ["300", env!("CARGO_BIN_EXE_dfu"), "--format=csv", "-c", &sql, "-c", JOINS];
    let folder = Folder::new();
    Run::of(folder.program("timeout", &arguments).spawn().unwrap()).prints("b\n");
}
