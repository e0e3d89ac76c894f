//! Streams the input past all joined tables in order, so that an input row's combinations are
//! neighbours and need no grouping.

mod join;
mod recognize;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{concat, concat_batches};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execute_stream;
use datafusion_fu_parquet::RowGroups;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::best_match::Keep;
use crate::common::kernels::KeyIndex;
use crate::exec::{
    Batches, BuildSide, Found, Lookup, OperatorContext, Plan, Probe, Reservation, in_parallel,
    looked_up,
};
use join::{Indexed, Join, Source};
pub(super) use recognize::recognize;

pub(super) const NAME: &str = "FuEnrichExec";

type Chunks = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Debug)]
enum Stage<J> {
    Project(Vec<Arc<dyn PhysicalExpr>>, SchemaRef),
    Join(Arc<J>),
}

#[derive(Debug)]
struct Enrich {
    stages: Vec<Stage<Join>>,
    keep: Keep,
    row_id: Arc<dyn PhysicalExpr>,
    /// A combination, as the struct that [`Keep::choose`] takes.
    row: Arc<dyn PhysicalExpr>,
}

impl fmt::Display for Enrich {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut joins = self.stages.iter().filter_map(|stage| match stage {
            Stage::Join(join) => Some(format!("({})", join.keys.iter().join(", "))),
            Stage::Project(..) => None,
        });
        write!(f, "joins=[{}]", joins.join(", "))
    }
}

#[async_trait]
impl BuildSide for Enrich {
    fn name(&self) -> &'static str {
        NAME
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        let of_stage = |stage: &Stage<Join>| match stage {
            Stage::Project(exprs, _) => exprs.clone(),
            Stage::Join(join) => {
                let filter = join.filter.iter().map(|(filter, _)| filter.expression());
                join.keys.iter().chain(&join.table_keys).chain(filter).cloned().collect()
            }
        };
        self.stages.iter().flat_map(of_stage).chain([Arc::clone(&self.row)]).collect()
    }

    async fn build(
        self: Arc<Self>,
        tables: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        let joins = self.stages.iter().filter_map(|stage| match stage {
            Stage::Join(join) => Some(join),
            Stage::Project(..) => None,
        });
        let loads = joins.zip(tables).map(|(join, table)| load(join.clone(), table, env.clone()));
        let loaded = in_parallel(loads.collect_vec()).await?;
        let (indexed, claims): (Vec<_>, _) = loaded.into_iter().unzip();
        let fans_out = indexed.iter().any(|join| join.fans_out());
        let mut indexed = indexed.into_iter();
        let stages = self.stages.iter().filter_map(|stage| match stage {
            Stage::Project(exprs, schema) => {
                Some(Stage::Project(exprs.clone(), Arc::clone(schema)))
            }
            Stage::Join(_) => indexed.next().map(Stage::Join),
        });
        let stages = stages.map(Arc::new).collect();
        Ok(Arc::new(Loaded { enrich: self, stages, fans_out, env, _claims: claims }))
    }
}

async fn load(
    join: Arc<Join>,
    table: Plan,
    env: Arc<OperatorContext>,
) -> Result<(Arc<Indexed>, Reservation)> {
    const WHAT: &str = "each joined table";
    let (schema, mut claim) = (table.schema(), env.claim());
    let mut input = execute_stream(table, Arc::clone(&env.context))?;
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(rows) = input.try_next().await? {
        // Concatenating holds the rows twice.
        bytes += 2 * get_record_batch_memory_size(&rows);
        env.require(&mut claim, bytes, WHAT)?;
        batches.push(rows);
    }
    let _timer = env.compute.timer();
    let table = concat_batches(&schema, &std::mem::take(&mut batches))?;
    let bytes = get_record_batch_memory_size(&table);
    env.require(&mut claim, bytes + KeyIndex::bytes_for(table.num_rows()), WHAT)?;
    let keys = evaluate_expressions_to_arrays(&join.table_keys, &table)?;
    let threads = env.context.session_config().target_partitions();
    let index = KeyIndex::on_threads(&keys, table.num_rows(), threads)?;
    env.require(&mut claim, bytes + index.size(), WHAT)?;
    let indexed = Indexed::new(join, table, index, env.batch_size());
    Ok((Arc::new(indexed), claim))
}

struct Loaded {
    enrich: Arc<Enrich>,
    stages: Vec<Arc<Stage<Indexed>>>,
    fans_out: bool,
    env: Arc<OperatorContext>,
    _claims: Vec<Reservation>,
}

impl Probe for Loaded {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        self.output(input.map_ok(|rows| (rows, Found::new())).boxed())
    }

    fn probe_row_groups(
        self: Arc<Self>,
        groups: Arc<RowGroups>,
        schema: SchemaRef,
    ) -> Option<Batches> {
        let lookup = |(_, column, indexed): (_, _, Arc<Indexed>)| Lookup {
            column,
            find: Box::new(move |keys| {
                indexed.index.first_rows(std::slice::from_ref(&keys), keys.len())
            }),
        };
        let lookups: Arc<[_]> = self.joins_on_input().into_iter().map(lookup).collect();
        let env = Arc::clone(&self.env);
        (!lookups.is_empty()).then(|| self.output(looked_up(groups, schema, lookups, env)))
    }
}

