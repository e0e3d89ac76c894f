//! Our scans in plans that travel to other processes.
//!
//! Each is sent as one of DataFusion's Parquet scans, which need no codec. What that would lose goes
//! with each file as one more partition value, so that a task gets only that of its own files.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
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
    /// None for a local file, of which each machine may have a copy.
    e_tag: Option<String>,
    text: Option<serde_json::Value>,
}

fn scan_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn rebuilt(scan: &FileScanConfig, source: Arc<dyn FileSource>, groups: Vec<FileGroup>) -> Plan {
    let scan =
        FileScanConfigBuilder::from(scan.clone()).with_source(source).with_file_groups(groups);
    DataSourceExec::from_data_source(scan.build())
}

fn with_projection_of(
    other: &dyn FileSource,
    source: Arc<dyn FileSource>,
) -> Option<Arc<dyn FileSource>> {
    match other.projection() {
        Some(projection) => source.try_pushdown_projection(projection).ok()?,
        None => Some(source),
    }
}

/// `plan` in a form that DataFusion can encode, if it is a scan of ours that another process can
/// run. That process must pass it through [`scan_on_arrival`].
pub fn scan_for_sending(plan: &Plan) -> Option<Plan> {
    let scan = scan_of(plan)?;
    let source = scan.file_source();
    let stand_in = match (source.downcast_ref::<ScanSource>(), source.downcast_ref::<RowSource>()) {
        (Some(parquet), _) => Arc::clone(parquet.inner()),
        (_, Some(rows)) if rows.is_shared => {
            with_projection_of(rows, Arc::new(ParquetSource::new(rows.table_schema().clone())))?
        }
        _ => return None,
    };
    let is_local = scan.object_store_url == ObjectStoreUrl::local_filesystem();
    let noted = |file: &PartitionedFile| {
        let (mut file, mut text) = (file.clone(), None);
        if let Some(piece) = file.extension::<Piece>() {
            text = Some(piece.text.as_ref()?.to_json()?);
            file.object_meta = piece.file.as_ref()?.meta().ok()?;
        }
        let note = Note { e_tag: file.object_meta.e_tag.clone().filter(|_| !is_local), text };
        file.partition_values.push(ScalarValue::from(serde_json::to_string(&note).ok()?));
        Some(file)
    };
    let groups = scan
        .file_groups
        .iter()
        .map(|group| group.iter().map(noted).collect::<Option<_>>().map(FileGroup::new));
    Some(rebuilt(scan, stand_in, groups.collect::<Option<_>>()?))
}

/// The scan that `plan` stands for, if it came from [`scan_for_sending`].
pub fn scan_on_arrival(plan: &Plan) -> Result<Option<Plan>> {
    let Some(scan) = scan_of(plan) else { return Ok(None) };
    let (source, width) = (scan.file_source(), scan.table_partition_cols().len());
    if !scan
        .file_groups
        .iter()
        .flat_map(FileGroup::iter)
        .any(|file| file.partition_values.len() > width)
    {
        return Ok(None);
    }
    let mut is_text = false;
    let mut restored = |file: &PartitionedFile| {
        let mut file = file.clone();
        let note: Note = serde_json::from_str(file.partition_values.pop()?.try_as_str()??).ok()?;
        file.object_meta.e_tag = note.e_tag;
        let Some(text) = note.text else { return Some(file) };
        is_text = true;
        Some(
            file.with_extension(Piece { file: None, text: Some(TextPiece::from_json(text).ok()?) }),
        )
    };
    let groups = scan
        .file_groups
        .iter()
        .map(|group| group.iter().map(&mut restored).collect::<Option<_>>().map(FileGroup::new));
    let groups: Option<Vec<_>> = groups.collect();
    let source = match is_text {
        true => with_projection_of(
            source.as_ref(),
            Arc::new(RowSource::new(source.table_schema().clone(), true)),
        ),
        false => source.downcast_ref().cloned().map(|own| SoundReading::default().source(own)),
    };
    let (source, groups) = source
        .zip(groups)
        .ok_or_else(|| internal_datafusion_err!("a scan from another release"))?;
    Ok(Some(rebuilt(scan, source, groups)))
}
