//! The `fu.*` settings.

use std::any::Any;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, config_err};
use itertools::Itertools;

/// A switch that is on by default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Switch {
    key: &'static str,
    description: &'static str,
}

pub(crate) const OPERATORS: Switch = Switch {
    key: "operators",
    description: "Run the pack's jobs on its own operators instead of DataFusion's ones",
};
pub(crate) const ALLOW_FALLBACK: Switch = Switch {
    key: "allow_fallback",
    description: "Where one of the pack's operators declines, use DataFusion's instead of failing",
};
pub(crate) const REWRITE_DEDUP: Switch = Switch {
    key: "rewrite_dedup",
    description: "Run row_number() or rank() <= n, DISTINCT ON and first_value as dedup, with no sort",
};
pub(crate) const REWRITE_DISTINCT_CAP: Switch = Switch {
    key: "rewrite_distinct_cap",
    description: "Stop count(DISTINCT x) early where it is only compared with constants",
};
pub(crate) const REWRITE_RANGE_JOIN: Switch = Switch {
    key: "rewrite_range_join",
    description: "Run JOIN ON p BETWEEN lo AND hi with an index, not a nested loop",
};
pub(crate) const REWRITE_AGGREGATES: Switch = Switch {
    key: "rewrite_aggregates",
    description: "Run DISTINCT aggregates, and ordered array_agg and string_agg, for all groups at once",
};
const SWITCHES: &[Switch] = &[
    OPERATORS,
    ALLOW_FALLBACK,
    REWRITE_DEDUP,
    REWRITE_DISTINCT_CAP,
    REWRITE_RANGE_JOIN,
    REWRITE_AGGREGATES,
];

impl Switch {
    pub fn is_on(self, config: &ConfigOptions) -> bool {
        let options = config.extensions.get::<FuOptions>();
        options.is_none_or(|options| !options.off.contains(&self))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct FuOptions {
    off: Vec<Switch>,
}

impl ConfigExtension for FuOptions {
    const PREFIX: &'static str = "fu";
}

// By hand, because `extensions_options!` lists keys without their prefix, which breaks SHOW.
impl ExtensionOptions for FuOptions {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let Some(switch) = SWITCHES.iter().find(|switch| switch.key == key) else {
            let valid = SWITCHES.iter().map(|s| format!("fu.{}", s.key)).join(", ");
            return config_err!("there is no setting fu.{key}; the settings are {valid}");
        };
        let Ok(on) = value.to_ascii_lowercase().parse::<bool>() else {
            return config_err!("fu.{key} must be true or false, got {value:?}");
        };
        self.off.retain(|other| other != switch);
        if !on {
            self.off.push(*switch);
        }
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |switch: &Switch| ConfigEntry {
            key: format!("{}.{}", Self::PREFIX, switch.key),
            value: Some((!self.off.contains(switch)).to_string()),
            description: switch.description,
        };
        SWITCHES.iter().map(entry).collect()
    }
}
