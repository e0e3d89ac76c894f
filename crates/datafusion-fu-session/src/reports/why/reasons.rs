//! Splits the rows that a check drops into false, NULL and no match.

use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::prelude::{Expr, ident, lit, when};
use datafusion_fu::trace::{Clause, Trace};

use super::analysis::{Reason, Step};
use super::lookup::Lookup;
use super::misses;
use super::outline::Outlines;
use super::runner::{Runner, count_at, numbered};
use crate::execution::collect;

const DROPPED_AT: &str = "__fu_why_dropped_at";

enum Cause<'a> {
    Known(Reason),
    /// This clause found no row.
    Miss(&'a Clause, Lookup<'a>),
}

/// `steps` are the checks of `trace`.
pub async fn add(
    runner: &Runner,
    outlines: &Outlines,
    trace: &Trace,
    steps: &mut [Step],
) -> Result<()> {
    let mut causes = Vec::new();
    for clause in trace.clauses() {
        let Some(check) = clause.check.as_ref().filter(|own| steps[own.index].dropped > 0) else {
            continue;
        };
        let mut rest = ident(DROPPED_AT).eq(lit(check.index as i64));
        for (cause, applies) in causes_of(trace, clause, &check.test)? {
            causes.push((check.index, cause, rest.clone().and(applies.clone())));
            rest = rest.and(!applies);
        }
    }
    let rows = runner.frame(trace.rows()?).with_column(DROPPED_AT, trace.dropped_at())?;
    let flags = causes.iter().map(|(_, _, test)| when(test.clone(), lit(true)).end());
    let (flags, columns) = numbered("flag", flags.collect::<Result<Vec<_>>>()?);
    let counts = columns.into_iter().map(count).collect();
    let counts = collect(rows.clone().select(flags)?.aggregate(vec![], counts)?).await?;
    for (column, (index, cause, test)) in causes.into_iter().enumerate() {
        match (cause, count_at(&counts, column, 0)) {
            (_, 0) => {}
            (Cause::Known(reason), count) => steps[index].reasons.push((reason, count)),
            (Cause::Miss(clause, lookup), count) => {
                let own = lookup.key.iter().map(|part| trace.value(&clause.scope, &part.own));
                let (own, _) = numbered("own", own.collect::<Result<Vec<_>>>()?);
                let reasons = match own.is_empty() {
                    true => vec![(Reason::NoMatch(outlines.tables.describe(lookup.table)), count)],
                    false => {
                        let keys = rows.clone().filter(test)?.select(own)?;
                        misses::explain(runner, outlines, &lookup, keys).await?
                    }
                };
                steps[index].reasons.extend(reasons);
            }
        }
    }
    Ok(())
}

/// Why `clause` may drop a row, each with a test that is never NULL. The first that holds applies.
fn causes_of<'a>(
    trace: &'a Trace,
    clause: &'a Clause,
    test: &Expr,
) -> Result<Vec<(Cause<'a>, Expr)>> {
    let values = clause.columns()?.into_iter().map(|own| trace.value(&clause.scope, &own.into()));
    let values: Vec<_> = values.collect::<Result<_>>()?;
    let mut causes = Vec::new();
    // A column of a left join that found no row is NULL, but not because the data says so.
    for join in trace.clauses().iter().filter(|other| other.check.is_none()) {
        if let Some((pairing, lookup)) = join.pairing.as_ref().zip(Lookup::of(join))
            && values
                .iter()
                .flat_map(Expr::column_refs)
                .any(|c| pairing.right.schema().has_column(c))
        {
            causes.push((Cause::Miss(join, lookup), !pairing.found.clone()));
        }
    }
    match Lookup::of(clause) {
        Some(lookup) => causes.push((Cause::Miss(clause, lookup), lit(true))),
        None => causes.extend([
            (Cause::Known(Reason::False), test.clone().is_not_null()),
            (Cause::Known(Reason::Null), lit(true)),
        ]),
    }
    Ok(causes)
}
