//! Functions of lists. Each works out which items go where, then takes them all at once.

mod by_field;
mod grouping;
mod join;
mod positions;
mod sample;

use crate::planner::registry::Registry;

pub(crate) fn add_to(registry: &mut Registry) {
    let functions = [
        &grouping::COUNT_EACH,
        &grouping::DISTINCT_BY,
        &grouping::GROUP_BY,
        &join::EQUIJOIN,
        &positions::CHUNK,
        &positions::PAIRS,
        &sample::WEIGHTED_SAMPLE,
    ];
    functions.into_iter().for_each(|function| registry.add(function));
}
