//! Tells a join how large a dedup is. DataFusion knows nothing of an unnest's size, and would build
//! on the other side however large that is.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, Statistics};

use super::accumulator;
use crate::exec::{Plan, first_stage, statistics_of, unnested_input};

/// As DataFusion estimates the filter on `row_number()` that a dedup stands for.
pub(super) fn of(plan: &Plan, config: &ConfigOptions) -> Result<Option<Arc<Statistics>>> {
    let Some(groups) = unnested_input(plan).and_then(|(input, ..)| first_stage(input)) else {
        return Ok(None);
    };
    if groups.aggr_expr().iter().all(|call| call.fun() != accumulator::udaf().as_ref()) {
        return Ok(None);
    }
    let rows = statistics_of(groups.input())?;
    let share = f64::from(config.optimizer.default_filter_selectivity) / 100.0;
    let statistics = Statistics::new_unknown(&plan.schema())
        .with_num_rows(rows.num_rows.with_estimated_selectivity(share))
        .with_total_byte_size(rows.total_byte_size.with_estimated_selectivity(share));
    Ok(Some(Arc::new(statistics)))
}
