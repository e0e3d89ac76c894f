//! `strftime` and `strptime`. Their formats are DuckDB's, which chrono's differ from in a few fields.

use std::sync::Arc;

use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{FixedOffset, TimeDelta, Timelike};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, StringViewBuilder};
use datafusion::arrow::datatypes::{DataType, TimeUnit, TimestampNanosecondType};
use datafusion::common::Result;
use itertools::Itertools;

use super::spec;
use super::times::{SECOND, Zone, datetime, expect_time, microseconds};
use crate::common::kernels::{reinterpreted, texts};
use crate::common::zones::{UTC, is_utc};
use crate::udf::{Call, Constant, Parameter, Row, Scalar};

const PARSING: &[Parameter] = &[Row("s"), Constant("format")];

pub(super) static ALL: [&Scalar; 3] = [
    // DuckDB takes the two in either order.
    &Scalar::new(
        spec("strftime", "strftime(ts, '%Y-%m-%d')", &[Row("x"), Row("format")], 2..=2),
        |call| {
            let (time, format) = places(call);
            expect_time(call, time).and(call.expect_text(format)).map(|()| DataType::Utf8View)
        },
        strftime,
    ),
    &Scalar::new(
        spec("strptime", "strptime(s, '%d/%m/%Y')", PARSING, 2..=usize::MAX),
        parsed_type,
        |call, text| strptime(call, &text[0], false),
    ),
    &Scalar::new(
        spec("try_strptime", "try_strptime(s, '%d/%m/%Y')", PARSING, 2..=usize::MAX),
        parsed_type,
        |call, text| strptime(call, &text[0], true),
    ),
];

const OFFSET: Item = Item::Fixed(Fixed::TimezoneOffset);
const ZONE: Item = Item::Fixed(Fixed::TimezoneName);

fn items(call: &Call, index: usize, format: &str, is_parsing: bool) -> Result<Vec<Item<'static>>> {
    let (mut theirs, mut rest) = (String::new(), format.chars());
    while let Some(character) = rest.next() {
        if character != '%' {
            theirs.push(character);
            continue;
        }
        let field = rest.next().map(String::from).unwrap_or_default();
        let own = match field.as_str() {
            // Any number of digits.
            "f" | "g" | "n" if is_parsing && theirs.ends_with('.') => {
                theirs.pop();
                "%.f"
            }
            "f" => "%6f",
            "g" => "%3f",
            "n" => "%9f",
            "c" => "%Y-%m-%d %H:%M:%S",
            "x" => "%Y-%m-%d",
            "z" if is_parsing => "%#z",
            other => {
                theirs.push('%');
                other
            }
        };
        theirs += own;
    }
    // chrono would skip a zone's name, and so read another instant.
    let items = StrftimeItems::new(&theirs)
        .parse_to_owned()
        .ok()
        .filter(|own| !(is_parsing && own.contains(&ZONE)));
    items.ok_or_else(|| call.misuse(index, "have known fields only", format!("'{format}'"), ""))
}

/// Of the time, and of the format.
fn places(call: &Call) -> (usize, usize) {
    if call.types()[1].is_temporal() { (1, 0) } else { (0, 1) }
}

