//! A session whose queries run on a cluster.
//!
//! The client makes the physical plan, and the scheduler only cuts it into stages. So every rule
//! and table of the session works as it does locally.

mod analyze;
mod encode;
mod exec;
mod job;
mod partitions;
mod results;
mod subqueries;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::NotInSubqueryRewrite;
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::prelude::SessionContext;
use datafusion_fu::distributed::{Cluster, Connection, InProcess, with_portable_operators};
use datafusion_fu_files::RemoteInference;
use encode::Paths;
use exec::ClusterExec;
use job::Scheduler;
pub use job::refusal;
pub use partitions::{DefaultPartitions, FEWEST_PARTITIONS};

use crate::workarounds::joins;
use crate::{Plan, Secret, codec, settings};

/// Registers the pack with `ctx`, and sends its queries to the scheduler at `address`, which is
/// `HOST:PORT`. The session's tables, functions and rules stay. Nothing is contacted until a
/// query runs, and `target_partitions` sets the number of tasks in a stage.
pub fn connect(ctx: &SessionContext, address: &str) -> Result<()> {
    let scheduler = Scheduler::at(address)?;
    datafusion_fu::register_all(ctx)?;
    let state = ctx.state();
    if state.physical_optimizers().iter().any(|rule| rule.name() == joins::RULE) {
        return plan_err!(
            "connect: the session is connected already; make a new one for {address}"
        );
    }
    let mut config = state.config().clone();
    let before = config.options().optimizer.clone();
    config = settings::with_ours(config.upgrade_for_ballista());
    let codec = codec::with_ours(Some(config.ballista_physical_extension_codec()));
    config = config.with_ballista_physical_extension_codec(codec);
    // Ballista's default sorts both sides of every join, however small one is.
    config.options_mut().optimizer.prefer_hash_join = before.prefer_hash_join;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery =
        before.enable_physical_uncorrelated_scalar_subquery;

    // Not `upgrade_for_ballista`, which drops functions, and puts this rule before `enrich`.
    let mut logical = state.optimizers().to_vec();
    let not_in = Arc::new(NotInSubqueryRewrite::new());
    logical.retain(|rule| rule.name() != not_in.name());
    let place = logical.iter().position(|rule| rule.name() == "decorrelate_predicate_subquery");
    logical.insert(place.unwrap_or(logical.len()), not_in);

    let mut physical = state.physical_optimizers().to_vec();
    with_portable_operators(&mut physical, joins::may_broadcast);
    let place = physical.iter().position(|rule| rule.name() == "EnsureRequirements");
    physical.insert(place.unwrap_or(0), Arc::new(joins::BroadcastOnlyWhereRight));

    let planner = ClusterPlanner { local: Arc::clone(state.query_planner()), scheduler };
    let planner = Arc::new(planner);
    let cluster = Arc::clone(&planner);
    config.set_extension(Arc::new(RemoteInference::new(Arc::new(move |plan| cluster.job(plan)))));
    config.set_extension(Arc::new(Connection(Arc::clone(&planner) as _)));
    *ctx.state_ref().write() =
        datafusion_fu::distributed::rebuild(&state, |builder: SessionStateBuilder| {
            builder
                .with_config(config)
                .with_optimizer_rules(logical)
                .with_physical_optimizer_rules(physical)
                .with_query_planner(planner)
        });
    Ok(())
}

/// As [`connect`], for a cluster of `dfu-cluster`, whose ports need its secret.
pub fn connect_with_secret(ctx: &SessionContext, address: &str, secret: &Secret) -> Result<()> {
    connect(ctx, address)?;
    let state = ctx.state_ref();
    let mut state = state.write();
    *state.config_mut() = secret.added_to(state.config().clone());
    Ok(())
}

#[derive(Debug)]
struct ClusterPlanner {
    local: Arc<dyn QueryPlanner + Send + Sync>,
    scheduler: Scheduler,
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let is_own = matches!(query, LogicalPlan::Explain(_))
            || session.config().get_extension::<InProcess>().is_some();
        match query {
            _ if is_own => self.local.create_physical_plan(query, session).await,
            LogicalPlan::Analyze(analyze) => {
                let plan = self.plan(&analyze.input, session).await?;
                let job = ClusterExec::new(self.scheduler.clone(), plan, Paths::Tried)?;
                Ok(Arc::new(job.analyzed(Arc::clone(analyze.schema.inner()))))
            }
            _ => self.distribute(self.plan(query, session).await?, session),
        }
    }
}

#[async_trait]
impl Cluster for ClusterPlanner {
    async fn plan(&self, query: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        let query = &subqueries::with_their_values(query, self, session).await?;
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return self.local.create_physical_plan(query, session).await;
        };
        let mut state = for_several_processes(state);
        let mut plan = self.local.create_physical_plan(query, &state).await?;
        if let Some(finer) = partitions::with_enough(&state, &plan)? {
            plan = self.local.create_physical_plan(query, &finer).await?;
            state = finer;
        }
        if joins::has_doubtful_broadcast(&plan, state.config_options())? {
            return self
                .local
                .create_physical_plan(query, &joins::without_broadcasts(&state))
                .await;
        }
        Ok(plan)
    }

    fn job(&self, plan: Plan) -> Result<Plan> {
        Ok(Arc::new(ClusterExec::new(self.scheduler.clone(), plan, Paths::Required)?))
    }
}

impl ClusterPlanner {
    fn distribute(&self, plan: Plan, session: &dyn Session) -> Result<Plan> {
        if let Some(sink) = plan.downcast_ref::<DataSinkExec>() {
            let rows = self.distribute(Arc::clone(sink.input()), session)?;
            return match write::on_executors(sink, &rows, &self.scheduler, session)? {
                Some(write) => Ok(write),
                None => replace_children_if_necessary(plan, vec![rows]),
            };
        }
        // There is nothing to compute if it merely reads what the client has.
        match encode::only_client_reads(write::unmerged(&plan), Paths::Inlined, session.config()) {
            true => Ok(plan),
            false => Ok(Arc::new(ClusterExec::new(self.scheduler.clone(), plan, Paths::Tried)?)),
        }
    }
}

/// Without the speed-ups that share state or have no encoding, whatever a `SET` has said.
fn for_several_processes(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    let options = &mut state.config_mut().options_mut().optimizer;
    options.enable_dynamic_filter_pushdown = false;
    options.enable_aggregate_dynamic_filter_pushdown = false;
    options.enable_join_dynamic_filter_pushdown = false;
    options.enable_topk_dynamic_filter_pushdown = false;
    options.enable_piecewise_merge_join = false;
    options.enable_window_topn = false;
    state
}
