//! The table functions as methods of `DataFrame`.

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::prelude::DataFrame;

use crate::functions::diff::Report;
use crate::functions::enrich::{outer_join, report};
use crate::functions::events::sessions::Grain;
use crate::functions::profile;
use crate::functions::sample::listed;
use crate::functions::text::tf_idf;
use crate::register::install;
use crate::{
    AsofJoin, Changes, Dedup, Diff, FillGaps, Funnel, PageRank, Retention, SampleExact, Sessions,
    TfIdf,
};

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::DataFrame {}
}

/// The pack's table functions, without SQL text. They work on any frame, whether or not the pack
/// was registered with its session.
///
/// ```
/// use datafusion::prelude::*;
/// use datafusion_fu::{DataFrameExt, Dedup, Sessions};
///
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// let events = dataframe!("user" => ["a", "a", "b"], "ts" => [1, 50, 7])?;
///
/// let latest = events.clone().dedup(Dedup::latest([col("user")], [col("ts")]))?;
/// assert_eq!(latest.count().await?, 2);
///
/// let sessions = events.sessions(Sessions::new([col("user")], col("ts"), lit(10)))?;
/// assert_eq!(sessions.count().await?, 3);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait DataFrameExt: sealed::Sealed {
    /// Keeps the latest or earliest rows of each key, as SQL's `dedup` does.
    fn dedup(self, dedup: Dedup) -> Result<DataFrame>;

    /// Adds `session_number`, `session_start` and `session_id`, as SQL's `sessionize` does.
    fn sessionize(self, sessions: Sessions) -> Result<DataFrame>;

    /// Gives one row per session, as SQL's `sessions` does.
    fn sessions(self, sessions: Sessions) -> Result<DataFrame>;

    /// Gives how far each key gets through some steps, as SQL's `funnel` does.
    fn funnel(self, funnel: Funnel) -> Result<DataFrame>;

    /// Counts the keys that reach each step, as SQL's `funnel_summary` does.
    fn funnel_summary(self, funnel: Funnel) -> Result<DataFrame>;

    /// Counts the keys of each cohort that are active in each later period, as SQL's `retention` does.
    fn retention(self, retention: Retention) -> Result<DataFrame>;

    /// Gives each key's current row from a change log, as SQL's `apply_changes` does.
    fn apply_changes(self, changes: Changes) -> Result<DataFrame>;

    /// Gives each key's versions from a change log, as SQL's `change_history` does.
    fn change_history(self, changes: Changes) -> Result<DataFrame>;

    /// Adds to each row the row of `right` that is closest in time, as SQL's `asof_join` does.
    fn asof_join(self, right: DataFrame, join: AsofJoin) -> Result<DataFrame>;

    /// Adds a row for each missing step of a time series, as SQL's `fill_gaps` does.
    fn fill_gaps(self, gaps: FillGaps) -> Result<DataFrame>;

    /// Gives one row per difference between this frame and `new`, as SQL's `table_diff` does.
    fn table_diff(self, new: DataFrame, diff: Diff) -> Result<DataFrame>;

    /// Counts the differences between this frame and `new`, as SQL's `diff_summary` does.
    fn diff_summary(self, new: DataFrame, diff: Diff) -> Result<DataFrame>;

    /// Describes each column and nested field, as SQL's `profile` does.
    fn profile(self) -> Result<DataFrame>;

    /// As [`DataFrameExt::profile`], exact for columns of up to `cap` distinct values.
    fn profile_with_cap(self, cap: u64) -> Result<DataFrame>;

    /// Keeps the rows whose `key` is a `list_key` of `list`, as SQL's `sample_by_keys` does.
    fn sample_by_keys(
        self,
        list: DataFrame,
        key: Vec<Expr>,
        list_key: Vec<Expr>,
    ) -> Result<DataFrame>;

    /// Keeps an exact share or number of rows, as SQL's `sample_exact` does.
    fn sample_exact(self, sample: SampleExact) -> Result<DataFrame>;

    /// Ranks the nodes of the graph whose edges are this frame's rows, as SQL's `pagerank` does.
    fn pagerank(self, pagerank: PageRank) -> Result<DataFrame>;

    /// Weighs each token of each document, as SQL's `tf_idf` does.
    fn tf_idf(self, documents: TfIdf) -> Result<DataFrame>;

    /// Keeps the rows that this frame's joins and filters drop, and adds `kept`, `dropped_by` and
    /// `checks`, as SQL's `enrich` does.
    fn enrich(self) -> Result<DataFrame>;

    /// As [`DataFrameExt::enrich`], with `prefix` before the names of the added columns.
    fn enrich_with_prefix(self, prefix: &str) -> Result<DataFrame>;

    /// Counts the rows that each join and filter drops, as SQL's `enrich_summary` does.
    fn enrich_summary(self) -> Result<DataFrame>;

    /// Joins each of `others`, by its key, to this frame's `key`, as SQL's `left_outer_join` does.
    fn left_outer_join(
        self,
        key: Vec<Expr>,
        others: Vec<(DataFrame, Vec<Expr>)>,
    ) -> Result<DataFrame>;
}