fn strftime(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (time, format) = places(call);
    let (times, formats, own) =
        (microseconds(&arguments[time])?, texts(&arguments[format])?, &call.types()[time]);
    let nanoseconds = arguments[time].as_primitive_opt::<TimestampNanosecondType>();
    let (zone, mut out) = (Zone::of(own)?, StringViewBuilder::with_capacity(times.len()));
    let zone_name = match own {
        DataType::Timestamp(_, Some(name)) if is_utc(name) => "UTC",
        DataType::Timestamp(_, Some(name)) => name,
        _ => "",
    };
    let compile =
        |format_text: &str| Ok((format_text.to_owned(), items(call, format, format_text, false)?));
    let constant = call.value(format).and_then(|format| format.try_as_str()?);
    let (mut last, mut text) = (constant.map(compile).transpose()?, String::new());
    for (row, (instant, format_text)) in times.iter().zip(&formats).enumerate() {
        let Some((instant, format_text)) = instant.zip(format_text) else {
            out.append_null();
            continue;
        };
        let (_, items) = match &mut last {
            Some(known) if known.0 == format_text => known,
            other => other.insert(Result::<_>::from(compile(format_text))?),
        };
        let offset = zone.offset(instant)? / SECOND;
        let rest =
            TimeDelta::nanoseconds(nanoseconds.map_or(0, |all| all.value(row).rem_euclid(1000)));
        let shown = (datetime(instant)? + rest).and_utc();
        let shown = shown.with_timezone(
            &FixedOffset::east_opt(offset as i32).unwrap_or(*shown.fixed_offset().offset()),
        );
        text.clear();
        let mut written = Ok(());
        for run in items.split_inclusive(|item| [OFFSET, ZONE].contains(item)) {
            let plain = run.strip_suffix(&[OFFSET]).or(run.strip_suffix(&[ZONE])).unwrap_or(run);
            written = written.and(shown.format_with_items(plain.iter()).write_to(&mut text));
            match run.last() {
                Some(&ZONE) => text += zone_name,
                Some(&OFFSET) => text += shown.format("%:z").to_string().trim_end_matches(":00"),
                _ => {}
            }
        }
        written.map_err(|_| {
            call.misuse(format, "have known fields only", format!("'{format_text}'"), "")
        })?;
        out.append_value(&text);
    }
    Ok(Arc::new(out.finish()))
}

fn formats(call: &Call) -> Result<Vec<&str>> {
    (1..call.types().len()).map(|index| Ok(call.text(index)?.unwrap_or_default())).collect()
}

fn parsed_type(call: &Call) -> Result<DataType> {
    call.expect_text(0)?;
    let has_offset = |format: &&str| {
        ["%z", "%:z", "%#z", "%+"].iter().any(|field| format.replace("%%", "").contains(field))
    };
    Ok(DataType::Timestamp(
        TimeUnit::Microsecond,
        formats(call)?.iter().any(has_offset).then(|| UTC.into()),
    ))
}

fn strptime(call: &Call, text: &ArrayRef, is_try: bool) -> Result<ArrayRef> {
    let formats = formats(call)?;
    let compiled: Vec<_> =
        formats.iter().map(|format| items(call, 1, format, true)).try_collect()?;
    let row = |text: Option<&str>| {
        let Some(text) = text else { return Ok(None) };
        match compiled.iter().find_map(|items| parse(text.trim(), items)) {
            None if !is_try => {
                let (rule, got) = (
                    format!("fit '{}'", formats.join("' or '")),
                    format!("'{}'", text.escape_debug()),
                );
                Err(call.bad_row(0, &rule, got, "try_strptime gives NULL for such text"))
            }
            time => Ok(time),
        }
    };
    let times: ArrayRef = Arc::new(texts(text)?.iter().map(row).collect::<Result<Int64Array>>()?);
    reinterpreted(&times, &parsed_type(call)?)
}

/// In microseconds. What the format leaves out is as in 1900-01-01 00:00.
fn parse(text: &str, items: &[Item]) -> Option<i64> {
    let mut fields = Parsed::new();
    chrono::format::parse(&mut fields, text, items.iter()).ok()?;
    if fields.timestamp().is_none() {
        let counts_weeks =
            fields.isoweek().or(fields.week_from_mon()).or(fields.week_from_sun()).is_some();
        // A field that the text has given stays as it is.
        match fields.year_mod_100() {
            Some(year) => fields.set_year_div_100(if year < 69 { 20 } else { 19 }).ok(),
            None if fields.isoyear().is_none() => fields.set_year(1900).ok(),
            None => None,
        };
        if counts_weeks {
            fields.set_weekday(chrono::Weekday::Mon).ok();
        } else if fields.ordinal().is_none() {
            fields.set_month(1).ok();
            fields.set_day(1).ok();
        }
        fields.set_ampm(false).ok();
        fields.set_hour12(12).ok();
        fields.set_minute(0).ok();
        fields.set_second(0).ok();
    }
    let offset = fields.offset().unwrap_or(0);
    let local = fields
        .to_naive_datetime_with_offset(offset)
        .ok()
        .filter(|own| own.nanosecond() < 1_000_000_000)?;
    Some(local.and_utc().timestamp_micros() - i64::from(offset) * SECOND)
}
