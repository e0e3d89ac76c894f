//! `fu_top_rows(n, directions, column, ...)`: each group's first `n` rows, as a list of structs.
//!
//! `directions` has a letter for each leading column that orders the rows; the other columns break
//! ties. A struct holds the row's number within its group, then the columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, UInt64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue};

use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, Rows, Screen, TopRows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row, constant};

const CONSTANTS: usize = 2;

pub(super) static TOP_ROWS: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "top_rows",
        usage: "dedup(t, key => k, latest => ts, n => 3)",
        parameters: &[Constant("n"), Constant("directions"), Row("column")],
        counts: CONSTANTS..=usize::MAX,
        doc: None,
    },
    Accumulators {
        result: |call| Ok(DataType::new_list(DataType::Struct(row_fields(&call.fields)), true)),
        state: |call| state_type(&kept_types(&call.fields)),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
)
.screened(screen);

/// Ascending or descending, in capitals if NULLs come first.
const LETTERS: [(char, SortOptions); 4] = [
    ('a', SortOptions { descending: false, nulls_first: false }),
    ('d', SortOptions { descending: true, nulls_first: false }),
    ('A', SortOptions { descending: false, nulls_first: true }),
    ('D', SortOptions { descending: true, nulls_first: true }),
];

pub(super) fn spell_directions(directions: &[SortOptions]) -> String {
    let letter = |direction| LETTERS.iter().find(|(_, other)| other == direction);
    directions.iter().filter_map(letter).map(|(letter, _)| letter).collect()
}

fn read_directions(letters: &ScalarValue) -> Option<Vec<SortOptions>> {
    let direction = |letter| Some(LETTERS.iter().find(|(other, _)| *other == letter)?.1);
    letters.try_as_str()??.chars().map(direction).collect()
}

/// Nullable, since the physical plan may know a column to be NOT NULL where the logical one does
/// not.
fn row_fields(arguments: &[FieldRef]) -> Fields {
    let columns = arguments.iter().skip(CONSTANTS).enumerate();
    let columns = columns.map(|(index, field)| {
        Field::clone(field).with_name(format!("c{index}")).with_nullable(true)
    });
    [Field::new("number", DataType::UInt64, false)].into_iter().chain(columns).collect()
}

fn kept_types(arguments: &[FieldRef]) -> Vec<DataType> {
    arguments.iter().skip(CONSTANTS).map(|field| field.data_type().clone()).collect()
}

/// How many rows to keep, and in which order.
fn ranking(call: &Call) -> Result<(usize, Vec<SortOptions>)> {
    let n = constant::at_least_one("dedup", "n", call.required(0)?)?;
    let columns = call.types().len() - CONSTANTS;
    let read = |letters| read_directions(letters).filter(|all| all.len() <= columns);
    let directions = call.constant(1, "have a letter for each order column", read)?;
    Ok((usize::try_from(n).unwrap_or(usize::MAX), directions.unwrap_or_default()))
}

fn screen(call: &Call) -> Result<Option<Screen>> {
    let ((n, directions), read_bars) = (ranking(call)?, ManyGroups::read_bars);
    Ok(directions.first().map(|first| Screen { order: Some((CONSTANTS, *first)), n, read_bars }))
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (n, directions) = ranking(call)?;
    let (fields, types) = (row_fields(&call.fields), kept_types(&call.fields));
    let numbered = move |kept: &Kept| {
        let numbers = kept.offsets.lengths().flat_map(|n| 1..n as u64 + 1);
        let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(numbers));
        let columns = [numbers].into_iter().chain(kept.columns.iter().cloned()).collect();
        kept.lists(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    };
    let top = TopRows::new(n, directions, types.clone());
    let rows = |arguments: &[ArrayRef]| Ok(Rows::all(arguments[CONSTANTS..].to_vec()));
    Ok(ManyGroups::new(AggregateSpec::new(rows, top, numbered), &types))
}
