//! The accumulators of a fold: for one group, for many, and for a frame that slides.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, ToByteSlice,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use hashbrown::HashMap;

/// An associative way to combine two values.
pub(super) trait Combine<T: ArrowPrimitiveType>: Debug + Send + Sync + 'static {
    /// What gives any value back that it is combined with.
    const START: T::Native;

    /// Also whether the result has overflowed.
    fn combine(a: T::Native, b: T::Native) -> (T::Native, bool);
}

fn overflow(result: &DataType) -> DataFusionError {
    let wider = if result.is_integer() { "DECIMAL(38, 0)" } else { "DECIMAL(76, s)" };
    exec_datafusion_err!("sum: the total overflows {result}; CAST the values to {wider} or DOUBLE")
}

fn combined<T: ArrowPrimitiveType, C: Combine<T>>(
    start: T::Native,
    values: impl Iterator<Item = T::Native>,
    result: &DataType,
) -> Result<T::Native> {
    let (total, has_overflowed) = values.fold((start, false), |(total, before), value| {
        let (total, now) = C::combine(total, value);
        (total, before | now)
    });
    if has_overflowed { Err(overflow(result)) } else { Ok(total) }
}

/// Fails if a decimal has more digits than its type.
fn checked<T: ArrowPrimitiveType>(
    values: PrimitiveArray<T>,
    result: &DataType,
) -> Result<ArrayRef> {
    let values: ArrayRef = Arc::new(values.with_data_type(result.clone()));
    let fits = match result {
        DataType::Decimal32(digits, _) => {
            values.as_primitive::<Decimal32Type>().validate_decimal_precision(*digits)
        }
        DataType::Decimal64(digits, _) => {
            values.as_primitive::<Decimal64Type>().validate_decimal_precision(*digits)
        }
        DataType::Decimal128(digits, _) => {
            values.as_primitive::<Decimal128Type>().validate_decimal_precision(*digits)
        }
        _ => Ok(()),
    };
    fits.map(|()| values).map_err(|_| overflow(result))
}

fn scalar<T: ArrowPrimitiveType>(
    value: Option<T::Native>,
    result: &DataType,
) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&checked(PrimitiveArray::<T>::from_iter([value]), result)?, 0)
}

/// Where rows are neither NULL nor filtered out.
fn counted(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passes = filter.map(|filter| {
        NullBuffer::new(
            filter
                .nulls()
                .map_or_else(|| filter.values().clone(), |own| own.inner() & filter.values()),
        )
    });
    NullBuffer::union(values.nulls(), passes.as_ref()).filter(|own| own.null_count() > 0)
}

#[derive(Debug)]
pub(super) struct Folding<T: ArrowPrimitiveType, C> {
    result: DataType,
    totals: Vec<T::Native>,
    has_value: Vec<bool>,
    /// For DISTINCT, the values of the one group by their bytes.
    distinct: Option<HashMap<Box<[u8]>, T::Native>>,
    combine: PhantomData<C>,
}

impl<T: ArrowPrimitiveType, C: Combine<T>> Folding<T, C> {
    pub fn new(result: DataType, is_distinct: bool) -> Self {
        Self {
            result,
            totals: Vec::new(),
            has_value: Vec::new(),
            distinct: is_distinct.then(HashMap::new),
            combine: PhantomData,
        }
    }

    fn held(&self) -> usize {
        let distinct = self.distinct.as_ref().map_or(0, |own| {
            own.capacity() * (size_of::<Box<[u8]>>() + 3 * size_of::<T::Native>())
        });
        self.totals.capacity() * size_of::<T::Native>() + self.has_value.capacity() + distinct
    }
}

