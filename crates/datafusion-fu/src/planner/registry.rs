//! What the functions offer to a session. Each job adds its own parts.

use std::sync::Arc;

use datafusion::logical_expr::planner::{ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::operators::{Matcher, NODE_RULE, TABLE_RULE, UseOperators};
use super::scan::UseScan;
use super::table_function;
use super::table_function::TableFunction;
use crate::exec::{Choose, ShareInputs, WrapRule};
use crate::udf::doc::{FunctionDoc, FunctionKind};
use crate::udf::{Aggregate, Scalar, canonical};

/// Where a rule goes among DataFusion's ones.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place {
    First,
    /// Right before DataFusion's rule of this name, or first if the host removed that rule.
    Before(&'static str),
    /// Right after DataFusion's rule of this name, or first if the host removed that rule.
    After(&'static str),
    Last,
}

#[derive(Debug, Default)]
pub(crate) struct Registry {
    pub scalars: Vec<Arc<ScalarUDF>>,
    pub aggregates: Vec<Arc<AggregateUDF>>,
    pub windows: Vec<Arc<WindowUDF>>,
    pub higher_order: Vec<Arc<HigherOrderUDF>>,
    pub table_functions: Vec<TableFunction>,
    /// Each replaces an aggregation and its unnest, of whose size DataFusion knows nothing.
    pub table_operators: Vec<Matcher>,
    /// Each replaces one node.
    pub operators: Vec<Matcher>,
    pub rules: Vec<(Place, Arc<dyn OptimizerRule + Send + Sync>)>,
    pub physical_rules: Vec<(Place, Arc<dyn PhysicalOptimizerRule + Send + Sync>)>,
    /// Those that [`node_rule`](Self::node_rule) takes a GROUP BY over for.
    pub operator_aggregates: Vec<Arc<AggregateUDF>>,
    pub expr_planners: Vec<Arc<dyn ExprPlanner>>,
    pub relation_planners: Vec<Arc<dyn RelationPlanner>>,
    /// One entry per public function. Names that start with `fu_` are internal and have none.
    pub docs: Vec<FunctionDoc>,
}

impl Registry {
    /// With the functions and rules that the table functions share.
    pub fn new() -> Self {
        Self {
            scalars: vec![
                canonical::udf().into(),
                table_function::field_udf().into(),
                table_function::fields_udf().into(),
            ],
            rules: vec![
                (Place::Before("push_down_filter"), Arc::new(table_function::PIN_VOLATILE_FILTERS)),
                (Place::Last, Arc::new(table_function::LOWER_OPERATIONS)),
            ],
            ..Self::default()
        }
    }

    pub fn add(&mut self, function: impl Declared) {
        function.add_to(self);
    }

    /// Adds the rules that wrap the chosen nodes at one place, and unwrap them at another.
    pub fn wrap_between(&mut self, name: &'static str, [from, to]: [Place; 2], choose: Choose) {
        self.physical_rules.push((from, Arc::new(WrapRule::new(name, Some(choose)))));
        self.physical_rules.push((to, Arc::new(WrapRule::new(name, None))));
    }

    pub fn table_rule(&self) -> UseOperators {
        let matchers = self.table_operators.clone();
        UseOperators { name: TABLE_RULE, matchers, aggregates: None, may_broadcast: None }
    }

    pub fn node_rule(&self) -> UseOperators {
        let (matchers, aggregates) = (self.operators.clone(), self.operator_aggregates.clone());
        UseOperators {
            name: NODE_RULE,
            matchers,
            aggregates: Some(aggregates),
            may_broadcast: None,
        }
    }

    /// Once every function is in: adds the rules that put their operators in.
    pub fn with_operator_rules(mut self) -> Self {
        self.operator_aggregates = self.aggregates.clone();
        let (tables, nodes) = (Arc::new(self.table_rule()), Arc::new(self.node_rule()));
        // Before joins choose their sides by size, and before the estimates for what is left.
        self.physical_rules.insert(0, (Place::Before("join_selection"), tables));
        // Before DataFusion's rule that adds the sorts and shuffles which our operators do not
        // need.
        self.physical_rules.push((Place::Before("EnsureRequirements"), nodes));
        self.physical_rules.push((Place::Last, Arc::new(ShareInputs)));
        self.physical_rules
            .push((Place::Last, Arc::new(UseScan { scalars: self.scalars.clone() })));
        self
    }
}

pub(crate) trait Declared {
    fn add_to(self, registry: &mut Registry);
}

impl Declared for &'static Scalar {
    fn add_to(self, registry: &mut Registry) {
        registry.scalars.push(Arc::new(self.udf()));
        registry.docs.extend(self.spec.entry(FunctionKind::Scalar));
    }
}

impl Declared for &'static Aggregate {
    fn add_to(self, registry: &mut Registry) {
        registry.aggregates.push(Arc::new(self.udaf()));
        registry.docs.extend(self.spec.entry(FunctionKind::Aggregate));
    }
}
