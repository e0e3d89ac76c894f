//! What stored state depends on, besides the query and its files.

use datafusion::execution::SessionState;
use itertools::Itertools;

use super::key::Key;

/// Raise it when stored state changes its meaning between two releases of one version.
const STATE_VERSION: u32 = 3;

const SETTINGS: [&str; 4] = [
    "datafusion.execution.time_zone",
    "datafusion.execution.enable_ansi_mode",
    "datafusion.optimizer.default_null_ordering",
    "datafusion.spark.",
];

/// The build, and the settings that can change a result. A host's own may, for all we know.
pub(crate) fn environment(state: &SessionState) -> Key {
    let key = (Key::of(STATE_VERSION)
        .and(env!("CARGO_PKG_VERSION"))
        .and(datafusion::arrow::ARROW_VERSION))
    .and(datafusion::DATAFUSION_VERSION)
    .and(datafusion_fu::corrections::are_on(state))
    .and(std::env::consts::ARCH)
    .and_bytes(&1_usize.to_ne_bytes());
    let matters = |name: &str| {
        SETTINGS.iter().any(|setting| name.starts_with(setting))
            || !(name.starts_with("datafusion.") || name.starts_with("fu."))
    };
    let settings = state.config_options().entries().into_iter().filter(|entry| matters(&entry.key));
    let settings = settings.map(|entry| (entry.key, entry.value)).sorted();
    settings.fold(key, |key, setting| key.and(format_args!("{setting:?}")))
}
