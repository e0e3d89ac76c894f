//! `fu_top_peers(n, numbering, directions, column, ...)`: as `fu_top_rows`, where rows that tie in
//! the order, which SQL calls *peers*, share a rank and can be kept together.
//!
//! A struct holds each [`Numbering`] of the row, then the columns.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, StructArray, UInt32Array, UInt64Array, new_empty_array,
};
use datafusion::arrow::compute::{SortOptions, interleave, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, Statistics};
use itertools::Itertools;

use super::columns::Columns;
use crate::common::kernels::{ByGroup, RowOrder, gc_views, normalized_keys};
use crate::exec::matching::{Fragment, Match};
use crate::exec::{FILTERED, Plan, aggregate, estimated, statistics_of};
use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, RowBuffer, Rows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row, constant};

const CONSTANTS: usize = 3;
/// Candidates may grow by this many bytes before they are worth pruning.
const SLACK_BYTES: usize = 256 << 10;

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
);

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&TOP_PEERS], |own| aggregate::unnesting("FuDedupExec", own, config))
}

/// For where the operator does not run, since DataFusion knows nothing of an unnest's size.
pub(super) fn estimate(plan: &Plan) -> Result<Option<Arc<Statistics>>> {
    let Some(fragment) = Fragment::of(plan, &[&TOP_PEERS]) else { return Ok(None) };
    Ok(Some(estimated(&*statistics_of(fragment.groups.input())?, FILTERED, &plan.schema())))
}

fn columns(call: &Call) -> Columns<'_> {
    Columns { call, directions_at: CONSTANTS - 1 }
}

