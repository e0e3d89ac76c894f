//! What a diff compares, and how closely.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use itertools::Itertools;

use super::rules::Rules;
use crate::common::canonical::{canonical, needs_normalizing};
use crate::common::kernels::sort_bytes;
use crate::common::types::contains;
use crate::functions::diff::values::{
    Common, Incomparable, Measure, Pairing, Tolerance, child_path, is_within,
};
use crate::udf::constant::describe;

/// Starts the name of a column that carries a key which is an expression.
pub(super) const COMPUTED_KEY: &str = "__fu_key_";

pub(super) const TOLERANCES: [(&str, Measure); 2] =
    [("tolerance", Measure::Absolute), ("relative_tolerance", Measure::Relative)];

#[derive(Debug)]
pub(super) struct Comparison {
    function: &'static str,
    /// The columns of old and of new.
    pub sides: [Fields; 2],
    /// The columns that pair rows: the key, or without one all that are compared.
    keys: Common,
    pub is_keyed: bool,
    /// The other columns that are compared.
    pub values: Common,
}

impl Comparison {
    pub fn new(
        function: &'static str,
        sides: [Fields; 2],
        key: &[String],
        Rules { ignored, folded }: &Rules,
    ) -> Result<Self> {
        let common = |keeps: &dyn Fn(&String) -> bool, ignored| {
            let [old, new] = sides.each_ref().map(|fields| {
                DataType::Struct(
                    fields.iter().filter(|field| keeps(field.name())).cloned().collect(),
                )
            });
            Common::of(&old, &new, Pairing { missing_is_null: false, ignored, folded })
        };
        let incomparable = |Incomparable { path, old, new }, remedy: &str| {
            let path = path.replace(COMPUTED_KEY, "key_");
            plan_datafusion_err!(
                "{function}: column {path:?} cannot be compared: it is {old} in old and {new} in \
                 new; cast one side in a (SELECT ...){remedy}"
            )
        };
        let keys = common(&|name| key.contains(name), &[]).map_err(|e| incomparable(e, ""))?;
        let values = common(&|name| !key.contains(name), ignored)
            .map_err(|error| incomparable(error, ", or name it in ignore"))?;
        let is_keyed = !key.is_empty();
        if !is_keyed && values.members().is_empty() {
            return plan_err!(
                "{function}: the tables need a column in common that is not ignored, got none; \
                 give their columns the same names in a (SELECT ...)"
            );
        }
        let (keys, values) = if is_keyed { (keys, values) } else { (values, keys) };
        Ok(Self { function, sides, keys, is_keyed, values })
    }

    /// Applies the argument `tolerance` or `relative_tolerance`.
    pub fn tolerate(&mut self, argument: (&str, Measure), amounts: &ScalarValue) -> Result<()> {
        let mut by_column = Vec::new();
        flatten("", amounts, &mut by_column)?;
        // The more specific name has the last word.
        by_column.sort_by_key(|(path, _)| path.len());
        by_column.iter().try_for_each(|(path, amount)| self.tolerate_at(argument, path, amount))
    }

    fn tolerate_at(
        &mut self,
        (argument, measure): (&str, Measure),
        path: &str,
        amount: &ScalarValue,
    ) -> Result<()> {
        let function = self.function;
        let invalid = |problem| {
            plan_datafusion_err!(
                "{function}: {argument} must {problem}, got {}; write 0.01, or one per column, as in \
                 {{price: 0.01{}}}",
                describe(amount),
                if measure == Measure::Absolute { ", seen: INTERVAL '1 second'" } else { "" }
            )
        };
        Tolerance::check(measure, amount).map_err(invalid)?;
        let (mut reached, mut suited) = (false, false);
        for (field, leaf, tolerance) in self.values.leaves_mut() {
            if is_within(&field, path) {
                reached = true;
                suited |= tolerance.set(leaf, measure, amount).map_err(invalid)?;
            }
        }
        if suited || path.is_empty() {
            return Ok(());
        }
        let problem = if reached && amount.data_type().is_numeric() {
            "must be on a number, and that column holds none; for a time write an interval in tolerance"
        } else if reached {
            "must be on a time, and that column holds none; for a number write a number"
        } else if self.keys.members().iter().any(|(key, _)| is_within(path, key)) {
            "cannot apply to a key; round the key in an expression instead"
        } else {
            "must be on a column that both tables have and that is not ignored; remove it"
        };
        plan_err!("{function}: {argument} {} on {path:?} {problem}", describe(amount))
    }

    pub fn schemas(&self) -> [SchemaRef; 2] {
        self.sides.clone().map(|side| Arc::new(Schema::new(side)))
    }

    pub fn key_members(&self) -> &[(String, Common)] {
        self.keys.members()
    }

    /// The keys and then the values, in a form that is the same for both sides.
    pub fn compared_columns(&self, rows: &StructArray) -> Result<Vec<ArrayRef>> {
        Ok([self.key_columns(rows)?, aligned(&self.values, rows)?].concat())
    }

    /// The columns that pair rows, in a form that is the same for both sides.
    pub fn key_columns(&self, rows: &StructArray) -> Result<Vec<ArrayRef>> {
        aligned(&self.keys, rows)
    }

    /// Bytes that sort `rows` by key, then by the compared values, then by whatever else tells them
    /// apart, so that the same rows are left over on every run.
    pub fn sort_keys(&self, rows: &StructArray) -> Result<[LargeBinaryArray; 3]> {
        let is_settled = |name: &String, data_type: &DataType| {
            let mut compared = self.keys.members().iter().chain(self.values.members());
            !data_type.is_nested()
                && compared.any(|(other, form)| other == name && !form.is_folded())
        };
        let (mut others, mut lookalikes) = (Vec::new(), Vec::new());
        for (field, column) in rows.fields().iter().zip(rows.columns()) {
            let data_type = field.data_type();
            if !is_settled(field.name(), data_type) {
                others.push(canonical(column)?);
            }
            if needs_normalizing(data_type)
                && !contains(data_type, &|t| matches!(t, DataType::Map(..)))
            {
                lookalikes.push(column.clone());
            }
        }
        others.append(&mut lookalikes);
        let count = rows.len();
        Ok([
            sort_bytes(&self.key_columns(rows)?, count)?,
            sort_bytes(&aligned(&self.values, rows)?, count)?,
            sort_bytes(&others, count)?,
        ])
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |common: &Common| common.members().iter().map(|(name, _)| name).join(", ");
        write!(f, "key=[{}], compare=[{}]", names(&self.keys), names(&self.values))
    }
}

fn aligned(common: &Common, rows: &StructArray) -> Result<Vec<ArrayRef>> {
    let rows: ArrayRef = Arc::new(rows.clone());
    Ok(common.align(&rows)?.as_struct().columns().to_vec())
}

/// `{a: 1, b: {c: 2}}` as `a` and `b.c`. A plain amount has the empty name.
pub(super) fn flatten(
    path: &str,
    amounts: &ScalarValue,
    found: &mut Vec<(String, ScalarValue)>,
) -> Result<()> {
    let ScalarValue::Struct(amounts) = amounts else {
        found.push((path.to_owned(), amounts.clone()));
        return Ok(());
    };
    for (field, amount) in amounts.fields().iter().zip(amounts.columns()) {
        let path = child_path(path, field.name());
        flatten(&path, &ScalarValue::try_from_array(amount, 0)?, found)?;
    }
    Ok(())
}
