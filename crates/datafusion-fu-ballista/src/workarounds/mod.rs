//! What Ballista 55 gets wrong or cannot do. Each file names the fault that it works around.

pub mod connections;
pub mod failure;
pub mod joins;
pub mod orders;
pub mod range_joins;
pub mod unions;
pub mod windows;
