//! `DISTINCT` for any declared aggregate: each group keeps its distinct rows of arguments, and in the
//! end the plain aggregate gets them.

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use itertools::Itertools;

use super::Call;
use super::accumulators::{AggregateSpec, Kept, ManyGroups, Rows, ValueCounts};

/// The arguments that differ from row to row.
fn varying(call: &Call) -> impl Iterator<Item = usize> {
    (0..call.types().len()).filter(|index| !call.is_constant(*index))
}

pub(super) fn kept_types(call: &Call) -> Vec<DataType> {
    ValueCounts::columns(varying(call).map(|index| call.types()[index].clone()))
}

/// `plain` makes the accumulator of the call without `DISTINCT`.
pub(super) fn groups(
    call: Call,
    given: &AccumulatorArgs,
    plain: impl Fn() -> Result<Box<dyn GroupsAccumulator>> + Send + Sync + 'static,
) -> Result<ManyGroups> {
    // Checks the constants before any row comes.
    plain()?;
    let sorted = given.order_bys.iter().map(|sort| {
        given.exprs.iter().position(|argument| argument == &sort.expr).ok_or(&sort.expr)
    });
    let sorted: Vec<_> = sorted.try_collect().or_else(|other| {
        let name = call.name();
        plan_err!("{name}: with DISTINCT, ORDER BY must name an argument, got {other}; order by the value itself, or aggregate over dedup(...)")
    })?;
    let (types, places) = (kept_types(&call), varying(&call).collect_vec());
    let (read, result) = (places.clone(), given.return_type().clone());
    let rows = move |arguments: &[ArrayRef]| {
        Ok(Rows::all(ValueCounts::once(read.iter().map(|at| arguments[*at].clone()).collect())))
    };
    let answer = move |kept: &Kept| {
        if kept.groups().len() == 0 {
            return Ok(new_empty_array(&result));
        }
        let groups = kept.groups().enumerate().flat_map(|(group, rows)| rows.map(move |_| group));
        let groups = groups.collect_vec();
        let argument = |index: usize| match places.binary_search(&index) {
            Ok(column) => Ok(kept.columns[column].clone()),
            Err(_) => call.required(index)?.to_array_of_size(groups.len()),
        };
        let indices = (0..call.types().len()).chain(sorted.iter().copied());
        let (arguments, mut plain) = (indices.map(argument).collect::<Result<Vec<_>>>()?, plain()?);
        plain.update_batch(&arguments, &groups, None, kept.groups().len())?;
        plain.evaluate(EmitTo::All)
    };
    let spec = AggregateSpec::new(rows, ValueCounts::new(types.clone())?, answer);
    Ok(ManyGroups::new(spec.on_unpacked_arguments(), &types))
}
