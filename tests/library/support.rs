//! Data and assertions that the tests share.

use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use talweg::prelude::*;
use talweg::{Real, Report, Result};

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }
}

/// The same cases on every run.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Examples as plain vectors, for tests to change and for reference code to read.
#[derive(Clone, Debug)]
pub struct Examples {
    pub x: Vec<Vec<f64>>,
    pub y: Vec<f64>,
}

impl Examples {
    /// Normal features, of which `density` are not zero, and `y = 0.5 + Σ ±xⱼ + noise`.
    pub fn draw(rows: usize, width: usize, density: f64, seed: u64) -> Self {
        let mut random = Random::new(seed);
        let mut value = || if random.uniform() < density { random.normal() } else { 0.0 };
        let x: Vec<Vec<f64>> = (0..rows).map(|_| (0..width).map(|_| value()).collect()).collect();
        let score = |row: &Vec<f64>| row.iter().fold(0.0, |sum, x| x - sum);
        Self { y: x.iter().map(|row| 0.5 + score(row) + random.normal()).collect(), x }
    }

    pub fn map_targets(mut self, map: impl Fn(f64) -> f64) -> Self {
        self.y.iter_mut().for_each(|y| *y = map(*y));
        self
    }

    pub fn binary(self) -> Self {
        self.map_targets(|y| f64::from(y > 0.0))
    }

    pub fn three_classes(self) -> Self {
        self.map_targets(|y| f64::from(y > 0.0) + f64::from(y > 1.0))
    }

    pub fn counts(self) -> Self {
        self.map_targets(|y| (0.5 * y).exp().floor())
    }

    pub fn map_rows(mut self, mut map: impl FnMut(&mut Vec<f64>)) -> Self {
        self.x.iter_mut().for_each(&mut map);
        self
    }

    pub fn pick(&self, rows: &[usize]) -> Self {
        let x = rows.iter().map(|&i| self.x[i].clone()).collect();
        Self { x, y: rows.iter().map(|&i| self.y[i]).collect() }
    }

    pub fn sorted_by_target(&self) -> Self {
        let mut order: Vec<usize> = (0..self.y.len()).collect();
        order.sort_by(|&a, &b| self.y[a].total_cmp(&self.y[b]));
        self.pick(&order)
    }

    pub fn width(&self) -> usize {
        self.x[0].len()
    }

    pub fn dense<T: Real>(&self) -> Dataset<'static, T> {
        let values: Vec<T> = self.x.iter().flatten().map(|&x| T::narrow(x)).collect();
        Dataset::from_rows(values, self.width(), self.y.clone()).unwrap()
    }

    /// The first column is stored even where it is zero.
    pub fn sparse<T: Real>(&self) -> Dataset<'static, T> {
        let mut offsets = vec![0];
        let mut indices = Vec::new();
        let mut values = Vec::new();
        for row in &self.x {
            for (j, &x) in row.iter().enumerate().filter(|&(j, &x)| x != 0.0 || j == 0) {
                indices.push(j);
                values.push(T::narrow(x));
            }
            offsets.push(indices.len());
        }
        Dataset::from_csr(offsets, indices, values, self.width(), self.y.clone()).unwrap()
    }
}

/// One feature per row.
pub fn line(x: &[f64], y: &[f64]) -> Dataset<'static> {
    Dataset::from_rows(x.to_vec(), 1, y.to_vec()).unwrap()
}

/// No features, so that a model has only its intercept.
pub fn targets_only(y: Vec<f64>) -> Dataset<'static> {
    Dataset::from_rows(Vec::new(), 0, y).unwrap()
}

/// A data set shown in chunks of a given size.
pub struct Chunked<'a>(pub &'a Dataset<'a>, pub usize);

impl Source for Chunked<'_> {
    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset) -> Result<()>) -> Result<()> {
        let Self(data, size) = *self;
        let end = |start: usize| data.n_rows().min(start + size);
        (0..data.n_rows()).step_by(size).try_for_each(|at| visit(&data.slice(at..end(at))?))
    }
}

pub fn model_for<T: Real>(data: &dyn Source<T>, loss: &dyn Objective) -> LinearModel<T> {
    LinearModel::new(data.n_features()).for_loss(loss)
}

pub fn run_auto<T: Real>(
    mut auto: Auto,
    data: &dyn Source<T>,
    loss: &dyn Objective,
) -> (LinearModel<T>, Report) {
    let mut model = model_for(data, loss);
    let report = auto.fit(&mut model, data, loss, Auto::MAX_EPOCHS).unwrap();
    (model, report)
}

