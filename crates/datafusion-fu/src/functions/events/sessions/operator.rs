//! Runs the window function `sessionize`, and those beside it, on the keyed operator.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::beside;
use super::scan::SessionScan;
use super::window::{NAME, SessionWindow, gap_of};
use crate::common::canonical::needs_normalizing;
use crate::common::kernels::{gc_views, unpacked};
use crate::exec::keyed::{Held, KeyOrder, Keyed, KeyedJob, KeyedScan, Ordered, Piece, scanned};
use crate::exec::matching::{Match, calls, origin};
use crate::exec::{Batches, OperatorContext, PartitionedExec, Plan, in_batches, sorted_source};
use crate::functions::events::time::Limit;
use crate::udf::canonical;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let windows =
        bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default();
    let Some(first) = windows.iter().find(|window| is_ours(window)) else {
        return Ok(Match::NotMine);
    };
    let (keys, order, arguments) = (first.partition_by(), first.order_by(), first.expressions());
    let (time, input) = (&arguments[0], plan.children()[0]);
    let schema = input.schema();
    let time_type = time.data_type(&schema)?;
    // Where DataFusion's equality and the pack's agree.
    let is_canonical = |expr| {
        calls(origin(expr, input), &canonical::udf())
            || expr.data_type(&schema).is_ok_and(|t| !needs_normalizing(&t))
    };
    let is_key = |key| is_canonical(key) || key.data_type(&schema).is_ok_and(|t| t.is_floating());
    let is_by_time = order.first().is_some_and(|by| &by.expr == time && !by.options.descending);
    let is_shared =
        |other: &Arc<dyn WindowExpr>| other.partition_by() == keys && other.order_by() == order;
    let mut sorted_by = keys.iter().chain(order.iter().map(|by| &by.expr));
    let obstacles = [
        (keys.is_empty(), "the window has no PARTITION BY"),
        (!is_by_time, "the window is not ordered by the time first"),
        (!windows.iter().all(is_shared), "another function has a window that is nearly the same"),
        (time_type.is_null(), "the time is always NULL"),
        (sorted_by.any(is_volatile), "the key or order is volatile"),
        (!is_canonical(time), "the time is a float"),
        (!keys.iter().all(is_key), "the key holds nested floats or maps"),
    ];
    if let Some((_, reason)) = obstacles.into_iter().find(|(is_there, _)| *is_there) {
        return Ok(Match::Declined(reason));
    }
    let is_own = |window| is_ours(window) && window.expressions() == arguments;
    let job = Windows {
        gap: gap_of(&time_type, &arguments)?,
        time: Arc::clone(time),
        windows: windows.iter().map(|window| (Arc::clone(window), is_own(window))).collect(),
        keys: keys.iter().all(is_canonical).then(|| keys.to_vec()),
        input_schema: Arc::clone(&schema),
    };
    // Only other functions can tell equal times apart.
    let by = order[..if job.others().count() > 0 { order.len() } else { 1 }].to_vec();
    let order = Arc::new(KeyOrder { keys: keys.to_vec(), by });
    let operator = Keyed { job: Arc::new(job), order, required: Vec::new(), input_schema: schema };
    Ok(Match::Replaced(PartitionedExec::plan(operator, input, plan.schema(), config)))
}

fn is_ours(window: &Arc<dyn WindowExpr>) -> bool {
    beside::function_of(window.as_ref()).is_some_and(|own| own.fun().inner().is::<SessionWindow>())
}

#[derive(Debug)]
struct Windows {
    gap: Limit,
    time: Arc<dyn PhysicalExpr>,
    /// Each with whether it is the session's number, and not another function beside that.
    windows: Vec<(Arc<dyn WindowExpr>, bool)>,
    /// If `GROUP BY` tells them apart as the window does.
    keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
    input_schema: SchemaRef,
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.others().map(|window| window.name()).join(", ") {
            others if others.is_empty() => f.write_str(NAME),
            others => write!(f, "{NAME}, beside=[{others}]"),
        }
    }
}

