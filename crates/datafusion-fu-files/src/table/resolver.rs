//! Opens paths as tables. Files are listed at every use, and read again only if they have changed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::catalog::TableProvider;
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt};
use parking_lot::{Mutex, RwLock};

use super::Snapshot;
use super::path::{FileTable, Layout};
use crate::error::Warnings;
use crate::listing::{self, Listed, Listing, Stamp, kind};
use crate::names::Format;
use crate::parquet::ParquetFile;
use crate::partitions::{PartitionFolder, folders};
use crate::text::{self, TextFile};

#[derive(Debug)]
pub struct Resolver {
    state: Weak<RwLock<SessionState>>,
    snapshots: Mutex<HashMap<String, Resolved>>,
    parquet_files: Opened<ParquetFile>,
    text_files: Opened<TextFile>,
    /// The settings that shaped the schemas of the Parquet files.
    parquet_settings: Mutex<String>,
}

type Resolved = (Listing, Arc<Snapshot>, Arc<Layout>);

/// What is known of each file, while its stamp holds.
type Opened<T> = Mutex<HashMap<PathBuf, (Stamp, Arc<T>)>>;

impl Resolver {
    pub fn new(ctx: &SessionContext) -> Arc<Self> {
        Arc::new(Self {
            state: ctx.state_weak_ref(),
            snapshots: Mutex::default(),
            parquet_files: Mutex::default(),
            text_files: Mutex::default(),
            parquet_settings: Mutex::default(),
        })
    }

    /// The file, glob or folder at `path`, as a table.
    pub async fn table(self: &Arc<Self>, path: &str) -> Result<Arc<dyn TableProvider>> {
        let (snapshot, layout) = self.snapshot(path).await?;
        Ok(Arc::new(FileTable::new(Arc::clone(self), path, snapshot.schema.clone(), layout)))
    }

    pub async fn snapshot(&self, path: &str) -> Result<(Arc<Snapshot>, Arc<Layout>)> {
        let state = self.state.upgrade().ok_or_else(|| internal_datafusion_err!("no session"))?;
        self.follow_settings(&state.read());
        let runtime = Arc::clone(state.read().runtime_env());
        let listing = listing::list(&runtime, path).await?;
        if let Some((_, snapshot, layout)) =
            self.snapshots.lock().get(path).filter(|(old, ..)| *old == listing)
        {
            return Ok((Arc::clone(snapshot), Arc::clone(layout)));
        }
        let state = Arc::new(state.read().clone());
        let threads = state.config().target_partitions();
        let warnings = Warnings::of(state.config());
        let fixed = listing.fixed_parts;
        let (snapshot, layout) = match kind::choose(&listing.files, &warnings)? {
            (Format::Parquet, files) => {
                let files = open_parquet(&self.parquet_files, state, files).await?;
                let paths: Vec<_> = files.iter().map(|file| file.path.as_path()).collect();
                (
                    Snapshot::inferred_from_parquet(&files, fixed, &warnings)?,
                    Layout::new(Format::Parquet, &paths, fixed),
                )
            }
            (kind, files) => {
                let open = |file| TextFile::open(kind, file, warnings.clone());
                let files = text::without_empty(
                    open_all(&self.text_files, files, threads, open).await?,
                    &warnings,
                )?;
                let paths: Vec<_> = files.iter().map(|file| file.listed.path.as_path()).collect();
                (
                    Snapshot::inferred_from_text(&files, fixed, &warnings)?,
                    Layout::new(files[0].format(), &paths, fixed),
                )
            }
        };
        let snapshot = Arc::new(snapshot);
        self.snapshots
            .lock()
            .insert(path.to_owned(), (listing, Arc::clone(&snapshot), Arc::clone(&layout)));
        Ok((snapshot, layout))
    }

    fn follow_settings(&self, state: &SessionState) {
        let parquet = &state.config_options().execution.parquet;
        let flags =
            [parquet.binary_as_string, parquet.schema_force_view_types, parquet.skip_metadata];
        let settings =
            format!("{flags:?} {:?} {:?}", parquet.coerce_int96, parquet.coerce_int96_tz);
        if std::mem::replace(&mut *self.parquet_settings.lock(), settings.clone()) != settings {
            self.snapshots.lock().clear();
            self.parquet_files.lock().clear();
        }
    }
}

/// The data files of the file, glob or folder at `path`, which must all be Parquet, each with the
/// partition folders that it lies in.
pub async fn parquet_files(
    state: SessionState,
    path: &str,
) -> Result<Vec<(Arc<ParquetFile>, Vec<PartitionFolder>)>> {
    let Listing { files, fixed_parts } = listing::list(state.runtime_env(), path).await?;
    let files = open_parquet(&Opened::default(), Arc::new(state), files).await?;
    Ok(files
        .into_iter()
        .map(|file| (Arc::clone(&file), folders(&file.path, fixed_parts)))
        .collect())
}

async fn open_parquet(
    opened: &Opened<ParquetFile>,
    state: Arc<SessionState>,
    files: Vec<Listed>,
) -> Result<Vec<Arc<ParquetFile>>> {
    let open = |file: Listed| {
        let state = Arc::clone(&state);
        async move { ParquetFile::open(state.as_ref(), &file).await }
    };
    open_all(opened, files, state.config().target_partitions() * 4, open).await
}

async fn open_all<T, F>(
    opened: &Opened<T>,
    files: Vec<Listed>,
    at_once: usize,
    open: impl Fn(Listed) -> F,
) -> Result<Vec<Arc<T>>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let open = &open;
    let open_one = |file: Listed| async move {
        if let Some((_, known)) =
            opened.lock().get(&file.path).filter(|(stamp, _)| *stamp == file.stamp)
        {
            return Ok(Arc::clone(known));
        }
        let task = SpawnedTask::spawn(open(file.clone()));
        let known = Arc::new(task.join_unwind().await.map_err(std::io::Error::from)??);
        opened.lock().insert(file.path, (file.stamp, Arc::clone(&known)));
        Ok(known)
    };
    futures::stream::iter(files).map(open_one).buffered(at_once).try_collect().await
}
