//! What [`analyze`](super::analyze) finds, as plain data.

use datafusion::arrow::array::RecordBatch;

/// What happens to the rows of a query.
#[derive(Debug, Clone)]
pub struct Analysis {
    /// From the query's leftmost table to its result.
    pub main: Funnel,
    /// The joined tables, subqueries and branches of `UNION` that have steps of their own.
    pub others: Vec<Funnel>,
}

/// The steps that the rows of one table go through.
#[derive(Debug, Clone)]
pub struct Funnel {
    /// The CTE or subquery that it ends in, or `None` for the query itself.
    pub name: Option<String>,
    /// The table that it starts from.
    pub source: String,
    /// The rows of that table.
    pub rows_in: u64,
    /// In the order in which SQL applies them.
    pub steps: Vec<Step>,
}

/// A clause that can change the number of rows.
#[derive(Debug, Clone)]
pub struct Step {
    /// Counts from 1 through all funnels. A fan-out has none.
    pub number: Option<usize>,
    /// The CTE or subquery that it is written in.
    pub stage: Option<String>,
    /// What sort of clause it is.
    pub kind: Kind,
    /// For a check, its label in `enrich`. Otherwise the same as `description`.
    pub label: String,
    /// The clause, with the names of tables in place of aliases and paths.
    pub description: String,
    /// The rows that reach it. Copies that a join makes count from the next fan-out on.
    pub rows_in: u64,
    /// The rows that it drops. Rows that are merged into a group are not dropped.
    pub dropped: u64,
    /// The rows after it.
    pub rows_out: u64,
    /// For a check, the rows that fail it, even if an earlier check drops them.
    pub failed: Option<u64>,
    /// For a check, the rows that fail no other check before the next step of another kind.
    pub failed_only_here: Option<u64>,
    /// For a check, `dropped` by its reasons.
    pub reasons: Vec<(Reason, u64)>,
    /// For a fan-out, the joins that cause it.
    pub fan_outs: Vec<FanOut>,
    /// Some of the dropped rows.
    pub examples: Option<RecordBatch>,
}

/// The sorts of [`Step`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An inner, semi or anti join, which is a check.
    Join,
    /// A term of `WHERE`, which is a check.
    Where,
    /// A term of `HAVING`, which is a check.
    Having,
    /// A term of `QUALIFY`, which is a check.
    Qualify,
    /// The copies that the joins before it have made.
    FanOut,
    /// `dedup` or `DISTINCT ON`.
    Dedup,
    /// `DISTINCT`, or what `UNION` does beyond `UNION ALL`.
    Distinct,
    /// `LIMIT` and `OFFSET`.
    Limit,
    /// `GROUP BY`, or aggregates without it.
    GroupBy,
    /// The rows of another branch.
    UnionAll,
    /// The rows of a right or full join that only its right side has.
    OuterJoin,
    /// `UNNEST`.
    Unnest,
    /// `EXCEPT`, `INTERSECT` or a sample of a given size.
    Subset,
    /// Anything else that makes new rows, such as `sessions`.
    Other,
}

/// Why a check drops a row.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The condition is false.
    False,
    /// The condition is NULL.
    Null,
    /// The row's key into this table is NULL.
    NullKey(String),
    /// No row of this table matches.
    NoMatch(String),
    /// This table has the row's key, but the rest of the condition does not hold.
    KeyOnly(String),
    /// This table would have the row's key, if the step of this number did not drop it.
    DroppedInside(String, usize),
}

/// A join that finds several rows for one.
#[derive(Debug, Clone)]
pub struct FanOut {
    /// The join.
    pub description: String,
    /// The rows that reach it and match more than once.
    pub rows_in: u64,
    /// The rows that it makes of those.
    pub rows_out: u64,
    /// The most matches of one row.
    pub most_matches: u64,
    /// One row: the columns that the join reads, of a row with that many matches.
    pub example_key: RecordBatch,
}

impl Analysis {
    /// The main funnel, and then the others.
    pub fn funnels(&self) -> impl Iterator<Item = &Funnel> {
        [&self.main].into_iter().chain(&self.others)
    }
}

impl Funnel {
    /// The rows after its last step.
    pub fn rows_out(&self) -> u64 {
        self.steps.last().map_or(self.rows_in, |step| step.rows_out)
    }

    /// Whether its counts agree with each other. They come from several passes over the tables, so
    /// they may not if the query picks its rows freely.
    pub fn adds_up(&self) -> bool {
        let before = [self.rows_in].into_iter().chain(self.steps.iter().map(|step| step.rows_out));
        self.steps.iter().zip(before).all(|(step, before)| {
            let explained: u64 = step.reasons.iter().map(|(_, count)| count).sum();
            step.rows_in == before && (step.failed.is_none() || explained == step.dropped)
        })
    }
}

impl Step {
    /// A step that has not been counted.
    pub(super) fn new(kind: Kind, description: String, stage: Option<String>) -> Self {
        Self {
            number: None,
            stage,
            kind,
            label: description.clone(),
            description,
            rows_in: 0,
            dropped: 0,
            rows_out: 0,
            failed: None,
            failed_only_here: None,
            reasons: Vec::new(),
            fan_outs: Vec::new(),
            examples: None,
        }
    }
}

impl Kind {
    /// Whether the rows after such a step are some of those before it.
    pub fn only_drops(self) -> bool {
        use Kind::{FanOut, GroupBy, Other, OuterJoin, UnionAll, Unnest};
        !matches!(self, FanOut | GroupBy | UnionAll | OuterJoin | Unnest | Other)
    }

    /// As programs get it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Where => "where",
            Self::Having => "having",
            Self::Qualify => "qualify",
            Self::FanOut => "fan_out",
            Self::Dedup => "dedup",
            Self::Distinct => "distinct",
            Self::Limit => "limit",
            Self::GroupBy => "group_by",
            Self::UnionAll => "union_all",
            Self::OuterJoin => "outer_join",
            Self::Unnest => "unnest",
            Self::Subset => "subset",
            Self::Other => "other",
        }
    }
}
