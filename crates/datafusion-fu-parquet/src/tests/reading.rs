//! The scan against the tables that were written, and against DataFusion's reader.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, filter_record_batch, take};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{binary, col, is_null, lit};
use futures::TryStreamExt;
use rand::prelude::*;

use super::files::{Scan, decoded_types, other_types, table, write};
use crate::Piece;

fn filter(rng: &mut StdRng, table: &RecordBatch) -> Arc<dyn PhysicalExpr> {
    let (schema, bound) = (table.schema(), rng.random_range(0..100_i64));
    let key = || col("c0", &schema).unwrap();
    let join = |left, operator, right| binary(left, operator, right, &schema).unwrap();
    let other_is_null = is_null(col("c1", &schema).unwrap()).unwrap();
    match rng.random_range(0..6) {
        0 => join(key(), Operator::Eq, lit(bound)),
        1 => join(key(), Operator::Lt, lit(bound / 3)),
        2 => is_null(key()).unwrap(),
        3 => join(join(key(), Operator::Lt, lit(20_i64)), Operator::And, other_is_null),
        4 => join(join(key(), Operator::Eq, lit(bound)), Operator::Or, other_is_null),
        _ => join(join(key(), Operator::Modulo, lit(17_i64)), Operator::Eq, lit(3_i64)),
    }
}

fn filtered(rows: &RecordBatch, test: &Arc<dyn PhysicalExpr>) -> RecordBatch {
    let passes = test.evaluate(rows).unwrap().into_array(rows.num_rows()).unwrap();
    filter_record_batch(rows, passes.as_boolean()).unwrap()
}

#[tokio::test]
async fn a_scan_gives_the_rows_that_were_written() {
    let (types, mut rows_spared) = ([decoded_types(), other_types()].concat(), 0);
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[1, 30, 700, 2500].choose(rng).unwrap();
        let table = table(rng, &types, count);
        let bytes = write(rng, &table, false);
        let batch_size = *[5, 64, 8192].choose(rng).unwrap();
        let read = async |filter, is_ours| {
            Scan::new(&bytes, table.schema(), filter, batch_size, is_ours)
                .await
                .rows()
                .await
                .unwrap()
        };
        let all = read(None, true).await;
        all.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        assert_eq!(all, table, "seed {seed}");

        let test = filter(rng, &table);
        let (ours, theirs) =
            (read(Some(test.clone()), true).await, read(Some(test.clone()), false).await);
        assert_eq!(filtered(&ours, &test), filtered(&table, &test), "seed {seed}: {test}");
        assert!(ours.num_rows() <= theirs.num_rows(), "seed {seed}: {test} prunes less");
        rows_spared += theirs.num_rows() - ours.num_rows();
    }
    assert!(rows_spared > 15_000, "{rows_spared}");
}

#[tokio::test]
async fn a_dictionary_that_is_fetched_alone_has_every_value() {
    let mut fetched = 0;
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let table = table(rng, &decoded_types(), 600);
        let scan = Scan::new(&write(rng, &table, true), table.schema(), None, 100, true).await;
        let mut pieces = scan.pieces(1);
        let mut start = 0;
        while let Some(Piece::Encoded(mut group)) = pieces.try_next().await.unwrap() {
            for (output, column) in
                table.slice(start, group.row_count()).columns().iter().enumerate()
            {
                let Some(entries) = group.fetch_dictionary(output).await.unwrap() else { continue };
                let distinct = |array: &ArrayRef| -> HashSet<_> {
                    (0..array.len())
                        .map(|row| ScalarValue::try_from_array(array, row).unwrap())
                        .collect()
                };
                assert!(distinct(column).is_subset(&distinct(&entries)), "seed {seed}");
                fetched += 1;
            }
            start += group.row_count();
        }
    }
    assert!(fetched > 40, "{fetched}");
}

#[tokio::test]
async fn codes_and_values_are_right_at_any_rows() {
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let table = table(rng, &decoded_types(), 2000);
        let scan = Scan::new(&write(rng, &table, true), table.schema(), None, 3, true).await;
        let mut pieces = scan.pieces(*[1, 7, 64].choose(rng).unwrap());
        let (all, mut start) = ((0..table.num_columns()).collect::<Vec<_>>(), 0);
        while let Some(Piece::Encoded(mut group)) = pieces.try_next().await.unwrap() {
            group.load(&all).await.unwrap();
            let window = group.next_window(&all).unwrap();
            // A second pass goes back over pages that are open.
            for (output, _) in all.iter().flat_map(|output| [(*output, 0), (*output, 1)]) {
                let share = *[0.0, 0.01, 0.3, 1.0].choose(rng).unwrap();
                let positions: Vec<_> =
                    (0..window.len() as u32).filter(|_| rng.random_bool(share)).collect();
                let places = UInt32Array::from_iter_values(positions.iter().map(|own| start + own));
                let (rows, expected) =
                    (window.at(positions), take(table.column(output), &places, None).unwrap());
                assert_eq!(
                    &group.values(output, &rows).unwrap().unwrap(),
                    &expected,
                    "seed {seed}"
                );
                let encoded = group.encoded(output, &rows).unwrap().unwrap();
                let decoded =
                    take(&encoded.entries, &UInt32Array::from(encoded.codes), None).unwrap();
                assert_eq!(&decoded, &expected, "seed {seed}");
            }
            start += window.len() as u32;
        }
        assert_eq!(start, 2000, "seed {seed}");
    }
}

#[tokio::test]
async fn threads_share_row_groups_that_are_fewer_than_they() {
    let (types, mut sliced) = ([decoded_types(), other_types()].concat(), 0);
    for seed in 0..30 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let table = table(rng, &types, 1400);
        let scan = Scan::new(&write(rng, &table, false), table.schema(), None, 5, true).await;
        let pieces = async |threads| scan.pieces(threads).try_collect::<Vec<_>>().await.unwrap();
        let (slices, all) = (pieces(4).await, Vec::from_iter(0..table.num_columns()));
        sliced += usize::from(pieces(1).await.len() == 1 && slices.len() == 4);
        let mut batches = Vec::new();
        for slice in slices {
            let Piece::Encoded(mut group) = slice else { panic!("nothing is pruned") };
            group.load(&all).await.unwrap();
            while let Some(window) = group.next_window(&all) {
                let mut cursor = group.cursor(&all, window).unwrap();
                while let Some((columns, _)) = group.next_batch(&mut cursor).unwrap() {
                    batches.push(RecordBatch::try_new(table.schema(), columns).unwrap());
                }
            }
        }
        assert_eq!(concat_batches(&table.schema(), &batches).unwrap(), table, "seed {seed}");
    }
    assert!(sliced > 10, "{sliced}");
}
