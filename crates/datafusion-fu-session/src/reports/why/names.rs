//! What a report calls tables, columns and clauses.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ident};
use datafusion_fu::trace::{Clause, Naming, leftmost_path, readable_sql};
use datafusion_fu_files::looks_like_path;
use itertools::Itertools;

/// A plan does not tell a CTE's name from a subquery's alias, but a name this short says as little
/// as an alias does.
const LONGEST_ALIAS: usize = 2;

/// The names of a query's tables.
pub struct Tables {
    /// Short names that several paths have.
    shared: HashSet<String>,
}

impl Tables {
    pub fn of(query: &LogicalPlan) -> Result<Self> {
        let mut scans = HashSet::new();
        query.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.insert(path_in(scan.table_name.table()).to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { shared: scans.iter().map(|path| short(path).to_owned()).duplicates().collect() })
    }

    /// The table, view or CTE that `plan` is, or else the first that it reads.
    pub fn name(&self, plan: &LogicalPlan) -> String {
        let mut names = leftmost_path(plan).filter_map(|node| self.own_name(node));
        let aliases = || leftmost_path(plan).filter_map(alias_of).last().map(str::to_owned);
        names.next().or_else(aliases).unwrap_or_else(|| "VALUES".to_owned())
    }

    /// As [`Tables::name`], but says so if `plan` is not that table itself.
    pub fn describe(&self, plan: &LogicalPlan) -> String {
        let is_table = |node: &&LogicalPlan| {
            self.own_name(node).is_some() || !matches!(node, LogicalPlan::SubqueryAlias(_))
        };
        let name = leftmost_path(plan).find(is_table).and_then(|node| self.own_name(node));
        name.unwrap_or_else(|| format!("the subquery on {}", self.name(plan)))
    }

    fn own_name(&self, node: &LogicalPlan) -> Option<String> {
        match node {
            LogicalPlan::TableScan(scan) => {
                let path = path_in(scan.table_name.table());
                Some(if self.shared.contains(short(path)) { path } else { short(path) }.to_owned())
            }
            LogicalPlan::RecursiveQuery(query) => Some(query.name.clone()),
            _ => stage_of(node).filter(|name| name.len() > LONGEST_ALIAS).map(str::to_owned),
        }
    }

    /// For expressions that read the columns of `inputs`, which start with the leftmost.
    pub fn over(&self, inputs: &[&LogicalPlan]) -> Result<Names<'_>> {
        let (mut aliases, mut nodes) = (Vec::new(), inputs.to_vec());
        while let Some(node) = nodes.pop() {
            match node {
                LogicalPlan::SubqueryAlias(own) => aliases.push((own.alias.table(), node)),
                LogicalPlan::TableScan(scan) => aliases.push((scan.table_name.table(), node)),
                _ => nodes.extend(node.inputs()),
            }
        }
        let aliases = aliases.into_iter().map(|(alias, node)| {
            let table = leftmost_path(node).find(|own| self.own_name(own).is_some());
            (alias.to_owned(), (self.name(node), table.unwrap_or(node).schema().clone()))
        });
        let mut names = Names {
            tables: self,
            schema: inputs[0].schema().clone(),
            aliases: aliases.collect(),
            computed: HashMap::new(),
        };
        for call in calls_in_select(inputs[0]) {
            let text = match call.clone().unalias_nested().data {
                Expr::Column(_) => continue,
                Expr::WindowFunction(call) => {
                    format!("{}({})", call.fun.name(), names.list(&call.params.args)?)
                }
                other => names.sql(&other)?,
            };
            names.computed.insert(call.qualified_name().1, text.replace("count(1)", "count(*)"));
        }
        Ok(names)
    }

    /// For the terms of `clause`.
    pub fn in_clause(&self, clause: &Clause) -> Result<Names<'_>> {
        let joined = clause.join.iter().map(|(_, table)| table.as_ref());
        self.over(&[clause.input.as_ref()].into_iter().chain(joined).collect_vec())
    }

    /// `clause`, without what sort of filter it is.
    pub fn clause(&self, clause: &Clause) -> Result<String> {
        let names = self.in_clause(clause)?;
        let Some((kind, table)) = &clause.join else {
            let keys = windows_read(clause)?.into_iter().flat_map(|call| call.partition_by);
            let keys = keys.unique().collect_vec();
            let test = names.list(&clause.terms)?;
            return Ok(match keys.is_empty() {
                true => test,
                false => format!("{test} per {}", names.list(&keys)?),
            });
        };
        let join = match kind {
            JoinType::Left => "left join",
            JoinType::LeftSemi => "semi join",
            JoinType::LeftAnti => "anti join",
            _ if clause.terms.is_empty() => "cross join",
            _ => "join",
        };
        let name = self.name(table);
        Ok(match alias_of(table).filter(|alias| *alias != name && names.is_repeated(&name)) {
            Some(alias) => format!("{join} {name} {alias}"),
            None => format!("{join} {name}"),
        })
    }
}

