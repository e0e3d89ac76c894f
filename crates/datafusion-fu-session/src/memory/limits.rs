//! What the machine, the cgroup and the resource limits let this process use.

use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::runtime::Runtime;

/// Room for the deepest statement that `sql::limits` admits. Untouched stack costs no memory.
const PLANNER_STACK: usize = 512 << 20;
const WORKER_STACK: usize = 128 << 20;
const MIN_STACK: usize = 2 << 20;
/// The program's code, and what the allocator and the C library set aside.
const FIXED_ADDRESSES: usize = 400 << 20;
const MIN_LIMIT: usize = 16 << 20;

/// The sizes of threads' stacks. Under `ulimit -v`, untouched stack counts too, so they shrink.
#[derive(Debug, Clone, Copy)]
pub struct Stacks {
    /// For the thread that plans.
    pub planner: usize,
    /// For each thread that runs queries.
    pub worker: usize,
    /// The most threads for blocking calls, each with a worker's stack.
    pub blocking_threads: usize,
}

impl Stacks {
    /// For a runtime with this many workers.
    pub fn for_threads(threads: usize) -> Self {
        let Some(addresses) = address_limit() else {
            return Self { planner: PLANNER_STACK, worker: WORKER_STACK, blocking_threads: 512 };
        };
        // Each worker may read a text file, hand its core over meanwhile, and look a host up.
        let blocking_threads = 3 * threads + 2;
        Self {
            planner: (addresses / 16).clamp(MIN_STACK, PLANNER_STACK),
            worker: (addresses / 8 / (threads + blocking_threads)).clamp(MIN_STACK, WORKER_STACK),
            blocking_threads,
        }
    }

    /// A runtime with this many workers, whose threads have these stacks.
    pub fn runtime(&self, threads: usize) -> std::io::Result<Runtime> {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_stack_size(self.worker)
            .max_blocking_threads(self.blocking_threads)
            .enable_all()
            .build()
    }

    /// How many times smaller than usual they are.
    pub fn shrinkage(&self) -> usize {
        PLANNER_STACK.div_ceil(self.planner).max(WORKER_STACK.div_ceil(self.worker))
    }
}

/// The rest is for what the pool does not count: batches on their way, and the allocator's slack.
pub fn default_limit() -> usize {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let machine = usize::try_from(System::new_with_specifics(memory).total_memory()).ok();
    let cgroups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let resident =
        machine.filter(|bytes| *bytes > 0).into_iter().chain(cgroup_limit(&cgroups)).min();
    let resident = resident.map(|bytes| bytes.saturating_sub(100 << 20) / 10 * 7);
    // Stacks take up to three sixteenths, and freed memory keeps its addresses.
    let mapped =
        address_limit().map(|bytes| (bytes / 16 * 13).saturating_sub(FIXED_ADDRESSES) / 5 * 2);
    resident.into_iter().chain(mapped).min().unwrap_or(usize::MAX / 2).max(MIN_LIMIT)
}

/// The lowest limit of this process's cgroup and those above it, in version 1 or 2.
fn cgroup_limit(cgroups: &str) -> Option<usize> {
    let limits = cgroups.lines().filter_map(|line| {
        let (controllers, own) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |group: &Path| {
            std::fs::read_to_string(Path::new(root).join(group).join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(own).ancestors().filter_map(limit).min()
    });
    limits.min()
}

/// The lower of `ulimit -v` and `ulimit -d`.
#[cfg(unix)]
fn address_limit() -> Option<usize> {
    use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].map(getrlimit);
    let finite = limits.into_iter().flatten().filter(|(soft, _)| *soft != RLIM_INFINITY);
    finite.filter_map(|(soft, _)| usize::try_from(soft).ok()).min()
}

#[cfg(not(unix))]
fn address_limit() -> Option<usize> {
    None
}
