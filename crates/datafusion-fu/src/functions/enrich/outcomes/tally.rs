//! `fu_trail_tally(trail, labels)`: the rows of `enrich_summary`, as one list.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility,
};

use super::{Outcomes, label_list, labels_in};
use crate::udf::constant;

pub(in crate::functions::enrich) const TALLY_COLUMNS: [&str; 7] =
    ["step", "label", "rows_in", "dropped", "rows_out", "failed", "failed_only_here"];

pub(super) fn udaf() -> Arc<AggregateUDF> {
    Arc::new(Tally(Signature::any(2, Volatility::Immutable)).into())
}

pub(in crate::functions::enrich) fn tally(trail: Expr, labels: &[String]) -> Expr {
    udaf().call(vec![trail, label_list(labels)])
}

fn fields() -> Fields {
    let data_type = |name| if name == "label" { DataType::Utf8View } else { DataType::Int64 };
    TALLY_COLUMNS.into_iter().map(|name| Field::new(name, data_type(name), false)).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Tally(Signature);

impl AggregateUDFImpl for Tally {
    fn name(&self) -> &str {
        "fu_trail_tally"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Struct(fields()), true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let counts = DataType::new_list(DataType::Int64, true);
        Ok(vec![Arc::new(Field::new(format!("{}[counts]", call.name), counts, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let labels = labels_in(&constant::physical(self.name(), "labels", &call.exprs[1], "[]")?)?;
        Ok(Box::new(Counts { counts: vec![[0; 3]; labels.len() + 1], labels }))
    }
}

const STOPPED: usize = 0;
const FAILED: usize = 1;
const FAILED_ONLY: usize = 2;

#[derive(Debug)]
struct Counts {
    labels: ArrayRef,
    /// For each check, and then for the rows that stop at none.
    counts: Vec<[i64; 3]>,
}

impl Accumulator for Counts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let checks = self.labels.len();
        let trails = Outcomes::new(&values[0], checks)?;
        for (trail, stop) in trails.iter().zip(trails.first_stops()) {
            let mut failures = 0;
            for (outcome, counts) in trail[..checks].iter().zip(&mut self.counts) {
                let has_failed = i64::from(matches!(outcome, 1 | 2));
                counts[FAILED] += has_failed;
                failures += has_failed;
            }
            // A check is skipped only after a failure, so a lone failure is the first stop.
            let counts = &mut self.counts[checks.min(stop as usize)];
            counts[STOPPED] += 1;
            counts[FAILED_ONLY] += i64::from(failures == 1);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            let more = state.as_primitive::<Int64Type>().values();
            self.counts.as_flattened_mut().iter_mut().zip(more).for_each(|(sum, n)| *sum += n);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let counts = Arc::new(Int64Array::from(self.counts.as_flattened().to_vec()));
        Ok(vec![SingleRowListArrayBuilder::new(counts).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let column = |value: &dyn Fn(usize) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values((0..self.labels.len()).map(value)))
        };
        let rows_in = |check: usize| self.counts[check..].iter().map(|n| n[STOPPED]).sum();
        let columns = vec![
            column(&|check| check as i64 + 1),
            Arc::clone(&self.labels),
            column(&rows_in),
            column(&|check| self.counts[check][STOPPED]),
            column(&|check| rows_in(check + 1)),
            column(&|check| self.counts[check][FAILED]),
            column(&|check| self.counts[check][FAILED_ONLY]),
        ];
        let rows = Arc::new(StructArray::try_new(fields(), columns, None)?);
        Ok(SingleRowListArrayBuilder::new(rows).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of_val(self.counts.as_slice())
    }
}
