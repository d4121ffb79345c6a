//! Features from nalgebra's matrices.

use std::sync::atomic::{AtomicBool, Ordering};

use nalgebra::{DMatrixView, Dim, Dyn, Matrix, Storage};

use super::features::{Features, IntoFeatures};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::parallel;

impl<'a, T: Real, R: Dim, C: Dim, S: Storage<T, R, C>> IntoFeatures<'a, T>
    for &'a Matrix<T, R, C, S>
{
    fn into_features(self) -> Result<Features<'a, T>> {
        let (n_rows, n_features) = self.shape();
        let (memory, (row_stride, column_stride)) = (kernel::memory_of(self), self.strides());
        let row_major = (n_features < 2 || column_stride == 1) && row_stride == n_features;
        match memory {
            Some(values) if row_major || self.is_empty() => {
                Features::dense(n_rows, n_features, values.into())
            }
            _ => repack(self.view((0, 0), self.shape())),
        }
    }
}

/// Transposes tiles that fit the cache, so that memory is read and written in runs.
fn repack<T: Real, RS: Dim, CS: Dim>(
    matrix: DMatrixView<'_, T, RS, CS>,
) -> Result<Features<'static, T>> {
    const TILE_ROWS: usize = 256;
    const TILE_COLUMNS: usize = 8;
    let (n_rows, n_features) = matrix.shape();
    let mut values = kernel::zeroed(n_rows * n_features);
    let suspect = AtomicBool::new(false);
    let parts = parallel::parts(values.len(), 0);
    parallel::fill_rows(&mut values, n_features, parts, |first_row, run| {
        for (band, out) in run.chunks_mut(TILE_ROWS * n_features).enumerate() {
            let (top, height) = (first_row + band * TILE_ROWS, out.len() / n_features);
            for left in (0..n_features).step_by(TILE_COLUMNS) {
                let width = TILE_COLUMNS.min(n_features - left);
                let tile: Matrix<T, Dyn, Dyn, _> = matrix.view((top, left), (height, width));
                for (i, row) in out.chunks_exact_mut(n_features).enumerate() {
                    for (j, value) in row[left..left + width].iter_mut().enumerate() {
                        *value = tile[(i, j)];
                    }
                }
            }
            // Checking the band while it is in the cache saves a pass over memory.
            suspect.fetch_or(kernel::first_non_finite(out).is_some(), Ordering::Relaxed);
        }
    });
    let features = Features { n_rows, n_features, values: values.into(), sparse: None };
    if suspect.into_inner() { features.checked() } else { Ok(features) }
}

#[cfg(feature = "nalgebra-sparse")]
impl<'a, T: Real> IntoFeatures<'a, T> for &'a nalgebra_sparse::CsrMatrix<T> {
    fn into_features(self) -> Result<Features<'a, T>> {
        let (offsets, indices, values) = self.csr_data();
        Features::from_csr(offsets, indices, values, self.ncols())
    }
}
