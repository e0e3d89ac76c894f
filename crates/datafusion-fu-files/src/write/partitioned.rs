//! Stages a stream of rows as files, in bounded memory however many partitions there are.
//!
//! Rows are gathered into runs. A partition with a large share of a run goes straight to an open
//! file, of which there are few. The others are spilled, and written one after another at the end.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::{StreamExt, TryStreamExt, stream};

use super::commit::{StagedFile, Staging};
use super::file::FileWriter;
use super::options::Target;
use super::partitioner::Partitioner;
use super::spill::{Spill, used_bytes};

/// A write takes a quarter of the memory limit, within these bounds.
const MEMORY: Range<usize> = (1 << 20)..(256 << 20);
const MAX_OPEN_FILES: usize = 16;
const MEMORY_PER_OPEN_FILE: usize = 8 << 20;
/// Rows reach a file in steps of about this size, each shared out among the threads.
const STEP_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 8192;
/// In a folder, a file ends past this size. S3 copies no more than 5 GB in one request.
const FILE_BYTES: u64 = 256 << 20;
/// What is held for each row of a run, and for each partition.
const ROW_BYTES: usize = size_of::<(u32, u32)>();
const PARTITION_BYTES: usize = 512;

pub struct Staged {
    pub files: Vec<StagedFile>,
    pub rows: u64,
}

/// What the tasks of all partitions need.
struct Shared {
    staging: Arc<Staging>,
    target: Arc<Target>,
    stored: SchemaRef,
    in_folders: Fields,
    spill: Spill,
    step_bytes: usize,
}

#[derive(Default)]
struct Partition {
    folder: String,
    /// Its rows in the current run, by batch and row.
    rows: Vec<(u32, u32)>,
    spilled: Vec<Range<u64>>,
    open: Option<Box<FileWriter>>,
    files: Vec<StagedFile>,
}

#[derive(Default)]
struct Run {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Spill,
    Write,
    WriteAndClose,
}

/// Reads on a task of its own, so that the query goes on while the last run is written.
fn read_run(
    mut input: SendableRecordBatchStream,
    bytes: usize,
) -> SpawnedTask<Result<(Run, Option<SendableRecordBatchStream>)>> {
    SpawnedTask::spawn(async move {
        let mut run = Run::default();
        while run.bytes < bytes {
            let Some(batch) = input.try_next().await? else { return Ok((run, None)) };
            run.rows += batch.num_rows();
            run.bytes += size_of_batch(&batch) + batch.num_rows() * ROW_BYTES;
            run.batches.push(batch);
            tokio::task::consume_budget().await;
        }
        Ok((run, Some(input)))
    })
}

fn size_of_batch(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| used_bytes(column) + 128).sum()
}

/// So many `writers` may share this process's memory for writes.
pub async fn stage(
    staging: &Arc<Staging>,
    target: &Arc<Target>,
    input: SendableRecordBatchStream,
    context: &Arc<TaskContext>,
    writers: usize,
) -> Result<Staged> {
    let memory = match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => (limit / 4 / writers).clamp(MEMORY.start, MEMORY.end),
        _ => MEMORY.end,
    };
    // It stays within its quarter by itself, so it is counted but never refused.
    let reservation =
        MemoryConsumer::new("write").with_can_spill(true).register(context.memory_pool());
    let mut partitioner = Partitioner::new(target, &input.schema())?;
    let shared = Arc::new(Shared {
        staging: Arc::clone(staging),
        target: Arc::clone(target),
        stored: Arc::clone(&partitioner.stored),
        in_folders: partitioner.in_folders.clone(),
        spill: Spill::new(&context.runtime_env().disk_manager),
        step_bytes: STEP_BYTES.min(memory / 4),
    });
    // Two runs take one half, and the open files the other.
    let max_open = (memory / 2 / MEMORY_PER_OPEN_FILE).clamp(1, MAX_OPEN_FILES);
    let (run_bytes, mut partitions) = match partitioner.is_partitioned() {
        true => (memory / 4, Vec::new()),
        false => (shared.step_bytes, vec![Partition::default()]),
    };
    let (mut next, mut rows) = (Some(read_run(input, run_bytes)), 0);
    while let Some(reading) = next.take() {
        let (mut run, rest) = reading.join_unwind().await.map_err(std::io::Error::from)??;
        next = rest.map(|rest| read_run(rest, run_bytes));
        rows += run.rows as u64;
        let open = partitions.iter().flat_map(|partition| &partition.open);
        let held: usize = open.map(|file| file.memory()).sum();
        reservation.resize(2 * run.bytes + held + partitions.len() * PARTITION_BYTES);
        for (index, batch) in run.batches.iter_mut().enumerate() {
            if partitioner.is_partitioned() {
                partitioner.assign(batch, |row, number, new| {
                    partitions
                        .extend(new.map(|folder| Partition { folder, ..Partition::default() }));
                    partitions[number].rows.push((index as u32, row as u32));
                })?;
                tokio::task::consume_budget().await;
            }
            *batch = partitioner.stored_columns(batch)?;
        }
        if !partitioner.is_partitioned() {
            partitions[0].write(&shared, run.batches, memory / 2).await?;
            if next.is_none() {
                partitions[0].close().await?;
            }
            continue;
        }
        let actions = choose(&partitions, run.rows, max_open, next.is_none());
        let writing = actions.iter().filter(|(_, action)| *action != Action::Spill).count();
        let file_memory = memory / 2 / writing.clamp(1, max_open);
        let run = Arc::new(run);
        let work = actions
            .into_iter()
            .map(|(at, action)| (at, action, std::mem::take(&mut partitions[at])));
        let tasks = stream::iter(work.collect::<Vec<_>>()).map(|(at, action, mut partition)| {
            let (shared, run) = (Arc::clone(&shared), Arc::clone(&run));
            let hold = staging.hold();
            SpawnedTask::spawn(async move {
                let _hold = hold;
                partition.act(action, &shared, &run, file_memory).await.map(|()| (at, partition))
            })
            .join_unwind()
        });
        let mut tasks = tasks.buffer_unordered(
            max_open.min(2 * context.session_config().target_partitions()).max(2),
        );
        while let Some(done) = tasks.next().await {
            let (at, partition) = done.map_err(std::io::Error::from)??;
            partitions[at] = partition;
        }
    }
    Ok(Staged {
        files: partitions.into_iter().flat_map(|partition| partition.files).collect(),
        rows,
    })
}

