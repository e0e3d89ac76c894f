//! The three quantile aggregates: their arguments, and which sketch serves which type.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, i256};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use super::accumulator::{ManyGroups, OneGroup};
use super::answer::{Question, Shape};
use super::key::{Floats, Integers};
use super::rank::Probability;
use crate::aggregate::refuse_sliding;
use crate::constant;
use crate::types::{decoded, item_of};
use crate::units::nanos_per_tick;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Quantile,
    Median,
    Bounds,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Quantile, Self::Median, Self::Bounds];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quantile => "streaming_quantile",
            Self::Median => "streaming_median",
            Self::Bounds => "streaming_quantile_bounds",
        }
    }

    pub fn udaf(self) -> Arc<AggregateUDF> {
        static UDAFS: LazyLock<[Arc<AggregateUDF>; 3]> = LazyLock::new(|| {
            let signature = || Signature::variadic_any(Volatility::Immutable);
            Kind::ALL.map(|kind| Arc::new(Quantile { kind, signature: signature() }.into()))
        });
        Arc::clone(&UDAFS[self as usize])
    }

    fn example(self) -> String {
        format!("{}(x{})", self.name(), if self == Self::Median { "" } else { ", 0.95" })
    }

    fn shape(self, arguments: &[DataType]) -> Result<Shape> {
        let (function, wanted) = (self.name(), if self == Self::Median { 1 } else { 2 });
        if arguments.len() != wanted {
            let (got, example) = (arguments.len(), self.example());
            return plan_err!("{function}: takes {wanted} argument(s), got {got}; write {example}");
        }
        let value_type = match decoded(&arguments[0]) {
            DataType::Null => DataType::Int64,
            x if x.is_numeric() || nanos_per_tick(x).is_some() => x.clone(),
            x => {
                return plan_err!(
                    "{function}: x must be a number, date, time, timestamp or duration, got {x}; \
                     cast it, as in CAST(x AS DOUBLE)"
                );
            }
        };
        let is_list = arguments.get(1).and_then(item_of).is_some();
        Ok(Shape { function, value_type, is_bounds: self == Self::Bounds, is_list })
    }

    fn question(self, call: &AccumulatorArgs) -> Result<Question> {
        let function = self.name();
        if call.is_distinct {
            return plan_err!(
                "{function}: DISTINCT is not supported; take the quantile of (SELECT DISTINCT ...)"
            );
        }
        let types: Vec<_> =
            call.expr_fields.iter().map(|field| field.data_type().clone()).collect();
        let shape = self.shape(&types)?;
        let Some(p) = call.exprs.get(1) else {
            return Ok(Question { shape, ps: vec![Probability::HALF] });
        };
        let p = constant::physical(function, "p", p, &self.example())?;
        let ps = match item_of(&p.data_type()) {
            Some(item) if !p.is_null() => {
                let list = cast(&p.to_array()?, &DataType::new_list(item.clone(), true))?;
                let items = list.as_list::<i32>().value(0);
                (0..items.len())
                    .map(|index| ScalarValue::try_from_array(&items, index))
                    .collect::<Result<_>>()?
            }
            _ => vec![p],
        };
        let probability = |p: &ScalarValue| {
            constant::fraction(p).and_then(Probability::new).ok_or_else(|| {
                let got = constant::describe(p);
                plan_datafusion_err!(
                    "{function}: p must be a number from 0 to 1, got {got}; write 0.95 for the 95th percentile"
                )
            })
        };
        Ok(Question { shape, ps: ps.iter().map(probability).collect::<Result<_>>()? })
    }
}

/// Makes `$accumulator` for the narrowest key that holds the question's values.
macro_rules! for_value_type {
    ($accumulator:ident, $question:expr) => {{
        let question = $question;
        match &question.shape.value_type {
            float if float.is_floating() => $accumulator::<Floats>::boxed(question),
            DataType::Decimal256(..) => $accumulator::<Integers<i256>>::boxed(question),
            DataType::Decimal128(..) | DataType::UInt64 => {
                $accumulator::<Integers<i128>>::boxed(question)
            }
            _ => $accumulator::<Integers<i64>>::boxed(question),
        }
    }};
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Quantile {
    kind: Kind,
    signature: Signature,
}

impl AggregateUDFImpl for Quantile {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.kind.shape(arguments)?.result_type())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[sketch]", call.name),
            DataType::LargeBinary,
            true,
        ))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(for_value_type!(OneGroup, self.kind.question(&call)?))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        refuse_sliding(self.name())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(for_value_type!(ManyGroups, self.kind.question(&call)?))
    }
}
