//! `fu_to_json` and `fu_as_json`, behind the SQL dialect's `to_json` and its arrows.

use std::sync::Arc;

use datafusion::arrow::array::{Array, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::{cell, is_text};

pub(crate) fn functions() -> [Arc<ScalarUDF>; 2] {
    let signature = || Signature::any(1, Volatility::Immutable);
    [false, true].map(|keeps_text| Arc::new(ToJson { keeps_text, signature: signature() }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToJson {
    /// Whether text is taken to be JSON already.
    keeps_text: bool,
    signature: Signature,
}

impl ScalarUDFImpl for ToJson {
    fn name(&self) -> &str {
        if self.keeps_text { "fu_as_json" } else { "fu_to_json" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(if self.keeps_text && is_text(&types[0]) {
            types[0].clone()
        } else {
            DataType::Utf8View
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args.swap_remove(0);
        if self.keeps_text && is_text(&values.data_type()) {
            return Ok(values);
        }
        let values = values.into_array(call.number_rows)?;
        let (write, nulls) = (cell::json(&values)?, values.logical_nulls());
        let (mut all, mut text) = (StringViewBuilder::with_capacity(values.len()), String::new());
        for row in 0..values.len() {
            text.clear();
            write(row, &mut text)?;
            all.append_option(nulls.as_ref().is_none_or(|own| own.is_valid(row)).then_some(&text));
        }
        Ok(ColumnarValue::Array(Arc::new(all.finish())))
    }
}
