//! Follows a column of a result down to the frame that it comes from unchanged.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Column;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use crate::import::ForeignTable;

/// The column as it was given, and the dictionaries that hold all of its values, if it has any.
pub fn origin(plan: &LogicalPlan, position: usize) -> Option<(FieldRef, Vec<ArrayRef>)> {
    use LogicalPlan::*;
    let (inputs, (qualifier, field)) = (plan.inputs(), plan.schema().qualified_field(position));
    let below = |column: &Column| {
        let find = |input| Some((input, LogicalPlan::schema(input).maybe_index_of_column(column)?));
        inputs.iter().copied().find_map(find).and_then(|(input, at)| origin(input, at))
    };
    let computed = |mut expr: &Expr| {
        while let Expr::Alias(alias) = expr {
            expr = &alias.expr;
        }
        below(expr.try_as_col()?)
    };
    match plan {
        TableScan(scan) => source_as_provider(&scan.source)
            .ok()?
            .downcast_ref::<ForeignTable>()?
            .given(field.name()),
        SubqueryAlias(_) => origin(inputs[0], position),
        Projection(projection) => computed(&projection.expr[position]),
        Distinct(self::Distinct::On(distinct)) => computed(&distinct.select_expr[position]),
        Union(_) => agreed(inputs.iter().map(|input| origin(input, position))),
        // A table function of one table keeps the names of the columns that it passes on. Of those
        // with two, only one that gives rows of the first does.
        Extension(_) => {
            let (first, names) =
                (inputs.first()?, |plan: &LogicalPlan| plan.schema().field_names());
            let passes = inputs.len() == 1 || names(first) == names(plan);
            origin(first, first.schema().fields().find(field.name()).filter(|_| passes)?.0)
        }
        Aggregate(_) | Distinct(_) | Filter(_) | Join(_) | Limit(_) | Sort(_) | Window(_) => {
            below(&Column::from((qualifier, field)))
        }
        _ => None,
    }
}

fn agreed(
    mut origins: impl Iterator<Item = Option<(FieldRef, Vec<ArrayRef>)>>,
) -> Option<(FieldRef, Vec<ArrayRef>)> {
    let (field, mut dictionaries) = origins.next()??;
    for other in origins {
        let (other, more) = other?;
        let is_alike =
            (field.data_type(), field.metadata()) == (other.data_type(), other.metadata());
        // Two orders make no third, and a stream's categories are unknown.
        let has_order = [&field, &other].iter().any(|own| own.dict_is_ordered() == Some(true));
        if !is_alike
            || dictionaries.is_empty() != more.is_empty()
            || (has_order && dictionaries.first() != more.first())
        {
            return None;
        }
        dictionaries.extend(more);
    }
    Some((field, dictionaries))
}
