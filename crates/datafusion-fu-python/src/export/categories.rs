//! Codes a column with the categories of the frame that it came from, in their order.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::row::{RowConverter, SortField};

use crate::error::{Error, Result};

/// A reader goes through the dictionary of each batch, so a longer one must have a meaning.
const MAX_UNORDERED: usize = 10_000;

#[derive(Debug)]
pub struct Categories {
    data_type: DataType,
    values: ArrayRef,
    converter: RowConverter,
    codes: HashMap<Box<[u8]>, u32>,
}

impl Categories {
    /// `None` if the categories are unknown, too many to repeat, or too many for the keys.
    pub fn of(field: &Field, dictionaries: &[ArrayRef]) -> Result<Option<Self>> {
        let (DataType::Dictionary(keys, values), [_, ..]) = (field.data_type(), dictionaries)
        else {
            return Ok(None);
        };
        let most = if field.dict_is_ordered() == Some(true) { usize::MAX } else { MAX_UNORDERED };
        let converter = RowConverter::new(vec![SortField::new(values.as_ref().clone())])?;
        let (mut codes, mut distinct) = (HashMap::new(), converter.empty_rows(0, 0));
        for dictionary in dictionaries {
            if dictionary.len().max(codes.len()) > most {
                return Ok(None);
            }
            let rows = converter.convert_columns(&[Arc::clone(dictionary)])?;
            for (_, row) in rows.iter().enumerate().filter(|(at, _)| dictionary.is_valid(*at)) {
                codes.entry(row.as_ref().into()).or_insert_with(|| {
                    distinct.push(row);
                    distinct.num_rows() as u32 - 1
                });
            }
        }
        let last = UInt32Array::from(vec![codes.len().saturating_sub(1) as u32]);
        if cast(&last, keys)?.is_null(0) {
            return Ok(None);
        }
        let values = converter.convert_rows(&distinct)?.remove(0);
        Ok(Some(Self { data_type: field.data_type().clone(), values, converter, codes }))
    }

    pub fn encode(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let DataType::Dictionary(keys, _) = &self.data_type else { unreachable!("`of` checks it") };
        let column = cast(column, self.values.data_type())?;
        let rows = self.converter.convert_columns(&[Arc::clone(&column)])?;
        let codes: UInt32Array =
            rows.iter().map(|row| self.codes.get(row.as_ref()).copied()).collect();
        if codes.null_count() != column.null_count() {
            return Err(Error::execution("internal error, please report it: an unknown category"));
        }
        let coded = cast(&codes, keys)?.to_data().into_builder().data_type(self.data_type.clone());
        Ok(make_array(coded.child_data(vec![self.values.to_data()]).build()?))
    }
}
