//! The Rust side of `compare.py`: reads one JSON request a line, and answers with a time and a model.

#[path = "../common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::Instant;
use std::{fs, io, thread};

use common::{DownstreamSquared, read_once};
use serde::Deserialize;
use serde_json::json;
use talweg::io::Svmlight;
use talweg::nalgebra::{DMatrix, DMatrixView, DVector, DVectorView};
use talweg::prelude::*;
use talweg::{Real, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    task: String,
    path: String,
    features: usize,
    loss: String,
    l2: f64,
    rate: f64,
    tolerance: Option<f64>,
    epochs: usize,
    single: bool,
    /// Use only this many rows, if not zero.
    rows: usize,
}

/// Plain vectors, as a user would hold them. `offsets` is empty for dense data.
#[derive(Default)]
struct Arrays {
    features: usize,
    values: Vec<f64>,
    singles: Vec<f32>,
    offsets: Vec<usize>,
    indices: Vec<usize>,
    targets: Vec<f64>,
    matrix: DMatrix<f64>,
}

impl Arrays {
    fn load(folder: &str, features: usize) -> Self {
        fn read<T>(path: String, convert: fn([u8; 8]) -> T) -> Vec<T> {
            fs::read(path)
                .unwrap_or_default()
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| convert(bytes))
                .collect()
        }
        let floats = |name| read(format!("{folder}/{name}"), f64::from_ne_bytes);
        let integers =
            |name| read(format!("{folder}/{name}"), |bytes| u64::from_ne_bytes(bytes) as usize);
        let (values, targets, offsets) = (floats("values"), floats("targets"), integers("offsets"));
        let dense_rows = if offsets.is_empty() { targets.len() } else { 0 };
        let matrix =
            DMatrix::from_row_slice(dense_rows, features, &values[..dense_rows * features]);
        let singles = values.iter().map(|&value| value as f32).collect();
        Self { features, values, singles, offsets, indices: integers("indices"), targets, matrix }
    }

    fn dataset<'a, T: Real>(&'a self, values: &'a [T], rows: usize) -> Result<Dataset<'a, T>> {
        if !self.offsets.is_empty() {
            return Dataset::from_csr(
                &self.offsets,
                &self.indices,
                values,
                self.features,
                &self.targets,
            );
        }
        let rows = if rows == 0 { self.targets.len() } else { rows };
        Dataset::from_rows(&values[..rows * self.features], self.features, &self.targets[..rows])
    }
}

/// Weights, then the intercept.
type Params = Vec<f64>;

fn train<T: Real>(data: &dyn Source<T>, request: &Request) -> Result<Params> {
    let loss: Box<dyn Objective> = match request.loss.as_str() {
        "logistic" => Box::new(LogisticLoss),
        "downstream" => Box::new(DownstreamSquared),
        _ => Box::new(SquaredLoss),
    };
    let (loss, rate) = (loss.with_l2(request.l2), Constant::new(request.rate));
    let mut model = LinearModel::new(data.n_features());
    match request.task.as_str() {
        "sgd" => Sgd::new(rate).fit(&mut model, data, &loss, request.epochs).map(drop)?,
        "sgd averaged" => Sgd::new(rate)
            .with_averaging()
            .fit(&mut model, data, &loss, request.epochs)
            .map(drop)?,
        "sgd in order" | "text" => {
            Sgd::new(rate).in_order().fit(&mut model, data, &loss, request.epochs).map(drop)?
        }
        "minibatch" => MiniBatch::new(256, rate)
            .in_order()
            .fit(&mut model, data, &loss, request.epochs)
            .map(drop)?,
        "gd" => {
            GradientDescent::new(rate).fit(&mut model, data, &loss, request.epochs).map(drop)?
        }
        "auto" => {
            let mut auto = request
                .tolerance
                .map_or(Auto::new(), |tolerance| Auto::new().with_tolerance(tolerance));
            auto.fit(&mut model, data, &loss, request.epochs).map(drop)?;
        }
        _ => model = talweg::fit(data, loss)?,
    }
    Ok(model.params().iter().map(|param| param.widen()).collect())
}

/// The normal equations through nalgebra's matrix product, with half of the rows on each core.
fn normal_equations(arrays: &Arrays) -> Params {
    let (n, d) = (arrays.targets.len(), arrays.features);
    let half = |rows: std::ops::Range<usize>| {
        let values = &arrays.values[rows.start * d..rows.end * d];
        let transposed = DMatrixView::from_slice(values, d, rows.len());
        let x = DMatrixView::from_slice_with_strides(values, rows.len(), d, d, 1);
        let y = DVectorView::from_slice(&arrays.targets[rows.clone()], rows.len());
        (transposed * x, transposed * y, transposed.column_sum())
    };
    let (a, b) = thread::scope(|scope| {
        let other = scope.spawn(|| half(0..n / 2));
        (half(n / 2..n), other.join().expect("no panic"))
    });
    let (means, mean_y) = ((a.2 + b.2) / n as f64, arrays.targets.iter().sum::<f64>() / n as f64);
    let gram = (a.0 + b.0) / n as f64 - &means * means.transpose();
    let weights =
        gram.cholesky().expect("full rank").solve(&((a.1 + b.1) / n as f64 - &means * mean_y));
    weights.iter().copied().chain([mean_y - weights.dot(&means)]).collect()
}

/// Shuffled SGD as one would first write it with nalgebra.
fn obvious_loop(arrays: &Arrays, request: &Request) -> Params {
    use rand::{SeedableRng, seq::SliceRandom};
    let (mut weights, mut intercept) = (DVector::zeros(arrays.features), 0.0);
    let mut order: Vec<usize> = (0..arrays.targets.len()).collect();
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0);
    for _ in 0..request.epochs {
        order.shuffle(&mut rng);
        for &i in &order {
            let x = arrays.matrix.row(i).transpose();
            let step = request.rate * (x.dot(&weights) + intercept - arrays.targets[i]);
            weights.axpy(-step, &x, 1.0);
            intercept -= step;
        }
    }
    weights.iter().copied().chain([intercept]).collect()
}

fn run(arrays: &Arrays, request: &Request) -> Result<Params> {
    let read = |values| _ = black_box(read_once(values));
    match request.task.as_str() {
        "read" => [&arrays.values, &arrays.targets].into_iter().for_each(|values| read(values)),
        "normal equations" => return Ok(normal_equations(arrays)),
        "obvious loop" => return Ok(obvious_loop(arrays, request)),
        "fit matrix" => return train(&Dataset::new(&arrays.matrix, &arrays.targets)?, request),
        "text" => {
            return train::<f64>(
                &Svmlight::new().with_features(arrays.features).stream(&request.path)?,
                request,
            );
        }
        _ if request.single => {
            return train(&arrays.dataset(&arrays.singles, request.rows)?, request);
        }
        _ => return train(&arrays.dataset(&arrays.values, request.rows)?, request),
    }
    Ok(Vec::new())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arrays = Arrays::default();
    for line in io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        if request.task == "load" {
            arrays = Arrays::load(&request.path, request.features);
            println!("{}", json!({}));
            continue;
        }
        let started = Instant::now();
        let params = run(&arrays, &request)?;
        println!("{}", json!({ "seconds": started.elapsed().as_secs_f64(), "params": params }));
    }
    Ok(())
}
