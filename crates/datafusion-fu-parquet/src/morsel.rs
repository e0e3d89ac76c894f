//! Gives DataFusion's file stream the batches of each file, from our decoder or from its own.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use crate::open::open;
use crate::panics;
use crate::scanner::Scanner;

#[derive(Debug)]
pub(crate) struct Morsels {
    scanner: Arc<Scanner>,
    fallback: Box<dyn Morselizer>,
}

impl Morsels {
    pub fn new(scanner: Scanner) -> Result<Self> {
        Ok(Self { fallback: scanner.fallback()?, scanner: Arc::new(scanner) })
    }
}

impl Morselizer for Morsels {
    fn plan_file(&self, file: PartitionedFile) -> Result<Box<dyn MorselPlanner>> {
        let origin = Arc::new((Arc::clone(&self.scanner), file.object_meta.clone()));
        let planner = match self.scanner.can_decode() {
            true => Box::new(Ours(Arc::clone(&self.scanner), file)),
            false => self.fallback.plan_file(file)?,
        };
        Ok(Box::new(Explained(planner, origin)))
    }
}

/// A whole file is one morsel.
#[derive(Debug)]
struct Ours(Arc<Scanner>, PartitionedFile);

impl MorselPlanner for Ours {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        Ok(Some(MorselPlan::new().with_morsels(vec![self])))
    }
}

impl Morsel for Ours {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let Self(scanner, file) = *self;
        let parts = stream::once(open(scanner, file));
        let parts = parts.map_ok(|parts| stream::iter(parts).map(Ok)).try_flatten();
        parts.and_then(async |part| part.batches()).try_flatten().boxed()
    }
}

type Origin = Arc<(Arc<Scanner>, ObjectMeta)>;

/// A step in reading whose errors name their file.
#[derive(Debug)]
struct Explained<T>(T, Origin);

async fn explained(error: DataFusionError, origin: Origin) -> DataFusionError {
    origin.0.explain(error, &origin.1).await
}

impl MorselPlanner for Explained<Box<dyn MorselPlanner>> {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        let Self(planner, file) = *self;
        let mut plan = match planner.plan() {
            Ok(None) => return Ok(None),
            Ok(Some(plan)) => plan,
            Err(error) => {
                return Ok(Some(
                    MorselPlan::new().with_pending_planner(explained(error, file).map(Err)),
                ));
            }
        };
        let morsels = plan
            .take_morsels()
            .into_iter()
            .map(|own| Box::new(Explained(own, Arc::clone(&file))) as _);
        let planners = plan
            .take_ready_planners()
            .into_iter()
            .map(|own| Box::new(Explained(own, Arc::clone(&file))) as _);
        let mut ours =
            MorselPlan::new().with_morsels(morsels.collect()).with_planners(planners.collect());
        if let Some(pending) = plan.take_pending_planner() {
            ours.set_pending_planner(async move {
                match pending.await {
                    Ok(planner) => Ok(Box::new(Explained(planner, file)) as _),
                    Err(error) => Err(explained(error, file).await),
                }
            });
        }
        Ok(Some(ours))
    }
}

impl Morsel for Explained<Box<dyn Morsel>> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let Self(morsel, file) = *self;
        panics::stream(morsel.into_stream())
            .or_else(move |error| explained(error, Arc::clone(&file)).map(Err))
            .boxed()
    }
}