/// What happens to each partition that a run of `rows` concerns, open files first.
fn choose(
    partitions: &[Partition],
    rows: usize,
    max_open: usize,
    is_last: bool,
) -> Vec<(usize, Action)> {
    let (open, closed): (Vec<_>, Vec<_>) =
        (0..partitions.len()).partition(|at| partitions[*at].open.is_some());
    if is_last {
        let unwritten =
            |at: &usize| !(partitions[*at].rows.is_empty() && partitions[*at].spilled.is_empty());
        let all = open.into_iter().chain(closed.into_iter().filter(unwritten));
        return all.map(|at| (at, Action::WriteAndClose)).collect();
    }
    let is_large = |at: usize| partitions[at].rows.len() * 2 * max_open >= rows;
    let mut wanted = closed.iter().filter(|at| is_large(**at)).count();
    let mut room = max_open - open.len();
    let mut actions = Vec::new();
    for at in open {
        // Sorted input leaves a partition for good.
        let makes_room = wanted > room && partitions[at].rows.is_empty();
        room += usize::from(makes_room);
        actions.push((at, if makes_room { Action::WriteAndClose } else { Action::Write }));
    }
    wanted = wanted.min(room);
    for at in closed.into_iter().filter(|at| !partitions[*at].rows.is_empty()) {
        let opens = wanted > 0 && is_large(at);
        wanted -= usize::from(opens);
        actions.push((at, if opens { Action::Write } else { Action::Spill }));
    }
    actions
}

impl Partition {
    async fn act(
        &mut self,
        action: Action,
        shared: &Shared,
        run: &Run,
        file_memory: usize,
    ) -> Result<()> {
        let (rows, batches) =
            (std::mem::take(&mut self.rows), run.batches.iter().collect::<Vec<_>>());
        let own = rows.chunks(BATCH_ROWS).map(|rows| gather(&batches, rows));
        if action == Action::Spill {
            for rows in own {
                let place = shared.spill.write(&rows?);
                self.spilled.push(place.map_err(|error| shared.staging.failed(error.message()))?);
            }
            return Ok(());
        }
        let earlier =
            std::mem::take(&mut self.spilled).into_iter().map(|place| shared.spill.read(place));
        let (mut step, mut bytes) = (Vec::new(), 0);
        for batch in earlier.chain(own) {
            let batch = batch?;
            bytes += size_of_batch(&batch);
            step.push(batch);
            if bytes >= shared.step_bytes.min(file_memory) {
                self.write(shared, std::mem::take(&mut step), file_memory).await?;
                bytes = 0;
            }
        }
        if !step.is_empty() {
            self.write(shared, step, file_memory).await?;
        }
        if action == Action::WriteAndClose {
            self.close().await?;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        shared: &Shared,
        batches: Vec<RecordBatch>,
        file_memory: usize,
    ) -> Result<()> {
        let is_full =
            |file: &FileWriter| shared.target.folder.is_some() && file.length >= FILE_BYTES;
        if !batches.is_empty() && self.open.as_deref().is_some_and(is_full) {
            self.close().await?;
        }
        let file = match &mut self.open {
            Some(file) => file,
            None => {
                let encoder = shared.target.encoding.start(&shared.stored, &shared.in_folders);
                let encoder = encoder.map_err(|problem| shared.target.location.error(problem))?;
                self.open.insert(Box::new(
                    FileWriter::new(&shared.staging, &self.folder, encoder).await?,
                ))
            }
        };
        file.write(batches, file_memory).await
    }

    async fn close(&mut self) -> Result<()> {
        if let Some(file) = self.open.take() {
            self.files.push(file.finish().await?);
        }
        Ok(())
    }
}

/// `rows` ascend. Only the batches that have some are passed on, since each costs time.
fn gather(batches: &[&RecordBatch], rows: &[(u32, u32)]) -> Result<RecordBatch> {
    let (mut sources, mut indices) = (Vec::new(), Vec::with_capacity(rows.len()));
    for of_batch in rows.chunk_by(|a, b| a.0 == b.0) {
        indices.extend(of_batch.iter().map(|(_, row)| (sources.len(), *row as usize)));
        sources.push(batches[of_batch[0].0 as usize]);
    }
    Ok(interleave_record_batch(&sources, &indices)?)
}