/// Each number is within `tolerance`: absolutely below 1, and relatively above.
#[track_caller]
pub fn assert_close<'a, T: Real>(
    found: impl IntoIterator<Item = &'a T>,
    expected: &[f64],
    tolerance: f64,
) {
    let found: Vec<T> = found.into_iter().copied().collect();
    let near = |(a, b): (&T, &f64)| (a.widen() - b).abs() <= tolerance * b.abs().max(1.0);
    let close = found.len() == expected.len() && found.iter().zip(expected).all(near);
    assert!(close, "found {found:?}\nexpected {expected:?}");
}

#[track_caller]
pub fn assert_relative(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "found {found:e}, expected {expected:e}");
}

/// The result is an error, and its message holds `part`.
#[track_caller]
pub fn assert_says<T>(result: Result<T>, part: &str) {
    let Err(error) = result else { panic!("no error; expected {part:?}") };
    assert!(error.to_string().contains(part), "{error:?} says {:?}", error.to_string());
}

pub fn rules() -> [Rule; 4] {
    [Rule::Plain, Rule::momentum(), Rule::adagrad(), Rule::adam()]
}

/// Numbers from `tests/fixtures/sklearn_values.py`.
pub fn numbers(name: &str) -> Vec<f64> {
    let mut file: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/sklearn.json")).unwrap();
    serde_json::from_value(file["numbers"][name].take()).unwrap()
}

/// A made-up table in `tests/fixtures`.
pub fn fixture(name: &str) -> Examples {
    let text = std::fs::read_to_string(format!(
        "{}/tests/fixtures/{name}.csv",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    let rows =
        text.lines().filter_map(|line| line.split(',').map(|cell| cell.parse().ok()).collect());
    let mut x: Vec<Vec<f64>> = rows.collect();
    Examples { y: x.iter_mut().map(|row| row.pop().unwrap()).collect(), x }
}

/// One of seven losses, with targets that suit it. The third and sixth have kinks.
pub fn with_loss(data: Examples, kind: i32) -> (Examples, Box<dyn Objective>) {
    match kind {
        0 => (data, Box::new(SquaredLoss)),
        1 => (data, Box::new(HuberLoss::new(0.1))),
        2 => (data, Box::new(QuantileLoss::new(0.9))),
        3 => (data.counts(), Box::new(PoissonLoss)),
        4 => (data.binary(), Box::new(LogisticLoss)),
        5 => (data.binary(), Box::new(HingeLoss)),
        _ => (data.three_classes(), Box::new(Softmax::new(3))),
    }
}

/// A loss from two functions, with none of the optional methods.
#[derive(Clone, Copy)]
pub struct Bare(pub fn(f64, f64) -> f64, pub fn(f64, f64) -> f64);

impl Loss for Bare {
    fn value(&self, prediction: f64, target: f64) -> f64 {
        self.0(prediction, target)
    }

    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        self.1(prediction, target)
    }
}

/// Rows like documents, each with some common words and many rare ones. A word's odds are about one
/// over its rank, and the words of a row share one of four topics. One word in `spacing` matters.
pub fn documents(rows: usize, width: usize, spacing: usize, seed: u64) -> Examples {
    let mut random = Random::new(seed);
    let mut data = Examples { x: Vec::new(), y: Vec::new() };
    for _ in 0..rows {
        let mut row = vec![0.0; width];
        let topic = (4.0 * random.uniform()) as usize;
        for _ in 0..15 {
            row[(4 * (width as f64 / 4.0).powf(random.uniform()) as usize + topic) % width] = 1.0;
        }
        let score = row.iter().step_by(spacing).fold(0.0, |sum, x| x - sum);
        data.y.push(0.5 + score + random.normal());
        data.x.push(row);
    }
    data
}

/// The first model's loss on `test`, over the second's.
pub fn loss_ratio(models: [&LinearModel; 2], test: &Dataset, loss: &dyn Objective) -> f64 {
    let [ours, other] = models.map(|model| model.loss(test, loss).unwrap());
    assert!(other > 0.0);
    ours / other
}

pub fn one_pass(data: &dyn Source, loss: &dyn Objective) -> (LinearModel, Online) {
    let mut model = model_for(data, loss);
    let mut online = Online::new();
    online.fit(&mut model, data, loss, 1).unwrap();
    (model, online)
}

/// The `ratios` of the seven losses are below `bound` on average. One pass is noisy, so a single
/// loss may be two points above it.
#[track_caller]
pub fn assert_typically_below(ratios: &[f64], bound: f64) {
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    assert!(mean < bound && ratios.iter().all(|&ratio| ratio < bound + 0.02), "{ratios:?}");
}
