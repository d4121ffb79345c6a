//! A checked matrix of features.

use alloc::borrow::Cow;
use alloc::sync::Arc;
use core::ops::Range;

use nalgebra::DMatrixView;

use super::row::{Row, check_indices};
use super::transpose::row_major;
use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Matrix, Real};
use crate::numeric::parallel;
use crate::portable::*;

/// Finite features without targets, one example per row: dense or sparse, borrowed or owned.
///
/// You need this type only to predict from slices, or to pass on what a
/// [`FeatureHasher`](crate::FeatureHasher) made. Matrices and data sets convert by themselves.
///
/// ```
/// use talweg::Features;
/// use talweg::prelude::*;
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
    pub(super) order: Order<'a, T>,
    /// An upper bound on the absolute values.
    pub(crate) largest: f64,
    /// One for each row, to be added to its predictions.
    pub(crate) offsets: Option<Cow<'a, [f64]>>,
}

/// How the values are laid out.
#[derive(Clone, Debug)]
pub(super) enum Order<'a, T> {
    Rows,
    Sparse(Pattern<'a>),
    /// Column-major values, with their row-major copy once that has been needed.
    ///
    /// With `std`, threads wait for the one that makes the copy. Without it they cannot wait, and may race.
    #[cfg(feature = "std")]
    Columns(Arc<std::sync::OnceLock<Vec<T>>>),
    #[cfg(not(feature = "std"))]
    Columns(Arc<once_cell::race::OnceBox<Vec<T>>>),
}

