//! `SelfTuning` against tuned Adam: `cargo run --release -p experiments --bin self_tuning`.
//!
//! Each figure is a held-out loss, divided by that of Adam at the best of nine step sizes with linear
//! decay. That step size is chosen on the same held-out rows. Losses are means over two seeds.
//!
//! Arguments add tables of numbers, with the target last: `-- classes=FILE` or `-- numbers=FILE`.

#[path = "../../../examples/own/factorization.rs"]
mod factorization;
#[path = "../../../examples/own/network.rs"]
mod network;

use factorization::{Factorization, ratings};
use network::Activation::{Relu, Tanh};
use network::{Network, clouds};
use talweg::io::Csv;
use talweg::nalgebra::{DMatrix, DVectorView, DVectorViewMut, Vector2};
use talweg::prelude::*;
use talweg::{EarlyStopping, Result, synthetic};

const RATES: [f64; 9] = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 3.0];
const BATCH_SIZE: usize = 32;
const SEEDS: u64 = 2;
/// Each run makes about this many updates, within the range of epochs below.
const UPDATES: usize = 5000;
const LEAST_EPOCHS: usize = 5;
const MAX_EPOCHS: usize = 100;
/// On a table of classes, both sides stop early. They wait this many epochs for a better held-out loss.
const PATIENCE: usize = 10;

/// `a·(1 − exp(−b·x))`, whose two parameters differ by six orders of magnitude.
struct Saturation(Vector2<f64>);

impl Model for Saturation {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        1
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.0.as_view()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.0.as_view_mut()
    }

    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        outputs[0] = -self.0[0] * (-self.0[1] * x.get(0)).exp_m1();
    }

    fn backward(&self, x: Row, by: DVectorView<f64>, mut gradient: DVectorViewMut<f64>) {
        let rest = (-self.0[1] * x.get(0)).exp();
        gradient += by[0] * Vector2::new(1.0 - rest, self.0[0] * x.get(0) * rest);
    }
}

fn compare<M: Model<Scalar = f64>>(
    name: &str,
    untrained: impl Fn(u64) -> M,
    data: &Dataset,
    loss: &dyn Objective,
) -> Result<f64> {
    compare_stopping(false, name, untrained, data, loss)
}

/// Prints one problem's line, and returns `SelfTuning`'s ratio.
fn compare_stopping<M: Model<Scalar = f64>>(
    stops_early: bool,
    name: &str,
    untrained: impl Fn(u64) -> M,
    data: &Dataset,
    loss: &dyn Objective,
) -> Result<f64> {
    let (training, test) = data.split(0.2, 0)?;
    let batches = training.n_rows().div_ceil(BATCH_SIZE);
    let epochs =
        if stops_early { MAX_EPOCHS } else { (UPDATES / batches).clamp(LEAST_EPOCHS, MAX_EPOCHS) };
    let held_out = |optimizer: &dyn Fn(u64) -> Box<dyn Optimizer<M>>| {
        let run = |seed| {
            let mut model = untrained(seed);
            let mut optimizer = match stops_early {
                true => EarlyStopping::new(optimizer(seed), &test, PATIENCE).boxed(),
                false => optimizer(seed),
            };
            let outcome = optimizer.fit(&mut model, &training, loss, epochs);
            outcome.and_then(|_| model.loss(&test, loss)).unwrap_or(f64::INFINITY)
        };
        (0..SEEDS).map(run).sum::<f64>() / SEEDS as f64
    };
    let by_rate = RATES.map(|rate| {
        let decay = move |step: u64| rate * (1.0 - step as f64 / (epochs * batches) as f64);
        held_out(&|seed| {
            MiniBatch::new(BATCH_SIZE, decay).with_rule(Rule::adam()).with_seed(seed).boxed()
        })
    });
    let best = (0..RATES.len()).min_by(|&a, &b| by_rate[a].total_cmp(&by_rate[b])).unwrap_or(0);
    let usual = by_rate[2] / by_rate[best];
    let ours = held_out(&|seed| SelfTuning::new().with_seed(seed).boxed()) / by_rate[best];
    println!("| {name} | {} | {usual:.2} | {ours:.2} |", RATES[best]);
    Ok(ours)
}

/// Standard normal features. A target is a function of its row and of one more such number.
fn with_targets(
    rows: usize,
    width: usize,
    target: impl Fn(Row, f64) -> f64,
) -> Result<Dataset<'static>> {
    let (normal, _) = synthetic::regression(rows, width + 1, 0)?;
    let x = Vec::from_iter(normal.rows().flat_map(|z| (0..width).map(move |j| z.get(j))));
    Dataset::from_rows(x, width, Vec::from_iter(normal.rows().map(|z| target(z, z.get(width)))))
}

fn shrunk<M: Model<Scalar = f64>>(mut model: M) -> M {
    model.params_mut().scale_mut(1e-3);
    model
}

