//! The curvature between columns, which the diagonal store lacks, as the sample shows it.
//!
//! If many rows' steps are taken at once, columns that occur together overshoot, since each corrects
//! the same error. Such steps are therefore held back where they would move the sample's scores.

use core::convert::Infallible;

use crate::data::Row;
use crate::numeric::conjugate::{self, Remainder};
use crate::online::common::Setting;
use crate::online::diagonal::cells::{Cell, Diagonal};
use crate::online::diagonal::frozen::FrozenSums;
use crate::online::diagonal::store::DiagonalStore;
use crate::online::posterior::Posterior;
use crate::online::row::parabola::{Blurred, ClassTotal};
use crate::online::sample::kept::SparseRows;
use crate::online::work::OnlineWork;
use crate::portable::*;

/// A column with fewer values in the sample is taken to occur with no other. A kept row stands for
/// many rows, and those do not share its rare columns.
const LEAST_VALUES: usize = 32;
/// The most steps of conjugate gradients. The first ones remove the worst of the overshoot.
const MAX_STEPS: usize = 40;
/// They end when the squared residual has fallen to this fraction.
const SOLVED: f64 = 1e-6;

/// One output's kept rows `Z`, centred and scaled so that `ZᵀZ` estimates a curvature. With each goes
/// the score that it should keep.
#[derive(Clone, Default)]
pub struct Anchors {
    rows: SparseRows,
    scores: Vec<f64>,
}

impl Posterior<DiagonalStore> {
    /// For each output, anchors at the present scores, with the curvature of rows that have this
    /// `weight` in all.
    pub(super) fn anchors(
        &self,
        weight: f64,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Vec<Anchors> {
        let sample = &self.common.sample;
        let sample_weight: f64 = sample.rows.iter().map(|row| sample.represented_weight(row)).sum();
        let mut kept = vec![Anchors::default(); self.common.layout.outputs];
        for (at, row) in sample.rows.iter().enumerate().filter(|(_, row)| !row.is_wild) {
            work.kept_row.set(sample.row(at), &self.common, &self.store);
            let (x, mut total) = (work.kept_row.centred.row(), ClassTotal::default());
            for (output, (store, anchors)) in self.store.outputs.iter().zip(&mut kept).enumerate() {
                let (loss, target, prediction) = Blurred::of_output(
                    setting.terms.criterion,
                    (&work.kept_row.scores, &mut total),
                    row.target,
                    output,
                );
                let variance = store.variances(x, &mut work.variances);
                let blurred = Blurred { loss, target, blur: self.common.blur(variance) };
                let step = blurred.step(prediction, 1.0, variance, self.common.units.noise.error);
                let scale = (step.curvature * weight * sample.represented_weight(row)
                    / sample_weight)
                    .sqrt();
                let values = Vec::from_iter(x.values.iter().map(|value| scale * value));
                anchors.rows.push(Row { values: &values, ..x });
                anchors.scores.push(scale * store.predict(x));
            }
        }
        kept
    }

    /// Takes the steps of a round whose rows have this `weight` in all.
    pub(super) fn take_frozen_steps(
        &mut self,
        mut sums: FrozenSums,
        weight: f64,
        setting: Setting,
        work: &mut OnlineWork,
    ) {
        let anchors = self.anchors(weight, setting, work);
        for (output, store) in self.store.outputs.iter_mut().enumerate() {
            let prior = self.common.prior(output);
            for slot in 0..store.cells.len() {
                let sums = &sums.slot_mut(slot)[2 * output..];
                let stays = (store.dual(slot) - sums[0]).abs() <= prior.ridge.lasso;
                let cell = &mut store.cells[slot];
                cell.curvature += sums[1];
                if stays && prior.is_pinned(slot, cell.weight) {
                    store.duals[slot] -= sums[0];
                } else {
                    cell.weight -= sums[0] * cell.variance();
                }
            }
            anchors[output].hold(store, |slot, weight| !prior.is_pinned(slot, weight));
            (0..store.cells.len()).for_each(|slot| store.shrink(slot, prior));
        }
    }
}

impl Anchors {
    /// Adds another store's anchors. Its slots are `slots` here, and its weights are `shifts` lower.
    pub fn append(&mut self, other: &Self, slots: &[usize], shifts: &[f64]) {
        for (at, score) in other.scores.iter().enumerate() {
            let x = other.rows.row(at);
            let own_slots = Vec::from_iter(x.iter().map(|(slot, _)| slots[slot]));
            self.rows.push(Row { indices: Some(&own_slots), ..x });
            self.scores.push(score + x.dot(shifts));
        }
    }

    /// Moves the weights from `s` to the minimum of `(w − s)ᵀP⁻¹(w − s) + ‖Zw − scores‖²`. Only those
    /// of common columns move, and only if they are `is_free`.
    ///
    /// The minimum is `s − PZᵀβ`, where `(I + ZPZᵀ)β = Zs − scores`. Conjugate gradients solve for `β`.
    pub fn hold(&self, store: &mut Diagonal, is_free: impl Fn(usize, f64) -> bool) {
        let Self { rows, scores } = self;
        let mut counts = vec![0; store.cells.len()];
        rows.features().iter().for_each(|&slot| counts[slot] += 1);
        let variance = |(slot, cell): (usize, &Cell)| {
            if counts[slot] >= LEAST_VALUES && is_free(slot, cell.weight) {
                cell.variance()
            } else {
                0.0
            }
        };
        let variances = Vec::from_iter(store.cells.iter().enumerate().map(variance));
        let weights_for = |beta: &[f64]| {
            let mut weights = vec![0.0; variances.len()];
            for (at, entry) in beta.iter().enumerate() {
                rows.row(at)
                    .iter()
                    .for_each(|(slot, z)| weights[slot] += entry * z * variances[slot]);
            }
            weights
        };
        let times = |beta: &[f64]| {
            let weights = weights_for(beta);
            Ok::<_, Infallible>(Vec::from_iter(
                (0..rows.len()).map(|at| beta[at] + rows.row(at).dot(&weights)),
            ))
        };
        let gradient =
            Vec::from_iter((0..rows.len()).map(|at| scores[at] - store.predict(rows.row(at))));
        let is_solved = |left: Remainder| left.size <= SOLVED * left.first_size;
        let Ok((beta, _)) = conjugate::solve(&gradient, times, |_| (), is_solved, MAX_STEPS);
        let moves = store.cells.iter_mut().zip(weights_for(&beta));
        moves.filter(|(_, by)| by.is_finite()).for_each(|(cell, by)| cell.weight -= by);
    }
}
