//! Long lists of numbers, in about half the space of their digits.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::shapes::PackedV4;

/// Runs of equal numbers are counted if that leaves at most this fraction of them.
const FEW_RUNS: f64 = 0.8;

pub fn pack(numbers: impl IntoIterator<Item = f64>) -> PackedV4 {
    let bits = Vec::from_iter(numbers.into_iter().map(f64::to_le_bytes));
    let runs = || bits.chunk_by(|a, b| a == b);
    if runs().count() as f64 > FEW_RUNS * bits.len() as f64 {
        return PackedV4 { base64: STANDARD.encode(bits.as_flattened()), repeats: None };
    }
    let firsts = Vec::from_iter(runs().flat_map(|run| run[0]));
    PackedV4 { base64: STANDARD.encode(firsts), repeats: Some(runs().map(<[_]>::len).collect()) }
}

/// It gives `None` unless there are at most `most` numbers, and all are finite.
pub fn unpack_up_to(packed: PackedV4, most: usize) -> Option<Vec<f64>> {
    let bytes = STANDARD.decode(packed.base64).ok()?;
    let (numbers, []) = bytes.as_chunks() else { return None };
    let repeats = packed.repeats.unwrap_or_else(|| vec![1; numbers.len()]);
    let len = repeats.iter().try_fold(0_usize, |sum, &count| sum.checked_add(count))?;
    let numbers = numbers.iter().map(|&bytes| f64::from_le_bytes(bytes));
    let fits = len <= most && repeats.len() == numbers.len() && numbers.clone().all(f64::is_finite);
    fits.then(|| {
        numbers
            .zip(repeats)
            .flat_map(|(number, count)| std::iter::repeat_n(number, count))
            .collect()
    })
}

/// Like [`unpack_up_to`], for exactly `len` numbers.
pub fn unpack(packed: PackedV4, len: usize) -> Option<Vec<f64>> {
    unpack_up_to(packed, len).filter(|numbers| numbers.len() == len)
}
