//! The library's tests, in one binary because each one links all of DataFusion.

mod beside;
mod corrections;
mod dedup;
mod diff;
mod distinct;
mod draws;
mod enrich;
mod events;
mod frames;
mod from_datafu;
mod host;
mod lists;
mod models;
mod operators;
mod pagerank;
mod parquet_scan;
mod profile;
mod quantile;
mod range_join;
mod reference;
mod sample;
mod sketches;
mod sqllogic;
mod statistics;
mod support;
mod tf_idf;
