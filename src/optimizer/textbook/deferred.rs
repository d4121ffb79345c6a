//! Putting off the work that a step does on every weight, so that it costs O(non-zeros).
//!
//! The stored weights `v` stand for `w = scale·v`, so L2 shrinkage changes one number. L1
//! thresholds add up, so a weight catches up on them when it is next read. The sum of the iterates
//! is `iterate_sum + scale_sum·v`.

use crate::kernel::Real;
use crate::penalty::{Penalty, soft_threshold};

#[derive(Clone, Debug)]
pub(super) struct Deferred {
    pub scale: f64,
    pub scale_sum: f64,
    /// The L1 thresholds so far, in units of `v`, and the part that each weight has had.
    threshold: f64,
    applied: Vec<f64>,
}

impl Default for Deferred {
    fn default() -> Self {
        Self { scale: 1.0, scale_sum: 0.0, threshold: 0.0, applied: Vec::new() }
    }
}

impl Deferred {
    /// Below this scale, `v` would near the end of `f32`'s range, or the iterates' sum would cancel.
    pub fn min_scale(averaging: bool) -> f64 {
        if averaging { 1e-3 } else { 1e-12 }
    }

    pub fn prepare(&mut self, penalty: Penalty, n_weights: usize) {
        self.applied.resize(if penalty.l1 > 0.0 { n_weights } else { 0 }, 0.0);
    }

    /// `v[j]`, brought up to date.
    #[inline]
    pub fn catch_up<T: Real>(&mut self, weights: &mut [T], j: usize) -> f64 {
        if let Some(applied) = self.applied.get_mut(j) {
            weights[j] = T::narrow(soft_threshold(weights[j].widen(), self.threshold - *applied));
            *applied = self.threshold;
        }
        weights[j].widen()
    }

    /// Multiplies every weight by `factor`.
    pub fn shrink<T: Real>(&mut self, factor: f64, weights: &mut [T], iterate_sum: &mut [f64]) {
        self.scale *= factor;
        if self.scale < Self::min_scale(!iterate_sum.is_empty()) {
            self.settle(weights, iterate_sum);
        }
    }

    /// Moves every weight towards zero by `amount`.
    pub fn threshold(&mut self, amount: f64) {
        self.threshold += amount / self.scale;
    }

    /// Does all the work that was put off, so that `v` is `w` again.
    pub fn settle<T: Real>(&mut self, weights: &mut [T], iterate_sum: &mut [f64]) {
        if self.scale == 1.0 && self.scale_sum == 0.0 && self.threshold == 0.0 {
            return;
        }
        for j in 0..weights.len() {
            let v = self.catch_up(weights, j);
            weights[j] = T::narrow(self.scale * v);
            if let Some(sum) = iterate_sum.get_mut(j) {
                *sum += self.scale_sum * v;
            }
        }
        self.applied.fill(0.0);
        (self.scale, self.scale_sum, self.threshold) = (1.0, 0.0, 0.0);
    }
}
