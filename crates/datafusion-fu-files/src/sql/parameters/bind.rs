//! Puts a constant in place of each `$name`, of the type that its place asks for.

use std::ops::ControlFlow;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    GroupByExpr, OrderByKind, TableFactor, UnaryOperator, Value, ValueWithSpan, VisitMut,
    VisitorMut, visit_expressions_mut,
};

use super::Parameters;
use super::compared::{Types, compares};
use crate::table::call::is_reader;

/// What becomes of a value that is compared, and could be a number or a boolean as well as text.
#[derive(Clone, Copy)]
pub(super) enum Comparisons<'a> {
    LeftOpen,
    With(&'a Types),
}

/// Returns whether any parameter is left open.
pub(super) fn bind(
    statement: &mut Statement,
    parameters: &Parameters,
    comparisons: Comparisons,
) -> Result<bool> {
    let mut binder = Binder { parameters, comparisons, open: 0 };
    let outcome = match statement {
        Statement::Statement(statement) => statement.visit(&mut binder),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => query.visit(&mut binder),
            CopyToSource::Relation(_) => return Ok(false),
        },
        Statement::Explain(explain) => {
            return bind(&mut explain.statement, parameters, comparisons);
        }
        Statement::CreateExternalTable(_) | Statement::Reset(_) => return Ok(false),
    };
    outcome.break_value().map_or(Ok(binder.open > 0), Err)
}

#[derive(Clone, Copy)]
enum Place {
    Any,
    /// Under a cast, or an operator of text.
    Text,
    /// In a call of `read_csv` or its kin, which takes its numbers as text too.
    Reader,
    Arithmetic,
    Comparison,
}

struct Binder<'a> {
    parameters: &'a Parameters,
    comparisons: Comparisons<'a>,
    open: usize,
}

/// Marks a placeholder that is left open, until the visit has passed it.
const OPEN: char = '?';

impl Binder<'_> {
    fn put(&mut self, expr: &mut Expr, place: Place) -> Result<()> {
        let name = match expr {
            Expr::Nested(inner) => return self.put(inner, place),
            Expr::Tuple(items) => {
                return items.iter_mut().try_for_each(|item| self.put(item, place));
            }
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => name,
            _ => return Ok(()),
        };
        let Some(value) = self.parameters.value(name)? else { return Ok(()) };
        if let Some(constant) = self.parameters.constant(name) {
            expr.clone_from(constant);
            return Ok(());
        }
        let typed = match (place, self.comparisons) {
            (Place::Text, _) => None,
            (Place::Reader, _) => value.parse().ok().map(Value::Boolean).map(Expr::value),
            (Place::Any, _) => as_spelled(value),
            (Place::Arithmetic, _) => number(value).or_else(|| date(value)),
            (Place::Comparison, Comparisons::LeftOpen) => {
                if number(value).or_else(|| boolean(value)).is_some() {
                    name.insert(0, OPEN);
                    self.open += 1;
                    return Ok(());
                }
                None
            }
            (Place::Comparison, Comparisons::With(types)) => {
                match types.get(&name.to_lowercase()).map_or(&[][..], Vec::as_slice) {
                    [] => as_spelled(value),
                    types if types.iter().all(DataType::is_numeric) => number(value),
                    types if types.iter().all(|own| *own == DataType::Boolean) => boolean(value),
                    // DataFusion casts text to the other side's type, but that side to a number's.
                    _ => None,
                }
            }
        };
        *expr = typed.unwrap_or_else(|| text(value));
        Ok(())
    }

    /// In a call of `read_csv`, `header = $flag` is an option and no comparison.
    fn put_in_reader(&mut self, call: &mut impl VisitMut) -> ControlFlow<DataFusionError> {
        visit_expressions_mut(call, |expr| flow(self.put(expr, Place::Reader)))
    }

    /// A number there would stand for a column's position, and text would order nothing.
    fn refuse_as_key(&self, key: &Expr, clause: &str) -> Result<()> {
        match key {
            Expr::Nested(inner) => self.refuse_as_key(inner, clause),
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. })
                if self.parameters.value(name)?.is_some() =>
            {
                plan_err!(
                    "{clause} takes columns, but {name} is one value for all rows; leave it out, \
                     or choose a column with CASE"
                )
            }
            _ => Ok(()),
        }
    }
}

