//! `count_distinct_up_to` as an aggregate function.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use super::accumulator::CappedCount;
use crate::udf::accumulators::rules::refuse_sliding;
use crate::udf::constant;

pub(super) const NAME: &str = "count_distinct_up_to";

pub(super) fn udaf() -> Arc<AggregateUDF> {
    static UDAF: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
        Arc::new(CountDistinctUpTo(Signature::variadic_any(Volatility::Immutable)).into())
    });
    Arc::clone(&UDAF)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CountDistinctUpTo(Signature);

fn counter(call: &AccumulatorArgs) -> Result<CappedCount> {
    let cap = constant::physical(NAME, "cap", &call.exprs[1], "count_distinct_up_to(x, 10)")?;
    Ok(CappedCount::new(
        constant::at_least_one(NAME, "cap", &cap)?,
        call.expr_fields[0].data_type(),
    ))
}

impl AggregateUDFImpl for CountDistinctUpTo {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments.len() {
            2 => Ok(DataType::Int64),
            got => plan_err!(
                "{NAME}: takes a value and a cap, got {got} argument(s); put several columns in \
                 parentheses, as in {NAME}((a, b), 10)"
            ),
        }
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Ok(0_i64.into())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[values]", call.name),
            DataType::LargeBinary,
            true,
        ))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(counter(&call)?))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        refuse_sliding(NAME)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(counter(&call)?))
    }
}
