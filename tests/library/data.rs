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

#[test]
fn a_column_major_matrix_trains_and_predicts_like_its_rows() {
    for (rows, width) in [(3, 2), (700, 9), (20_003, 5), (4099, 130)] {
        let data = Examples::draw(rows, width, 1.0, 1).three_classes();
        let matrix = DMatrix::from_fn(rows, width, |i, j| data.x[i][j]);
        let weights: Vec<f64> = (1..=rows).map(|i| (i % 4) as f64).collect();
        let by_rows = data.dense().with_weights(&weights).unwrap();
        let by_columns = Dataset::new(&matrix, &data.y).unwrap().with_weights(&weights).unwrap();

        for loss in
            [&HuberLoss::new(0.5).with_l2(0.1) as &dyn Objective, &Softmax::new(3).with_l2(0.1)]
        {
            let mut model = model_for(&by_rows, loss);
            Sgd::new(Constant::new(0.01)).fit(&mut model, &by_columns, loss, 1).unwrap();
            let measured = |data: &Dataset| {
                let (value, gradient) = model.loss_and_gradient(data, loss).unwrap();
                [&[value], gradient.as_slice(), model.predict_scores(data).unwrap().as_slice()]
                    .concat()
            };
            assert_close(&measured(&by_columns), &measured(&by_rows), 1e-12);
        }
        let loss = SquaredLoss.with_l2(0.1);
        let reached =
            |data: &Dataset| talweg::fit(data, loss).unwrap().loss(&by_rows, &loss).unwrap();
        assert_relative(reached(&by_columns), reached(&by_rows), 1e-6);
        assert_eq!(by_columns.slice(1..3).unwrap().rows().next().unwrap().get(1), data.x[1][1]);

        let single = LinearModel::from_coefficients(&vec![0.5_f32; width], 1.0).unwrap();
        let expected = single.predict(&data.dense()).unwrap();
        assert_close(
            single.predict(&matrix.cast()).unwrap().as_slice(),
            expected.as_slice(),
            1e-12,
        );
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

#[test]
fn a_broadcast_view_repeats_its_value() {
    let memory = [2.0, f64::NAN, f64::NAN];
    let model = LinearModel::from_coefficients(&[1.0, 10.0, 100.0], 0.0).unwrap();
    let column = DMatrixView::from_slice_with_strides(&memory[..1], 3, 1, 0, 0);
    let row = DMatrixView::from_slice_with_strides(&memory[..1], 1, 3, 0, 0);
    assert_eq!([column, row].map(|view| model.predict_one(view).unwrap()), [222.0; 2]);
    let data = Dataset::from_rows(&[1.0, 2.0, 3.0], 1, &column).unwrap();
    assert_eq!(data.with_weights(&column).unwrap().targets(), [2.0; 3]);
}
