//! The functions of `datafusion-functions-json`, with DuckDB's paths. Where those give NULL for text
//! that is not JSON, these fail.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray, new_null_array,
};
use datafusion::arrow::compute::{cast, is_not_null, is_null, not, nullif};
use datafusion::arrow::datatypes::{DataType, Field, UInt64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion_functions_json::udfs;
use itertools::Itertools;
use jiter::Jiter;

use super::spec;
use crate::common::kernels::{joined, list_type, longs, texts, unpacked};
use crate::udf::{Call, Row, Scalar, constant};

macro_rules! getter {
    ($name:literal, $result:expr, $get:expr) => {
        &Scalar::new(
            spec($name, concat!($name, "(j, '$.a[0]')"), &[Row("j"), Row("path")], 2..=2),
            |call| {
                call.expect_text(0)?;
                call.expect(1, "text or an integer", |own| own.is_string() || own.is_integer())?;
                Ok($result)
            },
            |call, arguments| at_paths(call, arguments, &$result, $get),
        )
    };
}

macro_rules! checker {
    ($name:literal, $result:expr, $run:expr) => {
        &Scalar::new(
            spec($name, concat!($name, "(s)"), &[Row("s")], 1..=1),
            |call| call.expect_text(0).map(|()| $result),
            |call, arguments| $run(call, texts(&arguments[0])?),
        )
    };
}

pub(super) static ALL: [&Scalar; 13] = [
    getter!("json_exists", DataType::Boolean, |j, at| {
        let is_there = is_not_null(&get(udfs::json_get_json_udf(), j, at)?)?;
        Ok(nullif(&is_there, &is_null(j)?)?)
    }),
    getter!("json_extract", DataType::Utf8, |j, at| get(udfs::json_get_json_udf(), j, at)),
    getter!("json_extract_string", DataType::Utf8, |j, at| get(udfs::json_as_text_udf(), j, at)),
    getter!("json_get_str", DataType::Utf8, |j, at| get(udfs::json_get_str_udf(), j, at)),
    getter!("json_get_int", DataType::Int64, |j, at| get(udfs::json_get_int_udf(), j, at)),
    getter!("json_get_float", DataType::Float64, |j, at| get(udfs::json_get_float_udf(), j, at)),
    getter!("json_get_bool", DataType::Boolean, |j, at| get(udfs::json_get_bool_udf(), j, at)),
    getter!("json_get_array", list_type(DataType::Utf8), |j, at| {
        get(udfs::json_get_array_udf(), j, at)
    }),
    getter!("json_keys", list_type(DataType::Utf8), |j, at| get(
        udfs::json_object_keys_udf(),
        j,
        at
    )),
    getter!("json_array_length", DataType::Int64, array_length),
    checker!("json_valid", DataType::Boolean, |_, all| Ok(Arc::new(validity(&all)) as ArrayRef)),
    checker!("json", DataType::Utf8View, |call, all| {
        check_all(call, &all).map(|()| Arc::new(all) as ArrayRef)
    }),
    checker!("try_json", DataType::Utf8View, |_, all| -> Result<ArrayRef> {
        Ok(nullif(&all, &not(&validity(&all))?)?)
    }),
];

pub(super) fn check(text: &str) -> Result<(), String> {
    let mut parser = Jiter::new(text.as_bytes());
    parser.next_skip().and_then(|()| parser.finish()).map_err(|error| error.to_string())
}

fn validity(all: &StringViewArray) -> BooleanArray {
    all.iter().map(|text| Some(check(text?).is_ok())).collect()
}

fn check_all(call: &Call, all: &StringViewArray) -> Result<()> {
    all.iter().flatten().try_for_each(|text| {
        check(text).map_err(|cause| {
            let got =
                format!("'{}' ({cause})", text.chars().take(60).collect::<String>().escape_debug());
            call.bad_row(0, "be JSON", got, "TRY_CAST(j AS JSON) gives NULL for such text")
        })
    })
}

type Get = fn(&ArrayRef, &[ScalarValue]) -> Result<ArrayRef>;

fn get(function: Arc<ScalarUDF>, documents: &ArrayRef, path: &[ScalarValue]) -> Result<ArrayRef> {
    let keys = path.iter().cloned().map(ColumnarValue::Scalar);
    let args = [ColumnarValue::Array(Arc::clone(documents))].into_iter().chain(keys).collect_vec();
    let field = |own: DataType| Arc::new(Field::new("", own, true));
    let return_field =
        field(function.return_type(&args.iter().map(ColumnarValue::data_type).collect_vec())?);
    let call = ScalarFunctionArgs {
        arg_fields: args.iter().map(ColumnarValue::data_type).map(field).collect(),
        args,
        number_rows: documents.len(),
        return_field,
        config_options: Arc::clone(&OPTIONS),
    };
    function.invoke_with_args(call)?.into_array(documents.len())
}

/// The functions read none of them.
static OPTIONS: std::sync::LazyLock<Arc<datafusion::common::config::ConfigOptions>> =
    std::sync::LazyLock::new(Arc::default);

fn array_length(documents: &ArrayRef, path: &[ScalarValue]) -> Result<ArrayRef> {
    let values = get(udfs::json_get_json_udf(), documents, path)?;
    let lengths = get(udfs::json_length_udf(), &values, &[])?;
    let both = values.as_string::<i32>().iter().zip(lengths.as_primitive::<UInt64Type>());
    let length = |(value, length): (Option<&str>, Option<u64>)| {
        Some(if value?.starts_with('[') { length? as i64 } else { 0 })
    };
    Ok(Arc::new(both.map(length).collect::<Int64Array>()))
}

fn at_paths(call: &Call, arguments: &[ArrayRef], result: &DataType, get: Get) -> Result<ArrayRef> {
    let documents = texts(&arguments[0])?;
    check_all(call, &documents)?;
    let documents: ArrayRef = Arc::new(documents);
    let at = |documents: &ArrayRef, path: &ScalarValue| match steps(call, path)? {
        Some(path) => Ok(cast(&get(documents, &path)?, result)?),
        None => Ok(new_null_array(result, documents.len())),
    };
    if let Some(path) = call.value(1) {
        return at(&documents, path);
    }
    let paths = unpacked(&arguments[1])?;
    let row = |row| at(&documents.slice(row, 1), &ScalarValue::try_from_array(&paths, row)?);
    joined(&(0..paths.len()).map(row).collect::<Result<Vec<_>>>()?, result)
}

/// The keys and indices that a key, an index, a JSONPath or a JSON pointer stands for.
fn steps(call: &Call, path: &ScalarValue) -> Result<Option<Vec<ScalarValue>>> {
    let text = match path.try_as_str() {
        _ if path.is_null() => return Ok(None),
        Some(Some(text)) => text,
        _ => return Ok(Some(vec![longs(&path.to_array()?)?.value(0).into()])),
    };
    if let Some(pointer) = text.strip_prefix('/') {
        // In a list, each step is a key or an index, as the value at hand needs.
        let step = |step: &str| ScalarValue::from(step.replace("~1", "/").replace("~0", "~"));
        let list = ScalarValue::new_list_nullable(
            &pointer.split('/').map(step).collect_vec(),
            &DataType::Utf8,
        );
        return Ok(Some(vec![ScalarValue::List(list)]));
    }
    match text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])) {
        None => Ok(Some(vec![text.into()])),
        Some(rest) => json_path(rest).map(Some).ok_or_else(|| {
            let rule = "be a key, or a path of keys and indices with no wildcard";
            let way_out = "write '$.a[0].b', or unnest(json_get_array(j, '$.a')) for every item";
            call.bad_row(1, rule, constant::describe(path), way_out)
        }),
    }
}

fn json_path(mut rest: &str) -> Option<Vec<ScalarValue>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        if let Some(inner) = rest.strip_prefix('[') {
            (step, rest) = inner.split_once(']')?;
            steps.push(step.strip_prefix('#').unwrap_or(step).parse::<i64>().ok()?.into());
            continue;
        }
        let key = rest.strip_prefix('.')?;
        (step, rest) = match key.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => Some(key.split_at(key.find(['.', '[']).unwrap_or(key.len())))
                .filter(|(key, _)| !["", "*", "**"].contains(key))?,
        };
        steps.push(step.into());
    }
    Some(steps)
}
