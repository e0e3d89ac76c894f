//! Finds the cause that most of a column's changes share, and the flag that would let them pass.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::error::Result;
use datafusion::prelude::{DataFrame, ident, lit};
use futures::TryStreamExt;
use indicatif::HumanCount;

use super::Spelling;
use super::fields::field_at;
use crate::execution;
use crate::reports::report::{Cell, Report, Table};

/// Above the error of a `FLOAT`, as a share of its value.
const FLOAT_ERROR: f64 = 1e-6;
const SECOND: i128 = 1_000_000_000;
/// Only this many shifts of time are counted. One that most rows have is among the first.
const MAX_SHIFTS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Cause {
    Spaces,
    Case,
    SpacesAndCase,
    Empty,
    Blank,
    Rounding,
    FloatRounding,
    Fractions,
    /// In nanoseconds, from old to new.
    Shift(i128),
}

/// One column's changes.
#[derive(Default)]
struct Tally {
    changes: u64,
    /// How many changes have each cause, and the size of the largest.
    causes: HashMap<Cause, (u64, f64)>,
}

/// `differences` are the rows of `table_diff`.
pub async fn show(report: &mut Report, differences: DataFrame, spelling: Spelling) -> Result<()> {
    let changed = differences.filter(ident("change").eq(lit("changed")))?;
    let mut batches = execution::start(changed.select_columns(&["fields", "old", "new"])?).await?;
    let mut tallies = BTreeMap::<String, Tally>::new();
    while let Some(batch) = batches.try_next().await? {
        for (path, rows) in rows_by_field(&batch) {
            let rows = UInt32Array::from(rows);
            if let [Some(old), Some(new)] = [1, 2].map(|side| field_at(batch.column(side), path)) {
                let tally = tallies.entry(path.to_owned()).or_default();
                tally.add(&take(old, &rows, None)?, &take(new, &rows, None)?)?;
            }
        }
    }
    let mut table = Table::new(["column", "changes", "cause", "overlooked by"]);
    for (path, Tally { changes, causes }) in &tallies {
        let most = causes.iter().find(|(_, (count, _))| count * 2 > *changes);
        // One change alone is always a constant shift.
        let most =
            most.filter(|(cause, (count, _))| *count > 1 || !matches!(cause, Cause::Shift(_)));
        if let Some((cause, (count, largest))) = most {
            let (words, flag) = cause.describe(path, *largest, spelling);
            let share = format!("{} of {}", HumanCount(*count), HumanCount(*changes));
            table.push([
                Cell::Code(path.clone()),
                Cell::Number(share),
                Cell::Text(words),
                Cell::Code(flag),
            ]);
        }
    }
    report.section("Likely causes", table);
    Ok(())
}

fn rows_by_field(batch: &RecordBatch) -> HashMap<&str, Vec<u32>> {
    let fields = batch.column(0).as_list::<i32>();
    let (names, mut rows) = (fields.values().as_string::<i32>(), HashMap::<_, Vec<_>>::new());
    for (ends, row) in fields.offsets().windows(2).zip(0..) {
        (ends[0]..ends[1])
            .for_each(|at| rows.entry(names.value(at as usize)).or_default().push(row));
    }
    rows
}

impl Tally {
    fn add(&mut self, old: &ArrayRef, new: &ArrayRef) -> Result<()> {
        self.changes += old.len() as u64;
        let types = [old, new].map(|side| super::types::decoded(side.data_type()));
        if types.iter().all(|own| own.is_string()) {
            let (old, new) = (cast(old, &DataType::Utf8View)?, cast(new, &DataType::Utf8View)?);
            let pairs = old.as_string_view().iter().zip(new.as_string_view());
            pairs.for_each(|(old, new)| self.count(of_texts(old, new).map(|cause| (cause, 0.0))));
        } else if types.iter().all(|own| own.is_numeric()) {
            let has_floats = types.iter().any(|own| own.is_floating());
            let (old, new) = (cast(old, &DataType::Float64)?, cast(new, &DataType::Float64)?);
            let mut text = String::new();
            for pair in
                old.as_primitive::<Float64Type>().iter().zip(new.as_primitive::<Float64Type>())
            {
                self.count(
                    pair.0
                        .zip(pair.1)
                        .and_then(|(old, new)| of_numbers(old, new, has_floats, &mut text)),
                );
            }
        } else if let [Some(old_tick), Some(new_tick)] = types.map(nanos_per_tick) {
            let (old, new) = (cast(old, &DataType::Int64)?, cast(new, &DataType::Int64)?);
            for pair in old.as_primitive::<Int64Type>().iter().zip(new.as_primitive::<Int64Type>())
            {
                let shift = |(old, new)| i128::from(new) * new_tick - i128::from(old) * old_tick;
                self.count(pair.0.zip(pair.1).map(shift).map(|shift| match shift.abs() < SECOND {
                    true => (Cause::Fractions, shift.abs() as f64),
                    false => (Cause::Shift(shift), 0.0),
                }));
            }
        }
        Ok(())
    }

