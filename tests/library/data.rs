//! Ways into a data set, and what can be done with one.

use talweg::basis::{Basis, Standardize};
use talweg::nalgebra::{DMatrix, DMatrixView};
use talweg::prelude::*;
use talweg::{FeatureHasher, Features, IntoFeatures};

use crate::support::*;

fn dense_rows(features: &Features) -> Vec<Vec<f64>> {
    features.rows().map(|row| (0..features.n_features()).map(|j| row.get(j)).collect()).collect()
}

#[test]
fn matrices_and_views_of_any_stride_give_their_rows() {
    fn check<'a>(
        x: impl IntoFeatures<'a, f64>,
        shape: (usize, usize),
        at: impl Fn(usize, usize) -> f64,
    ) {
        let expected: Vec<Vec<f64>> =
            (0..shape.0).map(|i| (0..shape.1).map(|j| at(i, j)).collect()).collect();
        assert_eq!(dense_rows(&x.into_features().unwrap()), expected);
    }
    for (rows, columns) in [(1, 1), (1, 9), (9, 1), (3, 0), (700, 19), (300, 501)] {
        let x = DMatrix::from_fn(rows, columns, |i, j| (1000 * i + j) as f64);
        check(&x, (rows, columns), |i, j| x[(i, j)]);
        let transposed = DMatrixView::from_slice_with_strides(x.as_slice(), columns, rows, rows, 1);
        check(&transposed, (columns, rows), |i, j| x[(j, i)]);
        if rows > 5 && columns > 5 {
            check(&x.view((2, 1), (3, 4)), (3, 4), |i, j| x[(i + 2, j + 1)]);
            check(&x.view_with_steps((0, 0), (3, 2), (1, 2)), (3, 2), |i, j| x[(2 * i, 3 * j)]);
            check(&x.row(4), (1, columns), |_, j| x[(4, j)]);
        }
    }
}

#[cfg(feature = "nalgebra-sparse")]
#[test]
fn a_csr_matrix_gives_its_rows() {
    let data = Examples::draw(20, 7, 0.3, 0);
    let csr = nalgebra_sparse::CsrMatrix::from(&DMatrix::from_fn(20, 7, |i, j| data.x[i][j]));
    assert_eq!(dense_rows(&(&csr).into_features().unwrap()), data.x);
}

#[test]
fn a_split_is_a_seeded_partition_that_keeps_rows_whole() {
    let numbers: Vec<f64> = (1..=100).map(f64::from).collect();
    let data = line(&numbers, &numbers).with_weights(&numbers).unwrap();
    let (training, validation) = data.split(0.25, 3).unwrap();
    assert_eq!(validation.n_rows(), 25);
    for part in [&training, &validation] {
        assert_eq!(part.rows().map(|row| row.get(0)).collect::<Vec<_>>(), part.targets());
        assert_eq!(part.weights(), Some(part.targets()));
    }
    let mut all = [training.targets(), validation.targets()].concat();
    all.sort_by(f64::total_cmp);
    assert_eq!(all, numbers);
    assert_eq!(data.split(0.25, 3).unwrap().1.targets(), validation.targets());
    assert_ne!(data.split(0.25, 4).unwrap().1.targets(), validation.targets());
}

#[test]
fn standardising_keeps_the_digits_of_a_large_offset() {
    let x = [1e12 - 1.0, 0.1, 1e12 + 1.0, 0.1, 1e12 - 1.0, 0.1, 1e12 + 1.0, 0.1];
    let basis = Standardize::fit(&Dataset::from_rows(&x, 2, &[0.0; 4]).unwrap()).unwrap();
    let mut phi = [9.0; 2];
    basis.expand(&[1e12 + 3.0, 0.1], &mut phi);
    assert_close(&phi, &[3.0, 0.0], 1e-15);
}

/// Saved models depend on these. They were worked out from the description of the hash.
#[test]
fn the_feature_hash_is_pinned() {
    let hasher = FeatureHasher::new(20).unwrap();
    let x = hasher.counts::<f64, _>([["talweg", "a", "talweg", "größe"]]).unwrap();
    let entries: Vec<_> = x.rows().flat_map(|row| row.iter()).collect();
    assert_eq!(entries, [(270584, 1.0), (274986, -2.0), (372712, -1.0)]);
}
