//! Counts, extremes, entropy and confidence intervals.

mod counts;
mod entropy;
mod extremes;
mod mode;
mod set_merge;
mod wilson;

use crate::planner::registry::Registry;

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&mode::MODE);
    let aggregates = [
        &counts::COUNT_EACH,
        &counts::COUNT_EACH_ELEMENT,
        &set_merge::MAP_SET_MERGE,
        &entropy::ENTROPY,
        &entropy::CONDITIONAL,
        &entropy::FROM_COUNTS,
        &extremes::MAX_N,
        &extremes::MIN_N,
        &extremes::ARRAY_AGG_LIMIT,
    ];
    aggregates.into_iter().for_each(|function| registry.add(function));
    registry.add(&wilson::WILSON_INTERVAL);
}