impl Loaded {
    fn output(self: Arc<Self>, input: BoxStream<'static, Result<(RecordBatch, Found)>>) -> Batches {
        let chunks = input
            .map_ok(move |(rows, found)| stream::iter(Arc::clone(&self).best_matches(rows, found)));
        let yielding = |chunk| async {
            tokio::task::coop::consume_budget().await;
            chunk
        };
        chunks.try_flatten().then(yielding).try_filter(|c| future::ready(c.num_rows() > 0)).boxed()
    }

    /// The joins that see the input's rows as they come, and whose key is one of its columns.
    /// Each with the position of its stage, and that column.
    fn joins_on_input(&self) -> Vec<(usize, usize, Arc<Indexed>)> {
        let position = |expr: &Arc<dyn PhysicalExpr>| expr.downcast_ref().map(Column::index);
        let origin = |stages: &[Arc<Stage<Indexed>>], column: usize| {
            stages.iter().rev().try_fold(column, |column, stage| match stage.as_ref() {
                Stage::Project(exprs, _) => position(&exprs[column]),
                Stage::Join(own) => match own.join.output[column] {
                    Source::Streamed(column) if own.keeps_rows() => Some(column),
                    _ => None,
                },
            })
        };
        let on_input = |(at, stage): (usize, &Arc<Stage<Indexed>>)| {
            let Stage::Join(indexed) = stage.as_ref() else { return None };
            let key = position(indexed.join.keys.iter().exactly_one().ok()?)?;
            Some((at, origin(&self.stages[..at], key)?, Arc::clone(indexed)))
        };
        self.stages.iter().enumerate().filter_map(on_input).collect()
    }

    /// `found` has the first matches of [`Self::joins_on_input`], as far as they are known.
    fn combinations(&self, rows: RecordBatch, found: Found) -> Chunks {
        let mut known: HashMap<_, _> =
            self.joins_on_input().into_iter().map(|own| own.0).zip(found).collect();
        let stages = self.stages.iter().cloned().enumerate();
        stages.fold(Box::new([Ok(rows)].into_iter()), |chunks, (at, stage)| {
            let mut first = known.remove(&at).flatten();
            let apply = move |rows: Result<RecordBatch>| -> Result<Chunks> {
                match stage.as_ref() {
                    Stage::Join(indexed) => Arc::clone(indexed).join(rows?, first.take()),
                    Stage::Project(exprs, schema) => {
                        let columns = evaluate_expressions_to_arrays(exprs, &rows?)?;
                        let rows = RecordBatch::try_new(Arc::clone(schema), columns)?;
                        Ok(Box::new([Ok(rows)].into_iter()))
                    }
                }
            };
            Box::new(chunks.map(apply).flatten_ok().map(Result::flatten))
        })
    }

    fn best_matches(
        self: Arc<Self>,
        rows: RecordBatch,
        found: Found,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let (mut chunks, mut held) = (self.combinations(rows, found).peekable(), None);
        std::iter::from_fn(move || {
            let _timer = self.env.compute.timer();
            let chunk = chunks.next()?;
            let chosen = chunk.and_then(|c| self.choose(&c, &mut held, chunks.peek().is_some()));
            let schema = Arc::clone(&self.env.schema);
            Some(chosen.and_then(|rows| Ok(RecordBatch::try_new(schema, vec![rows])?)))
        })
    }

    /// While `more` chunks follow, the last chosen row is `held` back to meet its rivals there.
    fn choose(
        &self,
        chunk: &RecordBatch,
        held: &mut Option<[ArrayRef; 2]>,
        more: bool,
    ) -> Result<ArrayRef> {
        let evaluate = |e: &Arc<dyn PhysicalExpr>| e.evaluate(chunk)?.into_array(chunk.num_rows());
        let (mut ids, mut rows) = (evaluate(&self.enrich.row_id)?, evaluate(&self.enrich.row)?);
        if !self.fans_out {
            return Ok(rows);
        }
        if let Some([id, row]) = held.take() {
            (ids, rows) = (concat(&[&id, &ids])?, concat(&[&row, &rows])?);
        }
        let mut end = 0;
        let runs = ids.as_primitive::<UInt64Type>().values().chunk_by(u64::eq).map(|run| {
            end += run.len();
            end - run.len()..end
        });
        let (chosen, _) = self.enrich.keep.choose(rows.as_struct(), runs)?;
        let Some(last) = chosen.len().checked_sub(1).filter(|_| more) else { return Ok(chosen) };
        *held = Some([ids.slice(ids.len() - 1, 1), chosen.slice(last, 1)]);
        Ok(chosen.slice(0, last))
    }
}
