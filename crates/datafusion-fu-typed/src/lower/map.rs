//! The methods of `HashMap` and `BTreeMap`, as tests of a list of keys and a list of values.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, ListArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::Expr;

use super::compare::Comparable;
use super::logic::Test;
use super::{Argument, Col, Term};
use crate::decode;
use crate::shape::{Row, Shape, map_parts};

macro_rules! maps {
    ($(<$($hasher:ident)?> $map:ty,)*) => {$(
        impl<K: Row, V: Row, $($hasher)?> Col<$map> {
            pub fn keys(self) -> Col<Vec<K>> {
                self.term.spread(&|map| Term::Sql(MapPart::call::<K>(KEYS, map))).into()
            }

            pub fn values(self) -> Col<Vec<V>> {
                self.term.spread(&|map| Term::Sql(MapPart::call::<K>(VALUES, map))).into()
            }

            pub fn len(self) -> Col<usize> {
                self.keys().len()
            }

            pub fn is_empty(self) -> Col<bool> {
                self.keys().is_empty()
            }

            pub fn contains_key(self, key: Col<K>) -> Col<bool>
            where
                K: Comparable,
            {
                self.keys().contains(key)
            }

            pub fn get(self, key: Col<K>) -> Col<Option<V>>
            where
                K: Comparable,
            {
                self.term.spread(&|map| get::<K, V>(map, key.clone())).into()
            }
        }

        impl<K, V, $($hasher)?> Argument for Col<$map> {
            type Model = Col<K>;

            fn model(&self) -> Col<K> {
                self.term().into()
            }
        }
    )*};
}
maps!(<S> HashMap<K, V, S>, <> BTreeMap<K, V>,);

/// DataFusion's own lookup casts the key to the map's type, and takes a NULL value for no key.
fn get<K: Comparable, V: Row>(map: Expr, key: Col<K>) -> Term {
    let keys = Col::<Vec<K>>::from(MapPart::call::<K>(KEYS, map.clone()));
    let position = keys.position_of(key);
    let value = array_element(MapPart::call::<K>(VALUES, map), position.clone());
    Term::optional(Test::of(position.is_not_null()), Term::read(value, V::SHAPE))
}

const KEYS: usize = 0;
const VALUES: usize = 1;

/// The keys or the values of a map, as a list. It fails on the keys on which decoding does.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MapPart {
    part: usize,
    key: &'static Shape,
    path: String,
    signature: Signature,
}

impl MapPart {
    fn call<K: Row>(part: usize, map: Expr) -> Expr {
        let (path, signature) =
            (map.schema_name().to_string(), Signature::any(1, Volatility::Immutable));
        ScalarUDF::from(Self { part, key: K::SHAPE, path, signature }).call(vec![map])
    }
}

impl ScalarUDFImpl for MapPart {
    fn name(&self) -> &str {
        ["fu_map_keys", "fu_map_values"][self.part]
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let item = map_parts(&arguments[0]).map(|parts| parts[self.part].data_type().clone());
        Ok(DataType::new_list(item.unwrap_or(DataType::Null), true))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let maps = call.args[0].to_array(call.number_rows)?;
        let Some(maps) = maps.as_map_opt() else {
            return Ok(ColumnarValue::Array(new_null_array(call.return_type(), maps.len())));
        };
        decode::distinct_keys(maps, self.key, &self.path, maps.nulls())?;
        let items = Arc::clone(maps.entries().column(self.part));
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        let lists =
            ListArray::try_new(field, maps.offsets().clone(), items, maps.nulls().cloned())?;
        Ok(ColumnarValue::Array(Arc::new(lists)))
    }
}
