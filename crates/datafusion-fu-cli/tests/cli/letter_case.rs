use crate::support::Folder;

#[test]
fn an_unquoted_name_finds_a_column_in_any_case() {
    let folder = Folder::new();
    folder
        .file("a.csv", "ID,Name,TS\n1,Al,1\n1,Bo,2\n2,Cy,1\n")
        .file("b.csv", "id,Größe\n2,5\n3,6\n");
    folder
        .file("c.json", r#"{"Owner":{"firstName":"Al"},"Items":[{"SKU":7}]}"#)
        .file("d.csv", "Ab,aB\n1,2\n");
    for (sql, rows) in [
        (
            "SELECT id, name FROM dedup('a.csv', key => id, latest => ts) ORDER BY Id",
            "ID,Name\n1,Bo\n2,Cy\n",
        ),
        ("SELECT id, count(*) AS n FROM 'a.csv' GROUP BY id HAVING max(ts) > 1", "ID,n\n1,2\n"),
        (
            "SELECT lower(name) AS name FROM 'a.csv' WHERE name > 'B' ORDER BY name DESC",
            "name\ncy\nbo\n",
        ),
        ("SELECT sum(ts) AS ts FROM 'a.csv' GROUP BY id HAVING sum(ts) > 2", "ts\n3\n"),
        ("SELECT name FROM 'a.csv' NATURAL JOIN 'b.csv'", "Name\nCy\n"),
        ("SELECT größe FROM 'a.csv' FULL JOIN 'b.csv' USING (id) WHERE id = 3", "Größe\n6\n"),
        ("SELECT id FROM 'b.csv' WHERE id IN (SELECT id FROM 'a.csv')", "id\n2\n"),
        (
            "SELECT a.name, b.GRÖßE FROM 'a.csv' a JOIN 'b.csv' b ON a.id = b.ID",
            "Name,Größe\nCy,5\n",
        ),
        (
            "SELECT id, b.größe FROM 'a.csv' JOIN 'b.csv' b USING (id) WHERE b.id = 2",
            "ID,Größe\n2,5\n",
        ),
        (
            "WITH t AS (SELECT * EXCLUDE (ts) FROM 'a.csv') SELECT max(t.name) AS n FROM t",
            "n\nCy\n",
        ),
        ("SELECT t.owner.firstname AS a, t.items[1]['SKU'] AS b FROM 'c.json' t", "a,b\nAl,7\n"),
        (
            "CREATE TABLE t AS SELECT * FROM 'a.csv'; UPDATE t SET name = 'x' WHERE ts = 2; DELETE FROM t WHERE ts = 1; SELECT name FROM t",
            "Name\nx\n",
        ),
        (
            "COPY 'a.csv' TO 'o/' PARTITIONED BY (id); SELECT name FROM 'o/' WHERE id = 2",
            "Name\nCy\n",
        ),
    ] {
        folder.sql(sql).prints(rows);
    }
    folder.sql("SELECT \"id\" FROM 'a.csv'").fails("there is no column id; did you mean \"ID\"?");
    folder.sql("SELECT ab FROM 'd.csv'").fails("there is no column ab");
}
