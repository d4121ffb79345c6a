//! A checked matrix of features.

use std::borrow::Cow;
use std::ops::Range;

use super::row::{Row, check_indices};
use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Matrix, Real};
use crate::parallel;

/// Finite features without targets, one example per row: dense or sparse, borrowed or owned.
///
/// You need this type only to predict from slices, or to pass on what a
/// [`FeatureHasher`](crate::FeatureHasher) made. Matrices and data sets convert by themselves.
///
/// ```
/// use talweg::prelude::*;
/// use talweg::Features;
///
/// let model = LinearModel::from_coefficients(&[1.0, 10.0], 0.5)?;
/// let x = Features::from_rows(&[1.0, 2.0, 3.0, 4.0], 2)?;
/// assert_eq!(model.predict(&x)?.as_slice(), [21.5, 43.5]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Features<'a, T: Real = f64> {
    pub(super) n_rows: usize,
    pub(super) n_features: usize,
    pub(super) values: Cow<'a, [T]>,
    pub(super) sparse: Option<Pattern<'a>>,
}

/// Where the values of a CSR matrix stand.
#[derive(Clone, Debug)]
pub(super) struct Pattern<'a> {
    pub offsets: Cow<'a, [usize]>,
    pub indices: Cow<'a, [usize]>,
}

impl<'a, T: Real> Features<'a, T> {
    /// Row-major values: a borrowed slice or an owned `Vec`, neither of which is copied.
    ///
    /// # Errors
    /// If the values do not make whole rows, or one is not finite.
    pub fn from_rows(values: impl Into<Cow<'a, [T]>>, n_features: usize) -> Result<Self> {
        let values = values.into();
        Self::dense(values.len() / n_features.max(1), n_features, values)
    }

    /// A compressed sparse row matrix: row `i` has the `indices` and `values` in
    /// `offsets[i]..offsets[i + 1]`. Nothing is copied.
    ///
    /// # Errors
    /// If the arrays disagree, a row's indices do not strictly increase or reach `n_features`, or
    /// a value is not finite.
    pub fn from_csr(
        offsets: impl Into<Cow<'a, [usize]>>,
        indices: impl Into<Cow<'a, [usize]>>,
        values: impl Into<Cow<'a, [T]>>,
        n_features: usize,
    ) -> Result<Self> {
        let (offsets, indices, values) = (offsets.into(), indices.into(), values.into());
        same_count("sparse values", indices.len(), values.len())?;
        let n_rows = offsets.len().checked_sub(1).ok_or(Error::Empty)?;
        let disorder = offsets.windows(2).position(|pair| pair[0] > pair[1]);
        if let Some(row) = (offsets[0] != 0).then_some(0).or(disorder) {
            return Err(Error::Sparse { row, reason: "offsets must start at 0 and never fall" });
        }
        same_count("sparse values", offsets[n_rows], values.len())?;
        Self { n_rows, n_features, values, sparse: Some(Pattern { offsets, indices }) }.checked()
    }

    pub(super) fn dense(n_rows: usize, n_features: usize, values: Cow<'a, [T]>) -> Result<Self> {
        same_count("feature values", n_rows.saturating_mul(n_features), values.len())?;
        Self { n_rows, n_features, values, sparse: None }.checked()
    }

    /// The number of examples.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// Each row in turn.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_, T>> {
        let matrix = self.matrix();
        (0..self.n_rows).map(move |row| Row::of(matrix, row))
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.sparse.is_some()
    }

    pub(crate) fn matrix(&self) -> Matrix<'_, T> {
        let values = &self.values;
        match &self.sparse {
            None => Matrix::Dense { values, width: self.n_features },
            Some(Pattern { offsets, indices }) => Matrix::Sparse { offsets, indices, values },
        }
    }

    /// Checks the width against a model's. Sparse data may be narrower: the rest is zero.
    pub(crate) fn check_width(&self, expected: usize) -> Result<()> {
        let padded = if self.is_sparse() { expected } else { 0 };
        same_count("features", expected, self.n_features.max(padded))
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Features<'_, T> {
        let (n_rows, n_features) = (rows.len(), self.n_features);
        let sparse = self.sparse.as_ref().map(|pattern| Pattern {
            offsets: pattern.offsets[rows.start..=rows.end].into(),
            indices: pattern.indices[..].into(),
        });
        let values = match sparse {
            None => &self.values[rows.start * n_features..rows.end * n_features],
            Some(_) => &self.values[..],
        };
        Features { n_rows, n_features, values: values.into(), sparse }
    }

    pub(super) fn checked(self) -> Result<Self> {
        let parts = parallel::parts(self.values.len(), 0);
        parallel::reduce(0..self.n_rows, parts, &|rows| self.check_rows(rows), &Result::and)?;
        Ok(self)
    }

    fn check_rows(&self, mut rows: Range<usize>) -> Result<()> {
        if !self.is_sparse() && kernel::first_non_finite(&self.slice(rows.clone()).values).is_none()
        {
            return Ok(());
        }
        rows.try_for_each(|number| {
            let row = Row::of(self.matrix(), number);
            let indices = row.indices.unwrap_or_default();
            check_indices(number, indices)?;
            if indices.last().is_some_and(|&last| last >= self.n_features) {
                let reason = "an index is not below the number of features";
                return Err(Error::Sparse { row: number, reason });
            }
            row.check(number, self.n_features)
        })
    }
}

/// Whatever holds one example per row: a reference to a nalgebra matrix or view, to a
/// [`Dataset`](crate::Dataset) or to a `CsrMatrix` (feature `nalgebra-sparse`), or [`Features`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as rows of `{T}` features",
    note = "pass a reference, such as `&x`, to a matrix or `Dataset` with the model's precision",
    note = "for a slice, use `Dataset::from_rows` or `Features::from_rows`"
)]
pub trait IntoFeatures<'a, T: Real> {
    /// Checks the values, and repacks them if they are not stored row by row.
    fn into_features(self) -> Result<Features<'a, T>>;
}

impl<'a, T: Real> IntoFeatures<'a, T> for Features<'a, T> {
    fn into_features(self) -> Result<Self> {
        Ok(self)
    }
}

impl<'a, T: Real> IntoFeatures<'a, T> for &'a Features<'_, T> {
    fn into_features(self) -> Result<Features<'a, T>> {
        Ok(self.slice(0..self.n_rows))
    }
}
