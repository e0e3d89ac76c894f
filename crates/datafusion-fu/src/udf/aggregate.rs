//! A declared aggregate function, as DataFusion sees it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, make_array, new_null_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, Signature,
    Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::accumulators::rules::refuse_sliding;
use super::accumulators::{AggregateSpec, ManyGroups, OneGroup, state_type};
use super::{Call, FunctionSpec, any_arguments, constant, identified_by_name};
use crate::common::types::decoded;

#[derive(Debug)]
pub(crate) struct Types {
    pub result: DataType,
    /// The columns of the rows that a group keeps.
    pub kept: Vec<DataType>,
}

/// Gets the types of the kept columns too.
type Start = fn(Call, Vec<DataType>) -> Result<AggregateSpec>;

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub spec: FunctionSpec,
    types: fn(&Call) -> Result<Types>,
    start: Start,
    is_ordered: bool,
    starts_empty: bool,
}

impl Aggregate {
    pub const fn new(spec: FunctionSpec, types: fn(&Call) -> Result<Types>, start: Start) -> Self {
        Self { spec, types, start, is_ordered: false, starts_empty: false }
    }

    /// For no rows it gives 0, an empty list or an empty map, not NULL.
    pub const fn starting_empty(self) -> Self {
        Self { starts_empty: true, ..self }
    }

    /// Reads its own `ORDER BY`, whose columns follow the arguments. It needs no sorted input.
    pub const fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    pub fn udaf(&'static self) -> AggregateUDF {
        let signature = Signature::one_of(any_arguments(), Volatility::Immutable);
        Udaf { name: self.spec.registered_name(), signature, function: self }.into()
    }

    /// Checks `arguments` as far as they are known, for a table function that will pass them.
    pub fn check(&'static self, arguments: &[Expr], schema: &DFSchema) -> Result<Types> {
        let types: Vec<_> = arguments.iter().map(|a| a.get_type(schema)).try_collect()?;
        let mut call = Call::new(&self.spec, &types)?;
        let types = (self.types)(&call)?;
        if call.read_constants(arguments)? {
            (self.start)(call, types.kept.clone())?;
        }
        Ok(types)
    }

    pub fn physical_call(
        &'static self,
        arguments: &[Arc<dyn PhysicalExpr>],
        types: &[DataType],
    ) -> Result<Call> {
        let FunctionSpec { name, usage, .. } = self.spec;
        let value = |(index, argument)| {
            let read = |parameter| constant::physical(name, parameter, argument, usage);
            self.spec.constant_at(index, types.len()).map(read).transpose()
        };
        let values = arguments.iter().enumerate().map(value).try_collect()?;
        Ok(Call::new(&self.spec, types)?.with_values(values))
    }

    fn groups(&'static self, arguments: &AccumulatorArgs) -> Result<ManyGroups> {
        if arguments.is_distinct {
            return plan_err!(
                "{}: DISTINCT is not supported; aggregate over (SELECT DISTINCT ...)",
                self.spec.name
            );
        }
        let types = arguments.expr_fields.iter().map(|f| f.data_type().clone()).collect_vec();
        let mut call = self.physical_call(arguments.exprs, &types)?;
        for sort in arguments.order_bys {
            call.order
                .push((decoded(&sort.expr.data_type(arguments.schema)?).clone(), sort.options));
        }
        let kept = (self.types)(&call)?.kept;
        Ok(ManyGroups::new((self.start)(call, kept.clone())?.on_unpacked_arguments(), &kept))
    }
}

#[derive(Debug)]
struct Udaf {
    name: String,
    signature: Signature,
    function: &'static Aggregate,
}
identified_by_name!(Udaf);

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok((self.function.types)(&Call::new(&self.function.spec, arguments)?)?.result)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let types = arguments.input_fields.iter().map(|field| field.data_type());
        let mut call = Call::new(&self.function.spec, types)?;
        let order = arguments.ordering_fields.iter().map(|f| decoded(f.data_type()).clone());
        call.order = order.map(|data_type| (data_type, SortOptions::default())).collect();
        let state = state_type(&(self.function.types)(&call)?.kept);
        Ok(vec![Field::new(format!("{}[rows]", arguments.name), state, true).into()])
    }

    // Stock answers with this where a correlated subquery has no rows.
    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        // A NULL's place holds zeros, which read as 0 or as no items.
        let null = new_null_array(result, 1).into_data();
        let nulls = null.nulls().filter(|_| !self.function.starts_empty).cloned();
        ScalarValue::try_from_array(&make_array(null.into_builder().nulls(nulls).build()?), 0)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.function.is_ordered {
            true => AggregateOrderSensitivity::Beneficial,
            false => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.function.groups(&arguments)?)))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        refuse_sliding(&self.name)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.function.groups(&arguments)?))
    }
}
