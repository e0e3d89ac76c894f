//! The methods of `str`.

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::string::expr_fn as sql;
use datafusion::prelude::{cast, lit};

use super::Col;
use super::logic::Test;

impl Col<String> {
    pub fn len(self) -> Col<usize> {
        cast(sql::octet_length(self.sql()), DataType::UInt64).into()
    }

    pub fn is_empty(self) -> Col<bool> {
        Test::of(self.sql().eq(lit(""))).into()
    }

    pub fn contains(self, part: Self) -> Col<bool> {
        Test::of(sql::contains(self.sql(), part.sql())).into()
    }

    pub fn ends_with(self, part: Self) -> Col<bool> {
        Test::of(sql::ends_with(self.sql(), part.sql())).into()
    }

    /// A constant prefix is a range, which prunes, and has no `%` or `_` to escape.
    pub fn starts_with(self, part: Self) -> Col<bool> {
        let (text, part) = (self.sql(), part.sql());
        let Some(prefix) = part.as_literal().and_then(|value| value.try_as_str()?) else {
            return Test::of(sql::starts_with(text, part)).into();
        };
        let below = |end| Test::of(text.clone().lt(lit(end)));
        let below_next = after_all_with(prefix).map_or(Test::constant(true), below);
        Test::of(text.gt_eq(lit(prefix))).and(|| below_next).into()
    }

    pub fn to_lowercase(self) -> Self {
        sql::lower(self.sql()).into()
    }

    pub fn to_uppercase(self) -> Self {
        sql::upper(self.sql()).into()
    }
}

/// The least text above every one that starts with `prefix`, if there is one.
fn after_all_with(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let next = (end.pop()?..=char::MAX).nth(1)?;
    end.push(next);
    Some(end)
}
