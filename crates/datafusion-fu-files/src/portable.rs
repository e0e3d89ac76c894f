//! Our scans in plans that travel to other processes.
//!
//! Each is sent as one of DataFusion's scans, its *stand-in*. What that would lose goes with each
//! file as one more partition value.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, JsonSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_fu_parquet::ScanSource;
use serde::{Deserialize, Serialize};

use crate::parquet::SoundReading;
use crate::source::{Piece, RowSource};
use crate::text::TextPiece;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Serialize, Deserialize)]
struct Note {
    e_tag: Option<String>,
    text: Option<serde_json::Value>,
}

fn scan_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// `scan` with another source, and with what `change` makes of the files of each group.
fn rebuilt(
    scan: &FileScanConfig,
    source: Arc<dyn FileSource>,
    change: impl Fn(&[PartitionedFile]) -> Option<Vec<PartitionedFile>>,
) -> Option<Plan> {
    let groups = scan.file_groups.iter().map(|group| change(group.files()).map(FileGroup::new));
    let scan = FileScanConfigBuilder::from(scan.clone())
        .with_source(source)
        .with_file_groups(groups.collect::<Option<_>>()?);
    Some(DataSourceExec::from_data_source(scan.build()))
}

fn with_projection_of(
    other: &dyn FileSource,
    source: impl FileSource + 'static,
) -> Option<Arc<dyn FileSource>> {
    match other.projection() {
        Some(projection) => source.try_pushdown_projection(projection).ok()?,
        None => Some(Arc::new(source)),
    }
}

/// The size of the files of `plan`, if it is a scan of paths that executors are not known to see.
/// One that does not see them fails with an error for which [`is_unread`](crate::is_unread) holds.
pub fn unproven_bytes(plan: &Plan) -> Option<u64> {
    let scan = scan_of(plan)?;
    scan.file_source().downcast_ref::<RowSource>().filter(|rows| !rows.is_shared)?;
    let pieces = scan.file_groups.iter().flat_map(FileGroup::iter);
    let files: HashMap<_, _> = pieces.map(|piece| (piece.path(), piece.object_meta.size)).collect();
    Some(files.values().sum())
}

/// `plan` as other processes can run it, if it is such a scan of ours. With `allows_copies`, each
/// machine may have its own copy of local Parquet files, and of those of an external table.
pub fn scan_for_executors(plan: &Plan, allows_copies: bool) -> Option<Plan> {
    let scan = scan_of(plan)?;
    let source = scan.file_source();
    let is_shared = match source.downcast_ref::<RowSource>() {
        Some(rows) => rows.is_shared,
        None => source.downcast_ref::<ScanSource>().map(|_| true)?,
    };
    let is_local = scan.object_store_url == ObjectStoreUrl::local_filesystem();
    let detached = |files: &[PartitionedFile]| {
        let mut sent: Vec<PartitionedFile> = Vec::new();
        for file in files {
            let mut file = file.clone();
            if let Some(Piece { file: listed, text }) = file.extension::<Piece>() {
                let listed = listed.as_ref().filter(|listed| listed.copy.is_none())?;
                let (meta, mut text) = (listed.meta().ok()?, text.clone());
                // A plan would otherwise grow with the size of its files.
                let last = sent.last().filter(|last| last.object_meta.location == meta.location);
                let earlier = last.and_then(|last| last.extension::<Piece>()?.text.as_ref());
                if let Some(both) = earlier.zip(text.as_ref()).and_then(|(a, b)| a.joined(b)) {
                    text = Some(both);
                    sent.pop();
                }
                file.object_meta = meta;
                file = file.with_extension(Piece { file: None, text });
            }
            file.object_meta.e_tag.take_if(|_| is_local && is_shared && allows_copies);
            sent.push(file);
        }
        Some(sent)
    };
    rebuilt(scan, Arc::clone(source), detached)
}

/// What DataFusion can encode in place of a scan from [`scan_for_executors`].
pub fn stand_in(plan: &Plan) -> Option<Plan> {
    let scan = scan_of(plan)?;
    let source = scan.file_source();
    let stand_in = match (source.downcast_ref::<ScanSource>(), source.downcast_ref::<RowSource>()) {
        (Some(parquet), _) => Arc::clone(parquet.inner()),
        (_, rows) => with_projection_of(rows?, JsonSource::new(source.table_schema().clone()))?,
    };
    let noted = |file: &PartitionedFile| {
        let text = match file.extension::<Piece>() {
            Some(Piece { file: Some(_), .. }) => return None,
            piece => piece.and_then(|piece| piece.text.as_ref()).map(TextPiece::to_json),
        };
        let (note, mut file) = (Note { e_tag: file.object_meta.e_tag.clone(), text }, file.clone());
        file.partition_values.push(ScalarValue::from(serde_json::to_string(&note).ok()?));
        Some(file)
    };
    rebuilt(scan, stand_in, |files| files.iter().map(noted).collect())
}

/// The scan that a [`stand_in`] stands for.
pub fn scan_on_arrival(stand_in: &Plan) -> Result<Plan> {
    let restored = scan_of(stand_in).and_then(|scan| {
        let source = scan.file_source();
        let parquet = source.downcast_ref::<ParquetSource>();
        let source = match parquet {
            Some(own) => SoundReading::default().source(own.clone()),
            None => {
                let rows = RowSource::new(source.table_schema().clone(), true);
                with_projection_of(source.as_ref(), rows)?
            }
        };
        let restored = |file: &PartitionedFile| {
            let mut file = file.clone();
            let Note { e_tag, text } =
                serde_json::from_str(file.partition_values.pop()?.try_as_str()??).ok()?;
            file.object_meta.e_tag = e_tag;
            let text = text.map(TextPiece::from_json).transpose().ok()?;
            Some(if parquet.is_some() {
                file
            } else {
                file.with_extension(Piece { file: None, text })
            })
        };
        rebuilt(scan, source, |files| files.iter().map(restored).collect())
    });
    restored.ok_or_else(|| internal_datafusion_err!("a scan from another release"))
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::collect;
    use datafusion::prelude::SessionContext;

    use super::*;
    use crate::{FileSchema, is_unread, sql};

    #[tokio::test]
    async fn a_copy_of_a_path_is_not_taken_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let [path, copy] = ["a.csv", "b.csv"].map(|name| folder.path().join(name));
        std::fs::write(&path, "x\n1\n").unwrap();
        std::fs::write(&copy, "x\n2\n").unwrap();
        let ctx = SessionContext::new();
        FileSchema::register(&ctx, &[]).unwrap();
        let rows = sql(&ctx, &format!("SELECT * FROM '{}'", path.display())).await.unwrap();
        let plan = rows.create_physical_plan().await.unwrap();
        let sent = stand_in(&scan_for_executors(&plan, true).unwrap()).unwrap();
        let read = || collect(scan_on_arrival(&sent).unwrap(), ctx.task_ctx());
        assert_eq!(read().await.unwrap()[0].num_rows(), 1);
        std::fs::rename(copy, &path).unwrap();
        assert!(is_unread(&read().await.unwrap_err()));
        std::fs::remove_file(path).unwrap();
        assert!(is_unread(&read().await.unwrap_err()));
    }
}