impl KeyedJob for Windows {
    fn run(self: Arc<Self>, rows: Ordered, env: &Arc<OperatorContext>) -> Result<Batches> {
        let (width, has_others) = (self.input_schema.fields().len(), self.others().count() > 0);
        let rows = match rows {
            Ordered::Streamed(order, rows) if has_others => {
                return self.on_stock(&order, rows, env);
            }
            rows => rows,
        };
        let mut scan = SessionScan::new(NAME, self.gap, width, (0..width).collect());
        let (job, schema, step) = (Arc::clone(&self), Arc::clone(&env.schema), env.batch_size());
        let pieces = rows.pieces(has_others, env).map(move |piece| job.with_time(piece?)).boxed();
        let batches = if has_others {
            let batch = move |piece: Result<Piece>| {
                let piece = piece?;
                let numbered =
                    scan.scan(&piece, &mut Held::default())?.flatten_ok().try_collect()?;
                self.batch(numbered, &piece.bounds, &schema)
            };
            pieces.map(batch).boxed()
        } else {
            let numbered = scanned(Box::new(scan), pieces, env);
            numbered.map(move |columns| self.batch(columns?, &[], &schema)).boxed()
        };
        Ok(batches
            .map_ok(move |rows| stream::iter(in_batches(rows, step).map(Ok)))
            .try_flatten()
            .boxed())
    }

    /// The other functions would run on DataFusion's windows, which do not count their memory.
    fn streams(&self) -> bool {
        self.others().count() == 0
    }

    fn keeps_together(&self, values: &[Arc<dyn PhysicalExpr>]) -> bool {
        let is_number = |value: &Arc<dyn PhysicalExpr>| {
            let place = value.downcast_ref().map(Column::index);
            let added = place.and_then(|place| place.checked_sub(self.input_schema.fields().len()));
            added.is_some_and(|added| self.windows[added].1)
        };
        self.keys.as_ref().is_some_and(|keys| {
            keys.iter().all(|key| values.contains(key))
                && values.iter().all(|value| keys.contains(value) || is_number(value))
        })
    }
}

impl Windows {
    fn others(&self) -> impl Iterator<Item = &Arc<dyn WindowExpr>> {
        self.windows.iter().filter(|(_, is_own)| !is_own).map(|(window, _)| window)
    }

    /// `piece` with the time, which may be an expression, as one more column.
    fn with_time(&self, piece: Piece) -> Result<Piece> {
        let times = unpacked(&self.time.evaluate(&piece.rows)?.into_array(piece.rows.num_rows())?)?;
        let columns = piece.rows.columns().iter().cloned().chain([times]);
        let rows = RecordBatch::try_from_iter_with_nullable(columns.map(|own| ("", own, true)))?;
        Ok(Piece { rows, ..piece })
    }

    /// From the input's columns and the session's number. Other functions need the keys' `bounds`.
    fn batch(
        &self,
        numbered: Vec<ArrayRef>,
        bounds: &[usize],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let (passed, added) = numbered.split_at(self.input_schema.fields().len());
        let mut columns: Vec<_> = passed.iter().map(gc_views).try_collect()?;
        let rows = RecordBatch::try_new(Arc::clone(&self.input_schema), columns.clone())?;
        for (window, is_own) in &self.windows {
            columns.push(match is_own {
                true => Arc::clone(&added[0]),
                false => beside::evaluate(window.as_ref(), &rows, bounds)?,
            });
        }
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }

    /// For keys that may be too large to hold.
    fn on_stock(&self, order: &KeyOrder, rows: Batches, env: &OperatorContext) -> Result<Batches> {
        let by_key = order.keys.iter().cloned().map(PhysicalSortExpr::new_default);
        let order = LexOrdering::new(by_key.chain(order.by.iter().cloned()));
        let rows = sorted_source(Arc::clone(&self.input_schema), rows, order)?;
        let windows = self.windows.iter().map(|(window, _)| Arc::clone(window)).collect_vec();
        let plan: Plan = match windows.iter().all(|window| window.uses_bounded_memory()) {
            true => Arc::new(BoundedWindowAggExec::try_new(
                windows,
                rows,
                InputOrderMode::Sorted,
                false,
            )?),
            false => Arc::new(WindowAggExec::try_new(windows, rows, false)?),
        };
        Ok(plan.execute(0, Arc::clone(&env.context))?.boxed())
    }
}
