//! The window function `sessionize(time, gap)`.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Documentation, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;

use super::sessionizer::Sessionizer;
use crate::functions::events::time::{Limit, ticks, time_type};
use crate::udf::constant;

pub(super) const NAME: &str = "sessionize";

pub(super) fn udwf() -> Arc<WindowUDF> {
    Arc::new(SessionWindow { signature: Signature::user_defined(Volatility::Immutable) }.into())
}

/// From the arguments `(time, gap)` of a call.
pub(super) fn gap_of(time: &DataType, arguments: &[Arc<dyn PhysicalExpr>]) -> Result<Limit> {
    let gap =
        constant::physical(NAME, "gap", &arguments[1], "sessionize(ts, INTERVAL '10 minutes')")?;
    Limit::new(NAME, "gap", time, &gap)
}

/// The types of the arguments `(time, gap)`.
fn coerce(function: &str, arguments: &[DataType]) -> Result<Vec<DataType>> {
    match arguments {
        [time, gap] => Ok(vec![time_type(function, time)?, gap.clone()]),
        _ => plan_err!(
            "{function}: takes a time and a gap, got {} arguments; write {function}(ts, INTERVAL '10 minutes')",
            arguments.len()
        ),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SessionWindow {
    signature: Signature,
}

impl WindowUDFImpl for SessionWindow {
    fn name(&self) -> &str {
        NAME
    }

    fn documentation(&self) -> Option<&Documentation> {
        static SHOWN: LazyLock<Documentation> =
            LazyLock::new(|| super::docs::WINDOW.documentation());
        Some(&SHOWN)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        coerce(NAME, arguments)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), DataType::Int64, true)))
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let gap = gap_of(call.input_fields()[0].data_type(), call.input_exprs())?;
        Ok(Box::new(Evaluator { sessionizer: Sessionizer::new(gap, None) }))
    }
}

/// Row by row, since that is the only way in which DataFusion's windows stream. The pack's own
/// operator is the fast path.
#[derive(Debug)]
struct Evaluator {
    sessionizer: Sessionizer,
}

impl PartitionEvaluator for Evaluator {
    fn supports_bounded_execution(&self) -> bool {
        true
    }

    fn is_causal(&self) -> bool {
        true
    }

    fn evaluate(&mut self, arguments: &[ArrayRef], rows: &Range<usize>) -> Result<ScalarValue> {
        let time = arguments[0].slice(rows.start, 1);
        if time.logical_null_count() > 0 {
            return Ok(ScalarValue::Int64(None));
        }
        let tick = ticks(NAME, &time)?[0];
        if self.sessionizer.previous.is_some_and(|previous| tick < previous) {
            return exec_err!(
                "{NAME}: times must ascend within the window, got {} after a later one; \
                 write OVER (PARTITION BY k ORDER BY ts), with the same ts as in the call",
                array_value_to_string(&time, 0)?
            );
        }
        self.sessionizer.advance(tick, false, || false);
        Ok(self.sessionizer.number.into())
    }
}
