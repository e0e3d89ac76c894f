//! The library's tests, in one binary because each one links all of DataFusion.

mod dedup;
mod distinct;
mod host;
mod operators;
mod quantile;
mod reference;
mod sessions;
mod sqllogic;
mod support;
