//! Functions that follow a session's settings, as `to_timestamp` follows its time zone. A session
//! makes them anew on each `SET`, but an executor has one set of functions for all sessions.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub fn following_each_query(function: &Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match function.inner().with_updated_config(&ConfigOptions::new()) {
        Some(_) => Arc::new(Configured(Arc::clone(function)).into()),
        None => Arc::clone(function),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Configured(Arc<ScalarUDF>);

impl ScalarUDFImpl for Configured {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let configured = self.0.inner().with_updated_config(&call.config_options);
        configured.as_ref().unwrap_or(&self.0).invoke_with_args(call)
    }
}
