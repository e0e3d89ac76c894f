//! `pagerank`: an aggregate of edges for each graph, whose list of ranks is unnested.

mod aggregate;
mod edges;
mod graph;
mod operator;
mod spilled;

use datafusion::common::{DataFusionError, Result, ScalarValue, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, GroupedKey, TableFunction, field_at, keys_beside, row_exprs, struct_of,
};
use crate::udf::doc::{FunctionDoc, FunctionKind};
use aggregate::RANKS;

const NAME: &str = "pagerank";
const USAGE: &str = "pagerank(edges, source => a, target => b, damping => 0.85)";
const ROWS: &str = "__fu_ranks";

/// The arguments of [`DataFrameExt::pagerank`](crate::DataFrameExt::pagerank).
#[derive(Debug, Clone)]
pub struct PageRank {
    source: Expr,
    target: Expr,
    weight: Expr,
    bias: Expr,
    graph: Vec<Expr>,
    damping: Expr,
    tolerance: Expr,
    max_iterations: Expr,
    dangling: Expr,
}

impl PageRank {
    /// Each row is an edge from `source` to `target`.
    pub fn new(source: Expr, target: Expr) -> Self {
        Self {
            source,
            target,
            weight: lit(ScalarValue::Null),
            bias: lit(ScalarValue::Null),
            graph: Vec::new(),
            damping: lit(0.85),
            tolerance: lit(1e-10),
            max_iterations: lit(1000),
            dangling: lit(true),
        }
    }

    /// Each edge's weight, in place of 1.
    #[must_use]
    pub fn with_weight(self, weight: Expr) -> Self {
        Self { weight, ..self }
    }

    /// The source's share of the random jumps.
    #[must_use]
    pub fn with_bias(self, bias: Expr) -> Self {
        Self { bias, ..self }
    }

    /// Ranks the edges of each value of this key as a graph of their own.
    #[must_use]
    pub fn with_graph(self, graph: impl IntoIterator<Item = Expr>) -> Self {
        Self { graph: graph.into_iter().collect(), ..self }
    }

    /// The chance of following an edge, in place of 0.85.
    #[must_use]
    pub fn with_damping(self, damping: f64) -> Self {
        Self { damping: lit(damping), ..self }
    }

    /// Stops when the ranks change by this much in sum, in place of 1e-10.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: lit(tolerance), ..self }
    }

    /// Stops after this many steps, in place of 1,000.
    #[must_use]
    pub fn with_max_iterations(self, steps: u64) -> Self {
        Self { max_iterations: lit(steps), ..self }
    }

    /// Whether the rank of a node with no way out is spread over all nodes, as it is by default.
    #[must_use]
    pub fn with_dangling(self, dangling: bool) -> Self {
        Self { dangling: lit(dangling), ..self }
    }

    pub(crate) fn plan(self, table: &LogicalPlan) -> Result<LogicalPlan> {
        let of_rows = [self.source, self.target, self.weight, self.bias];
        let mut arguments = Vec::new();
        for (name, expr) in ["source", "target", "weight", "bias"].into_iter().zip(of_rows) {
            arguments.extend(row_exprs(NAME, name, vec![expr], table)?);
        }
        arguments.extend([self.damping, self.tolerance, self.max_iterations, self.dangling]);
        RANKS.check(&arguments, table.schema())?;
        let graph = match self.graph.is_empty() {
            true => self.graph,
            false => row_exprs(NAME, "graph", self.graph, table)?,
        };
        lowered(table, &graph, arguments)
    }
}

fn plan_sql(tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let schema = tables[0].schema();
    let source = given.required_expr("source", schema)?;
    let mut job = PageRank::new(source, given.required_expr("target", schema)?);
    for (name, place) in [
        ("weight", &mut job.weight),
        ("bias", &mut job.bias),
        ("damping", &mut job.damping),
        ("tolerance", &mut job.tolerance),
        ("max_iterations", &mut job.max_iterations),
        ("dangling", &mut job.dangling),
    ] {
        *place = given.expr(name, schema)?.unwrap_or_else(|| place.clone());
    }
    job.with_graph(given.exprs("graph", schema)?.unwrap_or_default()).plan(&tables[0])
}

fn lowered(table: &LogicalPlan, graph: &[Expr], arguments: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = table.schema();
    let names = keys_beside(NAME, graph, &["node", "rank"])?;
    let keys = graph.iter().enumerate().map(|(index, key)| {
        let name = format!("__fu_key_{index}");
        let grouped = GroupedKey::new(key, &name, schema)?;
        Ok::<_, DataFusionError>(match grouped.output == *key {
            true => {
                GroupedKey { group_by: key.clone().alias(&name), output: ident(name), ..grouped }
            }
            false => grouped,
        })
    });
    let keys: Vec<_> = keys.try_collect()?;
    let aggregates = keys.iter().filter_map(|key| key.aggregate.clone());
    // DataFusion takes a key that passes an unnest as a plain column to be unique still.
    let output = keys.iter().zip(names).map(|(key, name)| {
        field_at(struct_of([(name.clone(), key.output.clone())]), 0, true).alias(name)
    });
    let ranks = [
        field_at(ident(ROWS), 0, false).alias("node"),
        field_at(ident(ROWS), 1, false).alias("rank"),
    ];
    LogicalPlanBuilder::new(table.clone())
        .aggregate(
            keys.iter().map(|key| key.group_by.clone()),
            aggregates.chain([RANKS.udaf().call(arguments).alias(ROWS)]),
        )?
        .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
        .project(output.chain(ranks))?
        .build()
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&RANKS);
    registry.table_operators.push((operator::NAME, operator::recognize));
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["edges"],
        options: const {
            &[
                ArgumentKind::Column.required("source"),
                ArgumentKind::Column.required("target"),
                ArgumentKind::Column.optional("weight"),
                ArgumentKind::Columns.optional("graph"),
                ArgumentKind::Column.optional("bias"),
                ArgumentKind::Constant.optional("damping"),
                ArgumentKind::Constant.optional("tolerance"),
                ArgumentKind::Constant.optional("max_iterations"),
                ArgumentKind::Constant.optional("dangling"),
            ]
        },
        usage: USAGE,
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "pagerank(edges, source => a, target => b [, weight => w] [, graph => g] [, bias => x]\n    \
            [, damping => 0.85] [, tolerance => 1e-10] [, max_iterations => 1000] [, dangling => true])",
        description: "Gives the `graph` key, `node` and `rank` for each node. Nodes have any type. \
            A row with one NULL end adds its other end as a node, and no edge. Repeated edges add \
            up, and a weight must be finite and at least 0.\n\n\
            `bias` is the source's share of the random jumps. A node's rows must agree on it, and \
            a node with none gets 0. The rank of a node with no way out is spread over all nodes, \
            so that ranks sum to 1; `dangling => false` drops it, as DataFu does by default. \
            Iteration stops when the ranks change by `tolerance` in sum, or at `max_iterations`. \
            The last digits can differ between runs.\n\n\
            Many graphs run in parallel, and each must fit in memory. In a call with no `graph`, \
            the steps run in parallel, and only the nodes must fit: past the memory limit, the \
            edges go to disk, and each step reads them on one thread.",
        example: "WITH links(a, b) AS (VALUES ('x', 'z'), ('y', 'z'), ('z', 'x'))\n\
            SELECT node, round(rank, 3) AS rank FROM pagerank(links, source => a, target => b) ORDER BY node",
        result: "node | rank\nx | 0.464\ny | 0.05\nz | 0.486",
    });
}
