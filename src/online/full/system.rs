//! One output of the full store: curvature between all pairs of columns.
//!
//! The weights stay as they are during a round, so the round's rows do not depend on each other.
//! Their parabolas are summed apart, and join the others when the round ends.

use super::sums::{ParabolaSum, RoundSum};
use crate::kernel;
use crate::numeric::active_set::{self, Variable};
use crate::numeric::shuffle::mix;
use crate::numeric::triangle::{Pivot, Triangle};
use crate::online::row::prior::Prior;
use crate::portable::*;

/// This many random probes estimate a leverage within a factor of two or three.
const PROBES: usize = 8;
/// The diagonal is raised by this fraction, so that dependent columns still leave a factor.
const JITTER: f64 = 1e-12;

#[derive(Clone, Debug)]
pub struct Full {
    pub weights: Vec<f64>,
    /// The sum of the earlier rounds.
    pub past: ParabolaSum,
    /// `R⁻¹`, where `RᵀR` is the past curvature with the ridge. So `P = R⁻¹R⁻ᵀ`.
    inverse: Triangle,
    /// Random vectors whose covariance is `P`. Each slot has its entry of every vector.
    probes: Vec<[f64; PROBES]>,
}

/// Memory to work in.
#[derive(Clone, Debug, Default)]
pub struct FactorSpare {
    vector: Vec<f64>,
    root: Triangle,
}

impl FactorSpare {
    pub fn new(size: usize) -> Self {
        Self { vector: vec![0.0; size], root: Triangle::zeros(size) }
    }
}

impl Full {
    /// It has to be [factored](Self::factor) before it learns.
    pub fn new(weights: Vec<f64>, past: ParabolaSum) -> Self {
        let size = weights.len();
        Self { weights, past, inverse: Triangle::zeros(size), probes: vec![[0.0; PROBES]; size] }
    }

    /// A slot's entry on the diagonal of `P`.
    pub fn slot_variance(&self, slot: usize) -> f64 {
        let row = &self.inverse.row(slot)[slot..];
        kernel::dot(row, row)
    }

    /// `xᵀPx`, in O(d²) time.
    pub fn variance(&self, x: &[f64], image: &mut [f64]) -> f64 {
        kernel::times_triangle(x, &self.inverse.values, self.inverse.stride, image);
        kernel::dot(image, image)
    }

    /// Sets `out` to about `xᵀPx` for each of some padded rows, in O(d) time each.
    #[inline(always)]
    pub fn estimate_variances(&self, rows: &[f64], out: &mut [f64]) {
        kernel::mean_squared_images(&self.probes, rows, out);
    }

    /// About how much the objective would fall if the `round` ended now.
    pub fn round_gain(&self, round: &RoundSum) -> f64 {
        let mut gain = 0.0;
        self.estimate_variances(&round.sum.gradient, core::slice::from_mut(&mut gain));
        0.5 * gain
    }

    /// Replaces `vector` by `P·vector`.
    pub fn precondition(&self, vector: &mut [f64], spare: &mut FactorSpare) {
        kernel::times_triangle(
            vector,
            &self.inverse.values,
            self.inverse.stride,
            &mut spare.vector,
        );
        for (slot, entry) in vector.iter_mut().enumerate() {
            *entry = kernel::dot(&self.inverse.row(slot)[slot..], &spare.vector[slot..]);
        }
    }

    /// Replaces the past sum by a mix of it and the `round`'s, and starts a new round.
    pub fn merge(&mut self, past_factor: f64, round: &mut RoundSum, round_factor: f64) {
        round.add_block();
        let past = &mut self.past;
        let round = &mut round.sum;
        // A factor of zero also has to clear sums that have overflowed.
        let blend = |past: &mut [f64], round: &mut [f64]| {
            for (past, round) in past.iter_mut().zip(round) {
                let kept = if past_factor > 0.0 { past_factor * *past } else { 0.0 };
                *past = kept + round_factor * core::mem::take(round);
            }
        };
        blend(&mut past.gradient, &mut round.gradient);
        for slot in 0..past.curvature.size {
            blend(
                &mut past.curvature.row_mut(slot)[slot..],
                &mut round.curvature.row_mut(slot)[slot..],
            );
        }
    }

    /// Adds `factor` times the past sum of another store, whose columns have the same origins.
    pub fn add(&mut self, other: &Self, factor: f64) {
        let ParabolaSum { gradient, curvature } = &mut self.past;
        let distance = |slot: usize| self.weights[slot] - other.weights[slot];
        kernel::add_scaled(gradient, factor, &other.past.gradient);
        for i in 0..curvature.size {
            let row = &other.past.curvature.row(i)[i..];
            kernel::add_scaled(&mut curvature.row_mut(i)[i..], factor, row);
            // The other gradient was taken at the other weights.
            gradient[i] += factor * row[0] * distance(i);
            for (j, entry) in (i..).zip(row).skip(1) {
                gradient[i] += factor * entry * distance(j);
                gradient[j] += factor * entry * distance(i);
            }
        }
    }

