//! The arithmetic that time is spent in, and the only place with SIMD or `unsafe`.
//!
//! Each kernel is a [`pulp::WithSimd`] value. It is compiled once per instruction set, and the
//! best one is chosen at run time. Only code that is inlined into a kernel gets those
//! instructions, hence the `#[inline(always)]` throughout.
#![allow(unsafe_code)]
// Indexed loops over a constant count unroll into registers; iterator chains do not always.
#![allow(clippy::needless_range_loop)]

mod block;
mod descend;
mod elementary;
mod gram;
mod lanes;
mod loan;
mod matrix;
mod memory;
mod outputs;
mod padded;
mod panel;
mod precompiled;
mod real;
mod square;
#[cfg(test)]
mod tests;
mod vector;

pub(crate) use block::{add_rows, dot_rows};
pub(crate) use descend::{StepTable, Steps};
pub use elementary::{exp, ln_1p};
pub(crate) use gram::{PADDING, add_gram, add_products};
pub(crate) use loan::{LentMap, Loan};
pub(crate) use matrix::{Matrix, Rows};
pub(crate) use memory::{memory_of, prefetch, prefetch_all, prefetch_span, reserve, zeroed};
pub(crate) use outputs::{Multiply, Product};
pub(crate) use padded::{
    add_padded_rows, centre_rows, dot_padded_rows, mean_squared_images, padded,
};
pub(crate) use panel::SubtractProduct;
pub(crate) use precompiled::precompiled;
pub use real::Real;
pub(crate) use square::{times_triangle, triangle_times_groups};
pub(crate) use vector::{
    add_scaled, all_finite, dot, first_non_finite, group_at, largest, norm, sum, total,
    weighted_squares, zero_if_finite,
};

/// The fewest numbers that repay choosing an instruction set.
const LEAST_DISPATCHED: usize = 8;

#[inline(always)]
fn dispatch<K: pulp::WithSimd>(kernel: K) -> K::Output {
    // Without `std`, pulp asks only the processor. That reports AVX even if the system has not enabled it.
    let is_unchecked =
        cfg!(all(not(feature = "std"), any(target_arch = "x86", target_arch = "x86_64")));
    if is_unchecked && !cfg!(target_feature = "avx512f") {
        #[cfg(all(target_feature = "avx2", target_feature = "fma"))]
        if let Some(simd) = pulp::x86::V3::try_new() {
            return pulp::Simd::vectorize(simd, kernel);
        }
        return kernel.with_simd(pulp::Scalar::new());
    }
    pulp::Arch::new().dispatch(kernel)
}

/// Runs a closure so that its plain loops use the widest vectors that this processor has.
///
/// Only inlined code gains. So mark the closure, and each function that its loops call, with
/// `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    dispatch(work)
}

/// Like [`vectorized`], for work on `len` numbers. A shorter loop is done before a dispatch would be.
#[inline(always)]
pub(crate) fn vectorized_if_long<R>(len: usize, work: impl FnOnce() -> R) -> R {
    if len < LEAST_DISPATCHED { work() } else { dispatch(work) }
}

/// Numbers per vector. Machines that differ in it add in different orders, and so round differently.
#[cfg(feature = "timely")]
pub(crate) fn vector_width() -> usize {
    struct Width;
    impl pulp::WithSimd for Width {
        type Output = usize;
        fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
            S::F64_LANES
        }
    }
    dispatch(Width)
}
