//! What an audit does to the weights and the sums.
//!
//! While the sample holds every row that counts, they are simply fitted to it. Later the sums know
//! far more rows than the sample does, and are changed only as far as the sample can prove.

use super::auditor::{Auditor, Baseline, SIGNIFICANT};
use super::descent::{CONVERGED, Search};
use crate::kernel;
use crate::online::publish::Changed;
use crate::online::sample::noise::Measurement;
use crate::online::store::SampleCurvature;
use crate::online::work::{ByRow, OnlineWork};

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

impl Auditor<'_> {
    /// Returns which weights have changed.
    pub(super) fn correct_weights(&mut self, baseline: Baseline, is_exhaustive: bool) -> Changed {
        if baseline.is_one_kind {
            // Rows of one class say nothing about the weights. Only their curvature at the base is kept.
            self.start_again();
            self.differentiate(Search::WholeSample);
            self.rebuild_curvature(1.0);
            self.store.adopt_weights(self.common);
            return Changed::Slots;
        }
        self.score_sample();
        let measured = self.measure_noise();
        let has_started_again = if is_exhaustive
            || measured.is_some_and(|measured| self.has_the_rows_that_matter(measured))
        {
            let has_started_again = self.start_again_if_worse(baseline);
            self.fit_sample();
            has_started_again
        } else {
            self.make_sure_of_ruinous_rows(baseline);
            let own = measured.map_or(f64::INFINITY, |measured| measured.sampling_temperature);
            self.repair(baseline, SIGNIFICANT * own.min(baseline.sampling_temperature))
        };
        if has_started_again { Changed::Slots } else { Changed::Sample }
    }

    fn covers_the_rows(&self) -> bool {
        self.work.design.total_weight() >= COVERED * self.common.totals.weight
    }

    /// Whether the rows that the sample lacks would hardly change a fit.
    fn has_the_rows_that_matter(&self, measured: Measurement) -> bool {
        // An L1 penalty removes weights whose work others should take over, and a diagonal cannot see which.
        let needs_refit =
            self.is_final && self.common.ridge.lasso > 0.0 && !self.common.is_narrow();
        let has_ample_rows =
            self.common.sample.len() as f64 >= ROWS_PER_WEIGHT * self.common.units.determined;
        let bar = if needs_refit { LASSO_SAMPLING } else { SLIGHT_SAMPLING };
        (has_ample_rows || needs_refit)
            && self.covers_the_rows()
            && measured.sampling_temperature <= bar * measured.noise.temperature()
    }

    /// Replaces the weights and the sums by those of the sample.
    fn fit_sample(&mut self) {
        for fit in 0..if self.is_final { FINAL_FITS } else { 1 } {
            if fit > 0 {
                if self.common.sample.threshold.is_none() {
                    self.store.learn_signal(self.common);
                }
                self.measure_noise();
            }
            self.common.update_ridge();
            self.differentiate(Search::WholeSample);
            self.rebuild_curvature(1.0);
            let least_gain = CONVERGED * self.common.units.noise.temperature();
            if !self.descend(Search::WholeSample, least_gain) && fit > 0 {
                break;
            }
        }
        self.rebuild_curvature(1.0);
        self.sample_gradient(Search::WholeSample, 0);
        if kernel::all_finite(&self.work.by_place.gradient) {
            self.store.take_gradient(&self.work.by_place.gradient);
        } else {
            self.store.adopt_weights(self.common);
        }
    }

    /// Moves the weights as far as one half of the sample proposes and the other half confirms. Returns
    /// whether it had to start again.
    fn repair(&mut self, baseline: Baseline, least_gain: f64) -> bool {
        let least_gain = least_gain.max(CONVERGED * self.common.units.noise.temperature());
        self.differentiate(Search::Halves);
        let has_moved = self.covers_the_rows() && self.descend(Search::Halves, least_gain);
        let has_started_again = self.start_again_if_worse(baseline);
        if has_moved || has_started_again {
            // Wrong weights had the wrong curvature, and the right one makes for better steps.
            self.measure_noise();
            self.differentiate(Search::Halves);
            self.rebuild_curvature(if has_started_again { 1.0 } else { REPAIRED_SHARE });
            self.descend(Search::Halves, least_gain);
            self.store.adopt_weights(self.common);
        }
        has_started_again
    }

    /// One row may by itself make the weights clearly worse than the constant. From one half of the sample it could
    /// not confirm a repair, and all that has been learned would be given up for it. So it is made to count in both.
    fn make_sure_of_ruinous_rows(&mut self, baseline: Baseline) {
        let margin = self.clear_margin(baseline);
        let OnlineWork { design, by_row, .. } = &mut *self.work;
        let ByRow { present, constant_losses, .. } = by_row;
        for (at, weight) in design.weights.iter_mut().enumerate() {
            if *weight * (present.losses[at] - constant_losses[at]) > margin {
                *weight = self.common.sample.make_sure(at);
            }
        }
        present.add_up(design);
    }

    fn start_again_if_worse(&mut self, baseline: Baseline) -> bool {
        let is_worse = self.work.by_row.present.total > baseline.loss + self.clear_margin(baseline);
        if is_worse {
            self.start_again();
        }
        is_worse
    }

    /// Gives up all weights and sums, and goes back to the base.
    fn start_again(&mut self) {
        for output in 0..self.common.layout.outputs {
            (0..self.common.columns.len())
                .for_each(|slot| *self.store.weight_mut(output, slot) = 0.0);
        }
        self.store.forget();
        if !self.covers_the_rows() {
            let inflation = self.common.inflation();
            self.common.totals.weight = self.work.design.total_weight();
            self.common.totals.evidence = inflation * self.common.totals.weight;
        }
        self.score_sample();
    }

    /// Gives the sample's curvature at the present scores this `share` in the sums.
    fn rebuild_curvature(&mut self, share: f64) {
        let OnlineWork { design, by_row, curvature: spare, .. } = &mut *self.work;
        let sample = SampleCurvature { design, curvatures: &by_row.present.curvatures, share };
        self.store.take_curvature(self.common, sample, spare);
    }
}
