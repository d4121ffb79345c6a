//! Stochastic passes beside the work that they compete with: `cargo run --release -p experiments --bin ratios`.
//!
//! The two sides of a ratio take turns, and each counts with its median time. An argument runs only
//! the lines that contain it.

use std::hint::black_box;
use std::time::Instant;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use talweg::prelude::*;
use talweg::synthetic;

const REPEATS: usize = 7;
const ROWS: usize = 1_000_000;
const SPARSE_ROWS: usize = 500_000;
const SPARSE_WIDTH: usize = 1 << 20;
const SPARSE_NON_ZEROS: usize = 50;

/// Trains a new model, and returns it.
type Side<'a> = &'a dyn Fn() -> LinearModel;

fn is_wanted(name: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    filters.peek().is_none() || filters.any(|filter| name.contains(&filter))
}

fn compare(name: &str, sides: [Side; 2], data: &Dataset, loss: &dyn Objective) {
    compare_on(name, sides, [(data, loss); 2]);
}

/// Each side is scored on its own problem.
fn compare_on(name: &str, sides: [Side; 2], problems: [(&Dataset, &dyn Objective); 2]) {
    let mut millis = [Vec::new(), Vec::new()];
    let mut losses = [0.0; 2];
    for repeat in 0..REPEATS {
        for (side, train) in sides.iter().enumerate() {
            let start = Instant::now();
            let model = black_box(train());
            millis[side].push(1e3 * start.elapsed().as_secs_f64());
            if repeat == 0 {
                losses[side] = model.loss(problems[side].0, problems[side].1).unwrap();
            }
        }
    }
    let [ours, other] = millis.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[REPEATS / 2]
    });
    let [our_loss, other_loss] = losses;
    let ratio = ours / other;
    println!("{name:44} {ours:8.1} {our_loss:9.6} {other:8.1} {other_loss:9.6} {ratio:6.2}");
}

fn one_epoch(
    mut optimizer: impl Optimizer<LinearModel>,
    data: &Dataset,
    loss: &dyn Objective,
) -> LinearModel {
    let mut model = LinearModel::new(data.n_features()).for_loss(loss);
    optimizer.fit(&mut model, data, loss, 1).unwrap();
    model
}

fn online_over_fit() {
    for width in [20, 100] {
        for (loss_name, loss) in
            [("logistic", &LogisticLoss as &dyn Loss), ("squared", &SquaredLoss)]
        {
            let name = format!("Online over fit, {loss_name}, 10⁶ × {width}");
            if is_wanted(&name) {
                let draw = if loss.is_binary() {
                    synthetic::classification
                } else {
                    synthetic::regression
                };
                let (data, _) = draw(ROWS, width, 0).unwrap();
                let online = || one_epoch(Online::new().in_order(), &data, &loss);
                compare(&name, [&online, &|| talweg::fit(&data, loss).unwrap()], &data, &loss);
            }
        }
    }
}

/// Rows of unit length, whose features are drawn with odds of about 1/rank, and scattered.
fn zipf() -> Dataset<'static> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut offsets = vec![0];
    let mut indices = Vec::new();
    let mut values = Vec::new();
    let mut labels = Vec::new();
    for _ in 0..SPARSE_ROWS {
        let rank = |_| (SPARSE_WIDTH as f64).powf(rng.random()) as usize;
        let ranks = (0..SPARSE_NON_ZEROS).map(rank);
        let mut row = Vec::from_iter(ranks.map(|rank| rank.wrapping_mul(40_503) % SPARSE_WIDTH));
        row.sort_unstable();
        row.dedup();
        let score: f64 = row.iter().map(|j| if j / 8 % 2 == 0 { 0.3 } else { -0.3 }).sum();
        labels.push(f64::from(rng.random::<f64>() < 1.0 / (1.0 + (-score).exp())));
        values.resize(values.len() + row.len(), (row.len() as f64).sqrt().recip());
        indices.extend(row);
        offsets.push(indices.len());
    }
    Dataset::from_csr(offsets, indices, values, SPARSE_WIDTH, labels).unwrap()
}

fn sparse_over_plain() {
    let data = std::cell::LazyCell::new(zipf);
    let sgd = || Sgd::new(Constant::new(0.1));
    let sides: [(_, Side); 4] = [
        ("L1", &|| one_epoch(sgd(), &data, &LogisticLoss.with_l1(1e-6))),
        ("averaging", &|| one_epoch(sgd().with_averaging(), &data, &LogisticLoss)),
        ("AdaGrad", &|| one_epoch(sgd().with_rule(Rule::adagrad()), &data, &LogisticLoss)),
        ("Online", &|| one_epoch(Online::new(), &data, &LogisticLoss)),
    ];
    for (method, side) in sides {
        let name = format!("sparse epoch over a plain one, {method}");
        if is_wanted(&name) {
            compare(
                &name,
                [side, &|| one_epoch(sgd(), &data, &LogisticLoss)],
                &data,
                &LogisticLoss,
            );
        }
    }
}

/// One column tells the class, and nine are noise.
fn many_classes_over_few() {
    const NAME: &str = "Online, 1,000 classes over 100";
    let (normal, _) = synthetic::regression(3000, 10, 0).unwrap();
    let [many, few] = [1000, 100].map(|classes| {
        let class = |x: Row| (classes as f64 / (1.0 + (-1.7 * x.get(0)).exp())).floor();
        (
            Dataset::new(&normal, Vec::from_iter(normal.rows().map(class))).unwrap(),
            Softmax::new(classes),
        )
    });
    let train = |(data, loss): &(Dataset, Softmax)| one_epoch(Online::new(), data, loss);
    if is_wanted(NAME) {
        compare_on(
            NAME,
            [&|| train(&many), &|| train(&few)],
            [(&many.0, &many.1), (&few.0, &few.1)],
        );
    }
}

fn main() {
    println!("{:44}       ms      loss other ms  its loss  ratio", "");
    online_over_fit();
    sparse_over_plain();
    many_classes_over_few();
}
