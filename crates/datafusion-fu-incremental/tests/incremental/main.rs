//! Every answer is compared with DataFusion's, on the window's rows held in memory.

mod aggregates;
mod faults;
mod histories;
mod queries;
mod reads;
mod results;
mod sql;
mod support;
