//! `tf_idf`: one aggregate counts tokens and weighs them, and its list is unnested.

mod operator;
mod terms;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::tokens::simple_tokens;
use crate::common::kernels::{Lists, list_type, picked, record_type};
use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, TableFunction, field_at, keys_beside, row_exprs, struct_of,
};
use crate::udf::accumulators::{AggregateSpec, Kept, Rows, ValueCounts};
use crate::udf::doc::{FunctionDoc, FunctionKind};
use crate::udf::{Aggregate, Call, Constant, FunctionSpec, Row, Types};
use terms::Counter;

const NAME: &str = "tf_idf";
const USAGE: &str = "tf_idf(t, key => id, text => body, n => 10)";
const ROWS: &str = "__fu_rows";

static WEIGHTS: Aggregate = Aggregate::new(
    FunctionSpec {
        name: NAME,
        usage: USAGE,
        parameters: &[Row("key"), Row("text"), Constant("n")],
        counts: 2..=3,
        doc: None,
    },
    |call| {
        call.expect_text(1)?;
        let (key, token) = (call.types()[0].clone(), DataType::Utf8View);
        let row = record_type([
            ("key", key.clone()),
            ("token", token.clone()),
            ("weight", DataType::Float64),
        ]);
        Ok(Types { result: list_type(row), kept: ValueCounts::columns([key, token]) })
    },
    start,
);

fn most_tokens(call: &Call) -> Result<usize> {
    Ok(call.count(2)?.unwrap_or(usize::MAX))
}

fn start(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    let n = most_tokens(&call)?;
    Ok(AggregateSpec::new(tokens, ValueCounts::new(kept)?, move |kept: &Kept| {
        kept.list_each(|counts| weights(counts, n))
    }))
}

/// Each text has a NULL token too, so that an empty document is counted.
fn tokens(arguments: &[ArrayRef]) -> Result<Rows> {
    let lists = Lists::of(&simple_tokens(&arguments[1])?)?;
    let texts = lists.ranges().enumerate().filter(|(row, _)| lists.is_valid(*row));
    let rows = texts.flat_map(|(row, tokens)| {
        tokens.map(|token| Some(token as u32)).chain([None]).map(move |token| (row as u32, token))
    });
    let (sources, tokens): (Vec<_>, Vec<_>) = rows.unzip();
    let sources = UInt32Array::from(sources);
    let columns = vec![picked(&arguments[0], sources.clone())?, picked(&lists.items, tokens)?];
    Ok(Rows { columns: ValueCounts::once(columns), sources: Some(sources) })
}

fn weights(columns: &[ArrayRef], n: usize) -> Result<ArrayRef> {
    let mut counter = Counter::new(columns[0].data_type())?;
    let counts = columns[2].as_primitive::<Int64Type>().values().iter().copied();
    counter.add(&columns[0], &columns[1], counts.enumerate())?;
    let terms = counter.finish()?;
    terms.weights(&terms.spread().0, terms.keys.len(), n)
}

/// The arguments of [`DataFrameExt::tf_idf`](crate::DataFrameExt::tf_idf).
#[derive(Debug, Clone)]
pub struct TfIdf {
    key: Vec<Expr>,
    text: Expr,
    n: Option<Expr>,
}

impl TfIdf {
    /// The `text` of all rows with one `key` is one document.
    pub fn new(key: impl IntoIterator<Item = Expr>, text: Expr) -> Self {
        Self { key: key.into_iter().collect(), text, n: None }
    }

    /// Keeps only the `n` heaviest tokens of each document.
    #[must_use]
    pub fn with_n(self, n: u64) -> Self {
        Self { n: Some(lit(n)), ..self }
    }
}

fn plan_sql(tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let schema = tables[0].schema();
    let (key, text) = (given.required_exprs("key", schema)?, given.required_expr("text", schema)?);
    plan(&tables[0], TfIdf { key, text, n: given.expr("n", schema)? })
}

pub(crate) fn plan(table: &LogicalPlan, TfIdf { key, text, n }: TfIdf) -> Result<LogicalPlan> {
    let key = row_exprs(NAME, "key", key, table)?;
    let text = row_exprs(NAME, "text", vec![text], table)?;
    let names = keys_beside(NAME, &key, &["token", "weight"])?;
    let key = struct_of(names.iter().cloned().zip(key));
    let arguments = [key].into_iter().chain(text).chain(n).collect_vec();
    WEIGHTS.check(&arguments, table.schema())?;
    let part = |index| field_at(ident(ROWS), index, index == 0);
    let keys =
        names.iter().enumerate().map(|(index, name)| field_at(part(0), index, true).alias(name));
    LogicalPlanBuilder::new(table.clone())
        .aggregate(Vec::<Expr>::new(), [WEIGHTS.udaf().call(arguments).alias(ROWS)])?
        .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
        .project(keys.chain([part(1).alias("token"), part(2).alias("weight")]))?
        .build()
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.add(&WEIGHTS);
    registry.table_operators.push((operator::NAME, operator::recognize));
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t"],
        options: const {
            &[
                ArgumentKind::Columns.required("key"),
                ArgumentKind::Column.required("text"),
                ArgumentKind::Constant.optional("n"),
            ]
        },
        usage: USAGE,
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "tf_idf(t, key => id, text => s [, n => k])",
        description: "Gives the key, `token` and `weight` for each `tokenize_simple` token of each \
            document, or for its `k` heaviest; the lesser token wins a tie. The weight is \
            `(0.5 + 0.5 * count / the document's highest count) * ln(documents / documents with \
            the token)`. Rows with one key are one document, and NULL text is skipped. Text \
            and tokens spill to disk, and a 256th of the documents is counted at a time. On a \
            cluster, or with `fu.operators` off, the distinct tokens of all documents must fit in memory together.",
        example: "WITH docs(id, body) AS (VALUES (1, 'red fish'), (2, 'blue fish'))\n\
            SELECT id, token FROM tf_idf(docs, key => id, text => body, n => 1) ORDER BY id",
        result: "id | token\n1 | red\n2 | blue",
    });
}
