//! Pairs the columns of two tables by name, and gives the old ones the names of the new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, make_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF, ident, lit};
use itertools::Itertools;

use super::layout::paths;
use crate::common::suggest::did_you_mean;
use crate::common::types::{decoded, item_of};
use crate::udf::Internal;

pub(super) struct Names {
    function: &'static str,
    /// The columns of old as they are called from here on, and those of new.
    pub sides: [Fields; 2],
    /// Every name that an argument may use, nested ones as `a.b`, and what it is called here.
    known: Vec<(String, String)>,
}

impl Names {
    pub fn new(
        function: &'static str,
        [old, new]: &[Fields; 2],
        renames: &[(String, String)],
    ) -> Result<Self> {
        let place = |side: &str, fields: &Fields, name: &str| {
            let names = fields.iter().map(|field| field.name().as_str());
            find(names.clone(), name).ok_or_else(|| {
                plan_datafusion_err!(
                    "{function}: rename goes from a column of old to one of new, but {side} has no \
                     column {name:?}{}; its columns are {}",
                    did_you_mean(name, names.clone()),
                    names.clone().join(", ")
                )
            })
        };
        let mut partners = HashMap::new();
        for (from, to) in renames {
            if partners.insert(place("old", old, from)?, place("new", new, to)?).is_some() {
                return plan_err!("{function}: rename has {from:?} twice; give it one new name");
            }
        }
        let renamed = paired(old, new, partners);
        if let Some(name) = renamed.iter().map(|field| field.name()).duplicates().next() {
            return plan_err!(
                "{function}: rename leaves old with two columns {name:?}; rename the other one \
                 too, or leave it out in a (SELECT ...)"
            );
        }
        let current = paths(&renamed).into_iter().chain(paths(new)).map(|own| (own.clone(), own));
        let known = current.chain(paths(old).into_iter().zip(paths(&renamed)));
        let known = known.unique_by(|(name, _)| name.clone()).collect();
        Ok(Self { function, sides: [renamed, new.clone()], known })
    }

    /// What the column that `argument` names, by either table's name for it, is called here.
    pub fn resolve(&self, argument: &str, name: &str) -> Result<String> {
        let exact = self.known.iter().find(|(known, _)| known == name).map(|(_, own)| own);
        let found = exact.or_else(|| {
            let alike = self.known.iter().filter(|(known, _)| unicase::eq(known.as_str(), name));
            alike.map(|(_, own)| own).all_equal_value().ok()
        });
        let known = self.known.iter().map(|(known, _)| known.as_str());
        match found {
            Some(found) => Ok(found.clone()),
            None if name.is_empty() => Ok(String::new()),
            None => plan_err!(
                "{}: {argument} must name columns of the tables, got {name:?}{}; the columns are {}",
                self.function,
                did_you_mean(name, known),
                self.known.iter().map(|(_, own)| own).unique().join(", ")
            ),
        }
    }

    pub fn resolve_in(&self, argument: &str, expr: Expr) -> Result<Expr> {
        let resolve = |part: Expr| match &part {
            Expr::Column(column) => {
                Ok(Transformed::yes(ident(self.resolve(argument, &column.name)?)))
            }
            _ => Ok(Transformed::no(part)),
        };
        Ok(expr.transform_up(resolve)?.data)
    }

    /// The old table under the names that it has here.
    pub fn renamed(&self, old: LogicalPlan) -> Result<LogicalPlan> {
        let pairs = old.schema().fields().iter().zip(&self.sides[0]);
        let is_same = |(own, wanted): (&FieldRef, &FieldRef)| {
            own.name() == wanted.name() && own.data_type() == wanted.data_type()
        };
        if pairs.clone().all(is_same) {
            return Ok(old);
        }
        let column = |(own, wanted): (&FieldRef, &FieldRef)| -> Result<Expr> {
            let mut column = ident(own.name());
            if own.data_type() != wanted.data_type() {
                let like = ScalarValue::try_from(wanted.data_type())?;
                column = relabel_udf().call(vec![column, lit(like)]);
            }
            Ok(column.alias(wanted.name()))
        };
        let columns: Vec<_> = pairs.map(column).try_collect()?;
        LogicalPlanBuilder::new(old).project(columns)?.build()
    }
}

fn find<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
    let exact = names.clone().position(|other| other == name);
    exact.or_else(|| names.positions(|other| unicase::eq(other, name)).exactly_one().ok())
}

/// `old`, in which each field that has a partner in `new` has its name. Beyond those in `partners`,
/// equal names pair, and then those that are alone in differing only by letter case.
fn paired(old: &Fields, new: &Fields, mut partners: HashMap<usize, usize>) -> Fields {
    for fold in [str::to_owned, str::to_lowercase] {
        let taken: HashSet<_> = partners.values().copied().collect();
        let free = |fields: &Fields, is_taken: &dyn Fn(&usize) -> bool| {
            let places = (0..fields.len()).filter(|place| !is_taken(place));
            places.into_group_map_by(|place| fold(fields[*place].name()))
        };
        let others = free(new, &|place| taken.contains(place));
        let own = free(old, &|place| partners.contains_key(place));
        for (name, own) in own {
            if let (&[own], Some(&[other])) = (&own[..], others.get(&name).map(Vec::as_slice)) {
                partners.insert(own, other);
            }
        }
    }
    let field = |(place, own): (usize, &FieldRef)| match partners.get(&place) {
        Some(other) => with_names_of(own, new[*other].data_type()).with_name(new[*other].name()),
        None => Field::clone(own),
    };
    old.iter().enumerate().map(field).collect()
}

fn with_names_of(own: &Field, other: &DataType) -> Field {
    use DataType::{FixedSizeList, LargeList, List, Struct};
    let item = |own: &Field, other| Arc::new(with_names_of(own, other));
    own.clone().with_data_type(match (own.data_type(), decoded(other), item_of(other)) {
        (Struct(own), Struct(other), _) => Struct(paired(own, other, HashMap::new())),
        (List(own), _, Some(other)) => List(item(own, other)),
        (LargeList(own), _, Some(other)) => LargeList(item(own, other)),
        (FixedSizeList(own, size), _, Some(other)) => FixedSizeList(item(own, other), *size),
        (own, ..) => own.clone(),
    })
}

/// `fu_diff_relabel(value, like)`: the value with the names that the fields of `like` have, by
/// position. A cast would go by name.
pub(super) fn relabel_udf() -> ScalarUDF {
    Internal::udf(
        "fu_diff_relabel",
        Some(2),
        |call| Ok(Field::new("", call.arg_fields[1].data_type().clone(), true)),
        |call| {
            let values = call.args[0].to_array(call.number_rows)?.to_data();
            relabelled(values, call.return_type()).map(make_array)
        },
    )
}

fn relabelled(data: ArrayData, like: &DataType) -> Result<ArrayData> {
    let inner = match like {
        _ if data.data_type() == like => return Ok(data),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        list => Vec::from_iter(item_of(list)),
    };
    if inner.is_empty() || std::mem::discriminant(like) != std::mem::discriminant(data.data_type())
    {
        return plan_err!("the functions fu_diff_* are internal to datafusion-fu");
    }
    let children = data.child_data().iter().cloned().zip(inner);
    let children = children.map(|(child, like)| relabelled(child, like)).try_collect()?;
    Ok(data.into_builder().data_type(like.clone()).child_data(children).build()?)
}
