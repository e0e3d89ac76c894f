//! `SHOW FUNCTIONS`. DataFusion's leaves out functions that take any type, as ours do, and knows
//! nothing of our table functions.

use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use datafusion::functions::expr_fn::starts_with;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ShowStatementFilter};
use datafusion_fu::dialect::aliases;
use datafusion_fu::reference::functions;

/// `None` for any other statement.
pub async fn functions_plan(
    state: &SessionState,
    statement: &Statement,
) -> Result<Option<LogicalPlan>> {
    let Statement::Statement(statement) = statement else { return Ok(None) };
    let ast::Statement::ShowFunctions { filter } = statement.as_ref() else { return Ok(None) };
    let name = || col("function_name");
    let is_wanted = match filter {
        None => lit(true),
        Some(ShowStatementFilter::Like(pattern)) => name().like(lit(pattern)),
        Some(ShowStatementFilter::ILike(pattern)) => name().ilike(lit(pattern)),
        Some(other) => return plan_err!("SHOW FUNCTIONS takes LIKE or ILIKE, got {other}"),
    };
    let all = Statement::Statement(Box::new(ast::Statement::ShowFunctions { filter: None }));
    let built_in = state.statement_to_plan(all).await?;
    let row = |name: &str, kind: &str, description: &str, syntax: &str| {
        let unknown = || lit(ScalarValue::Null);
        vec![lit(name), unknown(), unknown(), unknown(), lit(kind), lit(description), lit(syntax)]
    };
    let of_pack = functions().iter().map(|doc| {
        row(doc.name, &format!("{:?}", doc.kind).to_uppercase(), doc.description, doc.syntax)
    });
    let of_dialect =
        aliases().iter().map(|own| row(own.name(), "ALIAS", own.description, own.syntax));
    let ours = LogicalPlanBuilder::values(of_pack.chain(of_dialect).collect())?.build()?;
    let both = LogicalPlanBuilder::new(built_in).union(ours)?;
    both.filter(is_wanted.and(!starts_with(name(), lit("fu_"))))?
        .sort_by([name()])?
        .build()
        .map(Some)
}
