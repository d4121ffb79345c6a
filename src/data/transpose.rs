//! A row-major copy of any matrix.

use nalgebra::{DMatrixView, Dim, Dyn, Matrix};

use crate::kernel::{self, Real};
use crate::numeric::parallel;
use crate::portable::*;

/// Transposes tiles that fit the cache, so that memory is read and written in runs.
pub(super) fn row_major<T: Real, RS: Dim, CS: Dim>(matrix: DMatrixView<'_, T, RS, CS>) -> Vec<T> {
    /// A tile has this many rows, so that each column is read in long runs.
    const TILE_ROWS: usize = 256;
    /// It has this many columns, so that each row is written in whole cache lines.
    const TILE_COLUMNS: usize = 8;
    let (n_rows, n_features) = matrix.shape();
    let mut values = kernel::zeroed(n_rows * n_features);
    let parts = parallel::parts(values.len(), 0);
    parallel::fill_rows_outside_pool(&mut values, n_features, parts, |first_row, run| {
        for (band, out) in run.chunks_mut(TILE_ROWS * n_features).enumerate() {
            let top = first_row + band * TILE_ROWS;
            let height = out.len() / n_features;
            for left in (0..n_features).step_by(TILE_COLUMNS) {
                let width = TILE_COLUMNS.min(n_features - left);
                let tile: Matrix<T, Dyn, Dyn, _> = matrix.view((top, left), (height, width));
                for (i, row) in out.chunks_exact_mut(n_features).enumerate() {
                    for (j, value) in row[left..left + width].iter_mut().enumerate() {
                        *value = tile[(i, j)];
                    }
                }
            }
        }
    });
    values
}
