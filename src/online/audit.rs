//! Checking all that has been learned against the sample.
//!
//! An audit measures the columns' scales and the typical error again from the sample, which
//! replaces any bad estimate. Then it tests the weights on the sample's rows. It repairs them if
//! the sample shows beyond doubt that they are wrong.

use super::columns::Column;
use super::noise::{Measurement, Noise, NoiseSpare, Resolution, SampleLoss};
use super::posterior::{Posterior, Setting, Watch};
use super::publish::Changed;
use super::round::RoundEnding;
use super::sample::LEAST_ROWS;
use super::warm::Evidence;
use super::work::OnlineWork;
use crate::portable::*;

/// An audit is due when the rows have grown by this fraction, or after this fraction of a half-life.
const AUDIT_GROWTH: f64 = 1.0;
/// The same fraction while there are few rows for each column, as each audit then improves the fit.
const EARLY_AUDIT_GROWTH: f64 = 0.5;
/// The rows are few up to this many for each column.
const FEW_ROWS_PER_COLUMN: usize = 8;
/// The same fraction after an audit that found nothing wrong, in a stream that never forgets.
const CALM_AUDIT_GROWTH: f64 = 3.0;
/// Under a short half-life, audits may be this many sample sizes apart, which bounds their cost.
const SAMPLES_PER_AUDIT: usize = 4;
/// The sample is *exhaustive* if the rows that were sure to be kept have this fraction of all the
/// weight. Its own fit is then as good as any.
const EXHAUSTIVE: f64 = 0.99;
/// A column needs this many values in a sample that is not exhaustive to have its scale changed.
const LEAST_VALUES: usize = 3;
/// A gain in loss is significant if it is this many times the sampling temperature. That is four
/// standard errors.
const SIGNIFICANT: f64 = 8.0;
/// The typical error and slope are at least this fraction of those of the base prediction.
/// Otherwise an exact fit would drive them to zero, and the ridge with them.
const LEAST_NOISE: f64 = 1e-3;
/// The same for a classifier. Its loss has a natural scale, even where the rows so far are separable.
const LEAST_CLASS_NOISE: f64 = 0.5;
/// A fit has smaller errors on its own rows than on new ones, and the noise is corrected for that.
/// The correction assumes that the degrees of freedom are at least this fraction of the rows.
const LEAST_FREE_ROWS: f64 = 0.1;

/// What the constant and the base achieve on the sample.
#[derive(Clone, Copy)]
pub struct Baseline {
    /// The higher of their two total losses. Weights that are clearly worse are given up.
    pub loss: f64,
    pub sampling_temperature: f64,
}

impl Posterior {
    /// A run from an old file has no sample at first, and a few rows would show false scales.
    pub(super) fn can_audit(&self) -> bool {
        self.sample.len() > 0
            && (self.totals.unsampled_weight == 0.0 || self.sample.offered >= LEAST_ROWS as u64)
    }

