//! Features with their targets and weights.

use alloc::borrow::Cow;
use core::ops::Range;

use nalgebra::{DMatrix, DVector, Dim, Matrix, SVector, Storage};

use super::features::{Features, IntoFeatures};
use super::row::Row;
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::portable::*;

/// Examples in memory: features and targets, with optional sample weights and offsets, all checked.
///
/// A data set borrows its features, or takes over an owned matrix. The textbook optimizers read one
/// row at a time, so for them a column-major matrix such as a `DMatrix` is copied once. A linear
/// model's predictions need no copy, and neither does [`Auto`](crate::Auto) on large data.
///
/// ```
/// use talweg::Dataset;
/// use talweg::nalgebra::{self, dmatrix, dvector};
///
/// let x = dmatrix![1.0, 0.0; 2.0, 5.0; 0.0, 3.0];
/// let y = dvector![1.0, 7.0, 3.0];
/// let data = Dataset::new(&x, &y)?.with_weights(&[1.0, 1.0, 2.0])?;
/// assert_eq!((data.n_rows(), data.n_features()), (3, 2));
///
/// // The same features, borrowed from slices.
/// let dense = Dataset::from_rows(&[1.0, 0.0, 2.0, 5.0, 0.0, 3.0], 2, &y)?;
/// let sparse = Dataset::from_csr(&[0, 1, 3, 4], &[0, 0, 1, 1], &[1.0, 2.0, 5.0, 3.0], 2, &y)?;
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset<'a, T: Real = f64> {
    pub(crate) features: Features<'a, T>,
    /// The targets of each row in turn.
    pub(crate) targets: Cow<'a, [f64]>,
    pub(crate) n_targets: usize,
    pub(crate) weights: Option<Cow<'a, [f64]>>,
}

impl<'a, T: Real> Dataset<'a, T> {
    /// Pairs an n × d matrix, one example per row, with n targets. For a
    /// [`VectorLoss`](crate::VectorLoss) that takes k targets, `y` is an n × k matrix, or n arrays.
    ///
    /// # Errors
    /// If there are no rows, the counts differ, or a value is not finite.
    pub fn new(x: impl IntoFeatures<'a, T>, y: impl IntoTargets<'a>) -> Result<Self> {
        let n_targets = y.per_row();
        Self::pair(x.into_features()?, y.into_targets(), n_targets)
    }

    fn pair(features: Features<'a, T>, targets: Cow<'a, [f64]>, n_targets: usize) -> Result<Self> {
        let n_rows = targets.len() / n_targets.max(1);
        same_count("targets (one for each row of features)", features.n_rows(), n_rows)?;
        check_targets(&targets, n_targets)?;
        Ok(Self { features, targets, n_targets, weights: None })
    }

    /// Like [`new`](Self::new), from row-major values. With no features, a model fits only its
    /// intercept.
    pub fn from_rows(
        values: impl Into<Cow<'a, [T]>>,
        n_features: usize,
        y: impl IntoTargets<'a>,
    ) -> Result<Self> {
        let (n_targets, targets) = (y.per_row(), y.into_targets());
        let n_rows = targets.len() / n_targets.max(1);
        Self::pair(Features::dense(n_rows, n_features, values.into())?, targets, n_targets)
    }

    /// Like [`new`](Self::new), from the arrays that [`Features::from_csr`] describes.
    pub fn from_csr(
        row_starts: impl Into<Cow<'a, [usize]>>,
        indices: impl Into<Cow<'a, [usize]>>,
        values: impl Into<Cow<'a, [T]>>,
        n_features: usize,
        y: impl IntoTargets<'a>,
    ) -> Result<Self> {
        Self::new(Features::from_csr(row_starts, indices, values, n_features)?, y)
    }

