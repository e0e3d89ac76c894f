//! Builds the nodes that a window lacks, and builds again those that turn out damaged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chrono::NaiveDate;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion_fu::distributed::Connection;
use datafusion_fu_files::Warnings;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::common::lazy::Batches;
use crate::query::{self, PartialAggregate};
use crate::report::{DayLine, Watcher};
use crate::run::part::Part;
use crate::run::plan::RunPlan;
use crate::source::count_as_read;
use crate::state;
use crate::state::{Cache, Node, Outlook, Stored};
use crate::{DayStatus, Report};

/// Each repair mends all damage that there is, so more are needed only while something deletes.
const REPAIRS: usize = 8;
/// Under a memory limit, each build at once should have room for its buffers and a useful table.
const BYTES_PER_BUILD: usize = 64 << 20;
const STUBS_AT_ONCE: usize = 16;

#[derive(Debug)]
pub(crate) struct Refresh {
    pub run_plan: RunPlan,
    /// One for each of the split's aggregates.
    pub parts: Vec<Arc<Part>>,
    pub report: Report,
    has_left_cluster: AtomicBool,
}

impl Refresh {
    /// Writes nothing, unless it `clears` the state.
    pub async fn open(run_plan: RunPlan, clears: bool) -> Result<Arc<Self>> {
        let RunPlan { job, state, folder, sources, .. } = &run_plan;
        let mut parts = Vec::new();
        for aggregate in run_plan.split.iter().flat_map(|split| &split.aggregates) {
            let lower =
                PartialAggregate::new(aggregate, job.function_version.as_deref(), state).await?;
            let read = query::scanned(&aggregate.input).into_iter().map(|(_, table)| table.index);
            let read = read.collect_vec();
            let day = |&date: &NaiveDate| {
                let keys = read.iter().map(|index| sources[*index].key_of(date));
                Node::day(date, keys.fold(lower.fingerprint, |key, files| key.and(files)))
            };
            let days = run_plan.present.iter().map(day).collect_vec();
            let cover =
                if job.per_day { days.clone() } else { state::cover(&run_plan.window, &days) };
            let (key, context) = (lower.fingerprint, state.task_ctx());
            let cache = Cache::open(folder, key, &lower.aggregation, context, clears).await?;
            parts.push(Arc::new(Part { lower, cache: Arc::new(cache), days, cover }));
        }
        let lines = day_lines(&run_plan, &parts).into();
        let report = Report { lines, meter: Arc::clone(&run_plan.meter) };
        Ok(Arc::new(Self { run_plan, parts, report, has_left_cluster: AtomicBool::new(false) }))
    }

    /// Whether the state is whole now, which it is not if the cap on days was reached.
    pub async fn build(self: &Arc<Self>) -> Result<bool> {
        self.run_plan.folder.mark().await?;
        self.run_plan.save_columns().await?;
        if let Some(first) = self.parts.first() {
            let cover = self.parts.iter().flat_map(|part| part.cover.clone()).collect();
            first.cache.note_use(cover, self.run_plan.keys_of_columns()).await?;
        }
        if let Some(cap) = self.run_plan.job.max_days {
            let absent_days = |part: &Part| {
                part.absent_under(&part.cover).into_iter().filter(|node| node.level == 0)
            };
            let dates = self.parts.iter().flat_map(|part| absent_days(part)).map(|day| day.first);
            let first_left_out = dates.collect::<BTreeSet<_>>().into_iter().nth(cap);
            if let Some(end) = first_left_out {
                for part in &self.parts {
                    let days = absent_days(part).filter(|day| day.first < end).collect_vec();
                    self.build_absent(part, &days).await?;
                }
                return Ok(false);
            }
        }
        for part in &self.parts {
            self.repairing(part, &part.cover, || async { Ok(()) }).await?;
        }
        Ok(true)
    }

    /// The rows of `part` over the days of `nodes`.
    pub async fn merged(
        self: Arc<Self>,
        part: Arc<Part>,
        nodes: Vec<Arc<Node>>,
    ) -> Result<Batches> {
        let merge = || async {
            let mut batches = part.merge(&nodes, &self.run_plan.state)?;
            let first = batches.try_next().await?;
            Ok(stream::iter(first.map(Ok)).chain(batches).boxed())
        };
        self.repairing(&part, &nodes, merge).await
    }

