//! Estimates of size, by which a join chooses the side to build on.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, Statistics};
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use super::Plan;

/// The share of rows that DataFusion expects of a filter of which it knows nothing.
pub(crate) const FILTERED: f64 = 0.2;

pub(crate) fn statistics_of(plan: &Plan) -> Result<Arc<Statistics>> {
    StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())
}

/// For an output that is about this `share` of `input`.
pub(crate) fn estimated(input: &Statistics, share: f64, schema: &Schema) -> Arc<Statistics> {
    let output = Statistics::new_unknown(schema)
        .with_num_rows(input.num_rows.with_estimated_selectivity(share))
        .with_total_byte_size(input.total_byte_size.with_estimated_selectivity(share));
    Arc::new(output)
}
