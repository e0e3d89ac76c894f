//! Session windows with no global sort: each bucket is grouped, and each key sorted on its own.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::beside;
use super::gap::Gap;
use super::sessionizer::Output;
use super::sorted::SortedEvents;
use super::window::{NAME, SessionWindow};
use crate::common::canonical::{canonical, needs_normalizing};
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{
    ByGroup, RowOrder, as_bits, gc_views, normalized_keys, words_are_exact,
};
use crate::exec::matching::{Match, calls, origin};
use crate::exec::{
    Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan, Store,
    in_batches, parts_of, sorted, sorted_source,
};
use crate::udf::{canonical, constant};

pub(super) const OPERATOR: &str = "FuSessionExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let windows =
        bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default();
    let Some(first) = windows.iter().find(|window| output_of(window).is_some()) else {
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
    let gap = constant::physical(NAME, "gap", &arguments[1], "sessionize(ts, '10m')")?;
    let output = |window| output_of(window).filter(|_| window.expressions() == arguments);
    let operator = SessionOperator {
        gap: Gap::new(NAME, &time_type, &gap)?,
        written_gap: Arc::clone(&arguments[1]),
        windows: windows.to_vec(),
        outputs: windows.iter().map(output).collect(),
        keys: keys.to_vec(),
        are_keys_canonical: keys.iter().all(is_canonical),
        order: order.to_vec(),
        input_schema: schema,
    };
    Ok(Match::Replaced(PartitionedExec::plan(operator, input, plan.schema(), config)))
}

fn output_of(window: &Arc<dyn WindowExpr>) -> Option<Output> {
    let function = beside::function_of(window.as_ref())?.fun().inner();
    Some(function.downcast_ref::<SessionWindow>()?.output)
}

#[derive(Debug)]
struct SessionOperator {
    gap: Gap,
    written_gap: Arc<dyn PhysicalExpr>,
    windows: Vec<Arc<dyn WindowExpr>>,
    /// For each window, or `None` for another function beside ours.
    outputs: Vec<Option<Output>>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    are_keys_canonical: bool,
    /// The time, then what breaks its ties.
    order: Vec<PhysicalSortExpr>,
    input_schema: SchemaRef,
}

impl fmt::Display for SessionOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, time) = (self.keys.iter().join(", "), &self.order[0].expr);
        write!(f, "key=[{keys}], time={time}, gap={}", self.written_gap)?;
        match self.others().map(|window| window.name()).join(", ") {
            others if others.is_empty() => Ok(()),
            others => write!(f, ", beside=[{others}]"),
        }
    }
}

impl Operator for SessionOperator {
    fn name(&self) -> &'static str {
        OPERATOR
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        let order = self.order.iter().map(|by| &by.expr);
        let arguments = self.others().flat_map(|window| window.expressions());
        self.keys.iter().chain(order).cloned().chain(arguments).collect()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let store = Store::new(&env, [Arc::clone(&self.input_schema)]);
        Ok(Arc::new(SessionizeState { operator: self, store, env }))
    }

    fn keeps_together(&self, columns: &[usize]) -> bool {
        let keys = self.keys.iter().map(|key| key.downcast_ref().map(Column::index));
        let is_of_session = |column: &usize| {
            let added = column.checked_sub(self.input_schema.fields().len());
            added.is_some_and(|added| self.outputs[added].is_some())
        };
        keys.collect::<Option<Vec<_>>>().is_some_and(|keys| {
            self.are_keys_canonical
                && keys.iter().all(|key| columns.contains(key))
                && columns.iter().all(|column| keys.contains(column) || is_of_session(column))
        })
    }
}

struct SessionizeState {
    operator: Arc<SessionOperator>,
    store: Store,
    env: Arc<OperatorContext>,
}

#[async_trait]
impl OperatorState for SessionizeState {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut writer = self.store.writer(0);
        while let Some(batch) = input.try_next().await? {
            let keys = evaluate_expressions_to_arrays(&self.operator.keys, &batch)?;
            writer.push(batch, &keys).await?;
        }
        writer.flush()
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        Ok(parts_of(|part| self.store.rows_in(part)))
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        let timer = self.env.compute.timer();
        let Some((mut tables, claim)) = self.store.load(&part)? else {
            return (part.len() == 1).then(|| self.cut_on_disk(&part)).transpose();
        };
        let rows = tables.remove(0);
        let cut = self.operator.cut(rows)?;
        drop(timer);
        let (step, needs_whole_keys) = (self.env.batch_size(), self.operator.others().count() > 0);
        let mut start = 0;
        let pieces = std::iter::from_fn(move || {
            let (_held, _timer) = (&claim, self.env.compute.timer());
            let mut end = cut.order.len().min(start + step);
            if needs_whole_keys {
                end = cut.bounds[cut.bounds.partition_point(|bound| *bound < end)];
            }
            let rows = std::mem::replace(&mut start, end)..end;
            (!rows.is_empty()).then(|| self.piece(&cut, rows))
        });
        Ok(Some(
            stream::iter(pieces.map_ok(move |rows| in_batches(rows, step)).flatten_ok()).boxed(),
        ))
    }
}

