//! Compares values whose types may differ, by exact value.
//!
//! Two types get a [`Common`] form that holds every value of both. In it, equal values have equal
//! bits, so it also serves to group and sort the two sides together.

mod align;
mod common;
mod compare;
mod exact;
mod folding;
mod tolerance;

pub(super) use common::{Common, Incomparable, Pairing, child_path, digits};
pub(super) use folding::{FOLDINGS, Folding, is_within};
pub(super) use tolerance::{Measure, Tolerance};
