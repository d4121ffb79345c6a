//! Checking all that has been learned against the sample.
//!
//! An audit measures the columns' scales and the typical error again from the sample, which
//! replaces any bad estimate. Then it tests the weights on the sample's rows. It repairs them if
//! the sample shows beyond doubt that they are wrong.

use super::watch::Watch;
use crate::online::common::{Common, Setting};
use crate::online::publish::Changed;
use crate::online::row::columns::Column;
use crate::online::sample::noise::{Measurement, Noise, Resolution, SampleLoss};
use crate::online::store::Store;
use crate::online::warm::Evidence;
use crate::online::work::{ByRow, OnlineWork};
use crate::portable::*;

/// The sample is *exhaustive* if the rows that were sure to be kept have this fraction of all the
/// weight. Its own fit is then as good as any.
const EXHAUSTIVE: f64 = 0.99;
/// A gain in loss is significant if it is this many times the sampling temperature. That is four
/// standard errors.
pub const SIGNIFICANT: f64 = 8.0;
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
    /// Whether the rows are all of one class.
    pub is_one_kind: bool,
    /// Whether a part of the warm start has just been given up.
    has_given_up: bool,
}

pub struct Auditor<'a> {
    pub common: &'a mut Common,
    pub store: &'a mut dyn Store,
    pub setting: Setting<'a>,
    pub work: &'a mut OnlineWork,
    /// Whether an epoch is over, so that more time may be spent.
    pub is_final: bool,
}

