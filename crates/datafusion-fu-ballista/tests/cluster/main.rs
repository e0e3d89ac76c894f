//! Runs a scheduler and executors as processes of their own, on loopback.

#![cfg(unix)]

mod access;
mod command;
mod failures;
mod paths;
mod plans;
mod s3;
mod shuffle;
mod sqllogic;
mod support;
mod watchdog;
mod writes;
