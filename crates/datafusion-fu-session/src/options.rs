//! What a session is made from.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_fu_files::{Parameters, PendingWrites};

use crate::memory::SpillFolder;
use crate::secrets::Secrets;

/// The most threads that a user may ask for.
pub const MAX_THREADS: u16 = 1024;

/// The settings of a [`Session`](crate::Session). Sessions that are made from one value, or from
/// its clones, share `secrets`, `writes` and `spills`.
#[derive(Debug, Clone)]
pub struct SessionOptions {
    /// Names for files, globs or folders, and their paths.
    pub tables: Vec<(String, String)>,
    /// The values of `$name` in SQL.
    pub parameters: Parameters,
    /// How many partitions a query has; by default one for each core.
    pub threads: usize,
    /// Bytes for operators and tables; by default 70% of what the process may use.
    pub memory_limit: Option<usize>,
    /// Where queries run, if not in this process.
    pub remote: Option<Remote>,
    /// Whether the table `'-'` may read the standard input of the process.
    pub reads_standard_input: bool,
    /// Hears of warnings and progress.
    pub observer: Arc<dyn Observer>,
    /// Hides keys in any message that is to be shown.
    pub secrets: Arc<Secrets>,
    /// Writes that were cancelled and are cleaning up. Wait for them before the process exits.
    pub writes: Arc<PendingWrites>,
    /// Where operators spill.
    pub spills: Arc<SpillFolder>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        let (tables, parameters, memory_limit, remote, secrets, writes, spills) =
            Default::default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            tables,
            parameters,
            threads,
            memory_limit,
            remote,
            reads_standard_input: false,
            observer: Arc::new(()),
            secrets,
            writes,
            spills,
        }
    }
}

/// Runs a session's queries elsewhere.
#[derive(Clone)]
pub struct Remote {
    /// Makes a context send its queries there.
    pub connect: Arc<Connect>,
    /// How many partitions a query has there.
    pub partitions: usize,
}

type Connect = dyn Fn(&SessionContext) -> Result<()> + Send + Sync;

impl Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Remote").field("partitions", &self.partitions).finish_non_exhaustive()
    }
}

/// What a session has to say besides results. The observer `()` ignores it all.
pub trait Observer: Debug + Send + Sync {
    /// Something about the files that the user should know. A message may come again.
    fn warn(&self, _message: String) {}

    /// A plan begins to run. Its metrics show how far it is.
    fn started(&self, _plan: &Arc<dyn ExecutionPlan>) {}

    /// How far an incremental refresh is.
    fn progress(&self, _note: String) {}
}

impl Observer for () {}

/// Reads a size such as `256m`, in bytes.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(1),
        "m" | "mb" | "mib" => Some(2),
        "g" | "gb" | "gib" => Some(3),
        "t" | "tb" | "tib" => Some(4),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(n, p)| n * 1024f64.powi(p));
    bytes
        .filter(|bytes| *bytes >= 1024.0)
        .map(|bytes| bytes as usize)
        .ok_or("write a size of at least 1k, with a unit of k, m, g or t, as in 256m")
}
