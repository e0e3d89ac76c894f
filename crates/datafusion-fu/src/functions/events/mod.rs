//! Jobs over each key's events in time order. Each is a state machine on one operator.

pub mod asof;
mod builder;
mod calendar;
pub mod changes;
mod flags;
pub mod funnel;
pub mod gaps;
mod job;
mod marker;
mod operation;
mod operator;
pub mod retention;
pub mod sessions;
mod text_test;
mod time;

use crate::exec::keyed;
use crate::planner::registry::Registry;

/// A marker names its job by [`job::Job::id`].
static JOBS: [&job::Job; 12] = [
    &sessions::SESSIONIZE,
    &sessions::SESSIONS,
    &funnel::FUNNEL,
    &funnel::STEP_TIMES,
    &funnel::STEP_MEDIANS,
    &funnel::STEP_SHARES,
    &retention::COHORTS,
    &retention::CELLS,
    &changes::CURRENT,
    &changes::HISTORY,
    &asof::ASOF_JOIN,
    &gaps::FILL_GAPS,
];

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&marker::KEYED);
    registry.scalars.extend([flags::udf().into(), text_test::udf().into()]);
    registry.table_operators.push((keyed::NAME, operator::recognize));
    for add_to in [
        sessions::add_to,
        funnel::add_to,
        retention::add_to,
        changes::add_to,
        asof::add_to,
        gaps::add_to,
    ] {
        add_to(registry);
    }
}
