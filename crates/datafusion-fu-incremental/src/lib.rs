//! Refreshes a `GROUP BY` over a window of days by reading only the days that are new or changed.
//! The answer always equals that of the query run from scratch on the window's files.
//!
//! ```no_run
//! use datafusion::prelude::SessionContext;
//! use datafusion_fu_incremental::{Incremental, Window};
//!
//! # async fn daily() -> datafusion::error::Result<()> {
//! let outcome = Incremental::new("SELECT page, median(ms) FROM events GROUP BY page")
//!     .source("events", "data/events/")
//!     .state("data/state/")
//!     .window(Window::last_days(30))
//!     .run(&SessionContext::new())
//!     .await?;
//! outcome.answer()?.show().await?;
//! println!("{}", outcome.report());
//! # Ok(())
//! # }
//! ```
//!
//! [`register`] offers the same in SQL.

#![warn(missing_docs)]

mod calls;
mod common;
mod gc;
mod job;
mod query;
mod report;
mod run;
mod source;
mod sql;
mod state;
mod window;

pub use chrono::NaiveDate;
pub use gc::{Collected, Gc};
pub use job::Incremental;
pub use report::{DayStatus, Report};
pub use run::execute::Outcome;
pub use run::results::published;
pub use sql::{on_progress, register};
pub use window::{LastDay, Window};
