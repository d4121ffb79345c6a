//! The methods as a textbook writes them, sharing no code with the library but the scalar losses.

use talweg::nalgebra::{DMatrix, DVector};
use talweg::{Loss, Rule};

use crate::support::Examples;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub batch: usize,
    pub rule: Rule,
    pub l1: f64,
    pub l2: f64,
    pub averaging: bool,
    pub epochs: usize,
}

pub fn rate(step: u64) -> f64 {
    0.05 / (step as f64 + 1.0).sqrt()
}

/// Minibatch descent in order. `slopes` turns a row's outputs and target into the loss's
/// derivatives. Returns the weights of each output, and then the intercepts.
pub fn descend(
    recipe: Recipe,
    data: &Examples,
    sample_weights: &[f64],
    outputs: usize,
    slopes: impl Fn(&[f64], f64) -> Vec<f64>,
) -> Vec<f64> {
    let d = data.width();
    let n_weights = data.width() * outputs;
    let zeros = vec![0.0; n_weights + outputs];
    let mut w = zeros.clone();
    let mut m = zeros.clone();
    let mut v = zeros.clone();
    let mut sum = zeros.clone();
    let rows: Vec<usize> = (0..data.y.len()).filter(|&i| sample_weights[i] > 0.0).collect();
    let mut allowed = zeros.clone();
    let mut applied = zeros.clone();
    let mut t = 0;
    let mut rows_seen = 0.0;
    let mut weight_seen = 0.0;
    for batch in (0..recipe.epochs).flat_map(|_| rows.chunks(recipe.batch)) {
        rows_seen += batch.len() as f64;
        weight_seen += batch.iter().map(|&i| sample_weights[i]).sum::<f64>();
        let mean_weight = weight_seen / rows_seen;
        let mut gradient = zeros.clone();
        for &i in batch {
            let x = &data.x[i];
            let output = |k| w[n_weights + k] + (0..d).map(|j| w[k * d + j] * x[j]).sum::<f64>();
            let share = sample_weights[i] / mean_weight / batch.len() as f64;
            let scores: Vec<f64> = (0..outputs).map(output).collect();
            for (k, slope) in slopes(&scores, data.y[i]).into_iter().enumerate() {
                (0..d).for_each(|j| gradient[k * d + j] += share * slope * x[j]);
                gradient[n_weights + k] += share * slope;
            }
        }
        let eta = rate(t as u64);
        t += 1;
        for j in 0..w.len() {
            let (l1, l2) = if j < n_weights { (recipe.l1, recipe.l2) } else { (0.0, 0.0) };
            let g = gradient[j] + l2 * w[j];
            let (change, own_rate) = match recipe.rule {
                Rule::Momentum { beta } => {
                    m[j] = beta * m[j] + g;
                    (eta * m[j], eta / (1.0 - beta))
                }
                Rule::AdaGrad { epsilon } => {
                    v[j] += g * g;
                    (eta * g / (v[j].sqrt() + epsilon), eta / (v[j].sqrt() + epsilon))
                }
                Rule::Adam { beta1, beta2, epsilon } => {
                    m[j] = beta1 * m[j] + (1.0 - beta1) * g;
                    v[j] = beta2 * v[j] + (1.0 - beta2) * g * g;
                    let scale = (v[j] / (1.0 - beta2.powi(t))).sqrt() + epsilon;
                    (eta * m[j] / (1.0 - beta1.powi(t)) / scale, eta / scale)
                }
                _ => (eta * g, eta),
            };
            let moved = w[j] - change;
            // The cumulative penalty, as in figure 2 of Tsuruoka et al., with L2 shrinking its sums.
            let kept = if recipe.batch > 1 && batch.len() == rows.len() {
                0.0
            } else {
                (1.0 - own_rate * l2).max(0.0)
            };
            // An adaptive rule keeps those sums in units of the gradient.
            let is_adaptive = matches!(recipe.rule, Rule::AdaGrad { .. } | Rule::Adam { .. });
            let unit = if is_adaptive { own_rate } else { 1.0 };
            allowed[j] = kept * allowed[j] + own_rate / unit * l1;
            applied[j] *= kept;
            w[j] = match moved {
                0.0 => 0.0,
                0.0.. => (moved - unit * (allowed[j] + applied[j])).max(0.0),
                _ => (moved + unit * (allowed[j] - applied[j])).min(0.0),
            };
            applied[j] += (w[j] - moved) / unit;
            sum[j] += w[j];
        }
    }
    if recipe.averaging { sum.iter().map(|sum| sum / f64::from(t)).collect() } else { w }
}

