//! Trusting the weights that a model came with, until the data contradicts them.
//!
//! Nothing says how many rows those weights were fitted to. So the learner works on a change to
//! them, and the model gets only a share of that change. The share is small at first. It becomes
//! all of the change when the learner has predicted new rows clearly better than the start has.

use crate::data::Row;
use crate::kernel::Real;
use crate::model::Layout;
use crate::portable::*;

/// Unless it is contradicted, the start counts as this many rows for each parameter. If the start
/// is perfect, new rows then raise the expected loss by at most 1/1600 of the temperature.
const ROWS_PER_PARAMETER: f64 = 200.0;
/// Evidence of this strength contradicts the start. It is four and a quarter standard errors.
const CONTRADICTION: f64 = 9.0;
/// One row's gain counts for at most this many temperatures, so that a few huge gains do not hide
/// many large ones. A loss counts in full.
const MAX_GAIN: f64 = 30.0;
/// A larger loss counts as this one, so that its square is finite.
const MAX_LOSS: f64 = 1e100;

/// The gains of one predictor over another on some rows, in temperatures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    pub sum: f64,
    pub squares: f64,
}

impl Evidence {
    /// As much as settles the matter, until many rows have said otherwise.
    pub const OVERWHELMING: Self =
        Self { sum: 100.0 * CONTRADICTION, squares: 100.0 * CONTRADICTION };

    pub fn add(&mut self, gain: f64) {
        if !gain.is_nan() {
            let gain = gain.clamp(-MAX_LOSS, MAX_GAIN);
            self.sum += gain;
            self.squares += gain * gain;
        }
    }

    /// Adds the gains on other rows.
    pub fn join(&mut self, other: Self) {
        self.sum += other.sum;
        self.squares += other.squares;
    }

    /// Whether the gains are beyond chance.
    ///
    /// Strength is roughly the logarithm of the odds against chance. The sum of the gains measures
    /// it if the temperature is right. Half the squared z-score measures it if the gains are not
    /// skewed. Neither can be relied on, so both have to be large.
    pub fn is_conclusive(self) -> bool {
        let by_z_score = 0.5 * self.sum * (self.sum / self.squares);
        self.sum.min(by_z_score) > CONTRADICTION
    }
}

#[derive(Clone, Debug)]
pub struct WarmStart {
    /// The model's parameters as they came.
    pub params: Vec<f64>,
    /// The learner's gains over the start. They count from the last time that their sum was
    /// negative, as in a CUSUM test (Page, 1954).
    pub lead: Evidence,
    /// The share of the learner's change that the model gets.
    pub share: f64,
}

impl WarmStart {
    /// Weights that are all zero are no start.
    pub fn new<T: Real>(params: &[T]) -> Option<Self> {
        let is_trained = params.iter().any(|param| param.widen() != 0.0);
        let widened = || params.iter().map(|param| param.widen()).collect();
        is_trained.then(|| Self { params: widened(), lead: Evidence::default(), share: 0.0 })
    }

    /// It includes the row's offset.
    pub fn score<T: Real>(&self, x: Row<T>, layout: Layout, output: usize) -> f64 {
        let intercept = layout.intercept_of(output).map_or(0.0, |at| self.params[at]);
        x.dot(&self.params[layout.weights_of(output)]) + intercept + x.offset
    }

    /// Starts the count again if the learner is not ahead.
    pub fn forget_losses(&mut self) {
        if self.lead.sum <= 0.0 {
            self.lead = Evidence::default();
        }
    }

    /// Sets the share, after this many effective `rows` in which `n_params` parameters were in use. The start
    /// can be contradicted only if they `are_enough`. It stays so until the learner has lost its lead.
    pub fn update_share(&mut self, rows: f64, n_params: usize, are_enough: bool) {
        let rows_each = rows / n_params as f64;
        let by_rows = rows_each / (rows_each + ROWS_PER_PARAMETER);
        let stays_ahead = self.share == 1.0 && self.lead.sum > CONTRADICTION;
        let is_contradicted = stays_ahead || (are_enough && self.lead.is_conclusive());
        self.share = if is_contradicted { 1.0 } else { by_rows };
    }
}
