//! `enrich`, `enrich_summary`, `check` and `left_outer_join`.
//!
//! A query's joins become outer joins and its filters become tests, whose outcomes make up each
//! combination's record. Then each input row keeps the combinations that pass, or its furthest one.

mod best_match;
mod check;
mod collapse;
mod docs;
mod operator;
mod outcomes;
pub(crate) mod outer_join;
mod ranges;
pub(crate) mod report;
pub(crate) mod rewrite;
mod row_id;
pub(crate) mod trace;
mod try_eval;

use std::sync::Arc;

use best_match::Keep;
pub use check::check;

use crate::planner::registry::{Place, Registry};
use crate::planner::table_function::{ArgumentKind, MORE_TABLES, TableFunction};

const ROW_ID: &str = "__fu_row";

pub(crate) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: "enrich",
        tables: &["query"],
        options: const { &[ArgumentKind::Constant.optional("prefix")] },
        usage: "enrich((SELECT ... FROM t JOIN a ON ... WHERE ...))",
        plan: |mut tables, arguments| {
            let prefix = arguments.text("prefix", tables[0].schema())?;
            report::rows(tables.remove(0), &prefix.unwrap_or_default())
        },
    });
    registry.table_functions.push(TableFunction {
        name: "enrich_summary",
        tables: &["query"],
        options: &[],
        usage: "enrich_summary((SELECT ... FROM t JOIN a ON ... WHERE ...))",
        plan: |mut tables, _| report::summary(tables.remove(0)),
    });
    registry.table_functions.push(TableFunction {
        name: outer_join::NAME,
        tables: &["a", "b", MORE_TABLES],
        options: const {
            &[ArgumentKind::Columns.optional("key"), ArgumentKind::ColumnsPerTable.optional("keys")]
        },
        usage: "left_outer_join(a, b, c, key => id) or left_outer_join(a, b, keys => [id, a_id])",
        plan: outer_join::plan_sql,
    });
    registry.scalars.extend([check::udf(), row_id::udf().into()]);
    registry.higher_order.push(try_eval::udf());
    registry.add(Keep::All.aggregate());
    registry.add(Keep::One.aggregate());
    outcomes::add_to(registry);
    registry.rules.push((Place::First, Arc::new(collapse::CHOOSE_ROWS)));
    registry.table_operators.push((operator::NAME, ranges::recognize));
    registry.docs.extend(docs::DOCS);
}
