//! `min(x)` tells the scan to skip the rows that cannot lower it, though `min(-x)` beside it needs them.

use datafusion::common::config::ConfigOptions;

pub(super) fn turn_off(options: &mut ConfigOptions) {
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
}
