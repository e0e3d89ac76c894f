//! `fu_top_rows(n, directions, column, ...)`: each group's first `n` rows, as a list of structs.
//!
//! `directions` has a letter for each leading column that orders the rows; the other columns break
//! ties. A struct holds the row's number within its group, then the columns.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, StructArray, UInt64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, internal_err, plan_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, Rows, TopRows, state_type,
};
use crate::udf::constant;

const NAME: &str = "fu_top_rows";
const CONSTANTS: usize = 2;

pub(super) fn udaf() -> Arc<AggregateUDF> {
    static UDAF: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
        Arc::new(TopRowsFunction(Signature::variadic_any(Volatility::Immutable)).into())
    });
    Arc::clone(&UDAF)
}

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

/// Nullable, since the physical plan may know a column to be NOT NULL where the logical one does not.
fn row_fields(arguments: &[FieldRef]) -> Fields {
    let columns = arguments.iter().skip(CONSTANTS).enumerate();
    let columns = columns.map(|(index, field)| {
        Field::clone(field).with_name(format!("c{index}")).with_nullable(true)
    });
    [Field::new("number", DataType::UInt64, false)].into_iter().chain(columns).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TopRowsFunction(Signature);

impl AggregateUDFImpl for TopRowsFunction {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{NAME} has return_field")
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(
            NAME,
            DataType::new_list(DataType::Struct(row_fields(arguments)), true),
            true,
        )))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let state = state_type(&kept_types(call.input_fields));
        Ok(vec![Arc::new(Field::new(format!("{}[rows]", call.name), state, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(groups(&call)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(groups(&call)?))
    }
}

fn kept_types(arguments: &[FieldRef]) -> Vec<DataType> {
    arguments.iter().skip(CONSTANTS).map(|field| field.data_type().clone()).collect()
}

fn groups(call: &AccumulatorArgs) -> Result<ManyGroups> {
    let misuse = || plan_datafusion_err!("{NAME} is internal to datafusion-fu");
    let [n, directions, columns @ ..] = call.exprs else { return Err(misuse()) };
    let n = constant::at_least_one("dedup", "n", &constant::physical("dedup", "n", n, "n => 3")?)?;
    let directions = read_directions(&constant::physical(NAME, "directions", directions, "'d'")?);
    let directions = directions.filter(|d| d.len() <= columns.len()).ok_or_else(misuse)?;
    let (fields, types) = (row_fields(call.expr_fields), kept_types(call.expr_fields));
    let numbered = move |kept: &Kept| {
        let numbers = kept.offsets.lengths().flat_map(|n| 1..n as u64 + 1);
        let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(numbers));
        let columns = [numbers].into_iter().chain(kept.columns.iter().cloned()).collect();
        kept.lists(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    };
    let top = TopRows::new(usize::try_from(n).unwrap_or(usize::MAX), directions, types.clone());
    let rows = |arguments: &[ArrayRef]| Ok(Rows::all(arguments[CONSTANTS..].to_vec()));
    Ok(ManyGroups::new(AggregateSpec::new(rows, top, numbered), &types))
}
