//! Of the combinations of each input row, keeps those that pass, or else the one that got furthest.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, make_comparator,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchemaRef, Result, UnnestOptions, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, GroupsAccumulator, LogicalPlan,
    LogicalPlanBuilder, Signature, Volatility, ident, lit,
};
use itertools::Itertools;

use super::ROW_ID;
use super::outcomes::{Outcomes, TRAIL};
use super::rewrite::Combinations;
use crate::planner::table_function::{Call, OperationNode, TableOperation, field_at, struct_of};
use crate::udf::accumulators::collect::Collector;

/// Which combinations stay of an input row that has several that pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Keep {
    All,
    One,
}

impl Keep {
    pub fn udaf(self) -> Arc<AggregateUDF> {
        Arc::new(BestMatch(self, Signature::any(1, Volatility::Immutable)).into())
    }

    pub fn plan(self, combinations: &Combinations) -> Result<LogicalPlan> {
        let Combinations { plan, input_columns, fans_out, .. } = combinations;
        if !fans_out {
            return Ok(plan.clone());
        }
        let arguments = vec![("row", vec![ident(ROW_ID)]), ("trail", vec![ident(TRAIL)])];
        let job = BestMatchJob { keep: self, input_columns: input_columns.clone() };
        OperationNode::plan(job, Call { tables: vec![plan.clone()], arguments })
    }

    /// The chosen rows of each of `runs`, and how many each has. The first field is the trail.
    pub fn choose(
        self,
        rows: &StructArray,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> Result<(ArrayRef, Vec<usize>)> {
        let trails = Outcomes::new(rows.column(0), 0)?;
        // The other columns break ties.
        let compare = make_comparator(rows, rows, SortOptions::default())?;
        let most = if self == Self::All { usize::MAX } else { 1 };
        let (mut chosen, mut counts) = (Vec::new(), Vec::new());
        for run in runs {
            let before = chosen.len();
            chosen.extend(run.clone().filter(|row| trails.is_kept(*row)).take(most));
            if chosen.len() == before {
                chosen.extend(run.min_by(|a, b| compare(*a, *b)));
            }
            counts.push(chosen.len() - before);
        }
        let chosen = UInt32Array::from_iter_values(chosen.into_iter().map(|row| row as u32));
        Ok((take(rows, &chosen, None)?, counts))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BestMatchJob {
    keep: Keep,
    input_columns: Vec<String>,
}

const ROWS: &str = "__fu_rows";

impl TableOperation for BestMatchJob {
    fn name(&self) -> &'static str {
        "enrich_furthest"
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        Ok(Arc::clone(call.tables[0].schema()))
    }

    fn needed_columns(&self, _: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        vec![read.to_vec()]
    }

    fn is_key_column(&self, _: &Call, column: &Expr) -> bool {
        column.try_as_col().is_some_and(|column| self.input_columns.contains(&column.name))
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let fields = call.tables[0].schema().fields();
        let others = fields.iter().map(|field| field.name().as_str());
        let held: Vec<_> =
            [TRAIL].into_iter().chain(others).unique().filter(|n| *n != ROW_ID).collect();
        let output = fields.iter().map(|field| match held.iter().position(|n| n == field.name()) {
            Some(index) => field_at(ident(ROWS), index, field.is_nullable()).alias(field.name()),
            // Nothing reads it from here on.
            None => lit(0_u64).alias(ROW_ID),
        });
        let row = struct_of(held.iter().map(|name| ((*name).to_owned(), ident(*name))));
        LogicalPlanBuilder::new(call.tables[0].clone())
            .aggregate([ident(ROW_ID)], [self.keep.udaf().call(vec![row]).alias(ROWS)])?
            .project([ident(ROWS)])?
            .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BestMatch(Keep, Signature);

fn misuse<T>() -> Result<T> {
    plan_err!("the functions fu_furthest* are internal to datafusion-fu")
}

impl AggregateUDFImpl for BestMatch {
    fn name(&self) -> &str {
        match self.0 {
            Keep::All => "fu_furthest",
            Keep::One => "fu_furthest_one",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match &arguments[0] {
            row @ DataType::Struct(fields) if !fields.is_empty() => {
                Ok(DataType::new_list(row.clone(), true))
            }
            _ => misuse(),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(Collector::state_fields(&call))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        misuse()
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let keep = self.0;
        Collector::boxed(call, move |lists| {
            let runs = lists.offsets().windows(2).map(|run| run[0] as usize..run[1] as usize);
            let (rows, counts) = keep.choose(lists.values().as_struct(), runs)?;
            let item = Arc::new(Field::new_list_field(rows.data_type().clone(), true));
            Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(counts), rows, None)?))
        })
    }
}