impl VisitorMut for Binder<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|order| &order.kind)
        else {
            return ControlFlow::Continue(());
        };
        flow(keys.iter().try_for_each(|key| self.refuse_as_key(&key.expr, "ORDER BY")))
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<DataFusionError> {
        let GroupByExpr::Expressions(keys, _) = &select.group_by else {
            return ControlFlow::Continue(());
        };
        flow(keys.iter().try_for_each(|key| self.refuse_as_key(key, "GROUP BY")))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<DataFusionError> {
        match table {
            TableFactor::Table { name, args: Some(call), .. } if is_reader(&name.to_string()) => {
                self.put_in_reader(call)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        if let Some(list) = as_in_list(expr) {
            *expr = list;
        }
        match expr {
            Expr::Function(call) if is_reader(&call.name.to_string()) => {
                self.put_in_reader(&mut call.args)
            }
            Expr::Value(_) => flow(self.put(expr, Place::Any)),
            _ => {
                let (place, operands) = operands(expr);
                flow(operands.into_iter().try_for_each(|operand| self.put(operand, place)))
            }
        }
    }

    /// Also where only a quoted text can stand, as in `DATE $day`.
    fn post_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<DataFusionError> {
        let Value::Placeholder(name) = &mut value.value else { return ControlFlow::Continue(()) };
        if let Some(open) = name.strip_prefix(OPEN).filter(|rest| rest.starts_with('$')) {
            *name = open.to_owned();
            return ControlFlow::Continue(());
        }
        match self.parameters.value(name) {
            Ok(Some(text)) => value.value = Value::SingleQuotedString(text.to_owned()),
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// `x = ANY([$a])` as `x IN ($a)`, whose items take their type from `x`.
fn as_in_list(expr: &Expr) -> Option<Expr> {
    let Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } = expr else { return None };
    let Expr::Array(items) = right.as_ref() else { return None };
    let is_parameter = |item: &Expr| {
        matches!(item, Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }))
    };
    let list = || Expr::InList { expr: left.clone(), list: items.elem.clone(), negated: false };
    items.elem.iter().any(is_parameter).then(list)
}

fn flow(outcome: Result<()>) -> ControlFlow<DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// The parts of `expr` whose place says something of their type.
fn operands(expr: &mut Expr) -> (Place, Vec<&mut Expr>) {
    use BinaryOperator::*;
    match expr {
        Expr::BinaryOp { left, op, right } => {
            let place = match op {
                Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship => Place::Comparison,
                Plus | Minus | Multiply | Divide | Modulo => Place::Arithmetic,
                StringConcat | PGRegexMatch | PGRegexIMatch | PGRegexNotMatch
                | PGRegexNotIMatch => Place::Text,
                _ => Place::Any,
            };
            (place, vec![left, right])
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            (Place::Comparison, vec![left, right])
        }
        Expr::Between { expr, low, high, .. } => (Place::Comparison, vec![expr, low, high]),
        Expr::InList { expr, list, .. } => {
            (Place::Comparison, list.iter_mut().chain([expr.as_mut()]).collect())
        }
        Expr::InSubquery { expr, .. }
        | Expr::AnyOp { left: expr, .. }
        | Expr::AllOp { left: expr, .. } => (Place::Comparison, vec![expr]),
        Expr::Case { operand: Some(operand), conditions, .. } => {
            let values = conditions.iter_mut().map(|case| &mut case.condition);
            (Place::Comparison, values.chain([operand.as_mut()]).collect())
        }
        Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. })
            if compares(&name.to_string()) =>
        {
            let values = list.args.iter_mut().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
                _ => None,
            });
            (Place::Comparison, values.collect())
        }
        Expr::Like { expr, pattern, .. }
        | Expr::ILike { expr, pattern, .. }
        | Expr::SimilarTo { expr, pattern, .. } => (Place::Text, vec![expr, pattern]),
        Expr::Cast { expr, .. } => (Place::Text, vec![expr]),
        _ => (Place::Any, Vec::new()),
    }
}

/// Codes such as `007`, `+47` and `12e34` are not taken for numbers.
fn as_spelled(value: &str) -> Option<Expr> {
    let digits = value.strip_prefix('-').unwrap_or(value).as_bytes();
    let is_code = matches!(digits, [b'+', ..] | [b'0', b'0'..=b'9', ..])
        || digits.windows(2).any(|pair| matches!(pair, [b'e' | b'E', b'0'..=b'9']));
    number(value).filter(|_| !is_code).or_else(|| boolean(value))
}

fn number(value: &str) -> Option<Expr> {
    value.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let digits = Expr::value(Value::Number(value.trim_start_matches(['-', '+']).to_owned(), false));
    Some(match value.starts_with('-') {
        true => Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(digits) },
        false => digits,
    })
}

fn boolean(value: &str) -> Option<Expr> {
    value.to_lowercase().parse().ok().map(|value| Expr::value(Value::Boolean(value)))
}

fn date(value: &str) -> Option<Expr> {
    value.parse::<NaiveDate>().ok().filter(|day| day.to_string() == value)?;
    let (expr, data_type) = (Box::new(text(value)), ast::DataType::Date);
    Some(Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None })
}

fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_owned()))
}
