//! The `OPTIONS` of `CREATE EXTERNAL TABLE`.

use std::collections::HashMap;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::{Incremental, LastDay, Window};

const NAMES: [&str; 11] = [
    "fu.query",
    "fu.source",
    "fu.window",
    "fu.end",
    "fu.days_ago",
    "fu.per_day",
    "fu.on_missing",
    "fu.require_marker",
    "fu.max_days_per_run",
    "fu.fallback",
    "fu.function_version",
];

pub(super) fn job(location: &str, options: &HashMap<String, String>) -> Result<Incremental> {
    if let Some(unknown) = options.keys().filter(|name| !NAMES.contains(&name.as_str())).min() {
        // The planner adds this prefix to a name that has none.
        let unknown = unknown.strip_prefix("format.").unwrap_or(unknown);
        let names = NAMES.iter().join(", ");
        return plan_err!("incremental: there is no option {unknown}; the options are {names}");
    }
    let Some(sql) = options.get("fu.query") else {
        return plan_err!(
            "incremental: the option fu.query is missing; add it, or give no options to read a \
             published result"
        );
    };
    let options = Options(options);
    let mut window =
        options.0.get("fu.window").map_or(Ok(Window::default()), |text| text.parse())?;
    let wanted = "a date such as 2026-01-31, today or yesterday";
    if let Some(end) = options.read("fu.end", wanted, |text| text.parse::<LastDay>().ok())? {
        window = window.end(end);
    }
    let days_ago = options.read("fu.days_ago", "a number of days", |text| text.parse().ok())?;
    let mut job = Incremental::new(sql)
        .state(location)
        .window(window.days_ago(days_ago.unwrap_or(0)))
        .per_day(options.switch("fu.per_day", "false", "true")?)
        .skip_missing(options.switch("fu.on_missing", "error", "skip")?)
        .require_marker(options.switch("fu.require_marker", "false", "true")?)
        .fall_back_to_full(options.switch("fu.fallback", "error", "full")?);
    job.max_days = options.read("fu.max_days_per_run", "a number", |text| text.parse().ok())?;
    job.function_version = options.0.get("fu.function_version").cloned();
    let sources = options.0.get("fu.source").into_iter().flat_map(|names| names.split(','));
    Ok(sources.fold(job, |job, name| job.source_table(name.trim())))
}

struct Options<'a>(&'a HashMap<String, String>);

impl Options<'_> {
    fn read<T>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |text: &String| {
            parse(&text.trim().to_lowercase()).ok_or_else(|| {
                plan_datafusion_err!("incremental: {name} must be {wanted}, got {text:?}")
            })
        };
        self.0.get(name).map(read).transpose()
    }

    fn switch(&self, name: &str, off: &str, on: &str) -> Result<bool> {
        let is_on = |text: &str| (text == off || text == on).then_some(text == on);
        Ok(self.read(name, &format!("{off} or {on}"), is_on)?.unwrap_or(false))
    }
}
