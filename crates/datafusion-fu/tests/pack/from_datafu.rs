//! Runs the SQL of `docs/from-datafu.md`.

use std::collections::BTreeSet;

use datafusion_fu::reference::functions;

use crate::support::{Setup, lines, query, repository, with_whole_paths};

/// A row of its tables: a name, `SQL`, `result`, and perhaps a remark.
fn recipe(line: &str) -> Option<(&str, &str)> {
    let mut cells = line.strip_prefix("| ")?.split(" | ").skip(1);
    let mut code = || cells.next()?.strip_prefix('`')?.split('`').next();
    code().map(|sql| (sql, code().unwrap_or_else(|| panic!("no result in {line}"))))
}

#[tokio::test]
async fn recipes_give_their_results() {
    let page = std::fs::read_to_string(repository().join("docs/from-datafu.md")).unwrap();
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    datafusion_fu::allow_models(&ctx);
    let blocks = page.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap());
    for statement in blocks.flat_map(|block| block.split_terminator(";\n")) {
        query(&ctx, statement).await;
    }
    let (mut wrong, mut called) = (Vec::new(), BTreeSet::new());
    for (sql, expected) in page.lines().filter_map(recipe) {
        let sql = with_whole_paths(&format!("SELECT {sql}"));
        let result = async { ctx.sql(&sql).await?.collect().await }.await;
        let got = result.map_or_else(
            |error| error.to_string(),
            |rows| lines(&rows).join("; ").replace(" | ", " "),
        );
        if got != expected {
            wrong.push(format!("{sql}\n  gives {got}"));
        }
        called.extend(
            functions().iter().map(|f| f.name).filter(|name| sql.contains(&format!("{name}("))),
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(called.len() > 40, "too few recipes were found: {called:?}");
}
