//! What a diff overlooks, and how that travels as an argument of its functions.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::scalar::ScalarStructBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};

use crate::functions::diff::tuple::names;
use crate::functions::diff::values::FOLDINGS;

/// Names of columns, nested ones as `a.b`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Rules {
    pub ignored: Vec<String>,
    /// For each of [`FOLDINGS`]. The empty name stands for all columns.
    pub folded: [Vec<String>; 3],
}

impl Rules {
    /// Each argument's name and columns.
    pub fn arguments(&mut self) -> impl Iterator<Item = (&'static str, &mut Vec<String>)> {
        [("ignore", &mut self.ignored)]
            .into_iter()
            .chain(FOLDINGS.into_iter().zip(&mut self.folded))
    }

    pub fn into_scalar(mut self) -> Result<ScalarValue> {
        let add = |all: ScalarStructBuilder, (argument, columns): (&str, &mut Vec<String>)| {
            let names: Vec<_> = columns.iter().map(|name| name.as_str().into()).collect();
            let list = ScalarValue::List(ScalarValue::new_list_nullable(&names, &DataType::Utf8));
            all.with_scalar(Field::new(argument, list.data_type(), true), list)
        };
        self.arguments().fold(ScalarStructBuilder::new(), add).build()
    }

    pub fn from_array(array: &ArrayRef) -> Result<Self> {
        let mut rules = Self::default();
        for (argument, columns) in rules.arguments() {
            match array.as_struct_opt().and_then(|all| all.column_by_name(argument)) {
                Some(list) => *columns = names(list)?,
                None => return plan_err!("the functions fu_diff_* are internal to datafusion-fu"),
            }
        }
        Ok(rules)
    }
}
