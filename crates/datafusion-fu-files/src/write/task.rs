//! An executor's share of a write: it stages the rows of its partitions, and tells of its files.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, execute_input_stream,
};
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::commit::Staging;
use super::file::Settings;
use super::options::{Folder, Target};
use super::{partitioned, store};
use crate::location::Location;

type Plan = Arc<dyn ExecutionPlan>;

pub const UNREACHED: &str = "an executor cannot write in the client's folder";

static REPORTS: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("staged", DataType::Utf8, false)])));

/// What every task of a write is told.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub location: String,
    pub staging: String,
    pub encoding: Settings,
    pub folder: Folder,
    /// For each column, whether the target takes NULL.
    pub nullable: Vec<bool>,
}

/// What one partition has staged.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub rows: u64,
    /// Each file's staged name, and the folder that it belongs in.
    pub files: Vec<(String, String)>,
}

impl Report {
    pub fn all_in(batch: &RecordBatch) -> Result<Vec<Self>> {
        let texts = batch.column(0).as_string::<i32>().iter().flatten();
        texts.map(|text| serde_json::from_str(text).map_err(from_another_release)).collect()
    }
}

fn from_another_release(error: serde_json::Error) -> datafusion::error::DataFusionError {
    internal_datafusion_err!("a write from another release: {error}")
}

/// Writes its input to hidden files, under names that no other run of it uses. They count only if
/// the client commits them, so it may be run any number of times.
#[derive(Debug)]
pub struct StageFilesExec {
    assignment: Arc<Assignment>,
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl StageFilesExec {
    pub(super) fn plan(assignment: Arc<Assignment>, input: Plan) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&REPORTS)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Arc::new(Self { assignment, input, properties })
    }

    /// All but its input.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self.assignment.as_ref()).map_err(from_another_release)
    }

    /// The node that gave `bytes`.
    pub fn from_bytes(bytes: &[u8], input: Plan) -> Result<Plan> {
        Ok(Self::plan(serde_json::from_slice(bytes).map_err(from_another_release)?, input))
    }
}

impl Assignment {
    /// Fails unless this process is in the very staging folder that the client has just made.
    async fn join(&self, context: &TaskContext) -> Result<(Arc<Staging>, Arc<Target>)> {
        let unreached = |cause: &dyn fmt::Display| exec_datafusion_err!("{UNREACHED} ({cause})");
        let location = Location::parse(context.runtime_env().as_ref(), &self.location)
            .map_err(|error| unreached(&error.message()))?;
        let store = store::open(&location);
        store.join(&self.staging).await.map_err(|error| unreached(&error))?;
        let (encoding, folder) = (self.encoding.encoding()?, Some(self.folder.clone()));
        let target = Arc::new(Target { location, encoding, folder });
        Ok((Arc::new(Staging::new(store, self.staging.clone(), &target)), target))
    }

    async fn stage(
        &self,
        input: Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        let (staging, target) = self.join(&context).await?;
        let schema = input.schema();
        let fields = schema.fields().iter().zip(&self.nullable);
        let fields = fields.map(|(field, nullable)| Field::clone(field).with_nullable(*nullable));
        let wanted = Schema::new_with_metadata(Fields::from_iter(fields), schema.metadata.clone());
        let rows = execute_input_stream(input, Arc::new(wanted), partition, Arc::clone(&context))?;
        let schema = rows.schema();
        let mut rows = rows.try_filter(|batch| ready(batch.num_rows() > 0));
        let Some(first) = rows.try_next().await? else {
            return Ok(RecordBatch::new_empty(Arc::clone(&REPORTS)));
        };
        let rows = RecordBatchStreamAdapter::new(schema, stream::iter([Ok(first)]).chain(rows));
        // Each of the executor's threads may have a write of its own.
        let writers = tokio::runtime::Handle::current().metrics().num_workers();
        let staged =
            partitioned::stage(&staging, &target, Box::pin(rows), &context, writers).await?;
        let files = staged.files.into_iter().map(|file| (file.staged, file.partition)).collect();
        let report = serde_json::json!(Report { rows: staged.rows, files }).to_string();
        let column = Arc::new(StringArray::from(vec![report]));
        Ok(RecordBatch::try_new(Arc::clone(&REPORTS), vec![column])?)
    }
}

impl DisplayAs for StageFilesExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.assignment.location)
    }
}

impl ExecutionPlan for StageFilesExec {
    fn name(&self) -> &str {
        "StageFilesExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.assignment), inputs.swap_remove(0)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (assignment, input) = (Arc::clone(&self.assignment), Arc::clone(&self.input));
        let report = stream::once(async move { assignment.stage(input, partition, context).await });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), report)))
    }
}
