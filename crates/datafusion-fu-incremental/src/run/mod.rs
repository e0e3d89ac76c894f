//! One run of a job: which days it covers, bringing their state up to date, and the answer.

pub mod answer;
mod conditional_put;
pub mod execute;
mod part;
pub mod plan;
pub mod refresh;
pub mod results;
mod sources;
mod successor;
