//! Time zones, as PostgreSQL and DuckDB have them.
//!
//! - `AT TIME ZONE` only relabels an instant, where it should give the local time.
//!   <https://github.com/apache/datafusion/issues/12218>
//! - With no zone set, `now()` and `TIMESTAMPTZ` are not instants but local times.
//! - The session's zone is not the one in which an instant is taken apart.
//! - A cast to a zone is dropped from a comparison. <https://github.com/apache/datafusion/issues/25095>
//! - A local time that a clock change skips or doubles fails the query.

mod functions;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::datetime::now::NowFunc;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, cast, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
pub(super) use functions::udfs;

use super::walk::{Changed, Context, Syntax, compared, replace, taken, template};
use crate::common::zones::{UTC, is_utc};

/// They take an instant apart in its own zone.
const BY_CALENDAR: [&str; 6] =
    ["date_part", "date_trunc", "to_char", "to_date", "fu_date_diff", "fu_strftime"];

pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    let ast::Expr::AtTimeZone { timestamp, time_zone } = expr else { return Ok(()) };
    let arguments =
        [timestamp, time_zone].map(|own| FunctionArg::Unnamed(FunctionArgExpr::Expr(taken(own))));
    *expr = template("fu_at_zone()")?.parse_expr()?;
    if let ast::Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) = expr {
        list.args = arguments.into();
    }
    Ok(())
});

/// Once columns have their names, the call gets its own, so that the optimizer tells it from its argument.
pub(super) fn named(expr: Expr, _: &Context) -> Changed {
    Ok(match expr {
        Expr::ScalarFunction(call) if call.name() == "fu_at_zone" => {
            Transformed::yes(functions::at_time_zone().call(call.args))
        }
        other => Transformed::no(other),
    })
}

/// For planning alone. As a setting of the session, it would also give `to_timestamp` a zone.
pub(super) fn default_to_utc(state: &mut SessionState) -> Result<()> {
    if state.config_options().execution.time_zone.is_none() {
        state.config_mut().options_mut().execution.time_zone = Some(UTC.to_owned());
        if state.udf("now").is_ok_and(|own| own.inner().is::<NowFunc>()) {
            state
                .register_udf(Arc::new(NowFunc::new_with_config(state.config_options()).into()))?;
        }
    }
    Ok(())
}

/// If the session has a zone, that is where an instant meets a calendar or a local time.
pub(super) fn in_session_zone(mut expr: Expr, context: &Context) -> Changed {
    let Some(zone) = context.config.execution.time_zone.as_deref() else {
        return Ok(Transformed::no(expr));
    };
    let is_local = |own: &DataType| {
        matches!(own, DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64)
    };
    let instants: Vec<_> = match &mut expr {
        Expr::Cast(Cast { expr: inner, field }) | Expr::TryCast(TryCast { expr: inner, field }) => {
            match field.data_type() {
                DataType::Timestamp(_, None)
                    if matches!(context.type_of(inner), DataType::Timestamp(_, Some(_))) =>
                {
                    replace(inner, |instant| {
                        functions::at_time_zone().call(vec![instant, lit(zone)])
                    });
                    return Ok(Transformed::yes(expr));
                }
                DataType::Timestamp(..) | DataType::Duration(_) => Vec::new(),
                other if other.is_temporal() || other.is_string() => vec![inner.as_mut()],
                _ => Vec::new(),
            }
        }
        Expr::ScalarFunction(call) if BY_CALENDAR.contains(&call.func.name()) => {
            call.args.iter_mut().collect()
        }
        other => Some(compared(other))
            .filter(|all| {
                all.iter()
                    .map(|side| context.type_of(side))
                    .any(|own| is_local(&own) || own.is_string())
            })
            .unwrap_or_default(),
    };
    let mut has_changed = false;
    for instant in instants {
        if let DataType::Timestamp(unit, Some(own)) = context.type_of(instant)
            && *own != *zone
        {
            replace(instant, |instant| cast(instant, DataType::Timestamp(unit, Some(zone.into()))));
            has_changed = true;
        }
    }
    Ok(Transformed::new_transformed(expr, has_changed))
}

/// Gives whatever makes an instant of a local time to functions that never find none.
pub(super) fn without_gaps(expr: Expr, context: &Context) -> Changed {
    let has_offset =
        |own: &DataType| matches!(own, DataType::Timestamp(_, Some(zone)) if !is_utc(zone));
    let is_local = |value: &Expr| {
        let own = context.type_of(value);
        own.is_string()
            || matches!(own, DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64)
    };
    let is_interval = |value: &Expr| matches!(context.type_of(value), DataType::Interval(_));
    Ok(Transformed::yes(match &expr {
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })
            if has_offset(field.data_type()) && is_local(value) =>
        {
            let like = lit(ScalarValue::try_from(field.data_type())?);
            functions::to_instant().call(vec![
                *value.clone(),
                like,
                lit(matches!(expr, Expr::TryCast(_))),
            ])
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus),
            right,
        }) if is_interval(right) && has_offset(&context.type_of(left)) => functions::add_interval()
            .call(vec![
                *left.clone(),
                if *op == Operator::Minus { -*right.clone() } else { *right.clone() },
            ]),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right })
            if has_offset(&context.type_of(right)) && is_interval(left) =>
        {
            functions::add_interval().call(vec![*right.clone(), *left.clone()])
        }
        _ => return Ok(Transformed::no(expr)),
    }))
}
