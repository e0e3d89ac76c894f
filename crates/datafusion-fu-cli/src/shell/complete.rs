//! Tab completion of keywords, functions, tables, columns and paths.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;
use rustyline::completion::{Completer, Pair};
use rustyline::{Helper, Highlighter, Hinter, Validator};
use tokio::runtime::Handle;

use crate::help;

/// A table that takes longer to open offers no columns.
const PATIENCE: Duration = Duration::from_millis(200);
const COMMANDS: [&str; 6] = ["\\?", "\\d", "\\format", "\\h", "\\q", "\\rows"];
const KEYWORDS: &str = "ALL ANALYZE AND AS ASC BETWEEN BY CASE CAST COPY CREATE CROSS DESC DESCRIBE \
    DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN EXTERNAL FILTER FROM FULL GROUP HAVING ILIKE IN \
    INNER INSERT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT LOCATION NOT NULL OFFSET ON OR \
    ORDER OVER PARTITION PARTITIONED QUALIFY REPLACE RIGHT SELECT SET SHOW STORED TABLE TABLES THEN \
    TIMESTAMP TO UNION USING VALUES VIEW WHEN WHERE WITH";

#[derive(Helper, Highlighter, Hinter, Validator)]
pub struct Words {
    ctx: SessionContext,
    runtime: Handle,
}

impl Words {
    pub fn new(ctx: SessionContext, runtime: Handle) -> Self {
        Self { ctx, runtime }
    }

    fn words(&self, line: &str, prefix: &str) -> BTreeSet<String> {
        if prefix.starts_with('\\') {
            return COMMANDS.map(String::from).into();
        }
        let mut words = help::function_names(&self.ctx);
        if line.starts_with("\\h ") {
            return words;
        }
        let shouts = prefix.starts_with(char::is_uppercase);
        let keyword = |word: &str| if shouts { word.to_owned() } else { word.to_lowercase() };
        words.extend(KEYWORDS.split(' ').map(keyword));

        let names = self.ctx.copied_config().options().catalog.clone();
        let schema =
            self.ctx.catalog(&names.default_catalog).and_then(|c| c.schema(&names.default_schema));
        for table in schema.map(|schema| schema.table_names()).unwrap_or_default() {
            let provider = self.ctx.table_provider(TableReference::bare(table.as_str()));
            let provider = async { tokio::time::timeout(PATIENCE, provider).await };
            if let Ok(Ok(provider)) = self.runtime.block_on(provider) {
                words.extend(provider.schema().fields().iter().map(|field| field.name().clone()));
            }
            words.insert(table);
        }
        words
    }
}

impl Completer for Words {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..at];
        if typed.matches('\'').count() % 2 == 1 {
            let path = typed.rsplit('\'').next().unwrap_or_default();
            let (folder, prefix) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            return Ok((at - prefix.len(), entries(folder, prefix)));
        }
        let start =
            typed.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || c == '\\').len();
        let prefix = typed[start..].to_lowercase();
        let words = self.words(line, &typed[start..]).into_iter();
        let words =
            words.filter(|word| !prefix.is_empty() && word.to_lowercase().starts_with(&prefix));
        Ok((start, words.filter_map(|word| candidate(spelled(word))).collect()))
    }
}

/// Quotes a name that SQL would otherwise read differently.
fn spelled(word: String) -> String {
    let is_plain = word.starts_with('\\') || KEYWORDS.split(' ').any(|keyword| keyword == word);
    if is_plain { word } else { datafusion::common::utils::quote_identifier(&word).into_owned() }
}

fn entries(folder: &str, prefix: &str) -> Vec<Pair> {
    let folder = Path::new(".").join(datafusion_fu_files::local_path(folder).unwrap_or_default());
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_wanted = name.starts_with(prefix) && (!prefix.is_empty() || !name.starts_with('.'));
        is_wanted.then(|| name.replace('\'', "''") + if entry.path().is_dir() { "/" } else { "" })
    });
    entries.collect::<BTreeSet<_>>().into_iter().filter_map(candidate).collect()
}

fn candidate(text: String) -> Option<Pair> {
    (!text.contains(char::is_control)).then(|| Pair { display: text.clone(), replacement: text })
}