    fn count(&mut self, found: Option<(Cause, f64)>) {
        let Some((cause, size)) = found else { return };
        if self.causes.len() < MAX_SHIFTS
            || !matches!(cause, Cause::Shift(_))
            || self.causes.contains_key(&cause)
        {
            let (count, largest) = self.causes.entry(cause).or_default();
            (*count, *largest) = (*count + 1, largest.max(size));
        }
    }
}

fn of_texts(old: Option<&str>, new: Option<&str>) -> Option<Cause> {
    match (old, new) {
        (Some(""), None) | (None, Some("")) => Some(Cause::Empty),
        (Some(text), None) | (None, Some(text)) => text.trim().is_empty().then_some(Cause::Blank),
        (Some(old), Some(new)) if old.trim() == new.trim() => Some(Cause::Spaces),
        (Some(old), Some(new)) if unicase::eq(old, new) => Some(Cause::Case),
        _ => unicase::eq(old?.trim(), new?.trim()).then_some(Cause::SpacesAndCase),
    }
}

fn of_numbers(old: f64, new: f64, has_floats: bool, text: &mut String) -> Option<(Cause, f64)> {
    let apart = Some((old - new).abs()).filter(|apart| apart.is_finite())?;
    let share = apart / old.abs().max(new.abs());
    let [old_places, new_places] = [old, new].map(|number| {
        text.clear();
        write!(text, "{number}").ok();
        text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32)
    });
    // Two short numbers that are close, such as two large sums of cents, are not each other's error.
    let is_long = old.abs().max(new.abs()) * 10_f64.powi(old_places.max(new_places)) > 1e14;
    if has_floats && is_long && share < FLOAT_ERROR {
        return Some((Cause::FloatRounding, share));
    }
    let half_a_place = 0.5 * 10_f64.powi(-old_places.min(new_places));
    let is_rounded = old_places != new_places && apart <= half_a_place * (1.0 + FLOAT_ERROR);
    is_rounded.then_some((Cause::Rounding, apart))
}

fn nanos_per_tick(data_type: &DataType) -> Option<i128> {
    use DataType::*;
    match data_type {
        Date32 => Some(86_400 * SECOND),
        Date64 => Some(SECOND / 1000),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

impl Cause {
    /// In words, and as the options for a `column` whose `largest` change has this cause.
    fn describe(self, column: &str, largest: f64, spelling: Spelling) -> (String, String) {
        let folding = |options: &[&str]| spelling.for_column(options, column);
        let tolerance = |amount: String| spelling.with_amount("tolerance", column, &amount);
        let (words, options) = match self {
            Self::Spaces => ("spaces at the ends", folding(&["trim"])),
            Self::Case => ("letter case", folding(&["ignore_case"])),
            Self::SpacesAndCase => ("spaces and letter case", folding(&["trim", "ignore_case"])),
            Self::Empty => ("empty text for NULL", folding(&["empty_as_null"])),
            Self::Blank => ("spaces for NULL", folding(&["trim", "empty_as_null"])),
            Self::Rounding => ("rounding", tolerance(round_above(largest, -15).to_string())),
            Self::FloatRounding => {
                let share = format!("{:e}", round_above(largest, -15));
                ("rounding of floats", spelling.with_amount("relative_tolerance", column, &share))
            }
            Self::Fractions => {
                let unit = [1000, 1_000_000].into_iter().find(|unit| largest <= *unit as f64);
                ("fractions of a second", tolerance(duration(unit.unwrap_or(SECOND))))
            }
            Self::Shift(shift) => {
                let (length, way) =
                    (duration(shift.abs()), if shift > 0 { "later" } else { "earlier" });
                return (format!("new is {length} {way}"), tolerance(length));
            }
        };
        (words.to_owned(), options)
    }
}

/// The least of ..., 0.05, 0.1, 0.5, 1, ... that is at least `amount` and ten to the `lowest`.
fn round_above(amount: f64, lowest: i32) -> f64 {
    let steps = (lowest..=0).flat_map(|power| [1, 5].map(|digit| format!("{digit}e{power}")));
    steps.filter_map(|step| step.parse().ok()).find(|step| *step >= amount).unwrap_or(amount)
}

/// In the largest unit that holds it exactly.
fn duration(nanos: i128) -> String {
    let units = [
        ("d", 86_400 * SECOND),
        ("h", 3600 * SECOND),
        ("m", 60 * SECOND),
        ("s", SECOND),
        ("ms", 1_000_000),
        ("us", 1000),
    ];
    let (unit, length) =
        units.into_iter().find(|(_, length)| nanos % length == 0).unwrap_or(("ns", 1));
    format!("{}{unit}", nanos / length)
}