/// Where the values of a CSR matrix stand.
#[derive(Clone, Debug)]
pub(super) struct Pattern<'a> {
    pub row_starts: Cow<'a, [usize]>,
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
    /// `row_starts[i]..row_starts[i + 1]`. Nothing is copied.
    ///
    /// # Errors
    /// If the arrays disagree, a row's indices do not strictly increase or reach `n_features`, or
    /// a value is not finite.
    pub fn from_csr(
        row_starts: impl Into<Cow<'a, [usize]>>,
        indices: impl Into<Cow<'a, [usize]>>,
        values: impl Into<Cow<'a, [T]>>,
        n_features: usize,
    ) -> Result<Self> {
        let row_starts = row_starts.into();
        let indices = indices.into();
        let values = values.into();
        same_count("sparse values", indices.len(), values.len())?;
        let n_rows = row_starts.len().checked_sub(1).ok_or(Error::Empty)?;
        let disorder = row_starts.windows(2).position(|pair| pair[0] > pair[1]);
        if let Some(row) = (row_starts[0] != 0).then_some(0).or(disorder) {
            return Err(Error::Sparse { row, reason: "row starts must start at 0 and never fall" });
        }
        same_count("sparse values", row_starts[n_rows], values.len())?;
        Self {
            n_rows,
            n_features,
            values,
            order: Order::Sparse(Pattern { row_starts, indices }),
            largest: 0.0,
            offsets: None,
        }
        .checked()
    }

    pub(super) fn dense(n_rows: usize, n_features: usize, values: Cow<'a, [T]>) -> Result<Self> {
        same_count("feature values", n_rows.saturating_mul(n_features), values.len())?;
        Self { n_rows, n_features, values, order: Order::Rows, largest: 0.0, offsets: None }
            .checked()
    }

    /// Gives each row an [offset](crate::Dataset::with_offsets), which is added to its predictions.
    ///
    /// # Errors
    /// If the count is wrong, or an offset is not finite.
    pub fn with_offsets(self, offsets: impl Into<Cow<'a, [f64]>>) -> Result<Self> {
        let offsets = offsets.into();
        same_count("offsets", self.n_rows, offsets.len())?;
        match kernel::first_non_finite(&offsets) {
            Some(row) => Err(Error::Offset { row, value: offsets[row] }),
            None => Ok(Self { offsets: Some(offsets), ..self }),
        }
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
        let offset = |row: usize| self.offsets.as_ref().map_or(0.0, |offsets| offsets[row]);
        (0..self.n_rows).map(move |row| Row::of(matrix, row).with_offset(offset(row)))
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.order, Order::Sparse(_))
    }

    /// The features in their own layout, which may be column-major.
    pub(crate) fn in_place(&self) -> Matrix<'_, T> {
        let values = &self.values;
        let width = self.n_features;
        match &self.order {
            Order::Rows => Matrix::Dense { values, width },
            Order::Sparse(Pattern { row_starts, indices }) => {
                Matrix::Sparse { row_starts, indices, values }
            }
            Order::Columns(_) => Matrix::Columns { values, height: self.n_rows, width },
        }
    }

    /// Whether [`matrix`](Self::matrix) would copy nothing.
    pub(crate) fn has_rows(&self) -> bool {
        !matches!(&self.order, Order::Columns(copy) if copy.get().is_none())
    }

    /// The features by rows.
    pub(crate) fn matrix(&self) -> Matrix<'_, T> {
        match self.in_place() {
            Matrix::Columns { width, .. } => Matrix::Dense { values: self.by_rows(), width },
            rows => rows,
        }
    }

    /// The first call copies a column-major matrix.
    fn by_rows(&self) -> &[T] {
        let Order::Columns(copy) = &self.order else { return &self.values };

        let columns = DMatrixView::from_slice(&self.values, self.n_rows, self.n_features);
        #[allow(clippy::useless_conversion, reason = "without `std`, the cell holds a box")]
        copy.get_or_init(|| row_major(columns).into())
    }

    /// Checks the width against a model's. Sparse data may be narrower: the rest is zero.
    pub(crate) fn check_width(&self, expected: usize) -> Result<()> {
        let padded = if self.is_sparse() { expected } else { 0 };
        same_count("features", expected, self.n_features.max(padded))
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Features<'_, T> {
        let n_rows = rows.len();
        let n_features = self.n_features;
        let (values, order) = match (&self.order, n_rows == self.n_rows) {
            (Order::Columns(copy), true) => (&self.values[..], Order::Columns(copy.clone())),
            (Order::Sparse(Pattern { row_starts, indices }), _) => {
                let row_starts = row_starts[rows.start..=rows.end].into();
                let indices = indices[..].into();
                (&self.values[..], Order::Sparse(Pattern { row_starts, indices }))
            }
            _ => (&self.by_rows()[rows.start * n_features..rows.end * n_features], Order::Rows),
        };
        let offsets = self.offsets.as_deref().map(|offsets| offsets[rows].into());
        Features {
            n_rows,
            n_features,
            values: values.into(),
            order,
            largest: self.largest,
            offsets,
        }
    }

    /// The same rows and offsets, with no features at all.
    pub(crate) fn without_columns(self) -> Self {
        Self { n_features: 0, values: Cow::default(), order: Order::Rows, largest: 0.0, ..self }
    }

    /// Gives the columns of sparse rows new numbers below `n_features`, in the same order.
    pub(crate) fn renumber(&mut self, n_features: usize, number: impl Fn(usize) -> usize) {
        let Order::Sparse(Pattern { row_starts, indices }) = &mut self.order else { return };
        let span = row_starts[0]..row_starts[self.n_rows];
        *indices = indices[span.clone()].iter().map(|&j| number(j)).collect();
        if span.start > 0 {
            *row_starts = row_starts.iter().map(|start| start - span.start).collect();
        }
        self.values = match core::mem::take(&mut self.values) {
            Cow::Borrowed(values) => values[span].into(),
            Cow::Owned(values) => values[span].to_vec().into(),
        };
        self.n_features = n_features;
    }

    /// Replaces each stored value by `map(column, value)`, which is finite.
    pub(crate) fn map_values(&mut self, map: impl Fn(usize, T) -> T) {
        self.renumber(self.n_features, |column| column);
        self.values = self
            .rows()
            .flat_map(|row| row.iter())
            .map(|(column, value)| map(column, value))
            .collect();
        if !self.is_sparse() {
            self.order = Order::Rows;
        }
        self.largest = kernel::largest(&self.values);
    }

    pub(super) fn checked(mut self) -> Result<Self> {
        let values = &self.values[..];
        let parts = parallel::parts(self.values.len(), 0);
        let largest = |run: Range<usize>| kernel::largest(&values[run]);
        self.largest = parallel::reduce(0..values.len(), parts, &largest, &f64::max);
        if self.largest.is_infinite() {
            self.rows().enumerate().try_for_each(|(i, row)| row.check(i, self.n_features))?;
        }
        if let Order::Sparse(pattern) = &self.order {
            let check = |mut rows: Range<usize>| {
                rows.try_for_each(|row| pattern.check(row, self.n_features))
            };
            parallel::reduce(0..self.n_rows, parts, &check, &Result::and)?;
        }
        Ok(self)
    }
}

impl Pattern<'_> {
    fn check(&self, row: usize, n_features: usize) -> Result<()> {
        let indices = &self.indices[self.row_starts[row]..self.row_starts[row + 1]];
        check_indices(row, indices)?;
        if indices.last().is_some_and(|&last| last >= n_features) {
            return Err(Error::Sparse {
                row,
                reason: "an index is not below the number of features",
            });
        }
        Ok(())
    }
}

/// Any container with one example in each row. That is a nalgebra matrix or [`Features`], or a
/// reference to a matrix, a view, a [`Dataset`](crate::Dataset) or a `CsrMatrix` (feature
/// `nalgebra-sparse`).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as rows of `{T}` features",
    note = "pass a reference, such as `&x`, to a matrix or `Dataset` with the model's precision",
    note = "for a slice, use `Dataset::from_rows` or `Features::from_rows`"
)]
pub trait IntoFeatures<'a, T: Real> {
    /// Checks the values, and borrows them where it can.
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
