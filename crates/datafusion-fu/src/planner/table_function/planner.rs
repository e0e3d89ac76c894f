//! Recognises a call of one of our table functions in `FROM`.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};

use super::arguments::Arguments;
use super::{TableFunction, tables};

#[derive(Debug)]
pub(crate) struct TableFunctionPlanner(pub &'static [TableFunction]);

impl RelationPlanner for TableFunctionPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, args: Some(call), alias, sample, with_ordinality, .. } =
            &relation
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let ours =
            TableFunction::named(self.0, name).filter(|f| !tables::host_defines(f.name, context));
        let Some(function) = ours else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        if sample.is_some() || *with_ordinality || call.settings.is_some() {
            return plan_err!(
                "{}: TABLESAMPLE, WITH ORDINALITY and SETTINGS are not supported; \
                 use WHERE sample_by_key(...) or row_number() on the result",
                function.name
            );
        }
        let mut plan = plan_call(function, &call.args, context)?;
        if alias.is_none() {
            plan = LogicalPlanBuilder::new(plan).alias(function.name)?.build()?;
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn plan_call(
    function: &'static TableFunction,
    arguments: &[FunctionArg],
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let TableFunction { name, usage, .. } = function;
    let positional = arguments.iter().take_while(|a| matches!(a, FunctionArg::Unnamed(_))).count();
    let (least, most) = (function.signature().tables.len(), function.most_tables());
    if positional < least {
        let wanted = if least == 1 { "a table".to_owned() } else { format!("{least} tables") };
        return plan_err!("{name}: {wanted} must come first, got {positional}; write {usage}");
    }
    let (tables, options) = arguments.split_at(positional.min(most));
    let options = Arguments::by_name(function, options, context)?;
    let mut plans = Vec::new();
    for table in tables {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(table)) = table else {
            return plan_err!("{name}: expected a table, got {table}; write {usage}");
        };
        plans.push(tables::plan_table(name, table, context)?);
    }
    (function.plan)(plans, &mut Arguments::new(function, options, context))
}
