//! `fu_outcome_counts(record, labels)`: the rows of `enrich_summary`, as one list.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, Expr};

use super::{Outcomes, label_list, labels_in};
use crate::udf::{Accumulators, Aggregate, Constant, FunctionSpec, Row};

pub(in crate::functions::enrich) const SUMMARY_COLUMNS: [&str; 7] =
    ["step", "label", "rows_in", "dropped", "rows_out", "failed", "failed_only_here"];

pub(super) static COUNTS: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "outcome_counts",
        usage: "enrich_summary((SELECT ...))",
        parameters: &[Row("outcomes"), Constant("labels")],
        counts: 2..=2,
        doc: None,
    },
    Accumulators {
        result: |_| Ok(DataType::new_list(DataType::Struct(fields()), true)),
        state: |_| DataType::new_list(DataType::Int64, true),
        one_group: Some(|call, _| {
            let labels = labels_in(call.required(1)?)?;
            Ok(Box::new(Counts { counts: vec![[0; 3]; labels.len() + 1], labels }))
        }),
        many_groups: None,
    },
);

pub(in crate::functions::enrich) fn count_outcomes(record: Expr, labels: &[String]) -> Expr {
    COUNTS.udaf().call(vec![record, label_list(labels)])
}

fn fields() -> Fields {
    let data_type = |name| if name == "label" { DataType::Utf8View } else { DataType::Int64 };
    SUMMARY_COLUMNS.into_iter().map(|name| Field::new(name, data_type(name), false)).collect()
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
        let records = Outcomes::new(&values[0], checks)?;
        for (record, stop) in records.iter().zip(records.first_stops()) {
            let mut failures = 0;
            for (outcome, counts) in record[..checks].iter().zip(&mut self.counts) {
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
