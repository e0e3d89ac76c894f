//! What every other module uses.

pub mod environment;
pub mod folder;
pub mod key;
pub mod lazy;
