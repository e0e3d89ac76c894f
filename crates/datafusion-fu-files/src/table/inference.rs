//! Who makes the first pass over a text file: this process, or a cluster's executors.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::collect;
use parking_lot::Mutex;

use crate::error::Warnings;
use crate::listing::Listed;
use crate::names::Format;
use crate::options::TextOptions;
use crate::portable::{Run, SMALL_PATH_BYTES};
use crate::source::{Content, Origin, Piece, RowSource};
use crate::text::{FirstPass, TextFile};

/// After a failure, executors are not asked for this long.
const PAUSE: Duration = Duration::from_secs(60);

/// As an extension of a session's config, it has executors infer the types of large text files.
pub struct RemoteInference {
    run: Run,
    /// When they last failed to read a file in each store.
    failed: Mutex<HashMap<ObjectStoreUrl, Instant>>,
}

impl fmt::Debug for RemoteInference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RemoteInference")
    }
}

impl RemoteInference {
    /// On the cluster that `run` stands for.
    pub fn new(run: Run) -> Self {
        Self { run, failed: Mutex::default() }
    }

    fn takes(&self, file: &Listed) -> bool {
        file.stamp.size >= SMALL_PATH_BYTES
            && file.copy.is_none()
            && self.failed.lock().get(&file.store()).is_none_or(|when| when.elapsed() > PAUSE)
    }

    /// It travels as a scan of the file, and so is checked to be of that very file.
    async fn ask(
        &self,
        pass: FirstPass,
        file: &Listed,
        state: &SessionState,
    ) -> Result<Vec<RecordBatch>> {
        let schema = Arc::new(Schema::new(vec![Field::new("inferred", DataType::Utf8, true)]));
        let piece =
            Piece { file: Origin::Listed(file.clone()), content: Content::FirstPass(pass.into()) };
        let scan = FileScanConfigBuilder::new(
            file.store(),
            Arc::new(RowSource::new(schema.into(), false)),
        )
        .with_file(PartitionedFile::new_from_meta(file.meta()?).with_extension(piece));
        collect((self.run)(DataSourceExec::from_data_source(scan.build()))?, state.task_ctx()).await
    }
}

/// A fault in the file is always found here too, and so told in the same words.
pub async fn infer(
    format: Format,
    file: Listed,
    options: TextOptions,
    state: &SessionState,
) -> Result<TextFile> {
    let warnings = Warnings::of(state.config());
    if let Some(remote) =
        state.config().get_extension::<RemoteInference>().filter(|own| own.takes(&file))
    {
        let rows = remote.ask(FirstPass::new(format, &file, options.clone()), &file, state).await;
        let rows =
            rows.inspect_err(|_| _ = remote.failed.lock().insert(file.store(), Instant::now()));
        if let Some((inferred, said)) = rows.ok().and_then(|rows| FirstPass::answer_in(&rows)) {
            said.into_iter().for_each(|warning| warnings.warn(warning));
            return Ok(inferred);
        }
    }
    TextFile::open(format, file, options, warnings).await
}
