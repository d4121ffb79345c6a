//! What an audit does to the weights and the sums.
//!
//! While the sample holds every row that counts, they are simply fitted to it. Later the sums know
//! far more rows than the sample does, and are changed only as far as the sample can prove.

use super::auditor::{Auditor, Baseline};
use super::descent::{CONVERGED, Search};
use crate::model::Layout;
use crate::online::publish::Changed;
use crate::online::store::{SampleCurvature, Store};
use crate::online::work::OnlineWork;

/// The fit is repeated under the ridge and the noise that it shows, at most this many times.
const MAX_FITS: usize = 6;
/// The repeats may cost this many multiply-adds during a stream, which keeps steps short.
const STREAM_BUDGET: usize = 1 << 20;
/// They may cost this many at the end of an epoch.
const FINAL_BUDGET: usize = 1 << 26;
/// The losses that one fit evaluates cost about this many multiply-adds for each row.
const LOSS_COST: usize = 4000;
/// The sums are exact for a squared loss with the full store. A repair must then gain this many
/// times more.
const EXACT_SUMS: f64 = 4.0;
/// The sample cannot judge the weights if more than this fraction of the rows came before it.
const MAX_UNSAMPLED: f64 = 0.1;
/// After a repair, the sample has this share in the curvature. The old sums keep the rest, as they
/// know the columns that the sample lacks.
const REPAIRED_SHARE: f64 = 0.5;
/// A column with fewer values in the sample keeps its curvature in the diagonal store. The sample
/// overstates a rare column that it happens to have.
const LEAST_VALUES: usize = 4;

impl Auditor<'_> {
    /// Replaces the weights and the sums by those of an exhaustive sample.
    pub(super) fn fit_sample(&mut self, baseline: Baseline) {
        self.score_sample();
        if self.sample_loss() > baseline.loss {
            clear_weights(self.store, self.common.layout, self.work.design.slots.iter().copied());
            self.score_sample();
        }
        let size = if self.common.is_narrow() { self.common.columns.len() } else { 0 };
        let cost = self
            .common
            .layout
            .outputs
            .saturating_mul((LOSS_COST + size * size) * self.common.sample.len() + size.pow(3));
        let budget = if self.is_final { FINAL_BUDGET } else { STREAM_BUDGET };
        for fit in 0..(budget / cost).clamp(1, MAX_FITS) {
            if fit > 0 && self.common.sample.threshold.is_none() {
                self.store.learn_signal(self.common);
            }
            self.measure_noise(baseline);
            self.common.update_ridge();
            self.differentiate(Search::WholeSample);
            self.rebuild_curvature(1.0, 0);
            let least_gain = CONVERGED * self.common.units.noise.temperature();
            if !self.descend(Search::WholeSample, least_gain) && fit > 0 {
                break;
            }
        }
        if !self.common.units.is_quadratic {
            self.rebuild_curvature(1.0, 0);
        }
        self.sample_gradient(Search::WholeSample, 0);
        self.store.take_gradient(
            self.common,
            &self.work.design.slots,
            &self.work.by_place.gradient,
        );
        if self.common.ridge.lasso > 0.0 {
            self.score_sample();
        }
    }

    /// Moves the weights as far as one half of the sample proposes and the other half confirms.
    pub(super) fn repair(&mut self, baseline: Baseline) -> Changed {
        self.score_sample();
        let mut least_gain = self.measure_noise(baseline);
        least_gain = least_gain.max(CONVERGED * self.common.units.noise.temperature());
        self.differentiate(Search::Halves);
        if self.common.units.is_quadratic && self.common.is_narrow() {
            least_gain *= EXACT_SUMS;
        }
        let can_judge =
            self.common.totals.unsampled_weight <= MAX_UNSAMPLED * self.common.totals.weight;
        let mut changed = Changed::Sample;
        let mut moved = can_judge && self.try_descent(least_gain);
        let mut share = REPAIRED_SHARE;
        if self.sample_loss() > baseline.loss + self.clear_margin(baseline) {
            self.start_again();
            changed = Changed::Slots;
            moved = true;
            share = 1.0;
        }
        if moved {
            // Wrong weights had the wrong curvature, and the right one makes for better steps.
            self.measure_noise(baseline);
            self.differentiate(Search::Halves);
            self.rebuild_curvature(share, LEAST_VALUES);
            self.try_descent(least_gain);
            self.store.adopt_weights(self.common);
        }
        if moved { changed } else { Changed::Nothing }
    }

    /// Descends on the blurred loss, and goes back unless the true loss gains too.
    fn try_descent(&mut self, least_gain: f64) -> bool {
        self.score_sample();
        let loss_before = self.sample_loss();
        if !self.descend(Search::Halves, least_gain) {
            return false;
        }
        if self.sample_loss() < loss_before - least_gain {
            return true;
        }
        let weights_before = self.work.by_place.weights.chunks(self.work.design.n_places());
        for (output, weights) in weights_before.enumerate() {
            for (&slot, &weight) in self.work.design.slots.iter().zip(weights) {
                *self.store.weight_mut(output, slot) = weight;
            }
        }
        self.score_sample();
        false
    }

    /// Gives up all weights and sums, and goes back to the base.
    fn start_again(&mut self) {
        clear_weights(self.store, self.common.layout, 0..self.common.columns.len());
        self.store.forget();
        if self.common.totals.unsampled_weight > 0.0 {
            let inflation = self.common.inflation();
            self.common.totals.weight = self.work.design.total_weight();
            self.common.totals.evidence = inflation * self.common.totals.weight;
            self.common.totals.unsampled_weight = 0.0;
        }
        self.score_sample();
    }

    fn sample_loss(&mut self) -> f64 {
        self.common
            .sample_losses(self.setting, &self.work.design)
            .loss(&self.work.by_row.scores, &mut self.work.noise)
    }

    /// Gives the sample's curvature at the present scores this `share` in the sums.
    fn rebuild_curvature(&mut self, share: f64, least_values: usize) {
        let OnlineWork { design, survey, by_row, curvature: spare, .. } = &mut *self.work;
        let sample =
            SampleCurvature { design, survey, curvatures: &by_row.curvatures, share, least_values };
        self.store.take_curvature(self.common, sample, spare);
    }
}

fn clear_weights(
    store: &mut dyn Store,
    layout: Layout,
    slots: impl Iterator<Item = usize> + Clone,
) {
    for output in 0..layout.outputs {
        slots.clone().for_each(|slot| *store.weight_mut(output, slot) = 0.0);
    }
}