/// The names of the columns at one place in a query.
pub struct Names<'a> {
    tables: &'a Tables,
    schema: DFSchemaRef,
    /// The name and the columns of the table that each qualifier stands for.
    aliases: HashMap<String, (String, DFSchemaRef)>,
    /// The SQL of the columns that aggregates and windows make.
    computed: HashMap<String, String>,
}

impl Names<'_> {
    pub fn sql(&self, expr: &Expr) -> Result<String> {
        // Other casts are left out as the engine's, but it never cuts an instant to its day.
        let keep_day = |part: Expr| match &part {
            Expr::Cast(cast)
                if *cast.field.data_type() == DataType::Date32
                    && matches!(cast.expr.get_type(&self.schema), Ok(DataType::Timestamp(..))) =>
            {
                Ok(Transformed::yes(ident(format!("CAST({} AS DATE)", self.sql(&cast.expr)?))))
            }
            _ => Ok(Transformed::no(part)),
        };
        readable_sql(&expr.clone().transform_down(keep_day)?.data, &self.schema, self)
    }

    pub fn list(&self, exprs: &[Expr]) -> Result<String> {
        Ok(exprs.iter().map(|expr| self.sql(expr)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn is_repeated(&self, table: &str) -> bool {
        self.aliases.values().filter(|(other, _)| other == table).count() > 1
    }
}

impl Naming for Names<'_> {
    fn column(&self, Column { relation, name, .. }: &Column) -> String {
        let Some(relation) = relation else {
            return self.computed.get(name).unwrap_or(name).clone();
        };
        match self.aliases.get(relation.table()).filter(|_| self.aliases.len() > 1) {
            Some((table, columns))
                if !self.is_repeated(table) && columns.has_column_with_unqualified_name(name) =>
            {
                format!("{table}.{name}")
            }
            Some(_) => format!("{}.{name}", short(relation.table())),
            None => name.clone(),
        }
    }

    fn table(&self, subquery: &LogicalPlan) -> Option<String> {
        Some(self.tables.name(subquery))
    }
}

fn alias_of(node: &LogicalPlan) -> Option<&str> {
    match node {
        LogicalPlan::SubqueryAlias(own) => Some(own.alias.table()),
        _ => None,
    }
}

/// Whether `name` is the user's, and not one that a planner has made up.
pub fn is_written(name: &str) -> bool {
    !name.starts_with("__")
}

/// The name that `node` gives to a SELECT, and not to a table or a call.
pub fn stage_of(node: &LogicalPlan) -> Option<&str> {
    use LogicalPlan::{Extension, SubqueryAlias, TableScan};
    let name = alias_of(node).filter(|name| is_written(name))?;
    (!matches!(node.inputs()[0], Extension(_) | SubqueryAlias(_) | TableScan(_))).then_some(name)
}

/// The keys, aggregates and window functions of the SELECT that `node` is part of, first to last.
fn calls_in_select(node: &LogicalPlan) -> Vec<&Expr> {
    match node {
        LogicalPlan::Aggregate(own) => own.group_expr.iter().chain(&own.aggr_expr).collect(),
        LogicalPlan::Window(own) => {
            calls_in_select(&own.input).into_iter().chain(&own.window_expr).collect()
        }
        LogicalPlan::Filter(own) => calls_in_select(&own.input),
        _ => Vec::new(),
    }
}

/// The window functions that a term of QUALIFY reads.
pub fn windows_read(clause: &Clause) -> Result<Vec<WindowFunctionParams>> {
    let read = clause.columns()?;
    let is_read = |call: &&Expr| read.iter().any(|column| column.name == call.qualified_name().1);
    let window = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) => Some(call.params),
        _ => None,
    };
    Ok(calls_in_select(&clause.input).into_iter().filter(is_read).filter_map(window).collect())
}

/// `table`, or its first path if it is a call such as `read_csv('orders.csv')`.
fn path_in(table: &str) -> &str {
    let is_call = table.starts_with("read_") && table.ends_with(')');
    table.split('\'').nth(1).filter(|_| is_call).unwrap_or(table)
}

/// `orders` for `raw/orders.csv.gz` and `raw/orders/day=1/*.parquet`.
fn short(path: &str) -> &str {
    if !looks_like_path(path) || path == "-" {
        return path;
    }
    let mut stems = path.rsplit(['/', '\\']).filter_map(|part| part.split('.').next());
    let is_name = |stem: &&str| !stem.is_empty() && !stem.starts_with('*') && !stem.contains('=');
    stems.find(is_name).unwrap_or(path)
}