impl<T: ArrowPrimitiveType + Debug, C: Combine<T>> Accumulator for Folding<T, C> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (values, start) =
            (values[0].as_primitive::<T>(), self.totals.first().copied().unwrap_or(C::START));
        let total = match (&mut self.distinct, values.null_count()) {
            (Some(distinct), _) => {
                distinct.extend(
                    values.iter().flatten().map(|value| (value.to_byte_slice().into(), value)),
                );
                return Ok(());
            }
            (None, nulls) if nulls == values.len() => return Ok(()),
            (None, 0) => combined::<T, C>(start, values.values().iter().copied(), &self.result)?,
            (None, _) => combined::<T, C>(
                start,
                values.iter().map(|value| value.unwrap_or(C::START)),
                &self.result,
            )?,
        };
        self.totals.clear();
        self.totals.push(total);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists
                .iter()
                .flatten()
                .try_for_each(|values| Accumulator::update_batch(self, &[values])),
            None => Accumulator::update_batch(self, states),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(distinct) = &self.distinct else { return Ok(vec![Accumulator::evaluate(self)?]) };
        let values = PrimitiveArray::<T>::from_iter_values(distinct.values().copied())
            .with_data_type(self.result.clone());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = match self.distinct.as_ref().filter(|own| !own.is_empty()) {
            Some(distinct) => {
                Some(combined::<T, C>(C::START, distinct.values().copied(), &self.result)?)
            }
            None => self.totals.first().copied(),
        };
        scalar::<T>(total, &self.result)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.held()
    }
}

impl<T: ArrowPrimitiveType + Debug, C: Combine<T>> GroupsAccumulator for Folding<T, C> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.totals.resize(count, C::START);
        self.has_value.resize(count, false);
        let (totals, has_value, mut has_overflowed) =
            (&mut self.totals[..], &mut self.has_value[..], false);
        let mut add = |group: usize, value: T::Native| {
            let (total, now) = C::combine(totals[group], value);
            (totals[group], has_value[group]) = (total, true);
            has_overflowed |= now;
        };
        let own = values[0].as_primitive::<T>().values();
        match counted(&values[0], filter) {
            None => groups.iter().zip(own).for_each(|(group, value)| add(*group, *value)),
            Some(rows) => rows.valid_indices().for_each(|row| add(groups[row], own[row])),
        }
        if has_overflowed { Err(overflow(&self.result)) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        GroupsAccumulator::update_batch(self, states, groups, None, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let nulls = Some(NullBuffer::from(emit.take_needed(&mut self.has_value)))
            .filter(|own| own.null_count() > 0);
        checked(
            PrimitiveArray::<T>::new(emit.take_needed(&mut self.totals).into(), nulls),
            &self.result,
        )
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let own = PrimitiveArray::<T>::new(
            values[0].as_primitive::<T>().values().clone(),
            counted(&values[0], filter),
        );
        Ok(vec![Arc::new(own.with_data_type(self.result.clone()))])
    }

    fn size(&self) -> usize {
        self.held()
    }
}

/// A queue of two stacks, so that a value leaves the total without being taken out of it.
#[derive(Debug)]
pub(super) struct Frame<T: ArrowPrimitiveType, C> {
    result: DataType,
    /// The newer values, and their total.
    newer: (Vec<T::Native>, T::Native),
    /// For each older value, from the newest on, the total so far.
    older: Vec<T::Native>,
    combine: PhantomData<C>,
}

impl<T: ArrowPrimitiveType, C: Combine<T>> Frame<T, C> {
    pub fn new(result: DataType, _: bool) -> Self {
        Self { result, newer: (Vec::new(), C::START), older: Vec::new(), combine: PhantomData }
    }

    fn both(&self, a: T::Native, b: T::Native) -> Result<T::Native> {
        combined::<T, C>(a, std::iter::once(b), &self.result)
    }
}

impl<T: ArrowPrimitiveType + Debug, C: Combine<T>> Accumulator for Frame<T, C> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.0.extend(values[0].as_primitive::<T>().iter().flatten());
        self.newer.1 = combined::<T, C>(
            self.newer.1,
            values[0].as_primitive::<T>().iter().flatten(),
            &self.result,
        )?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                for value in
                    std::mem::replace(&mut self.newer, (Vec::new(), C::START)).0.into_iter().rev()
                {
                    self.older
                        .push(self.both(self.older.last().copied().unwrap_or(C::START), value)?);
                }
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = self.both(self.older.last().copied().unwrap_or(C::START), self.newer.1)?;
        scalar::<T>((self.older.len() + self.newer.0.len() > 0).then_some(total), &self.result)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + (self.newer.0.capacity() + self.older.capacity()) * size_of::<T::Native>()
    }
}
