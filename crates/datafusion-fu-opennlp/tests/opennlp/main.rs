mod answers;
mod common;
mod damaged;
mod extremes;
mod refusals;
