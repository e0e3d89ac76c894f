//! A filter that is pushed down a physical plan finds its columns by name, and so can land on the other
//! side's `id` of a join.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, Statistics};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use itertools::Itertools;

use super::guard::{Guard, PhysicalGuard};
use crate::exec::{Plan, WrapRule, statistics_of};

const WRAPPER: &str = "same_names";

/// No filter enters a node that has two columns of one name.
pub(super) const GUARD: PhysicalGuard = Guard("FilterPushdown", |plan, rule, config| {
    let wrapped = WrapRule::new(WRAPPER, Some(with_same_names)).optimize(plan, config)?;
    WrapRule::new(WRAPPER, None).optimize(rule.optimize(wrapped, config)?, config)
});

fn with_same_names(node: &Plan, _: &ConfigOptions) -> Result<Option<Arc<Statistics>>> {
    let has_twins = !node.schema().fields().iter().map(|field| field.name()).all_unique();
    has_twins.then(|| statistics_of(node)).transpose()
}
