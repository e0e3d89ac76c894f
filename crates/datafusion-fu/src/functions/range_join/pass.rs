//! Finds the matches of one batch of the right side, and tests them with the join's filter.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::FilterBuilder;
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

use super::index::Search;
use super::output::{Joiner, gather};
use super::words::Words;

/// Gives the joined pairs, a batch at a time, and notes which rows match.
pub(super) struct Pass {
    joiner: Arc<Joiner>,
    pub right: RecordBatch,
    pub matched: Vec<bool>,
    turns: VecDeque<Turn>,
}

/// A row whose search is not over.
struct Turn {
    row: u32,
    search: Search,
    /// How many candidates it may try before the others have a turn.
    tries: u32,
}

impl Pass {
    /// `matched` says which rows already have a match elsewhere.
    pub fn new(joiner: Arc<Joiner>, right: RecordBatch, matched: Vec<bool>) -> Result<Self> {
        let Joiner { join, index, env, unmatched, .. } = joiner.as_ref();
        let timer = env.compute.timer();
        let keys = evaluate_expressions_to_arrays(&join.keys[1], &right)?;
        let searches = index.searches(&keys, &Words::of(&join.intervals[1], &right))?;
        let tries = if join.needs_one_match(JoinSide::Right) { 1 } else { u32::MAX };
        let turns = (0..).zip(searches).map(|(row, search)| Turn { row, search, tries });
        let mut turns: Vec<_> = turns.filter(|turn| !turn.search.is_over()).collect();
        if unmatched.is_some() {
            // In sorted input, neighbours would try the same left rows before any is removed.
            turns.sort_unstable_by_key(|turn| turn.row.reverse_bits());
        }
        drop(timer);
        Ok(Self { joiner, right, matched, turns: turns.into() })
    }

    /// Entries of the index, and right rows.
    fn candidates(&mut self) -> [Vec<u32>; 2] {
        let Joiner { index, env, join, unmatched, .. } = self.joiner.as_ref();
        let (size, one_is_enough) = (env.batch_size(), join.needs_one_match(JoinSide::Right));
        let (mut entries, mut rights) = (Vec::new(), Vec::new());
        // One turn each, since the filter may make a second one needless.
        for _ in 0..self.turns.len() {
            let room = size - entries.len();
            let Some(mut turn) = self.turns.pop_front_if(|_| room > 0) else { break };
            if one_is_enough && self.matched[turn.row as usize] {
                continue;
            }
            let found = std::iter::from_fn(|| match unmatched {
                Some(unmatched) => turn.search.next_of(unmatched),
                None => index.next(&mut turn.search),
            });
            entries.extend(found.take(room.min(turn.tries as usize)));
            rights.resize(entries.len(), turn.row);
            match turn.search.is_over() {
                true => {}
                false if join.gives_pairs() => self.turns.push_front(turn),
                false => self.turns.push_back(Turn { tries: turn.tries.saturating_mul(2), ..turn }),
            }
        }
        [entries, rights]
    }

    fn matches(&mut self) -> Result<RecordBatch> {
        let [entries, rights] = self.candidates().map(UInt32Array::from);
        let Joiner { join, left, index, left_matched, unmatched, env, .. } = self.joiner.as_ref();
        let (filter, right) = (&join.filter, &self.right);
        let lefts = entries.unary::<_, UInt32Type>(|entry| index.row(entry));
        let picks = [Some((left, &lefts)), Some((right, &rights))];
        let pairs = gather(filter.schema(), filter.column_indices(), picks, None)?;
        let passes = filter.expression().evaluate(&pairs)?.into_array(pairs.num_rows())?;
        let passes = FilterBuilder::new(passes.as_boolean()).build();
        let passing = |rows| passes.filter(rows).map(|rows| rows.as_primitive().clone());
        let (lefts, rights): (UInt32Array, UInt32Array) = (passing(&lefts)?, passing(&rights)?);

        rights.values().iter().for_each(|row| self.matched[*row as usize] = true);
        for matched in lefts.values().iter().filter_map(|row| left_matched.get(*row as usize)) {
            // A store would take the cache line from the other threads.
            if !matched.load(Ordering::Relaxed) {
                matched.store(true, Ordering::Relaxed);
            }
        }
        if let Some(unmatched) = unmatched {
            passing(&entries)?.values().iter().for_each(|entry| unmatched.remove(*entry as usize));
        }
        let picks = [Some((left, &lefts)), Some((right, &rights))];
        match join.gives_pairs() {
            true => gather(&env.schema, &join.columns, picks, None),
            false => Ok(RecordBatch::new_empty(Arc::clone(&env.schema))),
        }
    }
}

impl Iterator for Pass {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let time = self.joiner.env.compute.clone();
        let _timer = time.timer();
        (!self.turns.is_empty()).then(|| self.matches())
    }
}
