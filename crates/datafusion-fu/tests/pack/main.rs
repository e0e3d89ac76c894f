//! The library's tests, in one binary because each one links all of DataFusion.

mod distinct;
mod quantile;
mod sample;
mod sqllogic;
mod support;
