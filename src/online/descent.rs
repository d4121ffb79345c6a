//! Lowering the objective of the sample, by line searches that the stores precondition.

use super::design::Design;
use super::diagonal::Cell;
use super::parabola::{Blurred, Parabola, least_curvature};
use super::posterior::{Posterior, Setting};
use super::root::root;
use super::sample::Sample;
use super::store::Store;
use super::work::{ByPlace, ByRow, OnlineWork};
use crate::kernel;
use crate::objective::Criterion;
use crate::portable::*;

/// A fit to the sample stops when a step gains less than this fraction of the temperature.
pub const CONVERGED: f64 = 0.02;
/// The most line searches in one descent.
const MAX_STEPS: usize = 16;
/// Once one step has proved the weights wrong, later ones need only this fraction of its gain.
const LATER_GAIN: f64 = 0.125;
/// A line search ends when the slope has fallen to this fraction.
const FLAT: f64 = 0.1;
/// A line search is skipped if the quadratic model promises less than this fraction of the gain
/// that is needed.
const HOPELESS: f64 = 0.25;
/// A repair blurs the loss by at least this fraction of a typical error. It may have far to go, and
/// would be stopped by the first kink that many rows share.
const REPAIR_BLUR: f64 = 0.25;
/// If the rows' curvatures differ by less than this factor, the loss is a parabola.
const QUADRATIC: f64 = 1.001;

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

impl Posterior {
    /// Scores the sample's rows under the present weights.
    pub(super) fn score_sample(&self, work: &mut OnlineWork) {
        let OnlineWork { design, by_row, by_place, .. } = work;
        by_place.weights.clear();
        by_place.weights.extend(self.weights_by_place(design));
        design.scores(&self.sample, self.layout, &by_place.weights, &mut by_row.scores);
        kernel::add_scaled(&mut by_row.scores, 1.0, &by_row.base_scores);
    }

    fn weights_by_place(&self, design: &Design) -> impl Iterator<Item = f64> {
        self.stores.iter().flat_map(|store| design.slots.iter().map(|&slot| store.weight(slot)))
    }

    fn search_blur(&self, search: Search) -> f64 {
        let usual = self.blur(self.units.mean_variance);
        match search {
            Search::WholeSample => usual,
            Search::Halves => usual.max(REPAIR_BLUR * self.units.noise.error),
        }
    }

    /// Sets the slopes and the curvatures at the sample's scores.
    pub(super) fn differentiate(
        &mut self,
        search: Search,
        setting: Setting,
        work: &mut OnlineWork,
    ) {
        let ByRow { scores, slopes, curvatures, .. } = &mut work.by_row;
        let n_outputs = self.layout.outputs;
        let blur = self.search_blur(search);
        for vector in [&mut *slopes, curvatures] {
            vector.clear();
            vector.resize(scores.len(), 0.0);
        }
        let error = self.units.noise.error;
        let mut least = f64::INFINITY;
        let mut most = 0.0_f64;
        for (at, _) in work.design.weighted_rows() {
            let span = at * n_outputs..(at + 1) * n_outputs;
            let target = self.sample.rows[at].target;
            if let Criterion::Scalar(loss) = setting.terms.criterion {
                let parabola = Blurred { loss, target, blur }.at(scores[at]);
                let floor = least_curvature(loss.value_and_derivative(scores[at], target), error);
                slopes[at] = parabola.slope;
                curvatures[at] = parabola.curvature.max(floor);
                least = least.min(parabola.curvature);
                most = most.max(parabola.curvature);
            } else {
                slopes[span.clone()].copy_from_slice(&scores[span.clone()]);
                setting.terms.criterion.evaluate(&mut slopes[span.clone()], &[target]);
                for k in span {
                    // Each class has a logistic loss against the others, and misses by this much.
                    let miss = slopes[k].abs().min(1.0 - f64::EPSILON);
                    let floor = least_curvature((-(-miss).ln_1p(), miss), error);
                    curvatures[k] = (miss * (1.0 - miss)).max(floor);
                }
            }
        }
        self.units.is_quadratic = most > 0.0 && most < QUADRATIC * least && self.sample.len() > 2;
    }

