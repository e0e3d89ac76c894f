//! `FROM t` with no `SELECT` gives rows of no columns.

use datafusion::sql::sqlparser::ast::{SelectFlavor, SelectItem, WildcardAdditionalOptions};

use super::walk::Syntax;

pub(super) const SYNTAX: Syntax = Syntax::Select(|select| {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
    }
    Ok(())
});
