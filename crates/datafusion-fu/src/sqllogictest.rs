//! Runs sqllogictest files on a `SessionContext`.
