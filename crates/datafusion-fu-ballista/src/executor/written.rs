//! What a task has written to its shuffle files. Ballista counts only the bytes in memory.

use std::collections::HashSet;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use datafusion::physical_plan::metrics::{Count, Metric, MetricValue};

use crate::settings::{SHUFFLE_BYTES, SHUFFLE_ROWS};

#[derive(Debug)]
pub struct Written {
    work_dir: String,
    job: JobId,
    stage: usize,
    rows: Count,
    bytes: Count,
}

impl Written {
    pub fn new(work_dir: &str, job: JobId, stage: usize) -> Self {
        Self { work_dir: work_dir.to_owned(), job, stage, rows: Count::new(), bytes: Count::new() }
    }

    pub fn count(&self, parts: &[ShuffleWritePartition]) {
        let path = |part: &ShuffleWritePartition| {
            let (id, sorted) = (part.partition_id as usize, part.is_sort_shuffle);
            create_shuffle_path(&self.work_dir, &self.job, self.stage, id, part.file_id, sorted)
        };
        let files: HashSet<_> = parts.iter().flat_map(path).collect();
        self.bytes.add(files.iter().flat_map(std::fs::metadata).map(|f| f.len() as usize).sum());
        self.rows.add(parts.iter().map(|part| part.num_rows as usize).sum());
    }

    pub fn metrics(&self) -> [Arc<Metric>; 2] {
        [(SHUFFLE_ROWS, &self.rows), (SHUFFLE_BYTES, &self.bytes)].map(|(name, count)| {
            let value = MetricValue::Count { name: name.into(), count: count.clone() };
            Arc::new(Metric::new(value, None))
        })
    }
}
