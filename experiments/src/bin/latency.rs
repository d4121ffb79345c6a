//! How long single steps of `Online` take: `cargo run --release -p experiments --bin latency`.
//!
//! Most steps are short, and a few end a round or audit the weights. So this prints the median, the
//! mean and the longest step, which criterion does not. Each run is made three times, and each step
//! counts with its shortest time, so that a pause of the machine is not taken for a slow step.

use std::time::Instant;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use talweg::prelude::*;

const REPEATS: usize = 3;
const SPARSE_WIDTH: usize = 1 << 20;
const SPARSE_NON_ZEROS: usize = 32;

/// Gaussian rows, whose class is the largest of their first `n_classes` features after some noise.
fn dense(n_rows: usize, width: usize, n_classes: usize, sorted: bool) -> Dataset<'static> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let mut draw = |_| {
        let x = Vec::from_iter((0..width).map(|_| normal()));
        let scores = x[..n_classes].iter().map(|x| x + 0.5 * normal()).enumerate();
        (scores.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0, x)
    };
    let mut rows = Vec::from_iter((0..n_rows).map(&mut draw));
    if sorted {
        rows.sort_by_key(|&(class, _)| class);
    }
    let classes = Vec::from_iter(rows.iter().map(|&(class, _)| class as f64));
    Dataset::from_rows(Vec::from_iter(rows.into_iter().flat_map(|(_, x)| x)), width, classes)
        .unwrap()
}

/// Rows of ones. In each of the row's fields, the logarithm of the level is uniform.
fn sparse(n_rows: usize) -> Dataset<'static> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let levels = SPARSE_WIDTH / SPARSE_NON_ZEROS;
    let mut indices = Vec::new();
    let mut labels = Vec::new();
    for _ in 0..n_rows {
        let mut score: f64 = rng.sample(StandardNormal);
        for field in 0..SPARSE_NON_ZEROS {
            let level = (levels as f64).powf(rng.random()) as usize - 1;
            indices.push(field * levels + level);
            score += if (field + level).is_multiple_of(2) { 0.3 } else { -0.3 };
        }
        labels.push(f64::from(score > 0.0));
    }
    let offsets = Vec::from_iter((0..=n_rows).map(|row| row * SPARSE_NON_ZEROS));
    let values = vec![1.0; indices.len()];
    Dataset::from_csr(offsets, indices, values, SPARSE_WIDTH, labels).unwrap()
}

fn report(name: &str, online: &Online, data: &Dataset, loss: &dyn Objective, n_outputs: usize) {
    let mut micros = vec![f64::INFINITY; data.n_rows()];
    for _ in 0..REPEATS {
        let mut model = LinearModel::new(data.n_features()).with_outputs(n_outputs);
        let mut online = online.clone();
        for ((x, &y), shortest) in data.rows().zip(data.targets()).zip(&mut micros) {
            let start = Instant::now();
            online.step(&mut model, x, y, loss).unwrap();
            *shortest = shortest.min(1e6 * start.elapsed().as_secs_f64());
        }
    }
    micros.sort_by(f64::total_cmp);
    let median = micros[micros.len() / 2];
    let mean = micros.iter().sum::<f64>() / micros.len() as f64;
    let longest = 1e-3 * micros[micros.len() - 1];
    println!("{name:44} {median:10.2} {mean:10.2} {:13.1} {longest:11.1}", mean / median);
}

fn main() {
    println!("{:44} median, µs   mean, µs mean / median longest, ms", "stream");
    let plain = Online::new();
    let fading = Online::new().with_half_life(100.0);
    report("4 features, squared", &plain, &dense(200_000, 4, 2, false), &SquaredLoss, 1);
    let shuffled = dense(20_000, 512, 2, false);
    let sorted = dense(20_000, 512, 2, true);
    report("512 features, squared", &plain, &shuffled, &SquaredLoss, 1);
    report("512 features, logistic", &plain, &shuffled, &LogisticLoss, 1);
    report("512 features, hinge, sorted by class", &plain, &sorted, &HingeLoss, 1);
    for (name, is_sorted) in [("", false), (", sorted by class", true)] {
        let name = format!("512 features, 16 classes{name}");
        report(&name, &plain, &dense(3000, 512, 16, is_sorted), &Softmax::new(16), 16);
    }
    let clicks = sparse(300_000);
    report("2²⁰ features, logistic", &plain, &clicks, &LogisticLoss, 1);
    report("2²⁰ features, logistic, half-life 100", &fading, &clicks, &LogisticLoss, 1);
}
