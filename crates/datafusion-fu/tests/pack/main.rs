//! The library's tests, in one binary because each one links all of DataFusion.

mod dedup;
mod diff;
mod distinct;
mod enrich;
mod host;
mod operators;
mod quantile;
mod reference;
mod sample;
mod sessions;
mod sqllogic;
mod support;
