//! Telling divergence from a passing spike.
//!
//! A model is measured against a baseline: the higher of the loss of predicting zero, and the loss
//! of the last good weights.

use super::state::{Snapshot, State};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::Model;

/// A fit that ends this many times above the baseline has diverged.
const BLOWN_UP: f64 = 10.0;
/// So has one that ends this many times above it, after rising for `RISES` epochs.
const CREEPING: f64 = 2.0;
const RISES: u32 = 3;
/// A lone epoch or step cannot wait for the end. It gives up this many times above the baseline,
/// unless the step size is falling.
const HOPELESS: f64 = 1e6;

/// Whether `loss` is NaN, or more than `factor` times `baseline`, which may be negative.
fn exceeds(loss: f64, factor: f64, baseline: f64) -> bool {
    loss.is_nan() || loss - baseline > (factor - 1.0) * baseline.abs()
}

/// Watches whole epochs.
#[derive(Clone, Debug, Default)]
pub(super) struct EpochGuard {
    /// The start of this epoch.
    pub start: Snapshot,
    /// The last good state, kept while the present one looks worse than its baseline.
    good: Option<Snapshot>,
    loss_at_zero: f64,
    baseline: f64,
    loss: f64,
    running_loss: f64,
    rises: u32,
}

impl EpochGuard {
    /// Takes note of a finished epoch. `measure` gives a model's loss on a few rows.
    pub fn observe<M: Model>(
        &mut self,
        model: &mut M,
        running_loss: f64,
        loss_at_zero: f64,
        measure: impl Fn(&M) -> Result<f64>,
    ) -> Result<()> {
        let loss = measure(model)?;
        self.rises = if loss > self.loss { self.rises + 1 } else { 0 };
        self.loss_at_zero = if loss_at_zero.is_finite() { loss_at_zero } else { f64::MIN };
        (self.loss, self.running_loss, self.baseline) = (loss, running_loss, self.loss_at_zero);
        if self.looks_bad() {
            self.baseline = self.baseline_by(model, measure)?;
        }
        if !self.looks_bad() {
            self.good = None;
        } else if self.good.is_none() {
            self.good = Some(std::mem::take(&mut self.start));
        }
        Ok(())
    }

    fn looks_bad(&self) -> bool {
        exceeds(self.loss, 1.0, self.baseline)
            || exceeds(self.running_loss, BLOWN_UP, self.baseline)
    }

    fn baseline_by<M: Model>(
        &mut self,
        model: &mut M,
        measure: impl Fn(&M) -> Result<f64>,
    ) -> Result<f64> {
        let good = self.good.as_mut().unwrap_or(&mut self.start);
        good.swap_params(model.params_mut());
        let loss = measure(model);
        good.swap_params(model.params_mut());
        Ok(loss?.max(self.loss_at_zero).min(f64::MAX))
    }

    pub fn is_hopeless(&self) -> bool {
        exceeds(self.loss, HOPELESS, self.baseline)
    }

    /// Whether the few rows say that a fit which ends here has diverged.
    pub fn seems_diverged(&self) -> bool {
        exceeds(self.loss, self.final_limit(), self.baseline)
    }

    /// Whether a fit that ends here has diverged. If there is any doubt, `measure` settles it on
    /// all rows.
    pub fn has_diverged<M: Model>(
        &mut self,
        model: &mut M,
        measure: impl Fn(&M) -> Result<f64>,
    ) -> Result<bool> {
        if !self.seems_diverged() && !exceeds(self.running_loss, BLOWN_UP, self.baseline) {
            return Ok(false);
        }
        Ok(exceeds(measure(model)?, self.final_limit(), self.baseline_by(model, measure)?))
    }

    fn final_limit(&self) -> f64 {
        if self.rises >= RISES { CREEPING } else { BLOWN_UP }
    }

    pub fn restore_good<T: Real>(&mut self, params: &mut [T], state: &mut State) {
        self.good.as_ref().unwrap_or(&self.start).restore(params, state);
        self.forget();
    }

    /// Makes the next epoch's start the last good state.
    pub fn forget(&mut self) {
        (self.good, self.rises, self.loss) = (None, 0, f64::INFINITY);
    }
}

/// Watches single steps.
#[derive(Clone, Debug, Default)]
pub(super) struct StepGuard {
    good: Snapshot,
    seen: u64,
    /// The step at which to renew `good`, and the highest loss since it was last due.
    due: u64,
    worst: f64,
    /// The highest loss of predicting zero, or the first loss if that was higher.
    baseline: f64,
    strikes: u32,
}

impl StepGuard {
    /// Fewer rows give no fair baseline.
    const MIN_STEPS: u64 = 16;

    /// Renews the last good state now and then: so rarely that a step stays O(`row_size`).
    pub fn before<T: Real>(&mut self, params: &[T], state: &State, row_size: usize) {
        if self.seen >= self.due {
            if !exceeds(self.worst, BLOWN_UP, self.baseline) {
                self.good.record(params, state);
            }
            self.due = self.seen + Self::MIN_STEPS.max((params.len() / row_size.max(1)) as u64);
            self.worst = 0.0;
        }
    }

    /// Whether training has diverged, given one row's loss before and after its step.
    pub fn has_diverged(&mut self, [before, after]: [f64; 2], at_zero: f64, falling: bool) -> bool {
        let known = [at_zero, if self.seen == 0 { before } else { 0.0 }];
        self.baseline = known.into_iter().filter(|x| x.is_finite()).fold(self.baseline, f64::max);
        self.worst = self.worst.max(before).max(after);
        self.seen += 1;
        // One far-out row is not a blow-up.
        self.strikes = if exceeds(before, HOPELESS, self.baseline) { self.strikes + 1 } else { 0 };
        after.is_nan() || (self.strikes >= RISES && self.seen >= Self::MIN_STEPS && !falling)
    }

    pub fn restore_good<T: Real>(&mut self, params: &mut [T], state: &mut State) {
        self.good.restore(params, state);
        self.forget();
    }

    /// Makes the next step's start the last good state.
    pub fn forget(&mut self) {
        (self.due, self.worst, self.strikes) = (0, 0.0, 0);
    }
}
