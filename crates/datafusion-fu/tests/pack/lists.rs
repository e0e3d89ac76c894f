//! The list functions against naive models, on sliced lists with NULLs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Field, Int64Type};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, query};

const ROWS: usize = 25;

/// An item's number, and the rank of its key.
type Item = (i64, Option<usize>);

/// Lists of `{n, k}`. Some NULL ones hide items.
fn random_lists(rng: &mut StdRng, pool: &Ranked) -> (ArrayRef, Vec<Option<Vec<Item>>>) {
    let lengths = (0..ROWS).map(|_| rng.random_range(0..7)).collect_vec();
    let is_valid = (0..ROWS).map(|_| rng.random_bool(0.85)).collect_vec();
    let keys = pool.draw(rng, lengths.iter().sum());
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..keys.ranks.len() as i64));
    let items: ArrayRef =
        Arc::new(StructArray::try_from(vec![("n", numbers), ("k", keys.values)]).unwrap());
    let mut all = (0..).zip(keys.ranks);
    let model = lengths.iter().zip(&is_valid);
    let model = model
        .map(|(n, is_valid)| Some(all.by_ref().take(*n).collect()).filter(|_| *is_valid))
        .collect();
    let item = Field::new_list_field(items.data_type().clone(), true);
    (
        Arc::new(ListArray::new(
            item.into(),
            OffsetBuffer::from_lengths(lengths),
            items,
            Some(is_valid.into()),
        )),
        model,
    )
}

/// All that is named `n` or `count` in `values`, field after field.
fn numbers(values: &ArrayRef) -> Vec<Option<i64>> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        return lists
            .iter()
            .flat_map(|list| numbers(&list.unwrap()).into_iter().chain([None]))
            .collect();
    }
    let (records, mut found) = (values.as_struct(), Vec::new());
    for (name, field) in records.column_names().into_iter().zip(records.columns()) {
        match name {
            "n" | "count" => found.extend(field.as_primitive::<Int64Type>()),
            "first" | "second" | "members" => found.extend(numbers(field)),
            _ => {}
        }
    }
    found
}

fn groups(items: &[Item]) -> Vec<Vec<i64>> {
    let members = |key| items.iter().filter(|item| item.1 == key).map(|item| item.0).collect();
    items.iter().map(|item| item.1).unique().map(members).collect()
}

fn nested(lists: Vec<Vec<i64>>) -> Vec<Option<i64>> {
    lists.into_iter().flat_map(|list| list.into_iter().map(Some).chain([None])).collect()
}

fn full_join(left: &[Item], right: &[Item]) -> Vec<(Option<i64>, Option<i64>)> {
    let matches = left.iter().cartesian_product(right).filter(|(a, b)| a.1.is_some() && a.1 == b.1);
    let mut pairs = matches.map(|(a, b)| (Some(a.0), Some(b.0))).collect_vec();
    let (lefts, rights): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    pairs.extend(left.iter().map(|a| (Some(a.0), None)).filter(|pair| !lefts.contains(&pair.0)));
    pairs.extend(right.iter().map(|b| (None, Some(b.0))).filter(|pair| !rights.contains(&pair.1)));
    pairs.into_iter().sorted().collect()
}

#[tokio::test]
async fn lists_of_any_type_match_naive_models() {
    for (seed, pool) in pools().iter().enumerate() {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let ((left, lefts), (right, rights)) = (random_lists(rng, pool), random_lists(rng, pool));
        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &with_ids(&[("l", &left), ("r", &right)]));
        let sql = "SELECT array_distinct_by(l, 'k'), array_group_by(l, 'k'), array_chunk(l, 2), \
            array_pairs(l, 2), array_count_each(l), array_weighted_sample(l, 'n'), \
            array_equijoin(l, 'k', r, 'k', 'full') FROM t ORDER BY id";
        let batches = query(&ctx, sql).await;
        let result = concat_batches(&batches[0].schema(), &batches).unwrap();
        for (row, (left, right)) in lefts.iter().zip(&rights).enumerate() {
            let name = format!("seed {seed}, row {row}: {setup:?} {}", pool.values.data_type());
            let lists = result
                .columns()
                .iter()
                .map(|column| column.as_list::<i32>().iter().nth(row).unwrap());
            let mut got = lists.map(|list| list.as_ref().map(numbers)).collect_vec();
            let joined = got.pop().unwrap().map(|sides| {
                let (firsts, seconds) = sides.split_at(sides.len() / 2);
                firsts.iter().copied().zip(seconds.iter().copied()).sorted().collect_vec()
            });
            assert_eq!(
                joined,
                left.as_ref().zip(right.as_ref()).map(|(l, r)| full_join(l, r)),
                "{name}"
            );

            let Some(items) = left else {
                assert!(got.iter().all(Option::is_none), "{name}");
                continue;
            };
            got[5].as_mut().unwrap().sort();
            let all = items.iter().map(|item| item.0).collect_vec();
            let pairs = all.iter().tuple_combinations().filter(|(a, b)| *b - *a <= 2);
            let (firsts, seconds): (Vec<i64>, Vec<i64>) = pairs.unzip();
            let expected = [
                groups(items).iter().map(|members| Some(members[0])).collect(),
                nested(groups(items)),
                nested(all.chunks(2).map(Vec::from).collect()),
                firsts.into_iter().chain(seconds).map(Some).collect(),
                vec![Some(1); all.len()],
                all.iter().copied().map(Some).collect(),
            ];
            assert_eq!(got, expected.map(Some), "{name}");
        }
    }
}
