//! A query cut into the pieces that can be counted, before any is.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion_fu::trace::{Clause, Trace, leftmost_path, subquery_of};

use super::analysis::Kind;
use super::names::{Tables, is_written, stage_of};
use super::operation::{Operation, is_row_by_row, is_source, is_window};

/// The outline of a query, and of each table that it brings in.
pub struct Outlines {
    pub tables: Tables,
    /// The query's own is the first.
    pub all: Vec<Outline>,
}

/// The way from a plan's leftmost table to its result.
pub struct Outline {
    pub plan: LogicalPlan,
    pub name: Option<String>,
    pub source: LogicalPlan,
    pub source_name: String,
    /// From the source on.
    pub segments: Vec<Segment>,
}

/// Some nodes in a row.
pub struct Segment {
    /// The last of them.
    pub top: LogicalPlan,
    /// How many they are.
    pub depth: usize,
    /// The CTE or subquery that `top` is written in.
    pub stage: Option<String>,
    /// The number of its first step.
    pub number: usize,
    pub work: Work,
}

pub enum Work {
    Checks(Box<Trace>),
    Operation(Box<Operation>),
    /// It only changes columns.
    Columns,
}

impl Outlines {
    pub fn of(query: LogicalPlan) -> Result<Self> {
        let query = Trace::prepare(query)?;
        let tables = Tables::of(&query)?;
        let (mut plans, mut all, mut number) = (vec![(query, None)], Vec::new(), 1);
        while let Some((plan, name)) = plans.get(all.len()).cloned() {
            let mut outline = Outline::of(plan, name, &tables)?;
            for segment in &mut outline.segments {
                segment.number = number;
                number += segment.steps();
                for table in segment.other_tables()? {
                    let plan = unaliased(&table);
                    if !plans.iter().any(|(known, _)| known == plan) {
                        plans.push((plan.clone(), Some(tables.describe(plan))));
                    }
                }
            }
            all.push(outline);
        }
        Ok(Self { tables, all })
    }

    /// That of a table which some segment brings in. Its plan has the same columns, by position.
    pub fn find(&self, table: &LogicalPlan) -> Option<&Outline> {
        self.all.iter().find(|outline| outline.plan == *unaliased(table))
    }
}

/// The same for every mention of a CTE.
fn unaliased(table: &LogicalPlan) -> &LogicalPlan {
    match table {
        LogicalPlan::SubqueryAlias(own) if matches!(*own.input, LogicalPlan::SubqueryAlias(_)) => {
            unaliased(&own.input)
        }
        _ => table,
    }
}

impl Outline {
    fn of(plan: LogicalPlan, name: Option<String>, tables: &Tables) -> Result<Self> {
        let (mut top, mut stage, mut segments) = (plan.clone(), None::<String>, Vec::new());
        while !is_source(&top) {
            let run = run_from(&top);
            let (depth, work, input) = match run.last() {
                Some(last) => {
                    let has_clause = |node: &&LogicalPlan| {
                        matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_))
                    };
                    let work = match run.iter().any(has_clause) {
                        true => Work::Checks(Box::new(Trace::new("why", &top, run.len())?)),
                        false => Work::Columns,
                    };
                    (run.len(), work, last.inputs()[0].clone())
                }
                None if is_window(&top) => (1, Work::Columns, top.inputs()[0].clone()),
                None => {
                    let operation = Box::new(Operation::of(&top, tables)?);
                    // The join itself is in the next segment.
                    let depth = usize::from(operation.kind != Kind::OuterJoin);
                    let input = operation.input.clone();
                    (depth, Work::Operation(operation), input)
                }
            };
            let inner = run.into_iter().rev().find_map(stage_of).map(str::to_owned);
            segments.push(Segment { top, depth, stage: stage.clone(), number: 0, work });
            (top, stage) = (input, inner.or(stage));
        }
        segments.reverse();
        let source_name = match &top {
            LogicalPlan::TableScan(_) => tables.name(&top),
            LogicalPlan::RecursiveQuery(own) => format!("the result of the recursive {}", own.name),
            LogicalPlan::Extension(own) => format!("the result of {}", own.node.name()),
            _ => stage.unwrap_or_else(|| tables.name(&top)),
        };
        Ok(Self { plan, name, source: top, source_name, segments })
    }
}

/// The nodes from `top` down that are explained together.
///
/// HAVING and QUALIFY stand alone, so that later checks count only the rows that those keep.
fn run_from(top: &LogicalPlan) -> Vec<&LogicalPlan> {
    let stands_alone = |node: &LogicalPlan| match node {
        LogicalPlan::Filter(own) => kind_of_filter(&own.input) != Kind::Where,
        _ => false,
    };
    match stands_alone(top) {
        true => vec![top],
        false => leftmost_path(top).take_while(|n| is_row_by_row(n) && !stands_alone(n)).collect(),
    }
}

fn kind_of_filter(input: &LogicalPlan) -> Kind {
    match input {
        LogicalPlan::Aggregate(_) => Kind::Having,
        LogicalPlan::Window(_) => Kind::Qualify,
        _ => Kind::Where,
    }
}

pub fn kind_of(clause: &Clause) -> Kind {
    if clause.join.is_some() { Kind::Join } else { kind_of_filter(&clause.input) }
}

impl Segment {
    pub fn steps(&self) -> usize {
        match &self.work {
            Work::Checks(trace) => trace.labels().len(),
            Work::Operation(_) => 1,
            Work::Columns => 0,
        }
    }

    /// The CTE or subquery that one of its clauses is written in.
    pub fn stage_of(&self, clause: &Clause) -> Option<String> {
        clause.within.clone().filter(|name| is_written(name)).or(self.stage.clone())
    }

    /// What it joins, searches or appends.
    fn other_tables(&self) -> Result<Vec<LogicalPlan>> {
        let trace = match &self.work {
            Work::Checks(trace) => trace,
            _ if self.depth != 1 => return Ok(Vec::new()),
            _ => return Ok(self.top.inputs().into_iter().skip(1).cloned().collect()),
        };
        let mut tables = Vec::new();
        for clause in trace.clauses() {
            tables.extend(clause.join.iter().map(|(_, table)| table.as_ref().clone()));
            for term in &clause.terms {
                term.apply(|part| {
                    let own =
                        subquery_of(part).filter(|_| !matches!(part, Expr::ScalarSubquery(_)));
                    tables.extend(own.and_then(|own| uncorrelated(&own.subquery)).cloned());
                    Ok(TreeNodeRecursion::Continue)
                })?;
            }
        }
        Ok(tables)
    }
}

/// As much of `subquery` as can run without the query around it.
pub fn uncorrelated(subquery: &LogicalPlan) -> Option<&LogicalPlan> {
    leftmost_path(subquery).find(|node| node.all_out_ref_exprs().is_empty())
}
