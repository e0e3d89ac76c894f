//! What a task has written to its shuffle files. Ballista counts only the bytes in memory.

use std::collections::HashSet;
use std::sync::Arc;

use ballista_core::serde::protobuf::ShuffleWritePartition;
use datafusion::physical_plan::metrics::{Count, Metric, MetricValue};

use crate::settings::{SHUFFLE_BYTES, SHUFFLE_ROWS};
use crate::shuffle::Folder;

#[derive(Debug)]
pub struct Written {
    folder: Folder,
    rows: Count,
    bytes: Count,
}

impl Written {
    pub fn new(folder: Folder) -> Self {
        Self { folder, rows: Count::new(), bytes: Count::new() }
    }

    pub fn count(&self, parts: &[ShuffleWritePartition]) {
        let files: HashSet<_> = parts.iter().flat_map(|part| self.folder.path(part)).collect();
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