    /// Builds what `nodes` need and then does `work`, again if either meets damage.
    async fn repairing<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        part: &Arc<Part>,
        nodes: &[Arc<Node>],
        work: impl Fn() -> F,
    ) -> Result<T> {
        let mut repairs = 0;
        loop {
            let losses = part.cache.losses();
            let outcome = match self.build_absent(part, nodes).await {
                Ok(()) => work().await,
                Err(error) => Err(error),
            };
            if outcome.is_ok() || part.cache.losses() == losses || repairs == REPAIRS {
                return outcome;
            }
            part.audit(nodes).await;
            repairs += 1;
        }
    }

    /// Smallest first.
    async fn build_absent(self: &Arc<Self>, part: &Arc<Part>, nodes: &[Arc<Node>]) -> Result<()> {
        let mut by_level = BTreeMap::<_, Vec<_>>::new();
        for node in part.absent_under(nodes) {
            by_level.entry(node.level).or_default().push(node);
        }
        for mut nodes in by_level.into_values() {
            // Blocks of one size are alike. If the largest is not worth storing, no more are merged.
            let unknown = nodes.iter().filter(|node| node.level > 0).filter_map(|node| {
                let Outlook::Unknown(bytes) = part.outlook(node) else { return None };
                Some((bytes, Arc::clone(node)))
            });
            let mut unknown = unknown.sorted_by_key(|(bytes, _)| *bytes).collect_vec();
            if let Some((_, trial)) = unknown.pop() {
                self.build_all(part, vec![Arc::clone(&trial)]).await?;
                if let Some(stub @ (Stored::Children | Stored::Flat)) = part.cache.stored(&trial) {
                    let stubs = unknown.iter().map(|(_, node)| part.cache.write_stub(node, stub));
                    let stubs = stream::iter(stubs.collect_vec()).buffer_unordered(STUBS_AT_ONCE);
                    stubs.try_collect::<()>().await?;
                }
                nodes.retain(|node| part.cache.stored(node).is_none());
            }
            self.build_all(part, nodes).await?;
        }
        Ok(())
    }

    /// Many nodes get a thread each, and few share all threads.
    async fn build_all(self: &Arc<Self>, part: &Arc<Part>, nodes: Vec<Arc<Node>>) -> Result<()> {
        let threads = self.run_plan.state.config().target_partitions();
        // One more than the threads, which would otherwise idle while files are read and written.
        let at_once = match self.run_plan.state.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => (bytes / BYTES_PER_BUILD).clamp(1, threads + 1),
            _ => threads + 1,
        };
        let mut state = self.run_plan.state.clone();
        state.config_mut().options_mut().execution.target_partitions =
            (threads / nodes.len().max(1)).max(1);
        let state = Arc::new(state);
        let builds = nodes.into_iter().map(|node| {
            let build = Arc::clone(self).build_node(Arc::clone(part), node, Arc::clone(&state));
            async move {
                SpawnedTask::spawn(build).join_unwind().await.map_err(std::io::Error::from)?
            }
            .boxed()
        });
        stream::iter(builds.collect_vec()).buffer_unordered(at_once).try_collect().await
    }

    async fn build_node(
        self: Arc<Self>,
        part: Arc<Part>,
        node: Arc<Node>,
        state: Arc<SessionState>,
    ) -> Result<()> {
        if node.level > 0 {
            return part.build_block(&node, &state).await;
        }
        self.build_day(&part, &node, &state).await?;
        self.run_plan.meter.days.lock().insert(node.first);
        self.run_plan.job.watcher.0.iter().for_each(|watch| watch(&self.report));
        let of_session = state.config().get_extension::<Watcher>();
        of_session.iter().flat_map(|watcher| &watcher.0).for_each(|watch| watch(&self.report));
        Ok(())
    }

    /// On the cluster if there is one, until it fails for any reason. Its executors may lack the
    /// files or the host's functions, and an error in the query comes again here.
    async fn build_day(&self, part: &Part, node: &Node, state: &SessionState) -> Result<()> {
        let RunPlan { meter, sources, .. } = &self.run_plan;
        let tables = self.run_plan.tables_of(&[node.first], meter)?;
        let connection = state.config().get_extension::<Connection>();
        let Some(connection) = connection.filter(|_| !self.has_left_cluster.load(Relaxed)) else {
            return part.build_day(node, &tables, state, None).await;
        };
        let Err(cause) = part.build_day(node, &tables, state, Some(connection.0.as_ref())).await
        else {
            // Text has been counted already.
            for (source, _) in sources.iter().zip(&tables).filter(|(_, table)| table.text.is_none())
            {
                count_as_read(source.files_of(node.first), meter);
            }
            return Ok(());
        };
        let is_first = !self.has_left_cluster.swap(true, Relaxed);
        part.build_day(node, &tables, state, None).await?;
        if is_first {
            let cause = cause.find_root().message();
            Warnings::of(state.config()).warn(format!(
                "incremental: the client computes the days, since the executors do not see the same files, or \
                 cannot run the query ({cause})"
            ));
        }
        Ok(())
    }
}

fn day_lines(run_plan: &RunPlan, parts: &[Arc<Part>]) -> Vec<DayLine> {
    let mut stale = BTreeMap::new();
    for part in parts {
        for day in part.absent_under(&part.cover).into_iter().filter(|node| node.level == 0) {
            let has_changed = part.cache.has_seen(day.first);
            *stale.entry(day.first).or_default() |= has_changed;
        }
    }
    let line = |date: NaiveDate| {
        let has = |source: &crate::source::Source| source.days.contains_key(&date);
        let is_present = match run_plan.job.skips_missing {
            true => run_plan.sources.iter().any(has),
            false => run_plan.sources.iter().all(has),
        };
        let status = match stale.get(&date) {
            _ if !is_present => DayStatus::Missing,
            Some(true) => DayStatus::Changed,
            None if !parts.is_empty() => DayStatus::Cached,
            _ => DayStatus::New,
        };
        let files = run_plan.sources.iter().flat_map(|source| source.files_of(date));
        let bytes = files.clone().map(|file| file.object.size).sum();
        DayLine { date, status, files: files.count(), bytes }
    };
    run_plan.dates().map(line).collect()
}
