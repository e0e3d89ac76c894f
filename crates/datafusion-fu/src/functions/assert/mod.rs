//! `assert_true`, which stops a query at a row that breaks a rule.

mod barrier;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use crate::common::kernels::texts;
use crate::planner::registry::{Place, Registry};
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

const NAME: &str = "assert_true";

// Volatile, so that the optimizer neither folds it nor moves it into a scan.
static ASSERT_TRUE: Scalar = Scalar::new(
    FunctionSpec {
        name: NAME,
        usage: "assert_true(price >= 0, 'negative price')",
        parameters: &[Row("test"), Row("message")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "assert_true(test)\nassert_true(test, message)",
            description: "Gives true, or fails the query where `test` is false or NULL. `message` \
                may differ by row. Put it in `WHERE`: a column that nothing reads is not computed. \
                In a view or subquery, it sees the rows before any filter or join outside that.",
            example: "SELECT x FROM (VALUES (1)) t(x) WHERE assert_true(x > 0, 'x is ' || x)",
            result: "x\n1",
        }),
    },
    |call| {
        call.expect(0, "a boolean", |t| *t == DataType::Boolean)?;
        call.expect_text(1)?;
        Ok(DataType::Boolean)
    },
    run,
)
.volatile();

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&ASSERT_TRUE);
    registry.scalars.push(Arc::new(barrier::udf()));
    registry.rules.push((Place::After("fu_enrich"), Arc::new(barrier::ASSERT_FIRST)));
    registry.wrap_between("barriers", [Place::First, Place::Last], barrier::physical);
}

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let tests = cast(&arguments[0], &DataType::Boolean)?;
    let tests: &BooleanArray = tests.as_boolean();
    let Some(row) = tests.iter().position(|test| test != Some(true)) else {
        return Ok(Arc::new(tests.clone()));
    };
    let got = if tests.is_null(row) { "NULL" } else { "false" };
    let messages = arguments.get(1).map(texts).transpose()?.filter(|all| all.is_valid(row));
    let message = messages.as_ref().map_or("pass a message to name the row", |all| all.value(row));
    exec_err!("{}: test must be true, got {got}; {message}", call.name())
}
