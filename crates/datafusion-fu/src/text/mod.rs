//! Words, sentences and web addresses.

mod tf_idf;
mod tokens;
#[cfg(feature = "web")]
mod url;
#[cfg(feature = "web")]
mod user_agent;

use crate::pack::Pack;

pub(crate) fn add_to(pack: &mut Pack) {
    tokens::add_to(pack);
    tf_idf::add_to(pack);
    #[cfg(feature = "web")]
    [&url::URL_INFO, &user_agent::CLASS].into_iter().for_each(|function| function.add_to(pack));
}
