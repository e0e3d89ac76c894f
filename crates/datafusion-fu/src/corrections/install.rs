//! Which corrections there are, and where each goes.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder};
use datafusion::sql::parser::Statement;

use super::walk::{self, ExprRule, NodeRule, Syntax};
use super::*;
use crate::exec::WrapRule;
use crate::planner::registry::Registry;
use crate::planner::rule::Rule;

const SYNTAX: [Syntax; 15] = [
    ignored_syntax::IN_SELECT,
    ignored_syntax::IN_EXPR,
    false_keys::SYNTAX,
    date_arithmetic::SYNTAX,
    row_comparisons::SYNTAX,
    bare_from::SYNTAX,
    named_windows::SYNTAX,
    using_names::IN_SELECT,
    using_names::IN_EXPR,
    using::SYNTAX,
    set_operations::SYNTAX,
    distinct_from::SYNTAX,
    decimal_literals::SYNTAX,
    time_units::SYNTAX,
    zones::SYNTAX,
];
/// Before DataFusion gives each operand the type of the other.
const AS_WRITTEN: [ExprRule; 12] = [
    list_length::in_items,
    map_entries::of_usual_map,
    zones::named,
    ignored_syntax::distinct_pairs,
    aggregate_orders::only_where_used,
    nth_items::check,
    shortcuts::avoided,
    date_arithmetic::in_frames,
    decimal_literals::exact,
    zones::in_session_zone,
    similar_to::as_regex,
    to_char::check,
];
const COERCED: [ExprRule; 10] = [
    subqueries::nullable,
    time_units::exact,
    zones::without_gaps,
    list_text::with_nulls,
    lossy_casts::hidden,
    overflow::checked,
    equal_keys::in_expr,
    in_lists::written_out,
    in_lists::kept_apart,
    null_structs::with_null_fields,
];
const BEFORE: &str = "fu_correct_as_written";

/// The functions that corrected plans call.
pub(crate) fn add_to(registry: &mut Registry) {
    let scalars = [
        walk::opaque(),
        walk::pinned(),
        false_orders::unknown(),
        equal_keys::udf(),
        list_text::udf(),
        null_structs::udf(),
        similar_to::udf(),
        subqueries::udf(),
        time_units::udf(),
    ];
    registry
        .scalars
        .extend(scalars.into_iter().chain(overflow::udfs()).chain(zones::udfs()).map(Arc::new));
    aggregates::add_to(registry);
}

/// Whether `state` has the corrections of plans.
pub fn are_on(state: &SessionState) -> bool {
    state.analyzer().rules.iter().any(|rule| rule.name() == BEFORE)
}

/// Does what [`register`](super::register) does, while a session is being built. Call it last.
pub fn with_corrections(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let analyzer = &mut builder.analyzer().get_or_insert_default().rules;
    if analyzer.iter().any(|rule| rule.name() == BEFORE) {
        return builder;
    }
    analyzer.insert(0, Arc::new(Pass(BEFORE, as_written)));
    let coercion = analyzer.iter().position(|rule| rule.name() == "type_coercion");
    analyzer.insert(
        coercion.map_or(analyzer.len(), |at| at + 1),
        Arc::new(Pass("fu_correct_coerced", coerced)),
    );

    let logical = &mut builder.optimizer().get_or_insert_default().rules;
    leaf_pushdown::GUARDS
        .iter()
        .chain(&join_keys::GUARDS)
        .chain(&joined_keys::GUARDS)
        .chain([&constant_filters::GUARD, &distinct_aliases::GUARD])
        .for_each(|guard| guard.put_on(logical));
    logical.push(Arc::new(Rule("fu_correct_offsets", Some(ApplyOrder::TopDown), |node, _| {
        offsets::lowered(node)
    })));
    // Last, since DataFusion's own rules know its aggregates by their names.
    logical.push(Arc::new(Rule("fu_correct_aggregates", Some(ApplyOrder::BottomUp), |node, _| {
        aggregates::replace(node)
    })));

    let physical = &mut builder.physical_optimizers().get_or_insert_default().rules;
    [cast_statistics::GUARD, false_orders::GUARD, same_names::GUARD, join_filters::GUARD]
        .iter()
        .chain([&lambdas::GUARD])
        .for_each(|guard| guard.put_on(physical));
    // The first keeps only the groups under a LIMIT, even for a window over them (apache/datafusion#25066).
    // The second reads too few rows ahead for one window over another.
    physical.retain(|rule| !["LimitAggregation", "LimitPushPastWindows"].contains(&rule.name()));
    let pushdown = physical.iter().position(|rule| rule.name() == "FilterPushdown").unwrap_or(0);
    physical.insert(pushdown, Arc::new(WrapRule::new("draws", Some(volatile_calls::barrier))));
    physical.push(Arc::new(WrapRule::new("draws", None)));

    let options = builder.config().get_or_insert_default().options_mut();
    // The two planners differ on whether `x IS TRUE` can be NULL (apache/datafusion#24096).
    options.execution.skip_physical_aggregate_schema_check = true;
    aggregate_filters::turn_off(options);
    // Otherwise a LIMIT over a sorted view takes any rows.
    options.sql_parser.enable_subquery_sort_elimination = false;
    builder.expr_planners().get_or_insert_default().splice(
        0..0,
        [
            Arc::new(ambiguous_names::Planner) as _,
            Arc::new(date_arithmetic::Planner) as _,
            Arc::new(nth_items::Planner) as _,
            Arc::new(overflow::Planner) as _,
        ],
    );
    builder.relation_planners().get_or_insert_default().splice(
        0..0,
        [
            Arc::new(joined_keys::Planner) as _,
            Arc::new(table_sample::Planner) as _,
            Arc::new(using::Planner) as _,
        ],
    );
    builder
}

/// Makes `statement` ready to be planned by `state`, which is a copy of the session's for that
/// alone. It does nothing unless the corrections [are on](are_on).
pub fn prepare(state: &mut SessionState, statement: &mut Statement) -> Result<()> {
    if !are_on(state) {
        return Ok(());
    }
    zones::default_to_utc(state)?;
    walk::syntax(statement, &SYNTAX)
}

/// For an aggregation that does not pass through the optimizer, what that would correct in it.
pub fn correct_aggregates(aggregation: LogicalPlan) -> Result<LogicalPlan> {
    aggregates::replace(aggregation).data()
}

#[derive(Debug)]
struct Pass(&'static str, fn(LogicalPlan, &ConfigOptions) -> Result<LogicalPlan>);

impl AnalyzerRule for Pass {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        self.1(plan, config)
    }
}

fn as_written(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let plan = volatile_ctes::shared(plan)?;
    let nodes: [NodeRule; 5] = [
        using::forgotten,
        crate::planner::hint::removed,
        false_keys::forgotten,
        volatile_calls::computed_once,
        constant_filters::kept_above,
    ];
    walk::plan(plan, config, &AS_WRITTEN, &nodes).data()
}

fn coerced(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let nodes: [NodeRule; 2] = [set_operations::with_copies_numbered, subqueries::as_joins];
    let plan = match walk::plan(plan, config, &[], &nodes)? {
        Transformed { data, transformed: true, .. } => TypeCoercion::new().analyze(data, config)?,
        plan => plan.data,
    };
    walk::plan(plan, config, &COERCED, &[equal_keys::in_node]).data()
}
