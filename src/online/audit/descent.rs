//! Lowering the objective of the sample, by line searches that the stores precondition.

use super::auditor::Auditor;
use crate::kernel;
use crate::online::row::parabola::Parabola;
use crate::online::row::root::root;
use crate::online::sample::kept::Sample;
use crate::online::sample::scored::Scored;
use crate::online::work::{ByPlace, ByRow, OnlineWork};
use crate::portable::*;

/// A fit to the sample stops when a step gains less than this fraction of the temperature.
pub const CONVERGED: f64 = 0.02;
/// The most line searches in one descent.
const MAX_STEPS: usize = 16;
/// A line search ends when the slope has fallen to this fraction.
const FLAT: f64 = 0.1;
/// A line search is skipped if the quadratic model promises less than this fraction of the gain
/// that is needed.
const HOPELESS: f64 = 0.25;
/// A repair blurs the loss by at least this fraction of a typical error. It may have far to go, and
/// would be stopped by the first kink that many rows share.
const REPAIR_BLUR: f64 = 0.25;

/// Which rows choose a direction, and which choose how far to go.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// All rows do both. That is the method of conjugate gradients (Polak and Ribière, 1969).
    WholeSample,
    /// The halves of the sample take turns. A direction that only fits the noise of one half gains
    /// nothing on the other, so this does not overfit the sample however many weights there are.
    Halves,
}

impl Search {
    /// The number of times that a row counts in one `half` of the sample.
    fn count(self, sample: &Sample, at: usize, half: usize) -> f64 {
        let row = &sample.rows[at];
        if self == Self::WholeSample || sample.is_sure(row) {
            1.0
        } else {
            2.0 * f64::from(row.half() == half)
        }
    }
}

