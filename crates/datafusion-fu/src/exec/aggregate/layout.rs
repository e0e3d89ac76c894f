//! Which columns an aggregation carries, and which of them each aggregate reads.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use itertools::Itertools;

use super::buffered::buffered;
use super::run::AggregateState;
use crate::exec::portable::Phase;
use crate::exec::stream::source;
use crate::exec::{Batches, FILTERED, Operator, OperatorContext, OperatorState, Plan, Spread};

#[derive(Debug, Clone)]
pub(super) enum Argument {
    Column(usize),
    /// Not carried with the rows.
    Constant(ScalarValue),
}

#[derive(Debug, Clone)]
pub(super) struct Aggregate {
    pub function: Arc<AggregateFunctionExpr>,
    pub arguments: Vec<Argument>,
    pub filter: Option<usize>,
    pub state_width: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Layout {
    name: &'static str,
    pub phase: Phase,
    /// The keys, then each aggregate's result.
    pub result_schema: SchemaRef,
    /// If the last result is unnested: for each column of the output, its place among the results.
    pub unnested: Option<Vec<usize>>,
    /// The keys, then each distinct argument and filter.
    carried: Vec<Arc<dyn PhysicalExpr>>,
    pub carried_schema: SchemaRef,
    pub key_schema: SchemaRef,
    /// The keys, then each aggregate's state.
    pub state_schema: SchemaRef,
    pub aggregates: Vec<Aggregate>,
    group_by: PhysicalGroupBy,
    input_schema: SchemaRef,
}

impl Layout {
    pub fn new(
        name: &'static str,
        partial: &AggregateExec,
        result_schema: SchemaRef,
    ) -> Result<Self> {
        let input_schema = partial.input().schema();
        let mut carried = partial.group_expr().input_exprs();
        let mut carry = |expr: &Arc<dyn PhysicalExpr>| {
            let twin = carried.iter().position(|other| other == expr && !is_volatile(expr));
            twin.unwrap_or_else(|| {
                carried.push(Arc::clone(expr));
                carried.len() - 1
            })
        };
        let key_schema = partial.group_expr().group_schema(&input_schema)?;
        let (mut aggregates, mut state_fields) = (Vec::new(), key_schema.fields().to_vec());
        for (function, filter) in partial.aggr_expr().iter().zip(partial.filter_expr()) {
            let function = buffered(function, &input_schema).map_or(Arc::clone(function), Arc::new);
            let order = function.order_bys().iter().map(|sort| &sort.expr);
            state_fields.extend(function.state_fields()?);
            let argument = |expr: &Arc<dyn PhysicalExpr>| match expr.downcast_ref::<Literal>() {
                Some(literal) => Argument::Constant(literal.value().clone()),
                None => Argument::Column(carry(expr)),
            };
            aggregates.push(Aggregate {
                arguments: function.expressions().iter().chain(order).map(argument).collect(),
                filter: filter.as_ref().map(&mut carry),
                state_width: function.state_fields()?.len(),
                function,
            });
        }
        let field = |expr: &Arc<dyn PhysicalExpr>| {
            expr.data_type(&input_schema).map(|data_type| Field::new("", data_type, true))
        };
        Ok(Self {
            name,
            phase: Phase::Whole,
            result_schema,
            unnested: None,
            carried_schema: Schema::new(carried.iter().map(field).collect::<Result<Vec<_>>>()?)
                .into(),
            carried,
            key_schema,
            state_schema: Schema::new(state_fields).into(),
            aggregates,
            group_by: partial.group_expr().clone(),
            input_schema: partial.input_schema(),
        })
    }

    pub fn key_count(&self) -> usize {
        self.key_schema.fields().len()
    }

    pub fn carried(&self) -> &[Arc<dyn PhysicalExpr>] {
        &self.carried
    }

    /// Whether an aggregate reads the carried column at `index`.
    pub fn is_argument(&self, index: usize) -> bool {
        let is_it = |own: &Argument| matches!(own, Argument::Column(column) if *column == index);
        let reads = |own: &Aggregate| own.filter == Some(index) || own.arguments.iter().any(is_it);
        index >= self.key_count() || self.aggregates.iter().any(reads)
    }

    pub fn carried_columns(&self, input: &RecordBatch) -> Result<RecordBatch> {
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| -> Result<ArrayRef> {
            expr.evaluate(input)?.into_array(input.num_rows())
        };
        let columns = self.carried.iter().map(evaluate).try_collect()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.carried_schema), columns)?)
    }

    /// DataFusion's last stage, which merges `states` and can spill again.
    pub fn final_stage(&self, states: Batches) -> Result<Plan> {
        Ok(Arc::new(AggregateExec::try_new(
            AggregateMode::Final,
            self.group_by.as_final(),
            self.aggregates.iter().map(|aggregate| Arc::clone(&aggregate.function)).collect(),
            vec![None; self.aggregates.len()],
            source(Arc::clone(&self.state_schema), states)?,
            Arc::clone(&self.input_schema),
        )?))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.carried[..self.key_count()].iter().join(", ");
        let functions = self.aggregates.iter().map(|aggregate| &aggregate.function);
        let functions = functions.map(|f| f.human_display().unwrap_or(f.name())).join(", ");
        if self.phase != Phase::Whole {
            write!(f, "mode={:?}, ", self.phase)?;
        }
        write!(f, "gby=[{keys}], aggr=[{functions}]")
    }
}

impl Operator for Layout {
    fn name(&self) -> &'static str {
        self.name
    }

    fn spread(&self) -> Spread {
        let keys = self.key_schema.fields().iter().enumerate();
        match self.phase {
            Phase::Whole => Spread::ByKey(self.carried[..self.key_count()].to_vec()),
            Phase::Partial => Spread::Any,
            Phase::Final => Spread::ByKey(
                keys.map(|(at, key)| Arc::new(Column::new(key.name(), at)) as _).collect(),
            ),
        }
    }

    fn states(&self) -> Option<SchemaRef> {
        Some(Arc::clone(&self.state_schema))
    }

    fn phase(&self, phase: Phase) -> Option<Arc<dyn Operator>> {
        let unnested = self.unnested.clone().filter(|_| phase != Phase::Partial);
        Some(Arc::new(Self { phase, unnested, ..self.clone() }))
    }

    fn selectivity(&self) -> f64 {
        if self.unnested.is_some() { FILTERED } else { 1.0 }
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.carried.clone()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        Ok(Arc::new(AggregateState::new(self, env)))
    }
}