    /// Rewrites the past sums for rows in which `slot` is measured from an origin `shift` higher.
    pub fn shift_origin(&mut self, slot: usize, shift: f64) {
        let ParabolaSum { gradient, curvature } = &mut self.past;
        self.weights[0] += shift * self.weights[slot];
        gradient[slot] -= shift * gradient[0];
        let with_intercept = curvature.row(0)[slot];
        for other in 0..curvature.size {
            let change = shift * curvature.row(0)[other];
            curvature.row_mut(other.min(slot))[other.max(slot)] -= change;
            if other == slot {
                // The diagonal entry changes once as a row and once as a column.
                curvature.row_mut(slot)[slot] -= shift * with_intercept;
            }
        }
    }

    /// Works out `P` afresh from the past curvature.
    pub fn factor(&mut self, prior: Prior, spare: &mut FactorSpare) {
        let size = self.weights.len();
        let mut system = core::mem::take(&mut spare.root);
        for slot in 0..size {
            let row = system.row_mut(slot);
            row.copy_from_slice(self.past.curvature.row(slot));
            row[slot] = (1.0 + JITTER) * row[slot] + prior.ridge(slot);
        }
        spare.root = system.factor(|slot, _, left| {
            let is_usable = left > 0.0 && left.is_finite() && prior.ridge(slot) > 0.0;
            if is_usable { Pivot::Keep } else { Pivot::Drop }
        });
        spare.root.invert_into(&mut self.inverse);
        // The probes are `R⁻¹` times vectors of random signs.
        let sign = |slot: usize, probe: usize| {
            if mix(slot as u64 + 1) >> probe & 1 == 0 { 1.0 } else { -1.0 }
        };
        for (slot, signs) in self.probes.iter_mut().enumerate() {
            *signs = core::array::from_fn(|probe| sign(slot, probe));
        }
        kernel::triangle_times_groups(&self.inverse.values, self.inverse.stride, &mut self.probes);
    }

    /// Moves the weights to the minimum of the past sums and the prior.
    pub fn solve(&mut self, prior: Prior, spare: &mut FactorSpare) {
        self.factor(prior, spare);
        let step = &mut self.past.gradient;
        for (slot, (entry, &weight)) in step.iter_mut().zip(&self.weights).enumerate() {
            *entry += prior.gradient(slot, weight);
        }
        if prior.ridge.lasso > 0.0 {
            return self.solve_with_lasso(prior, spare);
        }
        spare.root.solve_both(step);
        if kernel::first_non_finite(step).is_none() {
            kernel::add_scaled(&mut self.weights, -1.0, step);
        }
        // At the minimum, the gradient of the sums balances that of the prior.
        for (slot, (entry, &weight)) in self.past.gradient.iter_mut().zip(&self.weights).enumerate()
        {
            *entry = -prior.gradient(slot, weight);
        }
    }

    /// The rest of [`solve`](Self::solve) under an L1 penalty. `past.gradient` includes the prior's.
    fn solve_with_lasso(&mut self, prior: Prior, spare: &mut FactorSpare) {
        let FactorSpare { vector: step, root, .. } = spare;
        let gradient = &mut self.past.gradient;
        let variable = |(slot, &weight): (usize, &f64)| {
            Variable::new(
                slot,
                prior.whole_weight(slot, weight),
                gradient[slot],
                prior.lasso_at(slot, weight),
            )
        };
        step.fill(0.0);
        active_set::solve(root, self.weights.iter().enumerate().map(variable).collect(), step);
        if kernel::first_non_finite(step).is_some() {
            step.fill(0.0);
        }
        for (slot, weight) in self.weights.iter_mut().enumerate() {
            // The step adds `RᵀR·step` to the gradient. This slot's entry is complete after its row.
            let row = &root.row(slot)[slot..];
            kernel::add_scaled(&mut gradient[slot..], kernel::dot(row, &step[slot..]), row);
            let start = prior.starting_weight(slot);
            let lasso = prior.lasso_at(slot, *weight);
            *weight = (start + *weight) + step[slot] - start;
            let dual = (-gradient[slot]).max(-lasso).min(lasso);
            gradient[slot] = -prior.gradient(slot, *weight) - dual;
        }
    }

    /// Adds a linear term to the past sums, so that their minimum is at weights which were set from
    /// outside.
    pub fn adopt_weights(&mut self, prior: Prior) {
        for (slot, (entry, &weight)) in self.past.gradient.iter_mut().zip(&self.weights).enumerate()
        {
            let pull = prior.gradient(slot, weight);
            *entry = -pull - prior.lasso_slope(slot, weight, -(*entry + pull));
        }
    }
}
