//! Gives the paired columns of two tables types in which they can be compared.

use std::mem::discriminant;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Fields, IntervalUnit};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::bool_and;
use datafusion::prelude::{DataFrame, Expr, cast, coalesce, when};
use datafusion_fu_files::{fits, has_inferred_types, read_as, with_leaves, with_types};

use crate::execution::collect;

const TEXT: DataType = DataType::Utf8View;
/// A `DOUBLE` keeps every decimal of this many digits.
const DOUBLE_DIGITS: u8 = 15;

/// A column that both tables have.
struct Pair {
    name: String,
    places: [usize; 2],
    /// As the tables came.
    types: [DataType; 2],
    is_as_text: bool,
    /// Whether a file's text must be read again for digits that its `DOUBLE` may have dropped.
    needs_digits: bool,
    /// Whether all values of the one side that has no types fit the type of the other.
    fits: bool,
}

/// The tables, and the columns whose change of type they no longer show. `columns` has the names
/// by which columns pair.
pub async fn reconcile(
    tables: [DataFrame; 2],
    columns: &[Fields; 2],
    ignored: &[String],
    as_text: &[String],
) -> Result<([DataFrame; 2], Vec<String>)> {
    if let Some(name) =
        as_text.iter().find(|name| columns.iter().all(|own| own.find(name).is_none()))
    {
        return plan_err!(
            "--as-text takes whole columns, got the nested field {name:?}; name its column"
        );
    }
    let is_inferred = tables.each_ref().map(|table| has_inferred_types(table.logical_plan()));
    let file = (is_inferred[0] != is_inferred[1]).then(|| usize::from(is_inferred[1]));
    let pair = |(old, name): (usize, &String)| {
        let places = [old, columns[1].find(name)?.0];
        let types =
            [0, 1].map(|side| tables[side].schema().field(places[side]).data_type().clone());
        let needs_digits = file.is_some_and(|own| is_finer(&types[1 - own], &types[own]));
        let is_as_text = as_text.contains(name);
        Some(Pair { name: name.clone(), places, types, is_as_text, needs_digits, fits: false })
    };
    let names = columns[0].iter().map(|field| field.name()).enumerate();
    let mut pairs: Vec<_> =
        names.filter(|(_, name)| !ignored.contains(name)).filter_map(pair).collect();

    let mut read = reread(&tables, &pairs).await?;
    if let Some(file) = file {
        check(&read[file], file, &mut pairs).await?;
        // Such a column may have a decimal comma, which only its inferred type knows.
        if pairs.iter().any(|pair| pair.needs_digits && !pair.fits) {
            pairs.iter_mut().for_each(|pair| pair.needs_digits &= pair.fits);
            read = reread(&tables, &pairs).await?;
            check(&read[file], file, &mut pairs).await?;
        }
    }
    let [old, new] = read;
    let tables = [converted(old, 0, is_inferred, &pairs)?, converted(new, 1, is_inferred, &pairs)?];
    let is_hidden = |pair: &&Pair| {
        !pair.is_as_text
            && pair.types[0] != pair.types[1]
            && !pair.fits
            && match pair.medium() {
                Some(medium) => file.is_none() || !is_only_text(medium),
                None => false,
            }
    };
    Ok((tables, pairs.iter().filter(is_hidden).map(|pair| pair.name.clone()).collect()))
}

/// Whether a file's values of this type are compared by their spelling, for want of a reader.
fn is_only_text(data_type: &DataType) -> bool {
    use DataType::{Duration, FixedSizeBinary, Interval};
    match data_type {
        FixedSizeBinary(bytes) => *bytes != 16,
        Interval(unit) => *unit != IntervalUnit::MonthDayNano,
        other => other.is_nested() || other.is_binary() || matches!(other, Duration(_)),
    }
}

fn is_finer(other: &DataType, inferred: &DataType) -> bool {
    use DataType::{Decimal64, Decimal128, Decimal256, Float64};
    matches!((other, inferred), (Decimal64(digits, _) | Decimal128(digits, _) | Decimal256(digits, _), Float64) if *digits > DOUBLE_DIGITS)
}

fn column(table: &DataFrame, place: usize) -> (Expr, &DataType) {
    let field = table.schema().qualified_field(place);
    (Expr::Column(field.into()), field.1.data_type())
}

/// The tables, with the columns of files as they are written wherever a type would hide that.
async fn reread(tables: &[DataFrame; 2], pairs: &[Pair]) -> Result<[DataFrame; 2]> {
    let side = async |side: usize| -> Result<DataFrame> {
        let (state, plan) = tables[side].clone().into_parts();
        let raw = |pair: &Pair| {
            let (own, other) = (&pair.types[side], &pair.types[1 - side]);
            let raw = match pair.is_as_text || pair.needs_digits {
                true => with_leaves(own, own, &|_, _| TEXT),
                false => with_leaves(own, other, &|own, other| {
                    if other.is_string() || is_only_text(other) { TEXT } else { own.clone() }
                }),
            };
            (raw != *own).then(|| (plan.schema().field(pair.places[side]).name().clone(), raw))
        };
        let types = pairs.iter().filter(|_| has_inferred_types(&plan)).filter_map(raw).collect();
        Ok(DataFrame::new(state, with_types(&plan, types).await?))
    };
    Ok([side(0).await?, side(1).await?])
}

