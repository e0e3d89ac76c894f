//! Which columns a history tracks. Of a struct, it may be only some fields.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::functions::events::builder::is_computed;
use crate::functions::events::job::Setup;

/// Constants that mark the paths which are tracked, or else those which are not.
pub(super) const TRACK: &str = "track";
pub(super) const IGNORE: &str = "ignore";
/// Between the names in a path. A name may well have a dot in it.
const INTO: char = '\u{1f}';

/// The path of `expr`, if it is a column or a field of one.
pub(super) fn path_of(expr: &Expr, schema: &DFSchema) -> Option<String> {
    match expr {
        Expr::Column(column) => Some(column.flat_name()),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (record, names) = call.args.split_first()?;
            let (mut path, mut data_type) =
                (path_of(record, schema)?, record.get_type(schema).ok()?);
            for name in names {
                let (DataType::Struct(fields), name) =
                    (data_type, name.as_literal()?.try_as_str()??)
                else {
                    return None;
                };
                (path, data_type) =
                    (format!("{path}{INTO}{name}"), fields.find(name)?.1.data_type().clone());
            }
            Some(path)
        }
        _ => None,
    }
}

pub(super) fn paths_read_by(expr: &Expr, schema: &DFSchema) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    expr.apply(|part| {
        let Some(path) = path_of(part, schema) else { return Ok(TreeNodeRecursion::Continue) };
        paths.push(path);
        Ok(TreeNodeRecursion::Jump)
    })?;
    Ok(paths)
}

/// A passed column, or a field of one.
#[derive(Debug, Clone)]
pub(super) struct Tracked {
    pub column: usize,
    fields: Vec<usize>,
}

impl Tracked {
    pub fn all(setup: &Setup) -> Vec<Self> {
        let is_listed = setup.constant(TRACK).is_some();
        let marked: Vec<_> = match setup.constant(if is_listed { TRACK } else { IGNORE }) {
            Some(ScalarValue::Struct(marks)) => marks.column_names(),
            _ => Vec::new(),
        };
        let passed = setup
            .passed()
            .zip(&setup.output)
            .enumerate()
            .filter(|(_, ((name, _), _))| !is_computed(name));
        let mut open: Vec<_> = passed
            .map(|(column, ((name, _), field))| {
                (Self { column, fields: Vec::new() }, name.to_owned(), field)
            })
            .collect();
        let mut tracked = Vec::new();
        while let Some((own, path, field)) = open.pop() {
            let (is_marked, inside) = (marked.contains(&path.as_str()), format!("{path}{INTO}"));
            match field.data_type() {
                DataType::Struct(fields)
                    if !is_marked && marked.iter().any(|mark| mark.starts_with(&inside)) =>
                {
                    open.extend(fields.iter().enumerate().map(|(index, field)| {
                        let fields = [&own.fields[..], &[index]].concat();
                        (Self { fields, ..own }, format!("{inside}{}", field.name()), field)
                    }));
                }
                _ => tracked.extend((is_marked == is_listed).then_some(own)),
            }
        }
        tracked
    }

    pub fn values(&self, column: &ArrayRef) -> ArrayRef {
        let field =
            |record: ArrayRef, index: &usize| record.as_struct().flatten().1.swap_remove(*index);
        self.fields.iter().fold(column.clone(), field)
    }
}
