//! Fuzzes the reader. `CASES` and `SEED` give more and other cases.

use datafusion_fu_opennlp::Model;
use rand::prelude::*;

use crate::common::{Entries, assert_complete, bytes, names};

const TEXT: &str = "Dr. Lee's light  watch ran (fast).\n“The 42 ships left!” 𐐀😀. ひらがな? x.😀";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn damage(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let splices: [&[u8]; 9] = [
        b"\xff\xff\xff\xff",
        b"\x7f\xff\xff\xff",
        b"\0\0\0\0",
        b"\x7f\xf8",
        b"\x50\0",
        b"9",
        b"\\u",
        b"<a>",
        b"&#",
    ];
    for _ in 0..rng.random_range(1..4) {
        // Headers and directories are at the ends.
        let within = *[60, 600, usize::MAX].choose(rng).unwrap();
        let offset = rng.random_range(0..=within.min(bytes.len()));
        let at = if rng.random() { offset } else { bytes.len() - offset };
        let splice = splices.choose(rng).unwrap();
        let end = bytes.len().min(at + splice.len());
        match rng.random_range(0..10) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, splice.iter().copied())),
            3..6 => bytes[at..end].copy_from_slice(&splice[..end - at]),
            _ => bytes[at..end]
                .iter_mut()
                .take(1)
                .for_each(|byte| *byte ^= 1 << rng.random_range(0..8)),
        }
    }
}

fn fuzz(make: impl Fn(usize, &mut StdRng) -> Vec<u8>) {
    let (cases, models) = (setting("CASES", 500), names().len());
    let mut rng = StdRng::seed_from_u64(setting("SEED", 1));
    let mut refused = 0;
    for case in 0..cases as usize {
        match Model::read(&make(case % models, &mut rng)) {
            Ok(model) => assert_complete(&model, TEXT),
            Err(error) => {
                assert!(error.to_string().len() < 1000, "{error}");
                refused += 1;
            }
        }
    }
    assert!(cases / 10 < refused && refused < cases, "{refused} of {cases} were refused");
}

#[test]
fn a_damaged_file_is_refused_or_works() {
    let files: Vec<_> = names().iter().map(|name| bytes(name)).collect();
    fuzz(|model, rng| {
        let mut file = files[model].clone();
        damage(&mut file, rng);
        file
    });
}

#[test]
fn a_damaged_entry_is_refused_or_works() {
    let models: Vec<_> = names().iter().map(|name| Entries::of(name)).collect();
    fuzz(|model, rng| {
        let mut entries = models[model].clone();
        damage(entries.0.values_mut().choose(rng).unwrap(), rng);
        entries.zip()
    });
}