impl Auditor<'_> {
    /// The round's sums have been merged. `sweeps` says whether to bring every slot up to date.
    pub fn audit(mut self, watch: &mut Watch, sweeps: bool) -> Changed {
        self.common.totals.objective = self.setting.terms.fingerprint();
        let sure_rows =
            self.common.sample.rows.iter().filter(|row| self.common.sample.is_sure(row));
        let sure_weight: f64 = sure_rows.map(|row| self.common.sample.faded_weight(row)).sum();
        let is_exhaustive = sure_weight >= EXHAUSTIVE * self.common.totals.weight;

        let rows_since = self.common.sample.offered.saturating_sub(watch.last_audit);
        self.survey_columns(is_exhaustive, (-(rows_since as f64) / self.setting.half_life).exp2());
        self.leave_out_wild_rows(is_exhaustive);
        self.common.units.copies = self.common.sample.copies(self.common.units.copies);
        let baseline = self.find_baseline();
        if sweeps && is_exhaustive && self.common.is_narrow() {
            self.common.update_prior(self.setting);
        } else if sweeps {
            self.store.solve_afresh(self.common, self.setting);
        } else {
            self.common.update_ridge();
            self.store.solve(self.common, Some(&self.work.design.slots), self.common.ridge.penalty);
        }
        let mut changed =
            if sweeps || baseline.has_given_up { Changed::Slots } else { Changed::Sample };
        changed = changed.max(self.correct_weights(baseline, is_exhaustive));
        self.measure_dispersion(baseline);
        let ByRow { present, constant_losses, .. } = &self.work.by_row;
        for (at, row) in self.common.sample.rows.iter_mut().enumerate() {
            row.allow(present.losses[at], constant_losses[at]);
        }
        // Each class's intercept flatters the kept rows by half a temperature, which later rows take back.
        let optimism = 0.5
            * (self.common.layout.outputs - 1) as f64
            * self.common.units.base_noise.temperature();
        let tolerance = (self.clear_margin(baseline) + optimism).min(f64::MAX);
        watch.reset(self.common, tolerance, self.setting);
        changed
    }

    /// Builds the design, and sets the origin, scale and limit of each of its columns. `fading` is how far
    /// the rows before the last audit have faded since.
    fn survey_columns(&mut self, is_exhaustive: bool, fading: f64) {
        let OnlineWork { design, survey, .. } = &mut *self.work;
        if self.common.is_narrow() {
            // Places are then the same as slots.
            design.build(&self.common.sample, &self.common.columns, 1..self.common.columns.len());
        } else {
            design.build(
                &self.common.sample,
                &self.common.columns,
                self.common.columns.shifted.iter().copied(),
            );
        }
        survey.gather(&self.common.sample, design);
        let total = design.total_weight();
        let mut row_size = 0.0;
        design.origins.clear();
        design.origins.push(0.0);
        for (place, &slot) in design.slots.iter().enumerate().skip(1) {
            let summary = survey.summarize(
                place,
                self.common.sample.len(),
                total,
                self.common.layout.intercept,
            );
            let old = self.common.columns.by_slot[slot];
            let mut new = Column {
                feature: old.feature,
                is_outstanding: old.is_outstanding,
                ..summary.column
            };
            // A column that does not vary in a sample may still do so in the other rows.
            if !(is_exhaustive || new.is_admitted()) {
                new = Column { origin: new.origin, ..old };
            }
            // The sample has few of a rare column's values, and those may all be small. A ridge of that scale
            // would hold nothing.
            if summary.is_little_known && old.is_admitted() && !is_exhaustive {
                new.scale = new.scale.max(fading * old.scale);
            }
            for output in (0..self.common.layout.outputs).filter(|_| !new.is_admitted()) {
                *self.store.weight_mut(output, slot) = 0.0;
            }
            if new.origin != old.origin {
                self.store.shift_origin(slot, new.origin - old.origin);
            }
            self.common.columns.by_slot[slot] = new;
            design.origins.push(new.origin);
            row_size += summary.varying;
        }
        self.common.columns.update(design.slots.iter().copied());
        self.common.units.row_size = row_size.max(1.0);
    }

    fn leave_out_wild_rows(&mut self, is_exhaustive: bool) {
        for at in 0..self.common.sample.len() {
            self.common.columns.centre(self.common.sample.row(at), &mut self.work.kept_row.centred);
            let new_values = &mut self.work.tally.new_values;
            let is_wild = self.common.columns.inspect(self.work.kept_row.centred.row(), new_values);
            self.common.columns.note_values(new_values);
            let was_wild = core::mem::replace(&mut self.common.sample.rows[at].is_wild, is_wild);
            // The sums are about to be rebuilt from these rows, so the new verdict is the one that counts.
            if is_exhaustive {
                let wild_rows = self.common.totals.wild_rows + u64::from(is_wild);
                self.common.totals.wild_rows = wild_rows.saturating_sub(u64::from(was_wild));
            }
            if is_wild {
                self.work.design.weights[at] = 0.0;
            }
        }
    }

    /// Finds the best constant and the base, and measures their noise. A warm start that is clearly
    /// worse than the constant is given up.
    fn find_baseline(&mut self) -> Baseline {
        let Common { sample, layout, units, constant, .. } = &mut *self.common;
        let OnlineWork { design, by_row, noise: spare, kept_row, .. } = &mut *self.work;
        let ByRow { trial, base_scores, constant_losses, .. } = by_row;
        let (layout, criterion) = (*layout, self.setting.terms.criterion);
        trial.scores.clear();
        trial.scores.extend(
            sample.rows.iter().flat_map(|row| core::iter::repeat_n(row.offset, layout.outputs)),
        );
        let at_constant = SampleLoss { sample, design, criterion }.shift_to_best(
            trial,
            layout.intercept,
            constant,
            spare,
        );
        let are_tied = design.targets.iter().all(|&target| target == design.targets[0]);
        units.constant_loss = (trial.total / design.total_weight()).clamp(f64::MIN, f64::MAX);
        units.constant_slope = at_constant.mean_slope;
        units.rows_per_weight =
            if are_tied { 0.0 } else { at_constant.mean_slope / at_constant.noise.slope };
        constant_losses.clone_from(&trial.losses);
        base_scores.clone_from(&trial.scores);

        let (mut at_base, mut loss, mut has_given_up) = (at_constant, trial.total, false);
        let shift = &mut kept_row.scores;
        shift.copy_from_slice(constant);
        if let Some(warm) = &self.common.warm {
            let sample = &self.common.sample;
            trial.scores.clear();
            for x in (0..sample.len()).map(|at| sample.row(at)) {
                trial
                    .scores
                    .extend((0..layout.outputs).map(|output| warm.score(x, layout, output)));
            }
            // Both then have one number that was fitted to these rows, so the comparison is fair.
            let at_start = SampleLoss { sample, design, criterion }.shift_to_best(
                trial,
                layout.intercept,
                shift,
                spare,
            );
            let temperature = at_constant.noise.temperature() + at_constant.sampling_temperature;
            let mut evidence = Evidence::default();
            for (row, weight) in design.weighted_rows() {
                evidence.add(weight * (trial.losses[row] - constant_losses[row]) / temperature);
            }
            has_given_up = trial.total == f64::INFINITY
                || (evidence.is_conclusive() && self.common.can_judge_start(self.setting));
            if has_given_up {
                shift.copy_from_slice(&self.common.constant);
                give_up_start(self.common, self.store);
            } else {
                core::mem::swap(&mut trial.scores, base_scores);
                (at_base, loss) = (at_start, trial.total.max(loss));
            }
        }
        for (output, (base, &new_base)) in self.common.base.iter_mut().zip(&*shift).enumerate() {
            *self.store.weight_mut(output, 0) += core::mem::replace(base, new_base) - new_base;
        }
        let Measurement { noise, sampling_temperature, is_one_kind, .. } = at_base;
        self.common.units.base_noise = noise;
        self.set_noise(self.common.units.noise);
        Baseline { loss, sampling_temperature, is_one_kind, has_given_up }
    }

    /// The number of well-determined weights of one output, with its intercept, divided by the
    /// number of different recent rows. It is at most 1.
    fn weights_per_row(&self) -> f64 {
        let determined = self.common.units.determined / self.common.layout.outputs as f64 + 1.0;
        (determined * self.common.units.copies / self.common.recent_rows(self.setting)).min(1.0)
    }

    /// Keeps the noise between the base's and a small fraction of that.
    fn set_noise(&mut self, noise: Noise) {
        let least = if self.setting.terms.criterion.is_classifier() {
            LEAST_CLASS_NOISE
        } else {
            LEAST_NOISE
        };
        let bounded = |own: f64, base: f64| own.min(base).max(least * base);
        let base = self.common.units.base_noise;
        self.common.units.noise = Noise {
            error: bounded(noise.error, base.error),
            slope: bounded(noise.slope, base.slope),
        };
    }

    /// Measures the noise of the present scores, and sets the units from it.
    pub(super) fn measure_noise(&mut self) -> Option<Measurement> {
        let OnlineWork { design, by_row, noise: spare, .. } = &mut *self.work;
        let losses = SampleLoss {
            sample: &self.common.sample,
            design,
            criterion: self.setting.terms.criterion,
        };
        let resolution = Resolution { exact: 0.0, ordinary: self.common.units.base_noise.error };
        let measured = losses.measure(&by_row.present, resolution, spare)?;
        // Errors on new rows are larger by this factor (Craven and Wahba, 1979). A diagonal counts the columns of
        // one row as if each were fitted alone, so there the root is taken.
        let factor = (1.0 - self.weights_per_row()).max(LEAST_FREE_ROWS).recip();
        let correction = if self.common.is_narrow() { factor } else { factor.sqrt() };
        let Noise { error, slope } = measured.noise;
        self.set_noise(Noise { error: correction * error, slope: correction * slope });
        Some(measured)
    }

    /// Measures the dispersion from the slopes and curvatures that the last descent left.
    fn measure_dispersion(&mut self, baseline: Baseline) {
        let OnlineWork { design, by_row, .. } = &*self.work;
        let n_outputs = self.common.layout.outputs;
        let mut variance = 0.0;
        let mut curvature = 0.0;
        for (row, weight) in design.weighted_rows() {
            let own_weight = self.common.sample.faded_weight(&self.common.sample.rows[row]);
            for at in row * n_outputs..(row + 1) * n_outputs {
                variance += weight * own_weight * by_row.present.slopes[at].powi(2);
                curvature += weight * by_row.present.curvatures[at];
            }
        }
        // A fit has smaller errors on its own rows. Where it has hardly any, the temperature stands in.
        let fitted = self.weights_per_row();
        let measured = variance / (curvature * (1.0 - fitted).max(LEAST_FREE_ROWS));
        let temperature = self.common.units.noise.temperature();
        self.common.units.dispersion = if measured.is_normal() && !baseline.is_one_kind {
            measured.max(fitted * temperature)
        } else {
            temperature
        };
    }

    /// How far above the baseline's a total loss has to be, to be clearly worse.
    pub(super) fn clear_margin(&self, baseline: Baseline) -> f64 {
        SIGNIFICANT * (baseline.sampling_temperature + self.common.units.base_noise.temperature())
    }
}

/// Moves the start's intercepts into the store, with the weights of the columns that have varied. The ridge
/// then no longer draws towards them. No row has spoken against the other weights, so they stay.
fn give_up_start(common: &mut Common, store: &mut dyn Store) {
    let Common { layout, columns, warm: Some(warm), .. } = common else { return };
    for output in 0..layout.outputs {
        let mut take = |at: usize| core::mem::take(&mut warm.params[at]);
        let mut intercept = layout.intercept_of(output).map_or(0.0, &mut take);
        let admitted =
            columns.by_slot.iter().enumerate().skip(1).filter(|(_, column)| column.is_admitted());
        for (slot, column) in admitted {
            let weight = take(layout.weights_of(output).start + column.feature);
            intercept += weight * column.origin;
            *store.weight_mut(output, slot) += weight;
        }
        *store.weight_mut(output, 0) += intercept;
    }
    (warm.lead, warm.share) = (Evidence::OVERWHELMING, 1.0);
    common.warm.take_if(|warm| warm.params.iter().all(|&param| param == 0.0));
}
