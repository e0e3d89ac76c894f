//! What is known of a call's arguments, and the errors about them.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{
    DataFusionError, Result, ScalarValue, exec_datafusion_err, exec_err, plan_datafusion_err,
    plan_err,
};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::constant::describe;
use super::{Constant, FunctionSpec, Row, Then, constant};
use crate::common::random::seeds;
use crate::common::types::{decoded, item_of};

/// The most list items that a function makes at once, where they can far outnumber its input.
const MAX_ITEMS: usize = 50_000_000;
const MAX_BYTES: usize = 2_000_000_000;

#[derive(Debug, Clone)]
pub(crate) struct Call {
    spec: &'static FunctionSpec,
    types: Vec<DataType>,
    /// When a function runs, every [`Constant`] has its value. Before that, some may lack it.
    values: Vec<Option<ScalarValue>>,
    /// An aggregate's arguments as they are encoded.
    pub fields: Vec<FieldRef>,
    /// An aggregate's own `ORDER BY`.
    pub order: Vec<(DataType, SortOptions)>,
    pub(super) resource: Option<Resource>,
}

/// What a session has given one of its functions to work with.
pub(super) type Resource = Arc<dyn Any + Send + Sync>;

impl Call {
    pub(super) fn new<'a>(
        spec: &'static FunctionSpec,
        types: impl IntoIterator<Item = &'a DataType>,
    ) -> Result<Self> {
        let types = types.into_iter().map(|t| decoded(t).clone()).collect_vec();
        if !spec.counts.contains(&types.len()) {
            let wanted = match (*spec.counts.start(), *spec.counts.end()) {
                (least, usize::MAX) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            let (name, got, usage) = (spec.name, types.len(), spec.usage);
            return plan_err!("{name}: takes {wanted} argument(s), got {got}; write {usage}");
        }
        Ok(Self {
            spec,
            values: vec![None; types.len()],
            types,
            fields: Vec::new(),
            order: Vec::new(),
            resource: None,
        })
    }

    pub(super) fn with_values(self, values: Vec<Option<ScalarValue>>) -> Self {
        Self { values, ..self }
    }

    /// Reads the constants among `arguments`, and says whether all of them are known.
    pub(super) fn read_constants(&mut self, arguments: &[Expr]) -> Result<bool> {
        let mut all_known = true;
        for (index, argument) in arguments.iter().enumerate() {
            self.values[index] = argument.as_literal().cloned();
            if let Some(name) = self.spec.constant_at(index, arguments.len()) {
                self.values[index] =
                    constant::logical(self.name(), name, argument, self.spec.usage)?;
                all_known &= self.values[index].is_some();
            }
        }
        Ok(all_known)
    }

    pub fn name(&self) -> &'static str {
        self.spec.name
    }

    /// The arguments' types, with dictionaries unpacked.
    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    pub(super) fn is_constant(&self, index: usize) -> bool {
        self.spec.constant_at(index, self.types.len()).is_some()
    }

    #[cfg(feature = "opennlp")]
    pub fn resource<T: Any>(&self) -> Option<&T> {
        self.resource.as_deref()?.downcast_ref()
    }

    pub fn value(&self, index: usize) -> Option<&ScalarValue> {
        self.values.get(index)?.as_ref()
    }

    fn complaint(&self, index: usize, rule: &str, got: impl Display, way_out: &str) -> String {
        let (Row(argument) | Constant(argument) | Then(argument)) =
            self.spec.parameter(index, self.types.len());
        let way_out = match way_out {
            "" => &format!("write {}", self.spec.usage),
            _ => way_out,
        };
        format!("{}: {argument} must {rule}, got {got}; {way_out}", self.name())
    }

    /// The error for an argument that breaks `rule`. An empty `way_out` shows a valid call.
    pub fn misuse(
        &self,
        index: usize,
        rule: &str,
        got: impl Display,
        way_out: &str,
    ) -> DataFusionError {
        plan_datafusion_err!("{}", self.complaint(index, rule, got, way_out))
    }

    /// As [`Call::misuse`], for one row's value.
    pub fn bad_row(
        &self,
        index: usize,
        rule: &str,
        got: impl Display,
        way_out: &str,
    ) -> DataFusionError {
        exec_datafusion_err!("{}", self.complaint(index, rule, got, way_out))
    }

    /// Checks an argument's type, if it is there. A bare NULL is of any type.
    pub fn expect(&self, index: usize, what: &str, test: impl Fn(&DataType) -> bool) -> Result<()> {
        match self.types.get(index) {
            Some(got) if !got.is_null() && !test(got) => {
                let way_out = format!("cast it, or write {}", self.spec.usage);
                Err(self.misuse(index, &format!("be {what}"), got, &way_out))
            }
            _ => Ok(()),
        }
    }

    pub fn expect_number(&self, index: usize) -> Result<()> {
        self.expect(index, "a number", DataType::is_numeric)
    }

    pub fn expect_text(&self, index: usize) -> Result<()> {
        self.expect(index, "text", DataType::is_string)
    }

    /// The item type of an argument that must be a list.
    pub fn item_type(&self, index: usize) -> Result<DataType> {
        self.expect(index, "a list", |t| item_of(t).is_some())?;
        Ok(item_of(&self.types[index]).cloned().unwrap_or(DataType::Null))
    }

    /// The constant at `index` as `read` takes it, or `None` if the call has no such argument.
    pub fn constant<'a, T>(
        &'a self,
        index: usize,
        rule: &str,
        read: impl FnOnce(&'a ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.values.get(index) {
            None => Ok(None),
            Some(None) => Err(self.misuse(index, "be written out", "an expression", "")),
            Some(Some(value)) => {
                read(value).map(Some).ok_or_else(|| self.misuse(index, rule, describe(value), ""))
            }
        }
    }

    pub fn count(&self, index: usize) -> Result<Option<usize>> {
        self.constant(index, "be a whole number of at least 1", |value| {
            constant::at_least_one("", "", value).ok()?.try_into().ok()
        })
    }

    pub fn number(&self, index: usize, rule: &str, test: fn(f64) -> bool) -> Result<Option<f64>> {
        self.constant(index, rule, |value| constant::fraction(value).filter(|x| test(*x)))
    }

    /// A constant that every call has.
    pub fn required(&self, index: usize) -> Result<&ScalarValue> {
        self.value(index).ok_or_else(|| self.misuse(index, "be written out", "an expression", ""))
    }

    pub fn text(&self, index: usize) -> Result<Option<&str>> {
        self.constant(index, "be text", |value| value.try_as_str()?)
    }

    /// One of `choices` by its name in any case, or the first if the argument is absent.
    pub fn choice<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Result<T> {
        let rule = format!("be one of '{}'", choices.iter().map(|(name, _)| name).join("', '"));
        let chosen = self.constant(index, &rule, |value| {
            let text = value.try_as_str()??;
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))
        })?;
        Ok(chosen.unwrap_or(&choices[0]).1)
    }

    pub fn seed(&self, index: usize) -> Result<Option<u64>> {
        self.constant(index, "be a number or text", |value| {
            seeds(&value.to_array().ok().filter(|_| !value.is_null())?).ok()?.pop()
        })
    }

    /// The type that `run` gives, for a function whose constants decide it.
    pub fn type_of(&self, run: fn(&Self, &[ArrayRef]) -> Result<ArrayRef>) -> Result<DataType> {
        Ok(run(self, &self.types.iter().map(new_empty_array).collect_vec())?.data_type().clone())
    }

    /// As [`Call::check_items`], where the result holds `copies` of the average one of `values`.
    pub fn check_copies(
        &self,
        items: usize,
        copies: usize,
        values: &ArrayRef,
        way_out: &str,
    ) -> Result<()> {
        self.check_items(items, way_out)?;
        // Views share their text.
        let each = match values.data_type() {
            DataType::Utf8View | DataType::BinaryView => size_of::<u128>(),
            _ => values.to_data().get_slice_memory_size()? / values.len().max(1),
        };
        let bytes = copies.saturating_mul(each);
        if copies > values.len() && bytes > MAX_BYTES {
            return exec_err!(
                "{}: one batch of results holds at most {MAX_BYTES} bytes, got about {bytes}; {way_out}",
                self.name()
            );
        }
        Ok(())
    }

    /// Refuses a result of so many list items that it could exhaust memory.
    pub fn check_items(&self, items: usize, way_out: &str) -> Result<()> {
        if items > MAX_ITEMS {
            return exec_err!(
                "{}: one batch of results holds at most {MAX_ITEMS} items, got {items}; {way_out}",
                self.name()
            );
        }
        Ok(())
    }
}
