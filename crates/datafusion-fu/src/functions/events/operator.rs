//! Puts the keyed operator in place of a marker.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::job::{Passes, ROW, Setup};
use super::marker::{self, CONSTANTS, KEYED};
use crate::common::kernels::gc_views;
use crate::exec::keyed::{KeyOrder, Keyed, KeyedJob, Ordered, scanned};
use crate::exec::matching::{Fragment, Match, UNKNOWN_SHAPE, calls};
use crate::exec::{Batches, FILTERED, OperatorContext, PartitionedExec, Plan, in_batches};
use crate::planner::table_function::field_udf;

type Expr = Arc<dyn PhysicalExpr>;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&KEYED], |fragment| {
        if !fragment.gives_only_items() {
            return Ok(Match::Declined(UNKNOWN_SHAPE));
        }
        // Each expression is computed and stored once, whatever its roles.
        let (mut stored, mut known) = (Vec::new(), HashMap::new());
        let mut place_of = |expr: Expr| {
            *known.entry(Arc::clone(&expr)).or_insert_with(|| {
                let name =
                    expr.downcast_ref().map_or(expr.to_string(), |own| Column::name(own).into());
                stored.push((expr, name));
                stored.len() - 1
            })
        };
        let keys = fragment.groups.group_expr().input_exprs().into_iter();
        let keys = keys.map(&mut place_of).collect_vec();
        let places = fragment.call.expressions().into_iter().skip(CONSTANTS).map(place_of);
        let setup = marker::setup_of(&fragment.arguments()?, places.collect_vec())?;
        setup.start()?;

        let input: Plan =
            Arc::new(ProjectionExec::try_new(stored, Arc::clone(fragment.groups.input()))?);
        let schema = input.schema();
        let column =
            |place: &usize| Arc::new(Column::new(schema.field(*place).name(), *place)) as _;
        let order = KeyOrder { keys: keys.iter().map(column).collect(), by: setup.order(&schema)? };
        let (required, order) = (setup.required_places(), Arc::new(order));
        let operator =
            Keyed { job: Arc::new(Marked { setup, keys }), order, required, input_schema: schema };
        Ok(Match::Replaced(PartitionedExec::plan(operator, &input, fragment.schema, config)))
    })
}

#[derive(Debug)]
struct Marked {
    setup: Setup,
    /// The places of the keys.
    keys: Vec<usize>,
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.setup.job.id)
    }
}

impl KeyedJob for Marked {
    fn run(self: Arc<Self>, rows: Ordered, env: &Arc<OperatorContext>) -> Result<Batches> {
        let (output, env) =
            (scanned(self.setup.start()?, rows.pieces(false, env), env), Arc::clone(env));
        let batches = move |columns: Result<Vec<ArrayRef>>| -> Result<_> {
            let columns: Vec<_> = columns?.iter().map(gc_views).try_collect()?;
            let items = marker::items(&self.setup.output, &columns)?;
            let items = RecordBatch::try_new(Arc::clone(&env.schema), vec![items])?;
            // A piece ends with a key, and so is a little longer than a batch.
            Ok(stream::iter(in_batches(items, 2 * env.batch_size()).map(Ok)))
        };
        Ok(output.map(batches).try_flatten().boxed())
    }

    fn selectivity(&self) -> f64 {
        if matches!(self.setup.job.passes, Passes::Keys | Passes::Nothing) { FILTERED } else { 1.0 }
    }

    fn keeps_together(&self, values: &[Expr]) -> bool {
        let Some(fields) = values.iter().map(field_read_by).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let passed = self.setup.places(ROW);
        let read = fields.iter().filter_map(|field| passed.get(*field)).collect_vec();
        self.setup.job.adds_runs
            && self.keys.iter().all(|key| read.contains(&key))
            && read.iter().all(|place| self.keys.contains(place))
    }
}

/// Which field of the items `value` is, if it is one.
fn field_read_by(value: &Expr) -> Option<usize> {
    calls(value, &field_udf()).then_some(())?;
    let arguments = value.children();
    match arguments[1].downcast_ref::<Literal>()?.value() {
        ScalarValue::UInt64(Some(index)) if arguments[0].is::<Column>() => Some(*index as usize),
        _ => None,
    }
}
