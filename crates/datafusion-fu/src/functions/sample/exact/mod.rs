//! `sample_exact` as DataFusion's nodes: one aggregate of whole rows, which is then unnested.

mod aggregate;
mod operator;

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result, UnnestOptions};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit,
};

use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, Call, OperationNode, TableFunction, TableOperation, all_columns,
    field_at, struct_of,
};
use crate::udf::Aggregate;
use crate::udf::doc::{FunctionDoc, FunctionKind};
use aggregate::{FINGERPRINT, SAMPLE, SAMPLE_N};

const NAME: &str = "sample_exact";
const USAGE: &str = "sample_exact(t, rate => 0.01, seed => 42)";
const ROWS: &str = "__fu_rows";

/// The arguments of [`DataFrameExt::sample_exact`](crate::DataFrameExt::sample_exact).
#[derive(Debug, Clone)]
pub struct SampleExact {
    rate: Option<Expr>,
    n: Option<Expr>,
    seed: Option<Expr>,
}

impl SampleExact {
    /// This share of the rows, rounded up.
    pub fn rate(rate: f64) -> Self {
        Self { rate: Some(lit(rate)), n: None, seed: None }
    }

    /// This many rows, or all if there are fewer.
    pub fn rows(n: u64) -> Self {
        Self { rate: None, n: Some(lit(n)), seed: None }
    }

    /// Makes the sample the same on every run. The seed is a constant number or text.
    #[must_use]
    pub fn with_seed(self, seed: Expr) -> Self {
        Self { seed: Some(seed), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let arguments = [("rate", self.rate), ("n", self.n), ("seed", self.seed)];
        let arguments = arguments.map(|(name, value)| (name, Vec::from_iter(value))).into();
        OperationNode::plan(SampleJob, Call { tables: vec![table], arguments })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SampleJob;

impl TableOperation for SampleJob {
    fn name(&self) -> &'static str {
        NAME
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        let schema = call.tables[0].schema();
        aggregate_of(call).check(&arguments(call, lit(true), [lit(true), lit(true)]), schema)?;
        Ok(Arc::clone(schema))
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        // A seeded sample goes by whole rows, so that it is the same whichever columns are read.
        vec![match call.exprs("seed") {
            [] => read.to_vec(),
            _ => (0..call.tables[0].schema().fields().len()).collect(),
        }]
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let table = &call.tables[0];
        // A struct needs a field, though `count(*)` reads no column.
        let fields = [lit(true)].into_iter().chain(all_columns(table));
        let row = struct_of(fields.enumerate().map(|(index, field)| (format!("c{index}"), field)));
        let [row_name, print, copy] = ["__fu_whole", "__fu_fingerprint", "__fu_copy"];
        let mut input = LogicalPlanBuilder::new(table.clone()).project([row.alias(row_name)])?;
        if !call.exprs("seed").is_empty() {
            let fingerprint = FINGERPRINT.udf().call(vec![ident(row_name)]).alias(print);
            let number = row_number().partition_by(vec![ident(print)]).build()?.alias(copy);
            input = input.project([ident(row_name), fingerprint])?.window([number])?;
        }
        let sample = aggregate_of(call).udaf().call(arguments(
            call,
            ident(row_name),
            [ident(print), ident(copy)],
        ));
        let output = table.schema().iter().enumerate().map(|(index, (qualifier, field))| {
            field_at(ident(ROWS), index + 1, field.is_nullable())
                .alias_qualified(qualifier.cloned(), field.name())
        });
        input
            .aggregate(Vec::<Expr>::new(), [sample.alias(ROWS)])?
            .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
            .project(output)?
            .build()
    }
}

/// `identity` tells a row from all others, and is passed only with a seed.
fn arguments(call: &Call, row: Expr, identity: [Expr; 2]) -> Vec<Expr> {
    let seeded = call.exprs("seed").first().map(|seed| [seed.clone()].into_iter().chain(identity));
    let size = call.exprs("rate").iter().chain(call.exprs("n")).cloned();
    [row].into_iter().chain(size).chain(seeded.into_iter().flatten()).collect()
}

fn aggregate_of(call: &Call) -> &'static Aggregate {
    if call.exprs("n").is_empty() { &SAMPLE } else { &SAMPLE_N }
}

fn plan_sql(mut tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let table = tables.swap_remove(0);
    let [rate, n, seed] = ["rate", "n", "seed"].map(|name| given.expr(name, table.schema()));
    match (rate?, n?) {
        (None, None) => Err(given.misuse("argument rate or n is missing")),
        (Some(_), Some(_)) => Err(given.misuse("rate and n cannot both be given")),
        (rate, n) => SampleExact { rate, n, seed: seed? }.plan(table),
    }
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.add(&SAMPLE);
    registry.add(&SAMPLE_N);
    registry.add(&FINGERPRINT);
    registry.operators.push((operator::NAME, operator::recognize));
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t"],
        options: const {
            &[
                ArgumentKind::Constant.optional("rate"),
                ArgumentKind::Constant.optional("n"),
                ArgumentKind::Constant.optional("seed"),
            ]
        },
        usage: USAGE,
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "sample_exact(t, rate => p [, seed => s])\nsample_exact(t, n => k [, seed => s])",
        description: "Gives exactly `ceil(p * N)` of the `N` rows, or `k` of them, chosen uniformly, in one \
            pass. A table of fewer than `k` rows is given whole. It holds little more than the sample in memory, and the sample cannot spill. With a `seed`, \
            the same rows give the same sample in any order and in every release; for that, a large \
            table passes through the temporary folder.",
        example: "SELECT count(*) AS n FROM sample_exact((SELECT * FROM range(1000)), rate => 0.07)",
        result: "n\n70",
    });
}
