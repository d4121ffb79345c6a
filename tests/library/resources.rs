//! Memory and threads. Allocations are counted on the calling thread.

use allocation_counter::measure;
use talweg::basis::{Polynomial, Standardize};
use talweg::nalgebra::{DMatrix, DMatrixView};
use talweg::prelude::*;
use talweg::{Learner, Stochastic};

use crate::support::*;

#[test]
fn after_its_first_call_a_step_allocates_nothing() {
    fn check(
        mut model: impl Model<Scalar = f64>,
        data: &Dataset,
        loss: &dyn Objective,
        mut sgd: Sgd<InverseSqrt>,
    ) {
        let mut rows = data.rows().zip(data.targets());
        let mut learn = |(x, &y): (Row, &f64)| _ = sgd.step(&mut model, x, y, loss).unwrap();
        learn(rows.next().unwrap());
        assert_eq!(measure(|| rows.for_each(&mut learn)).count_total, 0, "{sgd:?}");
    }
    let data = Examples::draw(200, 30, 0.2, 0).three_classes();
    for (rule, stored) in
        rules().into_iter().flat_map(|rule| [(rule, data.dense()), (rule, data.sparse())])
    {
        let plain = Sgd::new(InverseSqrt::new(0.01)).with_rule(rule);
        for sgd in [plain.clone(), plain.with_averaging()] {
            let model = LinearModel::new(30);
            let curved = Polynomial::new(2).with_features(30);
            check(model.clone(), &stored, &SquaredLoss, sgd.clone());
            check(model.clone(), &stored, &SquaredLoss.with_l1(0.01).with_l2(0.01), sgd.clone());
            check(model.with_outputs(3), &stored, &Softmax::new(3), sgd.clone());
            check(LinearModel::with_basis(curved), &stored, &HuberLoss::new(1.0), sgd);
        }
    }
}

#[test]
fn row_major_data_is_borrowed_and_a_column_major_matrix_is_copied_once() {
    let rows = 100_000;
    let width = 50;
    let data = Examples::draw(rows, width, 1.0, 1);
    let values = data.x.concat();
    let bytes = (8 * rows * width) as u64;
    let view = DMatrixView::from_slice_with_strides(&values, rows, width, width, 1);
    let matrix: DMatrix<f64> = view.into_owned();
    let train = |data: talweg::Result<Dataset>| {
        let data = data.unwrap();
        let mut model = LinearModel::new(width);
        Sgd::new(Constant::new(1e-3)).fit(&mut model, &data, &SquaredLoss, 2).unwrap();
        talweg::fit(&data, SquaredLoss).unwrap();
    };
    assert!(measure(|| train(Dataset::from_rows(&values, width, &data.y))).bytes_max < bytes / 20);
    assert!(measure(|| train(Dataset::new(&view, &data.y))).bytes_max < bytes / 20);
    let in_place = || {
        let model = talweg::fit(&Dataset::new(&matrix, &data.y).unwrap(), SquaredLoss).unwrap();
        model.predict(&matrix).unwrap();
    };
    assert!(measure(in_place).bytes_max < bytes / 3);
    assert!(measure(|| train(Dataset::new(&matrix, &data.y))).bytes_max < bytes + bytes / 20);
}

#[test]
fn auto_holds_a_fixed_number_of_vectors_on_wide_data() {
    let rows = 500;
    let width = 1 << 18;
    let indices: Vec<usize> = (0..rows).flat_map(|i| [i % 7, 7 + i % 90, 100 + 500 * i]).collect();
    let offsets: Vec<usize> = (0..=rows).map(|i| 3 * i).collect();
    let labels: Vec<f64> = (0..rows).map(|i| f64::from(i % 7 < i % 5)).collect();
    let data = Dataset::from_csr(offsets, indices, vec![1.0; 3 * rows], width, labels).unwrap();
    let used = measure(|| drop(talweg::fit(&data, LogisticLoss.with_l2(1e-3)).unwrap()));
    assert!(used.bytes_max < 50 * 8 * width as u64, "{used:?}");
}

#[cfg(feature = "rayon")]
#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let data = Examples::draw(60_000, 20, 0.5, 2).binary();
    let everything = |data: &Dataset| {
        let mut models =
            vec![talweg::fit(data, LogisticLoss).unwrap(), talweg::least_squares(data).unwrap()];
        for size in [20_000, usize::MAX] {
            let mut model = LinearModel::new(20);
            MiniBatch::new(size, Constant::new(0.5))
                .fit(&mut model, data, &LogisticLoss, 2)
                .unwrap();
            models.push(model);
        }
        (models[0].predict(data).unwrap(), models)
    };
    let matrix = DMatrix::from_fn(60_000, 20, |i, j| data.x[i][j]);
    for stored in [data.dense(), data.sparse(), Dataset::new(&matrix, &data.y).unwrap()] {
        let [one, two, seven] = [1, 2, 7].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| everything(&stored))
        });
        assert!(one == two && one == seven);
    }
}

#[test]
#[cfg(feature = "rayon")]
fn streams_and_a_shared_matrix_train_inside_the_users_pool() {
    use rayon::prelude::*;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "3 1:1 2:1\n1 1:1\n2 2:1\n".repeat(200_000)).unwrap();
    let stream = talweg::io::Svmlight::new().with_features(2).stream(&file).unwrap();
    let x = DMatrix::from_fn(100_000, 2, |row, column| f64::from(row % 3 != column));
    let y = &x * talweg::nalgebra::Vector2::new(1.0, 2.0);
    let matrix = Dataset::new(&x, &y).unwrap();
    let train = |data: &dyn Source| {
        let mut model = LinearModel::new(2).without_intercept();
        Sgd::new(Constant::new(0.1)).in_order().fit(&mut model, data, &SquaredLoss, 1).unwrap();
        assert_close(model.params(), &[1.0, 2.0], 1e-9);
    };
    // More jobs than the pool has threads, so that every thread is busy with one.
    (0..rayon::current_num_threads() + 1).into_par_iter().for_each(|_| {
        train(&matrix);
        train(&stream);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_width_that_no_memory_holds_is_an_error() {
    let data = Dataset::from_csr(&[0, 1], &[0], &[1.0], 1 << 55, &[1.0]).unwrap();
    assert!(matches!(Standardize::fit(&data), Err(talweg::Error::Memory { .. })));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_learner_whose_state_no_memory_holds_is_refused_before_it_learns() {
    struct Hoarder(usize);
    impl Learner for Hoarder {
        type State = ();

        fn n_vectors(&self, _: &()) -> usize {
            self.0
        }

        fn rate(&self, _: &()) -> f64 {
            f64::NAN
        }

        fn learn<M: Model>(
            &mut self,
            _: &mut (),
            _: &mut M,
            _: talweg::Examples<M::Scalar>,
            _: &dyn Objective,
        ) -> talweg::Result<f64> {
            Err(talweg::Error::Unsupported("it began to learn"))
        }
    }
    let (data, _) = talweg::synthetic::regression(10, 3, 0).unwrap();
    let train = |n_vectors| {
        Stochastic::new(Hoarder(n_vectors)).fit(&mut LinearModel::new(3), &data, &SquaredLoss, 1)
    };
    assert!(matches!(train(2), Err(talweg::Error::Unsupported("it began to learn"))));
    assert!(matches!(train(1 << 55), Err(talweg::Error::Memory { .. })));
}
