//! The two halves of a gradient over a block of rows: `Xw` and `Xᵀc`. Both sum in `f64`.

use pulp::{Simd, WithSimd};

use super::lanes::{load, load_wide, load_wide_part, store};
use super::matrix::{Matrix, Rows, group, lookahead, upcoming};
use super::memory::prefetch;
use super::{Real, dispatch};

/// Rows per trip. They share each load of the weights or of the gradient.
const GROUP: usize = 4;

/// Sets `out[i * stride]` to `rows[i] · weights + bias`.
pub fn dot_rows<T: Real, W: Real>(
    matrix: Matrix<T>,
    rows: Rows,
    weights: &[W],
    bias: f64,
    out: &mut [f64],
    stride: usize,
) {
    match matrix {
        Matrix::Dense { values, width } => {
            dispatch(DotRows { values, rows, weights: &weights[..width], bias, out, stride });
        }
        Matrix::Sparse { offsets, indices, values } => {
            for i in 0..rows.len() {
                let span = offsets[rows.get(i)]..offsets[rows.get(i) + 1];
                let entries = indices[span.clone()].iter().zip(&values[span]);
                let dot: f64 = entries.map(|(&j, x)| x.widen() * weights[j].widen()).sum();
                out[i * stride] = dot + bias;
            }
        }
    }
}

/// Adds `factors[i * stride] · rows[i]` to `sum`, for each `i`.
pub fn add_rows<T: Real>(
    matrix: Matrix<T>,
    rows: Rows,
    factors: &[f64],
    stride: usize,
    sum: &mut [f64],
) {
    match matrix {
        Matrix::Dense { values, width } => {
            dispatch(AddRows { values, rows, factors, stride, sum: &mut sum[..width] });
        }
        Matrix::Sparse { offsets, indices, values } => {
            for i in (0..rows.len()).filter(|i| factors[i * stride] != 0.0) {
                let span = offsets[rows.get(i)]..offsets[rows.get(i) + 1];
                let factor = factors[i * stride];
                for (&j, x) in indices[span.clone()].iter().zip(&values[span]) {
                    sum[j] += factor * x.widen();
                }
            }
        }
    }
}

pub struct DotRows<'a, T, W> {
    pub values: &'a [T],
    pub rows: Rows<'a>,
    pub weights: &'a [W],
    pub bias: f64,
    pub out: &'a mut [f64],
    pub stride: usize,
}

impl<T: Real, W: Real> DotRows<'_, T, W> {
    #[inline(always)]
    fn trip<S: Simd, const N: usize>(&mut self, simd: S, position: usize, ahead: usize) {
        let width = self.weights.len();
        let whole = width - width % S::F64_LANES;
        let x: [_; N] = group(self.values, width, self.rows, position);
        let next: [_; N] = upcoming(width, self.rows, position + ahead);
        let mut sums = [simd.splat_f64s(0.0); N];
        let mut at = 0;
        while at < whole {
            // SAFETY: the weights and each row hold `width` numbers, and `whole` is at most that.
            let w = unsafe { load_wide::<S, W>(self.weights, at) };
            for i in 0..N {
                prefetch(self.values, next[i] + at);
                // SAFETY: as above.
                sums[i] = simd.mul_add_e_f64s(unsafe { load_wide::<S, T>(x[i], at) }, w, sums[i]);
            }
            at += S::F64_LANES;
        }
        let w = load_wide_part(simd, &self.weights[whole..]);
        for i in 0..N {
            prefetch(self.values, next[i] + whole);
            let sum = simd.mul_add_e_f64s(load_wide_part(simd, &x[i][whole..]), w, sums[i]);
            self.out[(position + i) * self.stride] = simd.reduce_sum_f64s(sum) + self.bias;
        }
    }
}

impl<T: Real, W: Real> WithSimd for DotRows<'_, T, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (len, ahead) = (self.rows.len(), lookahead::<T>(self.weights.len()));
        for trip in 0..len / GROUP {
            self.trip::<S, GROUP>(simd, trip * GROUP, ahead);
        }
        for position in len - len % GROUP..len {
            self.trip::<S, 1>(simd, position, ahead);
        }
    }
}

pub struct AddRows<'a, T> {
    pub values: &'a [T],
    pub rows: Rows<'a>,
    pub factors: &'a [f64],
    pub stride: usize,
    pub sum: &'a mut [f64],
}

impl<T: Real> AddRows<'_, T> {
    /// The last, partial vector of the sum stays in `tail`: reloading a masked store is slow.
    #[inline(always)]
    fn trip<S: Simd, const N: usize>(&mut self, simd: S, position: usize, tail: &mut S::f64s) {
        let width = self.sum.len();
        let whole = width - width % S::F64_LANES;
        let x: [_; N] = group(self.values, width, self.rows, position);
        let mut factors = [simd.splat_f64s(0.0); N];
        let mut part = simd.splat_f64s(0.0);
        for i in 0..N {
            factors[i] = simd.splat_f64s(self.factors[(position + i) * self.stride]);
            part = simd.mul_add_e_f64s(load_wide_part(simd, &x[i][whole..]), factors[i], part);
        }
        *tail = simd.add_f64s(*tail, part);
        let mut at = 0;
        while at < whole {
            // SAFETY: the sum and each row hold `width` numbers, and `whole` is at most that.
            unsafe {
                let mut part = simd.mul_f64s(load_wide::<S, T>(x[0], at), factors[0]);
                for i in 1..N {
                    part = simd.mul_add_e_f64s(load_wide::<S, T>(x[i], at), factors[i], part);
                }
                store::<S, f64>(self.sum, at, simd.add_f64s(load::<S, f64>(self.sum, at), part));
            }
            at += S::F64_LANES;
        }
    }
}

impl<T: Real> WithSimd for AddRows<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (len, whole) = (self.rows.len(), self.sum.len() - self.sum.len() % S::F64_LANES);
        let mut tail = simd.partial_load_f64s(&self.sum[whole..]);
        for trip in 0..len / GROUP {
            self.trip::<S, GROUP>(simd, trip * GROUP, &mut tail);
        }
        for position in len - len % GROUP..len {
            self.trip::<S, 1>(simd, position, &mut tail);
        }
        simd.partial_store_f64s(&mut self.sum[whole..], tail);
    }
}
