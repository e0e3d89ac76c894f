//! Reads the probabilities that a call asks for.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};

use crate::common::probability::Probability;
use crate::common::types::item_of;
use crate::udf::{Call, constant};

/// `p` is one probability or a list of them.
pub(super) fn read(function: &str, p: &ScalarValue) -> Result<Vec<Probability>> {
    let probability = |p: &ScalarValue| {
        constant::fraction(p).and_then(Probability::new).ok_or_else(|| {
            let got = constant::describe(p);
            plan_datafusion_err!(
                "{function}: p must be a number from 0 to 1, got {got}; write 0.95 for the 95th percentile"
            )
        })
    };
    match item_of(&p.data_type()) {
        Some(item) if !p.is_null() => {
            let list = cast(&p.to_array()?, &DataType::new_list(item.clone(), true))?;
            let items = list.as_list::<i32>().value(0);
            (0..items.len())
                .map(|index| probability(&ScalarValue::try_from_array(&items, index)?))
                .collect()
        }
        _ => Ok(vec![probability(p)?]),
    }
}

/// Of a declared function, whose second argument is `p`.
pub(super) fn of(call: &Call) -> Result<Vec<Probability>> {
    read(call.name(), call.value(1).unwrap_or(&ScalarValue::Null))
}

pub(super) fn is_list(call: &Call) -> bool {
    item_of(&call.types()[1]).is_some()
}
