//! Files with changed bytes. `CASES=100000` runs more of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::TryStreamExt;
use rand::prelude::*;

use super::files::{Scan, decoded_types, table, write};
use crate::Piece;

fn damage(rng: &mut StdRng, bytes: &mut [u8]) {
    let footer = u32::from_le_bytes(*bytes[bytes.len() - 8..].first_chunk().unwrap()) as usize;
    let end = if rng.random_bool(0.8) { bytes.len() - 8 - footer } else { bytes.len() };
    for _ in 0..*[1, 1, 1, 4].choose(rng).unwrap() {
        let at = rng.random_range(4..end);
        bytes[at] = match rng.random_range(0..3) {
            0 => bytes[at] ^ 1 << rng.random_range(0..8),
            1 => *[0, 1, 0x7f, 0x80, 0xff].choose(rng).unwrap(),
            _ => rng.random(),
        };
    }
}

async fn fetch_dictionaries(scan: &Scan, columns: usize) {
    let mut pieces = scan.pieces(1);
    while let Ok(Some(Piece::Encoded(mut group))) = pieces.try_next().await {
        for output in 0..columns {
            if let Ok(Some(entries)) = group.fetch_dictionary(output).await {
                entries.to_data().validate_full().unwrap();
            }
        }
    }
}

/// With no checksum, a changed value cannot be told from a true one. So a scan that succeeds must
/// give either the rows that were written, or those that DataFusion's reader finds.
#[tokio::test]
async fn a_damaged_file_is_an_error_and_no_panic_or_misread() {
    // The scan makes an error of any panic, which must not hide one of our own.
    static OUR_PANICS: AtomicUsize = AtomicUsize::new(0);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_some_and(|place| place.file().contains(env!("CARGO_PKG_NAME"))) {
            OUR_PANICS.fetch_add(1, Relaxed);
            report(panic);
        }
    }));
    let seeds = std::env::var("CASES").map_or(150, |seeds| seeds.parse().unwrap());
    let (mut errors, mut misread) = (0, Vec::new());
    for seed in 0..seeds {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[5, 40, 200].choose(rng).unwrap();
        let table = table(rng, &decoded_types(), count);
        let whole = write(rng, &table, true);
        for attempt in 0..20 {
            let mut bytes = whole.clone();
            damage(rng, &mut bytes);
            let scan = async |is_ours| {
                Scan::new(&bytes, table.schema(), None, 64, is_ours).await.rows().await
            };
            fetch_dictionaries(
                &Scan::new(&bytes, table.schema(), None, 64, true).await,
                table.num_columns(),
            )
            .await;
            let Ok(ours) = scan(true).await else {
                errors += 1;
                continue;
            };
            ours.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            if ours != table {
                let theirs = crate::without_panic(scan(false)).await;
                if !theirs.as_ref().is_ok_and(|theirs| *theirs == ours) {
                    misread.push(format!("seed {seed}, attempt {attempt}: {:?}", theirs.err()));
                }
            }
        }
    }
    assert!(misread.is_empty(), "{}", misread.join("\n"));
    assert_eq!(OUR_PANICS.load(Relaxed), 0);
    assert!(errors > seeds * 4, "{errors}");
}
