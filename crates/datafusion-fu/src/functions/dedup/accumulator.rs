//! `fu_top_rows(n, directions, column, ...)`: each group's first `n` rows, as a list of structs.
//!
//! `directions` has a letter for each leading column that orders the rows; the other columns break
//! ties. A struct holds the row's number within its group, then the columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

use super::columns::Columns;
use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, Rows, TopRows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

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
        result: |call| Ok(DataType::new_list(DataType::Struct(row_fields(call)), true)),
        state: |call| state_type(&columns(call).types()),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
)
.screened(|call| columns(call).screen(columns(call).n()?));

fn columns(call: &Call) -> Columns<'_> {
    Columns { call, directions_at: CONSTANTS - 1 }
}

fn row_fields(call: &Call) -> Fields {
    [Field::new("number", DataType::UInt64, false)]
        .into_iter()
        .chain(columns(call).fields())
        .collect()
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (n, directions) = (columns(call).n()?, columns(call).directions()?);
    let (fields, types) = (row_fields(call), columns(call).types());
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