/// Finds out which columns of `table`, which is that `side`, fit the types of the other.
async fn check(table: &DataFrame, side: usize, pairs: &mut [Pair]) -> Result<()> {
    let (mut open, mut tests) = (Vec::new(), Vec::new());
    for pair in pairs.iter_mut().filter(|pair| !pair.fits && !pair.is_as_text) {
        let (value, own) = column(table, pair.places[side]);
        let wanted = pair.wanted(side, own);
        pair.fits = wanted == *own;
        if !pair.fits {
            tests.push(bool_and(fits(value, &wanted)?).alias(format!("fits_{}", tests.len())));
            open.push(pair);
        }
    }
    if !open.is_empty() {
        let answers = collect(table.clone().aggregate(vec![], tests)?).await?;
        for (pair, answer) in open.into_iter().zip(answers.columns()) {
            pair.fits = answer.as_boolean().false_count() == 0;
        }
    }
    Ok(())
}

fn converted(
    table: DataFrame,
    side: usize,
    is_inferred: [bool; 2],
    pairs: &[Pair],
) -> Result<DataFrame> {
    let mut columns: Vec<_> = table.schema().columns().into_iter().map(Expr::Column).collect();
    for pair in pairs {
        let place = pair.places[side];
        let (value, own) = column(&table, place);
        if let Some(converted) = pair.converted(value, own, side, is_inferred[side])? {
            let (table, field) = table.schema().qualified_field(place);
            columns[place] = converted.alias_qualified(table.cloned(), field.name());
        }
    }
    table.select(columns)
}

impl Pair {
    /// The other side's type, in the shape and with the names of `own`.
    fn wanted(&self, side: usize, own: &DataType) -> DataType {
        match decoded(&self.types[1 - side]) {
            other if other.is_nested() && own.is_string() => other.clone(),
            other if other.is_string() && own.is_nested() => TEXT,
            other => with_leaves(own, other, &|_, other| other.clone()),
        }
    }

    /// If the two types have no values in common, the one whose spelling both are given.
    fn medium(&self) -> Option<&DataType> {
        let [old, new] = self.types.each_ref().map(decoded);
        match () {
            () if are_comparable(old, new) => None,
            () if is_only_text(old) => Some(old),
            () if old.is_string() || is_only_text(new) || new == &DataType::Boolean => Some(new),
            () => Some(old),
        }
    }

    /// `value` as it is compared, or `None` if that is as it is. Its type is `own`.
    fn converted(
        &self,
        value: Expr,
        own: &DataType,
        side: usize,
        is_inferred: bool,
    ) -> Result<Option<Expr>> {
        let other = decoded(&self.types[1 - side]);
        let (wanted, fitting) = match self.medium() {
            _ if self.is_as_text => {
                let is_alike = own.is_nested() && other.is_nested();
                let texts = if is_alike { with_leaves(own, own, &|_, _| TEXT) } else { TEXT };
                (texts, None)
            }
            _ if self.fits && is_inferred => (self.wanted(side, own), None),
            _ if self.fits => return Ok(None),
            Some(medium) if medium == decoded(own) => (TEXT, None),
            // Each value that fits gets the other side's spelling, so that only the rest differ.
            Some(medium) => (TEXT, Some(medium)),
            None if is_inferred && own.is_floating() && other == &DataType::Float32 => {
                let single = cast(read_as(value.clone(), other)?, own.clone());
                return Ok(Some(coalesce(vec![single, value])));
            }
            None => return Ok(None),
        };
        let plain = if *own == wanted { value.clone() } else { read_as(value.clone(), &wanted)? };
        let Some(medium) = fitting else { return Ok((*own != wanted).then_some(plain)) };
        let respelled = read_as(read_as(value.clone(), medium)?, &TEXT)?;
        Ok(Some(match is_inferred {
            true => when(fits(value, medium)?, respelled).otherwise(plain)?,
            // Only in a file do words such as NA stand for NULL.
            false => coalesce(vec![respelled, plain]),
        }))
    }
}

pub fn decoded(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        plain => plain,
    }
}

/// Whether `table_diff` takes the two as they are, or must itself say why not.
fn are_comparable(old: &DataType, new: &DataType) -> bool {
    use DataType::*;
    let kinds: [fn(&DataType) -> bool; 6] = [
        DataType::is_numeric,
        DataType::is_string,
        DataType::is_nested,
        |own| own.is_binary() || matches!(own, FixedSizeBinary(_)),
        |own| matches!(own, Timestamp(..) | Date32 | Date64),
        |own| matches!(own, Time32(_) | Time64(_)),
    ];
    old.is_null()
        || new.is_null()
        || discriminant(old) == discriminant(new)
        || kinds.iter().any(|is_kind| is_kind(old) && is_kind(new))
}
