//! Changes the types of a Parquet schema's leaves.

use std::sync::Arc;

use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::errors::Result;
use datafusion::parquet::schema::types::{PrimitiveTypeBuilder, Type, TypePtr};

/// A leaf for which `change` gives `None` stays.
pub fn map_leaves(
    own: &TypePtr,
    change: &impl Fn(&Type) -> Option<Result<Type>>,
) -> Result<TypePtr> {
    let Type::GroupType { basic_info, fields } = own.as_ref() else {
        return Ok(change(own).transpose()?.map_or_else(|| Arc::clone(own), Arc::new));
    };
    let fields = fields.iter().map(|field| map_leaves(field, change)).collect::<Result<_>>()?;
    Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
}

/// A leaf of `length` plain bytes that can take the place of `leaf`.
pub fn bytes_like(leaf: &Type, length: i32) -> PrimitiveTypeBuilder<'_> {
    let info = leaf.get_basic_info();
    Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
        .with_length(length)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
}
