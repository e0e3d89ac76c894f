//! What a table function takes, as data from which calls in other languages are generated.

/// The parameters of a table function.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct TableSignature {
    /// The name in SQL.
    pub name: &'static str,
    /// The tables that come first.
    pub tables: &'static [&'static str],
    /// Whether any number of tables may follow those.
    pub takes_more_tables: bool,
    /// The arguments that are written `name => value`.
    pub arguments: &'static [NamedArgument],
}

/// An argument that is written `name => value`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct NamedArgument {
    /// Its name.
    pub name: &'static str,
    /// What its value is.
    pub kind: ArgumentKind,
    /// Whether every call has it.
    pub is_required: bool,
}

/// What the value of a [`NamedArgument`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A column, or an expression over a row.
    Column,
    /// One of those, or several in parentheses.
    Columns,
    /// A list with `Columns` for each table.
    ColumnsPerTable,
    /// A `Column` for each of some labels, written `{a: x}`.
    LabelledColumns,
    /// Names of columns or of nested fields.
    Names,
    /// `Names`, or `true` for all columns.
    NamesOrAll,
    /// Pairs of names, written `{a: b}`.
    NamePairs,
    /// A value that is the same on every row.
    Constant,
}

impl ArgumentKind {
    pub(crate) const fn required(self, name: &'static str) -> NamedArgument {
        NamedArgument { name, kind: self, is_required: true }
    }

    pub(crate) const fn optional(self, name: &'static str) -> NamedArgument {
        NamedArgument { name, kind: self, is_required: false }
    }
}
