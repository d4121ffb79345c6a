//! Small helpers for the symmetric matrices of a sandwich.

use nalgebra::DMatrix;

use crate::portable::*;

/// The symmetric matrix of this `size` whose upper triangle has been summed in padded rows.
pub fn symmetric(upper: &[f64], size: usize) -> DMatrix<f64> {
    let stride = upper.len().isqrt();
    DMatrix::from_fn(size, size, |i, j| upper[i.min(j) * stride + i.max(j)])
}

/// Replaces each column of `matrix` by its image under the linear `map`.
pub fn map_columns(matrix: &mut DMatrix<f64>, map: impl Fn(&mut [f64])) {
    let height = matrix.nrows().max(1);
    matrix.as_mut_slice().chunks_mut(height).for_each(map);
}

/// `AᵀMA`: the quadratic form `M` in the variables whose directions are the columns of `A`.
pub fn in_variables(form: &DMatrix<f64>, axes: &DMatrix<f64>) -> DMatrix<f64> {
    axes.transpose() * (form * axes)
}

/// Sets `products` to `(w·s)(w·s)ᵀ` for each row, from its slopes `s` and its sample weight `w`.
pub fn outer_products(
    slopes: &[f64],
    n_outputs: usize,
    weight: impl Fn(usize) -> f64,
    products: &mut Vec<f64>,
) {
    products.clear();
    for (row, slopes) in slopes.chunks(n_outputs).enumerate() {
        let square = weight(row) * weight(row);
        for first in slopes {
            products.extend(slopes.iter().map(|second| square * first * second));
        }
    }
}
