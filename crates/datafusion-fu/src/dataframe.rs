//! The table functions as methods of `DataFrame`.

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;

use crate::install::install;
use crate::sessions::Shape;
use crate::{Dedup, Sessions};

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
}

impl DataFrameExt for DataFrame {
    fn dedup(self, dedup: Dedup) -> Result<DataFrame> {
        with_plan(self, |table| dedup.plan(table))
    }

    fn sessionize(self, sessions: Sessions) -> Result<DataFrame> {
        with_plan(self, |table| sessions.plan(table, Shape::PerEvent))
    }

    fn sessions(self, sessions: Sessions) -> Result<DataFrame> {
        with_plan(self, |table| sessions.plan(table, Shape::PerSession))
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
