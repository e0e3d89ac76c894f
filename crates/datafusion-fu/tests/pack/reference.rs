//! The function reference: complete, true, and the same in `docs/functions.md`.

use std::collections::BTreeSet;
use std::fmt::Write;

use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion_fu::reference::{FunctionKind, functions};

use crate::support::{Setup, lines, query, repository, with_whole_paths};

#[tokio::test]
async fn examples_give_their_results() {
    for function in functions() {
        let ctx = Setup::default().context();
        datafusion_fu::allow_models(&ctx);
        let batches = query(&ctx, &with_whole_paths(function.example)).await;
        let names: Vec<_> = batches[0].schema().fields().iter().map(|f| f.name().clone()).collect();
        let result = [vec![names.join(" | ")], lines(&batches)].concat();
        assert_eq!(result.join("\n"), function.result, "{}", function.example);
    }
}

#[test]
fn every_function_has_an_entry_and_a_name_of_its_own() {
    let names = |state: SessionState| -> BTreeSet<String> {
        let scalars = state.scalar_functions().keys();
        scalars
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys())
            .cloned()
            .collect()
    };
    let (stock, all) =
        (names(SessionContext::new().state()), names(Setup::default().context().state()));
    let added = all.difference(&stock).filter(|name| !name.starts_with("fu_")).map(String::as_str);
    let documented = functions().iter().filter(|f| f.kind != FunctionKind::Table).map(|f| f.name);
    assert_eq!(added.collect::<BTreeSet<_>>(), documented.collect());
}

fn page() -> String {
    let mut page = String::from(
        "# Functions\n\n\
         <!-- Generated from the code: UPDATE_DOCS=1 cargo test --test pack reference -->\n\n\
         [Concepts](concepts.md) defines table arguments, keys, equality and constants.\n\n\
         | Function | Summary |\n|---|---|\n",
    );
    for function in functions() {
        let (name, kind) = (function.name, function.kind.to_string());
        let summary = function.description.split(". ").next().unwrap().split(".\n").next().unwrap();
        let anchor = format!("{name}-{}", kind.replace(' ', "-"));
        writeln!(page, "| [`{name}`](#{anchor}) | {}. |", summary.trim_end_matches('.')).unwrap();
    }
    for function in functions() {
        writeln!(
            page,
            "\n## `{}` ({})\n\n```sql\n{}\n```\n",
            function.name, function.kind, function.syntax
        )
        .unwrap();
        writeln!(page, "{}\n\n```sql\n{};\n```\n", function.description, function.example).unwrap();
        let mut rows = function.result.lines();
        let header = rows.next().unwrap();
        writeln!(page, "| {header} |\n|{}", "---|".repeat(header.split(" | ").count())).unwrap();
        rows.for_each(|row| writeln!(page, "| {row} |").unwrap());
    }
    page += "\n## The dialect's functions\n\n\
        These are part of [the SQL of `dfu`](sql.md#everyday-sql), and `register_all` does not add them.\n\n\
        | Function | Gives |\n|---|---|\n";
    for alias in datafusion_fu::dialect::aliases() {
        writeln!(page, "| `{}` | {} |", alias.syntax, alias.description).unwrap();
    }
    page
}

#[test]
fn the_page_is_current() {
    let path = repository().join("docs/functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page();
    assert!(
        is_current,
        "docs/functions.md is stale: run UPDATE_DOCS=1 cargo test --test pack reference"
    );
}

#[tokio::test]
async fn every_function_that_datafusion_lists_has_its_description() {
    let state = crate::support::Setup::default().context().state();
    for doc in datafusion_fu::reference::functions() {
        let shown = match doc.kind {
            FunctionKind::Scalar => state.scalar_functions()[doc.name].documentation(),
            FunctionKind::Aggregate => state.aggregate_functions()[doc.name].documentation(),
            FunctionKind::Window => state.window_functions()[doc.name].documentation(),
            _ => continue,
        };
        assert_eq!(
            shown.map(|shown| shown.description.as_str()),
            Some(doc.description),
            "{}",
            doc.name
        );
    }
}
