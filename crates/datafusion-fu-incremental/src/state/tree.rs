//! Days, and blocks of 2, 4, 8... days aligned to 1970-01-01. A window is covered by few of them,
//! and a day that changes spoils one block of each size.

use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::NaiveDate;

use crate::common::key::Key;
use crate::window::parse_date;

#[derive(Debug)]
pub(crate) struct Node {
    /// The node spans `2^level` days.
    pub level: u32,
    /// The first of them that is present.
    pub first: NaiveDate,
    pub key: Key,
    /// None for a day, two for a block.
    pub children: Vec<Arc<Node>>,
}

impl Node {
    pub fn day(date: NaiveDate, key: Key) -> Arc<Self> {
        Arc::new(Self { level: 0, first: date, key, children: Vec::new() })
    }

    pub fn name(&self) -> String {
        format!("{}_{}d_{}", self.first, 1 << self.level, self.key)
    }

    /// From a name: the first day, whether it is the only one, and the key.
    pub fn parse_name(name: &str) -> Option<(NaiveDate, bool, Key)> {
        let [first, days, key] = name.split('_').collect::<Vec<_>>()[..] else { return None };
        let days: u32 = days.strip_suffix('d')?.parse().ok()?;
        Some((parse_date(first)?, days == 1, Key::parse(key)?))
    }

    /// Visits the node, and the children of each one for which `enter` says so.
    pub fn walk(self: &Arc<Self>, enter: &mut impl FnMut(&Arc<Self>) -> bool) {
        if enter(self) {
            self.children.iter().for_each(|child| child.walk(enter));
        }
    }
}

/// The largest blocks that fit in `window`, over `days` in order.
pub(crate) fn cover(window: &RangeInclusive<NaiveDate>, days: &[Arc<Node>]) -> Vec<Arc<Node>> {
    let (mut start, end) = (window.start().to_epoch_days(), window.end().to_epoch_days() + 1);
    let (mut blocks, mut days) = (Vec::new(), days);
    while start < end {
        let level = start.trailing_zeros().min((end - start).ilog2());
        let (inside, later) = split_before(days, start + (1 << level));
        blocks.extend(block(start, level, inside));
        (start, days) = (start + (1 << level), later);
    }
    blocks
}

/// Where one half has no days, the other stands for the block.
fn block(start: i32, level: u32, days: &[Arc<Node>]) -> Option<Arc<Node>> {
    if days.len() <= 1 {
        return days.first().cloned();
    }
    let middle = start + (1 << (level - 1));
    let (early, late) = split_before(days, middle);
    match (block(start, level - 1, early), block(middle, level - 1, late)) {
        (Some(early), Some(late)) => {
            let (first, key) = (early.first, early.key.and(late.key));
            Some(Arc::new(Node { level, first, key, children: vec![early, late] }))
        }
        (early, late) => early.or(late),
    }
}

fn split_before(days: &[Arc<Node>], day: i32) -> (&[Arc<Node>], &[Arc<Node>]) {
    days.split_at(days.partition_point(|node| node.first.to_epoch_days() < day))
}
