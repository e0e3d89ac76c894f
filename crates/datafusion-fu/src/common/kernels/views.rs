//! Frees the text that string views keep alive.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;

use super::warm_text;
use crate::common::types::contains;

/// `array` with its views, at any depth, pointing into buffers of their own.
///
/// After `take` or `slice`, one surviving view holds on to a whole page of the input.
pub(crate) fn gc_views(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let is_view = |t: &DataType| matches!(t, DataType::Utf8View | DataType::BinaryView);
    Ok(match array.data_type() {
        DataType::Utf8View => {
            warm_text(array);
            Arc::new(array.as_string_view().gc())
        }
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if contains(nested, &is_view) => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| gc_views(&make_array(child.clone())).map(|child| child.to_data()));
            let children = children.collect::<Result<_, _>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}
