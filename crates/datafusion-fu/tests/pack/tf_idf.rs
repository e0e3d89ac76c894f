//! `tf_idf` against its formula.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::Float64Type;
use itertools::{Itertools, izip};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::pools::{pools, with_ids};
use crate::support::{Setup, query, sorted_rows_and_spills};

type Weight = (Option<usize>, String, f64);

fn texts(rng: &mut StdRng, rows: usize, words: usize) -> Vec<Option<String>> {
    let text = |_| {
        let length = rng.random_range(0..9);
        let mut word = |_| rng.random_range(0..words) >> rng.random_range(0..4);
        Some((0..length).map(&mut word).join(" ")).filter(|_| rng.random_bool(0.9))
    };
    (0..rows).map(text).collect()
}

fn naive(keys: &[Option<usize>], texts: &[Option<String>], n: usize) -> Vec<Weight> {
    let mut documents: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, text) in keys.iter().zip(texts).filter_map(|(key, text)| Some((key, text.as_ref()?)))
    {
        documents.entry(*key).or_default().extend(text.split_whitespace());
    }
    let spread = documents.values().flat_map(|words| words.iter().unique()).counts();
    let mut all = Vec::new();
    for (key, words) in &documents {
        let counts = words.iter().counts();
        let most = counts.values().copied().max().unwrap_or(1) as f64;
        let weights = counts.iter().map(|(word, count)| {
            let rarity = f64::ln(documents.len() as f64 / spread[word] as f64);
            (*key, word.to_string(), (0.5 + 0.5 * *count as f64 / most) * rarity)
        });
        all.extend(weights.sorted_by(|a, b| b.2.total_cmp(&a.2).then(a.1.cmp(&b.1))).take(n));
    }
    all
}

#[tokio::test]
async fn weights_follow_the_formula() {
    for (seed, pool) in pools().iter().chain(&pools()).enumerate() {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let (setup, rows, n) =
            (Setup::random(rng), rng.random_range(1..20), rng.random_range(1..9));
        let (keys, texts, ctx) = (pool.draw(rng, rows), texts(rng, rows, 20), setup.context());
        let body: ArrayRef = Arc::new(StringArray::from(texts.clone()));
        setup.register(&ctx, "t", &with_ids(&[("k", &keys.values), ("body", &body)]));
        let sql = format!("SELECT * FROM tf_idf(t, key => k, text => body, n => {n})");
        let mut got = Vec::new();
        for batch in query(&ctx, &sql).await {
            let tokens = batch.column(1).as_string_view().iter().flatten().map(str::to_owned);
            let weights = batch.column(2).as_primitive::<Float64Type>().values().to_vec();
            got.extend(izip!(pool.ranks_of(batch.column(0)), tokens, weights));
        }
        got.sort_by(|a, b| a.0.cmp(&b.0).then(b.2.total_cmp(&a.2)).then(a.1.cmp(&b.1)));
        assert_eq!(got, naive(&keys.ranks, &texts, n), "seed {seed}: {setup:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn documents_and_tokens_past_the_pool_go_to_disk() {
    let texts = texts(&mut StdRng::seed_from_u64(0), 12_000, 100_000);
    let keys = (0..texts.len()).map(|id| Some(id % 9000)).collect_vec();
    let line = |(key, token, weight): Weight| format!("{} | {token} | {weight:?}", key.unwrap());
    let expected = naive(&keys, &texts, 3).into_iter().map(line).sorted().collect_vec();
    let body: ArrayRef = Arc::new(StringArray::from(texts));
    for memory in [None, Some(1 << 20)] {
        let setup = Setup { partitions: 2, batch_size: 512, memory, ..Setup::default() };
        let ctx = setup.context();
        setup.register(&ctx, "t", &with_ids(&[("body", &body)]));
        let sql = "SELECT * FROM tf_idf(t, key => id % 9000, text => body, n => 3)";
        let (rows, spilled) = sorted_rows_and_spills(&ctx, sql).await;
        assert!(rows == expected && (spilled > 0) == memory.is_some(), "{memory:?}: {spilled}");
    }
}
