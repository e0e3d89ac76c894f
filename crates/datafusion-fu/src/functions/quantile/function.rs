//! The aggregates that fill the repeatable sketch, and their arguments.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, i256};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use super::accumulator::{ManyGroups, OneGroup};
use super::answer::{Question, ResultShape};
use super::column::for_value_type;
use super::key::{Floats, Integers};
use super::ps;
use super::stored::format::Tag;
use crate::common::probability::Probability;
use crate::common::types::{decoded, item_of};
use crate::common::units::nanos_per_tick;
use crate::udf::accumulators::rules::refuse_sliding;
use crate::udf::constant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Quantile,
    Median,
    Bounds,
    Sketch,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Quantile, Self::Median, Self::Bounds, Self::Sketch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quantile => "streaming_quantile",
            Self::Median => "streaming_median",
            Self::Bounds => "streaming_quantile_bounds",
            Self::Sketch => "quantile_sketch",
        }
    }

    pub fn udaf(self) -> Arc<AggregateUDF> {
        static UDAFS: LazyLock<[Arc<AggregateUDF>; 4]> = LazyLock::new(|| {
            let signature = || Signature::variadic_any(Volatility::Immutable);
            Kind::ALL.map(|kind| Arc::new(Quantile { kind, signature: signature() }.into()))
        });
        Arc::clone(&UDAFS[self as usize])
    }

    fn takes_p(self) -> bool {
        matches!(self, Self::Quantile | Self::Bounds)
    }

    fn example(self) -> String {
        format!("{}(x{})", self.name(), if self.takes_p() { ", 0.95" } else { "" })
    }

    fn shape(self, arguments: &[DataType]) -> Result<ResultShape> {
        let (function, wanted) = (self.name(), 1 + usize::from(self.takes_p()));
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
        let stored_as = (self == Self::Sketch).then(|| Tag::of(&value_type));
        let value_type = stored_as.and_then(Tag::value_type).unwrap_or(value_type);
        Ok(ResultShape {
            function,
            value_type,
            is_bounds: self == Self::Bounds,
            is_list,
            stored_as,
        })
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
        Ok(Question { shape, ps: ps::read(function, &p)? })
    }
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
        let question = self.kind.question(&call)?;
        Ok(for_value_type!(OneGroup, &question.shape.value_type, question))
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
        let question = self.kind.question(&call)?;
        Ok(for_value_type!(ManyGroups, &question.shape.value_type, question))
    }
}