fn row_fields(call: &Call) -> Fields {
    let numbers = NUMBERINGS.map(|(name, _)| Field::new(name, DataType::UInt64, false));
    numbers.into_iter().chain(columns(call).fields()).collect()
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (types, directions) = (columns(call).types(), columns(call).directions()?);
    let top = TopPeers {
        n: constant::at_least_one(call.name(), "n", call.required(0)?)?,
        numbering: call.choice(1, &NUMBERINGS)?,
        directions: directions.clone(),
        types: types.clone(),
        bars: Vec::new(),
        candidates: Vec::new(),
        chunks: Vec::new(),
        chunk_bytes: 0,
        pruned: (0, 0),
    };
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

/// A row that may be kept, with the word of its first order column, and where its columns are.
#[derive(Debug, Clone, Copy)]
struct Candidate {
    word: u64,
    group: u32,
    chunk: u32,
    row: u32,
}

struct TopPeers {
    n: u64,
    numbering: Numbering,
    directions: Vec<SortOptions>,
    types: Vec<DataType>,
    /// For each group, the greatest word that a kept row can have.
    bars: Vec<u64>,
    candidates: Vec<Candidate>,
    chunks: Vec<Vec<ArrayRef>>,
    chunk_bytes: usize,
    /// What pruning last left, of candidates and of bytes.
    pruned: (usize, usize),
}

impl TopPeers {
    /// The first `width` columns of `rows`.
    fn gather(&self, rows: &[Candidate], width: usize) -> Result<Vec<ArrayRef>> {
        if rows.is_empty() {
            return Ok(self.types[..width].iter().map(new_empty_array).collect());
        }
        let places = rows.iter().map(|row| (row.chunk as usize, row.row as usize)).collect_vec();
        let column = |index: usize| {
            let pieces = self.chunks.iter().map(|chunk| chunk[index].as_ref()).collect_vec();
            Ok(interleave(&pieces, &places)?)
        };
        (0..width).map(column).collect()
    }

    /// The candidates whose number is at most `n`, by group and in order. It moves the bars.
    fn winners(&mut self) -> Result<Vec<Candidate>> {
        let mut rows = std::mem::take(&mut self.candidates);
        rows.retain(|row| row.word <= self.bars[row.group as usize]);
        let order = self.gather(&rows, self.directions.len())?;
        let order = RowOrder::new(order.iter().zip(self.directions.iter().copied()))?;
        let compare = |a: &(u64, usize), b: &(u64, usize)| {
            a.0.cmp(&b.0).then_with(|| order.compare(a.1, b.1))
        };
        // Once this reaches `n`, a row with a greater word is out.
        let filled = match self.numbering {
            Numbering::Rank => Numbering::RowNumber,
            own => own,
        };
        let words = rows.iter().enumerate().map(|(at, row)| (row.group as usize, (row.word, at)));
        let mut winners = Vec::new();
        ByGroup::new(self.bars.len(), words).for_each_group(|group, words| {
            words.sort_unstable_by(compare);
            let numbers = numbered(0..words.len(), |a, b| compare(&words[a], &words[b]));
            let kept = numbers.take_while(|numbers| numbers[self.numbering as usize] <= self.n);
            for (numbers, (word, at)) in kept.zip(words.iter()) {
                winners.push(rows[*at]);
                if numbers[filled as usize] >= self.n {
                    self.bars[group] = *word;
                }
            }
        });
        Ok(winners)
    }

    /// Frees everything but `rows`.
    fn keep(&mut self, mut rows: Vec<Candidate>) -> Result<()> {
        let columns = self.gather(&rows, self.types.len())?;
        (self.chunks, self.chunk_bytes) = (Vec::new(), 0);
        self.push_chunk(&columns)?;
        rows.iter_mut().zip(0..).for_each(|(old, row)| *old = Candidate { chunk: 0, row, ..*old });
        self.candidates = rows;
        self.pruned = (self.candidates.len(), self.held_bytes());
        Ok(())
    }

    fn push_chunk(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let columns: Vec<_> = columns.iter().map(gc_views).try_collect()?;
        self.chunk_bytes += columns.iter().map(Array::get_array_memory_size).sum::<usize>();
        self.chunks.push(columns);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.chunk_bytes + self.candidates.capacity() * size_of::<Candidate>()
    }
}

impl RowBuffer for TopPeers {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.bars.resize(group_count.max(self.bars.len()), u64::MAX);
        let words = normalized_keys(&columns[0], self.directions[0]);
        if self.n == 1 {
            for (word, group) in words.iter().zip(groups) {
                self.bars[*group] = self.bars[*group].min(*word);
            }
        }
        let passed = words.iter().zip(groups).positions(|(word, group)| *word <= self.bars[*group]);
        let passed = UInt32Array::from_iter_values(passed.map(|row| row as u32));
        if passed.is_empty() {
            return Ok(());
        }
        let chunk = self.chunks.len() as u32;
        self.candidates.extend(passed.values().iter().zip(0..).map(|(source, row)| {
            let (word, group) = (words[*source as usize], groups[*source as usize] as u32);
            Candidate { word, group, chunk, row }
        }));
        let copies: Vec<_> = columns.iter().map(|own| take(own, &passed, None)).try_collect()?;
        self.push_chunk(&copies)?;

        let needed = self.pruned.0.max(self.bars.len());
        let is_bloated = self.candidates.len() > 3 * needed || self.chunks.len() > needed.max(64);
        if is_bloated && self.held_bytes() > self.pruned.1 + SLACK_BYTES {
            let winners = self.winners()?;
            self.keep(winners)?;
        }
        Ok(())
    }

    fn take_first(&mut self, groups: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        self.bars.resize(groups.max(self.bars.len()), u64::MAX);
        let mut taken = self.winners()?;
        let mut rest = taken.split_off(taken.partition_point(|row| (row.group as usize) < groups));
        let mut lengths = vec![0; groups];
        taken.iter().for_each(|row| lengths[row.group as usize] += 1);
        let columns = self.gather(&taken, self.types.len())?;
        self.bars = self.bars.split_off(groups);
        rest.iter_mut().for_each(|row| row.group -= groups as u32);
        self.keep(rest)?;
        Ok((lengths, columns))
    }

    fn size(&self) -> usize {
        self.bars.capacity() * size_of::<u64>() + self.held_bytes()
    }
}
