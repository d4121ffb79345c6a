//! What can stand for one example.

use nalgebra::{Dim, Matrix, Storage};

use super::row::Row;
use crate::error::{Result, same_count};
use crate::kernel::{self, Real};
use crate::numeric::scratch;
use crate::portable::*;

/// One example's features: a [`Row`], a slice, an array, a `Vec`, or any nalgebra row or column.
///
/// ```
/// use talweg::nalgebra::{self, Vector2, dmatrix};
/// use talweg::prelude::*;
///
/// let model = LinearModel::from_coefficients(&[1.0, 10.0], 0.0)?;
/// let x = dmatrix![1.0, 2.0; 3.0, 4.0];
/// assert_eq!(model.predict_one(x.row(0))?, 21.0);
/// assert_eq!(model.predict_one(x.column(0))?, 31.0);
/// assert_eq!(model.predict_one(Vector2::new(5.0, 6.0))?, 65.0);
/// # Ok::<(), talweg::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as one example of `{T}` features",
    note = "pass a slice, an array, a `Row`, or a nalgebra vector with the model's precision"
)]
pub trait AsRow<T: Real> {
    /// Calls `work` with the features. Values that are not contiguous are first copied to reused
    /// memory.
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R>;
}

impl<T: Real> AsRow<T> for Row<'_, T> {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        work(*self)
    }
}

impl<T: Real> AsRow<T> for [T] {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        work(Row::dense(self))
    }
}

impl<T: Real, const N: usize> AsRow<T> for [T; N] {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        work(Row::dense(self))
    }
}

impl<T: Real> AsRow<T> for Vec<T> {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        work(Row::dense(self))
    }
}

impl<T: Real, A: AsRow<T> + ?Sized> AsRow<T> for &A {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        (**self).with_row(work)
    }
}

impl<T: Real, N: Dim, M: Dim, S: Storage<T, N, M>> AsRow<T> for Matrix<T, N, M, S> {
    #[inline(always)]
    fn with_row<R>(&self, work: impl FnOnce(Row<T>) -> Result<R>) -> Result<R> {
        same_count("rows in one example", 1, self.nrows().min(self.ncols()).max(1))?;
        if let Some(values) = kernel::memory_of(self) {
            return work(Row::dense(values));
        }
        scratch::with(|values: &mut Vec<T>| {
            values.clear();
            // nalgebra's iterator reads out of bounds if a stride is 0.
            values.extend((0..self.len()).map(|at| self[at]));
            work(Row::dense(values))
        })
    }
}
