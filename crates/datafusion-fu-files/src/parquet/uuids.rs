//! The engine has no UUID type, so Parquet's `UUID` is read as 16 bytes, and a write gives the type
//! back. Fields' metadata cannot carry it there: functions drop that, and a recursive query fails on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::parquet::basic::Type::FIXED_LEN_BYTE_ARRAY;
use datafusion::parquet::basic::{ConvertedType, LogicalType};
use datafusion::parquet::errors::Result;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::leaves::{bytes_like, map_leaves};
use crate::conform::item_of;

/// Of some tables' columns, those that have values of 16 bytes at any depth.
#[derive(Debug, Default, Clone)]
pub struct Uuids {
    uuids: BTreeSet<String>,
    plain: BTreeSet<String>,
}

impl Uuids {
    pub fn of_parquet(stored: &SchemaDescriptor) -> Self {
        let mut found = Self::default();
        for (position, leaf) in stored.columns().iter().enumerate() {
            let is_uuid = leaf.logical_type_ref() == Some(&LogicalType::Uuid);
            if is_uuid || is_plain_16_bytes(leaf.self_type()) {
                found.add(stored.get_column_root(position).name(), is_uuid);
            }
        }
        found
    }

    pub fn of_arrow(columns: &Fields) -> Self {
        let mut found = Self::default();
        columns.iter().for_each(|column| found.add_leaves(column.name(), column));
        found
    }

    fn add_leaves(&mut self, column: &str, field: &Field) {
        match field.data_type() {
            DataType::FixedSizeBinary(16) => {
                self.add(column, field.extension_type_name() == Some("arrow.uuid"));
            }
            DataType::Struct(fields) => fields.iter().for_each(|own| self.add_leaves(column, own)),
            other => item_of(other).into_iter().for_each(|item| self.add_leaves(column, item)),
        }
    }

    fn add(&mut self, column: &str, is_uuid: bool) {
        if is_uuid { &mut self.uuids } else { &mut self.plain }.insert(column.to_owned());
    }

    pub fn extend(&mut self, other: &Self) {
        self.uuids.extend(other.uuids.iter().cloned());
        self.plain.extend(other.plain.iter().cloned());
    }

    /// Those `columns` of a result from these tables in which any value of 16 bytes is a UUID.
    /// Where the tables have other such values too, only a column's name can tell.
    pub fn among(&self, columns: &Fields) -> BTreeSet<String> {
        let has_uuids = |name: &&String| match self.plain.is_empty() {
            true => !self.uuids.is_empty(),
            false => self.uuids.contains(*name) && !self.plain.contains(*name),
        };
        columns.iter().map(|column| column.name()).filter(has_uuids).cloned().collect()
    }
}

fn is_plain_16_bytes(leaf: &Type) -> bool {
    let info = leaf.get_basic_info();
    matches!(leaf, Type::PrimitiveType { physical_type: FIXED_LEN_BYTE_ARRAY, type_length: 16, .. })
        && info.logical_type_ref().is_none()
        && info.converted_type() == ConvertedType::NONE
}

/// `stored`, with the type `UUID` for the values of 16 bytes in `columns`.
pub fn with_uuids(
    stored: &SchemaDescriptor,
    columns: &BTreeSet<String>,
) -> Result<SchemaDescriptor> {
    let uuid = |leaf: &Type| {
        let bytes = is_plain_16_bytes(leaf).then(|| bytes_like(leaf, 16));
        bytes.map(|bytes| bytes.with_logical_type(Some(LogicalType::Uuid)).build())
    };
    let column = |own: &TypePtr| match columns.contains(own.name()) {
        true => map_leaves(own, &uuid),
        false => Ok(Arc::clone(own)),
    };
    let root = stored.root_schema();
    let fields = root.get_fields().iter().map(column).collect::<Result<_>>()?;
    let root = Type::GroupType { basic_info: root.get_basic_info().clone(), fields };
    Ok(SchemaDescriptor::new(Arc::new(root)))
}
