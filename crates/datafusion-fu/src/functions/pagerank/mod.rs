//! `pagerank`: an aggregate of edges for each graph, whose list of ranks is unnested.

mod aggregate;
mod edges;
mod graph;
mod operator;
mod spilled;

use datafusion::common::{DataFusionError, Result, ScalarValue, UnnestOptions};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};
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

fn plan_sql(tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let (table, schema) = (&tables[0], tables[0].schema());
    let mut arguments = Vec::new();
    for (name, is_required) in
        [("source", true), ("target", true), ("weight", false), ("bias", false)]
    {
        let absent = (!is_required).then(|| lit(ScalarValue::Null));
        let expr = given.expr(name, schema)?.or(absent);
        arguments.extend(row_exprs(NAME, name, vec![given.required(name, expr)?], table)?);
    }
    let defaults = [
        ("damping", lit(0.85)),
        ("tolerance", lit(1e-10)),
        ("max_iterations", lit(1000)),
        ("dangling", lit(true)),
    ];
    for (name, default) in defaults {
        arguments.push(given.expr(name, schema)?.unwrap_or(default));
    }
    RANKS.check(&arguments, schema)?;

    let graph = given.exprs("graph", schema)?.map(|graph| row_exprs(NAME, "graph", graph, table));
    let graph = graph.transpose()?.unwrap_or_default();
    let names = keys_beside(NAME, &graph, &["node", "rank"])?;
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
