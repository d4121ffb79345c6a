//! One set of names for pulp's `f32` and `f64` vectors.

use pulp::Simd;

/// Code outside the crate cannot name this trait, and so cannot implement `Real`.
pub trait Lanes: Copy + Default + 'static {
    type Vector<S: Simd>: Copy;
    const NAME: &'static str;

    fn broadcast<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn fused<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        addend: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> f64;
    /// The same memory, if `Self` is `f64`.
    fn as_doubles(values: &[Self]) -> Option<&[f64]>;
    /// Passes `value` to whichever function takes this precision.
    fn either<J: ByPrecision, R>(
        value: J::Of<Self>,
        single: impl FnOnce(J::Of<f32>) -> R,
        double: impl FnOnce(J::Of<f64>) -> R,
    ) -> R;
}

/// A type with a version for each precision, for places that cannot be generic.
pub trait ByPrecision {
    type Of<T: 'static>;
}

macro_rules! lanes {
    ($t:ty, $vector:ident, $splat:ident, $fused:ident, $times:ident, $plus:ident, $sum:ident, $cast:expr, $pick:tt) => {
        impl Lanes for $t {
            type Vector<S: Simd> = S::$vector;
            const NAME: &'static str = stringify!($t);

            #[inline(always)]
            fn broadcast<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fused(a, b, c)
            }
            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$times(a, b)
            }
            #[inline(always)]
            fn plus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$plus(a, b)
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> f64 {
                simd.$sum(vector).into()
            }
            #[inline(always)]
            fn as_doubles(values: &[Self]) -> Option<&[f64]> {
                $cast(values)
            }
            fn either<J: ByPrecision, R>(
                value: J::Of<Self>,
                single: impl FnOnce(J::Of<f32>) -> R,
                double: impl FnOnce(J::Of<f64>) -> R,
            ) -> R {
                ((single, double).$pick)(value)
            }
        }
    };
}

lanes!(f32, f32s, splat_f32s, mul_add_e_f32s, mul_f32s, add_f32s, reduce_sum_f32s, |_| None, 0);
lanes!(f64, f64s, splat_f64s, mul_add_e_f64s, mul_f64s, add_f64s, reduce_sum_f64s, Some, 1);

/// The most numbers that any vector holds.
pub const MAX_LANES: usize = 16;

/// How many `T` one vector holds.
#[inline(always)]
pub const fn lanes<S: Simd, T: Lanes>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// How many of `width` numbers come before the last vector, which may be partial.
#[inline(always)]
pub fn before_tail(width: usize, lanes: usize) -> usize {
    width.saturating_sub(1) / lanes * lanes
}

/// Loads a vector from `values[at..]`. A bounds check here would double the inner loops' length.
///
/// # Safety
/// `at + lanes::<S, T>()` must not exceed `values.len()`.
#[inline(always)]
pub unsafe fn load<S: Simd, T: Lanes>(values: &[T], at: usize) -> T::Vector<S> {
    debug_assert!(at + lanes::<S, T>() <= values.len());
    // SAFETY: in bounds by the contract, and a vector is plain data made of `T`s.
    unsafe { values.as_ptr().add(at).cast::<T::Vector<S>>().read_unaligned() }
}

/// Stores a vector to `values[at..]`.
///
/// # Safety
/// As for [`load`].
#[inline(always)]
pub unsafe fn store<S: Simd, T: Lanes>(values: &mut [T], at: usize, vector: T::Vector<S>) {
    debug_assert!(at + lanes::<S, T>() <= values.len());
    // SAFETY: in bounds by the contract, and a vector is plain data made of `T`s.
    unsafe { values.as_mut_ptr().add(at).cast::<T::Vector<S>>().write_unaligned(vector) }
}

/// Loads `values[at..]` as a vector of `f64`, converting if need be.
///
/// # Safety
/// `at + S::F64_LANES` must not exceed `values.len()`.
#[inline(always)]
pub unsafe fn load_wide<S: Simd, T: Lanes + Into<f64>>(values: &[T], at: usize) -> S::f64s {
    debug_assert!(at + S::F64_LANES <= values.len());
    if let Some(doubles) = T::as_doubles(values) {
        // SAFETY: the same contract.
        return unsafe { load::<S, f64>(doubles, at) };
    }
    let mut wide = [0.0; 8];
    for (lane, wide) in wide[..S::F64_LANES].iter_mut().enumerate() {
        // SAFETY: in bounds by the contract.
        *wide = unsafe { *values.get_unchecked(at + lane) }.into();
    }
    // SAFETY: slicing `wide` above has checked that it holds a whole vector.
    unsafe { load::<S, f64>(&wide, 0) }
}

/// The vector that starts at `values[at]`, with zeros for whatever lies past the slice.
///
/// This loads the end of a row together with the start of the next. The caller multiplies the extra
/// lanes by zero. That is exact because features are finite, and it is much faster than pulp's
/// partial loads.
#[inline(always)]
pub fn load_over<S: Simd, T: Lanes>(values: &[T], at: usize) -> T::Vector<S> {
    match values.get(at..at + lanes::<S, T>()) {
        // SAFETY: the slice is one vector long.
        Some(whole) => unsafe { load::<S, T>(whole, 0) },
        // SAFETY: no vector is longer than the array.
        None => unsafe { load::<S, T>(&last(values, at), 0) },
    }
}

/// Like [`load_over`], as a vector of `f64`.
#[inline(always)]
pub fn load_wide_over<S: Simd, T: Lanes + Into<f64>>(values: &[T], at: usize) -> S::f64s {
    match values.get(at..at + S::F64_LANES) {
        // SAFETY: the slice is one vector long.
        Some(whole) => unsafe { load_wide::<S, T>(whole, 0) },
        // SAFETY: no vector is longer than the array.
        None => unsafe { load_wide::<S, T>(&last(values, at), 0) },
    }
}

#[cold]
#[inline(never)]
fn last<T: Lanes>(values: &[T], at: usize) -> [T; MAX_LANES] {
    core::array::from_fn(|lane| values.get(at + lane).copied().unwrap_or_default())
}

/// The numbers in a vector, padded with zeros.
#[inline(always)]
pub fn unpack<S: Simd, T: Lanes>(vector: T::Vector<S>) -> [T; MAX_LANES] {
    let mut values = [T::default(); MAX_LANES];
    // SAFETY: no vector is longer than the array.
    unsafe { store::<S, T>(&mut values, 0, vector) };
    values
}
