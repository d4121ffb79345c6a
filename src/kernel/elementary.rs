//! Elementary functions with no branch and no table, so that a loop over them becomes vector
//! instructions.

use core::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// `ln 2` as the sum of two numbers. The first has so few digits that its multiples are exact.
const LN_2_PARTS: [f64; 2] = [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_8e-10];
/// Adding 1.5·2⁵² rounds a number to a whole one, which then stands in the lowest bits of the sum.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// The bits of an `f64` below its exponent, and the bias of that exponent.
const FRACTION_BITS: u32 = 52;
const EXPONENT_BIAS: u64 = 1023;

/// `eˣ`, within two units of the last place.
///
/// It writes `x` as `k·ln 2 + r` with a small `r`, and sums the Taylor series of `eʳ`.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// Past this size, the result is zero or infinite.
    const SATURATED: f64 = 750.0;
    /// `1/n!` from `n = 2` on. The next term is below rounding.
    const SERIES: [f64; 12] = {
        let mut terms = [0.5; 12];
        let mut at = 1;
        while at < terms.len() {
            terms[at] = terms[at - 1] / (at + 2) as f64;
            at += 1;
        }
        terms
    };
    let x = x.clamp(-SATURATED, SATURATED);
    let k = (x * LOG2_E + ROUNDER) - ROUNDER;
    let r = (x - k * LN_2_PARTS[0]) - k * LN_2_PARTS[1];
    let near_one = 1.0 + (r + r * r * polynomial(SERIES, r));
    // `2ᵏ` may be out of range where the result is not, so it is applied in two halves.
    let half = (0.5 * k + ROUNDER) - ROUNDER;
    near_one * power_of_two(half) * power_of_two(k - half)
}

/// `ln(1 + x)`, within three units of the last place.
///
/// It writes `1 + x` as `2ᵏ·m` with `m` near 1, and sums the series of `ln m = 2·atanh(s)`, where
/// `s = (m − 1) / (m + 1)`.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    /// `2/n` for odd `n` from 3 on. The next term is below rounding.
    const SERIES: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut at = 0;
        while at < terms.len() {
            terms[at] = 2.0 / (2 * at + 3) as f64;
            at += 1;
        }
        terms
    };
    /// No digits are lost above 2⁵⁴, so any limit past that keeps a power of two in range.
    const MAX_POWER: f64 = 1000.0;
    let sum = 1.0 + x;
    // This carries into the exponent if the fraction is above √2.
    let carried = sum.to_bits().wrapping_add(1.0_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let k = f64::from_bits(ROUNDER.to_bits() + (carried >> FRACTION_BITS))
        - (ROUNDER + EXPONENT_BIAS as f64);
    let m = f64::from_bits((carried & ((1 << FRACTION_BITS) - 1)) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    // The digits of `x` that the sum has lost count by the logarithm's derivative, `1 / (2ᵏ·m)`. They are
    // so few that a rough `1/m` is enough.
    let lost = (x - (sum - 1.0)) * power_of_two(-k.min(MAX_POWER)) * (1.0 - 2.0 * s * (1.0 - s));
    let small_terms = s * (s * s) * polynomial(SERIES, s * s) + (lost + k * LN_2_PARTS[1]);
    let logarithm = k * LN_2_PARTS[0] + (2.0 * s + small_terms);

    let at_edge = if sum == 0.0 { f64::NEG_INFINITY } else { x };
    let irregular = if sum < 0.0 { f64::NAN } else { at_edge };
    if (sum > 0.0) & (sum < f64::INFINITY) { logarithm } else { irregular }
}

/// `2ᵏ` for a whole number `k` whose power is a normal number.
#[inline(always)]
fn power_of_two(k: f64) -> f64 {
    f64::from_bits((k + ROUNDER).to_bits().wrapping_add(EXPONENT_BIAS) << FRACTION_BITS)
}

/// `Σ terms[n]·xⁿ` by Estrin's scheme, in which few operations wait for each other. It joins
/// neighbouring terms with `x`, then neighbouring pairs with `x²`, and so on.
#[inline(always)]
fn polynomial<const N: usize>(mut terms: [f64; N], mut x: f64) -> f64 {
    for level in 0..N.next_power_of_two().ilog2() {
        let distance = 1 << level;
        for at in 0..N {
            if at % (2 * distance) == 0 && at + distance < N {
                terms[at] += terms[at + distance] * x;
            }
        }
        x *= x;
    }
    terms[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_within(units: u64, found: f64, expected: f64, x: f64) {
        let is_close = found.to_bits().abs_diff(expected.to_bits()) <= units || found == expected;
        assert!(is_close || (found.is_nan() && expected.is_nan()), "at {x}: {found}, {expected}");
    }

    #[test]
    fn they_agree_with_the_standard_library_everywhere() {
        let edges = [0.0, 1.0, 709.78, 709.79, 745.1, 745.2, f64::MAX, f64::INFINITY, f64::NAN];
        let evenly = (0..100_000).map(|at| 0.007_51 * f64::from(at));
        let below_one = (0..100_000).map(|at| 1e-5 * f64::from(at));
        let by_size = (-32_000..30_800).map(|at| 10_f64.powf(0.01 * f64::from(at)));
        for size in edges.into_iter().chain(evenly).chain(below_one).chain(by_size) {
            for x in [size, -size] {
                assert_within(2, exp(x), x.exp(), x);
                assert_within(3, ln_1p(x), x.ln_1p(), x);
            }
        }
    }
}
