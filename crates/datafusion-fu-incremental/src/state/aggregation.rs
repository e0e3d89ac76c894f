//! The three steps of DataFusion aggregation: rows to states, states to states, states to values.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use datafusion_fu::distributed::OpaqueExec;
use itertools::Itertools;

use crate::common::lazy::Plan;

#[derive(Debug)]
pub(crate) struct Aggregation {
    keys: PhysicalGroupBy,
    /// As DataFusion left them: it may have reversed those with an ORDER BY.
    pub functions: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<Arc<dyn PhysicalExpr>>>,
    order: Option<LexOrdering>,
    pub row_schema: SchemaRef,
    pub state_schema: SchemaRef,
}

impl Aggregation {
    /// Takes apart a physical plan that has not been optimized.
    pub fn new(plan: &Plan) -> Result<Self> {
        let last = plan.downcast_ref::<AggregateExec>();
        let first = last.and_then(|last| last.input().downcast_ref::<AggregateExec>());
        let first = first.ok_or_else(|| internal_datafusion_err!("no aggregation in {plan:?}"))?;
        let order = first.required_input_ordering().into_iter().flatten().next();
        Ok(Self {
            keys: first.group_expr().clone(),
            functions: first.aggr_expr().to_vec(),
            filters: first.filter_expr().to_vec(),
            order: order.map(|order| order.into_single().into()),
            row_schema: first.input_schema(),
            state_schema: first.schema(),
        })
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_true_no_grouping()
    }

    /// The types of the rows and of the states, and which functions are reversed.
    pub fn shape(&self) -> String {
        let fields = self.row_schema.fields().iter().chain(self.state_schema.fields());
        let reversed = self.functions.iter().map(|function| function.is_reversed());
        format!("{}; {}", fields.map(|field| field.data_type()).join(", "), reversed.format(", "))
    }

    /// States that may repeat their keys.
    pub fn states_of(&self, rows: Plan) -> Result<Plan> {
        // Hidden, because DataFusion shapes its states by what it knows of the rows' order.
        let mut rows = OpaqueExec::plan(rows, Arc::clone(&self.row_schema));
        if let Some(order) = &self.order {
            rows = Arc::new(SortExec::new(order.clone(), rows).with_preserve_partitioning(true));
        }
        self.step(AggregateMode::Partial, self.keys.clone(), rows)
    }

    /// One state for each key.
    pub fn reduced(&self, states: Plan, partitions: usize) -> Result<Plan> {
        let states = self.by_key(states, partitions)?;
        self.step(AggregateMode::PartialReduce, self.keys.as_final(), states)
    }

    /// As [`reduced`](Self::reduced), where a merge into one stream would be one task.
    pub fn reduced_in_tasks(&self, states: Plan, partitions: usize) -> Result<Plan> {
        let keys = self.keys.output_exprs();
        if keys.is_empty() || partitions == 1 {
            return self.reduced(states, 1);
        }
        let states = RepartitionExec::try_new(states, Partitioning::Hash(keys, partitions))?;
        self.step(AggregateMode::PartialReduce, self.keys.as_final(), Arc::new(states))
    }

    pub fn finished(&self, states: Plan, partitions: usize) -> Result<Plan> {
        let states = self.by_key(states, partitions)?;
        let mode = match states.output_partitioning().partition_count() {
            1 => AggregateMode::Final,
            _ => AggregateMode::FinalPartitioned,
        };
        self.step(mode, self.keys.as_final(), states)
    }

    fn by_key(&self, states: Plan, partitions: usize) -> Result<Plan> {
        let (keys, states) =
            (self.keys.output_exprs(), Arc::new(CoalescePartitionsExec::new(states)));
        if keys.is_empty() || partitions == 1 {
            return Ok(states);
        }
        // From one stream: when two spill at once, DataFusion can deadlock
        // (apache/datafusion#24883).
        Ok(Arc::new(RepartitionExec::try_new(states, Partitioning::Hash(keys, partitions))?))
    }

    fn step(&self, mode: AggregateMode, keys: PhysicalGroupBy, input: Plan) -> Result<Plan> {
        let (functions, filters) = (self.functions.clone(), self.filters.clone());
        let rows = Arc::clone(&self.row_schema);
        Ok(Arc::new(AggregateExec::try_new(mode, keys, functions, filters, input, rows)?))
    }
}
