//! How much memory a session may use, and where it spills past that.

mod limits;
mod locked;
mod pool;
mod spill;

pub use limits::{Stacks, default_limit};
pub use locked::LockedFolder;
pub use pool::Pool;
pub use spill::SpillFolder;