    /// Takes every step that gains more than `least_gain`. Returns whether there was any. The slopes
    /// have to be those of the present scores, and they still are afterwards.
    pub(super) fn descend(
        &mut self,
        search: Search,
        least_gain: f64,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> bool {
        if !self.is_narrow() {
            // The store understates the curvature of columns that occur together, and may be stale.
            let OnlineWork { design, by_row, by_place, .. } = work;
            let ByPlace { diagonal, gradient: spare, .. } = by_place;
            design.diagonal(&self.sample, self.layout, &by_row.curvatures, diagonal, spare);
            let inflation = self.inflation();
            diagonal.iter_mut().for_each(|curvature| *curvature *= inflation);
            diagonal
                .iter_mut()
                .zip(&by_place.ties)
                .for_each(|(curvature, tie)| *curvature += tie.curvature);
        }
        let mut moved = false;
        let mut failures = 0;
        // The gradient's squared length in the metric `P`, at the last step.
        let mut last_length = f64::INFINITY;
        for step in 0..MAX_STEPS {
            let half = step % 2;
            self.sample_gradient(search, half, work);
            self.add_prior_gradient(work);
            if self.ridge.lasso > 0.0 {
                // A sample that lacks most rows cannot tell which weights should leave zero.
                self.add_lasso_gradient(search == Search::WholeSample, work);
            }
            let earlier_length =
                if search == Search::WholeSample { last_length } else { f64::INFINITY };
            last_length = self.choose_direction(earlier_length, work);
            let needed = if moved && search == Search::Halves {
                LATER_GAIN * least_gain
            } else {
                least_gain
            };
            let mut length = self.line_search(search, 1 - half, needed, setting, work);
            if let Some(longest) = length
                && self.ridge.lasso > 0.0
                && self.stop_at_zeros(longest, work)
            {
                self.score_direction(work);
                let shorter = self.line_search(search, 1 - half, needed, setting, work);
                length = shorter.map(|shorter| shorter.min(longest));
            }
            if let Some(length) = length {
                self.take_step(length, work);
                self.differentiate(search, setting, work);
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
    pub(super) fn sample_gradient(&self, search: Search, half: usize, work: &mut OnlineWork) {
        let OnlineWork { design, by_row, by_place, .. } = work;
        let n_outputs = self.layout.outputs;
        let inflation = self.inflation();
        by_row.weighted_slopes.clear();
        for (at, slopes) in by_row.slopes.chunks(n_outputs).enumerate() {
            let weight = inflation * design.weights[at] * search.count(&self.sample, at, half);
            by_row.weighted_slopes.extend(slopes.iter().map(|slope| weight * slope));
        }
        design.gradient(&self.sample, self.layout, &by_row.weighted_slopes, &mut by_place.gradient);
    }

    fn add_prior_gradient(&mut self, OnlineWork { design, by_place, .. }: &mut OnlineWork) {
        for ((entry, tie), weight) in
            by_place.gradient.iter_mut().zip(&by_place.ties).zip(self.weights_by_place(design))
        {
            *entry += tie.curvature * (weight - tie.weight);
        }
        let gradients = by_place.gradient.chunks_mut(design.n_places());
        for ((store, prior), gradient) in self.stores_with_priors().zip(gradients) {
            for (entry, &slot) in gradient.iter_mut().zip(&design.slots) {
                *entry += prior.gradient(slot, store.weight(slot));
            }
        }
    }

    /// Sets the direction, and how it moves the scores. It is conjugate to the last one unless
    /// `last_length` is infinite. Returns the gradient's squared length.
    fn choose_direction(&mut self, last_length: f64, work: &mut OnlineWork) -> f64 {
        let OnlineWork { design, by_place, full: spare, .. } = work;
        let ByPlace { gradient, preconditioned, direction, diagonal, .. } = by_place;
        let overlap = kernel::dot(gradient, preconditioned);
        preconditioned.clone_from(gradient);
        for (output, vector) in preconditioned.chunks_mut(design.n_places()).enumerate() {
            match &self.stores[output] {
                Store::Full(store) => store.precondition(vector, spare),
                Store::Diagonal(store) => {
                    let diagonal = &diagonal[output * design.n_places()..];
                    for ((entry, &slot), diagonal) in
                        vector.iter_mut().zip(&design.slots).zip(diagonal)
                    {
                        let cell = store.cells[slot];
                        *entry *=
                            Cell { curvature: cell.curvature.max(*diagonal), ..cell }.variance();
                    }
                }
            }
        }
        let length = kernel::dot(gradient, preconditioned);
        let momentum = (length - overlap) / last_length;
        direction.resize(gradient.len(), 0.0);
        for (entry, descent) in direction.iter_mut().zip(&*preconditioned) {
            *entry = if momentum > 0.0 { momentum * *entry - descent } else { -descent };
        }
        if self.ridge.lasso > 0.0 {
            self.hold_zeros(work);
        }
        self.score_direction(work);
        length
    }

    fn score_direction(&self, OnlineWork { design, by_row, by_place, .. }: &mut OnlineWork) {
        design.scores(&self.sample, self.layout, &by_place.direction, &mut by_row.moves);
    }

    /// The prior along the direction, as a parabola in the step's length.
    fn prior_along_line(&mut self, work: &OnlineWork) -> Parabola {
        let inflation = self.inflation();
        let mut slope = 0.0;
        let mut curvature = 0.0;
        let ties = work.by_place.ties.iter().zip(self.weights_by_place(&work.design));
        for (entry, (tie, weight)) in work.by_place.direction.iter().zip(ties) {
            slope += tie.curvature * (weight - tie.weight) * entry;
            curvature += tie.curvature * entry * entry;
        }
        let directions = work.by_place.direction.chunks(work.design.n_places());
        for ((store, prior), direction) in self.stores_with_priors().zip(directions) {
            for (entry, &slot) in direction.iter().zip(&work.design.slots) {
                let weight = store.weight(slot);
                let lasso = prior.lasso_slope(slot, weight, f64::MAX.copysign(*entry));
                slope += (prior.gradient(slot, weight) + lasso) * entry;
                curvature += prior.ridge(slot) * entry * entry;
            }
        }
        Parabola { slope: slope / inflation, curvature: curvature / inflation }
    }

    /// The best length of step for one half, if it gains more than `least_gain`.
    fn line_search(
        &mut self,
        search: Search,
        half: usize,
        least_gain: f64,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Option<f64> {
        let prior = self.prior_along_line(work);
        let ByRow { scores, slopes, curvatures, moves, .. } = &work.by_row;
        let n_outputs = self.layout.outputs;
        let blur = self.search_blur(search);
        let rows = work.design.weighted_rows().filter_map(|(at, weight)| {
            let weight = weight * search.count(&self.sample, at, half);
            (weight > 0.0).then(|| {
                (at * n_outputs..(at + 1) * n_outputs, self.sample.rows[at].target, weight)
            })
        });
        let Parabola { slope: mut first_slope, mut curvature } = prior;
        for (span, _, weight) in rows.clone() {
            for k in span {
                first_slope += weight * slopes[k] * moves[k];
                curvature += weight * curvatures[k] * moves[k] * moves[k];
            }
        }
        let gain = |length: f64| -0.5 * first_slope * length;
        let newton = -first_slope / curvature;
        if !(newton.is_normal() && newton > 0.0 && gain(newton) > HOPELESS * least_gain) {
            return None;
        }

        let outputs = &mut work.noise.outputs;
        let slope_at = |length: f64| {
            let mut total = prior.slope + length * prior.curvature;
            for (span, target, weight) in rows.clone() {
                outputs.clear();
                outputs.extend(span.clone().map(|k| scores[k] + length * moves[k]));
                match setting.terms.criterion {
                    Criterion::Scalar(loss) => {
                        outputs[0] = Blurred { loss, target, blur }.at(outputs[0]).slope
                    }
                    softmax => _ = softmax.evaluate(outputs, &[target]),
                }
                total += weight * outputs.iter().zip(&moves[span]).map(|(g, m)| g * m).sum::<f64>();
            }
            total
        };
        let length =
            root(first_slope, newton, slope_at, |_, slope| slope.abs() <= -FLAT * first_slope);
        (gain(length) > least_gain && gain(length).is_finite()).then_some(length)
    }

    fn take_step(&mut self, length: f64, work: &mut OnlineWork) {
        let directions = work.by_place.direction.chunks(work.design.n_places());
        for ((store, prior), direction) in self.stores_with_priors().zip(directions) {
            for (entry, &slot) in direction.iter().zip(&work.design.slots) {
                let weight = store.weight_mut(slot);
                // A step that was cut to end at zero must do so in spite of rounding.
                let stops = prior.lasso(slot) > 0.0
                    && *entry == -prior.whole_weight(slot, *weight) / length;
                *weight =
                    if stops { -prior.starting_weight(slot) } else { *weight + length * entry };
            }
        }
        kernel::add_scaled(&mut work.by_row.scores, length, &work.by_row.moves);
    }
}
