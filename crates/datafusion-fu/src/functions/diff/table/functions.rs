//! The internal functions that a diff is made of.
//!
//! - `fu_diff_sides(old, new)`: a row of the union, with a row of one table and NULL for the other.
//! - `fu_diff_key(sides, key, rules)`: bytes that are equal for rows that pair.
//! - `fu_diff_rows(sides, key, rules, tolerances)` and `fu_diff_counts`: the aggregates.
//!
//! `key` is a NULL struct whose type has the key columns, and `tolerances` a struct with a field
//! for each such argument; either is plain NULL if there is none.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, ListArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::comparison::{Comparison, TOLERANCES};
use super::pairing::pair;
use super::report::{Report, Reporter};
use super::rules::Rules;
use crate::common::kernels::sort_bytes;
use crate::udf::accumulators::collect::Collector;
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Internal, Row};

pub(super) fn sides_udf() -> ScalarUDF {
    Internal::udf(
        "fu_diff_sides",
        Some(2),
        |call| {
            let sides = ["old", "new"].iter().zip(call.arg_fields);
            let sides = sides.map(|(name, side)| Field::new(*name, side.data_type().clone(), true));
            Ok(Field::new("", DataType::Struct(sides.collect()), true))
        },
        |call| {
            let sides = vec![column(&call, 0)?, column(&call, 1)?];
            Ok(Arc::new(StructArray::try_new(fields_of(call.return_type()), sides, None)?))
        },
    )
}

pub(super) fn key_udf() -> ScalarUDF {
    Internal::udf("fu_diff_key", Some(3), |_| Ok(Field::new("", DataType::LargeBinary, true)), keys)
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
    rules: &ArrayRef,
) -> Result<Comparison> {
    let key: Vec<_> = fields_of(key).iter().map(|field| field.name().clone()).collect();
    Comparison::new(report.function(), sides_of(sides)?, &key, &Rules::from_array(rules)?)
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

fn column(call: &ScalarFunctionArgs, index: usize) -> Result<ArrayRef> {
    match &call.args[index] {
        // Far faster than DataFusion's way to repeat a struct.
        ColumnarValue::Scalar(absent) if absent.is_null() => {
            Ok(new_null_array(&absent.data_type(), call.number_rows))
        }
        argument => argument.to_array(call.number_rows),
    }
}

fn keys(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let first = column(&call, 0)?;
    let (key, rules) = (call.args[1].data_type(), call.args[2].to_array(1)?);
    let comparison = comparison(Report::Rows, first.data_type(), &key, &rules)?;
    let [old, new] = split(&first)?
        .map(|rows| -> Result<_> { Ok(sort_bytes(&comparison.key_columns(&rows)?, rows.len())?) });
    let (old, new, is_old) = (old?, new?, is_not_null(first.as_struct().column(0))?);
    if old.is_empty() || new.is_empty() {
        return Ok(Arc::new(if old.is_empty() { new } else { old }));
    }
    let (mut old, mut new) = (old.iter(), new.iter());
    let keys = is_old.values().iter().map(|is_old| if is_old { old.next()? } else { new.next()? });
    Ok(Arc::new(keys.collect::<LargeBinaryArray>()))
}

pub(super) static ROWS: Aggregate = declared("diff_rows");
pub(super) static COUNTS: Aggregate = declared("diff_counts");

/// It is only ever unnested, so it matters what the lists hold together, not which holds what.
const fn declared(name: &'static str) -> Aggregate {
    let parameters = &[Row("sides"), Constant("key"), Constant("rules"), Constant("a tolerance")];
    let usage = "table_diff(old, new, key => id, tolerance => 0.01)";
    let accumulators = Accumulators {
        result: |call| {
            let fields =
                report(call).fields(&sides_of(&call.types()[0])?, &fields_of(&call.types()[1]));
            Ok(DataType::new_list(DataType::Struct(fields), true))
        },
        state: Collector::state,
        one_group: None,
        many_groups: Some(|call, arguments| {
            let reporter = reporter(call)?;
            Collector::boxed(arguments, move |groups| {
                let rows = split(groups.values())?;
                let (pairs, counts) = pair(&reporter.comparison, &rows)?;
                as_lists(reporter.report(&rows, &pairs, &counts)?, groups.len())
            })
        }),
    };
    Aggregate::with_accumulators(
        FunctionSpec { name, usage, parameters, counts: 4..=4, doc: None },
        accumulators,
    )
}

fn report(call: &Call) -> Report {
    if call.name() == ROWS.spec.name { Report::Rows } else { Report::Counts }
}

pub(super) fn reporter(call: &Call) -> Result<Reporter> {
    let (sides, key, rules) = (&call.types()[0], &call.types()[1], call.required(2)?.to_array()?);
    let mut comparison = comparison(report(call), sides, key, &rules)?;
    let tolerances = call.required(3)?.to_array()?;
    for argument in TOLERANCES {
        if let Some(amounts) = tolerances.as_struct_opt().and_then(|t| t.column_by_name(argument.0))
        {
            comparison.tolerate(argument, &ScalarValue::try_from_array(amounts, 0)?)?;
        }
    }
    Ok(Reporter::new(comparison, report(call), fields_of(key)))
}

/// `items`, spread evenly over this many lists.
fn as_lists(items: ArrayRef, lists: usize) -> Result<ArrayRef> {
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
