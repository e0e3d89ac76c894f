//! Holds no code. Cargo builds a dependency anew for each set of features that a command asks of
//! it, so this crate asks for every feature that any crate of the workspace does, and all commands
//! share one build. The other crates depend on it only inside the repository.
