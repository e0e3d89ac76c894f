//! An aggregation in two halves: its rows, which the optimizer may do with as it likes, and its
//! functions, which it never sees. A pushed-down top-k, say, would store truncated state.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, internal_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Aggregate, Expr, GroupingSet, LogicalPlan, LogicalPlanBuilder, Projection, col, when,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_fu::corrections;

use super::{dimensions, fingerprint};
use crate::common::environment::environment;
use crate::common::key::Key;
use crate::state::Aggregation;

#[derive(Debug)]
pub(crate) struct PartialAggregate {
    /// Optimized, with the dimensions in memory. Its columns are those that `aggregation` takes.
    pub rows: LogicalPlan,
    pub aggregation: Aggregation,
    pub fingerprint: Key,
    _dimensions: MemoryReservation,
}

impl PartialAggregate {
    pub async fn new(
        aggregate: &Aggregate,
        function_version: Option<&str>,
        state: &SessionState,
    ) -> Result<Self> {
        // The name of an unseeded draw differs from run to run.
        let mut written = aggregate.clone();
        written.aggr_expr = written.aggr_expr.into_iter().map(Expr::unalias).collect();
        let written = LogicalPlan::Aggregate(written);
        fingerprint::check_functions_are_versioned(&written, function_version)?;
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(aggregate.input.schema()))
            .with_config_options(Arc::clone(state.config_options()));
        let mut carrier =
            Carrier { carried: Vec::new(), simplifier: ExprSimplifier::new(context.build()) };
        let keys = aggregate.group_expr.iter().map(|key| carrier.key(key)).collect();
        let mut calls = Vec::new();
        for (index, call) in aggregate.aggr_expr.iter().enumerate() {
            calls.push(carrier.call(call)?.alias(format!("a{index}")));
        }

        let carried = carrier.carried.into_iter().enumerate();
        let carried = carried.map(|(index, expr)| expr.alias(format!("c{index}"))).collect();
        let rows = Projection::try_new(carried, Arc::clone(&aggregate.input))?;
        let rows = state.optimize(&LogicalPlan::Projection(rows))?;
        let aggregation = plan_functions(&rows, keys, calls, state).await?;
        let fingerprint = environment(state)
            .and(fingerprint::of_plan(&written, &rows)?)
            .and(format_args!("{function_version:?}"))
            .and(aggregation.shape());
        let loaded = dimensions::load(rows, state).await?;
        Ok(Self {
            rows: loaded.plan,
            aggregation,
            fingerprint: fingerprint.and(loaded.content),
            _dimensions: loaded.memory,
        })
    }
}

async fn plan_functions(
    rows: &LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    state: &SessionState,
) -> Result<Aggregation> {
    let nullable = |field: &Arc<Field>| field.as_ref().clone().with_nullable(true);
    let schema = Schema::new(rows.schema().fields().iter().map(nullable).collect::<Vec<_>>());
    let nothing = provider_as_source(Arc::new(EmptyTable::new(Arc::new(schema))));
    let input = LogicalPlanBuilder::scan("rows", nothing, None)?.build()?;
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), keys, calls)?);
    let plan =
        if corrections::are_on(state) { corrections::correct_aggregates(plan)? } else { plan };
    let plain = SessionStateBuilder::new()
        .with_config(state.config().clone())
        .with_runtime_env(Arc::clone(state.runtime_env()))
        .with_physical_optimizer_rules(Vec::new())
        .build();
    Aggregation::new(&DefaultPhysicalPlanner::default().create_physical_plan(&plan, &plain).await?)
}

/// Moves the expressions of an aggregation into the columns of its rows.
struct Carrier {
    carried: Vec<Expr>,
    simplifier: ExprSimplifier,
}

impl Carrier {
    fn column(&mut self, expr: &Expr) -> Expr {
        let index = self.carried.iter().position(|other| other == expr).unwrap_or_else(|| {
            self.carried.push(expr.clone());
            self.carried.len() - 1
        });
        col(format!("rows.c{index}"))
    }

    fn key(&mut self, key: &Expr) -> Expr {
        let mut columns = |keys: &Vec<Expr>| keys.iter().map(|key| self.column(key)).collect();
        Expr::GroupingSet(match key {
            Expr::GroupingSet(GroupingSet::Rollup(keys)) => GroupingSet::Rollup(columns(keys)),
            Expr::GroupingSet(GroupingSet::Cube(keys)) => GroupingSet::Cube(columns(keys)),
            Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => {
                GroupingSet::GroupingSets(sets.iter().map(columns).collect())
            }
            key => return self.column(key),
        })
    }

    fn call(&mut self, call: &Expr) -> Result<Expr> {
        let mut call = match call {
            Expr::Alias(alias) => return self.call(&alias.expr),
            Expr::AggregateFunction(call) => call.clone(),
            other => return internal_err!("incremental: {other} is not an aggregate"),
        };
        let filter = call.params.filter.take();
        let order = call.params.order_by.iter_mut().map(|sort| &mut sort.expr);
        for argument in call.params.args.iter_mut().chain(order) {
            *argument = match (self.simplifier.simplify(argument.clone())?.unalias(), &filter) {
                (constant @ Expr::Literal(..), _) => constant,
                (Expr::Column(_), _) | (_, None) => self.column(argument),
                // The filter may guard a division.
                (_, Some(filter)) => self.column(&when(*filter.clone(), argument.clone()).end()?),
            };
        }
        call.params.filter = filter.map(|filter| Box::new(self.column(&filter)));
        Ok(Expr::AggregateFunction(call))
    }
}
