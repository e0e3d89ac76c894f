//! A function's entry in the reference.

use datafusion::logical_expr::{DocSection, Documentation};

/// How a function is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FunctionKind {
    /// In `FROM`, on whole tables.
    Table,
    /// On each row.
    Scalar,
    /// On each group.
    Aggregate,
    /// With `OVER (...)`.
    Window,
}

impl std::fmt::Display for FunctionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Table => "table function",
            Self::Scalar => "scalar function",
            Self::Aggregate => "aggregate function",
            Self::Window => "window function",
        })
    }
}

/// One function's entry in the reference.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct FunctionDoc {
    /// The name in SQL. Functions of different kinds may share one.
    pub name: &'static str,
    /// How it is called.
    pub kind: FunctionKind,
    /// The forms of the call, one per line.
    pub syntax: &'static str,
    /// What it does, in Markdown. The first sentence stands alone as a summary.
    pub description: &'static str,
    /// A query that needs no tables.
    pub example: &'static str,
    /// The example's result: a line of column names, then a line per row, cells parted by ` | `.
    pub result: &'static str,
}

impl FunctionDoc {
    /// What `SHOW FUNCTIONS` and `information_schema.routines` show.
    pub(crate) fn documentation(&self) -> Documentation {
        let section = DocSection { include: true, label: "datafusion-fu", description: None };
        Documentation::builder(section, self.description, self.syntax)
            .with_sql_example(self.example)
            .build()
    }
}
