//! `\?` and `\h`.

use std::collections::BTreeSet;

use datafusion::logical_expr::Documentation;
use datafusion::prelude::SessionContext;
use datafusion_fu::dialect::{Alias, aliases};
use datafusion_fu::reference::{FunctionDoc, FunctionKind, functions, table_signatures};
use datafusion_fu_files::readers;
use datafusion_fu_session::Failure;

pub const COMMANDS: &str = r"\h              list the pack's functions
\h FUNCTION     describe a function of the pack or of DataFusion
\d              list tables and views
\d TABLE        list the columns of a table or 'path'
\echo TEXT      print a line
\format FORMAT  print results as table, csv, json or ndjson
\rows N|all     show at most N rows in table format
\x [on|off]     show one field a line, with nothing cut or hidden
\?              list these commands
\q              quit (or Ctrl-D)

Tab completes names and 'paths'. Alt-Enter adds a line to a finished statement.
Ctrl-C cancels a query, and Ctrl-R searches the history.";

/// The one function that comes from the crate for incremental aggregation.
const INCREMENTAL_STATUS: &str = "incremental_status (table function)

    incremental_status('table')

For a table STORED AS INCREMENTAL, a row for each day of its window: day, status (cached, new,
changed or missing), files and bytes. It writes nothing.";

pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.lines().filter_map(|line| line.split(' ').next()).filter(|name| name.starts_with('\\'))
}

pub fn overview() -> String {
    let width = functions().iter().map(|doc| doc.name.len()).max().unwrap_or(0);
    let lines = functions().iter().map(|doc| {
        let description = doc.description.split_whitespace().collect::<Vec<_>>().join(" ");
        let summary = description.split_inclusive(". ").next().unwrap_or_default().trim_end();
        format!("{:width$}  {summary}\n", doc.name)
    });
    lines.collect::<String>() + "\n\\h FUNCTION says more. SHOW FUNCTIONS lists DataFusion's too."
}

pub fn function(ctx: &SessionContext, name: &str) -> Result<String, Failure> {
    let name = name.trim_end_matches(['(', ')']).to_lowercase();
    if name == "incremental_status" {
        return Ok(INCREMENTAL_STATUS.to_owned());
    }
    if let Some((_, options)) = readers().find(|(reader, _)| *reader == name) {
        let (syntax, options) =
            (format!("{name}('path', option => value, ...)"), options.join(", "));
        return Ok(format!("{name} (table function)\n\n    {syntax}\n\nOptions: {options}."));
    }
    let mut entries: Vec<_> = functions().iter().filter(|doc| doc.name == name).map(ours).collect();
    let forms = aliases().iter().filter(|alias| alias.name() == name);
    entries
        .extend(forms.map(|alias| format!("{}\n\n{}", indented(alias.syntax), alias.description)));
    if entries.is_empty() {
        let state = ctx.state();
        let scalar = state.scalar_functions().get(&name).map(|f| f.documentation());
        let lambda = state.higher_order_functions().get(&name).map(|f| f.documentation());
        let aggregate = state.aggregate_functions().get(&name).map(|f| f.documentation());
        let window = state.window_functions().get(&name).map(|f| f.documentation());
        let found = [
            (FunctionKind::Scalar, scalar.or(lambda)),
            (FunctionKind::Aggregate, aggregate),
            (FunctionKind::Window, window),
            (FunctionKind::Table, state.table_functions().get(&name).map(|_| None)),
        ];
        entries
            .extend(found.into_iter().filter_map(|(kind, doc)| Some(built_in(&name, kind, doc?))));
    }
    if entries.is_empty() {
        return Err(Failure::Error(datafusion_fu_session::function_hint(&name, &ctx.state())));
    }
    Ok(entries.join("\n\n"))
}

pub fn function_names(ctx: &SessionContext) -> BTreeSet<String> {
    &expression_function_names(ctx) | &table_function_names(ctx)
}

/// Only the pack's own plans call the others.
fn is_public(name: &&String) -> bool {
    !name.starts_with("fu_")
}

/// With their aliases.
pub fn expression_function_names(ctx: &SessionContext) -> BTreeSet<String> {
    let state = ctx.state();
    let registered = (state.scalar_functions().keys())
        .chain(state.higher_order_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys())
        .filter(is_public);
    let ours = functions().iter().filter(|doc| doc.kind != FunctionKind::Table);
    let ours = ours.map(|doc| doc.name).chain(aliases().iter().map(Alias::name));
    registered.cloned().chain(ours.map(str::to_owned)).collect()
}

pub fn table_function_names(ctx: &SessionContext) -> BTreeSet<String> {
    let ours = table_signatures().map(|own| own.name).chain(readers().map(|(name, _)| name));
    ours.map(String::from)
        .chain(ctx.state().table_functions().keys().filter(is_public).cloned())
        .collect()
}

fn ours(doc: &FunctionDoc) -> String {
    let FunctionDoc { name, kind, description, .. } = doc;
    let [syntax, example, result] = [doc.syntax, doc.example, doc.result].map(indented);
    let description = description.trim();
    format!("{name} ({kind})\n\n{syntax}\n\n{description}\n\nExample:\n{example}\n\n{result}")
}

fn built_in(name: &str, kind: FunctionKind, doc: Option<&Documentation>) -> String {
    let mut parts = vec![format!("{name} ({kind} of DataFusion)")];
    if let Some(doc) = doc {
        parts.extend([indented(&doc.syntax_example), doc.description.trim().to_owned()]);
        let arguments = doc.arguments.iter().flatten();
        parts.extend(arguments.map(|(name, meaning)| indented(&format!("{name}: {meaning}"))));
        parts.extend(doc.sql_example.iter().map(|sql| format!("Example:\n{}", indented(sql))));
    }
    parts.join("\n\n")
}

fn indented(text: &str) -> String {
    let lines = text.trim().lines().filter(|line| !line.trim_start().starts_with("```"));
    lines.map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}
