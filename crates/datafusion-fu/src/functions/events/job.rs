//! What a job declares, and what its state machine is made from.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Fields, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr};
use itertools::Itertools;

use super::time::Limit;
use crate::common::canonical::needs_rewriting;
use crate::common::types::contains;
use crate::exec::keyed::KeyedScan;
use crate::udf::{canonical, constant};

// The roles of the columns that several jobs read.
pub(super) const KEY: &str = "key";
pub(super) const TIME: &str = "time";
pub(super) const FLAGS: &str = "flags";
/// Those of the table that the result starts with.
pub(super) const ROW: &str = "row";

pub(super) const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };
pub(super) const DESCENDING: SortOptions = SortOptions { descending: true, nulls_first: false };

/// Which columns of its table a job's result starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    Nothing,
    Keys,
    /// Those that the query reads, with NULLs where the table may have none.
    ReadOrNull,
    Read,
    /// All, since each can change the result.
    All,
}

/// Roles, each with its direction.
type Order = Vec<(&'static str, SortOptions)>;

#[derive(Debug)]
pub(super) struct Job {
    pub id: &'static str,
    /// The table function that it serves.
    pub function: &'static str,
    pub passes: Passes,
    /// The roles in which a NULL keeps the row from taking part.
    pub required: &'static [&'static str],
    /// The roles that order a key's rows.
    pub order: fn(&Setup) -> Result<Order>,
    /// Whether the passed column of this name breaks the ties that are left.
    pub breaks_ties: fn(&str) -> bool,
    /// Whether a key's rows that agree on an added column come one after another.
    pub adds_runs: bool,
    pub start: fn(&Setup) -> Result<Box<dyn KeyedScan>>,
}

impl Job {
    /// One that passes the keys, and orders by the time alone.
    pub const fn new(name: &'static str, start: fn(&Setup) -> Result<Box<dyn KeyedScan>>) -> Self {
        Self {
            id: name,
            function: name,
            passes: Passes::Keys,
            required: &[],
            order: |_| Ok(vec![(TIME, ASCENDING)]),
            breaks_ties: |_| false,
            adds_runs: false,
            start,
        }
    }
}

/// A column that a job reads.
#[derive(Debug, Clone)]
pub(super) struct Input {
    pub role: String,
    /// In the rows that the state machine gets.
    pub place: usize,
    pub data_type: DataType,
}

/// One call of a job.
#[derive(Debug, Clone)]
pub(super) struct Setup {
    pub job: &'static Job,
    pub inputs: Vec<Input>,
    pub constants: Vec<(String, ScalarValue)>,
    /// The passed columns under their qualified names, then the added ones.
    pub output: Fields,
}

impl Setup {
    pub fn function(&self) -> &'static str {
        self.job.function
    }

    pub fn start(&self) -> Result<Box<dyn KeyedScan>> {
        (self.job.start)(self)
    }

    pub fn places(&self, role: &str) -> Vec<usize> {
        self.inputs.iter().filter(|input| input.role == role).map(|input| input.place).collect()
    }

    pub fn place(&self, role: &str) -> Option<usize> {
        self.places(role).first().copied()
    }

    /// The first column of a role that every call has.
    pub fn input(&self, role: &str) -> Result<&Input> {
        let input = self.inputs.iter().find(|input| input.role == role);
        input.map_or_else(|| plan_err!("{}: argument {role} is missing", self.function()), Ok)
    }

    /// The name of each passed column, and its place.
    pub fn passed(&self) -> impl Iterator<Item = (&str, usize)> {
        self.output.iter().map(|field| field.name().as_str()).zip(self.places(ROW))
    }

    pub fn required_places(&self) -> Vec<usize> {
        self.job.required.iter().flat_map(|role| self.places(role)).collect()
    }

    pub fn constant(&self, name: &str) -> Option<&ScalarValue> {
        self.constants.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    pub fn required(&self, name: &str) -> Result<&ScalarValue> {
        let missing = || plan_err!("{}: argument {name} is missing", self.function());
        self.constant(name).map_or_else(missing, Ok)
    }

    /// The field of this name in a constant that is a struct.
    pub fn field(&self, name: &str, field: &str) -> Result<Option<ScalarValue>> {
        let Some(ScalarValue::Struct(fields)) = self.constant(name) else { return Ok(None) };
        fields.column_by_name(field).map(|value| ScalarValue::try_from_array(value, 0)).transpose()
    }

    /// False if it is absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.constant(name) {
            None => Ok(false),
            Some(ScalarValue::Boolean(Some(flag))) => Ok(*flag),
            Some(other) => plan_err!(
                "{}: {name} must be true or false, got {}; write {name} => true",
                self.function(),
                constant::describe(other)
            ),
        }
    }

    /// One of `choices` by its name in any case, or the first if it is absent.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(value) = self.constant(name) else { return Ok(choices[0].1) };
        let text = value.try_as_str().flatten().unwrap_or_default();
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text)) {
            Some((_, chosen)) => Ok(*chosen),
            None => plan_err!(
                "{}: {name} must be one of '{}', got {}; write {name} => '{}'",
                self.function(),
                choices.iter().map(|(choice, _)| choice).join("', '"),
                constant::describe(value),
                choices[0].0
            ),
        }
    }

    pub fn limit(&self, name: &str) -> Result<Option<Limit>> {
        let time = &self.input(TIME)?.data_type;
        self.constant(name).map(|value| Limit::new(self.function(), name, time, value)).transpose()
    }

    /// Of a key's rows, which have this `schema`. Ties are broken as in `dedup`: by value, and last
    /// by what tells -0.0 from 0.0.
    pub fn order(&self, schema: &Schema) -> Result<Vec<PhysicalSortExpr>> {
        let column = |place: usize| -> Arc<dyn PhysicalExpr> {
            Arc::new(Column::new(schema.field(place).name(), place))
        };
        let mut order = Vec::new();
        for (role, options) in (self.job.order)(self)? {
            let places = self.places(role).into_iter();
            order.extend(places.map(|place| PhysicalSortExpr::new(column(place), options)));
        }
        let mut lookalikes = Vec::new();
        for (_, place) in self.passed().filter(|(name, _)| (self.job.breaks_ties)(name)) {
            let (mut value, data_type) = (column(place), schema.field(place).data_type());
            if contains(data_type, &DataType::is_floating)
                && !contains(data_type, &|inner| matches!(inner, DataType::Map(..)))
            {
                lookalikes.push(PhysicalSortExpr::new(column(place), ASCENDING));
            }
            if needs_rewriting(data_type) {
                let function = Arc::new(canonical::udf());
                let call =
                    ScalarFunctionExpr::try_new(function, vec![value], schema, Arc::default());
                value = Arc::new(call?);
            }
            order.push(PhysicalSortExpr::new(value, ASCENDING));
        }
        Ok(order.into_iter().chain(lookalikes).unique_by(|by| Arc::clone(&by.expr)).collect())
    }
}
