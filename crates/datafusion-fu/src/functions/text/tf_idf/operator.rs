//! Weighs one bucket of documents at a time, so that neither they nor their tokens need fit in
//! memory.
//!
//! Each bucket counts its documents for each token. These counts meet by token, and their sums go
//! back by the key of a document of the bucket. The text is then cut again, since it is smaller
//! than its tokens.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, is_not_null};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::terms::{Counter, Terms};
use super::{WEIGHTS, most_tokens, simple_tokens};
use crate::common::group_values::Numbering;
use crate::common::kernels::{KeyIndex, Lists, picked, texts};
use crate::exec::matching::{Fragment, Match, UNKNOWN_SHAPE};
use crate::exec::{
    BUCKETS, Batches, BucketRange, Operator, OperatorContext, OperatorState, PartitionedExec, Plan,
    Reservation, Store, in_batches, in_parallel,
};

pub(super) const NAME: &str = "FuTfIdfExec";

/// Keys and texts, by key.
const TEXTS: usize = 0;
/// A key, a token and in how many documents of that key's bucket it is, by token.
const COUNTS: usize = 1;
/// The same for all documents, by key.
const SUMS: usize = 2;
/// Few enough texts that their tokens take little memory.
const TEXTS_AT_ONCE: usize = 256;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Match> {
    Fragment::replace(plan, &[&WEIGHTS], |weights| {
        if !weights.groups.group_expr().is_empty() || !weights.gives_only_items() {
            return Ok(Match::Declined(UNKNOWN_SHAPE));
        }
        let (call, columns) = (weights.arguments()?, weights.call.expressions()[..2].to_vec());
        let operator = TfIdf { columns, key: call.types()[0].clone(), n: most_tokens(&call)? };
        let input = weights.groups.input();
        Ok(Match::Replaced(PartitionedExec::plan(operator, input, weights.schema, config)))
    })
}

#[derive(Debug)]
struct TfIdf {
    columns: Vec<Arc<dyn PhysicalExpr>>,
    key: DataType,
    n: usize,
}

impl fmt::Display for TfIdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key={}, text={}", self.columns[0], self.columns[1])
    }
}

impl Operator for TfIdf {
    fn name(&self) -> &'static str {
        NAME
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.columns.clone()
    }

    fn start(self: Arc<Self>, env: Arc<OperatorContext>) -> Result<Arc<dyn OperatorState>> {
        let fields = [self.key.clone(), DataType::Utf8View, DataType::Int64];
        let fields = fields.map(|data_type| Field::new("", data_type, true));
        let schemas = [2, 3, 3].map(|width| Arc::new(Schema::new(fields[..width].to_vec())));
        // The rest is for the buckets that are being counted.
        let store = Store::new(&env, schemas.clone()).holding_at_most(env.memory_limit() / 2);
        let corpus = Corpus { operator: self, env, store, schemas, documents: 0.into() };
        Ok(Arc::new(Arc::new(corpus)))
    }
}

struct Corpus {
    operator: Arc<TfIdf>,
    env: Arc<OperatorContext>,
    store: Store,
    schemas: [SchemaRef; 3],
    documents: AtomicUsize,
}

