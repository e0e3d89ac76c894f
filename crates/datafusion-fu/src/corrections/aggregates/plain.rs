//! One of DataFusion's aggregates without its shortcuts: its frame never takes a value back out of a
//! total, it has no faster form for many groups, and it is never run backwards.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use crate::udf::accumulators::{OwnedArgs, Sliding};

/// Their states are a few numbers, from which subtracting loses digits, and never loses an infinity.
/// The last two cannot subtract at all.
const MOMENTS: [&str; 8] = ["avg", "var", "stddev", "covar_", "corr", "regr_", "bit_", "bool_"];

pub(super) fn has_moments(function: &AggregateUDF) -> bool {
    MOMENTS.iter().any(|start| function.name().starts_with(start))
}

pub(super) fn udafs() -> impl Iterator<Item = AggregateUDF> {
    let own = all_default_aggregate_functions()
        .into_iter()
        .filter(|own| has_moments(own) || own.name() == "array_agg");
    own.map(|inner| Plain { name: format!("fu_plain_{}", inner.name()), inner }.into())
}

/// `None` unless `function` is one of those.
pub(super) fn of(function: &AggregateUDF) -> Option<AggregateUDF> {
    static ALL: LazyLock<Vec<AggregateUDF>> = LazyLock::new(|| udafs().collect());
    let wraps = |own: &&AggregateUDF| {
        own.inner().downcast_ref::<Plain>().is_some_and(|own| *own.inner == *function)
    };
    ALL.iter().find(wraps).cloned()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Plain {
    name: String,
    inner: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for Plain {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.inner.return_type(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.supports_null_handling_clause()
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.inner.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !has_moments(&self.inner) {
            return self.inner.create_sliding_accumulator(call);
        }
        let (inner, call) = (Arc::clone(&self.inner), OwnedArgs::new(&call));
        Sliding::boxed(move || inner.accumulator(call.borrowed()))
    }
}
