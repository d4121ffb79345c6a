//! Upper triangular factors that may lack some directions.
//!
//! nalgebra's Cholesky refuses a singular matrix, and raw data gives those all the time.

use nalgebra::{DMatrix, DMatrixView};

use crate::kernel::{self, PADDING, SubtractProduct};
use crate::portable::*;

/// Factoring and inverting work on this many rows at a time.
const PANEL: usize = PADDING;

/// A column counts as a duplicate if it differs from a linear combination of the others by less
/// than this fraction of the combination's terms. Writing numbers with 15 digits causes errors of
/// this size.
pub const RANK_TOLERANCE: f64 = 2e-15;

/// A square matrix whose rows are padded for the Gram kernel. Only the upper triangle counts.
///
/// In a factor `R` of `P = RᵀR`, a row of zeros marks a variable that was dropped because it
/// depends on the earlier ones. Solves leave that variable at zero.
#[derive(Clone, Debug, Default)]
pub struct Triangle {
    pub size: usize,
    pub stride: usize,
    pub values: Vec<f64>,
}

/// What elimination does with a variable, given what is left of its diagonal entry.
pub enum Pivot {
    Keep,
    Drop,
    /// Too little is left to be accurate. Use this diagonal entry instead, and eliminate nothing.
    Defer(f64),
}

impl Triangle {
    pub fn stride_for(size: usize) -> usize {
        if size <= PADDING / 2 { PADDING / 2 } else { size.next_multiple_of(PADDING) }
    }

    pub fn zeros(size: usize) -> Self {
        let stride = Self::stride_for(size);
        Self { size, stride, values: kernel::zeroed(stride * stride) }
    }

