//! A declared aggregate function, as DataFusion sees it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, make_array, new_null_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, ExprSchemable,
    GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use itertools::Itertools;

use super::accumulators::{
    AggregateSpec, ManyGroups, OneGroup, OwnedArgs, Screen, Sliding, state_type,
};
use super::doc::FunctionKind;
use super::{Call, FunctionSpec, any_arguments, constant, distinct, identified_by_name};
use crate::common::canonical::needs_rewriting;
use crate::common::types::decoded;

#[derive(Debug)]
pub(crate) struct Types {
    pub result: DataType,
    /// The columns of the rows that a group keeps.
    pub kept: Vec<DataType>,
}

/// Gets the types of the kept columns too.
type Start = fn(Call, Vec<DataType>) -> Result<AggregateSpec>;
type MakeScreen = fn(&Call) -> Result<Option<Screen>>;
type MakeSliding = fn(&Call) -> Result<Box<dyn Accumulator>>;
type Make<A> = fn(&Call, AccumulatorArgs) -> Result<Box<A>>;

/// An aggregate's own accumulators, which get their arguments as they are encoded.
#[derive(Debug)]
pub(crate) struct Accumulators {
    pub result: fn(&Call) -> Result<DataType>,
    /// The type of a partial state.
    pub state: fn(&Call) -> DataType,
    /// For a query with no GROUP BY, and for windows.
    pub one_group: Option<Make<dyn Accumulator>>,
    pub many_groups: Option<Make<dyn GroupsAccumulator>>,
}

#[derive(Debug)]
enum Body {
    Rows(fn(&Call) -> Result<Types>, Start),
    Own(Accumulators),
}

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub spec: FunctionSpec,
    body: Body,
    is_ordered: bool,
    starts_empty: bool,
    ignores_duplicates: bool,
    screen: Option<MakeScreen>,
    sliding: Option<MakeSliding>,
}

impl Aggregate {
    /// One whose state is rows that each group keeps.
    pub const fn new(spec: FunctionSpec, types: fn(&Call) -> Result<Types>, start: Start) -> Self {
        Self::of(spec, Body::Rows(types, start))
    }

    pub const fn with_accumulators(spec: FunctionSpec, accumulators: Accumulators) -> Self {
        Self::of(spec, Body::Own(accumulators))
    }

    const fn of(spec: FunctionSpec, body: Body) -> Self {
        Self {
            spec,
            body,
            is_ordered: false,
            starts_empty: false,
            ignores_duplicates: false,
            screen: None,
            sliding: None,
        }
    }

    /// A repeated value changes nothing, so `DISTINCT` needs no work.
    pub const fn ignoring_duplicates(self) -> Self {
        Self { ignores_duplicates: true, ..self }
    }

    /// For no rows it gives 0, an empty list or an empty map, not NULL.
    pub const fn starting_empty(self) -> Self {
        Self { starts_empty: true, ..self }
    }

    /// Reads its own `ORDER BY`, whose columns follow the arguments. It needs no sorted input.
    pub const fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    /// It can tell which rows no longer matter to a group.
    pub const fn screened(self, screen: MakeScreen) -> Self {
        Self { screen: Some(screen), ..self }
    }

    /// It has a better way with a frame that slides than to merge states.
    pub const fn sliding(self, make: MakeSliding) -> Self {
        Self { sliding: Some(make), ..self }
    }

    pub fn screen_of(call: &AggregateFunctionExpr, input: &Schema) -> Result<Option<Screen>> {
        let ours = call.fun().inner().downcast_ref::<Udaf>().map(|own| own.function);
        let Some((ours, screen)) = ours.and_then(|ours| Some((ours, ours.screen?))) else {
            return Ok(None);
        };
        let arguments = call.expressions();
        let types: Vec<_> = arguments.iter().map(|own| own.data_type(input)).try_collect()?;
        let screen = screen(&ours.physical_call(&arguments, &types)?)?;
        // Kept rows hold the order in its canonical form, whose words are not those of the argument.
        let has_same_words = |own: &Screen| {
            matches!(ours.body, Body::Own(_))
                || own.order.is_none_or(|(at, _)| !needs_rewriting(&types[at]))
        };
        Ok(screen.filter(has_same_words))
    }

    pub fn udaf(&'static self) -> AggregateUDF {
        let signature = Signature::one_of(any_arguments(), Volatility::Immutable);
        let documentation = self.spec.entry(FunctionKind::Aggregate).map(|doc| doc.documentation());
        Udaf { name: self.spec.registered_name(), signature, documentation, function: self }.into()
    }

    /// Whether `function` is this one, and not a host's of the same name.
    pub fn is(&'static self, function: &AggregateUDF) -> bool {
        function.inner().downcast_ref::<Udaf>().is_some_and(|own| std::ptr::eq(own.function, self))
    }

