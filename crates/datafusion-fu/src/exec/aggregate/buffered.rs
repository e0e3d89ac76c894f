//! `DISTINCT` and `ORDER BY` for many groups at once, where DataFusion would make an accumulator for
//! each. The rows are kept, and in the end the plain aggregate gets them once each, or in order.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::functions_aggregate::array_agg::ArrayAgg;
use datafusion::functions_aggregate::string_agg::StringAgg;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use itertools::Itertools;

use crate::common::canonical::{needs_normalizing, order_within};
use crate::common::kernels::{as_bits, bits_type, picked, reinterpreted};
use crate::common::types::decoded;
use crate::udf::accumulators::{
    AggregateSpec, AllRows, Kept, ManyGroups, Rows, ValueCounts, state_type,
};

/// A row's place in the order and its group, and what the plain aggregate holds for it.
const WORK_BYTES: usize = 32;

/// A call with the same answers as `call` and an accumulator for many groups, if `call` lacks one
/// and can get it in this way.
pub(super) fn buffered(
    call: &AggregateFunctionExpr,
    input: &SchemaRef,
) -> Option<AggregateFunctionExpr> {
    let (is_distinct, sorts) = (call.is_distinct(), call.order_bys());
    // Other functions may give their ORDER BY a meaning of their own.
    let is_in_order = call.fun().inner().is::<ArrayAgg>() || call.fun().inner().is::<StringAgg>();
    if call.groups_accumulator_supported()
        || !if sorts.is_empty() { is_distinct } else { is_in_order }
    {
        return None;
    }
    let mut kept: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
    let mut arguments = call.expressions();
    for (index, argument) in arguments.iter_mut().enumerate() {
        if index == 0 || !argument.is::<Literal>() {
            let column = Arc::new(Column::new(&format!("c{}", kept.len()), kept.len()));
            kept.push(std::mem::replace(argument, column));
        }
    }
    let mut order = Vec::new();
    for sort in sorts {
        let index = kept.iter().position(|other| other == &sort.expr).filter(|_| is_distinct);
        let index = index.or_else(|| (!is_distinct).then_some(kept.len()))?;
        kept.extend((index == kept.len()).then(|| Arc::clone(&sort.expr)));
        // DataFusion may have turned the order round, to share a sort with another call.
        order.push((index, if call.is_reversed() { !sort.options } else { sort.options }));
    }
    let field = |(index, expr): (_, &Arc<dyn PhysicalExpr>)| {
        let data_type = decoded(&expr.data_type(input).ok()?).clone();
        let has_bits = !is_distinct || !needs_normalizing(&bits_type(&data_type));
        has_bits.then(|| Field::new(format!("c{index}"), data_type, true))
    };
    let fields: Vec<_> = kept.iter().enumerate().map(field).collect::<Option<_>>()?;
    let schema = Arc::new(Schema::new(fields));
    let plain = AggregateExprBuilder::new(Arc::new(call.fun().clone()), arguments)
        .schema(Arc::clone(&schema))
        .alias(call.name())
        .with_ignore_nulls(call.ignore_nulls())
        .build()
        .ok()?;
    if !plain.groups_accumulator_supported()
        || plain.field().data_type() != call.field().data_type()
    {
        return None;
    }
    let signature = Signature::variadic_any(Volatility::Immutable);
    let function = Buffered { plain, schema, order, is_distinct, result: call.field(), signature };
    AggregateExprBuilder::new(Arc::new(function.into()), kept)
        .schema(Arc::clone(input))
        .alias(call.name())
        .human_display(call.human_display().unwrap_or(call.name()))
        .build()
        .ok()
}

#[derive(Debug, Clone, PartialEq)]
struct Buffered {
    /// Its arguments are constants, and columns of `schema`.
    plain: AggregateFunctionExpr,
    /// Of the rows that are kept.
    schema: SchemaRef,
    order: Vec<(usize, SortOptions)>,
    is_distinct: bool,
    result: FieldRef,
    signature: Signature,
}

impl Eq for Buffered {}

impl Hash for Buffered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.result.hash(state);
    }
}

impl Buffered {
    /// DataFusion tells distinct floats apart by their bits.
    fn kept_types(&self) -> Vec<DataType> {
        let types = self.schema.fields().iter().map(|field| field.data_type());
        match self.is_distinct {
            true => ValueCounts::columns(types.map(bits_type)),
            false => types.cloned().collect(),
        }
    }

    fn answer(&self, kept: &Kept) -> Result<ArrayRef> {
        let count = kept.groups().len();
        if count == 0 {
            return Ok(new_empty_array(self.result.data_type()));
        }
        let columns = kept.columns.iter().zip(self.schema.fields());
        let columns: Vec<_> = columns
            .map(|(column, field)| reinterpreted(column, field.data_type()))
            .try_collect()?;
        let keys = self.order.iter().map(|(index, options)| (columns[*index].as_ref(), *options));
        let keys: Vec<(&dyn Array, _)> = keys.collect();
        let order = (!keys.is_empty()).then(|| order_within(&kept.offsets, &keys)).transpose()?;
        let argument = |expr: &Arc<dyn PhysicalExpr>| {
            let column = expr.downcast_ref::<Column>().map(|column| &columns[column.index()]);
            match (column, &order, expr.downcast_ref::<Literal>()) {
                (Some(column), Some(order), _) => picked(column, order.clone()),
                (Some(column), None, _) => Ok(Arc::clone(column)),
                (_, _, Some(constant)) => constant.value().to_array_of_size(columns[0].len()),
                _ => internal_err!("{expr} is neither kept nor a constant"),
            }
        };
        let arguments: Vec<_> = self.plain.expressions().iter().map(argument).try_collect()?;
        let groups = kept.groups().enumerate().flat_map(|(group, rows)| rows.map(move |_| group));
        let mut plain = self.plain.create_groups_accumulator()?;
        plain.update_batch(&arguments, &groups.collect_vec(), None, count)?;
        plain.evaluate(EmitTo::All)
    }
}

impl AggregateUDFImpl for Buffered {
    fn name(&self) -> &str {
        "fu_buffered"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_nullable(&self) -> bool {
        self.result.is_nullable()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field(&self, _: &[FieldRef]) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format!("{}[state]", call.name);
        Ok(vec![Field::new(name, state_type(&self.kept_types()), true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("a buffered aggregate needs a GROUP BY")
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let (own, types) = (self.clone(), self.kept_types());
        let answer = move |kept: &Kept| own.answer(kept);
        let spec = if self.is_distinct {
            let rows = |values: &[ArrayRef]| {
                Ok(Rows::all(ValueCounts::once(values.iter().map(as_bits).try_collect()?)))
            };
            AggregateSpec::new(rows, ValueCounts::new(types.clone())?, answer)
        } else {
            let rows = |values: &[ArrayRef]| Ok(Rows::all(values.to_vec()));
            AggregateSpec::new(rows, AllRows::new(types.clone(), WORK_BYTES), answer)
        };
        Ok(Box::new(ManyGroups::new(spec.on_unpacked_arguments(), &types)))
    }
}
