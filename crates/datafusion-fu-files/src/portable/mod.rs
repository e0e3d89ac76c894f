//! Our scans in plans that travel to other processes.
//!
//! Each is sent as one of DataFusion's scans, its *stand-in*. What that would lose goes with each
//! file as one more partition value.

#[cfg(test)]
mod tests;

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
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::listing::Listed;
use crate::parquet::SoundReading;
use crate::source::{Content, Origin, Piece, RowSource};

type Plan = Arc<dyn ExecutionPlan>;

/// Makes a node that runs a plan on a cluster.
pub type Run = Arc<dyn Fn(Plan) -> Result<Plan> + Send + Sync>;

/// A client reads smaller CSV, JSON and Arrow paths itself, which costs less than a job.
pub const SMALL_PATH_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Note {
    e_tag: Option<String>,
    /// Where the file is, and what to read of it. `None` for Parquet.
    piece: Option<(String, Content)>,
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
    let checked = |meta: ObjectMeta| ObjectMeta {
        e_tag: meta.e_tag.filter(|_| !(is_local && is_shared && allows_copies)),
        ..meta
    };
    let detached = |files: &[PartitionedFile]| {
        let mut sent: Vec<PartitionedFile> = Vec::new();
        for file in files {
            let Some(Piece { file: origin, content }) = file.extension() else {
                sent.push(PartitionedFile {
                    object_meta: checked(file.object_meta.clone()),
                    ..file.clone()
                });
                continue;
            };
            let Origin::Listed(listed @ Listed { copy: None, .. }) = origin else { return None };
            let mut content = content.clone();
            // A plan would otherwise grow with the size of its files.
            let last = sent.last().filter(|last| last.path() == file.path());
            let earlier = last.and_then(|last| last.extension::<Piece>()?.content.text());
            if let Some(both) = earlier.zip(content.text()).and_then(|(a, b)| a.joined(b)) {
                content = Content::Text(both);
                sent.pop();
            }
            let origin = Origin::Sent(checked(listed.meta().ok()?));
            sent.push(file.clone().with_extension(Piece { file: origin, content }));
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
        let note = match file.extension() {
            None => Note { e_tag: file.object_meta.e_tag.clone(), piece: None },
            Some(Piece { file: Origin::Sent(meta), content }) => Note {
                e_tag: meta.e_tag.clone(),
                piece: Some((meta.location.to_string(), content.clone())),
            },
            Some(_) => return None,
        };
        let mut file = file.clone();
        file.partition_values.push(ScalarValue::from(serde_json::to_string(&note).ok()?));
        Some(file)
    };
    rebuilt(scan, stand_in, |files| files.iter().map(noted).collect())
}

/// The scan that a [`stand_in`] stands for.
pub fn scan_on_arrival(stand_in: &Plan) -> Result<Plan> {
    let restored = scan_of(stand_in).and_then(|scan| {
        let source = scan.file_source();
        let source = match source.downcast_ref::<ParquetSource>() {
            Some(own) => SoundReading::default().source(own.clone()),
            None => {
                let rows = RowSource::new(source.table_schema().clone(), true);
                with_projection_of(source.as_ref(), rows)?
            }
        };
        let restored = |file: &PartitionedFile| {
            let mut file = file.clone();
            let Note { e_tag, piece } =
                serde_json::from_str(file.partition_values.pop()?.try_as_str()??).ok()?;
            file.object_meta.e_tag = e_tag;
            let Some((location, content)) = piece else { return Some(file) };
            let meta =
                ObjectMeta { location: Path::parse(location).ok()?, ..file.object_meta.clone() };
            Some(file.with_extension(Piece { file: Origin::Sent(meta), content }))
        };
        rebuilt(scan, source, |files| files.iter().map(restored).collect())
    });
    restored.ok_or_else(|| internal_datafusion_err!("a scan from another release"))
}
