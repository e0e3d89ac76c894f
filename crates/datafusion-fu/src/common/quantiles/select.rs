//! Finds the key at one rank among a few.
//!
//! Most groups are tiny, and the standard library then spends its time on mispredicted branches.
//! Nothing here branches on a key, which saves a third of the time.

use std::hint::select_unpredictable;

use super::key::Key;

/// Past this many keys, the standard library's better pivots pay.
const MAX_KEYS: usize = 512;
/// Bounds the work where pivots are poor.
const MAX_PARTITIONS: usize = 12;

/// The key that sorting would put at `index`. It may reorder `keys`.
pub(super) fn select<K: Key>(mut keys: &mut [K], mut index: usize) -> K {
    for _ in 0..MAX_PARTITIONS {
        let less = match keys.len() {
            ..=8 => return sorted::<K, 8>(keys)[index],
            9..=16 => return sorted::<K, 16>(keys)[index],
            17..=MAX_KEYS => partition(keys),
            _ => 0,
        };
        if less == 0 {
            break;
        }
        let (low, high) = keys.split_at_mut(less);
        (keys, index) = if index < less { (low, index) } else { (high, index - less) };
    }
    *keys.select_nth_unstable(index).1
}

/// Moves the keys that are less than a pivot to the front, and says how many they are.
fn partition<K: Key>(keys: &mut [K]) -> usize {
    let [a, b, c] = [keys[0], keys[keys.len() / 2], keys[keys.len() - 1]];
    let (pivot, mut less) = (a.min(b).max(a.max(b).min(c)), 0);
    for at in 0..keys.len() {
        let key = keys[at];
        (keys[at], keys[less]) = (keys[less], key);
        less += usize::from(key < pivot);
    }
    less
}

/// `keys` in order, padded with the greatest key. It is Batcher's merge exchange for up to 16,
/// whose passes are written out so that the keys stay in registers.
#[inline(never)]
fn sorted<K: Key, const N: usize>(keys: &[K]) -> [K; N] {
    let last = keys.len() - 1;
    let mut keys =
        std::array::from_fn(|at| select_unpredictable(at <= last, keys[at.min(last)], K::MAX));
    merge::<K, N, 8>(&mut keys);
    merge::<K, N, 4>(&mut keys);
    merge::<K, N, 2>(&mut keys);
    merge::<K, N, 1>(&mut keys);
    keys
}

/// Leaves in order each set of keys that lie `STEP` apart, if those twice as far apart are.
#[inline(always)]
fn merge<K: Key, const N: usize, const STEP: usize>(keys: &mut [K; N]) {
    exchange::<K, N, STEP>(keys, 0, STEP);
    exchange::<K, N, STEP>(keys, STEP, (N / 2).saturating_sub(STEP));
    exchange::<K, N, STEP>(keys, STEP, (N / 4).saturating_sub(STEP));
    exchange::<K, N, STEP>(keys, STEP, (N / 8).saturating_sub(STEP));
}

#[inline(always)]
fn exchange<K: Key, const N: usize, const STEP: usize>(
    keys: &mut [K; N],
    phase: usize,
    distance: usize,
) {
    for low in 0..N - distance {
        if low & STEP == phase {
            let (a, b) = (keys[low], keys[low + distance]);
            (keys[low], keys[low + distance]) = (a.min(b), a.max(b));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::{select, sorted};

    /// A network that sorts all rows of zeros and ones sorts anything.
    #[test]
    fn the_networks_sort_every_row_of_bits() {
        for bits in 0..1_i64 << 16 {
            let keys: [_; 16] = std::array::from_fn(|at| bits >> at & 1);
            assert!(sorted::<_, 16>(&keys).is_sorted() && sorted::<_, 8>(&keys[..8]).is_sorted());
        }
    }

    #[test]
    fn agrees_with_sorting() {
        let rng = &mut StdRng::seed_from_u64(1);
        for count in (1..80).chain([300, 512, 513]) {
            for spread in [1, 3, 40, i64::MAX] {
                let key = |_| i64::MAX - rng.random_range(0..spread);
                let mut keys: Vec<_> = (0..count).map(key).collect();
                let mut in_order = keys.clone();
                in_order.sort_unstable();
                assert!((0..count).all(|index| select(&mut keys, index) == in_order[index]));
            }
        }
    }
}
