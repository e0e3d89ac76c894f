//! One of DataFusion's aggregates without its shortcuts: its frame never takes a value back out of a
//! total, it has no faster form for many groups, and it is never run backwards.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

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
    udafs()
        .find(|own| own.inner().downcast_ref::<Plain>().is_some_and(|own| *own.inner == *function))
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
        let (inner, result, schema) =
            (Arc::clone(&self.inner), call.return_field, Schema::clone(call.schema));
        let (exprs, fields) = (call.exprs.to_vec(), call.expr_fields.to_vec());
        let fresh = Box::new(move || {
            inner.accumulator(AccumulatorArgs {
                return_field: Arc::clone(&result),
                schema: &schema,
                ignore_nulls: false,
                order_bys: &[],
                is_reversed: false,
                name: "",
                is_distinct: false,
                exprs: &exprs,
                expr_fields: &fields,
            })
        });
        Ok(Box::new(States { total: fresh()?, fresh, newer: Vec::new(), older: Vec::new() }))
    }
}

/// As `Frame`, with states in place of totals.
struct States {
    fresh: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
    newer: Vec<Vec<ArrayRef>>,
    /// Of the newer rows.
    total: Box<dyn Accumulator>,
    older: Vec<Vec<ScalarValue>>,
}

impl std::fmt::Debug for States {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("States")
    }
}

impl Accumulator for States {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.push(values.to_vec());
        self.total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                let mut so_far = (self.fresh)()?;
                for batch in self.newer.drain(..).rev() {
                    for row in (0..batch[0].len()).rev() {
                        so_far.update_batch(
                            &batch.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>(),
                        )?;
                        self.older.push(so_far.state()?);
                    }
                }
                self.total = (self.fresh)()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(older) = self.older.last() else { return self.total.evaluate() };
        let mut both = (self.fresh)()?;
        for state in [older, &self.total.state()?] {
            both.merge_batch(
                &state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?,
            )?;
        }
        both.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a frame has no state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("a frame has no state")
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self.older.first().map_or(0, ScalarValue::size_of_vec)
                * (self.older.len() + self.newer.len())
    }
}