pub fn softmax_slopes(scores: &[f64], class: f64) -> Vec<f64> {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    (0..scores.len()).map(|k| scores[k].exp() / total - f64::from(k as f64 == class)).collect()
}

/// The mean loss of weights that an intercept follows.
pub fn mean_loss(data: &Examples, loss: &dyn Loss, params: &[f64]) -> f64 {
    let predict = |x: &[f64]| x.iter().chain([&1.0]).zip(params).map(|(x, w)| x * w).sum();
    let losses = data.x.iter().zip(&data.y).map(|(x, &y)| loss.value(predict(x), y));
    losses.sum::<f64>() / data.y.len() as f64
}

pub fn minimum(data: &Examples, loss: &dyn Loss) -> f64 {
    mean_loss(data, loss, &minimizer(data, loss))
}

/// The optimum of a smooth loss on independent columns, by Newton's method with QR solves.
pub fn minimizer(data: &Examples, loss: &dyn Loss) -> Vec<f64> {
    let n = data.y.len();
    let d = data.width() + 1;
    let x = DMatrix::from_fn(n, d, |i, j| data.x[i].get(j).copied().unwrap_or(1.0));
    let value = |w: &DVector<f64>| mean_loss(data, loss, w.as_slice());
    let mut w = DVector::zeros(d);
    for _ in 0..100 {
        let p = &x * &w;
        let gradient = x.tr_mul(&DVector::from_fn(n, |i, _| loss.derivative(p[i], data.y[i])));
        let bend = DVector::from_fn(n, |i, _| loss.curvature(p[i], data.y[i]).sqrt());
        let r = DMatrix::from_fn(n, d, |i, j| bend[i] * x[(i, j)]).qr().r();
        let half = r.tr_solve_upper_triangular(&gradient).unwrap();
        let step = r.solve_upper_triangular(&half).unwrap();
        // Long steps cross the flat tail of a loss, and short ones keep from overshooting.
        let trials = (-6..=10).map(|power| &w - 2.0_f64.powi(power) * &step);
        let trials = trials.map(|trial| (value(&trial), trial)).filter(|(at, _)| at.is_finite());
        match trials.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((lower, trial)) if lower < value(&w) * (1.0 - 1e-14) => w = trial,
            // Values no longer tell steps apart, and one more whole step squares the error.
            _ if value(&(&w - &step)) <= value(&w) * (1.0 + 1e-12) => {
                return (w - step).data.into();
            }
            _ => break,
        }
    }
    w.data.into()
}

pub fn minimum_over_pairs(data: &Examples, loss: &dyn Loss) -> f64 {
    mean_loss(data, loss, &best_line(data, loss))
}

/// For one feature and a loss whose only kink is at the target, some best line goes through two of
/// the points.
pub fn best_line(data: &Examples, loss: &dyn Loss) -> [f64; 2] {
    let through = |(i, j): (usize, usize)| {
        let slope = (data.y[i] - data.y[j]) / (data.x[i][0] - data.x[j][0]);
        let line = [slope, data.y[i] - slope * data.x[i][0]];
        (mean_loss(data, loss, &line), line)
    };
    let pairs = (0..data.y.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
    pairs.map(through).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
}
