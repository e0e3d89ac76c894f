//! A plan as it is sent: with the rows of the tables that only the client can read, and with
//! nothing in it that would mean something else on arrival.

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{CsvSource, FileScanConfig};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream_partitioned};
use datafusion::prelude::SessionConfig;
use datafusion_fu::distributed::PortableExec;
use datafusion_fu_files::scan_for_sending;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::TryStreamExt;

use super::Plan;
use crate::settings::INLINED_BYTES;
use crate::workarounds::{joins, orders, unions, windows};

fn encode(plan: &Plan, config: &SessionConfig) -> Result<Vec<u8>> {
    let codec = config.ballista_physical_extension_codec();
    Ok(physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), codec.as_ref())?.into())
}

fn in_memory(plan: &Plan) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Whether the plan reads files in a way that its encoding leaves out.
fn loses_options(plan: &Plan) -> bool {
    let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    source.and_then(|source| source.downcast_ref::<FileScanConfig>()).is_some_and(|scan| {
        let csv = scan.file_source().downcast_ref::<CsvSource>();
        scan.file_compression_type.is_compressed()
            || !scan.file_source().table_schema().virtual_columns().is_empty()
            || scan.expr_adapter_factory.is_some()
            || csv.is_some_and(|csv| csv.terminator().is_some())
    })
}

fn has_only_empty_grouping_sets(plan: &Plan) -> bool {
    let keys = plan.downcast_ref::<AggregateExec>().map(AggregateExec::group_expr);
    keys.is_some_and(|keys| keys.has_grouping_set() && keys.expr().is_empty())
}

/// A limit travels in 32 bits.
fn has_huge_limit(plan: &Plan) -> bool {
    let skip = plan.downcast_ref::<GlobalLimitExec>().map(GlobalLimitExec::skip);
    skip.max(plan.fetch()).is_some_and(|rows| u32::try_from(rows).is_err())
}

fn only_client_reads(plan: &Plan, config: &SessionConfig) -> bool {
    // The scheduler replaces these in some tasks of a union, and then waits for those for ever.
    let is_stub = plan.is::<EmptyExec>() || plan.is::<PlaceholderRowExec>();
    plan.children().is_empty()
        && (is_stub
            || in_memory(plan).is_some()
            || loses_options(plan)
            || encode(&scan_for_sending(plan).unwrap_or_else(|| Arc::clone(plan)), config).is_err())
}

/// Whether the plan merely reads what the client has, or nothing.
pub fn is_left_to_client(plan: &Plan, session: &dyn Session) -> bool {
    only_client_reads(plan, session.config())
}

/// Refuses what a cluster cannot run, or would get wrong.
pub fn check(plan: &Plan) -> Result<()> {
    let refuse = |what: &str, way_out: &str| {
        plan_err!("Ballista cannot run {what}; {way_out}, or run the query without the cluster")
    };
    let check = |node: &Plan| match () {
        () if windows::has_filter(node) => refuse(
            "FILTER on an aggregate over a window",
            "move the condition into the argument, as in sum(CASE WHEN c THEN x END)",
        ),
        () if node.is::<RecursiveQueryExec>() => refuse("WITH RECURSIVE", "write the steps out"),
        () if has_only_empty_grouping_sets(node) => {
            refuse("GROUPING SETS with no column", "leave the GROUP BY out")
        }
        () if has_huge_limit(node) => {
            refuse("a LIMIT or OFFSET past 4,294,967,295 rows", "leave it out")
        }
        () if node.is::<DataSinkExec>() => {
            refuse("EXPLAIN ANALYZE of a write", "analyze its SELECT")
        }
        () if node.boundedness().is_unbounded() => {
            refuse("a query on an unbounded stream", "read files")
        }
        () => {
            let ours = node.downcast_ref::<PortableExec>();
            ours.map_or(Ok(()), |ours| self::check(ours.recipe()))?;
            Ok(TreeNodeRecursion::Continue)
        }
    };
    plan.apply(check).map(drop)
}

/// The bytes to send, and their place in the memory pool.
pub async fn with_inlined_tables(
    plan: Plan,
    context: &Arc<TaskContext>,
) -> Result<(Vec<u8>, MemoryReservation)> {
    let config = context.session_config();
    let memory = MemoryConsumer::new("ClusterExec").register(context.memory_pool());
    let plan = orders::with_lost_sorts(&plan, &|node| only_client_reads(node, config))?;
    let mut tables = Vec::new();
    plan.apply(|node| {
        tables.extend(only_client_reads(node, config).then(|| Arc::clone(node)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut inlined = Vec::new();
    for table in &tables {
        inlined.push(read(table, context, &memory).await?);
    }
    let substitute = |node: Plan| match tables.iter().position(|table| Arc::ptr_eq(table, &node)) {
        Some(position) => Ok(Transformed::yes(Arc::clone(&inlined[position]))),
        None => joins::in_one_task(node)?
            .transform_data(joins::with_one_build_side)?
            .transform_data(orders::with_ordered_offset)?
            .transform_data(unions::with_sorts_apart)?
            .transform_data(windows::with_variants)?
            .transform_data(with_its_column)?
            .transform_data(|node| {
                Ok(scan_for_sending(&node).map_or(Transformed::no(node), Transformed::yes))
            }),
    };
    let bytes = encode(&plan.transform_up(substitute)?.data, config).map_err(|error| {
        let cause = error.strip_backtrace();
        let cause = cause.split(['{', '\n']).next().unwrap_or_default();
        exec_datafusion_err!(
            "Ballista cannot send a part of this plan ({cause}); run the query without the cluster"
        )
    })?;
    memory.free();
    memory.try_grow(bytes.len())?;
    Ok((bytes, memory))
}

/// A `range` of which only the rows are counted would arrive unable to make them.
fn with_its_column(node: Plan) -> Result<Transformed<Plan>> {
    let range = node.downcast_ref::<LazyMemoryExec>().filter(|_| node.schema().fields().is_empty());
    let Some([rows]) = range.map(|range| &range.generators()[..]) else {
        return Ok(Transformed::no(node));
    };
    let fresh = rows.read().reset_state();
    let Some(first) = fresh.write().generate_next_batch()? else {
        return Ok(Transformed::no(node));
    };
    let whole = Arc::new(LazyMemoryExec::try_new(first.schema(), vec![Arc::clone(rows)])?);
    Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(Vec::<ProjectionExpr>::new(), whole)?)))
}

/// The table's rows alone: the scheduler would forget the limit of a table in memory.
async fn read(
    table: &Plan,
    context: &Arc<TaskContext>,
    memory: &MemoryReservation,
) -> Result<Plan> {
    let mut partitions = Vec::new();
    for mut batches in execute_stream_partitioned(Arc::clone(table), Arc::clone(context))? {
        let mut partition = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            memory.try_grow(sizes.sum::<Result<usize, _>>()?)?;
            if memory.size() > INLINED_BYTES {
                return exec_err!(
                    "a query can carry {} MiB of tables that only the client reads (CSV and JSON \
                     paths, tables in memory), and this one needs more; COPY them to Parquet that \
                     the executors can read",
                    INLINED_BYTES >> 20
                );
            }
            partition.push(batch);
        }
        partitions.push(partition);
    }
    Ok(MemorySourceConfig::try_new_exec(&partitions, table.schema(), None)?)
}
