//! Of the combinations of each input row, keeps those that pass, or else the one that got furthest.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StructArray, UInt32Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchemaRef, Result, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::ROW_ID;
use super::outcomes::{OUTCOMES_COLUMN, Outcomes};
use super::rewrite::Combinations;
use crate::common::kernels::{lists_with, ranges};
use crate::planner::table_function::{Call, OperationNode, TableOperation, field_at, struct_of};
use crate::udf::accumulators::collect::Collector;
use crate::udf::{Accumulators, Aggregate, FunctionSpec, Row};

/// Which combinations stay of an input row that has several that pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Keep {
    All,
    One,
}

impl Keep {
    pub fn aggregate(self) -> &'static Aggregate {
        static ALL: Aggregate = declared("best_match");
        static ONE: Aggregate = declared("best_match_one");
        if self == Self::All { &ALL } else { &ONE }
    }

    pub fn plan(self, combinations: &Combinations) -> Result<LogicalPlan> {
        let Combinations { plan, input, fans_out, .. } = combinations;
        if !fans_out {
            return Ok(plan.clone());
        }
        let arguments =
            vec![("row", vec![ident(ROW_ID)]), ("record", vec![ident(OUTCOMES_COLUMN)])];
        let input_columns = input.exprs.iter().map(Expr::to_string).collect();
        let job = BestMatchJob { keep: self, input_columns };
        OperationNode::plan(job, Call { tables: vec![plan.clone()], arguments })
    }

    /// The chosen rows of each of `runs`, and how many each has. The first field is the record.
    pub fn choose(
        self,
        rows: &StructArray,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> Result<(ArrayRef, Vec<usize>)> {
        let records = Outcomes::new(rows.column(0), 0)?;
        // The other columns break ties.
        let compare = make_comparator(rows, rows, SortOptions::default())?;
        let most = if self == Self::All { usize::MAX } else { 1 };
        let (mut chosen, mut counts) = (Vec::new(), Vec::new());
        for run in runs {
            let before = chosen.len();
            chosen.extend(run.clone().filter(|row| records.is_kept(*row)).take(most));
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
        "enrich_best_match"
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
            [OUTCOMES_COLUMN].into_iter().chain(others).unique().filter(|n| *n != ROW_ID).collect();
        let output = fields.iter().map(|field| match held.iter().position(|n| n == field.name()) {
            Some(index) => field_at(ident(ROWS), index, field.is_nullable()).alias(field.name()),
            // Nothing reads it from here on.
            None => lit(0_u64).alias(ROW_ID),
        });
        let row = struct_of(held.iter().map(|name| ((*name).to_owned(), ident(*name))));
        LogicalPlanBuilder::new(call.tables[0].clone())
            .aggregate([ident(ROW_ID)], [self.keep.aggregate().udaf().call(vec![row]).alias(ROWS)])?
            .project([ident(ROWS)])?
            .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}

const fn declared(name: &'static str) -> Aggregate {
    let (usage, parameters) = ("enrich((SELECT ...))", &[Row("row")]);
    let accumulators = Accumulators {
        result: |call| match call.fields[0].data_type() {
            row @ DataType::Struct(fields) if !fields.is_empty() => {
                Ok(DataType::new_list(row.clone(), true))
            }
            other => Err(call.misuse(0, "be a struct", other, "")),
        },
        state: Collector::state,
        one_group: None,
        many_groups: Some(|call, arguments| {
            let keep =
                if call.name() == Keep::All.aggregate().spec.name { Keep::All } else { Keep::One };
            Collector::boxed(arguments, move |lists| {
                let (rows, counts) =
                    keep.choose(lists.values().as_struct(), ranges(lists.offsets()))?;
                lists_with(counts, rows, None)
            })
        }),
    };
    Aggregate::with_accumulators(
        FunctionSpec { name, usage, parameters, counts: 1..=1, doc: None },
        accumulators,
    )
}
