//! Fitting a noisy `sin(2πx)` with basis functions. The model is linear in its weights, not in `x`.

use std::f64::consts::TAU;

use talweg::basis::{self, Basis, Gaussian, Identity, Polynomial, Sigmoid};
use talweg::prelude::*;
use talweg::{Result, metrics, synthetic};

/// Fits `data`, and prints how far the curve is from the true one.
fn try_basis(name: &str, basis: impl Basis + Clone, l2: f64, data: &Dataset) -> Result<()> {
    let mut model = LinearModel::with_basis(basis);
    let report = Auto::new().fit(&mut model, data, &SquaredLoss.with_l2(l2), Auto::MAX_EPOCHS)?;

    let truth = sine(&[0.0; 500])?;
    let error = metrics::mean_squared_error(&model.predict(&truth)?, truth.targets())?.sqrt();
    println!("{name:<28} RMS error {error:.3} ({})", report.stop);
    Ok(())
}

/// Evenly spaced points from 0 to 1, one for each number of `noise`.
fn sine(noise: &[f64]) -> Result<Dataset<'static>> {
    let x: Vec<f64> = (0..noise.len()).map(|i| i as f64 / (noise.len() - 1) as f64).collect();
    let y: Vec<f64> = x.iter().zip(noise).map(|(x, noise)| (TAU * x).sin() + 0.2 * noise).collect();
    Dataset::from_rows(x, 1, y)
}

fn main() -> Result<()> {
    // With no features, a synthetic target is standard normal noise.
    let data = sine(synthetic::regression(15, 0, 0)?.0.targets())?;
    let centers = || (0..7).map(|k| f64::from(k) / 6.0);
    let wave = basis::from_fn(1, 2, |x, phi| (phi[0], phi[1]) = (TAU * x[0]).sin_cos());

    try_basis("straight line", Identity::new(1), 0.0, &data)?;
    try_basis("degree 3", Polynomial::new(3), 0.0, &data)?;
    try_basis("degree 12, which overfits", Polynomial::new(12), 0.0, &data)?;
    try_basis("degree 12, with L2", Polynomial::new(12), 1e-5, &data)?;
    try_basis("7 Gaussian bumps", Gaussian::new(centers(), 0.2), 1e-3, &data)?;
    try_basis("7 sigmoid steps", Sigmoid::new(centers(), 0.08), 1e-3, &data)?;
    try_basis("sine and cosine", wave, 0.0, &data)
}
