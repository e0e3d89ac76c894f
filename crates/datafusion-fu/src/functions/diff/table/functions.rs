//! The internal functions that a diff is made of.
//!
//! - `fu_diff_sides(old, new)`: a row of the union, with a row of one table and NULL for the other.
//! - `fu_diff_key(sides, key, ignored)`: bytes that are equal for rows that pair.
//! - `fu_diff_rows(sides, key, ignored, tolerances)` and `fu_diff_counts`: the aggregates.
//!
//! `key` is a NULL struct whose type has the key columns, and `tolerances` a struct with a field for
//! each such argument; either is plain NULL if there is none.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, ListArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, GroupsAccumulator,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;

use super::comparison::{Comparison, TOLERANCES};
use super::pairing::pair;
use super::report::{Report, Reporter};
use crate::common::kernels::sort_bytes;
use crate::functions::diff::tuple::names;
use crate::udf::accumulators::collect::Collector;
use crate::udf::constant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Sides,
    Key,
}

pub(super) fn udf(step: Step) -> Arc<ScalarUDF> {
    let arguments = if step == Step::Sides { 2 } else { 3 };
    Arc::new(RowStep(step, Signature::any(arguments, Volatility::Immutable)).into())
}

pub(super) fn udaf(report: Report) -> Arc<AggregateUDF> {
    Arc::new(PairRows { report, signature: Signature::any(4, Volatility::Immutable) }.into())
}

fn misuse<T>() -> Result<T> {
    plan_err!("the functions fu_diff_* are internal to datafusion-fu")
}

fn fields_of(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) => fields.clone(),
        _ => Fields::empty(),
    }
}

fn sides_of(data_type: &DataType) -> Result<[Fields; 2]> {
    match fields_of(data_type).as_ref() {
        [old, new]
            if [old, new].iter().all(|side| matches!(side.data_type(), DataType::Struct(_))) =>
        {
            Ok([old, new].map(|side| fields_of(side.data_type())))
        }
        _ => misuse(),
    }
}

fn comparison(
    report: Report,
    sides: &DataType,
    key: &DataType,
    ignored: &ArrayRef,
) -> Result<Comparison> {
    let key: Vec<_> = fields_of(key).iter().map(|field| field.name().clone()).collect();
    Comparison::new(report.function(), sides_of(sides)?, &key, &names(ignored)?)
}

/// The rows of old and of new among rows of the union.
pub(super) fn split(sides: &dyn Array) -> Result<[StructArray; 2]> {
    let side = |index: usize| -> Result<StructArray> {
        let side = sides.as_struct().column(index);
        let (fields, columns, _) =
            filter(side, &is_not_null(side)?)?.as_struct().clone().into_parts();
        Ok(StructArray::try_new(fields, columns, None)?)
    };
    Ok([side(0)?, side(1)?])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RowStep(Step, Signature);

impl ScalarUDFImpl for RowStep {
    fn name(&self) -> &str {
        match self.0 {
            Step::Sides => "fu_diff_sides",
            Step::Key => "fu_diff_key",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let sides =
            ["old", "new"].iter().zip(arguments).map(|(n, t)| Field::new(*n, t.clone(), true));
        Ok(match self.0 {
            Step::Sides => DataType::Struct(sides.collect()),
            Step::Key => DataType::LargeBinary,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = |argument: &ColumnarValue| match argument {
            // Far faster than stock's way to repeat a struct.
            ColumnarValue::Scalar(absent) if absent.is_null() => {
                Ok(new_null_array(&absent.data_type(), call.number_rows))
            }
            _ => argument.to_array(call.number_rows),
        };
        let first = column(&call.args[0])?;
        if self.0 == Step::Sides {
            let (fields, sides) =
                (fields_of(call.return_type()), vec![first, column(&call.args[1])?]);
            return Ok(ColumnarValue::Array(Arc::new(StructArray::try_new(fields, sides, None)?)));
        }
        let (key, ignored) = (call.args[1].data_type(), call.args[2].to_array(1)?);
        let comparison = comparison(Report::Rows, first.data_type(), &key, &ignored)?;
        let [old, new] = split(&first)?.map(|rows| -> Result<_> {
            Ok(sort_bytes(&comparison.key_columns(&rows)?, rows.len())?)
        });
        let (old, new, is_old) = (old?, new?, is_not_null(first.as_struct().column(0))?);
        let (mut old, mut new) = (old.iter(), new.iter());
        let keys =
            is_old.values().iter().map(|is_old| if is_old { old.next()? } else { new.next()? });
        Ok(ColumnarValue::Array(Arc::new(keys.collect::<LargeBinaryArray>())))
    }
}

/// It is only ever unnested, so it matters what the lists hold together, not which holds what.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct PairRows {
    report: Report,
    signature: Signature,
}

impl PairRows {
    pub fn reporter(
        &self,
        sides: &DataType,
        arguments: &[Arc<dyn PhysicalExpr>],
    ) -> Result<Reporter> {
        let function = self.report.function();
        let constant = |index: usize| {
            constant::physical(function, "a tolerance", &arguments[index], "tolerance => 0.01")
        };
        let key = constant(1)?.data_type();
        let mut comparison = comparison(self.report, sides, &key, &constant(2)?.to_array()?)?;
        let tolerances = constant(3)?.to_array()?;
        for argument in TOLERANCES {
            if let Some(amounts) =
                tolerances.as_struct_opt().and_then(|t| t.column_by_name(argument.0))
            {
                comparison.tolerate(argument, &ScalarValue::try_from_array(amounts, 0)?)?;
            }
        }
        Ok(Reporter::new(comparison, self.report, fields_of(&key)))
    }
}

/// `items`, spread evenly over this many lists.
pub(super) fn as_lists(items: ArrayRef, lists: usize) -> Result<ArrayRef> {
    if i32::try_from(items.len()).is_err() {
        return exec_err!(
            "table_diff: a partition holds at most 2^31 differences; use more partitions"
        );
    }
    let step = items.len().div_ceil(lists.max(1));
    let offsets = (0..=lists).map(|list| (list * step).min(items.len()) as i32).collect();
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::new(offsets), items, None)?))
}

impl AggregateUDFImpl for PairRows {
    fn name(&self) -> &str {
        match self.report {
            Report::Rows => "fu_diff_rows",
            Report::Counts => "fu_diff_counts",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let fields = self.report.fields(&sides_of(&arguments[0])?, &fields_of(&arguments[1]));
        Ok(DataType::new_list(DataType::Struct(fields), true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(Collector::state_fields(&call))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        misuse()
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let reporter = self.reporter(call.expr_fields[0].data_type(), call.exprs)?;
        Collector::boxed(call, move |groups| {
            let rows = split(groups.values())?;
            let (pairs, counts) = pair(&reporter.comparison, &rows)?;
            as_lists(reporter.report(&rows, &pairs, &counts)?, groups.len())
        })
    }
}
