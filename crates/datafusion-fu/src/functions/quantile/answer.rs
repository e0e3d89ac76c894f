//! What a call asks for, and the array that answers it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, NullBufferBuilder, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err};

use super::stored::format::Tag;
use crate::common::probability::Probability;
use crate::common::quantiles::column::Column;
use crate::common::quantiles::histogram::Estimate;

/// The form of a call's result.
#[derive(Debug, Clone)]
pub(super) struct ResultShape {
    pub function: &'static str,
    pub value_type: DataType,
    /// Whether each quantile is `{low, high}` instead of a value.
    pub is_bounds: bool,
    /// Whether `p` is a list, which makes the result one.
    pub is_list: bool,
    /// Set if the result is the sketch itself.
    pub stored_as: Option<Tag>,
}

impl ResultShape {
    pub fn result_type(&self) -> DataType {
        let one = match self.is_bounds {
            _ if self.stored_as.is_some() => DataType::LargeBinary,
            true => DataType::Struct(self.bounds_fields()),
            false => self.value_type.clone(),
        };
        if self.is_list { DataType::new_list(one, true) } else { one }
    }

    fn bounds_fields(&self) -> Fields {
        ["low", "high"].map(|name| Field::new(name, self.value_type.clone(), true)).to_vec().into()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Question {
    pub shape: ResultShape,
    pub ps: Vec<Probability>,
}

/// Builds a result, group by group.
pub(super) struct Answers<'a, S: Column> {
    question: &'a Question,
    /// The values, or the low bounds.
    keys: Vec<S::Key>,
    highs: Vec<S::Key>,
    groups: NullBufferBuilder,
}

impl<'a, S: Column> Answers<'a, S> {
    pub fn new(question: &'a Question, groups: usize) -> Self {
        let keys = Vec::with_capacity(groups * question.ps.len());
        Self { question, keys, highs: Vec::new(), groups: NullBufferBuilder::new(groups) }
    }

    #[inline]
    pub fn push(&mut self, estimate: Estimate<S::Key>) {
        if self.question.shape.is_bounds {
            self.keys.push(estimate.low);
            self.highs.push(estimate.high);
        } else {
            self.keys.push(estimate.key);
        }
    }

    /// Ends a group that got an estimate for every `p`, or for none.
    #[inline]
    pub fn end_group(&mut self, has_values: bool) {
        self.groups.append(has_values);
        if !has_values && !self.question.shape.is_list {
            self.push(Estimate::exact(S::Key::default()));
        }
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let Question { shape, ps } = self.question;
        if shape.is_list && i32::try_from(self.keys.len()).is_err() {
            return exec_err!(
                "{}: one result holds at most {} quantiles, got {}; ask for fewer in each call",
                shape.function,
                i32::MAX,
                self.keys.len()
            );
        }
        let (groups, nulls) = (self.groups.len(), self.groups.finish());
        let item_nulls = nulls.clone().filter(|_| !shape.is_list);
        let mut items = S::array(self.keys, item_nulls.clone(), &shape.value_type)?;
        if shape.is_bounds {
            let highs = S::array(self.highs, item_nulls.clone(), &shape.value_type)?;
            let bounds = vec![items, highs];
            items = Arc::new(StructArray::try_new(shape.bounds_fields(), bounds, item_nulls)?);
        }
        if !shape.is_list {
            return Ok(items);
        }
        let has_values = |group| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(group));
        let lengths = (0..groups).map(|group| if has_values(group) { ps.len() } else { 0 });
        let offsets = OffsetBuffer::from_lengths(lengths);
        let item = Field::new_list_field(items.data_type().clone(), true);
        Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, nulls)?))
    }
}
