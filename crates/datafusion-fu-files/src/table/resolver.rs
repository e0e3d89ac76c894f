//! Opens paths as tables. Files are listed at every use, and read again only if they have changed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::arrow::datatypes::Fields;
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt};
use parking_lot::{Mutex, RwLock};

use super::Snapshot;
use super::layout::Layout;
use crate::error::{Warnings, file_error};
use crate::ipc;
use crate::listing::{self, Listed, Listing, Pipes, Stamp, is_pipe, kind};
use crate::names::Format;
use crate::options::Request;
use crate::parquet::{ParquetFile, Uuids};
use crate::partitions::{PartitionFolder, folders};
use crate::text::TextFile;

#[derive(Debug)]
pub struct Resolver {
    state: Weak<RwLock<SessionState>>,
    /// By request and settings.
    tables: Mutex<HashMap<String, (Vec<Listing>, Resolved)>>,
    parquet_files: Opened<ParquetFile>,
    text_files: Opened<TextFile>,
    arrow_files: Opened<Fields>,
    pipes: Pipes,
}

pub type Resolved = (Arc<Snapshot>, Arc<Layout>);

/// What is known of each file under some options, while its stamp holds.
type Opened<T> = Mutex<HashMap<(PathBuf, Arc<str>), (Stamp, Arc<T>)>>;

impl Resolver {
    pub fn new(ctx: &SessionContext) -> Arc<Self> {
        let (tables, parquet_files, text_files, arrow_files, pipes) = Default::default();
        Arc::new(Self {
            state: ctx.state_weak_ref(),
            tables,
            parquet_files,
            text_files,
            arrow_files,
            pipes,
        })
    }

    pub fn state(&self) -> Result<SessionState> {
        let state = self.state.upgrade().ok_or_else(|| internal_datafusion_err!("no session"))?;
        Ok(state.read().clone())
    }

    pub async fn resolve(&self, request: &Request) -> Result<Resolved> {
        let state = Arc::new(self.state()?);
        let mut listings = Vec::new();
        for path in &request.paths {
            let listing = match is_pipe(path) {
                true => Listing {
                    files: vec![self.pipes.file(&state, path).await?],
                    ..Listing::default()
                },
                false => listing::list(state.runtime_env(), path).await?,
            };
            // A table with declared columns may be waiting for its first INSERT.
            if request.declared.is_none() {
                listing.check_has_files(path)?;
            }
            listings.push(listing);
        }
        let key = format!("{request:?} {}", parquet_settings(&state, request));
        if let Some((_, known)) = self.tables.lock().get(&key).filter(|(old, _)| *old == listings) {
            return Ok(known.clone());
        }
        for (listing, path) in listings.iter().zip(&request.paths).filter(|_| !request.loose_files)
        {
            listing.check_are_loose(path).await?;
        }
        let mut seen = HashSet::new();
        let files =
            listings.iter().flat_map(Listing::data_files).filter(|file| seen.insert(&file.path));
        let resolved = self.open(state, request, files.cloned().collect()).await?;
        self.tables.lock().insert(key, (listings, resolved.clone()));
        Ok(resolved)
    }

    async fn open(
        &self,
        state: Arc<SessionState>,
        request: &Request,
        files: Vec<Listed>,
    ) -> Result<Resolved> {
        if let Some(other) = files.iter().find(|file| file.store() != files[0].store()) {
            let problem = "the files of a table lie on this machine or in one bucket; read the others apart, and add them with UNION ALL";
            return Err(file_error(&other.path, problem));
        }
        let (warnings, threads) =
            (Warnings::of(state.config()), state.config().target_partitions());
        let (format, mut files) =
            kind::choose(&files, request.format, &request.name(), &warnings).await?;
        let mut uuids = Uuids::default();
        let snapshot = match format {
            Format::Parquet => {
                // Spark leaves such files where a task had no rows.
                files.retain(|file| file.stamp.size > 0 || request.declared.is_none());
                let opened = open_parquet(&self.parquet_files, state, request, &files).await?;
                opened.iter().for_each(|file| uuids.extend(&file.uuids));
                Snapshot::from_parquet(request, &files, &opened, &warnings)?
            }
            Format::Arrow => {
                let open = |file: Listed| async move {
                    ipc::columns(&file).map_err(|error| file_error(&file.path, error))
                };
                let opened = open_all(&self.arrow_files, "".into(), &files, threads, open).await?;
                opened.iter().for_each(|columns| uuids.extend(&Uuids::of_arrow(columns)));
                Snapshot::from_arrow(request, &files, &opened, &warnings)?
            }
            _ => {
                let open = |file| {
                    let (options, state) = (request.text.clone(), Arc::clone(&state));
                    async move { super::inference::infer(format, file, options, &state).await }
                };
                let options = format!("{format} {:?}", request.text);
                let opened =
                    open_all(&self.text_files, options.into(), &files, threads, open).await?;
                let opened = without_empty(&mut files, opened, request, &warnings)?;
                Snapshot::from_text(request, &files, &opened, &warnings)?
            }
        };
        Ok((Arc::new(snapshot), Arc::new(Layout::new(format, &files, uuids))))
    }
}

