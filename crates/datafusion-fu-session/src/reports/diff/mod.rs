//! How two tables differ.

mod examples;
mod summary;

pub use examples::show as examples;
pub use summary::Summary;
