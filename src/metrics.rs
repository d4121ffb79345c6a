//! Measures of how well predictions match targets.
//!
//! ```
//! use talweg::metrics;
//!
//! let (predictions, targets) = ([1.0, 2.0, 5.0], [1.0, 3.0, 5.0]);
//! assert_eq!(metrics::mean_squared_error(&predictions, &targets)?, 1.0 / 3.0);
//! assert_eq!(metrics::r_squared(&predictions, &targets)?, 0.875);
//! assert_eq!(metrics::accuracy(&[0, 1, 1, 0], &[-1.0, 1.0, -1.0, -1.0])?, 0.75);
//! # Ok::<(), talweg::Error>(())
//! ```
//!
//! Every row counts the same. Each function returns an error if there are no rows, the counts
//! differ, or a number is not finite.

use nalgebra::DMatrix;

use crate::data::{IntoTargets, check_targets};
use crate::error::{self, Error, Result, same_count};

/// The mean of `(prediction − target)²`: twice the mean [`SquaredLoss`](crate::SquaredLoss).
pub fn mean_squared_error<'a>(
    predictions: impl IntoTargets<'a>,
    targets: impl IntoTargets<'a>,
) -> Result<f64> {
    let predictions = predictions.into_targets();
    error::all_finite("a prediction", predictions.iter().copied())?;
    mean(predictions.len(), &targets.into_targets(), |row, y| Ok((predictions[row] - y).powi(2)))
}

/// `R² = 1 − Σ(prediction − target)² / Σ(target − mean)²`. If all targets are the same, it is 1 for
/// a perfect match and else 0.
pub fn r_squared<'a>(
    predictions: impl IntoTargets<'a>,
    targets: impl IntoTargets<'a>,
) -> Result<f64> {
    let targets = targets.into_targets();
    let error = mean_squared_error(&*predictions.into_targets(), &*targets)?;
    let offset = mean(targets.len(), &targets, |_, y| Ok(y - targets[0]))?;
    let variance = mean(targets.len(), &targets, |_, y| Ok((y - targets[0] - offset).powi(2)))?;
    Ok(if variance > 0.0 { 1.0 - error / variance } else { f64::from(error == 0.0) })
}

/// The share of [labels](crate::Model::predict_labels) that equal their target. The target −1 is
/// class 0.
pub fn accuracy<'a>(labels: &[usize], targets: impl IntoTargets<'a>) -> Result<f64> {
    let hit = |row: usize, y| Ok(f64::from(labels[row] == class_of(row, y, usize::MAX)?));
    mean(labels.len(), &targets.into_targets(), hit)
}

/// The mean of `−ln` of the [probability](crate::Model::predict_probabilities) given to each row's
/// class. A probability of zero counts as the smallest normal `f64`, so the result is finite.
pub fn log_loss<'a>(probabilities: &DMatrix<f64>, targets: impl IntoTargets<'a>) -> Result<f64> {
    mean(probabilities.nrows(), &targets.into_targets(), |row, y| {
        let p = probabilities[(row, class_of(row, y, probabilities.ncols())?)];
        error::setting("a probability", p, (0.0..=1.0).contains(&p), "from 0 to 1")?;
        Ok(-p.max(f64::MIN_POSITIVE).ln())
    })
}

fn class_of(row: usize, target: f64, n_classes: usize) -> Result<usize> {
    let class = target as usize;
    if class < n_classes && (class as f64 == target || target == -1.0) {
        return Ok(class);
    }
    Err(Error::Target { row, value: target, expected: "the number of a class" })
}

fn mean(n_rows: usize, targets: &[f64], term: impl Fn(usize, f64) -> Result<f64>) -> Result<f64> {
    same_count("targets", n_rows, targets.len())?;
    check_targets(targets)?;
    let total: Result<f64> = targets.iter().enumerate().map(|(row, &y)| term(row, y)).sum();
    Ok(total? / n_rows as f64)
}
