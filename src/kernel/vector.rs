//! Kernels on one or two vectors.

use pulp::{Simd, WithSimd};

use super::lanes::load_wide;
use super::{LEAST_DISPATCHED, Real, dispatch, vectorized, vectorized_if_long};
use crate::portable::*;

/// `a · b` over the shorter of the two, in `f64`.
#[inline(always)]
pub fn dot<A: Real, B: Real>(a: &[A], b: &[B]) -> f64 {
    if a.len() < LEAST_DISPATCHED {
        return a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a.widen() * b.widen());
    }
    long_dot(a, b)
}

#[inline(never)]
fn long_dot<A: Real, B: Real>(a: &[A], b: &[B]) -> f64 {
    dispatch(Dot(a, b))
}

pub struct Dot<'a, A, B>(pub &'a [A], pub &'a [B]);

impl<A: Real, B: Real> WithSimd for Dot<'_, A, B> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self(a, b) = self;
        let len = a.len().min(b.len());
        let lanes = S::F64_LANES;
        let mut sums = [simd.splat_f64s(0.0); 4];
        let mut at = 0;
        while at + 4 * lanes <= len {
            for sum in &mut sums {
                // SAFETY: the loop's condition leaves four vectors in both slices.
                let (a, b) = unsafe { (load_wide::<S, A>(a, at), load_wide::<S, B>(b, at)) };
                *sum = simd.mul_add_e_f64s(a, b, *sum);
                at += lanes;
            }
        }
        let mut sum =
            simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
        while at + lanes <= len {
            // SAFETY: the loop's condition leaves a vector in both slices.
            let (a, b) = unsafe { (load_wide::<S, A>(a, at), load_wide::<S, B>(b, at)) };
            sum = simd.mul_add_e_f64s(a, b, sum);
            at += lanes;
        }
        (at..len).fold(simd.reduce_sum_f64s(sum), |sum, j| sum + a[j].widen() * b[j].widen())
    }
}

/// `y += factor · x` over the shorter of the two.
#[inline(always)]
pub fn add_scaled<X: Real, Y: Real>(y: &mut [Y], factor: f64, x: &[X]) {
    // One group is as quickly done without a dispatch.
    vectorized_if_long(
        y.len().saturating_sub(1),
        #[inline(always)]
        move || {
            for (y, x) in y.iter_mut().zip(x) {
                *y = Y::narrow(y.widen() + factor * x.widen());
            }
        },
    );
}

/// The number of independent accumulators in a sum, which fill several vector registers.
const SUM_WAYS: usize = 32;

/// The sum of `term` over `values`. It keeps many partial sums, so that the loop vectorises.
#[inline(always)]
pub fn sum<T: Real>(values: &[T], term: impl Fn(T) -> T) -> T {
    const WAYS: usize = SUM_WAYS;
    if values.len() < WAYS {
        return values.iter().map(|&value| term(value)).sum();
    }
    vectorized(
        #[inline(always)]
        move || {
            // Memory is read fastest as several distant streams.
            let (groups, _) = values.as_chunks::<{ WAYS / 4 }>();
            let run = groups.len() / 4;
            let runs = [0, 1, 2, 3].map(|k| &groups[k * run..][..run]);
            let rest = &values[run * WAYS..];
            let mut sums = [T::zero(); WAYS];
            for at in 0..run {
                for k in 0..4 {
                    for lane in 0..WAYS / 4 {
                        sums[k * WAYS / 4 + lane] += term(runs[k][at][lane]);
                    }
                }
            }
            for half in [16, 8, 4, 2, 1] {
                for way in 0..half {
                    sums[way] += sums[way + half];
                }
            }
            sums[0] + rest.iter().map(|&value| term(value)).sum()
        },
    )
}

/// Zero if all `values` are finite, and NaN otherwise. Zero times a number is zero unless the number is
/// not finite, and this test has no branch.
#[inline(always)]
pub fn zero_if_finite<T: Real>(values: &[T]) -> T {
    #[inline(never)]
    fn with_vectors<T: Real>(values: &[T]) -> T {
        sum(values, |value| value * T::zero())
    }
    if values.len() < SUM_WAYS {
        values.iter().map(|&value| value * T::zero()).sum()
    } else {
        with_vectors(values)
    }
}

pub fn all_finite<T: Real>(values: &[T]) -> bool {
    zero_if_finite(values) == T::zero()
}

/// The position of the first NaN or infinity.
pub fn first_non_finite<T: Real>(values: &[T]) -> Option<usize> {
    if all_finite(values) {
        return None;
    }
    values.iter().position(|value| !value.is_finite())
}

/// `Σᵢ weights[i] · values[i]²`.
pub fn weighted_squares<T: Real>(values: &[T], weights: &[f64]) -> f64 {
    /// The number of independent accumulators, which fill several vector registers.
    const WAYS: usize = 16;
    let term = |(x, weight): (&T, &f64)| weight * x.widen() * x.widen();
    let (groups, rest) = values.as_chunks::<WAYS>();
    let (shares, other) = weights.as_chunks::<WAYS>();
    let sums = vectorized(
        #[inline(always)]
        || {
            let mut sums = [0.0; WAYS];
            for (group, shares) in groups.iter().zip(shares) {
                for lane in 0..WAYS {
                    sums[lane] += term((&group[lane], &shares[lane]));
                }
            }
            sums
        },
    );
    sums.into_iter().chain(rest.iter().zip(other).map(term)).sum()
}

/// The largest size of any value, or infinity if one is not finite.
pub fn largest<T: Real>(values: &[T]) -> f64 {
    /// The number of independent accumulators, which fill several vector registers.
    const WAYS: usize = 16;
    // Without the sign bit, floats compare as their bits do, and NaN lies above infinity. The upper
    // 32 bits are enough for a bound.
    let size = |value: &T| ((value.widen().to_bits() >> 32) as u32) & (u32::MAX >> 1);
    let (groups, _) = values.as_chunks::<WAYS>();
    let run = groups.len() / 4;
    let most = vectorized(
        #[inline(always)]
        || {
            let runs = [0, 1, 2, 3].map(|k| &groups[k * run..][..run]);
            let mut most = [0; WAYS];
            for at in 0..run {
                for k in 0..4 {
                    for lane in 0..WAYS {
                        most[lane] = most[lane].max(size(&runs[k][at][lane]));
                    }
                }
            }
            most
        },
    );
    let most = values[4 * run * WAYS..].iter().map(size).chain(most).max().unwrap_or(0);
    let bits = u64::from(most) << 32 | u64::from(u32::MAX);
    f64::from_bits(bits.min(f64::INFINITY.to_bits()))
}

/// The `N` values from `at` on. Near the end they are copied to `spare`, whose rest stays as it is.
#[inline(always)]
pub fn group_at<'a, T: Real, const N: usize>(
    values: &'a [T],
    at: usize,
    spare: &'a mut [T; N],
) -> &'a [T; N] {
    values[at..].first_chunk().unwrap_or_else(|| {
        spare[..values.len() - at].copy_from_slice(&values[at..]);
        spare
    })
}

/// The sum of eight numbers, by halves, as vector instructions add them.
#[inline(always)]
pub fn total([a, b, c, d, e, f, g, h]: [f64; 8]) -> f64 {
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// The Euclidean norm, even where the sum of the squares would overflow or vanish.
pub fn norm(values: &[f64]) -> f64 {
    match dot(values, values) {
        squares if squares.is_normal() => squares.sqrt(),
        _ => {
            values.iter().filter(|&&value| value != 0.0).fold(0.0, |norm, &value| norm.hypot(value))
        }
    }
}
