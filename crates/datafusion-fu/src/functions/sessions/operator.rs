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
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::gap::Gap;
use super::sessionizer::Output;
use super::sorted::SortedEvents;
use super::window::{NAME, SessionWindow};
use crate::common::canonical::canonical;
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{ByGroup, gc_views, normalized_keys, words_are_exact};
use crate::exec::{
    Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan, Store,
    parts_of, sorted,
};
use crate::udf::canonical::is_canonical;
use crate::udf::constant;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() else { return Ok(None) };
    let (windows, input) = (window.window_expr(), window.input());
    let Some(outputs) = windows.iter().map(output_of).collect() else { return Ok(None) };
    let (keys, arguments) = (windows[0].partition_by(), windows[0].expressions());
    let (time, schema) = (&arguments[0], input.schema());
    let time_type = time.data_type(&schema)?;
    let applies = windows.iter().all(|other| other.expressions() == arguments)
        && matches!(windows[0].order_by(), [by] if &by.expr == time && !by.options.descending)
        && words_are_exact(&time_type)
        && !keys.is_empty()
        && !keys.iter().chain([time]).any(is_volatile)
        && keys.iter().chain([time]).all(|expr| is_canonical(expr, input));
    if !applies {
        return Ok(None);
    }
    let gap = constant::physical(NAME, "gap", &arguments[1], "sessionize(ts, '10m')")?;
    let operator = SessionOperator {
        clock: Gap::new(NAME, &time_type, &gap)?,
        windows: windows.to_vec(),
        outputs,
        keys: keys.to_vec(),
        time: Arc::clone(time),
        input_schema: schema,
    };
    Ok(Some(PartitionedExec::plan(operator, vec![Arc::clone(input)], plan.schema(), config)))
}

fn output_of(window: &Arc<dyn WindowExpr>) -> Option<Output> {
    let function = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    let function = function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().inner();
    Some(function.downcast_ref::<SessionWindow>()?.output)
}

#[derive(Debug)]
struct SessionOperator {
    clock: Gap,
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
        "FuSessionExec"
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
    async fn consume(&self, _: usize, mut input: SendableRecordBatchStream) -> Result<()> {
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
        let mut sorted = SortedEvents::new(operator.clock);
        // Stock's window would keep the text of every row that it has seen.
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
        let added =
            SortedEvents::new(self.clock).cut_keys(&by_key.bounds, &times, &self.outputs)?;
        Ok((order, added))
    }
}
