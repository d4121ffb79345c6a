//! What an audit does to the weights and the sums.
//!
//! While the sample holds every row that counts, they are simply fitted to it. Later the sums know
//! far more rows than the sample does, and are changed only as far as the sample can prove.

use super::auditor::{Auditor, Baseline};
use super::descent::{CONVERGED, Search};
use crate::kernel;
use crate::model::Layout;
use crate::online::publish::Changed;
use crate::online::sample::noise::Resolution;
use crate::online::store::{SampleCurvature, Store};
use crate::online::work::OnlineWork;

/// At the end of an epoch, the fit is repeated under the ridge and the noise that it shows, up to this many times.
const FINAL_FITS: usize = 3;
/// The sample can judge the weights if it stands for at least this fraction of the rows. It lacks those that are
/// too long to keep, and those from before it was begun.
const COVERED: f64 = 0.75;
/// A fit to the sample is as good as one to all rows if sampling adds at most this fraction to the temperature.
/// That happens where a few rows decide the fit, as rare events do, since the sample favours them.
const SLIGHT_SAMPLING: f64 = 0.5;
/// A diagonal loses about as much under an L1 penalty as a fit does with this fraction.
const LASSO_SAMPLING: f64 = 2.0;
/// The fraction can be measured if the sample has this many rows for each weight. It is fitted too closely otherwise.
const ROWS_PER_WEIGHT: f64 = 20.0;
/// After a repair, the sample has this share in the curvature. The old sums keep the rest, as they
/// know the columns that the sample lacks.
const REPAIRED_SHARE: f64 = 0.5;
/// A column with fewer values in the sample keeps its curvature in the diagonal store. The sample overstates a
/// rare column that it happens to have, which would make its standard error too small.
const LEAST_VALUES: usize = 4;

impl Auditor<'_> {
    fn covers_the_rows(&self) -> bool {
        self.work.design.total_weight() >= COVERED * self.common.totals.weight
    }

    /// Whether the rows that the sample lacks would hardly change a fit.
    pub(super) fn has_the_rows_that_matter(&mut self) -> bool {
        // An L1 penalty removes weights whose work others should take over, and a diagonal cannot see which.
        let needs_refit =
            self.is_final && self.common.ridge.lasso > 0.0 && !self.common.is_narrow();
        let has_ample_rows =
            self.common.sample.len() as f64 >= ROWS_PER_WEIGHT * self.common.units.determined;
        let bar = if needs_refit { LASSO_SAMPLING } else { SLIGHT_SAMPLING };
        if !(has_ample_rows || needs_refit) {
            return false;
        }

        self.score_sample();
        let losses = self.common.sample_losses(self.setting, &self.work.design);
        let measured =
            losses.measure(&self.work.by_row.scores, Resolution::default(), &mut self.work.noise);
        self.covers_the_rows()
            && measured.is_some_and(|m| m.sampling_temperature <= bar * m.noise.temperature())
    }

    /// Rows of one class say nothing about the weights. Only their curvature at the base is kept.
    pub(super) fn return_to_base(&mut self) {
        self.start_again();
        self.differentiate(Search::WholeSample);
        self.rebuild_curvature(1.0, 0);
        self.store.adopt_weights(self.common);
    }

    /// Replaces the weights and the sums by those of the sample.
    pub(super) fn fit_sample(&mut self, baseline: Baseline) {
        self.score_sample();
        if self.sample_loss() > baseline.loss {
            clear_weights(self.store, self.common.layout, self.work.design.slots.iter().copied());
            self.score_sample();
        }
        for fit in 0..if self.is_final { FINAL_FITS } else { 1 } {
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
        self.rebuild_curvature(1.0, 0);
        self.sample_gradient(Search::WholeSample, 0);
        if kernel::all_finite(&self.work.by_place.gradient) {
            self.store.take_gradient(&self.work.by_place.gradient);
        } else {
            self.store.adopt_weights(self.common);
        }
    }

    /// Moves the weights as far as one half of the sample proposes and the other half confirms.
    pub(super) fn repair(&mut self, baseline: Baseline) -> Changed {
        self.score_sample();
        let least_gain = self.measure_noise(baseline);
        let least_gain = least_gain.max(CONVERGED * self.common.units.noise.temperature());
        self.differentiate(Search::Halves);
        let mut changed = Changed::Sample;
        let mut moved = self.covers_the_rows() && self.try_descent(least_gain);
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
        if !self.covers_the_rows() {
            let inflation = self.common.inflation();
            self.common.totals.weight = self.work.design.total_weight();
            self.common.totals.evidence = inflation * self.common.totals.weight;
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
