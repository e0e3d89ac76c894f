//! The pack's own operators, which a physical rule swaps in for stock ones.
//!
//! All of them split their input by a hash of the key into buckets that fit the CPU's cache, and
//! then work on one bucket at a time. Buckets go to disk when the memory pool runs out, and one that
//! is too large to load is sorted or aggregated on disk.

mod aggregate;
mod env;
mod exec;
mod grouper;
mod meeting;
mod memory;
mod probe;
mod share;
mod sort;
mod spill;
mod split;
mod stock;
mod store;
mod unnest;
mod wrapper;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

pub(crate) use aggregate::{first_stage, whole_input_stage};
pub(crate) use env::Env;
pub(crate) use exec::{Batches, Operator, Run, SplitExec};
pub(crate) use grouper::Grouper;
pub(crate) use meeting::in_parallel;
pub(crate) use memory::Claim;
pub(crate) use probe::{Lookup, Probe, ProbeExec};
pub(crate) use sort::sorted;
pub(crate) use spill::Spill;
pub(crate) use split::{BUCKETS, Part, parts_of};
pub(crate) use stock::Plan;
pub(crate) use store::Store;
pub(crate) use unnest::unnested_input;
pub(crate) use wrapper::{statistics_of, wrap_between};

use crate::options::OPERATORS;
use crate::pack::{PACK, Pack, Place};

/// Gives our operator for a stock node, if there is one.
pub(crate) type Recognizer = fn(&Plan, &ConfigOptions) -> Result<Option<Plan>>;

pub(crate) fn add_to(pack: &mut Pack) {
    pack.operators.extend([aggregate::recognize, unnest::recognize]);
    // Before the stock rule that adds the sorts and shuffles which our operators do not need.
    pack.physical_rules.push((Place::Before("EnsureRequirements"), Arc::new(UseOperators)));
    pack.physical_rules.push((Place::Last, Arc::new(share::ShareInputs)));
}

#[derive(Debug)]
struct UseOperators;

impl PhysicalOptimizerRule for UseOperators {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !OPERATORS.is_on(config) {
            return Ok(plan);
        }
        let swap = |node: Plan| {
            if !node.boundedness().is_unbounded() {
                for recognize in &PACK.operators {
                    if let Some(ours) = recognize(&node, config)? {
                        return Ok(Transformed::yes(ours));
                    }
                }
            }
            Ok(Transformed::no(node))
        };
        plan.transform_up(swap).data()
    }

    fn name(&self) -> &str {
        crate::engine::OPERATOR_RULES[0]
    }

    fn schema_check(&self) -> bool {
        true
    }
}
