//! Words, sentences and web addresses.

#[cfg(feature = "opennlp")]
pub(crate) mod models;
pub(crate) mod tf_idf;
mod tokens;
#[cfg(feature = "web")]
mod url;
#[cfg(feature = "web")]
mod user_agent;

use crate::planner::registry::Registry;

pub(crate) fn add_to(registry: &mut Registry) {
    tokens::add_to(registry);
    #[cfg(feature = "opennlp")]
    registry.add(&models::POS_TAGS);
    tf_idf::add_to(registry);
    #[cfg(feature = "web")]
    [&url::URL_INFO, &user_agent::CLASS].into_iter().for_each(|function| registry.add(function));
}
