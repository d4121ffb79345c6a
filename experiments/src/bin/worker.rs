//! The Rust side of `compare.py`: reads one JSON request a line, and answers with a time and a model.

#[path = "../../../benches/common/mod.rs"]
mod common;
#[path = "../../../examples/own/network.rs"]
mod network;

use std::hint::black_box;
use std::time::Instant;
use std::{fs, io, thread};

use common::{DownstreamMomentum, DownstreamSquared, read_once};
use network::{Activation, Network};
use serde::Deserialize;
use serde_json::json;
use talweg::formula::{Curve, DualNum};
use talweg::io::Svmlight;
use talweg::nalgebra::{DMatrix, DMatrixView, DVectorView};
use talweg::prelude::*;
use talweg::table::Family;
use talweg::{PenaltyPath, Real, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    task: String,
    path: String,
    features: usize,
    loss: String,
    l1: f64,
    l2: f64,
    penalties: Vec<f64>,
    rule: String,
    average: bool,
    in_order: bool,
    rate: f64,
    tolerance: Option<f64>,
    epochs: usize,
    single: bool,
    hidden: usize,
    batch_size: usize,
}

/// Plain vectors, as a user would hold them. `offsets` is empty for dense data.
#[derive(Default)]
struct Arrays {
    features: usize,
    classes: usize,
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
        let values = floats("values");
        let targets = floats("targets");
        let offsets = integers("offsets");
        let dense_rows = if offsets.is_empty() { targets.len() } else { 0 };
        let matrix =
            DMatrix::from_row_slice(dense_rows, features, &values[..dense_rows * features]);
        let singles = values.iter().map(|&value| value as f32).collect();
        let classes = 1 + targets.iter().copied().fold(0.0, f64::max) as usize;
        Self {
            features,
            classes,
            values,
            singles,
            offsets,
            indices: integers("indices"),
            targets,
            matrix,
        }
    }

    fn dataset<'a, T: Real>(&'a self, values: &'a [T]) -> Result<Dataset<'a, T>> {
        if !self.offsets.is_empty() {
            return Dataset::from_csr(
                &self.offsets,
                &self.indices,
                values,
                self.features,
                &self.targets,
            );
        }
        Dataset::from_rows(values, self.features, &self.targets)
    }
}

/// Weights, then the intercept.
type Params = Vec<f64>;

impl Request {
    fn rule(&self) -> Rule {
        match self.rule.as_str() {
            "momentum" => Rule::momentum(),
            "adagrad" => Rule::adagrad(),
            "adam" => Rule::adam(),
            _ => Rule::Plain,
        }
    }

    fn optimizer<T: Real>(&self) -> Box<dyn Optimizer<LinearModel<T>>> {
        let rate = Constant::new(self.rate);
        let sgd = if self.in_order { Sgd::new(rate).in_order() } else { Sgd::new(rate) };
        match self.task.as_str() {
            "sgd" if self.rule == "downstream" => sgd.with_rule(DownstreamMomentum(0.9)).boxed(),
            "sgd" if self.average => sgd.with_averaging().boxed(),
            "sgd" => sgd.with_rule(self.rule()).boxed(),
            "minibatch" => MiniBatch::new(256, rate).in_order().boxed(),
            "gd" => GradientDescent::new(rate).boxed(),
            "online" => Online::new().in_order().boxed(),
            _ => self.tolerance.into_iter().fold(Auto::new(), Auto::with_tolerance).boxed(),
        }
    }
}

/// Each row's loss from before its step: of SGD if there is a rate, and else of `Online`.
fn steps(data: &Dataset, request: &Request) -> Result<Vec<f64>> {
    let mut model = LinearModel::new(data.n_features());
    let mut online = Online::new();
    let mut sgd = Sgd::new(Constant::new(request.rate)).with_rule(request.rule());
    let step = |(x, &y)| match request.rate {
        0.0 => online.step(&mut model, x, y, &LogisticLoss),
        _ => sgd.step(&mut model, x, y, &LogisticLoss),
    };
    data.rows().zip(data.targets()).map(step).collect()
}