    pub fn of_symmetric(matrix: &DMatrix<f64>) -> Self {
        let mut triangle = Self::zeros(matrix.nrows());
        (0..triangle.size)
            .for_each(|i| triangle.row_mut(i).copy_from_slice(matrix.column(i).as_slice()));
        triangle
    }

    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.stride..][..self.size]
    }

    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.values[i * self.stride..][..self.size]
    }

    pub fn diagonal(&self, i: usize) -> f64 {
        self.row(i)[i]
    }

    /// Copies the upper triangle to the lower.
    pub fn mirror(&mut self) {
        for i in 0..self.size {
            (0..i)
                .for_each(|j| self.values[i * self.stride + j] = self.values[j * self.stride + i]);
        }
    }

    /// The rows and columns at `kept`.
    pub fn select(&self, kept: &[usize]) -> Self {
        let mut part = Self::zeros(kept.len());
        for (row, &i) in kept.iter().enumerate() {
            part.row_mut(row).iter_mut().zip(kept).for_each(|(out, &j)| *out = self.row(i)[j]);
        }
        part
    }

    /// Turns a symmetric matrix into its Cholesky factor. `judge` decides on each pivot. It gets
    /// the variable's number, its original diagonal entry, and what elimination has left of that
    /// entry.
    pub fn factor(mut self, mut judge: impl FnMut(usize, f64, f64) -> Pivot) -> Self {
        let size = self.size;
        let stride = self.stride;

        self.values[size * stride..].fill(0.0);
        for top in (0..size).step_by(PANEL) {
            let bottom = size.min(top + PANEL);
            let wholes: [f64; PANEL] =
                core::array::from_fn(|i| self.diagonal((top + i).min(size - 1)));
            // All earlier rows are eliminated from this panel at once.
            let (done, panel) = self.values.split_at_mut(top * stride);
            for left in (top..stride).step_by(PANEL).filter(|_| top > 0) {
                let out = &mut panel[left..];
                let sources = &done[left..];
                let factors = &done[top..];
                SubtractProduct { out, sources, stride, factors, steps: [1, stride], depth: top }
                    .run();
            }
            for k in top..bottom {
                let row = &mut self.values[k * stride..][..stride];
                let (scale, root) = match judge(k, wholes[k - top], row[k]) {
                    Pivot::Keep => (row[k].sqrt().recip(), row[k].sqrt()),
                    Pivot::Drop => (0.0, 0.0),
                    Pivot::Defer(left) => (0.0, left.sqrt()),
                };
                row[..k].fill(0.0);
                row[k..].iter_mut().for_each(|x| *x = if scale > 0.0 { *x * scale } else { 0.0 });
                row[k] = root;
                let (done, rest) = self.values.split_at_mut((k + 1) * stride);
                let source = &done[k * stride..][top..stride];
                for (i, row) in (k + 1..bottom).zip(rest.chunks_mut(stride)) {
                    kernel::add_scaled(&mut row[top..], -source[i - top], source);
                }
            }
        }
        self
    }

    /// Replaces `vector` by `R⁻ᵀ·vector`, using as many leading variables as it has.
    pub fn solve_transposed(&self, vector: &mut [f64]) {
        for i in 0..vector.len() {
            let row = self.row(i);
            let (head, rest) = vector.split_at_mut(i + 1);
            head[i] = if row[i] == 0.0 { 0.0 } else { head[i] / row[i] };
            kernel::add_scaled(rest, -head[i], &row[i + 1..]);
        }
    }

    /// Replaces `vector` by `R⁻¹·vector`, using as many leading variables as it has.
    pub fn solve(&self, vector: &mut [f64]) {
        for i in (0..vector.len()).rev() {
            let row = self.row(i);
            let left = vector[i] - kernel::dot(&row[i + 1..], &vector[i + 1..]);
            vector[i] = if row[i] == 0.0 { 0.0 } else { left / row[i] };
        }
    }

    /// The direction that raises variable `at` by 1, and moves the earlier ones to cancel as much of
    /// that as they can.
    pub fn null_direction(&self, at: usize) -> Vec<f64> {
        let mut direction = vec![0.0; self.size];
        (0..at).for_each(|before| direction[before] = -self.row(before)[at]);
        self.solve(&mut direction[..at]);
        direction[at] = 1.0;
        direction
    }

    /// Replaces `vector` by `(RᵀR)⁻¹·vector`.
    pub fn solve_both(&self, vector: &mut [f64]) {
        self.solve_transposed(vector);
        self.solve(vector);
    }

    /// `R⁻¹`, whose columns are directions of unit curvature.
    pub fn inverse(&self) -> Self {
        let mut inverse = Self::zeros(self.size);
        self.invert_into(&mut inverse);
        inverse
    }

    pub fn invert_into(&self, inverse: &mut Self) {
        let stride = self.stride;
        inverse.values.fill(0.0);
        for top in (0..self.size).step_by(PANEL).rev() {
            let bottom = stride.min(top + PANEL);
            // All later rows enter this panel at once. A later row is zero before its diagonal.
            let (above, later) = inverse.values.split_at_mut(bottom * stride);
            for left in (bottom..stride).step_by(PANEL) {
                let out = &mut above[top * stride + left..];
                let sources = &later[left..];
                let factors = &self.values[top * stride + bottom..];
                let depth = self.size.min(left + PANEL) - bottom;
                SubtractProduct { out, sources, stride, factors, steps: [stride, 1], depth }.run();
            }
            let bottom = bottom.min(self.size);
            for i in (top..bottom).rev() {
                let (above, below) = inverse.values.split_at_mut((i + 1) * stride);
                let row = &mut above[i * stride..][top..];
                row[i - top] = 1.0;
                for (k, later) in (i + 1..bottom).zip(below.chunks(stride)) {
                    kernel::add_scaled(row, -self.row(i)[k], &later[top..]);
                }
                let scale = if self.diagonal(i) == 0.0 { 0.0 } else { self.diagonal(i).recip() };
                row.iter_mut()
                    .for_each(|entry| *entry = if scale == 0.0 { 0.0 } else { *entry * scale });
            }
        }
    }

    /// `rows · self`, for row-major rows of this stride.
    pub fn times_from_left(&self, rows: &[f64]) -> Vec<f64> {
        let stride = self.stride;
        let transposed = DMatrixView::from_slice(&self.values, stride, stride);
        let product: DMatrix<f64> =
            transposed * DMatrixView::from_slice(rows, stride, rows.len() / stride);
        product.data.into()
    }

    /// Exchanges variables `i` and `i + 1`, and restores the triangle with a Givens rotation.
    pub fn swap_with_next(&mut self, i: usize) {
        (0..=i + 1).for_each(|row| self.row_mut(row).swap(i, i + 1));
        let (upper, lower) = self.values[i * self.stride..].split_at_mut(self.stride);
        let length = upper[i].hypot(lower[i]);
        let cos = upper[i] / length;
        let sin = lower[i] / length;
        for (a, b) in upper[i..self.size].iter_mut().zip(&mut lower[i..]) {
            (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
        }
        lower[i] = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_and_its_inverse_are_nalgebras_without_the_dropped_variable() {
        for size in [2, 15, 16, 17, 50] {
            let rows =
                DMatrix::from_fn(2 * size, size, |i, j| ((i * size + j).pow(2) as f64).sin());
            let matrix = rows.transpose() * rows;
            let triangle = Triangle::of_symmetric(&matrix);
            let dropped = size / 2;
            let factor =
                triangle.factor(|k, _, _| if k == dropped { Pivot::Drop } else { Pivot::Keep });

            let kept = Vec::from_iter((0..size).filter(|&k| k != dropped));
            let expected =
                matrix.select_rows(&kept).select_columns(&kept).cholesky().unwrap().l().transpose();
            for (found, expected) in
                [(factor.inverse(), expected.clone().try_inverse().unwrap()), (factor, expected)]
            {
                let found = found.select(&kept);
                let found = DMatrix::from_fn(size - 1, size - 1, |i, j| found.row(i)[j]);
                assert!((found - expected).amax() < 1e-12, "{size}");
            }
        }
    }
}