impl Auditor<'_> {
    /// Scores the sample's rows under the present weights.
    pub(super) fn score_sample(&mut self) {
        let OnlineWork { design, by_row, by_place, .. } = &mut *self.work;
        by_place.weights.clear();
        for output in 0..self.common.layout.outputs {
            by_place
                .weights
                .extend(design.slots.iter().map(|&slot| self.store.weight(output, slot)));
        }
        let ByRow { present, base_scores, .. } = by_row;
        design.scores(
            &self.common.sample,
            self.common.layout,
            &by_place.weights,
            &mut present.scores,
        );
        kernel::add_scaled(&mut present.scores, 1.0, base_scores);
        present.evaluate(design, self.setting.terms.criterion);
    }

    fn search_blur(&self, search: Search) -> f64 {
        let usual = self.common.blur(self.common.units.mean_variance);
        match search {
            Search::WholeSample => usual,
            Search::Halves => usual.max(REPAIR_BLUR * self.common.units.noise.error),
        }
    }

    /// Sets the slopes and the curvatures at the present scores.
    pub(super) fn differentiate(&mut self, search: Search) {
        let (blur, error) = (self.search_blur(search), self.common.units.noise.error);
        let OnlineWork { design, by_row, .. } = &mut *self.work;
        by_row.present.find_parabolas(design, self.setting.terms.criterion, blur, error);
    }

    /// Takes every step that gains more than `least_gain`. Returns whether there was any. The slopes
    /// have to be those of the present scores, and they still are afterwards.
    pub(super) fn descend(&mut self, search: Search, least_gain: f64) -> bool {
        if !self.common.is_narrow() {
            // The store understates the curvature of columns that occur together, and may be stale.
            let OnlineWork { design, by_row, by_place, .. } = &mut *self.work;
            let ByPlace { diagonal, gradient: spare, .. } = by_place;
            design.diagonal(
                &self.common.sample,
                self.common.layout,
                &by_row.present.curvatures,
                diagonal,
                spare,
            );
            let inflation = self.common.inflation();
            diagonal.iter_mut().for_each(|curvature| *curvature *= inflation);
        }
        let mut moved = false;
        let mut failures = 0;
        // The gradient's squared length in the metric `P`, at the last step.
        let mut last_length = f64::INFINITY;
        for step in 0..MAX_STEPS {
            let half = step % 2;
            self.sample_gradient(search, half);
            self.add_prior_gradient();
            if self.common.ridge.lasso > 0.0 {
                // A sample that lacks most rows cannot tell which weights should leave zero.
                self.add_lasso_gradient(search == Search::WholeSample);
            }
            let earlier_length =
                if search == Search::WholeSample { last_length } else { f64::INFINITY };
            last_length = self.choose_direction(earlier_length);
            let mut length = self.line_search(search, 1 - half, least_gain, f64::INFINITY);
            if let Some(longest) = length
                && self.common.ridge.lasso > 0.0
                && self.stop_at_zeros(longest)
            {
                self.score_direction();
                length = self.line_search(search, 1 - half, least_gain, longest);
            }
            if let Some(length) = length {
                self.take_step(length);
                moved = true;
                failures = 0;
            } else {
                failures += 1;
                // A failed conjugate direction, or a failed half, gets one more try from the gradient.
                if failures == 2 {
                    break;
                }
                last_length = f64::INFINITY;
            }
        }
        moved
    }

    /// Sets the gradient of one half's loss, in the units of the sums.
    pub(super) fn sample_gradient(&mut self, search: Search, half: usize) {
        let OnlineWork { design, by_row, by_place, .. } = &mut *self.work;
        let n_outputs = self.common.layout.outputs;
        let inflation = self.common.inflation();
        by_row.weighted_slopes.clear();
        for (at, slopes) in by_row.present.slopes.chunks(n_outputs).enumerate() {
            let weight =
                inflation * design.weights[at] * search.count(&self.common.sample, at, half);
            by_row.weighted_slopes.extend(slopes.iter().map(|slope| weight * slope));
        }
        design.gradient(
            &self.common.sample,
            self.common.layout,
            &by_row.weighted_slopes,
            &mut by_place.gradient,
        );
    }

    fn add_prior_gradient(&mut self) {
        let OnlineWork { design, by_place, .. } = &mut *self.work;
        let gradients = by_place.gradient.chunks_mut(design.n_places());
        for (output, gradient) in gradients.enumerate() {
            let prior = self.common.prior(output);
            for (entry, &slot) in gradient.iter_mut().zip(&design.slots) {
                *entry += prior.gradient(slot, self.store.weight(output, slot));
            }
        }
    }

    /// Sets the direction, and how it moves the scores. It is conjugate to the last one unless
    /// `last_length` is infinite. Returns the gradient's squared length.
    fn choose_direction(&mut self, last_length: f64) -> f64 {
        let OnlineWork { design, by_place, .. } = &mut *self.work;
        let ByPlace { gradient, preconditioned, direction, diagonal, .. } = by_place;
        let overlap = kernel::dot(gradient, preconditioned);
        preconditioned.clone_from(gradient);
        for (output, vector) in preconditioned.chunks_mut(design.n_places()).enumerate() {
            let least = diagonal.get(output * design.n_places()..).unwrap_or_default();
            self.store.precondition(output, &design.slots, least, vector);
        }
        let length = kernel::dot(gradient, preconditioned);
        let momentum = (length - overlap) / last_length;
        direction.resize(gradient.len(), 0.0);
        for (entry, descent) in direction.iter_mut().zip(&*preconditioned) {
            *entry = if momentum > 0.0 { momentum * *entry - descent } else { -descent };
        }
        if self.common.ridge.lasso > 0.0 {
            self.hold_zeros();
        }
        self.score_direction();
        length
    }

    fn score_direction(&mut self) {
        let OnlineWork { design, by_row, by_place, .. } = &mut *self.work;
        design.scores(
            &self.common.sample,
            self.common.layout,
            &by_place.direction,
            &mut by_row.moves,
        );
    }

    /// The prior along the direction, as a parabola in the step's length.
    fn prior_along_line(&mut self) -> Parabola {
        let inflation = self.common.inflation();
        let mut slope = 0.0;
        let mut curvature = 0.0;
        let directions = self.work.by_place.direction.chunks(self.work.design.n_places());
        for (output, direction) in directions.enumerate() {
            let prior = self.common.prior(output);
            for (entry, &slot) in direction.iter().zip(&self.work.design.slots) {
                let weight = self.store.weight(output, slot);
                let lasso = prior.lasso_slope(slot, weight, f64::MAX.copysign(*entry));
                slope += (prior.gradient(slot, weight) + lasso) * entry;
                curvature += prior.ridge(slot) * entry * entry;
            }
        }
        Parabola { slope: slope / inflation, curvature: curvature / inflation }
    }

    /// The best length of step for one half, if it gains more than `least_gain`. It is at most `longest`.
    /// The trial scores are then those at the end of the step.
    fn line_search(
        &mut self,
        search: Search,
        half: usize,
        least_gain: f64,
        longest: f64,
    ) -> Option<f64> {
        let prior = self.prior_along_line();
        let (blur, error) = (self.search_blur(search), self.common.units.noise.error);
        let (sample, criterion) = (&self.common.sample, self.setting.terms.criterion);
        let OnlineWork { design, by_row, .. } = &mut *self.work;
        let ByRow { present, trial, moves, .. } = by_row;
        let n_outputs = criterion.n_outputs();
        let along_line = |rows: &Scored, length: f64| {
            let mut sum = Parabola { slope: prior.slope + length * prior.curvature, ..prior };
            for (row, weight) in design.weighted_rows() {
                let weight = weight * search.count(sample, row, half);
                for at in (row * n_outputs..(row + 1) * n_outputs).filter(|_| weight > 0.0) {
                    sum.slope += weight * rows.slopes[at] * moves[at];
                    sum.curvature += weight * rows.curvatures[at] * moves[at] * moves[at];
                }
            }
            sum
        };
        let first = along_line(present, 0.0);
        let gain = |length: f64| -0.5 * first.slope * length;
        let newton = -first.slope / first.curvature;
        if !(newton.is_normal() && newton > 0.0 && gain(newton) > HOPELESS * least_gain) {
            return None;
        }
        let mut slope_at = |length: f64| {
            trial.scores.clone_from(&present.scores);
            kernel::add_scaled(&mut trial.scores, length, moves);
            trial.evaluate(design, criterion);
            trial.find_parabolas(design, criterion, blur, error);
            along_line(trial, length).slope
        };
        let length =
            root(first.slope, newton, &mut slope_at, |_, slope| slope.abs() <= -FLAT * first.slope);
        if length > longest {
            slope_at(longest);
        }
        // The search follows the blurred loss. A repair must also lower the true one.
        let is_confirmed = search == Search::WholeSample || trial.total < present.total;
        (gain(length) > least_gain && gain(length).is_finite() && is_confirmed)
            .then_some(length.min(longest))
    }

    fn take_step(&mut self, length: f64) {
        let directions = self.work.by_place.direction.chunks(self.work.design.n_places());
        for (output, direction) in directions.enumerate() {
            let prior = self.common.prior(output);
            for (entry, &slot) in direction.iter().zip(&self.work.design.slots) {
                let weight = self.store.weight_mut(output, slot);
                // A step that was cut to end at zero must do so in spite of rounding.
                let stops = prior.lasso(slot) > 0.0
                    && *entry == -prior.whole_weight(slot, *weight) / length;
                *weight =
                    if stops { -prior.starting_weight(slot) } else { *weight + length * entry };
            }
        }
        let ByRow { present, trial, .. } = &mut self.work.by_row;
        core::mem::swap(present, trial);
    }

    /// Adds the penalty's slope to the gradient. A weight at zero is left with a slope only if it
    /// `may_leave`, and its slope beats the penalty.
    fn add_lasso_gradient(&mut self, may_leave: bool) {
        let gradients = self.work.by_place.gradient.chunks_mut(self.work.design.n_places());
        for (output, gradient) in gradients.enumerate() {
            let prior = self.common.prior(output);
            for (entry, &slot) in gradient.iter_mut().zip(&self.work.design.slots) {
                let weight = self.store.weight(output, slot);
                let stays = !may_leave && prior.is_pinned(slot, weight);
                *entry =
                    if stays { 0.0 } else { *entry + prior.lasso_slope(slot, weight, -*entry) };
            }
        }
    }

    /// Lets a weight leave zero only down its own slope.
    fn hold_zeros(&mut self) {
        let n_places = self.work.design.n_places();
        let directions = self.work.by_place.direction.chunks_mut(n_places);
        let vectors = directions.zip(self.work.by_place.gradient.chunks(n_places));
        for (output, (direction, gradient)) in vectors.enumerate() {
            let prior = self.common.prior(output);
            for ((entry, slope), &slot) in
                direction.iter_mut().zip(gradient).zip(&self.work.design.slots)
            {
                if *entry * slope >= 0.0 && prior.is_pinned(slot, self.store.weight(output, slot)) {
                    *entry = 0.0;
                }
            }
        }
    }

    /// Shortens the entries of the direction that would take a weight past zero in a step of this
    /// `length`. Returns whether there were any.
    fn stop_at_zeros(&mut self, length: f64) -> bool {
        let mut has_changed = false;
        let directions = self.work.by_place.direction.chunks_mut(self.work.design.n_places());
        for (output, direction) in directions.enumerate() {
            let prior = self.common.prior(output);
            for (entry, &slot) in direction.iter_mut().zip(&self.work.design.slots) {
                let whole = prior.whole_weight(slot, self.store.weight(output, slot));
                if prior.lasso(slot) > 0.0 && whole * (whole + length * *entry) < 0.0 {
                    *entry = -whole / length;
                    has_changed = true;
                }
            }
        }
        has_changed
    }
}
