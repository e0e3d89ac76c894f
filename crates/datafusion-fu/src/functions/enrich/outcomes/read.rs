//! The columns that `enrich` adds, each a function of `(record, labels)`.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, ListArray, StringViewArray, StructArray, UInt8Array,
    UInt32Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF};

use super::{OUTCOMES, Outcomes, label_list, labels_in, misuse};
use crate::common::kernels::{pack_bits, take_or_null};
use crate::udf::Internal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::functions::enrich) enum Reading {
    Kept,
    DroppedBy,
    Checks,
}

impl Reading {
    pub(super) fn udf(self) -> ScalarUDF {
        use Reading::{Checks, DroppedBy, Kept};
        let udf = |name, returns, run| Internal::udf(name, Some(2), returns, run);
        match self {
            Kept => udf("fu_kept", |_| Ok(Kept.field()), |call| read(Kept, call)),
            DroppedBy => {
                udf("fu_dropped_by", |_| Ok(DroppedBy.field()), |call| read(DroppedBy, call))
            }
            Checks => udf("fu_checks", |_| Ok(Checks.field()), |call| read(Checks, call)),
        }
    }

    pub fn of(self, record: Expr, labels: &[String]) -> Expr {
        self.udf().call(vec![record, label_list(labels)])
    }

    pub fn field(self) -> Field {
        match self {
            Self::Kept => Field::new("kept", DataType::Boolean, false),
            Self::DroppedBy => Field::new("dropped_by", DataType::Utf8View, true),
            Self::Checks => Field::new_list("checks", check_item(), false),
        }
    }
}

fn check_fields() -> Fields {
    let text = |name: &str| Field::new(name, DataType::Utf8View, true);
    vec![Field::new("step", DataType::Int64, true), text("label"), text("outcome")].into()
}

fn check_item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(check_fields()), true))
}

fn read(reading: Reading, call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let [records, ColumnarValue::Scalar(labels)] = &call.args[..] else { return misuse() };
    let (array, labels) = (records.to_array(call.number_rows)?, labels_in(labels)?);
    let records = Outcomes::new(&array, labels.len())?;
    let checks = labels.len() as u32;
    Ok(match reading {
        Reading::Kept => {
            let stops = records.first_stops();
            let kept = pack_bits(&stops, |stop| stop >= checks);
            Arc::new(BooleanArray::new(kept, None))
        }
        Reading::DroppedBy if checks == 0 => Arc::new(StringViewArray::new_null(array.len())),
        Reading::DroppedBy => {
            let mut stops = records.first_stops();
            let dropped = pack_bits(&stops, |stop| stop < checks);
            stops.iter_mut().for_each(|stop| *stop = (checks - 1).min(*stop));
            take_or_null(&labels, &UInt32Array::new(stops.into(), Some(dropped.into())))?
        }
        Reading::Checks => list_checks(records, &labels)?,
    })
}

fn list_checks(records: Outcomes, labels: &ArrayRef) -> Result<ArrayRef> {
    let count = labels.len();
    let indices = UInt32Array::from_iter_values(records.iter().flat_map(|_| 0..count as u32));
    let steps = Int64Array::from_iter_values(indices.values().iter().map(|i| i64::from(*i) + 1));
    let outcomes = records.iter().flat_map(|record| &record[..count]).map(|outcome| outcome & 3);
    let outcomes = UInt8Array::from_iter_values(outcomes);
    let outcomes = take(&StringViewArray::from_iter_values(OUTCOMES), &outcomes, None)?;
    let columns = vec![Arc::new(steps), take(labels, &indices, None)?, outcomes];
    let items = Arc::new(StructArray::try_new(check_fields(), columns, None)?);
    let offsets = OffsetBuffer::from_repeated_length(count, records.iter().len());
    Ok(Arc::new(ListArray::try_new(check_item(), offsets, items, None)?))
}
