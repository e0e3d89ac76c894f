//! `FETCH FIRST n ROWS ONLY`

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, LimitClause, Query, Value};

pub(super) fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    if fetch.with_ties {
        return plan_err!(
            "WITH TIES is not supported; write QUALIFY rank() OVER (ORDER BY x) <= n"
        );
    }
    if fetch.percent {
        return plan_err!(
            "FETCH with PERCENT is not supported; write QUALIFY cume_dist() OVER (ORDER BY x) <= 0.1"
        );
    }
    let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
    let LimitClause::LimitOffset { limit: limit @ None, .. } =
        query.limit_clause.get_or_insert(none)
    else {
        return plan_err!("a query takes LIMIT or FETCH, got both; leave one out");
    };
    *limit = Some(fetch.quantity.unwrap_or(Expr::value(Value::Number("1".into(), false))));
    Ok(())
}
