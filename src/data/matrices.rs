//! Features from nalgebra's matrices.

use nalgebra::{DMatrix, Dim, Matrix, SMatrix, Storage};

use super::features::{Features, IntoFeatures, Order};
use super::transpose::row_major;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::portable::*;

impl<'a, T: Real, R: Dim, C: Dim, S: Storage<T, R, C>> IntoFeatures<'a, T>
    for &'a Matrix<T, R, C, S>
{
    fn into_features(self) -> Result<Features<'a, T>> {
        let (n_rows, n_features) = self.shape();
        let memory = kernel::memory_of(self);
        let (row_stride, column_stride) = self.strides();
        let by_rows =
            (n_features < 2 || column_stride == 1) && (n_rows < 2 || row_stride == n_features);
        let (values, order) = match memory {
            Some(values) if by_rows || self.is_empty() => (values.into(), Order::Rows),
            Some(values) => (values.into(), Order::Columns(Default::default())),
            None => (row_major(self.view((0, 0), self.shape())).into(), Order::Rows),
        };
        Features { n_rows, n_features, values, order, largest: 0.0, offsets: None }.checked()
    }
}

impl<'a, T: Real> IntoFeatures<'a, T> for DMatrix<T> {
    fn into_features(self) -> Result<Features<'a, T>> {
        let (n_rows, n_features) = self.shape();
        let order = if n_rows < 2 || n_features < 2 {
            Order::Rows
        } else {
            Order::Columns(Default::default())
        };
        Features {
            n_rows,
            n_features,
            values: Vec::from(self.data).into(),
            order,
            largest: 0.0,
            offsets: None,
        }
        .checked()
    }
}

impl<'a, T: Real, const N: usize, const D: usize> IntoFeatures<'a, T> for SMatrix<T, N, D> {
    fn into_features(self) -> Result<Features<'a, T>> {
        DMatrix::from_column_slice(N, D, self.as_slice()).into_features()
    }
}

#[cfg(feature = "nalgebra-sparse")]
impl<'a, T: Real> IntoFeatures<'a, T> for &'a nalgebra_sparse::CsrMatrix<T> {
    fn into_features(self) -> Result<Features<'a, T>> {
        let (row_starts, indices, values) = self.csr_data();
        Features::from_csr(row_starts, indices, values, self.ncols())
    }
}