    /// The round's sums have been merged. `sweeps` says whether to bring every slot up to date.
    pub(super) fn audit(
        &mut self,
        ending: RoundEnding,
        sweeps: bool,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Changed {
        self.totals.objective = setting.terms.fingerprint();
        if self.is_surprised(setting) {
            self.totals.last_surprise = self.sample.offered;
        }
        let sure_rows = self.sample.rows.iter().filter(|row| self.sample.is_sure(row));
        let sure_weight: f64 = sure_rows.map(|row| self.sample.faded_weight(row)).sum();
        let is_exhaustive = sure_weight >= EXHAUSTIVE * self.totals.weight;

        self.survey_columns(is_exhaustive, work);
        self.leave_out_wild_rows(is_exhaustive, work);
        let was_warm = self.warm.is_some();
        let baseline = self.find_baseline(setting, work);
        if sweeps && is_exhaustive && self.is_narrow() {
            self.update_prior(setting);
        } else if sweeps {
            self.solve(setting, work);
        } else {
            self.update_ridge();
            self.catch_up(work.design.slots.iter().copied(), self.ridge.penalty);
        }
        let mut changed = if sweeps { Changed::Slots } else { Changed::Sample };
        let mut is_calm = false;
        if is_exhaustive {
            self.fit_sample(ending, baseline, setting, work);
        } else {
            let repaired = self.repair(baseline, setting, work);
            is_calm = repaired == Changed::Nothing && self.is_narrow();
            changed = changed.max(repaired);
            if ending == RoundEnding::Final && self.ridge.lasso > 0.0 && !self.is_narrow() {
                let sampling_temperature =
                    self.measure_noise(baseline, setting, work) / SIGNIFICANT;
                self.refit_lasso(sampling_temperature, setting, work);
            }
        }
        self.measure_dispersion(setting, work);
        self.reset_watch(baseline, setting, work);

        self.schedule_audit(is_calm, setting);
        if was_warm && self.warm.is_none() { Changed::Everything } else { changed }
    }

    fn schedule_audit(&mut self, is_calm: bool, setting: Setting) {
        let offered = self.sample.offered;
        let are_few = self.sample.threshold.is_none()
            && self.sample.len() < FEW_ROWS_PER_COLUMN * self.columns.len();
        let growth = if are_few {
            EARLY_AUDIT_GROWTH
        } else if is_calm && setting.half_life.is_infinite() {
            CALM_AUDIT_GROWTH
        } else {
            AUDIT_GROWTH
        };
        // The scales go on changing for some half-lives after a surprise, so the waits start short.
        let calm_rows = offered.saturating_sub(self.totals.last_surprise) as f64;
        let affordable = calm_rows.min((SAMPLES_PER_AUDIT * self.sample.len()) as f64);
        let wait = (growth * offered as f64).min(affordable.max(growth * setting.half_life));
        self.totals.next_audit = offered + (wait as u64).max(1);
    }

    /// Builds the design, and sets the origin, scale and limit of each of its columns.
    fn survey_columns(&mut self, is_exhaustive: bool, work: &mut OnlineWork) {
        let OnlineWork { design, survey, .. } = work;
        if self.is_narrow() {
            // Places are then the same as slots.
            design.build(&self.sample, &self.columns, 1..self.columns.len());
        } else {
            design.build(&self.sample, &self.columns, self.columns.shifted.iter().copied());
        }
        survey.gather(&self.sample, design);
        let total = design.total_weight();
        let mut row_size = 0.0;
        design.origins.clear();
        design.origins.push(0.0);
        for (place, &slot) in design.slots.iter().enumerate().skip(1) {
            let summary = survey.summarize(place, self.sample.len(), total, self.layout.intercept);
            let old = self.columns.by_slot[slot];
            let mut new = Column { feature: old.feature, ..summary.column };
            let is_well_seen = survey.count(place) >= LEAST_VALUES || new.origin != old.origin;
            let is_informative = is_exhaustive || (new.is_admitted() && is_well_seen);
            if !is_informative {
                new = Column { origin: new.origin, ..old };
            }
            for store in &mut self.stores {
                if !new.is_admitted() {
                    *store.weight_mut(slot) = 0.0;
                }
                if new.origin != old.origin {
                    store.shift_origin(slot, new.origin - old.origin);
                }
            }
            self.columns.by_slot[slot] = new;
            design.origins.push(new.origin);
            row_size += summary.varying;
        }
        self.columns.update(design.slots.iter().copied());
        self.units.row_size = row_size.max(1.0);
    }

    fn leave_out_wild_rows(&mut self, is_exhaustive: bool, work: &mut OnlineWork) {
        for at in 0..self.sample.len() {
            self.columns.centre(self.sample.row(at), &mut work.kept_row);
            let new_values = &mut work.tally.new_values;
            let is_wild = self.columns.inspect(work.kept_row.row(), new_values);
            self.columns.note_values(new_values);
            let was_wild = core::mem::replace(&mut self.sample.rows[at].is_wild, is_wild);
            // The sums are about to be rebuilt from these rows, so the new verdict is the one that counts.
            if is_exhaustive {
                let wild_rows = self.totals.wild_rows + u64::from(is_wild);
                self.totals.wild_rows = wild_rows.saturating_sub(u64::from(was_wild));
            }
            if is_wild {
                work.design.weights[at] = 0.0;
            }
        }
    }

    /// Finds the best constant and the base, and measures their noise. A warm start that is clearly
    /// worse than the constant is given up.
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    fn find_baseline(&mut self, setting: Setting, work: &mut OnlineWork) -> Baseline {
        let OnlineWork { design, by_row, noise: spare, scores: shift, .. } = work;
        let losses =
            SampleLoss { sample: &self.sample, design, criterion: setting.terms.criterion };
        let n_outputs = self.layout.outputs;
        let intercept = self.layout.intercept;
        by_row.constant_scores.clear();
        let offsets =
            self.sample.rows.iter().flat_map(|row| core::iter::repeat_n(row.offset, n_outputs));
        by_row.constant_scores.extend(offsets);
        let at_constant =
            losses.shift_to_best(&mut by_row.constant_scores, intercept, &mut self.constant, spare);
        let constant_loss = losses.loss(&by_row.constant_scores, spare);
        self.units.constant_loss =
            (constant_loss / design.total_weight()).min(f64::MAX).max(f64::MIN);
        self.units.constant_slope = at_constant.mean_slope;

        let mut baseline = (at_constant, constant_loss);
        shift.copy_from_slice(&self.constant);
        by_row.base_scores.clone_from(&by_row.constant_scores);
        if let Some(warm) = &mut self.warm {
            let scores = &mut by_row.scores;
            scores.clear();
            for x in (0..self.sample.len()).map(|at| self.sample.row(at)) {
                scores.extend((0..n_outputs).map(|output| warm.score(x, self.layout, output)));
            }
            let temperature = at_constant.noise.temperature() + at_constant.sampling_temperature;
            let against = |scores: &[f64], spare: &mut NoiseSpare| {
                let mut evidence = Evidence::default();
                for (row, weight) in design.weighted_rows() {
                    let gain = losses.row_loss(scores, row, spare)
                        - losses.row_loss(&by_row.constant_scores, row, spare);
                    evidence.add(weight * gain / temperature);
                }
                evidence
            };
            warm.lead = Some(against(scores, spare))
                .filter(|found| found.is_conclusive())
                .unwrap_or(warm.lead);
            let at_base = losses.shift_to_best(scores, intercept, shift, spare);
            if against(scores, spare).is_conclusive() {
                shift.copy_from_slice(&self.constant);
                self.give_up_start();
            } else {
                let base_loss = losses.loss(scores, spare);
                core::mem::swap(scores, &mut by_row.base_scores);
                baseline = (at_base, base_loss.max(constant_loss));
            }
        }
        for ((store, base), &new_base) in self.stores.iter_mut().zip(&mut self.base).zip(&*shift) {
            *store.weight_mut(0) += core::mem::replace(base, new_base) - new_base;
        }
        let (measurement, loss) = baseline;
        self.units.base_noise = measurement.noise;
        self.set_noise(self.units.noise, setting);
        Baseline { loss, sampling_temperature: measurement.sampling_temperature }
    }

    /// Moves the start's weights into the stores, so that the ridge no longer draws towards them.
    /// Features that have not occurred lose theirs.
    fn give_up_start(&mut self) {
        let Some(warm) = self.warm.take() else { return };
        for (output, store) in self.stores.iter_mut().enumerate() {
            let start = &warm.params[self.layout.weights_of(output)];
            let mut intercept = self.layout.intercept_of(output).map_or(0.0, |at| warm.params[at]);
            for (slot, column) in self.columns.by_slot.iter().enumerate().skip(1) {
                intercept += start[column.feature] * column.origin;
                if column.is_admitted() {
                    *store.weight_mut(slot) += start[column.feature];
                }
            }
            *store.weight_mut(0) += intercept;
        }
    }

    /// The number of well-determined weights of one output, with its intercept, divided by the
    /// number of recent rows. It is at most 1.
    fn weights_per_row(&self, setting: Setting) -> f64 {
        let determined = self.units.determined / self.layout.outputs as f64 + 1.0;
        (determined / self.recent_rows(setting)).min(1.0)
    }

    /// Keeps the noise between the base's and a small fraction of that.
    fn set_noise(&mut self, noise: Noise, setting: Setting) {
        let least =
            if setting.terms.criterion.is_classifier() { LEAST_CLASS_NOISE } else { LEAST_NOISE };
        // Nearly as many weights as rows can fit any noise, so small errors then prove nothing.
        let least = least.max(self.weights_per_row(setting).powi(2));
        let bounded = |own: f64, base: f64| own.min(base).max(least * base);
        let base = self.units.base_noise;
        self.units.noise = Noise {
            error: bounded(noise.error, base.error),
            slope: bounded(noise.slope, base.slope),
        };
    }

    /// Measures the noise of the present scores. Returns the gain that would be significant.
    pub(super) fn measure_noise(
        &mut self,
        baseline: Baseline,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> f64 {
        let losses = self.sample_losses(setting, &work.design);
        let resolution = Resolution {
            exact: 0.0,
            blur: self.blur(self.units.mean_variance),
            ordinary: self.units.base_noise.error,
        };
        let Some(Measurement { noise, sampling_temperature, .. }) =
            losses.measure(&work.by_row.scores, resolution, &mut work.noise)
        else {
            return SIGNIFICANT * baseline.sampling_temperature;
        };
        let free_rows = (1.0 - self.weights_per_row(setting)).max(LEAST_FREE_ROWS);
        let correction = free_rows.sqrt().recip();
        self.set_noise(
            Noise { error: correction * noise.error, slope: correction * noise.slope },
            setting,
        );
        SIGNIFICANT * sampling_temperature.min(baseline.sampling_temperature)
    }

    /// Measures the dispersion from the slopes and curvatures that the last descent left.
    fn measure_dispersion(
        &mut self,
        setting: Setting,
        OnlineWork { design, by_row, .. }: &OnlineWork,
    ) {
        let n_outputs = self.layout.outputs;
        let mut variance = 0.0;
        let mut curvature = 0.0;
        for (row, weight) in design.weighted_rows() {
            let own_weight = self.sample.faded_weight(&self.sample.rows[row]);
            for at in row * n_outputs..(row + 1) * n_outputs {
                variance += weight * own_weight * by_row.slopes[at].powi(2);
                curvature += weight * by_row.curvatures[at];
            }
        }
        // A fit has smaller errors on its own rows. Where it has hardly any, the temperature stands in.
        let fitted = self.weights_per_row(setting);
        let measured = variance / (curvature * (1.0 - fitted).max(LEAST_FREE_ROWS));
        let temperature = self.units.noise.temperature();
        self.units.dispersion =
            if measured.is_normal() { measured.max(fitted * temperature) } else { temperature };
    }

    /// How far above the baseline's a total loss has to be, to be clearly worse.
    pub(super) fn clear_margin(&self, baseline: Baseline) -> f64 {
        SIGNIFICANT * (baseline.sampling_temperature + self.units.base_noise.temperature())
    }

    fn reset_watch(&mut self, baseline: Baseline, setting: Setting, work: &mut OnlineWork) {
        for at in 0..self.sample.len() {
            let losses = self.sample_losses(setting, &work.design);
            let loss = losses.row_loss(&work.by_row.scores, at, &mut work.noise);
            let constant_loss = losses.row_loss(&work.by_row.constant_scores, at, &mut work.noise);
            self.sample.rows[at].allow(loss, constant_loss);
        }
        self.watch =
            Watch { tolerance: self.clear_margin(baseline).min(f64::MAX), ..Watch::default() };
    }
}
