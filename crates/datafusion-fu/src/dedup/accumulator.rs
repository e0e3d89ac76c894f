//! `fu_top_rows(n, directions, column, ...)`: each group's first `n` rows, as a list of structs.
//!
//! `directions` has a letter for each leading column that orders the rows; the other columns break
//! ties. A struct holds the row's number within its group, then the columns.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, UInt64Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, exec_err, internal_err, plan_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use super::top_rows::TopRows;
use crate::aggregate::selected_rows;
use crate::constant;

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

fn row_item(fields: Fields) -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(fields), true))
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
        Ok(Arc::new(Field::new(NAME, DataType::List(row_item(row_fields(arguments))), true)))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(
            Field::clone(&call.return_field).with_name(format!("{}[rows]", call.name)),
        )])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(Groups::new(&call)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::new(&call)?))
    }
}

#[derive(Debug)]
struct Groups {
    top: TopRows,
    fields: Fields,
}

impl Groups {
    fn new(call: &AccumulatorArgs) -> Result<Self> {
        let misuse = || plan_datafusion_err!("{NAME} is internal to datafusion-fu");
        let [n, directions, columns @ ..] = call.exprs else { return Err(misuse()) };
        let n =
            constant::at_least_one("dedup", "n", &constant::physical("dedup", "n", n, "n => 3")?)?;
        let directions =
            read_directions(&constant::physical(NAME, "directions", directions, "'d'")?);
        let directions = directions.filter(|d| d.len() <= columns.len()).ok_or_else(misuse)?;
        let fields = row_fields(call.expr_fields);
        let types = fields.iter().skip(1).map(|field| field.data_type().clone()).collect();
        let n = usize::try_from(n).unwrap_or(usize::MAX);
        Ok(Self { top: TopRows::new(n, directions, types), fields })
    }

    fn lists(&self, lengths: &[usize], columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        if i32::try_from(lengths.iter().sum::<usize>()).is_err() {
            return exec_err!("dedup: a partition can keep at most 2^31 rows; use more partitions");
        }
        let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
        let numbers = UInt64Array::from_iter_values(lengths.iter().flat_map(|n| 1..*n as u64 + 1));
        let columns = [Arc::new(numbers) as ArrayRef].into_iter().chain(columns).collect();
        let rows = Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?);
        Ok(Arc::new(ListArray::try_new(row_item(self.fields.clone()), offsets, rows, None)?))
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        if selected_rows(None, filter).is_some() {
            return internal_err!("{NAME} takes no FILTER");
        }
        self.top.offer(&values[CONSTANTS..], groups, group_count)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let lists = states[0].as_list::<i32>();
        let lengths = lists.offsets().lengths();
        let groups =
            groups.iter().zip(lengths).flat_map(|(group, n)| std::iter::repeat_n(*group, n));
        let groups: Vec<usize> = groups.collect();
        let rows = lists.values().slice(lists.offsets()[0] as usize, groups.len());
        self.top.offer(&rows.as_struct().columns()[1..], &groups, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = match emit_to {
            EmitTo::All => self.top.group_count(),
            EmitTo::First(groups) => groups,
        };
        let (lengths, columns) = self.top.take_first(groups)?;
        self.lists(&lengths, columns)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        _: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.lists(&vec![1; values[0].len()], values[CONSTANTS..].to_vec())?])
    }

    fn size(&self) -> usize {
        self.top.size()
    }
}

/// For a plan whose constant key the optimizer removed.
#[derive(Debug)]
struct OneGroup(Groups);

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let rows = self.0.evaluate(EmitTo::First(1))?;
        self.merge_batch(&[Arc::clone(&rows)])?;
        ScalarValue::try_from_array(&rows, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
