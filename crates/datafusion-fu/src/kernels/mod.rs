//! Array kernels that several jobs share. They know Arrow, and nothing of plans.

mod by_group;
mod order_words;
mod scatter;
mod views;

pub(crate) use by_group::ByGroup;
pub(crate) use order_words::{native_values, order_words, words_are_exact};
pub(crate) use scatter::Scatter;
pub(crate) use views::without_unused_text;
