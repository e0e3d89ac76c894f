//! `fu_top_peers(n, numbering, directions, column, ...)`: as `fu_top_rows`, where rows that tie in
//! the order, which SQL calls *peers*, share a rank and can be kept together.
//!
//! A struct holds each [`Numbering`] of the row, then the columns.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, UInt64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use itertools::Itertools;

use super::columns::Columns;
use crate::common::kernels::{ByGroup, RowOrder};
use crate::udf::accumulators::{
    AggregateSpec, Bars, Candidate, Kept, ManyGroups, OneGroup, Rows, TopRows, gather, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

const CONSTANTS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Numbering {
    RowNumber,
    Rank,
    DenseRank,
}

/// In the order of the struct's fields.
pub(super) const NUMBERINGS: [(&str, Numbering); 3] = [
    ("row_number", Numbering::RowNumber),
    ("rank", Numbering::Rank),
    ("dense_rank", Numbering::DenseRank),
];

pub(super) static TOP_PEERS: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "top_peers",
        usage: "QUALIFY rank() OVER (PARTITION BY k ORDER BY ts) <= 3",
        parameters: &[Constant("n"), Constant("numbering"), Constant("directions"), Row("column")],
        counts: CONSTANTS + 1..=usize::MAX,
        doc: None,
    },
    Accumulators {
        result: |call| Ok(DataType::new_list(DataType::Struct(row_fields(call)), true)),
        state: |call| state_type(&columns(call).types()),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
)
.screened(|call| columns(call).screen(tracked(limit(call)?)));

fn columns(call: &Call) -> Columns<'_> {
    Columns { call, directions_at: CONSTANTS - 1 }
}

fn row_fields(call: &Call) -> Fields {
    let numbers = NUMBERINGS.map(|(name, _)| Field::new(name, DataType::UInt64, false));
    numbers.into_iter().chain(columns(call).fields()).collect()
}

fn limit(call: &Call) -> Result<(Numbering, usize)> {
    Ok((call.choice(1, &NUMBERINGS)?, columns(call).n()?))
}

/// The `n` of the bars. They count peers apart, which a dense rank does not.
fn tracked((numbering, n): (Numbering, usize)) -> usize {
    if numbering == Numbering::DenseRank && n > 1 { usize::MAX } else { n }
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (types, directions) = (columns(call).types(), columns(call).directions()?);
    let (limit, order) = (limit(call)?, directions.clone());
    let pick =
        move |rows: &[_], chunks: &[_], bars: &mut _| pick(limit, &order, rows, chunks, bars);
    let bars = Bars::new(tracked(limit));
    let top = TopRows::picking(Box::new(pick), bars, directions.first().copied(), types.clone());
    let fields = row_fields(call);
    let answer = move |kept: &Kept| {
        let order = RowOrder::new(kept.columns.iter().zip(directions.iter().copied()))?;
        let numbers = kept.groups().flat_map(|rows| numbered(rows, |a, b| order.compare(a, b)));
        let numbers = numbers.collect_vec();
        let column = |(_, numbering): (_, Numbering)| -> ArrayRef {
            Arc::new(UInt64Array::from_iter_values(
                numbers.iter().map(|all| all[numbering as usize]),
            ))
        };
        let columns = NUMBERINGS.map(column).into_iter().chain(kept.columns.iter().cloned());
        kept.lists(Arc::new(StructArray::try_new(fields.clone(), columns.collect(), None)?))
    };
    let rows = |arguments: &[ArrayRef]| Ok(Rows::all(arguments[CONSTANTS..].to_vec()));
    Ok(ManyGroups::new(AggregateSpec::new(rows, top, answer), &types))
}

/// Each numbering of each of one group's `rows`, which are in order.
fn numbered(
    rows: Range<usize>,
    compare: impl Fn(usize, usize) -> Ordering,
) -> impl Iterator<Item = [u64; 3]> {
    rows.scan([0; 3], move |numbers, row| {
        let [count, rank, dense] = *numbers;
        let is_peer = count > 0 && compare(row - 1, row).is_eq();
        *numbers =
            if is_peer { [count + 1, rank, dense] } else { [count + 1, count + 1, dense + 1] };
        Some(*numbers)
    })
}

/// Of `rows`, those whose `numbering` is at most `n`, by group and in order.
fn pick(
    (numbering, n): (Numbering, usize),
    directions: &[SortOptions],
    rows: &[Candidate],
    chunks: &[Vec<ArrayRef>],
    bars: &mut Bars,
) -> Result<Vec<Candidate>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let order = gather(chunks, rows, directions.len())?;
    let order = RowOrder::new(order.iter().zip(directions.iter().copied()))?;
    let compare =
        |a: &(u64, usize), b: &(u64, usize)| a.0.cmp(&b.0).then_with(|| order.compare(a.1, b.1));
    // Once this reaches `n`, a row with a greater word is out.
    let filled = if numbering == Numbering::Rank { Numbering::RowNumber } else { numbering };
    let words = rows.iter().enumerate().map(|(at, row)| (row.group as usize, (row.word, at)));
    let (mut winners, n) = (Vec::new(), n as u64);
    ByGroup::new(bars.len(), words).for_each_group(|group, words| {
        words.sort_unstable_by(compare);
        let numbers = numbered(0..words.len(), |a, b| compare(&words[a], &words[b]));
        let kept = numbers.take_while(|numbers| numbers[numbering as usize] <= n);
        for (numbers, (word, at)) in kept.zip(words.iter()) {
            winners.push(rows[*at]);
            if numbers[filled as usize] >= n && !bars.are_tracked() {
                bars.set(group, *word);
            }
        }
    });
    Ok(winners)
}
