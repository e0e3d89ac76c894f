//! Values for `$name`. Each becomes one constant in the syntax tree, so none is ever read as SQL.

mod bind;
mod compared;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use bind::{Comparisons, bind};

/// The values of a session's named parameters, as an extension of its config.
///
/// A value is given as text. It is a number or a boolean if it reads as one, unless it is cast, or
/// compared with something of another type. Names match in any letter case.
#[derive(Debug, Clone, Default)]
pub struct Parameters(BTreeMap<String, Parameter>);

#[derive(Debug, Clone)]
struct Parameter {
    text: String,
    /// For a value that came with a type.
    constant: Option<ast::Expr>,
}

/// Of two values for one name, the later counts.
impl FromIterator<(String, String)> for Parameters {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(values: I) -> Self {
        let untyped = |(name, text): (String, String)| {
            (name.to_lowercase(), Parameter { text, constant: None })
        };
        Self(values.into_iter().map(untyped).collect())
    }
}

impl Parameters {
    /// Those of a session, which may be none.
    pub fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_default()
    }

    /// Adds a value that keeps its type wherever it stands. `constant` holds no parameter itself,
    /// and `text` is for places that take only text, such as the path of a `COPY`.
    pub fn insert_typed(&mut self, name: &str, constant: ast::Expr, text: String) {
        self.0.insert(name.to_lowercase(), Parameter { text, constant: Some(constant) });
    }

    fn constant(&self, placeholder: &str) -> Option<&ast::Expr> {
        self.0.get(&placeholder.strip_prefix('$')?.to_lowercase())?.constant.as_ref()
    }

    /// Whether `$name` is a named parameter. `$1` belongs to `PREPARE`.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    }

    /// The value of a placeholder such as `$day`, or `None` if it is not a named parameter.
    pub fn value(&self, placeholder: &str) -> Result<Option<&str>> {
        let Some(name) = placeholder.strip_prefix('$').filter(|name| Self::is_name(name)) else {
            return Ok(None);
        };
        if let Some(value) = self.0.get(&name.to_lowercase()) {
            return Ok(Some(&value.text));
        }
        let others: Vec<_> = self.0.keys().map(|other| format!("${other}")).collect();
        let given = match others.is_empty() {
            true => String::new(),
            false => format!(" (there are values for {})", others.join(", ")),
        };
        plan_err!("the parameter ${name} has no value{given}; add --param {name}=VALUE")
    }

    /// `statement` with the values in it. Where their types depend on those of columns, `plan` is
    /// first called on a copy that has placeholders in its comparisons.
    pub async fn bind<F: Future<Output = Result<LogicalPlan>>>(
        &self,
        mut statement: Statement,
        plan: impl FnOnce(Statement) -> F,
    ) -> Result<Statement> {
        let mut types = compared::Types::new();
        if !self.0.is_empty() {
            let mut draft = without_prepare(&statement);
            // A fault of the statement's own shows again when it is planned.
            if bind(&mut draft, self, Comparisons::LeftOpen)?
                && let Ok(draft) = plan(draft).await
            {
                types = compared::types(&draft)?;
            }
        }
        bind(&mut statement, self, Comparisons::With(&types))?;
        Ok(statement)
    }

    /// As [`bind`](Self::bind), but with each value typed by its spelling alone. That is enough to
    /// tell which tables a statement reads.
    pub fn bind_as_spelled(&self, statement: &mut Statement) -> Result<()> {
        bind(statement, self, Comparisons::With(&compared::Types::new())).map(drop)
    }
}

/// `PREPARE` takes only the placeholders that it declares.
fn without_prepare(statement: &Statement) -> Statement {
    if let Statement::Statement(outer) = statement
        && let ast::Statement::Prepare { statement, .. } = outer.as_ref()
    {
        return Statement::Statement(statement.clone());
    }
    statement.clone()
}