fn train<T: Real>(data: &dyn Source<T>, request: &Request, classes: usize) -> Result<Params> {
    let loss = match request.loss.as_str() {
        "downstream" => Box::new(DownstreamSquared),
        name => name.parse::<Family>()?.loss(classes),
    };
    let loss = loss.with_l1(request.l1).with_l2(request.l2);
    let path = if request.l1 > 0.0 { PenaltyPath::l1() } else { PenaltyPath::l2() };
    let path = path.with_penalties(request.penalties.clone());
    let model = match request.task.as_str() {
        "fit" | "fit matrix" => talweg::fit(data, loss)?,
        "path" => path.fit(data, loss)?.pop().ok_or(talweg::Error::Empty)?.1,
        "validate" => path.cross_validate(data, loss)?.model,
        _ => {
            let mut model = LinearModel::new(data.n_features())
                .with_outputs(if request.loss == "softmax" { classes } else { 1 });
            request.optimizer().fit(&mut model, data, &loss, request.epochs)?;
            model
        }
    };
    Ok(model.params().iter().map(|param| param.widen()).collect())
}

/// Adam on a network with one hidden layer. The weights of each layer come before all biases.
fn train_network(arrays: &Arrays, request: &Request) -> Result<Params> {
    let data = arrays.dataset(&arrays.values)?;
    let mut model =
        Network::new(&[arrays.features, request.hidden, arrays.classes], Activation::Relu, 0);
    let mut adam =
        MiniBatch::new(request.batch_size, Constant::new(request.rate)).with_rule(Rule::adam());
    adam.fit(&mut model, &data, &Softmax::new(arrays.classes), request.epochs)?;
    Ok(model.params().as_slice().to_vec())
}

/// `size·exp(−rate·x) + floor`, by least squares.
fn fit_decay(arrays: &Arrays) -> Result<Params> {
    let mut curve =
        Curve::new([4.0, 0.5, 1.3], |[size, rate, floor], [x]| size * (-rate * x).exp() + floor);
    let report =
        Auto::new().fit(&mut curve, &arrays.dataset(&arrays.values)?, &SquaredLoss, 100)?;
    report.require_convergence().map(|()| curve.values.to_vec())
}

/// The normal equations through nalgebra's matrix product, with half of the rows on each core.
fn normal_equations(arrays: &Arrays) -> Params {
    let n = arrays.targets.len();
    let d = arrays.features;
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
    let means = (a.2 + b.2) / n as f64;
    let mean_y = arrays.targets.iter().sum::<f64>() / n as f64;
    let gram = (a.0 + b.0) / n as f64 - &means * means.transpose();
    let weights =
        gram.cholesky().expect("full rank").solve(&((a.1 + b.1) / n as f64 - &means * mean_y));
    weights.iter().copied().chain([mean_y - weights.dot(&means)]).collect()
}

fn run(arrays: &Arrays, request: &Request) -> Result<Params> {
    let read = |values| _ = black_box(read_once(values));
    match request.task.as_str() {
        "read" => [&arrays.values, &arrays.targets].into_iter().for_each(|values| read(values)),
        "normal equations" => return Ok(normal_equations(arrays)),
        "decay" => return fit_decay(arrays),
        "network" => return train_network(arrays, request),
        "fit matrix" => return train(&Dataset::new(&arrays.matrix, &arrays.targets)?, request, 1),
        // A step size that diverges has no losses to show.
        "steps" => return Ok(steps(&arrays.dataset(&arrays.values)?, request).unwrap_or_default()),
        _ if !request.path.is_empty() => {
            return train::<f64>(
                &Svmlight::new().with_features(arrays.features).stream(&request.path)?,
                request,
                1,
            );
        }
        _ if request.single => {
            return train(&arrays.dataset(&arrays.singles)?, request, arrays.classes);
        }
        _ => return train(&arrays.dataset(&arrays.values)?, request, arrays.classes),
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
        let seconds = started.elapsed().as_secs_f64();
        println!("{}", json!({ "seconds": seconds, "params": params }));
    }
    Ok(())
}
