//! What a run found and did.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chrono::NaiveDate;
use datafusion::arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use datafusion::common::Result;
use datafusion::common::human_readable_size;
use parking_lot::Mutex;

/// How a day stood when the run began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DayStatus {
    /// State for exactly its files is stored.
    Cached,
    /// No state is stored.
    New,
    /// State is stored, but for other files.
    Changed,
    /// It has no folder, or lacks a required marker.
    Missing,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct DayLine {
    pub date: NaiveDate,
    pub status: DayStatus,
    pub files: usize,
    pub bytes: u64,
}

/// What has been read from the sources, over all attempts of a run.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub days: Mutex<BTreeSet<NaiveDate>>,
    pub bytes: AtomicU64,
}

/// The days of a window, and what a run read. The counts are live: they rise if executing the
/// answer finds damaged state, and reads days again.
#[derive(Debug, Clone)]
pub struct Report {
    pub(crate) lines: Arc<[DayLine]>,
    pub(crate) meter: Arc<Meter>,
}

impl Report {
    /// Every day of the window, oldest first.
    pub fn days(&self) -> impl Iterator<Item = (NaiveDate, DayStatus)> {
        self.lines.iter().map(|line| (line.date, line.status))
    }

    /// Days that were answered from stored state.
    pub fn days_reused(&self) -> usize {
        self.unread(&[DayStatus::Cached])
    }

    /// Days whose files were scanned.
    pub fn days_read(&self) -> usize {
        self.meter.days.lock().len()
    }

    /// New or changed days that are yet to be read.
    pub fn days_left(&self) -> usize {
        self.unread(&[DayStatus::New, DayStatus::Changed])
    }

    /// Bytes fetched from the sources' files.
    pub fn bytes_read(&self) -> u64 {
        self.meter.bytes.load(Relaxed)
    }

    /// A row for each day: `day`, `status`, and its `files` and their `bytes`.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        batch_of(&self.lines)
    }

    fn unread(&self, statuses: &[DayStatus]) -> usize {
        let read = self.meter.days.lock();
        self.days().filter(|(day, status)| statuses.contains(status) && !read.contains(day)).count()
    }
}

pub(crate) fn batch_of(lines: &[DayLine]) -> Result<RecordBatch> {
    let counts = |count: fn(&DayLine) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(lines.iter().map(count)))
    };
    let days = Date32Array::from_iter_values(lines.iter().map(|line| line.date.to_epoch_days()));
    let statuses = StringArray::from_iter_values(lines.iter().map(|line| line.status.to_string()));
    Ok(RecordBatch::try_from_iter([
        ("day", Arc::new(days) as ArrayRef),
        ("status", Arc::new(statuses)),
        ("files", counts(|line| line.files as i64)),
        ("bytes", counts(|line| line.bytes as i64)),
    ])?)
}

impl Display for DayStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cached => "cached",
            Self::New => "new",
            Self::Changed => "changed",
            Self::Missing => "missing",
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(first), Some(last)) = (self.lines.first(), self.lines.last()) {
            write!(f, "{}..{}: ", first.date, last.date)?;
        }
        let days = |count: usize| format!("{count} day{}", if count == 1 { "" } else { "s" });
        let bytes = human_readable_size(self.bytes_read() as usize).replace(".0 B", " B");
        write!(
            f,
            "{} reused, {} read ({bytes})",
            days(self.days_reused()),
            days(self.days_read())
        )?;
        let missing = self.unread(&[DayStatus::Missing]);
        for (count, word) in [(self.days_left(), "left"), (missing, "missing")] {
            if count > 0 {
                write!(f, ", {} {word}", days(count))?;
            }
        }
        Ok(())
    }
}

type Watch = dyn Fn(&Report) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Watcher(pub Option<Arc<Watch>>);

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher")
    }
}
