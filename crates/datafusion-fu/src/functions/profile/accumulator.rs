//! `fu_profile(row [, cap])`, which gives a list with an item for each field of the struct `row`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::Accumulator;
use itertools::Itertools;

use super::fields::Fields;
use super::{NAME, USAGE, rows};
use crate::common::kernels::{list_type, lists_with, record_of};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

pub(super) static PROFILE: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: NAME,
        usage: USAGE,
        parameters: &[Row("t"), Constant("cap")],
        counts: 1..=2,
        doc: None,
    },
    Accumulators {
        result,
        state: |_| list_type(DataType::LargeBinary),
        one_group: Some(|call, _| {
            Ok(Box::new(Profiler {
                fields: Fields::new(&call.types()[0], call.count(1)?),
                size: 0,
            }))
        }),
        many_groups: None,
    },
);

fn result(call: &Call) -> Result<DataType> {
    call.expect(0, "a struct", |row| matches!(row, DataType::Struct(_)))?;
    Ok(list_type(record_of(rows::columns(&[])?, None)?.data_type().clone()))
}

#[derive(Debug)]
struct Profiler {
    fields: Fields,
    /// The most so far. DataFusion reserves each rise and frees no fall, so it would count some twice.
    size: usize,
}

impl Accumulator for Profiler {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.fields.add(&arguments[0])?;
        self.size = self.size.max(self.fields.size());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            let merged = self.fields.merge(&mut state.as_binary::<i64>().iter().flatten());
            merged.ok_or_else(|| internal_datafusion_err!("{NAME}: a partial state is damaged"))?;
            self.size = self.size.max(self.fields.size());
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut parts = LargeBinaryBuilder::new();
        self.fields.write(&mut parts);
        Ok(vec![one_list(Arc::new(parts.finish()))?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let found: Vec<_> = self.fields.rows().try_collect()?;
        one_list(record_of(rows::columns(&found)?, None)?)
    }

    fn size(&self) -> usize {
        self.size
    }
}

fn one_list(items: ArrayRef) -> Result<ScalarValue> {
    Ok(ScalarValue::List(lists_with([items.len()], items, None)?.as_list().clone().into()))
}
