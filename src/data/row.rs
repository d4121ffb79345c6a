//! One example's features.

use nalgebra::{DVector, DVectorView};

use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Matrix, Real};
use crate::portable::*;

/// The features of one example, dense or sparse, borrowed.
///
/// Slices, arrays, `Vec`s and `DVector`s convert into dense rows.
///
/// ```
/// use talweg::Row;
///
/// let weights = [1.0, 10.0, 100.0];
/// assert_eq!(Row::dense(&[2.0, 0.0, 3.0]).dot(&weights), 302.0);
/// assert_eq!(Row::sparse(&[0, 2], &[2.0, 3.0])?.dot(&weights), 302.0);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Row<'a, T = f64> {
    pub(crate) indices: Option<&'a [usize]>,
    pub(crate) values: &'a [T],
    pub(crate) offset: f64,
}

impl<'a, T: Real> Row<'a, T> {
    /// A row with a value for every feature.
    pub fn dense(values: &'a [T]) -> Self {
        Self { indices: None, values, offset: 0.0 }
    }

    /// A row that is zero except at `indices`.
    ///
    /// # Errors
    /// If the lengths differ, or the indices do not strictly increase.
    pub fn sparse(indices: &'a [usize], values: &'a [T]) -> Result<Self> {
        same_count("sparse values", indices.len(), values.len())?;
        check_indices(0, indices)?;
        Ok(Self { indices: Some(indices), values, offset: 0.0 })
    }

    /// Gives the row an [offset](crate::Dataset::with_offsets), for `step` or `predict_one`.
    #[must_use]
    #[inline]
    pub fn with_offset(self, offset: f64) -> Self {
        Self { offset, ..self }
    }

    /// The number that is added to the model's outputs for this row. It is zero unless one was given.
    /// A model's own `forward` leaves it out.
    pub fn offset(self) -> f64 {
        self.offset
    }

