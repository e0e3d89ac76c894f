//! `enrich`, `enrich_summary`, `check` and `left_outer_join`.
//!
//! A query's joins become outer joins and its filters become tests, whose outcomes make up each
//! combination's trail. Then each input row keeps the combinations that pass, or its furthest one.

mod attempt;
mod check;
mod collapse;
mod docs;
mod funnel;
mod furthest;
mod operator;
pub(crate) mod outer_join;
pub(crate) mod report;
mod row_id;
mod trail;

use std::sync::Arc;

pub use check::check;
use furthest::Keep;

use crate::pack::{Pack, Place};
use crate::table_function::TableFunction;

pub(crate) const ROW_ID: &str = "__fu_row";
/// The start of the name of a column that is true in every row of a joined table.
const MATCHED: &str = "__fu_matched";

pub(crate) fn add_to(pack: &mut Pack) {
    pack.table_functions.push(TableFunction {
        name: "enrich",
        tables: 1..=1,
        options: &["prefix"],
        usage: "enrich((SELECT ... FROM t JOIN a ON ... WHERE ...))",
        plan: |mut tables, arguments| {
            let prefix = arguments.text("prefix", tables[0].schema())?;
            report::rows(tables.remove(0), &prefix.unwrap_or_default())
        },
    });
    pack.table_functions.push(TableFunction {
        name: "enrich_summary",
        tables: 1..=1,
        options: &[],
        usage: "enrich_summary((SELECT ... FROM t JOIN a ON ... WHERE ...))",
        plan: |mut tables, _| report::summary(tables.remove(0)),
    });
    pack.table_functions.push(TableFunction {
        name: outer_join::NAME,
        tables: 2..=usize::MAX,
        options: &["key", "keys"],
        usage: "left_outer_join(a, b, c, key => id) or left_outer_join(a, b, keys => [id, a_id])",
        plan: outer_join::plan_sql,
    });
    pack.scalars.extend([check::udf(), row_id::udf()]);
    pack.higher_order.push(attempt::udf());
    pack.aggregates.extend([Keep::All, Keep::One].map(Keep::udaf));
    trail::add_to(pack);
    pack.rules.push((Place::First, Arc::new(collapse::ChooseRows)));
    // Ahead of the operator that takes any aggregate of ours.
    pack.operators.insert(0, operator::recognize);
    pack.docs.extend(docs::DOCS);
}
