//! The calls that users make, each beside the few lines that they would otherwise write by hand.
//!
//! In each group, the ratio to look at is the time of `talweg` over that of `by hand`.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use talweg::nalgebra::{DMatrix, DVector, DVectorView, DVectorViewMut};
use talweg::prelude::*;
use talweg::synthetic;

const RATE: f64 = 1e-3;
/// Rows and features. Each matrix is too large for the second-level cache.
const SHAPES: [(usize, usize); 2] = [(500_000, 5), (50_000, 100)];

fn compare(
    criterion: &mut Criterion,
    name: &str,
    rows: usize,
    mut ours: impl FnMut(),
    mut by_hand: impl FnMut(),
) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(rows as u64));
    group.bench_function("talweg", |bencher| bencher.iter(&mut ours));
    group.bench_function("by hand", |bencher| bencher.iter(&mut by_hand));
}

/// Each row's features and target, in one block of memory.
fn examples<'a>(data: &'a Dataset) -> impl Iterator<Item = (&'a [f64], f64)> {
    data.rows().zip(data.targets()).map(|(x, &y)| (x.as_vector().unwrap().into(), y))
}

fn score(weights: &[f64], bias: f64, x: &[f64]) -> f64 {
    bias + weights.iter().zip(x).map(|(w, x)| w * x).sum::<f64>()
}

fn probability(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// SGD on a linear model, for a loss whose derivative is `link(score) − target`.
fn descend_by_hand(data: &Dataset, link: impl Fn(f64) -> f64) {
    let (mut weights, mut bias) = (vec![0.0; data.n_features()], 0.0);
    for (x, y) in examples(data) {
        let error = link(score(&weights, bias, x)) - y;
        bias -= RATE * error;
        for (w, x) in weights.iter_mut().zip(x) {
            *w -= RATE * error * x;
        }
    }
    black_box((weights, bias));
}

fn linear(criterion: &mut Criterion) {
    for (rows, width) in SHAPES {
        let (data, truth) = synthetic::regression(rows, width, 0).unwrap();
        let steps = || {
            let (mut model, mut sgd) = (LinearModel::new(width), Sgd::new(Constant::new(RATE)));
            examples(&data)
                .for_each(|(x, y)| _ = sgd.step(&mut model, x, y, &SquaredLoss).unwrap());
            black_box(model);
        };
        compare(criterion, &format!("Sgd::step, {width} features"), rows, steps, || {
            descend_by_hand(&data, |score| score)
        });

        let model = LinearModel::from_coefficients(truth.as_slice(), 1.0).unwrap();
        compare(
            criterion,
            &format!("predict_one, {width} features"),
            rows,
            || examples(&data).for_each(|(x, _)| _ = black_box(model.predict_one(x).unwrap())),
            || examples(&data).for_each(|(x, _)| _ = black_box(score(truth.as_slice(), 1.0, x))),
        );

        let (data, _) = synthetic::classification(rows, width, 0).unwrap();
        let epoch = || {
            let mut sgd = Sgd::new(Constant::new(RATE)).in_order();
            sgd.fit(&mut LinearModel::new(width), &data, &LogisticLoss, 1).unwrap();
        };
        compare(criterion, &format!("a logistic epoch, {width} features"), rows, epoch, || {
            descend_by_hand(&data, probability)
        });
    }
}

/// A resonance: `height / (1 + sharpness·x²) + floor`.
struct Peak([f64; 3]);

impl Model for Peak {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        1
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.0.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.0.as_mut_slice().into()
    }

    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        let [height, sharpness, floor] = self.0;
        outputs[0] = height / (1.0 + sharpness * x.get(0).powi(2)) + floor;
    }

    fn backward(&self, x: Row, derivatives: DVectorView<f64>, mut gradient: DVectorViewMut<f64>) {
        let [height, sharpness, _] = self.0;
        let (error, square) = (derivatives[0], x.get(0).powi(2));
        let shape = 1.0 / (1.0 + sharpness * square);
        gradient[0] += error * shape;
        gradient[1] -= error * height * shape * shape * square;
        gradient[2] += error;
    }
}

fn own_model(criterion: &mut Criterion) {
    let rows = SHAPES[0].0;
    let (noise, _) = synthetic::regression(rows, 2, 0).unwrap();
    let x = Vec::from_iter(noise.rows().map(|row| row.get(0)));
    let y = Vec::from_iter(
        noise.rows().map(|row| 2.0 / (1.0 + 3.0 * row.get(0).powi(2)) + 0.1 * row.get(1)),
    );
    let data = Dataset::from_rows(&x, 1, &y).unwrap();
    let epoch = || {
        Sgd::new(Constant::new(RATE))
            .in_order()
            .fit(&mut Peak([1.0; 3]), &data, &SquaredLoss, 1)
            .unwrap();
    };
    compare(criterion, "an epoch of a model of one's own", rows, epoch, || {
        let [mut height, mut sharpness, mut floor] = [1.0; 3];
        for (x, y) in x.iter().zip(&y) {
            let shape = 1.0 / (1.0 + sharpness * x * x);
            let step = RATE * (height * shape + floor - y);
            sharpness += step * height * shape * shape * x * x;
            height -= step * shape;
            floor -= step;
        }
        black_box([height, sharpness, floor]);
    });
}

