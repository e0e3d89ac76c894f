//! The window functions `sessionize(time, gap)` and `fu_session_start(time, gap)`.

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

use super::gap::{Gap, time_type};
use super::sessionizer::{Output, Sessionizer};

pub(super) const NAME: &str = "sessionize";

pub(super) fn udwf(output: Output) -> Arc<WindowUDF> {
    static UDWFS: LazyLock<[Arc<WindowUDF>; 2]> = LazyLock::new(|| {
        [Output::Number, Output::Start].map(|output| {
            let signature = Signature::user_defined(Volatility::Immutable);
            Arc::new(SessionWindow { output, signature }.into())
        })
    });
    Arc::clone(&UDWFS[output as usize])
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
    pub output: Output,
    signature: Signature,
}

impl WindowUDFImpl for SessionWindow {
    fn name(&self) -> &str {
        match self.output {
            Output::Number => NAME,
            Output::Start => "fu_session_start",
        }
    }

    fn documentation(&self) -> Option<&Documentation> {
        static SHOWN: LazyLock<Documentation> =
            LazyLock::new(|| super::docs::WINDOW.documentation());
        (self.output == Output::Number).then(|| &*SHOWN)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        coerce(NAME, arguments)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let data_type = match (self.output, call.get_input_field(0)) {
            (Output::Start, Some(time)) => time_type(NAME, time.data_type())?,
            _ => DataType::Int64,
        };
        Ok(Arc::new(Field::new(call.name(), data_type, true)))
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let gap = Gap::of_call(NAME, call.input_fields(), call.input_exprs())?;
        let none = match self.output {
            Output::Number => ScalarValue::Int64(None),
            Output::Start => call.input_fields()[0].data_type().try_into()?,
        };
        let (output, sessionizer, current) = (self.output, Sessionizer::default(), none.clone());
        Ok(Box::new(Evaluator { gap, output, sessionizer, current, none }))
    }
}

/// Row by row, since that is the only way in which DataFusion's windows stream. The pack's own
/// operator is the fast path.
#[derive(Debug)]
struct Evaluator {
    gap: Gap,
    output: Output,
    sessionizer: Sessionizer,
    current: ScalarValue,
    none: ScalarValue,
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
            return Ok(self.none.clone());
        }
        let tick = self.gap.ticks(&time)?[0];
        if self.sessionizer.previous.is_some_and(|previous| tick < previous) {
            return exec_err!(
                "{NAME}: times must ascend within the window, got {} after a later one; \
                 write OVER (PARTITION BY k ORDER BY ts), with the same ts as in the call",
                array_value_to_string(&time, 0)?
            );
        }
        if self.sessionizer.advance(&self.gap, tick) {
            self.current = match self.output {
                Output::Number => self.sessionizer.number.into(),
                Output::Start => ScalarValue::try_from_array(&time, 0)?,
            };
        }
        Ok(self.current.clone())
    }
}
