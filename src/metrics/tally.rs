//! Scores that add up over chunks.

use super::truth::{Classes, Truth, class_of, for_each_row};
use crate::data::{IntoTargets, Source};
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::portable::*;

/// Weighted sums from which a regression's or a classifier's scores follow. Add a chunk at a time.
///
/// ```
/// use talweg::metrics::Tally;
///
/// let mut tally = Tally::default();
/// tally.add_predictions(&[1.0, 2.0], &[1.0, 3.0])?;
/// tally.add_predictions(&[5.0], &[5.0])?;
/// assert_eq!((tally.mean_absolute_error(), tally.r_squared()), (1.0 / 3.0, 0.875));
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    weight: f64,
    hits: f64,
    log_loss: f64,
    absolute_error: f64,
    square_error: f64,
    /// The targets' mean, and their sum of squares around it (West, 1979).
    mean: f64,
    spread: f64,
}

impl Tally {
    /// Adds a regression's rows. After an error, nothing has been added.
    pub fn add_predictions<'a>(
        &mut self,
        predictions: impl IntoTargets<'a>,
        truth: impl Truth<'a>,
    ) -> Result<()> {
        let predictions = predictions.into_targets();
        error::all_finite("a prediction", predictions.iter().copied())?;
        self.add(predictions.len(), truth, |tally, row, target, weight| {
            let error = predictions[row] - target;
            let offset = target - tally.mean;
            tally.absolute_error += weight * error.abs();
            tally.square_error += weight * error * error;
            tally.mean += weight / tally.weight * offset;
            tally.spread += weight * offset * (target - tally.mean);
            Ok(())
        })
    }

    /// Adds a classifier's [labels](crate::Model::predict_labels). The target −1 is class 0.
    pub fn add_labels<'a>(&mut self, labels: &[usize], truth: impl Truth<'a>) -> Result<()> {
        let mut classes = Classes::default();
        self.add(labels.len(), truth, |tally, row, target, weight| {
            tally.hits +=
                weight * f64::from(labels[row] == class_of(&mut classes, row, target, usize::MAX)?);
            Ok(())
        })
    }

    /// Adds a classifier's [probabilities](crate::Model::predict_probabilities), in place of its
    /// labels. A probability of zero counts as the smallest normal `f64`.
    pub fn add_probabilities<'a>(
        &mut self,
        probabilities: &nalgebra::DMatrix<f64>,
        truth: impl Truth<'a>,
    ) -> Result<()> {
        let mut classes = Classes::default();
        self.add(probabilities.nrows(), truth, |tally, row, target, weight| {
            let class = class_of(&mut classes, row, target, probabilities.ncols())?;
            let all = probabilities.row(row);
            error::setting(
                "a probability",
                all[class],
                (0.0..=1.0).contains(&all[class]),
                "from 0 to 1",
            )?;
            let likeliest =
                (0..all.len()).fold(0, |top, k| if all[k] > all[top] { k } else { top });
            tally.log_loss -= weight * all[class].max(f64::MIN_POSITIVE).ln();
            tally.hits += weight * f64::from(likeliest == class);
            Ok(())
        })
    }

    fn add<'a>(
        &mut self,
        n_rows: usize,
        truth: impl Truth<'a>,
        mut add: impl FnMut(&mut Self, usize, f64, f64) -> Result<()>,
    ) -> Result<()> {
        let mut tally = *self;
        for_each_row(n_rows, truth, |row, target, weight| {
            tally.weight += weight;
            add(&mut tally, row, target, weight)
        })?;
        *self = tally;
        Ok(())
    }

    /// Adds the tallies of the other workers that share `data`.
    pub fn over_workers<T: Real>(self, data: &dyn Source<T>) -> Result<Self> {
        let mut sums = [
            self.weight,
            self.hits,
            self.log_loss,
            self.absolute_error,
            self.square_error,
            self.weight * self.mean,
        ];
        data.all_reduce(&mut sums)?;
        let [weight, hits, log_loss, absolute_error, square_error, total] = sums;
        let mean = if data.n_workers() > 1 { total / weight } else { self.mean };
        let mut spread = [self.spread + self.weight * (self.mean - mean).powi(2)];
        data.all_reduce(&mut spread)?;
        Ok(Self { weight, hits, log_loss, absolute_error, square_error, mean, spread: spread[0] })
    }

    /// The rows' total weight. While it is zero, the means are NaN.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// See [`mean_squared_error`](super::mean_squared_error).
    pub fn mean_squared_error(&self) -> f64 {
        self.square_error / self.weight
    }

    /// See [`mean_absolute_error`](super::mean_absolute_error).
    pub fn mean_absolute_error(&self) -> f64 {
        self.absolute_error / self.weight
    }

    /// See [`r_squared`](super::r_squared).
    pub fn r_squared(&self) -> f64 {
        if self.spread > 0.0 {
            1.0 - self.square_error / self.spread
        } else {
            f64::from(self.square_error == 0.0)
        }
    }

    /// See [`accuracy`](super::accuracy).
    pub fn accuracy(&self) -> f64 {
        self.hits / self.weight
    }

    /// See [`log_loss`](super::log_loss).
    pub fn log_loss(&self) -> f64 {
        self.log_loss / self.weight
    }
}