impl DataFrameExt for DataFrame {
    fn dedup(self, dedup: Dedup) -> Result<DataFrame> {
        with_plan(self, |table| dedup.plan(table))
    }

    fn sessionize(self, sessions: Sessions) -> Result<DataFrame> {
        with_plan(self, |table| sessions.plan(table, Grain::PerEvent))
    }

    fn sessions(self, sessions: Sessions) -> Result<DataFrame> {
        with_plan(self, |table| sessions.plan(table, Grain::PerSession))
    }

    fn funnel(self, funnel: Funnel) -> Result<DataFrame> {
        with_plan(self, |table| funnel.plan(table))
    }

    fn funnel_summary(self, funnel: Funnel) -> Result<DataFrame> {
        with_plan(self, |table| funnel.plan_summary(table))
    }

    fn retention(self, retention: Retention) -> Result<DataFrame> {
        with_plan(self, |table| retention.plan(table))
    }

    fn apply_changes(self, changes: Changes) -> Result<DataFrame> {
        with_plan(self, |table| changes.plan_current(table))
    }

    fn change_history(self, changes: Changes) -> Result<DataFrame> {
        with_plan(self, |table| changes.plan_history(table))
    }

    fn asof_join(self, right: DataFrame, join: AsofJoin) -> Result<DataFrame> {
        with_plan(self, |left| join.plan([left, right.into_unoptimized_plan()]))
    }

    fn fill_gaps(self, gaps: FillGaps) -> Result<DataFrame> {
        with_plan(self, |table| gaps.plan(table))
    }

    fn table_diff(self, new: DataFrame, diff: Diff) -> Result<DataFrame> {
        with_plan(self, |old| diff.plan([old, new.into_unoptimized_plan()], Report::Rows))
    }

    fn diff_summary(self, new: DataFrame, diff: Diff) -> Result<DataFrame> {
        with_plan(self, |old| diff.plan([old, new.into_unoptimized_plan()], Report::Counts))
    }

    fn sample_by_keys(
        self,
        list: DataFrame,
        key: Vec<Expr>,
        list_key: Vec<Expr>,
    ) -> Result<DataFrame> {
        with_plan(self, |table| listed::plan([table, list.into_unoptimized_plan()], key, list_key))
    }

    fn profile(self) -> Result<DataFrame> {
        with_plan(self, |table| profile::plan(&table, None))
    }

    fn profile_with_cap(self, cap: u64) -> Result<DataFrame> {
        with_plan(self, |table| profile::plan(&table, Some(lit(cap))))
    }

    fn sample_exact(self, sample: SampleExact) -> Result<DataFrame> {
        with_plan(self, |table| sample.plan(table))
    }

    fn pagerank(self, pagerank: PageRank) -> Result<DataFrame> {
        with_plan(self, |edges| pagerank.plan(&edges))
    }

    fn tf_idf(self, documents: TfIdf) -> Result<DataFrame> {
        with_plan(self, |table| tf_idf::plan(&table, documents))
    }

    fn enrich(self) -> Result<DataFrame> {
        self.enrich_with_prefix("")
    }

    fn enrich_with_prefix(self, prefix: &str) -> Result<DataFrame> {
        with_plan(self, |query| report::rows(query, prefix))
    }

    fn enrich_summary(self) -> Result<DataFrame> {
        with_plan(self, report::summary)
    }

    fn left_outer_join(
        self,
        key: Vec<Expr>,
        others: Vec<(DataFrame, Vec<Expr>)>,
    ) -> Result<DataFrame> {
        let others = others.into_iter().map(|(frame, key)| (frame.into_unoptimized_plan(), key));
        with_plan(self, |first| {
            outer_join::plan([(first, key)].into_iter().chain(others).collect())
        })
    }
}

fn with_plan(
    frame: DataFrame,
    job: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<DataFrame> {
    let (mut state, table) = frame.into_parts();
    install(&mut state);
    Ok(DataFrame::new(state, job(table)?))
}
