//! The aggregate `session_count(time, gap)`. Its state is the start and end of each session.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, LargeBinaryArray,
};
use datafusion::arrow::buffer::{Buffer, OffsetBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::spans::{Span, Spans};
use crate::common::kernels::unpacked;
use crate::functions::events::time::{Limit, Tick, ticks, time_type};
use crate::udf::accumulators::rules::for_each_selected_row;
use crate::udf::{Accumulators, Aggregate, Call, Constant, Doc, FunctionSpec, Row};

pub(super) static SESSION_COUNT: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "session_count",
        usage: "session_count(ts, INTERVAL '10 minutes')",
        parameters: &[Row("time"), Constant("gap")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "session_count(ts, gap)",
            description: "Counts the sessions among times that may come in any order. NULLs are \
                skipped, and no times give 0.",
            example: "SELECT session_count(ts, 10) AS sessions FROM (VALUES (21), (0), (10)) v(ts)",
            result: "sessions\n2",
        }),
    },
    Accumulators {
        result: |call| time_type(call.name(), &call.types()[0]).map(|_| DataType::Int64),
        state: |_| DataType::LargeBinary,
        one_group: Some(|call, _| Ok(Box::new(Counter::new(call)?))),
        many_groups: Some(|call, _| Ok(Box::new(Counter::new(call)?))),
    },
)
.starting_empty()
.ignoring_duplicates();

#[derive(Debug)]
struct Counter {
    spans: Spans,
    group_count: usize,
}

impl Counter {
    fn new(call: &Call) -> Result<Self> {
        let gap = Limit::new(call.name(), "gap", &call.types()[0], call.required(1)?)?;
        Ok(Self { spans: Spans::new(gap), group_count: 0 })
    }

    fn events(
        &self,
        times: &ArrayRef,
        group_of: impl Fn(usize) -> usize,
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<Span>> {
        let times = &unpacked(times)?;
        let (ticks, mut events) =
            (ticks(SESSION_COUNT.spec.name, times)?, Vec::with_capacity(times.len()));
        for_each_selected_row(times.len(), times.logical_nulls().as_ref(), filter, |row| {
            events.push(Span { group: group_of(row), start: ticks[row], end: ticks[row] });
        });
        Ok(events)
    }

    fn add_states(&mut self, states: &dyn Array, group_of: impl Fn(usize) -> usize) {
        for (row, state) in states.as_binary::<i64>().iter().enumerate() {
            let (ticks, _) = state.unwrap_or_default().as_chunks();
            self.spans.extend(ticks.as_chunks().0.iter().map(|[start, end]| Span {
                group: group_of(row),
                start: Tick::from_le_bytes(*start),
                end: Tick::from_le_bytes(*end),
            }));
        }
    }

    fn take(&mut self, emit_to: EmitTo) -> (Vec<Span>, usize) {
        let groups = match emit_to {
            EmitTo::All => self.group_count,
            EmitTo::First(groups) => groups,
        };
        self.group_count -= groups;
        (self.spans.take_first(groups), groups)
    }
}

fn counts(spans: &[Span], groups: usize) -> Vec<i64> {
    let mut counts = vec![0; groups];
    spans.iter().for_each(|span| counts[span.group] += 1);
    counts
}

/// `spans` must be in order of group.
fn states(spans: &[Span], groups: usize) -> ArrayRef {
    let lengths = counts(spans, groups).into_iter().map(|n| n as usize * 2 * size_of::<Tick>());
    let ticks = spans.iter().flat_map(|span| [span.start.to_le(), span.end.to_le()]);
    Arc::new(LargeBinaryArray::new(
        OffsetBuffer::from_lengths(lengths),
        Buffer::from_iter(ticks),
        None,
    ))
}

impl GroupsAccumulator for Counter {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        self.spans.extend(self.events(&values[0], |row| groups[row], filter)?);
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        self.add_states(&states[0], |row| groups[row]);
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (spans, groups) = self.take(emit_to);
        Ok(Arc::new(Int64Array::from(counts(&spans, groups))))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (spans, groups) = self.take(emit_to);
        Ok(vec![states(&spans, groups)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(vec![states(&self.events(&values[0], |row| row, filter)?, values[0].len())])
    }

    fn size(&self) -> usize {
        self.spans.size()
    }
}

impl Accumulator for Counter {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.spans.extend(self.events(&values[0], |_| 0, None)?);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add_states(&states[0], |_| 0);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok((self.spans.sessions().len() as i64).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&states(self.spans.sessions(), 1), 0)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.spans.size()
    }
}
