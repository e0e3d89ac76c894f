//! The flags that describe an incremental query.

use clap::ValueEnum;
use datafusion_fu_incremental::{Incremental, LastDay, Window};
use datafusion_fu_session::{Failure, Session};

use crate::commands::query::QuerySource;

#[derive(clap::Args)]
pub struct Job {
    #[command(flatten)]
    pub query: QuerySource,
    /// The folder for cached state
    #[arg(long, value_name = "FOLDER")]
    state: String,
    /// 'last 30 days', 'since 2026-01-01' or 2026-01-01..2026-01-31 [default: all days]
    #[arg(short, long, value_parser = window)]
    window: Option<Window>,
    /// The window's last day: a date, or today or yesterday in UTC [default: the newest present]
    #[arg(long, value_name = "DAY", value_parser = last_day)]
    end: Option<LastDay>,
    /// End the window this many days earlier
    #[arg(long, value_name = "N", default_value_t = 0)]
    days_ago: u32,
    /// A table to read by day (may be repeated) [default: all that have day folders]
    #[arg(long, value_name = "NAME[=PATH]")]
    source: Vec<String>,
    /// Answer the query for each day on its own
    #[arg(long)]
    per_day: bool,
    /// What to do about a day with no folder
    #[arg(long, default_value = "error")]
    on_missing: OnMissing,
    /// Take a day whose folder lacks _SUCCESS as absent
    #[arg(long)]
    require_marker: bool,
    /// Stop after reading this many days; the next run goes on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_days_per_run: Option<u32>,
    /// What to do with a query that cannot be split by day
    #[arg(long, default_value = "error")]
    fallback: Fallback,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnMissing {
    Error,
    Skip,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Fallback {
    Error,
    Full,
}

impl Job {
    pub fn build(&self, session: &Session) -> Result<Incremental, Failure> {
        let sql = self.query.read()?;
        session.check_length(&sql)?;
        let window = self.window.unwrap_or_default().days_ago(self.days_ago);
        let mut job = Incremental::new(sql)
            .state(&self.state)
            .window(self.end.map_or(window, |end| window.end(end)))
            .per_day(self.per_day)
            .skip_missing(self.on_missing == OnMissing::Skip)
            .require_marker(self.require_marker)
            .fall_back_to_full(self.fallback == Fallback::Full);
        if let Some(days) = self.max_days_per_run {
            job = job.max_days_per_run(days as usize);
        }
        Ok(self.source.iter().fold(job, |job, source| match source.split_once('=') {
            Some((name, path)) if !name.contains('/') => job.source(name, path),
            _ => job.source_table(source),
        }))
    }
}

fn window(text: &str) -> Result<Window, &'static str> {
    text.parse().map_err(|_| "write 'last 30 days', 'since 2026-01-01' or 2026-01-01..2026-01-31")
}

fn last_day(text: &str) -> Result<LastDay, &'static str> {
    text.parse().map_err(|_| "write a date such as 2026-01-31, today or yesterday")
}