/// One part's rows, with their sessions.
struct Cut {
    rows: RecordBatch,
    /// Of the rows, by key and time. The fields below follow it.
    order: UInt32Array,
    /// Where each key's rows start and end.
    bounds: Vec<usize>,
    /// A column for each of our own outputs.
    added: Vec<ArrayRef>,
}

impl SessionizeState {
    fn piece(&self, cut: &Cut, range: Range<usize>) -> Result<RecordBatch> {
        let order = cut.order.slice(range.start, range.len());
        let kept = cut.rows.columns().iter().map(|column| gc_views(&take(column, &order, None)?));
        let rows = RecordBatch::try_new(cut.rows.schema(), kept.try_collect()?)?;
        let bounds = &cut.bounds[cut.bounds.partition_point(|bound| *bound < range.start)..];
        let bounds = bounds.iter().take_while(|bound| **bound <= range.end);
        let bounds = bounds.map(|bound| bound - range.start).collect_vec();
        let (mut columns, mut own) = (rows.columns().to_vec(), cut.added.iter());
        for (window, output) in self.operator.windows.iter().zip(&self.operator.outputs) {
            columns.push(match output.and_then(|_| own.next()) {
                Some(column) => column.slice(range.start, range.len()),
                None => beside::evaluate(window.as_ref(), &rows, &bounds)?,
            });
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.env.schema), columns)?)
    }

    /// For a part that is too large to load, as when one key has most of the rows.
    fn cut_on_disk(&self, part: &BucketRange) -> Result<Batches> {
        let operator = Arc::clone(&self.operator);
        let by_key = operator.keys.iter().cloned().map(PhysicalSortExpr::new_default);
        let order = by_key.chain(operator.order.iter().cloned()).collect_vec();
        let (input, rows) = (Arc::clone(&operator.input_schema), self.store.stream(0, part)?);
        let rows = sorted(Arc::clone(&input), rows, order.clone(), &self.env);
        if operator.others().count() > 0 {
            let rows = sorted_source(input, rows, LexOrdering::new(order))?;
            let windows = operator.windows.clone();
            let plan: Plan = if windows.iter().all(|window| window.uses_bounded_memory()) {
                Arc::new(BoundedWindowAggExec::try_new(
                    windows,
                    rows,
                    InputOrderMode::Sorted,
                    false,
                )?)
            } else {
                Arc::new(WindowAggExec::try_new(windows, rows, false)?)
            };
            return Ok(plan.execute(0, Arc::clone(&self.env.context))?.boxed());
        }
        let (schema, mut sorted) = (Arc::clone(&self.env.schema), SortedEvents::new(operator.gap));
        // DataFusion's window would keep the text of every row that it has seen.
        let cut = move |rows: Result<RecordBatch>| {
            let rows = rows?;
            let (keys, times) = operator.keys_and_times(&rows)?;
            let added = sorted.cut(&keys, &times, &operator.own_outputs())?;
            Ok(RecordBatch::try_new(Arc::clone(&schema), [rows.columns(), &added].concat())?)
        };
        Ok(rows.map(cut).boxed())
    }
}

impl SessionOperator {
    fn own_outputs(&self) -> Vec<Output> {
        self.outputs.iter().flatten().copied().collect()
    }

    fn others(&self) -> impl Iterator<Item = &Arc<dyn WindowExpr>> {
        self.outputs.iter().positions(Option::is_none).map(|index| &self.windows[index])
    }

    /// DataFusion's windows tell float keys apart by their bits.
    fn keys_and_times(&self, rows: &RecordBatch) -> Result<(Vec<ArrayRef>, ArrayRef)> {
        let keys = evaluate_expressions_to_arrays(&self.keys, rows)?;
        let keys = keys.iter().map(|key| canonical(&as_bits(key)?)).try_collect()?;
        Ok((keys, self.order[0].evaluate_to_sort_column(rows)?.values))
    }

    fn cut(&self, rows: RecordBatch) -> Result<Cut> {
        let (keys, times) = self.keys_and_times(&rows)?;
        let (groups, group_count) = GroupIndexer::number(&keys)?;
        let words = normalized_keys(&times, self.order[0].options);
        let events = groups.iter().copied().zip(words.iter().copied().zip(0_u32..));
        let mut by_key = ByGroup::new(group_count, events);

        // NULL shares the word of an extreme time. Only other functions can tell equal times apart.
        let skipped = usize::from(words_are_exact(times.data_type()) && times.null_count() == 0);
        let ties =
            &self.order[skipped..if self.others().count() > 0 { self.order.len() } else { 1 }];
        let columns = evaluate_expressions_to_arrays(ties.iter().map(|by| &by.expr), &rows)?;
        let tie_order = RowOrder::new(columns.iter().zip(ties.iter().map(|by| by.options)))?;
        by_key.for_each_group(|_, events| match ties {
            [] => events.sort_unstable_by_key(|(word, _)| *word),
            _ => events.sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| tie_order.compare(a.1 as usize, b.1 as usize))
            }),
        });
        let order = UInt32Array::from_iter_values(by_key.items.iter().map(|(_, row)| *row));

        let (times, bounds) = (take(&times, &order, None)?, by_key.bounds);
        let added = SortedEvents::new(self.gap).cut_keys(&bounds, &times, &self.own_outputs())?;
        Ok(Cut { rows, order, bounds, added })
    }
}