fn made_up() -> Result<Vec<f64>> {
    let net = |widths: &'static [usize], kind| move |seed| Network::new(widths, kind, seed);
    let surface = |x: Row, noise: f64| {
        (2.0 * x.get(0)).sin() + x.get(1) * x.get(2) + x.get(3).abs() + 0.5 * x.get(4) + 0.3 * noise
    };
    let smooth = with_targets(10_000, 8, surface)?;
    let dollars = with_targets(10_000, 8, |x, noise| 2e5 + 5e4 * surface(x, noise))?;
    let few = with_targets(1200, 5, |x, noise| 120.0 + 5.0 * surface(x, noise))?;
    let counts = with_targets(10_000, 8, |x, noise| (2.0 + 0.3 * surface(x, noise)).exp().floor())?;
    let claims = with_targets(20_000, 4, |x, noise| 1e3 * (x.get(0) + noise - 3.3).max(0.0))?;
    let two_classes =
        with_targets(10_000, 20, |x, noise| f64::from(surface(x, 3.0 * noise) > 0.8))?;
    let times = Vec::from_iter((0..2000).map(|at| 50.0 + 0.4 * f64::from(at)));
    let (noise, _) = synthetic::regression(times.len(), 1, 0)?;
    let uptake =
        times.iter().zip(noise.rows()).map(|(t, z)| -240.0 * (-2e-3 * t).exp_m1() + 5.0 * z.get(0));
    let uptake = Dataset::from_rows(&times, 1, Vec::from_iter(uptake))?;
    let exact = ratings(1000, 50_000)?;
    let (noise, _) = synthetic::regression(exact.n_rows(), 1, 1)?;
    let noisy = exact.targets().iter().zip(noise.rows()).map(|(y, z)| y + 0.3 * z.get(0));
    let noisy = Dataset::new(&exact, Vec::from_iter(noisy))?;

    Ok(vec![
        compare(
            "10 classes, 64-32-10",
            net(&[64, 32, 10], Relu),
            &clouds(20_000, 64, 10, 0)?,
            &Softmax::new(10),
        )?,
        compare(
            "26 classes, 16-64-26",
            net(&[16, 64, 26], Relu),
            &clouds(20_000, 16, 26, 0)?,
            &Softmax::new(26),
        )?,
        compare(
            "5 classes, two tanh layers",
            net(&[8, 32, 32, 5], Tanh),
            &clouds(10_000, 8, 5, 0)?,
            &Softmax::new(5),
        )?,
        compare("2 classes, 20-32-1", net(&[20, 32, 1], Relu), &two_classes, &LogisticLoss)?,
        compare("a surface, 8-64-1", net(&[8, 64, 1], Relu), &smooth, &SquaredLoss)?,
        compare("the same, in dollars", net(&[8, 64, 1], Relu), &dollars, &SquaredLoss)?,
        compare(
            "the same, its 0.9 quantile",
            net(&[8, 64, 1], Relu),
            &smooth,
            &QuantileLoss::new(0.9),
        )?,
        compare("1,200 rows far from zero, tanh", net(&[5, 32, 1], Tanh), &few, &SquaredLoss)?,
        compare("counts, Poisson", net(&[8, 32, 1], Relu), &counts, &PoissonLoss)?,
        compare("claims, 99% of them zero", net(&[4, 16, 1], Relu), &claims, &SquaredLoss)?,
        compare(
            "linear, logistic",
            |_| LinearModel::new(50),
            &synthetic::classification(20_000, 50, 0)?.0,
            &LogisticLoss,
        )?,
        compare("matrix factorisation", |_| Factorization::new(1000), &noisy, &SquaredLoss)?,
        compare(
            "the same, from tiny weights",
            |_| shrunk(Factorization::new(1000)),
            &noisy,
            &SquaredLoss,
        )?,
        compare(
            "a surface, from tiny weights",
            |seed| shrunk(Network::new(&[8, 64, 1], Relu, seed)),
            &smooth,
            &SquaredLoss,
        )?,
        compare("linear, in dollars", |_| LinearModel::new(8), &dollars, &SquaredLoss)?,
        compare(
            "a(1 − exp(−bx))",
            |_| Saturation(Vector2::new(500.0, 1e-4)),
            &uptake,
            &SquaredLoss,
        )?,
    ])
}

/// Two networks with one hidden layer, on standardised columns.
fn from_file(path: &str, has_classes: bool) -> Result<Vec<f64>> {
    let raw = Csv::new().read(path)?.data;
    let mut x = DMatrix::zeros(raw.n_rows(), raw.n_features());
    raw.rows().enumerate().for_each(|(i, row)| row.iter().for_each(|(j, value)| x[(i, j)] = value));
    for mut column in x.column_iter_mut() {
        column.add_scalar_mut(-column.mean());
        column /= column.variance().sqrt().max(f64::MIN_POSITIVE);
    }
    let data = Dataset::new(&x, raw.targets())?;
    let outputs = if has_classes {
        1 + data.targets().iter().copied().fold(0.0, f64::max) as usize
    } else {
        1
    };
    let loss: &dyn Objective = if has_classes { &Softmax::new(outputs) } else { &SquaredLoss };
    let name = path.rsplit('/').next().unwrap_or(path);
    let with = |(kind, hidden, label)| {
        let untrained = |seed| Network::new(&[x.ncols(), hidden, outputs], kind, seed);
        compare_stopping(has_classes, &format!("{name}, {label}"), untrained, &data, loss)
    };
    [(Relu, 64, "ReLU"), (Tanh, 32, "tanh")].into_iter().map(with).collect()
}

fn main() -> Result<()> {
    println!(
        "| problem | Adam's best step | Adam at 0.001 | `SelfTuning` |\n| --- | ---: | ---: | ---: |"
    );
    let mut ratios = made_up()?;
    for argument in std::env::args() {
        if let Some((kind, path)) = argument.split_once('=') {
            ratios.extend(from_file(path, kind == "classes")?);
        }
    }
    ratios.sort_by(f64::total_cmp);
    println!("median {:.2}, worst {:.2}", ratios[ratios.len() / 2], ratios[ratios.len() - 1]);
    Ok(())
}
