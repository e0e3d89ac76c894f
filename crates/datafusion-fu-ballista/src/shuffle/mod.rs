//! A shuffle by hash that takes less CPU than Ballista's.
//!
//! Ballista holds a task's rows, and then runs every buffer through LZ4, which costs more than most
//! of our operators. Here rows are split as they come, and encoded by column into *blocks*. A file is
//! an Arrow stream with a row for each block, so Ballista still serves it, fetches it and retries.

mod block;
mod encodings;
mod files;
mod reader;
mod writer;

use std::sync::Arc;

use ballista_core::client_pool::BallistaClientPool;
use ballista_core::execution_plans::{
    RangeShuffleReaderExec, ShuffleReaderExec, SortShuffleWriterExec,
};
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::ipc::CompressionType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
pub use files::Folder;
use reader::BlockReaderExec;
pub use writer::BlockWriter;

use crate::Plan;
use crate::settings::{JOB_PREFIX, job_name};

/// `plan`, if it is a stage that should write blocks. Other clients' jobs may need what only
/// Ballista's writer reports, and a query that names another codec gets it.
pub fn writing_blocks<'a>(
    plan: &'a Plan,
    config: &SessionConfig,
) -> Option<&'a SortShuffleWriterExec> {
    let codec = config.ballista_config().shuffle_compression_codec();
    let is_wanted = job_name(config).starts_with(JOB_PREFIX)
        && matches!(codec, Ok(Some(CompressionType::LZ4_FRAME)));
    let writer = plan.downcast_ref::<SortShuffleWriterExec>().filter(|_| is_wanted)?;
    writer.schema().fields().iter().all(|own| block::can_hold(own.data_type())).then_some(writer)
}

/// Whether the files of `reader` have blocks. It fails unless all are alike, and this executor
/// `can_decode` them.
pub fn reads_blocks(reader: &ShuffleReaderExec, can_decode: bool) -> Result<bool> {
    let mut kinds = reader.partition.iter().flatten().map(|part| files::has_blocks(part.file_id));
    match kinds.clone().any(|has_blocks| has_blocks) {
        false => Ok(false),
        true if can_decode && kinds.all(|has_blocks| has_blocks) => Ok(true),
        true => exec_err!(
            "the executors write shuffles in two formats; give all the same version, and override \
             the execution engine on all or none"
        ),
    }
}

/// `node` as it reads on this executor, if it reads a shuffle.
pub fn connected(
    node: Plan,
    work_dir: &str,
    pool: &Arc<dyn BallistaClientPool>,
) -> Result<Transformed<Plan>> {
    let connect = |reader: &ShuffleReaderExec| {
        reader.with_work_dir(work_dir.to_owned()).with_client_pool(Arc::clone(pool))
    };
    let connected: Plan = if let Some(reader) = node.downcast_ref::<ShuffleReaderExec>() {
        match reads_blocks(reader, true)? {
            true => Arc::new(BlockReaderExec::new(reader, connect)?),
            false => Arc::new(connect(reader)),
        }
    } else if let Some(reader) = node.downcast_ref::<RangeShuffleReaderExec>() {
        Arc::new(reader.with_work_dir(work_dir.to_owned()).with_client_pool(Arc::clone(pool)))
    } else {
        return Ok(Transformed::no(node));
    };
    Ok(Transformed::yes(connected))
}
