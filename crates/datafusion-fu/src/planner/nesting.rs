//! Shows a join to the relation planners, which see only those in parentheses.

use datafusion::sql::sqlparser::ast::{Join, TableFactor, TableWithJoins};

/// Puts each wanted join of `table` in parentheses, with all that comes before it as its left side.
pub(crate) fn nest_each(table: &mut TableWithJoins, is_wanted: fn(&Join) -> bool) {
    let nested = |table| TableFactor::NestedJoin { table_with_joins: Box::new(table), alias: None };
    for join in std::mem::take(&mut table.joins) {
        if !is_wanted(&join) {
            table.joins.push(join);
            continue;
        }
        let left =
            if table.joins.is_empty() { table.relation.clone() } else { nested(table.clone()) };
        let relation = nested(TableWithJoins { relation: left, joins: vec![join] });
        *table = TableWithJoins { relation, joins: Vec::new() };
    }
}