    /// Checks `arguments` as far as they are known, for a table function that will pass them.
    pub fn check(&'static self, arguments: &[Expr], schema: &DFSchema) -> Result<()> {
        let types: Vec<_> = arguments.iter().map(|a| a.get_type(schema)).try_collect()?;
        let mut call = Call::new(&self.spec, &types)?;
        self.result(&call)?;
        if let (true, Body::Rows(types, start)) = (call.read_constants(arguments)?, &self.body) {
            start(call.clone(), types(&call)?.kept)?;
        }
        Ok(())
    }

    fn result(&self, call: &Call) -> Result<DataType> {
        match &self.body {
            Body::Rows(types, _) => Ok(types(call)?.result),
            Body::Own(own) => (own.result)(call),
        }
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

    fn call(&'static self, arguments: &AccumulatorArgs) -> Result<Call> {
        let types = arguments.expr_fields.iter().map(|f| f.data_type().clone()).collect_vec();
        let mut call = self.physical_call(arguments.exprs, &types)?;
        call.fields = arguments.expr_fields.to_vec();
        for sort in arguments.order_bys {
            call.order
                .push((decoded(&sort.expr.data_type(arguments.schema)?).clone(), sort.options));
        }
        Ok(call)
    }

    fn drops_duplicates(&self, is_distinct: bool) -> bool {
        is_distinct && !self.ignores_duplicates
    }

    fn one_group(
        &'static self,
        call: Call,
        given: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        let groups = match &self.body {
            _ if self.drops_duplicates(given.is_distinct) => self.distinct_groups(call, &given)?,
            Body::Rows(types, start) => keeping_rows(call.clone(), types(&call)?, *start)?,
            Body::Own(Accumulators { one_group: Some(make), .. }) => return make(&call, given),
            Body::Own(_) => return plan_err!("{} needs a GROUP BY", self.spec.name),
        };
        Ok(Box::new(OneGroup::new(groups)))
    }

    fn many_groups(
        &'static self,
        call: Call,
        given: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(match &self.body {
            _ if self.drops_duplicates(given.is_distinct) => self.distinct_groups(call, &given)?,
            Body::Rows(types, start) => keeping_rows(call.clone(), types(&call)?, *start)?,
            Body::Own(Accumulators { many_groups: Some(make), .. }) => return make(&call, given),
            Body::Own(_) => return plan_err!("{} takes no GROUP BY", self.spec.name),
        }))
    }

    fn distinct_groups(&'static self, call: Call, given: &AccumulatorArgs) -> Result<ManyGroups> {
        let (plain, mut owned) = (call.clone(), OwnedArgs::new(given));
        owned.is_distinct = false;
        distinct::groups(call, given, move || self.many_groups(plain.clone(), owned.borrowed()))
    }

    fn call_on(&'static self, fields: &[FieldRef]) -> Result<Call> {
        let mut call = Call::new(&self.spec, fields.iter().map(|field| field.data_type()))?;
        call.fields = fields.to_vec();
        Ok(call)
    }
}

fn keeping_rows(call: Call, types: Types, start: Start) -> Result<ManyGroups> {
    Ok(ManyGroups::new(start(call, types.kept.clone())?.on_unpacked_arguments(), &types.kept))
}

#[derive(Debug)]
struct Udaf {
    name: String,
    signature: Signature,
    documentation: Option<Documentation>,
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

    fn documentation(&self) -> Option<&Documentation> {
        self.documentation.as_ref()
    }

    fn is_nullable(&self) -> bool {
        !(self.function.starts_empty && matches!(self.function.body, Body::Own(_)))
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let fields = arguments.iter().map(|t| Field::new("", t.clone(), true).into()).collect_vec();
        self.function.result(&self.function.call_on(&fields)?)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        let result = self.function.result(&self.function.call_on(arguments)?)?;
        Ok(Field::new(&self.name, result, self.is_nullable()).into())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let mut call = self.function.call_on(arguments.input_fields)?;
        let order = arguments.ordering_fields.iter().map(|f| decoded(f.data_type()).clone());
        call.order = order.map(|data_type| (data_type, SortOptions::default())).collect();
        let state = match &self.function.body {
            _ if self.function.drops_duplicates(arguments.is_distinct) => {
                state_type(&distinct::kept_types(&call))
            }
            Body::Rows(types, _) => state_type(&types(&call)?.kept),
            Body::Own(own) => (own.state)(&call),
        };
        Ok(vec![Field::new(format!("{}[state]", arguments.name), state, true).into()])
    }

    // DataFusion answers with this where a correlated subquery has no rows.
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
        self.function.one_group(self.function.call(&arguments)?, arguments)
    }

    fn create_sliding_accumulator(&self, given: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (function, call) = (self.function, self.function.call(&given)?);
        if let Some(make) = function.sliding.filter(|_| !given.is_distinct) {
            return make(&call);
        }
        let given = OwnedArgs::new(&given);
        Sliding::boxed(move || function.one_group(call.clone(), given.borrowed()))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        !matches!(self.function.body, Body::Own(Accumulators { many_groups: None, .. }))
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        self.function.many_groups(self.function.call(&arguments)?, arguments)
    }
}