/// Spark writes empty files for empty partitions, so among others they are only worth a warning.
pub(super) fn without_empty(
    files: &mut Vec<Listed>,
    opened: Vec<Arc<TextFile>>,
    request: &Request,
    warnings: &Warnings,
) -> Result<Vec<Arc<TextFile>>> {
    let (filled, empty): (Vec<_>, Vec<_>) =
        files.drain(..).zip(opened).partition(|(_, file)| file.has_columns());
    if let Some((first, _)) = empty.first().filter(|_| request.declared.is_none()) {
        if filled.is_empty() {
            return Err(file_error(&first.path, "the file is empty, so it has no columns"));
        }
        let others = if empty.len() > 1 {
            format!(", as are {} more", empty.len() - 1)
        } else {
            String::new()
        };
        warnings.warn(format!("{}: the file is empty{others}", first.path.display()));
    }
    let opened;
    (*files, opened) = filled.into_iter().unzip();
    Ok(opened)
}

/// Those that shape the schema of a Parquet file.
fn parquet_settings(state: &SessionState, request: &Request) -> String {
    let parquet = request
        .parquet
        .as_ref()
        .map_or(&state.config_options().execution.parquet, |own| &own.global);
    let flags = [parquet.binary_as_string, parquet.schema_force_view_types, parquet.skip_metadata];
    format!("{flags:?} {:?} {:?}", parquet.coerce_int96, parquet.coerce_int96_tz)
}

/// The data files of the file, glob or folder at `path`, which must all be Parquet, each with the
/// partition folders that it lies in.
pub async fn parquet_files(
    state: SessionState,
    path: &str,
) -> Result<Vec<(Arc<ParquetFile>, Vec<PartitionFolder>)>> {
    let listing = listing::list(state.runtime_env(), path).await?;
    listing.check_has_files(path)?;
    listing.check_are_loose(path).await?;
    let (_, files) =
        kind::choose(&listing.files, Some(Format::Parquet), path, &Warnings::of(state.config()))
            .await?;
    let opened =
        open_parquet(&Opened::default(), Arc::new(state), &Request::default(), &files).await?;
    Ok(opened.into_iter().zip(files.iter().map(folders)).collect())
}

async fn open_parquet(
    opened: &Opened<ParquetFile>,
    state: Arc<SessionState>,
    request: &Request,
    files: &[Listed],
) -> Result<Vec<Arc<ParquetFile>>> {
    let options =
        Arc::new(request.parquet.clone().unwrap_or_else(|| state.default_table_options().parquet));
    let open = |file: Listed| {
        let (state, options) = (Arc::clone(&state), Arc::clone(&options));
        async move { ParquetFile::open(state.as_ref(), &options, &file).await }
    };
    let at_once = state.config().target_partitions() * 4;
    open_all(opened, parquet_settings(&state, request).into(), files, at_once, open).await
}

async fn open_all<T, F>(
    opened: &Opened<T>,
    options: Arc<str>,
    files: &[Listed],
    at_once: usize,
    open: impl Fn(Listed) -> F,
) -> Result<Vec<Arc<T>>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (open, options) = (&open, &options);
    let open_one = |file: Listed| async move {
        let key = (file.path.clone(), Arc::clone(options));
        if let Some((_, known)) = opened.lock().get(&key).filter(|(stamp, _)| *stamp == file.stamp)
        {
            return Ok(Arc::clone(known));
        }
        let task = SpawnedTask::spawn(open(file.clone()));
        let known = Arc::new(task.join_unwind().await.map_err(std::io::Error::from)??);
        opened.lock().insert(key, (file.stamp, Arc::clone(&known)));
        Ok(known)
    };
    futures::stream::iter(files.to_vec()).map(open_one).buffered(at_once).try_collect().await
}
