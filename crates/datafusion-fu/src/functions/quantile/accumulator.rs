//! The sketch as DataFusion's accumulators. A group's state is one binary value.

use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, LargeBinaryBuilder,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::cast;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::answer::{Answers, Question};
use super::groups::{Groups, MAX_GROUPS, MAX_LOGGED};
use super::rolling::Rolling;
use super::stored::format;
use crate::common::quantiles::column::Column;
use crate::common::quantiles::histogram::Estimate;
use crate::common::quantiles::key::Key;
use crate::common::quantiles::sketch::{Ordered, Part, Sketch};
use crate::udf::accumulators::rules::selected_rows;

/// The key of every row, and which rows count unless all do.
fn read_rows<S: Column>(
    question: &Question,
    array: &ArrayRef,
    filter: Option<&BooleanArray>,
) -> Result<(ScalarBuffer<S::Key>, Option<BooleanBuffer>)> {
    let value_type = &question.shape.value_type;
    let array = if array.data_type() == value_type { array } else { &cast(array, value_type)? };
    Ok((S::keys(array), selected_rows(array.nulls(), filter).map(NullBuffer::into_inner)))
}

fn pick<T: Copy>(items: &[T], selected: &BooleanBuffer) -> Vec<T> {
    let mut picked = Vec::with_capacity(selected.count_set_bits());
    picked.extend(selected.set_indices().map(|row| items[row]));
    picked
}

#[inline]
fn read_part<'a, S: Column>(
    question: &Question,
    state: Option<&[u8]>,
    scratch: &'a mut Vec<S::Key>,
) -> Result<Part<'a, S>> {
    Part::read(state.unwrap_or_default(), scratch).ok_or_else(|| {
        let function = question.shape.function;
        exec_datafusion_err!("{function}: a partial result is damaged; run one version everywhere")
    })
}

/// For a query with no GROUP BY, and for windows.
#[derive(Debug)]
pub(super) struct OneGroup<S: Column> {
    question: Question,
    /// Empty while `ordered` has the keys, as it does from the first read on.
    filling: Sketch<S>,
    ordered: Option<Ordered<S>>,
}

impl<S: Column> OneGroup<S> {
    pub fn boxed(question: Question) -> Box<dyn Accumulator> {
        Box::new(Self { question, filling: Sketch::default(), ordered: None })
    }

    fn resume_filling(&mut self) {
        if let Some(ordered) = self.ordered.take() {
            self.filling = ordered.into_sketch();
        }
    }
}

