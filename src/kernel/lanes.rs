//! One set of names for pulp's `f32` and `f64` vectors.

use pulp::Simd;

/// Unnameable outside the crate, which seals `Real`.
pub trait Lanes: Copy + Default {
    type Vector<S: Simd>: Copy;
    const NAME: &'static str;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn fused<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        addend: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> f64;
    /// Loads fewer numbers than a vector holds, padded with zeros.
    fn load_part<S: Simd>(simd: S, values: &[Self]) -> Self::Vector<S>;
    fn store_part<S: Simd>(simd: S, values: &mut [Self], vector: Self::Vector<S>);
    /// The same memory, if `Self` is `f64`.
    fn as_doubles(values: &[Self]) -> Option<&[f64]>;
}

macro_rules! lanes {
    ($t:ty, $vector:ident, $splat:ident, $fused:ident, $sum:ident, $load:ident, $store:ident,
     $as_doubles:expr) => {
        impl Lanes for $t {
            type Vector<S: Simd> = S::$vector;
            const NAME: &'static str = stringify!($t);

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fused(a, b, c)
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> f64 {
                simd.$sum(vector).into()
            }
            #[inline(always)]
            fn load_part<S: Simd>(simd: S, values: &[Self]) -> S::$vector {
                simd.$load(values)
            }
            #[inline(always)]
            fn store_part<S: Simd>(simd: S, values: &mut [Self], vector: S::$vector) {
                simd.$store(values, vector)
            }
            #[inline(always)]
            fn as_doubles(values: &[Self]) -> Option<&[f64]> {
                $as_doubles(values)
            }
        }
    };
}

lanes! { f32, f32s, splat_f32s, mul_add_e_f32s, reduce_sum_f32s, partial_load_f32s, partial_store_f32s, |_| None }
lanes! { f64, f64s, splat_f64s, mul_add_e_f64s, reduce_sum_f64s, partial_load_f64s, partial_store_f64s, Some }

/// How many `T` one vector holds.
#[inline(always)]
pub const fn lanes<S: Simd, T: Lanes>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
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

/// Loads fewer than `S::F64_LANES` numbers as a vector of `f64`, padded with zeros.
#[inline(always)]
pub fn load_wide_part<S: Simd, T: Lanes + Into<f64>>(simd: S, values: &[T]) -> S::f64s {
    let vector = T::load_part(simd, values);
    // SAFETY: a vector is made of `lanes` `T`s, which is at least `S::F64_LANES`.
    unsafe {
        let padded = std::slice::from_raw_parts((&raw const vector).cast::<T>(), lanes::<S, T>());
        load_wide::<S, T>(padded, 0)
    }
}
