mod binding;
mod compile_errors;
mod frames;
mod generated;
mod pruning;
mod records;
mod support;