impl Corpus {
    fn rows(&self, table: usize, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(Arc::clone(&self.schemas[table]), columns)?)
    }

    fn reserve(&self, claim: &mut Reservation, bytes: usize) -> Result<()> {
        if claim.try_resize(bytes) {
            return Ok(());
        }
        self.store.spill_all()?;
        self.env.require(claim, bytes, "the distinct tokens of a 256th of the documents")
    }

    fn buckets(&self) -> impl Iterator<Item = BucketRange> {
        (0..BUCKETS).map(|bucket| bucket..bucket + 1).filter(|one| self.store.rows_in(one) > 0)
    }

    /// Runs `work` on all threads, each with its share of the buckets.
    async fn share_out<F: Future<Output = Result<()>> + Send + 'static>(
        self: &Arc<Self>,
        work: fn(Arc<Self>, Vec<BucketRange>) -> F,
    ) -> Result<()> {
        let threads = self.env.context.session_config().target_partitions().max(1);
        let shares = self.buckets().into_group_map_by(|bucket| bucket.start % threads);
        let tasks = shares.into_values().map(|share| work(Arc::clone(self), share)).collect_vec();
        in_parallel(tasks).await.map(drop)
    }

    async fn terms(&self, bucket: &BucketRange) -> Result<(Terms, Reservation)> {
        let (mut counter, mut claim) = (Counter::new(&self.operator.key)?, self.env.claim());
        let mut batches = self.store.stream(TEXTS, bucket)?;
        while let Some(rows) = batches.try_next().await? {
            for rows in in_batches(rows, TEXTS_AT_ONCE) {
                tokio::task::consume_budget().await;
                let _timer = self.env.compute.timer();
                let tokens = Lists::of(&simple_tokens(rows.column(1))?)?;
                let owners = tokens.owners();
                let once = owners.values().iter().map(|row| (*row as usize, 1));
                counter.add(rows.column(0), &tokens.items, once)?;
                self.reserve(&mut claim, counter.bytes())?;
            }
        }
        Ok((counter.finish()?, claim))
    }

    async fn count(self: Arc<Self>, buckets: Vec<BucketRange>) -> Result<()> {
        let mut writer = self.store.writer(COUNTS);
        for bucket in buckets {
            let (terms, _claim) = self.terms(&bucket).await?;
            self.documents.fetch_add(terms.keys.len(), Ordering::Relaxed);
            let ((spread, examples), tokens) = (terms.spread(), Arc::clone(&terms.tokens));
            let (keys, spread) = (picked(&terms.keys, examples)?, Int64Array::from(spread));
            let rows = self.rows(COUNTS, vec![keys, Arc::clone(&tokens), Arc::new(spread)])?;
            writer.push(rows, &[tokens]).await?;
        }
        writer.flush()
    }

    async fn sum(self: Arc<Self>, buckets: Vec<BucketRange>) -> Result<()> {
        let mut writer = self.store.writer(SUMS);
        for bucket in buckets {
            let (mut words, mut sums) = (Numbering::new(vec![DataType::Utf8View])?, Vec::new());
            let (mut batches, mut claim) = (self.store.stream(COUNTS, &bucket)?, self.env.claim());
            while let Some(rows) = batches.try_next().await? {
                tokio::task::consume_budget().await;
                let numbers = words.assign(&rows.columns()[1..2])?;
                sums.resize(words.len(), 0);
                numbers.iter().zip(counts(&rows)).for_each(|(word, count)| sums[*word] += count);
                self.reserve(&mut claim, words.size() + sums.capacity() * size_of::<i64>())?;
            }
            let mut batches = self.store.stream(COUNTS, &bucket)?;
            while let Some(rows) = batches.try_next().await? {
                let numbers = words.assign(&rows.columns()[1..2])?;
                let sums = Int64Array::from_iter_values(numbers.iter().map(|word| sums[*word]));
                let columns = [&rows.columns()[..2], &[Arc::new(sums) as ArrayRef]].concat();
                writer.push(self.rows(SUMS, columns)?, &rows.columns()[..1]).await?;
            }
        }
        writer.flush()
    }

    async fn weigh(self: Arc<Self>, bucket: BucketRange) -> Result<Batches> {
        let (terms, claim) = self.terms(&bucket).await?;
        let words = KeyIndex::new(std::slice::from_ref(&terms.tokens), terms.tokens.len())?;
        let mut spread = vec![0; terms.tokens.len()];
        let mut batches = self.store.stream(SUMS, &bucket)?;
        while let Some(rows) = batches.try_next().await? {
            let found = words.first_rows(&rows.columns()[1..2], rows.num_rows())?;
            for (word, sum) in found.into_iter().zip(counts(&rows)) {
                spread.get_mut(word as usize).into_iter().for_each(|spread| *spread = *sum);
            }
        }
        if spread.contains(&0) {
            return internal_err!("tf_idf: the count of a token did not return to its bucket");
        }
        let _timer = self.env.compute.timer();
        let documents = self.documents.load(Ordering::Relaxed);
        let weights = terms.weights(&spread, documents, self.operator.n)?;
        let rows = RecordBatch::try_new(Arc::clone(&self.env.schema), vec![weights])?;
        let batches = in_batches(rows, self.env.batch_size()).map(move |rows| {
            let _held = &claim;
            Ok(rows)
        });
        Ok(stream::iter(batches).boxed())
    }
}

fn counts(rows: &RecordBatch) -> &[i64] {
    rows.column(2).as_primitive::<Int64Type>().values()
}

#[async_trait]
impl OperatorState for Arc<Corpus> {
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut writer = self.store.writer(TEXTS);
        while let Some(rows) = input.try_next().await? {
            let mut columns = evaluate_expressions_to_arrays(&self.operator.columns, &rows)?;
            columns[1] = Arc::new(texts(&columns[1])?);
            let has_text = is_not_null(&columns[1])?;
            let rows = filter_record_batch(&self.rows(TEXTS, columns)?, &has_text)?;
            let keys = [Arc::clone(rows.column(0))];
            writer.push(rows, &keys).await?;
        }
        writer.flush()
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        let with_texts = self.buckets().collect();
        self.share_out(Corpus::count).await?;
        self.share_out(Corpus::sum).await?;
        Ok(with_texts)
    }

    fn produce(self: Arc<Self>, bucket: BucketRange) -> Result<Option<Batches>> {
        Ok(Some(stream::once(Arc::clone(&*self).weigh(bucket)).try_flatten().boxed()))
    }
}
