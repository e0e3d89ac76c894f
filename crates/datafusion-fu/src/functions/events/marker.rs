//! `fu_keyed(settings, item, column, ...)`: runs a job on each group's rows, and gives its result
//! as lists of structs like `item`. It is the form of every job that runs on DataFusion's operators.
//!
//! `settings` has the job's name, its constants, and the roles of the columns that it does not pass on.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::JOBS;
use super::job::{Input, Job, ROW, Setup};
use crate::common::kernels::{joined, list_type, lists_with, strict_cast};
use crate::exec::keyed::{Held, KeyOrder, left_out};
use crate::planner::table_function::struct_of;
use crate::udf::accumulators::{
    AggregateSpec, AllRows, Kept, ManyGroups, OneGroup, Rows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

pub(super) const CONSTANTS: usize = 2;
const JOB: &str = "job";
const ROLES: &str = "roles";
/// For each row: its sort key and place, and its copy in the result.
const WORK_BYTES: usize = 64;
const PIECE_ROWS: usize = 8192;

pub(super) static KEYED: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "keyed",
        usage: "sessions(t, key => k, time => ts, gap => '30m')",
        parameters: &[Constant("settings"), Constant("item"), Row("column")],
        counts: CONSTANTS + 1..=usize::MAX,
        doc: None,
    },
    Accumulators {
        result: |call| Ok(list_type(call.types()[1].clone())),
        state: |call| state_type(&column_types(call)),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
);

/// The passed columns come last in `inputs`.
pub(super) fn call(
    job: &Job,
    constants: impl Iterator<Item = (&'static str, Expr)>,
    item: Expr,
    inputs: Vec<(&str, Expr)>,
) -> Expr {
    let roles = inputs.iter().map(|(role, _)| *role).filter(|role| *role != ROW).join(",");
    let settings = [(JOB, lit(job.id)), (ROLES, lit(roles))].into_iter().chain(constants);
    let settings = struct_of(settings.map(|(name, value)| (name.to_owned(), value)));
    KEYED
        .udaf()
        .call([settings, item].into_iter().chain(inputs.into_iter().map(|own| own.1)).collect())
}

/// `places` has that of each column of the call.
pub(super) fn setup_of(call: &Call, places: impl IntoIterator<Item = usize>) -> Result<Setup> {
    let misuse = || plan_datafusion_err!("fu_keyed is internal to datafusion-fu");
    let (ScalarValue::Struct(settings), DataType::Struct(output)) =
        (call.required(0)?, &call.types()[1])
    else {
        return Err(misuse());
    };
    let values = settings.columns().iter().map(|value| ScalarValue::try_from_array(value, 0));
    let names = settings.fields().iter().map(|field| field.name().clone());
    let constants = names.zip(values.collect::<Result<Vec<_>>>()?).collect_vec();
    let text = |name| constants.iter().find(|(own, _)| own == name)?.1.try_as_str()?;
    let job = JOBS.into_iter().find(|job| Some(job.id) == text(JOB)).ok_or_else(misuse)?;
    let roles = text(ROLES).ok_or_else(misuse)?.split(',').chain(std::iter::repeat(ROW));
    let inputs = roles
        .zip(places)
        .zip(&call.types()[CONSTANTS..])
        .map(|((role, place), own)| Input { role: role.to_owned(), place, data_type: own.clone() });
    Ok(Setup { job, inputs: inputs.collect(), constants, output: output.clone() })
}

/// A batch of a job's `columns` as items. A job may give them in a plainer type than the result's.
pub(super) fn items(fields: &Fields, columns: &[ArrayRef]) -> Result<ArrayRef> {
    let typed =
        columns.iter().zip(fields).map(|(column, own)| strict_cast(column, own.data_type()));
    Ok(Arc::new(StructArray::try_new(fields.clone(), typed.try_collect()?, None)?))
}

fn column_types(call: &Call) -> Vec<DataType> {
    call.fields[CONSTANTS..].iter().map(|field| field.data_type().clone()).collect()
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (setup, types, call) = (setup_of(call, 0..)?, column_types(call), call.clone());
    setup.start()?;
    let schema =
        Schema::new(types.iter().map(|own| Field::new("", own.clone(), true)).collect_vec());
    let (order, schema) =
        (KeyOrder { keys: Vec::new(), by: setup.order(&schema)? }, Arc::new(schema));
    let required = setup.required_places();
    let rows = move |arguments: &[ArrayRef]| {
        let columns = &arguments[CONSTANTS..];
        Rows::without(columns.to_vec(), left_out(columns, &required))
    };
    let answer = move |kept: &Kept| {
        let rows = RecordBatch::try_new(Arc::clone(&schema), kept.columns.clone())?;
        let (given, bounds) =
            (rows.num_rows(), kept.offsets.iter().map(|at| *at as usize).collect());
        let (mut scan, mut lengths, mut all, mut made) = (setup.start()?, vec![], vec![], 0);
        for piece in order.sort_within(rows, bounds)?.pieces(PIECE_ROWS, true) {
            let (piece, before) = (piece?, made);
            for columns in scan.scan(&piece, &mut Held::default())? {
                let batch = items(&setup.output, &columns?)?;
                made += batch.len();
                call.check_items(made.saturating_sub(given), "run the job with fu.operators on")?;
                all.push(batch);
            }
            // Only the items are read, so those of a piece can all go to its last group.
            lengths.extend(std::iter::repeat_n(0, piece.bounds.len() - 2).chain([made - before]));
        }
        lists_with(lengths, joined(&all, &DataType::Struct(setup.output.clone()))?, None)
    };
    Ok(ManyGroups::new(
        AggregateSpec::new(rows, AllRows::new(types.clone(), WORK_BYTES), answer),
        &types,
    ))
}
