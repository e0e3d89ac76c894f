//! The list of everything that the pack offers. Each job adds its own parts.

use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::operator::Recognizer;
use crate::reference::FunctionDoc;
use crate::table_function::TableFunction;

/// Where a rule goes among the stock ones.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place {
    First,
    /// Right before the stock rule of this name, or first if the host removed that rule.
    Before(&'static str),
    /// Right after the stock rule of this name, or first if the host removed that rule.
    After(&'static str),
    Last,
}

#[derive(Debug, Default)]
pub(crate) struct Pack {
    pub scalars: Vec<Arc<ScalarUDF>>,
    pub aggregates: Vec<Arc<AggregateUDF>>,
    pub windows: Vec<Arc<WindowUDF>>,
    pub higher_order: Vec<Arc<HigherOrderUDF>>,
    pub table_functions: Vec<TableFunction>,
    pub operators: Vec<Recognizer>,
    pub rules: Vec<(Place, Arc<dyn OptimizerRule + Send + Sync>)>,
    pub physical_rules: Vec<(Place, Arc<dyn PhysicalOptimizerRule + Send + Sync>)>,
    pub expr_planners: Vec<Arc<dyn ExprPlanner>>,
    /// One entry per public function. Names that start with `fu_` are internal and have none.
    pub docs: Vec<FunctionDoc>,
}

pub(crate) static PACK: LazyLock<Pack> = LazyLock::new(|| {
    let mut pack = Pack::default();
    crate::equal::add_to(&mut pack);
    crate::table_function::add_to(&mut pack);
    crate::operator::add_to(&mut pack);
    crate::dedup::add_to(&mut pack);
    crate::sessions::add_to(&mut pack);
    crate::distinct::add_to(&mut pack);
    crate::quantile::add_to(&mut pack);
    crate::sample::add_to(&mut pack);
    crate::diff::add_to(&mut pack);
    crate::enrich::add_to(&mut pack);
    crate::lists::add_to(&mut pack);
    crate::statistics::add_to(&mut pack);
    crate::pagerank::add_to(&mut pack);
    crate::range_join::add_to(&mut pack);
    crate::text::add_to(&mut pack);
    crate::hashing::add_to(&mut pack);
    crate::geo::add_to(&mut pack);
    crate::assert::add_to(&mut pack);
    pack
});
