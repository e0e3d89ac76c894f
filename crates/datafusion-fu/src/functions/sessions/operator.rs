//! Session windows with no global sort: each bucket is grouped, and each key sorted on its own.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::gap::Gap;
use super::sessionizer::Output;
use super::sorted::SortedEvents;
use super::window::{NAME, SessionWindow};
use crate::common::canonical::{canonical, needs_normalizing};
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{ByGroup, gc_views, normalized_keys, words_are_exact};
use crate::exec::matching::{Match, calls, origin};
use crate::exec::{
    Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan, Store,
    parts_of, sorted,
};
use crate::udf::{canonical, constant};

pub(super) const OPERATOR: &str = "FuSessionExec";

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let windows =
        bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default();
    let outputs: Vec<_> = windows.iter().filter_map(output_of).collect();
    if outputs.is_empty() {
        return Ok(Match::NotMine);
    }
    let (keys, arguments, input) =
        (windows[0].partition_by(), windows[0].expressions(), plan.children()[0]);
    if outputs.len() < windows.len() || windows.iter().any(|other| other.expressions() != arguments)
    {
        return Ok(Match::Declined("another function has the same window"));
    }
    let (time, schema) = (&arguments[0], input.schema());
    let time_type = time.data_type(&schema)?;
    // Where DataFusion's equality and the pack's agree.
    let is_canonical = |expr| {
        calls(origin(expr, input), &canonical::udf())
            || expr.data_type(&schema).is_ok_and(|t| !needs_normalizing(&t))
    };
    let is_by_time =
        matches!(windows[0].order_by(), [by] if &by.expr == time && !by.options.descending);
    let obstacles = [
        (keys.is_empty(), "the window has no PARTITION BY"),
        (!is_by_time, "the window is ordered by more than the time, or by something else"),
        (!words_are_exact(&time_type), "the time is wider than 64 bits"),
        (keys.iter().chain([time]).any(is_volatile), "the key or time is volatile"),
        (!keys.iter().chain([time]).all(is_canonical), "the key or time holds floats or maps"),
    ];
    if let Some((_, reason)) = obstacles.into_iter().find(|(is_there, _)| *is_there) {
        return Ok(Match::Declined(reason));
    }
    let gap = constant::physical(NAME, "gap", &arguments[1], "sessionize(ts, '10m')")?;
    let operator = SessionOperator {
        gap: Gap::new(NAME, &time_type, &gap)?,
        windows: windows.to_vec(),
        outputs,
        keys: keys.to_vec(),
        time: Arc::clone(time),
        input_schema: schema,
    };
    Ok(Match::Replaced(PartitionedExec::plan(operator, input, plan.schema(), config)))
}

fn output_of(window: &Arc<dyn WindowExpr>) -> Option<Output> {
    let function = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    let function = function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().inner();
    Some(function.downcast_ref::<SessionWindow>()?.output)
}

#[derive(Debug)]
struct SessionOperator {
    gap: Gap,
    windows: Vec<Arc<dyn WindowExpr>>,
    outputs: Vec<Output>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    time: Arc<dyn PhysicalExpr>,
    input_schema: SchemaRef,
}

impl fmt::Display for SessionOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, gap) = (self.keys.iter().join(", "), &self.windows[0].expressions()[1]);
        write!(f, "key=[{keys}], time={}, gap={gap}", self.time)
    }
}

impl Operator for SessionOperator {
    fn name(&self) -> &'static str {
        OPERATOR
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.keys.iter().chain([&self.time]).cloned().collect()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let store = Store::new(&env, [Arc::clone(&self.input_schema)]);
        Ok(Arc::new(SessionizeState { operator: self, store, env }))
    }

    fn keeps_together(&self, columns: &[usize]) -> bool {
        let keys = self.keys.iter().map(|key| key.downcast_ref().map(Column::index));
        let is_added = |column: &usize| *column >= self.input_schema.fields().len();
        keys.collect::<Option<Vec<_>>>().is_some_and(|keys| {
            keys.iter().all(|key| columns.contains(key))
                && columns.iter().all(|column| keys.contains(column) || is_added(column))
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
        let (order, added) = self.operator.cut(&rows)?;
        drop(timer);
        let step = self.env.batch_size();
        let batches = (0..order.len()).step_by(step).map(move |start| {
            let (_held, _timer) = (&claim, self.env.compute.timer());
            let length = step.min(order.len() - start);
            let order = order.slice(start, length);
            let kept = rows.columns().iter().map(|c| gc_views(&take(c, &order, None)?));
            let columns =
                kept.chain(added.iter().map(|c| Ok(c.slice(start, length)))).try_collect()?;
            Ok(RecordBatch::try_new(Arc::clone(&self.env.schema), columns)?)
        });
        Ok(Some(stream::iter(batches).boxed()))
    }
}

impl SessionizeState {
    /// For a part that is too large to load, as when one key has most of the rows.
    fn cut_on_disk(&self, part: &BucketRange) -> Result<Batches> {
        let operator = &self.operator;
        let by_key = operator.keys.iter().cloned().map(PhysicalSortExpr::new_default);
        let order = by_key.chain(operator.windows[0].order_by().iter().cloned());
        let rows = self.store.stream(0, part)?;
        let rows = sorted(Arc::clone(&operator.input_schema), rows, order, &self.env);
        let (operator, schema) = (Arc::clone(operator), Arc::clone(&self.env.schema));
        let mut sorted = SortedEvents::new(operator.gap);
        // DataFusion's window would keep the text of every row that it has seen.
        let cut = move |rows: Result<RecordBatch>| {
            let rows = rows?;
            let (keys, times) = operator.keys_and_times(&rows)?;
            let added = sorted.cut(&keys, &times, &operator.outputs)?;
            Ok(RecordBatch::try_new(Arc::clone(&schema), [rows.columns(), &added].concat())?)
        };
        Ok(rows.map(cut).boxed())
    }
}

impl SessionOperator {
    fn keys_and_times(&self, rows: &RecordBatch) -> Result<(Vec<ArrayRef>, ArrayRef)> {
        let column =
            |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let keys = self.keys.iter().map(|key| canonical(&column(key)?)).try_collect()?;
        Ok((keys, column(&self.time)?))
    }

    /// An order of `rows` by key and time, and the window's columns in that order.
    fn cut(&self, rows: &RecordBatch) -> Result<(UInt32Array, Vec<ArrayRef>)> {
        let (keys, times) = self.keys_and_times(rows)?;
        let (groups, group_count) = GroupIndexer::number(&keys)?;
        let words = normalized_keys(&times, SortOptions::default());
        let events = groups.iter().copied().zip(words.iter().copied().zip(0_u32..));
        let mut by_key = ByGroup::new(group_count, events);
        by_key.for_each_group(|_, events| match times.nulls() {
            None => events.sort_unstable_by_key(|(word, _)| *word),
            // NULL shares the word of the earliest possible time, and must not part its session.
            Some(nulls) => {
                events.sort_unstable_by_key(|(word, row)| (*word, nulls.is_valid(*row as usize)));
            }
        });
        let order = UInt32Array::from_iter_values(by_key.items.iter().map(|(_, row)| *row));

        let times = take(&times, &order, None)?;
        let added = SortedEvents::new(self.gap).cut_keys(&by_key.bounds, &times, &self.outputs)?;
        Ok((order, added))
    }
}