    /// Gives each row a weight in the mean loss. Only the ratios between weights matter. A row of
    /// weight zero has no effect at all.
    ///
    /// # Errors
    /// If the count is wrong, a weight is negative or not finite, or their sum overflows.
    pub fn with_weights(self, weights: impl IntoTargets<'a>) -> Result<Self> {
        same_count("sample weights for each row", 1, weights.per_row())?;
        let weights = weights.into_targets();
        same_count("sample weights", self.n_rows(), weights.len())?;
        if let Some(row) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            return Err(Error::Weight { row, value: weights[row] });
        }
        error::non_negative("the sum of the sample weights", weights.iter().sum())?;
        Ok(Self { weights: Some(weights), ..self })
    }

    /// Gives each row an offset: a known number that is added to its prediction, in training and by
    /// [`predict`](crate::Model::predict). For counts, it is usually the logarithm of the exposure.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// // 3 claims in 2 years, and 9 claims in 4 years, make 2 claims a year.
    /// let log_years = [2.0_f64.ln(), 4.0_f64.ln()];
    /// let data = Dataset::<f64>::from_rows(&[], 0, &[3.0, 9.0])?.with_offsets(&log_years)?;
    /// let model = talweg::fit(&data, PoissonLoss)?;
    /// assert!((model.intercept().exp() - 2.0).abs() < 1e-9);
    /// assert!((model.predict(&data)?[1].exp() - 8.0).abs() < 1e-8);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the count is wrong, or an offset is not finite.
    pub fn with_offsets(self, offsets: impl IntoTargets<'a>) -> Result<Self> {
        same_count("offsets for each row", 1, offsets.per_row())?;
        Ok(Self { features: self.features.with_offsets(offsets.into_targets())?, ..self })
    }

    /// The number of examples.
    pub fn n_rows(&self) -> usize {
        self.features.n_rows()
    }

    /// The number of targets that each row has.
    pub fn n_targets(&self) -> usize {
        self.n_targets
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        self.features.n_features()
    }

    /// Each row's features in turn, with its offset.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_, T>> {
        self.features.rows()
    }

    /// The target of each row in turn, or its [several targets](Self::n_targets).
    pub fn targets(&self) -> &[f64] {
        &self.targets
    }

    /// The sample weights, if any were given.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// The offsets, if any were given.
    pub fn offsets(&self) -> Option<&[f64]> {
        self.features.offsets.as_deref()
    }

    /// All rows, borrowed.
    pub(crate) fn borrowed(&self) -> Dataset<'_, T> {
        let features = self.features.slice(0..self.n_rows());
        let targets = self.targets().into();
        let weights = self.weights().map(Cow::from);
        Dataset { features, targets, n_targets: self.n_targets, weights }
    }

    /// Borrows consecutive rows.
    ///
    /// # Errors
    /// If the range is empty or reaches past the last row.
    pub fn slice(&self, rows: Range<usize>) -> Result<Dataset<'_, T>> {
        same_count("rows", rows.end.max(self.n_rows()), self.n_rows())?;
        if rows.is_empty() {
            return Err(Error::Empty);
        }
        Ok(Dataset {
            features: self.features.slice(rows.clone()),
            targets: self.targets[rows.start * self.n_targets..rows.end * self.n_targets].into(),
            n_targets: self.n_targets,
            weights: self.weights().map(|weights| weights[rows].into()),
        })
    }
}

/// Checks that there are targets, and that all are finite.
pub(crate) fn check_targets(targets: &[f64], per_row: usize) -> Result<()> {
    match kernel::first_non_finite(targets) {
        Some(at) => Err(Error::Target {
            row: at / per_row,
            value: targets[at],
            expected: "a finite number",
        }),
        None if targets.is_empty() => Err(Error::Empty),
        None => Ok(()),
    }
}

impl<'a, T: Real> IntoFeatures<'a, T> for &'a Dataset<'_, T> {
    fn into_features(self) -> Result<Features<'a, T>> {
        (&self.features).into_features()
    }
}

/// Any container with one number for each row. That is a reference to a slice, array, `Vec` or
/// nalgebra column vector of `f32` or `f64`, or an owned `Vec` or `DVector` of `f64`. Contiguous
/// `f64` values are not copied.
///
/// A matrix, or a list of arrays, gives each row several targets.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as one number per row",
    note = "pass a reference, such as `&y`, to a slice, `Vec` or column vector of `f32` or `f64`"
)]
pub trait IntoTargets<'a> {
    /// The numbers of each row in turn, as `f64`.
    fn into_targets(self) -> Cow<'a, [f64]>;

    /// How many numbers each row has.
    fn per_row(&self) -> usize {
        1
    }
}

impl<'a, T: Real> IntoTargets<'a> for &'a [T] {
    fn into_targets(self) -> Cow<'a, [f64]> {
        T::as_doubles(self).map_or_else(|| self.iter().map(|y| y.widen()).collect(), Cow::from)
    }
}

impl<'a, T: Real, const N: usize> IntoTargets<'a> for &'a [T; N] {
    fn into_targets(self) -> Cow<'a, [f64]> {
        self.as_slice().into_targets()
    }
}

impl<'a, T: Real> IntoTargets<'a> for &'a Vec<T> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        self.as_slice().into_targets()
    }
}

impl<'a, T: Real, R: Dim, C: Dim, S: Storage<T, R, C>> IntoTargets<'a> for &'a Matrix<T, R, C, S> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        let (n_rows, per_row) = self.shape();
        let gather =
            || (0..n_rows * per_row).map(|at| self[(at / per_row, at % per_row)].widen()).collect();
        let column = kernel::memory_of(self).filter(|_| per_row == 1);
        column.map_or_else(gather, IntoTargets::into_targets)
    }

    fn per_row(&self) -> usize {
        self.ncols()
    }
}

impl<'a> IntoTargets<'a> for DMatrix<f64> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        Vec::from(self.transpose().data).into()
    }

    fn per_row(&self) -> usize {
        self.ncols()
    }
}

macro_rules! list_of_arrays {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<'a, T: Real, const K: usize, $($generics)*> IntoTargets<'a> for &'a $list {
            fn into_targets(self) -> Cow<'a, [f64]> {
                self.as_flattened().into_targets()
            }

            fn per_row(&self) -> usize {
                K
            }
        }
    )*};
}

list_of_arrays!([] [[T; K]], [] Vec<[T; K]>, [const N: usize] [[T; K]; N]);

impl<'a> IntoTargets<'a> for Vec<f64> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        self.into()
    }
}

impl<'a> IntoTargets<'a> for DVector<f64> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        Vec::from(self.data).into()
    }
}

impl<'a, const N: usize> IntoTargets<'a> for SVector<f64, N> {
    fn into_targets(self) -> Cow<'a, [f64]> {
        self.as_slice().to_vec().into()
    }
}

impl<'a> IntoTargets<'a> for Cow<'a, [f64]> {
    fn into_targets(self) -> Self {
        self
    }
}
