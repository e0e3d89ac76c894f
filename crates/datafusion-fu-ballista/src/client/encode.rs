//! A plan as it is sent: with the rows of the tables that only the client can read, and with
//! nothing in it that would mean something else on arrival.

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{CsvSource, FileScanConfig};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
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
use datafusion_fu_files::{SMALL_PATH_BYTES, scan_for_executors, unproven_bytes};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::TryStreamExt;

use super::Plan;
use crate::settings::INLINED_BYTES;
use crate::workarounds::{joins, orders, unions, windows};

/// Who reads CSV, JSON and Arrow paths.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Paths {
    /// The executors if they see them, and else the client.
    Tried,
    /// The executors, who must also see the client's own Parquet files, and not copies.
    Required,
    /// The client, who sends their rows.
    Inlined,
}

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

fn for_executors(plan: &Plan, paths: Paths) -> Option<Plan> {
    scan_for_executors(plan, paths != Paths::Required)
}

pub fn only_client_reads(plan: &Plan, paths: Paths, config: &SessionConfig) -> bool {
    // The scheduler replaces these in some tasks of a union, and then waits for those for ever.
    let is_stub = plan.is::<EmptyExec>() || plan.is::<PlaceholderRowExec>();
    let is_inlined = |bytes| match paths {
        Paths::Tried => bytes < SMALL_PATH_BYTES,
        other => other == Paths::Inlined,
    };
    plan.children().is_empty()
        && (is_stub
            || in_memory(plan).is_some()
            || unproven_bytes(plan).is_some_and(is_inlined)
            || for_executors(plan, paths).map_or_else(
                || loses_options(plan) || encode(plan, config).is_err(),
                |ours| encode(&ours, config).is_err(),
            ))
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

/// `plan` with the rows of each table that only the client reads. They are counted in `memory`.
pub async fn with_inlined_tables(
    plan: &Plan,
    paths: Paths,
    context: &Arc<TaskContext>,
    memory: &MemoryReservation,
) -> Result<Plan> {
    let (config, mut tables) = (context.session_config(), Vec::new());
    plan.apply(|node| {
        tables.extend(only_client_reads(node, paths, config).then(|| Arc::clone(node)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let position = |node: &Plan| tables.iter().position(|table| Arc::ptr_eq(table, node));
    let plan = orders::with_lost_sorts(plan, &|node| position(node).is_some())?;
    memory.free();
    let mut inlined = Vec::new();
    for table in &tables {
        inlined.push(read(table, context, memory).await?);
    }
    let substitute = |node: Plan| match position(&node) {
        Some(position) => Ok(Transformed::yes(Arc::clone(&inlined[position]))),
        None => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up(substitute)?.data)
}

/// The bytes to send, for a plan whose tables are inlined.
pub fn to_bytes(plan: Plan, paths: Paths, config: &SessionConfig) -> Result<Vec<u8>> {
    let substitute = |node: Plan| {
        joins::in_one_task(node)?
            .transform_data(joins::with_one_build_side)?
            .transform_data(orders::with_ordered_offset)?
            .transform_data(unions::with_sorts_apart)?
            .transform_data(windows::with_variants)?
            .transform_data(with_its_column)?
            .transform_data(|node| {
                Ok(for_executors(&node, paths).map_or(Transformed::no(node), Transformed::yes))
            })
    };
    encode(&plan.transform_up(substitute)?.data, config).map_err(|error| {
        let cause = error.strip_backtrace();
        let cause = cause.split(['{', '\n']).next().unwrap_or_default();
        exec_datafusion_err!(
            "Ballista cannot send a part of this plan ({cause}); run the query without the cluster"
        )
    })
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
    // A scan hands its files out only once, and the client may yet need the original.
    for mut batches in
        execute_stream_partitioned(Arc::clone(table).reset_state()?, Arc::clone(context))?
    {
        let mut partition = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            memory.try_grow(sizes.sum::<Result<usize, _>>()?)?;
            if memory.size() > INLINED_BYTES {
                return exec_err!(
                    "a query can carry {} MiB of tables that only the client reads (tables in \
                     memory, and CSV or JSON that the executors do not see), and this one needs \
                     more; COPY them to S3, or to a folder that the executors share",
                    INLINED_BYTES >> 20
                );
            }
            partition.push(batch);
        }
        partitions.push(partition);
    }
    Ok(MemorySourceConfig::try_new_exec(&partitions, table.schema(), None)?)
}