/// Each side predicts a row and then learns it, and ends with its weights up to date.
fn sparse(criterion: &mut Criterion) {
    const WIDTH: usize = 1 << 20;
    const FIELDS: usize = 32;
    const L2: f64 = 1e-6;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    // In each field, the logarithm of the level is uniform.
    let levels = WIDTH / FIELDS;
    let mut column =
        |field: usize| field * levels + (levels as f64).powf(rng.random()) as usize - 1;
    let rows =
        Vec::from_iter((0..100_000).map(|_| std::array::from_fn::<_, FIELDS, _>(&mut column)));
    let label = |row: &[usize]| (row[0] % 2) as f64;

    let (mut model, mut sgd) = (LinearModel::new(WIDTH), Sgd::new(Constant::new(RATE)));
    let loss = LogisticLoss.with_l2(L2);
    let ours = || {
        let mut lazy = sgd.lazy(&mut model, &loss).unwrap();
        for row in &rows {
            let x = Row::sparse(row, &[1.0; FIELDS]).unwrap();
            black_box(lazy.predict_one(x).unwrap());
            lazy.step(x, label(row)).unwrap();
        }
    };
    let (mut weights, mut bias) = (vec![0.0; WIDTH], 0.0);
    compare(criterion, "a sparse row under L2, 2^20 features", rows.len(), ours, || {
        let mut scale = 1.0;
        for row in &rows {
            let log_odds = black_box(bias + scale * row.iter().map(|&j| weights[j]).sum::<f64>());
            let step = RATE * (probability(log_odds) - label(row));
            scale *= 1.0 - RATE * L2;
            row.iter().for_each(|&j| weights[j] -= step / scale);
            bias -= step;
        }
        weights.iter_mut().for_each(|w| *w *= scale);
    });
}

/// Recursive least squares, with no checks and no allocation in its loop.
fn recursive_least_squares(data: &Dataset) {
    let size = data.n_features() + 1;
    let mut covariance = DMatrix::identity(size, size) * 1e4;
    let mut params = DVector::zeros(size);
    let mut gain = DVector::zeros(size);
    let mut x = DVector::repeat(size, 1.0);
    for (row, y) in examples(data) {
        x.as_mut_slice()[..row.len()].copy_from_slice(row);
        gain.gemv(1.0, &covariance, &x, 0.0);
        let scale = 1.0 / (1.0 + x.dot(&gain));
        params.axpy(scale * (y - x.dot(&params)), &gain, 1.0);
        covariance.ger(-scale, &gain, &gain, 1.0);
    }
    black_box(params);
}

fn online(criterion: &mut Criterion) {
    let (data, _) = synthetic::regression(1_000_000, 4, 0).unwrap();
    let steps = || {
        let (mut model, mut online) = (LinearModel::new(4), Online::new());
        examples(&data).for_each(|(x, y)| _ = online.step(&mut model, x, y, &SquaredLoss).unwrap());
    };
    compare(criterion, "Online::step, 4 features", data.n_rows(), steps, || {
        recursive_least_squares(&data)
    });
}

/// Newton's method on the normal equations, for a loss whose derivative is `link(score) − target`. `link`
/// also gives its own slope. With a constant slope, the first step is exact.
fn newton_by_hand(
    x: &DMatrix<f64>,
    y: &DVector<f64>,
    link: impl Fn(f64) -> (f64, f64),
    max_steps: usize,
) {
    let design = x.clone().insert_column(x.ncols(), 1.0);
    let mut params = DVector::zeros(design.ncols());
    for _ in 0..max_steps {
        let (mut errors, mut weighted) = (&design * &params, design.clone());
        for (row, error) in errors.iter_mut().enumerate() {
            let (mean, slope) = link(*error);
            *error = mean - y[row];
            weighted.row_mut(row).scale_mut(slope);
        }
        let step = design.tr_mul(&weighted).cholesky().unwrap().solve(&design.tr_mul(&errors));
        params -= &step;
        if step.amax() < 1e-8 {
            break;
        }
    }
    black_box(params);
}

/// People run such a fit for each of many groups.
fn small_fits(criterion: &mut Criterion) {
    for (rows, width) in [(50, 3), (1000, 10)] {
        for is_logistic in [false, true] {
            let draw = if is_logistic { synthetic::classification } else { synthetic::regression };
            let (data, _) = draw(rows, width, 1).unwrap();
            let x = DMatrix::from_row_iterator(
                rows,
                width,
                examples(&data).flat_map(|(x, _)| x.iter().copied()),
            );
            let y = DVector::from_column_slice(data.targets());
            let (name, loss): (_, &dyn Objective) =
                if is_logistic { ("logistic", &LogisticLoss) } else { ("squared", &SquaredLoss) };
            let fit = || _ = black_box(talweg::fit(&Dataset::new(&x, &y).unwrap(), loss).unwrap());
            let logistic =
                |score| (probability(score), probability(score) * (1.0 - probability(score)));
            compare(criterion, &format!("a {name} fit of {rows} x {width}"), rows, fit, || {
                match is_logistic {
                    true => newton_by_hand(&x, &y, logistic, 100),
                    false => newton_by_hand(&x, &y, |score| (score, 1.0), 1),
                }
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = linear, own_model, sparse, online, small_fits
}
criterion_main!(benches);