    /// The stored `(feature, value)` pairs, in order of feature.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (usize, T)> + Clone + 'a {
        let entries = self.values.iter().enumerate();
        entries.map(move |(at, &value)| (self.indices.map_or(at, |indices| indices[at]), value))
    }

    /// The value of a feature, which is zero if it is not stored.
    #[inline]
    pub fn get(self, feature: usize) -> T {
        // A small function lets a model's `forward` and `backward` be inlined into the training loop.
        #[inline(never)]
        fn position(indices: &[usize], feature: usize) -> usize {
            indices.binary_search(&feature).unwrap_or(usize::MAX)
        }
        let at = self.indices.map_or(feature, |indices| position(indices, feature));
        self.values.get(at).map_or(T::zero(), |&value| value)
    }

    /// The features as a nalgebra vector, if the row is dense.
    pub fn as_vector(self) -> Option<DVectorView<'a, T>> {
        self.indices.is_none().then(|| self.values.into())
    }

    /// `x · weights`, summed in `f64`. Missing weights count as zero.
    #[inline]
    pub fn dot<W: Real>(self, weights: &[W]) -> f64 {
        let term = |(&j, x): (&usize, &T)| weights.get(j).map_or(0.0, |w| w.widen() * x.widen());
        match self.indices {
            None => kernel::dot(self.values, weights),
            Some(indices) => indices.iter().zip(self.values).map(term).sum(),
        }
    }

    /// `sum += factor · x`, for the features that `sum` has.
    pub fn add_to(self, sum: &mut [f64], factor: f64) {
        self.add_mapped(sum, factor, |x| x);
    }

    /// `sum += factor · map(x)`, for a `map` that keeps zero.
    #[inline]
    pub(crate) fn add_mapped(self, sum: &mut [f64], factor: f64, map: impl Fn(f64) -> f64) {
        let Some(indices) = self.indices else {
            return kernel::vectorized(
                #[inline(always)]
                || {
                    for (sum, x) in sum.iter_mut().zip(self.values) {
                        *sum += factor * map(x.widen());
                    }
                },
            );
        };
        for (&j, x) in indices.iter().zip(self.values) {
            if let Some(sum) = sum.get_mut(j) {
                *sum += factor * map(x.widen());
            }
        }
    }

    /// Writes every feature to `out`, zeros included.
    pub(crate) fn write_to(self, out: &mut [f64]) {
        if self.indices.is_none() {
            out.iter_mut().zip(self.values).for_each(|(out, x)| *out = x.widen());
        } else {
            out.fill(0.0);
            self.add_to(out, 1.0);
        }
    }

    #[inline(always)]
    pub(crate) fn of(matrix: Matrix<'a, T>, row: usize) -> Self {
        match matrix {
            Matrix::Dense { values, width } => Self::dense(&values[row * width..][..width]),
            Matrix::Sparse { row_starts, indices, values } => {
                let span = row_starts[row]..row_starts[row + 1];
                Self { indices: Some(&indices[span.clone()]), values: &values[span], offset: 0.0 }
            }
            Matrix::Columns { .. } => unreachable!("code that reads rows asks for them"),
        }
    }

    /// Adds the offset to each of a model's `outputs` for this row.
    #[inline]
    pub(crate) fn add_offset(self, outputs: &mut [f64]) {
        outputs.iter_mut().for_each(|output| *output += self.offset);
    }

    /// The row as a matrix. `row_starts` is where a sparse one keeps its bounds.
    pub(crate) fn matrix(self, row_starts: &'a mut [usize; 2]) -> Matrix<'a, T> {
        let values = self.values;
        *row_starts = [0, values.len()];
        match self.indices {
            None => Matrix::Dense { values, width: values.len() },
            Some(indices) => Matrix::Sparse { row_starts, indices, values },
        }
    }

    /// Starts fetching the memory after the row. Single rows usually come from a matrix, in order.
    #[inline(always)]
    pub(crate) fn prefetch_next(self) {
        /// The processor is already fetching the next of shorter rows, and streams longer ones.
        const BYTES: core::ops::Range<usize> = 256..4096;
        if BYTES.contains(&size_of_val(self.values)) {
            kernel::prefetch_span(self.values, self.values.len(), self.values.len());
        }
    }

    /// Whether its length, or its last index, suits `n_features` features.
    #[inline(always)]
    pub(crate) fn fits(self, n_features: usize) -> bool {
        match self.indices {
            None => self.values.len() == n_features,
            Some(indices) => indices.last().is_none_or(|&last| last < n_features),
        }
    }

    /// Like [`check`](Self::check) for a lone row. Returns an upper bound on its absolute values.
    #[inline(always)]
    pub(crate) fn checked_bound(self, n_features: usize) -> Result<f64> {
        let bound = kernel::sum(self.values, |value| value.abs()).widen();
        if !((bound + self.offset).is_finite() && self.fits(n_features)) {
            self.check(0, n_features)?;
        }
        Ok(bound)
    }

    /// Checks that this, as row number `row`, is finite and suits `n_features` features.
    pub(crate) fn check(self, row: usize, n_features: usize) -> Result<()> {
        let found = match self.indices {
            None => self.values.len(),
            Some(indices) => indices.last().map_or(0, |j| j.saturating_add(1)).max(n_features),
        };
        same_count("features", n_features, found)?;
        if !self.offset.is_finite() {
            return Err(Error::Offset { row, value: self.offset });
        }
        match kernel::first_non_finite(self.values).and_then(|at| self.iter().nth(at)) {
            Some((column, value)) => Err(Error::NonFinite { row, column, value: value.widen() }),
            None => Ok(()),
        }
    }
}

pub(super) fn check_indices(row: usize, indices: &[usize]) -> Result<()> {
    if indices.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    Err(Error::Sparse { row, reason: "its indices must be sorted, with none repeated" })
}

impl<'a, T: Real> From<&'a [T]> for Row<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self::dense(values)
    }
}

impl<'a, T: Real, const N: usize> From<&'a [T; N]> for Row<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        Self::dense(values)
    }
}

impl<'a, T: Real> From<&'a Vec<T>> for Row<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        Self::dense(values)
    }
}

impl<'a, T: Real> From<&'a DVector<T>> for Row<'a, T> {
    fn from(values: &'a DVector<T>) -> Self {
        Self::dense(values.as_slice())
    }
}
