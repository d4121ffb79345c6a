//! Seeded randomness that stays the same across versions of `rand`.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::kernel::prefetch;

/// The seed of everything that the user has not seeded.
pub(crate) const DEFAULT_SEED: u64 = 0;

/// 2⁶⁴ divided by the golden ratio. Its multiples are spread evenly over all 64-bit numbers.
pub(crate) const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads every input bit over the output (the SplitMix64 finaliser).
#[inline(always)]
pub(crate) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The output of SplitMix64 at any `position` (Steele, Lea and Flood, 2014). It needs no state, so
/// threads can draw in any order.
#[inline(always)]
pub(crate) fn random_at(position: u64) -> u64 {
    mix(position.wrapping_mul(GOLDEN_GAMMA))
}

/// An independent generator for each `stream` of a `seed`.
pub(crate) fn generator(seed: u64, stream: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(mix(mix(seed).wrapping_add(stream)))
}

/// A number in `0..bound`. The bias, `bound / 2⁶⁴`, is too small to observe.
#[inline]
pub(crate) fn below(rng: &mut Xoshiro256PlusPlus, bound: usize) -> usize {
    ((u128::from(rng.next_u64()) * bound as u128) >> 64) as usize
}

/// Fisher–Yates, written out because `rand` does not keep its own shuffle stable.
pub(crate) fn shuffle(items: &mut [usize], rng: &mut Xoshiro256PlusPlus) {
    // The swap partners of a whole block are drawn first, so that their reads from memory overlap.
    const BLOCK: usize = 64;
    let mut partners = [0; BLOCK];
    for first in (1..items.len()).step_by(BLOCK) {
        let block = first..items.len().min(first + BLOCK);
        for (partner, last) in partners.iter_mut().zip(block.clone()) {
            *partner = below(rng, last + 1);
            prefetch(items, *partner);
        }
        partners.iter().zip(block).for_each(|(&partner, last)| items.swap(last, partner));
    }
}
