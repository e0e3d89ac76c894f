//! `read_csv`, `read_json` and `read_parquet`.
//!
//! DataFusion awaits only tables, so a call is planned as a table whose name is the call's text.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::names::Format;
use crate::options::{Request, Setting, option_names};

const FUNCTIONS: [(&str, Format); 3] =
    [("read_csv", Format::Csv), ("read_json", Format::Json), ("read_parquet", Format::Parquet)];

/// `read_csv` and its kin, each with the names of its options.
pub fn readers() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    FUNCTIONS.into_iter().map(|(name, format)| (name, option_names(Some(format))))
}

pub fn is_reader(function: &str) -> bool {
    FUNCTIONS.iter().any(|(name, _)| function.eq_ignore_ascii_case(name))
}

pub fn is_call(table: &str) -> bool {
    table.ends_with(')') && table.split_once('(').is_some_and(|(function, _)| is_reader(function))
}

/// What the table `name`, which [`is_call`], asks for.
pub fn request(name: &str, state: &SessionState) -> Result<Request> {
    let call = Parser::new(&GenericDialect).try_with_sql(name)?.parse_expr()?;
    let function = name.split('(').next().unwrap_or_default().to_lowercase();
    let refuse = |problem: String| plan_datafusion_err!("{function}: {problem}");
    let arguments = match &call {
        Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) => &list.args[..],
        _ => &[],
    };
    let paths = match arguments.first() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(paths))) => {
            setting(paths).and_then(Setting::into_list)
        }
        _ => None,
    };
    let Some(paths) =
        paths.filter(|paths| !paths.is_empty() && paths.iter().all(|path| !path.is_empty()))
    else {
        return Err(refuse(format!(
            "the first argument must be a path or a list of paths, as in {function}(['a', 'b'])"
        )));
    };
    let format = FUNCTIONS.iter().find(|(name, _)| *name == function).map(|(_, format)| *format);
    let mut request = Request { paths, format, ..Request::default() };
    let mut options = Vec::new();
    for argument in &arguments[1..] {
        let (name, value) = named(argument)
            .ok_or_else(|| refuse(format!("options are written name => value, got {argument}")))?;
        if options.iter().any(|(other, _)| *other == name) {
            return Err(refuse(format!("the option {name} is given twice; give it once")));
        }
        options.push((name, value));
    }
    // The format says which of the others apply.
    options.sort_by_key(|(name, _)| name != "format");
    for (name, value) in options {
        let outcome = match (name.as_str(), setting(value)) {
            ("types", _) => types(value, state).map(|types| request.types = types),
            (_, Some(setting)) => request.set(&name, setting),
            (_, None) => Err(format!("{name} must be a constant, got {value}")),
        };
        outcome.map_err(refuse)?;
    }
    Ok(request)
}

/// DuckDB's `name = value` is taken too.
fn named(argument: &FunctionArg) -> Option<(String, &Expr)> {
    let (name, value) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: ast::BinaryOperator::Eq,
            right,
        })) => match left.as_ref() {
            Expr::Identifier(name) => (name, right.as_ref()),
            _ => return None,
        },
        _ => return None,
    };
    Some((name.value.to_lowercase(), value))
}

fn setting(value: &Expr) -> Option<Setting> {
    match value {
        Expr::Value(value) => match &value.value {
            Value::Boolean(_) | Value::Number(..) => Some(Setting::Word(value.to_string())),
            other => other.clone().into_string().map(Setting::Text),
        },
        Expr::Array(list) => {
            let items = list.elem.iter().map(|item| setting(item)?.into_list()?.pop());
            items.collect::<Option<_>>().map(Setting::List)
        }
        _ => None,
    }
}

fn types(value: &Expr, state: &SessionState) -> Result<Vec<(String, DataType)>, String> {
    let Expr::Dictionary(fields) = value else {
        return Err(format!(
            "types is written as in types => {{id: 'BIGINT', 'Unit price': 'DECIMAL(9, 2)'}}, got {value}"
        ));
    };
    let one = |field: &ast::DictionaryField| {
        let text = match (field.value.as_ref(), setting(&field.value)) {
            (_, Some(Setting::Text(text))) => text,
            (other, _) => other.to_string(),
        };
        let name = field.key.value.clone();
        let data_type = data_type(&text, state);
        let data_type = data_type.ok_or_else(|| {
            format!(
                "types gives \"{name}\" the type '{text}', which is none; use one that CAST takes"
            )
        })?;
        Ok((name, data_type))
    };
    fields.iter().map(one).collect()
}

fn data_type(text: &str, state: &SessionState) -> Option<DataType> {
    let mut parser = Parser::new(&GenericDialect).try_with_sql(text).ok()?;
    let data_type = parser.parse_data_type().ok().filter(|_| parser.peek_token() == Token::EOF)?;
    let null = Box::new(Expr::value(Value::Null));
    let expr =
        Expr::Cast { kind: ast::CastKind::Cast, expr: null, data_type, array: false, format: None };
    let cast = state.create_logical_expr_from_sql_expr(
        ast::ExprWithAlias { expr, alias: None },
        &DFSchema::empty(),
    );
    cast.ok()?.get_type(&DFSchema::empty()).ok()
}
