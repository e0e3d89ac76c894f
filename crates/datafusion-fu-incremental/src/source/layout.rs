//! Which day a file belongs to, by its path.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use datafusion::common::{Result, plan_err};
use datafusion_fu_files::PartitionFolder;
use object_store::ObjectMeta;

use crate::common::folder::Folder;
use crate::window::parse_date;

pub(crate) const SUCCESS: &str = "_SUCCESS";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct DayFile {
    pub object: ObjectMeta,
    /// From its `name=value` folders.
    pub partitions: Vec<PartitionFolder>,
    /// The one of those that holds the date, unless the date is spread over three folders.
    pub day_column: Option<String>,
}

pub(crate) type Days = BTreeMap<NaiveDate, Vec<DayFile>>;

pub(crate) fn has_days(folder: &Folder, objects: &[ObjectMeta]) -> bool {
    objects.iter().any(|object| day_in(folders_of(&folder.parts(&object.location))).is_some())
}

/// The files of each day in order of path, and a file whose day is NULL, if there is one.
/// A folder with only its marker is an empty day.
pub(crate) fn by_day(
    folder: &Folder,
    mut objects: Vec<ObjectMeta>,
    extensions: &[&str],
    requires_marker: bool,
) -> Result<(Days, Option<String>)> {
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let (mut days, mut dayless) = (Days::new(), None);
    // A day has several folders under `region=eu/day=...`, and needs a marker in each.
    let mut is_marked = BTreeMap::<(NaiveDate, String), bool>::new();
    let at_root = objects
        .iter()
        .find(|object| folder.parts(&object.location) == [SUCCESS])
        .map(|marker| marker.last_modified);
    for object in objects {
        let parts = folder.parts(&object.location);
        let folders = folders_of(&parts);
        let is_data = parts.last().is_some_and(|name| {
            *name != SUCCESS && extensions.iter().all(|end| name.ends_with(end))
        });
        let partitions: Vec<_> =
            folders.iter().filter_map(|name| PartitionFolder::parse(name)).collect();
        let Some((date, depth, day_column)) = day_in(folders) else {
            if is_data && partitions.iter().all(|folder| folder.value.is_some()) {
                return plan_err!(
                    "incremental: each file of a source lies in a folder such as day=2026-01-31/ \
                     or 2026/01/31/, but {folder}{} does not; move it",
                    parts.join("/")
                );
            }
            dayless = dayless.or(is_data.then(|| parts.join("/")));
            continue;
        };
        let is_marker = parts[depth..] == [SUCCESS];
        if !is_data && !is_marker {
            continue;
        }
        *is_marked.entry((date, parts[..depth].join("/"))).or_default() |= is_marker;
        let files = days.entry(date).or_default();
        if is_data {
            files.push(DayFile { object, partitions, day_column });
        }
    }
    // Spark marks only the root. Where days have markers too, that speaks for the files before it.
    let days_have_markers = is_marked.values().any(|is_marked| *is_marked);
    for ((date, _), is_marked) in is_marked {
        let is_covered = |marked_at| {
            !days_have_markers
                || days
                    .get(&date)
                    .into_iter()
                    .flatten()
                    .all(|file| file.object.last_modified <= marked_at)
        };
        if requires_marker && !is_marked && !at_root.is_some_and(is_covered) {
            days.remove(&date);
        }
    }
    Ok((days, dayless))
}

fn folders_of<'a>(parts: &'a [&'a str]) -> &'a [&'a str] {
    parts.split_last().map_or(&[], |(_, folders)| folders)
}

/// The date, how many folders it takes to tell it, and its column.
fn day_in(folders: &[&str]) -> Option<(NaiveDate, usize, Option<String>)> {
    (0..folders.len()).find_map(|at| {
        let folder = PartitionFolder::parse(folders[at]);
        let (name, value) = folder
            .as_ref()
            .map(|folder| (folder.column.as_str(), folder.value.as_deref().unwrap_or_default()))
            .unzip();
        let compact = || compact_date(name?, value?);
        let midnight = || parse_date(value?.strip_suffix(" 00:00:00")?);
        let plain = parse_date(value.unwrap_or(folders[at]));
        if let Some(date) = plain.or_else(compact).or_else(midnight) {
            return Some((date, at + 1, name.map(str::to_owned)));
        }
        let [year, month, day] = folders.get(at..at + 3)? else { return None };
        let number = |folder: &str, name: &str, digits: [usize; 2]| {
            let text = folder.strip_prefix(name).unwrap_or(folder);
            text.parse::<u32>().ok().filter(|_| digits.contains(&text.len()))
        };
        let year = number(year, "year=", [4, 4])?.try_into().ok()?;
        let (month, day) = (number(month, "month=", [1, 2])?, number(day, "day=", [1, 2])?);
        Some((NaiveDate::from_ymd_opt(year, month, day)?, at + 3, None))
    })
}

/// `dt=20260131`. Under other names, such a number is more likely an id.
fn compact_date(name: &str, value: &str) -> Option<NaiveDate> {
    let is_date = ["day", "date", "dt", "ds"].contains(&name.rsplit('_').next()?);
    NaiveDate::parse_from_str(value, "%Y%m%d").ok().filter(|_| is_date && value.len() == 8)
}
