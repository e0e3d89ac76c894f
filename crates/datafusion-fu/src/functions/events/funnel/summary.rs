//! Adds up the times and counts of a funnel's steps. The medians are exact, and can spill.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident, lit,
};
use itertools::Itertools;

use super::SUMMARY;
use crate::common::kernels::{NO_ROW, longs};
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::builder::Events;
use crate::functions::events::job::{Job, KEY, Passes, ROW, Setup, TIME};
use crate::functions::events::operation::{Added, added};

const STEP: &str = "step";
const KEYS: &str = "reached";

/// Reads times and counts by step, and adds the whole count and the median time.
pub(in crate::functions::events) static STEP_MEDIANS: Job = Job {
    function: SUMMARY,
    order: |_| Ok(vec![(TIME, SortOptions { descending: false, nulls_first: true })]),
    ..Job::new("funnel_medians", MedianScan::start)
};

/// Reads the steps in order, and adds the counts of the step before and of the first.
pub(in crate::functions::events) static STEP_SHARES: Job =
    Job { function: SUMMARY, passes: Passes::Read, ..Job::new("funnel_shares", ShareScan::start) };

/// `events` is the call of [`STEP_TIMES`](super::STEP_TIMES).
pub(super) fn plan(events: Events, labels: &[&str]) -> Result<LogicalPlan> {
    let count = || Added::Of(DataType::Int64);
    let named = |columns: [Expr; 3]| {
        columns.into_iter().zip([STEP, TIME, KEYS]).map(|(own, name)| own.alias(name))
    };
    let times = events.node(vec![count(), Added::Elapsed, count()])?;
    // Each step has its row, even if the table has none.
    let no_time = lit(ScalarValue::try_from(added(1).get_type(times.schema())?)?);
    let numbers = (1..=labels.len() as i64).map(lit).collect_vec();
    let zeros = LogicalPlanBuilder::values(numbers.iter().map(|own| vec![own.clone()]).collect())?;
    let zeros = zeros.project(named([ident("column1"), no_time, lit(0_i64)]))?.build()?;
    let times = times.project(named([0, 1, 2].map(added)))?.union(zeros)?.build()?;

    let mut medians = Events::new(&STEP_MEDIANS, times);
    for (role, column) in [(KEY, STEP), (TIME, TIME), (KEYS, KEYS)] {
        medians.read(role, role, vec![ident(column)])?;
    }
    let medians = medians.node(vec![count(), Added::Time])?;
    let medians =
        medians.project([ident(STEP), added(0).alias(KEYS), added(1).alias("median_time")])?;

    let mut shares = Events::new(&STEP_SHARES, medians.build()?);
    shares.read(TIME, TIME, vec![ident(STEP)])?;
    shares.read(KEYS, KEYS, vec![ident(KEYS)])?;
    let float = |count| cast(count, DataType::Float64);
    let share = |of| float(ident(KEYS)) / float(nullif(added(of), lit(0_i64)));
    let labels = numbers.into_iter().map(Box::new).zip(labels.iter().map(|own| lit(*own).into()));
    let label = Expr::Case(Case::new(Some(ident(STEP).into()), labels.collect(), None));
    let columns = [
        ident(STEP),
        label.alias("label"),
        ident(KEYS),
        share(0).alias("of_previous"),
        share(1).alias("of_first"),
        ident("median_time"),
    ];
    shares.node(vec![count(), count()])?.project(columns)?.build()
}

/// A step's counts come before its times, so the median's rank is known when those come.
struct MedianScan {
    time: usize,
    counts: usize,
    step: Vec<usize>,
    reached: i64,
    seen: i64,
    median: u32,
}

impl MedianScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let (time, counts) = (setup.input(TIME)?.place, setup.input(KEYS)?.place);
        let step = setup.places(ROW);
        Ok(Box::new(Self { time, counts, step, reached: 0, seen: 0, median: NO_ROW }))
    }
}

impl KeyedScan for MedianScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let (times, counts) = (piece.column(self.time), longs(piece.column(self.counts))?);
        let (mut steps, mut reached, mut medians) = (Vec::new(), Vec::new(), Vec::new());
        for (rows, is_last) in piece.keys() {
            for row in rows.clone() {
                self.reached += counts.value(row);
                if times.is_valid(row) {
                    self.seen += 1;
                    if self.seen == (self.reached + 1) / 2 {
                        self.median = row as u32;
                    }
                }
            }
            if is_last {
                steps.push(rows.start as u32);
                reached.push(self.reached);
                medians.push(self.median);
                (self.reached, self.seen, self.median) = (0, 0, NO_ROW);
            }
        }
        held.keep(&mut self.median);
        let mut columns = piece.take(&self.step, &steps)?;
        columns.push(Arc::new(Int64Array::from(reached)));
        columns.extend(piece.take(&[self.time], &medians)?);
        Ok(one_batch(columns))
    }
}

struct ShareScan {
    counts: usize,
    passed: Vec<usize>,
    previous: Option<i64>,
    first: Option<i64>,
}

impl ShareScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let (counts, passed) = (setup.input(KEYS)?.place, setup.places(ROW));
        Ok(Box::new(Self { counts, passed, previous: None, first: None }))
    }
}

impl KeyedScan for ShareScan {
    fn scan(&mut self, piece: &Piece, _: &mut Held) -> Result<Output> {
        let counts = longs(piece.column(self.counts))?;
        let others =
            |count: &i64| (self.previous.replace(*count), *self.first.get_or_insert(*count));
        let (previous, first): (Vec<_>, Vec<_>) = counts.values().iter().map(others).unzip();
        let added = [Int64Array::from(previous), first.into()].map(|own| Arc::new(own) as ArrayRef);
        Ok(one_batch(piece.new_rows(&self.passed).into_iter().chain(added).collect()))
    }
}