impl<S: Column> Accumulator for OneGroup<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (keys, selected) = read_rows::<S>(&self.question, &values[0], None)?;
        let keys = selected.map_or(keys.clone(), |selected| pick(&keys, &selected).into());
        match &mut self.ordered {
            Some(ordered) => keys.iter().for_each(|key| ordered.add(*key)),
            None => self.filling.extend(&keys),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.resume_filling();
        let mut scratch = Vec::new();
        for state in states[0].as_binary::<i64>() {
            match read_part(&self.question, state, &mut scratch)? {
                Part::Raw(keys) => self.filling.extend(keys),
                Part::Counted(histogram) => self.filling.merge(histogram),
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut bytes = Vec::new();
        let ordered =
            self.ordered.get_or_insert_with(|| Ordered::new(std::mem::take(&mut self.filling)));
        ordered.contents().write(&mut bytes);
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let ordered =
            self.ordered.get_or_insert_with(|| Ordered::new(std::mem::take(&mut self.filling)));
        if let Some(tag) = self.question.shape.stored_as {
            return Ok(ScalarValue::LargeBinary(format::write(tag, ordered.contents())));
        }
        let mut answers = Answers::<S>::new(&self.question, 1);
        let estimates = self.question.ps.iter().filter_map(|p| ordered.quantile(*p));
        let found = estimates.map(|estimate| answers.push(estimate)).count();
        answers.end_group(found > 0);
        ScalarValue::try_from_array(&answers.finish()?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + size_of_val(self.question.ps.as_slice())
            + self.filling.heap_size()
            + self.ordered.as_ref().map_or(0, Ordered::heap_size)
    }
}

/// For a frame that slides, whose answers are exact.
pub(super) struct Frame<S>(PhantomData<S>);

impl<S: Column> Frame<S> {
    pub fn boxed(question: Question) -> Box<dyn Accumulator> {
        let (question, reading) = (question.clone(), question);
        let read = move |values: &ArrayRef| {
            let (keys, selected) = read_rows::<S>(&reading, values, None)?;
            Ok(selected.map_or_else(|| keys.to_vec(), |selected| pick(&keys, &selected)))
        };
        Rolling::boxed(read, move |keys| {
            let (mut answers, count) = (Answers::<S>::new(&question, 1), keys.len() as u64);
            for p in question.ps.iter().filter(|_| count > 0) {
                answers.push(Estimate::exact(keys.at(p.rank(count) as usize - 1)));
            }
            answers.end_group(count > 0);
            answers.finish()
        })
    }
}

pub(super) struct ManyGroups<S: Column> {
    question: Question,
    groups: Groups<S>,
}

impl<S: Column> ManyGroups<S> {
    pub fn boxed(question: Question) -> Box<dyn GroupsAccumulator> {
        Box::new(Self { question, groups: Groups::default() })
    }

    fn grow_to(&mut self, groups: usize) -> Result<()> {
        if groups > MAX_GROUPS {
            return exec_err!(
                "{}: one partition holds at most {MAX_GROUPS} groups, got {groups}; raise \
                 datafusion.execution.target_partitions",
                self.question.shape.function
            );
        }
        self.groups.grow_to(groups);
        Ok(())
    }

    fn count(&self, emit_to: EmitTo) -> usize {
        match emit_to {
            EmitTo::All => self.groups.len(),
            EmitTo::First(count) => count,
        }
    }
}

impl<S: Column> GroupsAccumulator for ManyGroups<S> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        self.grow_to(total_groups)?;
        match read_rows::<S>(&self.question, &values[0], filter)? {
            (keys, None) => self.groups.add_rows(groups, &keys),
            (keys, Some(rows)) => self.groups.add_rows(&pick(groups, &rows), &pick(&keys, &rows)),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.grow_to(total)?;
        let (mut scratch, mut raw, mut bounds) = (Vec::new(), Vec::new(), vec![0]);
        for (state, &group) in states[0].as_binary::<i64>().iter().zip(groups) {
            match read_part(&self.question, state, &mut scratch)? {
                Part::Raw(keys) if keys.len() > MAX_LOGGED as usize => {
                    self.groups.extend(group, keys)
                }
                Part::Raw(keys) => raw.extend_from_slice(keys),
                Part::Counted(histogram) => self.groups.merge(group, histogram),
            }
            bounds.push(raw.len());
        }
        self.groups.add_runs(groups, &bounds, &raw);
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let count = self.count(emit_to);
        if let Some(tag) = self.question.shape.stored_as {
            let mut sketches = LargeBinaryBuilder::new();
            self.groups
                .drain(count, &mut |contents| sketches.append_option(format::write(tag, contents)));
            return Ok(Arc::new(sketches.finish()));
        }
        let mut answers = Answers::<S>::new(&self.question, count);
        self.groups.drain(count, &mut |contents| {
            let found = contents.quantiles(&self.question.ps, |estimate| answers.push(estimate));
            answers.end_group(found);
        });
        answers.finish()
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let count = self.count(emit_to);
        let (mut bytes, mut offsets) = (Vec::new(), Vec::with_capacity(count + 1));
        offsets.push(0);
        self.groups.drain(count, &mut |contents| {
            contents.write(&mut bytes);
            offsets.push(bytes.len() as i64);
        });
        // Spare capacity would count against the memory pool when the state is spilled.
        bytes.shrink_to_fit();
        let offsets = OffsetBuffer::new(offsets.into());
        Ok(vec![Arc::new(LargeBinaryArray::try_new(offsets, bytes.into(), None)?)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (keys, selected) = read_rows::<S>(&self.question, &values[0], filter)?;
        let mut bytes = Vec::new();
        Key::write(&keys, &mut bytes);
        let offsets = OffsetBuffer::from_repeated_length(size_of::<S::Key>(), keys.len());
        let nulls = selected.map(Into::into);
        Ok(vec![Arc::new(LargeBinaryArray::try_new(offsets, bytes.into(), nulls)?)])
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of_val(self.question.ps.as_slice()) + self.groups.heap_size()
    }
}
