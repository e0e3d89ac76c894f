//! Everything but the source's files that an aggregation's state depends on.

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition};
use datafusion_fu::SessionStateBuilderExt;
use datafusion_fu::distributed::pinned_arguments;
use itertools::Itertools;

use super::rules::each_expr;
use super::{reads_source, scanned};
use crate::common::key::Key;

/// `written` is the aggregation before optimizing, whose names are the same in every run.
/// `optimized` gives the columns that it reads, so that a new one beside them changes nothing.
pub(super) fn of_plan(written: &LogicalPlan, optimized: &LogicalPlan) -> Result<Key> {
    let mut key = Key::of(written.display_indent());
    written.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::Join(join) => {
                key = key.and(format_args!("{:?} {}", join.null_equality, join.null_aware));
            }
            LogicalPlan::Unnest(unnest) => key = key.and(format_args!("{:?}", unnest.options)),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    // As text, a plan lacks parentheses, and shortens or blurs literals.
    let (mut literals, mut files) = (Vec::new(), Vec::new());
    each_expr(written, |expr| {
        key = key.and(expr.variant_name()).and(expr);
        literals.extend(expr.as_literal().cloned());
        if let Expr::ScalarFunction(call) = expr {
            files.extend(pinned_arguments(call).transpose());
        }
    });
    for file in files {
        key = key.and(file?);
    }
    for literal in literals {
        let column = literal.to_array()?;
        let batch = datafusion::arrow::array::RecordBatch::try_from_iter([("", column)])?;
        key = key.and(literal.data_type()).and(super::dimensions::sum_of_hashes(&batch)?);
    }
    // A dedup does not print whether it keeps the latest or the earliest, but its aggregate does.
    optimized.apply_with_subqueries(|node| {
        if let LogicalPlan::Aggregate(lowered) = node
            && reads_source(node)
        {
            for call in lowered.aggr_expr.iter().cloned().map(|call| call.unalias_nested().data) {
                if let Expr::AggregateFunction(call) = call {
                    key = key.and(call.params.args.iter().filter_map(Expr::as_literal).join(" "));
                }
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for (scan, table) in scanned(optimized) {
        key = key.and(table.index).and(format_args!("{:?}", table.day_column));
        // Their order is that of the window's first file, which changes as the window slides.
        for field in scan.projected_schema.fields().iter().sorted_by_key(|field| field.name()) {
            let is_stored = table.schema.file_schema().fields().find(field.name()).is_some();
            key = key.and(field.name()).and(field.data_type()).and(is_stored);
            key = table.text.as_ref().map_or(key, |text| key.and(text.reading_of(field.name())));
        }
    }
    Ok(key)
}

/// The host's own functions can change unseen, so it must vouch for them with a tag.
pub(super) fn check_functions_are_versioned(plan: &LogicalPlan, tag: Option<&str>) -> Result<()> {
    let mut foreign = BTreeSet::new();
    each_expr(plan, |expr| {
        let (name, code): (_, &dyn Any) = match expr {
            Expr::ScalarFunction(call) => (call.name(), call.func.inner().as_ref()),
            Expr::HigherOrderFunction(call) => (call.name(), call.func.inner().as_ref()),
            Expr::AggregateFunction(call) => (call.func.name(), call.func.inner().as_ref()),
            Expr::WindowFunction(call) => match &call.fun {
                WindowFunctionDefinition::AggregateUDF(f) => (f.name(), f.inner().as_ref()),
                WindowFunctionDefinition::WindowUDF(f) => (f.name(), f.inner().as_ref()),
            },
            _ => return,
        };
        if !KNOWN.contains(&code.type_id()) {
            foreign.insert(name.to_owned());
        }
    });
    if tag.is_none() && !foreign.is_empty() {
        return plan_err!(
            "incremental: state would outlive a change to the host's function {}; set \
             function_version to a tag that changes whenever it does",
            foreign.iter().join(", ")
        );
    }
    Ok(())
}

/// The types behind DataFusion's functions and ours.
static KNOWN: LazyLock<HashSet<TypeId>> = LazyLock::new(|| {
    let state = SessionStateBuilder::new_with_default_features().with_fu().build();
    let id = |code: &dyn Any| code.type_id();
    (state.scalar_functions().values().map(|f| id(f.inner().as_ref())))
        .chain(datafusion_fu_files::functions().map(|f| id(f.inner().as_ref())))
        .chain(state.higher_order_functions().values().map(|f| id(f.inner().as_ref())))
        .chain(state.aggregate_functions().values().map(|f| id(f.inner().as_ref())))
        .chain(state.window_functions().values().map(|f| id(f.inner().as_ref())))
        .collect()
});
