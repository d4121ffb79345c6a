//! `XW` and `XᵀC` for several outputs. `W` and `C` are row-major, so that a vector spans outputs
//! and each feature is read once for all of them.

use pulp::{Simd, WithSimd};

use super::lanes::{load, load_over, store, unpack};
use super::matrix::{Matrix, Rows};
use super::{Real, dispatch};

/// Vectors of outputs that are summed at once, which hides the latency of a multiply-add.
const TILE: usize = 4;

/// Which product to add to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// `X·table`.
    Forward,
    /// `Xᵀ·table`.
    Backward,
    /// The same, with each entry of `X` squared.
    BackwardSquared,
}

pub struct Multiply<'a, T> {
    pub product: Product,
    pub matrix: Matrix<'a, T>,
    pub rows: Rows<'a>,
    /// The length of a row of `table` and of `result`.
    pub outputs: usize,
    pub table: &'a [f64],
    pub result: &'a mut [f64],
}

impl<T: Real> Multiply<'_, T> {
    pub fn run(self) {
        dispatch(self);
    }

    /// Handles up to `N` vectors of outputs from `first` on.
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(&mut self, simd: S, first: usize) {
        let Self { product, matrix, rows, outputs, .. } = *self;
        let table = &self.table[first..];
        let count = (outputs - first).min(N * S::F64_LANES);
        let squared = product == Product::BackwardSquared;
        let power = |x: T| if squared { x.widen() * x.widen() } else { x.widen() };
        match (matrix, product) {
            (Matrix::Dense { values, width }, Product::Forward) => {
                for i in 0..rows.len() {
                    let row = values[rows.get(i) * width..][..width].iter().enumerate();
                    let sum = &mut self.result[i * outputs + first..][..count];
                    gather::<S, N>(simd, row.map(|(j, x)| (j * outputs, x.widen())), table, sum);
                }
            }
            (Matrix::Dense { values, width }, _) => {
                for j in 0..width {
                    let entry = |i| (i * outputs, power(values[rows.get(i) * width + j]));
                    let sum = &mut self.result[j * outputs + first..][..count];
                    gather::<S, N>(simd, (0..rows.len()).map(entry), table, sum);
                }
            }
            (Matrix::Sparse { row_starts, indices, values }, _) => {
                for i in 0..rows.len() {
                    let span = row_starts[rows.get(i)]..row_starts[rows.get(i) + 1];
                    let row = indices[span.clone()].iter().zip(&values[span]);
                    let row = row.map(|(&j, &x)| (j * outputs, power(x)));
                    if product == Product::Forward {
                        let sum = &mut self.result[i * outputs + first..][..count];
                        gather::<S, N>(simd, row, table, sum);
                    } else {
                        let factors = &table[i * outputs..][..count];
                        scatter::<S, N>(simd, row, factors, &mut self.result[first..]);
                    }
                }
            }
            (Matrix::Columns { .. }, _) => unreachable!("several outputs are given rows"),
        }
    }
}

impl<T: Real> WithSimd for Multiply<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for first in (0..self.outputs).step_by(TILE * S::F64_LANES) {
            match (self.outputs - first).div_ceil(S::F64_LANES) {
                1 => self.tile::<S, 1>(simd, first),
                2 => self.tile::<S, 2>(simd, first),
                3 => self.tile::<S, 3>(simd, first),
                _ => self.tile::<S, TILE>(simd, first),
            }
        }
    }
}

/// `sum += x · table[at..]` for each `(at, x)`.
#[inline(always)]
fn gather<S: Simd, const N: usize>(
    simd: S,
    entries: impl Iterator<Item = (usize, f64)>,
    table: &[f64],
    sum: &mut [f64],
) {
    let mut totals = [simd.splat_f64s(0.0); N];
    for (at, x) in entries {
        for v in 0..N {
            let part = load_over::<S, f64>(table, at + v * S::F64_LANES);
            totals[v] = simd.mul_add_e_f64s(simd.splat_f64s(x), part, totals[v]);
        }
    }
    for (sum, total) in sum.chunks_mut(S::F64_LANES).zip(totals) {
        if sum.len() == S::F64_LANES {
            // SAFETY: the slice is one vector long.
            unsafe { store::<S, f64>(sum, 0, simd.add_f64s(load::<S, f64>(sum, 0), total)) };
        } else {
            sum.iter_mut().zip(unpack::<S, f64>(total)).for_each(|(sum, term)| *sum += term);
        }
    }
}

/// `sum[at..] += x · factors` for each `(at, x)`. The lanes past `factors` add zero.
#[inline(always)]
fn scatter<S: Simd, const N: usize>(
    simd: S,
    entries: impl Iterator<Item = (usize, f64)>,
    factors: &[f64],
    sum: &mut [f64],
) {
    let mut parts = [simd.splat_f64s(0.0); N];
    for v in 0..N {
        parts[v] = load_over::<S, f64>(factors, v * S::F64_LANES);
    }
    for (at, x) in entries {
        let Some(run) = sum.get_mut(at..at + N * S::F64_LANES) else {
            sum[at..].iter_mut().zip(factors).for_each(|(sum, factor)| *sum += x * factor);
            continue;
        };
        for v in 0..N {
            // SAFETY: `run` is `N` vectors long.
            unsafe {
                let old = load::<S, f64>(run, v * S::F64_LANES);
                let new = simd.mul_add_e_f64s(simd.splat_f64s(x), parts[v], old);
                store::<S, f64>(run, v * S::F64_LANES, new);
            }
        }
    }
}
