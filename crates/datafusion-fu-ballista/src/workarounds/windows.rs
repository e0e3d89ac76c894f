//! Window functions that mean the same on arrival.
//!
//! DataFusion's encoding of a plan drops `IGNORE NULLS`, and that a function runs over reversed
//! rows, which makes a `lag` of a `lead`. Both travel in the name of a variant of the function.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::function::{
    ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, WindowAggExec, WindowUDFExpr, create_udwf_window_expr,
};

use crate::Plan;

type Window = Arc<dyn WindowExpr>;

/// Whether each is reversed, and ignores NULLs.
const VARIANTS: [(bool, bool); 3] = [(true, false), (false, true), (true, true)];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Variant {
    name: String,
    function: Arc<WindowUDF>,
    is_reversed: bool,
    ignores_nulls: bool,
}

fn variant(
    function: &Arc<WindowUDF>,
    (is_reversed, ignores_nulls): (bool, bool),
) -> Arc<WindowUDF> {
    let order = if is_reversed { " reversed" } else { "" };
    let nulls = if ignores_nulls { " ignore nulls" } else { "" };
    let name = format!("{}{order}{nulls}", function.name());
    Arc::new(Variant { name, function: Arc::clone(function), is_reversed, ignores_nulls }.into())
}

/// What a scheduler and an executor need beside `function`.
pub fn variants_of(function: &Arc<WindowUDF>) -> [Arc<WindowUDF>; 3] {
    VARIANTS.map(|flags| variant(function, flags))
}

impl WindowUDFImpl for Variant {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn expressions(&self, arguments: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.function.expressions(arguments)
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let (arguments, fields) = (call.input_exprs(), call.input_fields());
        let call =
            PartitionEvaluatorArgs::new(arguments, fields, self.is_reversed, self.ignores_nulls);
        self.function.partition_evaluator_factory(call)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(arguments)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.function.sort_options()
    }
}

fn windows(node: &Plan) -> &[Window] {
    let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(|exec| exec.window_expr());
    bounded
        .or(node.downcast_ref::<WindowAggExec>().map(|exec| exec.window_expr()))
        .unwrap_or_default()
}

// The flags and the filter are private, and show only at the end of the debug form.

/// Whether an aggregate over a window has a `FILTER`, which the encoding drops too.
pub fn has_filter(node: &Plan) -> bool {
    let is_filtered = |window: &Window| !format!("{window:?}").ends_with("filter: None }");
    windows(node)
        .iter()
        .any(|window| !window.as_any().is::<StandardWindowExpr>() && is_filtered(window))
}

fn flagged(window: &Window) -> Option<(&WindowUDFExpr, (bool, bool))> {
    let standard = window.as_any().downcast_ref::<StandardWindowExpr>()?;
    let call: &WindowUDFExpr = standard.get_standard_func_expr().as_any().downcast_ref()?;
    let shown = format!("{call:?}");
    let is_shown = |(reversed, nulls): &(bool, bool)| {
        shown.ends_with(&format!("is_reversed: {reversed}, ignore_nulls: {nulls} }}"))
    };
    Some((call, VARIANTS.into_iter().find(is_shown)?))
}

fn as_variant(window: &Window, input: &Schema) -> Result<Window> {
    let Some((call, flags)) = flagged(window) else { return Ok(Arc::clone(window)) };
    let (function, name) = (variant(call.fun(), flags), window.name().to_owned());
    let call = create_udwf_window_expr(&function, call.args(), input, name, false)?;
    let frame = Arc::clone(window.get_window_frame());
    Ok(Arc::new(StandardWindowExpr::new(call, window.partition_by(), window.order_by(), frame)))
}

pub fn with_variants(node: Plan) -> Result<Transformed<Plan>> {
    if windows(&node).iter().all(|window| flagged(window).is_none()) {
        return Ok(Transformed::no(node));
    }
    let input = Arc::clone(node.children()[0]);
    let new = windows(&node).iter().map(|window| as_variant(window, &input.schema()));
    let new = new.collect::<Result<_>>()?;
    Ok(Transformed::yes(match node.downcast_ref::<BoundedWindowAggExec>() {
        Some(old) => {
            let (order, splits) = (old.input_order_mode.clone(), !old.partition_keys().is_empty());
            Arc::new(BoundedWindowAggExec::try_new(new, input, order, splits)?)
        }
        None => {
            let splits = node
                .downcast_ref::<WindowAggExec>()
                .is_some_and(|old| !old.partition_keys().is_empty());
            Arc::new(WindowAggExec::try_new(new, input, splits)?)
        }
    }))
}
