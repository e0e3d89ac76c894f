//! Fits a query's expressions to one file, where DataFusion's own way would change values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use super::units::with_exact_times;
use crate::conform::{conform, field_of, hides_nulls, needs_conforming, with_nulls_shown};

type Physical = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub struct Adapter;

impl PhysicalExprAdapterFactory for Adapter {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let (mut conformed, mut others) = (Vec::new(), Vec::new());
        for (position, field) in table.fields().iter().enumerate() {
            let same_place = file.fields().get(position).filter(|own| own.name() == field.name());
            let own = same_place.or_else(|| Some(file.fields().find(field.name())?.1));
            let own = own.filter(|own| needs_conforming(own.data_type(), field.data_type()));
            conformed.extend(own.map(|_| Arc::clone(field)));
            others.push(Arc::clone(own.unwrap_or(field)));
        }
        let default = DefaultPhysicalExprAdapterFactory
            .create(Arc::new(Schema::new(others)), Arc::clone(&file))?;
        Ok(Arc::new(ForFile { default, file, conformed: conformed.into() }))
    }
}

#[derive(Debug)]
struct ForFile {
    default: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
    /// The table's columns that are not left to `default`.
    conformed: Fields,
}

impl PhysicalExprAdapter for ForFile {
    fn rewrite(&self, expr: Physical) -> Result<Physical> {
        let conform = |part: Physical| {
            let column = part.downcast_ref::<Column>();
            Ok(match column.and_then(|column| self.conformed.find(column.name())) {
                Some((_, field)) => Transformed::yes(Mended::of(part, Some(Arc::clone(field)))),
                None => Transformed::no(part),
            })
        };
        let expr = self.default.rewrite(expr.transform_up(conform)?.data)?;
        let show_nulls = |part: Physical| {
            let record = self.fields_read(&part).map_or(&part, |(record, _)| record);
            let stored = record.downcast_ref::<CastExpr>().map_or(record, CastExpr::expr);
            let column = stored.downcast_ref::<Column>();
            let field = column.and_then(|column| self.file.fields().get(column.index()));
            Ok(match field.is_some_and(|field| hides_nulls(field)) {
                true => Transformed::new(Mended::of(part, None), true, TreeNodeRecursion::Jump),
                false => Transformed::no(part),
            })
        };
        Ok(with_exact_times(expr, &self.file)?.transform_down(show_nulls)?.data)
    }
}

impl ForFile {
    /// As [`names_read`], if each name is that of a struct's field.
    fn fields_read<'a>(&self, expr: &'a Physical) -> Option<(&'a Physical, Vec<&'a str>)> {
        let (record, names) = names_read(expr)?;
        let child = |parent: DataType, name: &&str| match parent {
            DataType::Struct(fields) => Some(fields.find(name)?.1.data_type().clone()),
            _ => None,
        };
        names.iter().try_fold(record.data_type(&self.file).ok()?, child).map(|_| (record, names))
    }
}

/// The first argument of a `get_field`, and the names that it looks up.
fn names_read(expr: &Physical) -> Option<(&Physical, Vec<&str>)> {
    let (record, names) = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr.as_ref())?
        .args()
        .split_first()?;
    let names = names.iter().map(|name| name.downcast_ref::<Literal>()?.value().try_as_str()?);
    Some((record, names.collect::<Option<_>>()?))
}

/// Its child in the type of `field`, or without one, with the fields of NULL structs as NULL
/// (apache/datafusion#25120). A `get_field` stays its child, so that only those leaves are read.
#[derive(Debug, Eq)]
struct Mended {
    child: Physical,
    field: Option<FieldRef>,
}

impl Mended {
    fn of(child: Physical, field: Option<FieldRef>) -> Physical {
        Arc::new(Self { child, field })
    }
}

impl PartialEq for Mended {
    fn eq(&self, other: &Self) -> bool {
        self.child.eq(&other.child) && self.field == other.field
    }
}

impl Hash for Mended {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.child.hash(state);
    }
}

impl fmt::Display for Mended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.child.fmt(f)
    }
}

impl PhysicalExpr for Mended {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        match &self.field {
            Some(field) => Ok(Arc::clone(field)),
            None => {
                Ok(Arc::new(Field::clone(&*self.child.return_field(schema)?).with_nullable(true)))
            }
        }
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let (record, names) = names_read(&self.child).unwrap_or((&self.child, Vec::new()));
        let mut values = record.evaluate(batch)?.into_array(batch.num_rows())?;
        for name in names {
            let found =
                values.as_struct_opt().and_then(|own| Some((own, own.fields().find(name)?.0)));
            let (own, position) =
                found.ok_or_else(|| internal_datafusion_err!("no field {name}"))?;
            values = field_of(own, position)?;
        }
        Ok(ColumnarValue::Array(match &self.field {
            Some(field) => conform(&values, field.data_type())?,
            None => with_nulls_shown(&values)?,
        }))
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.child]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
        Ok(Self::of(children.swap_remove(0), self.field.clone()))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.child.fmt_sql(f)
    }
}
