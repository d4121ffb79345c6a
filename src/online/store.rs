//! What rounds and audits need of a sum of parabolas, however it is stored.
//!
//! `P` is the inverse of the sum's curvature with the ridge. It serves as the step size, and times
//! the temperature it is the weights' covariance.

use super::common::{Common, Setting};
use super::row::columns::Centred;
use super::sample::design::Design;
use crate::data::Row;
use crate::kernel::Real;
use crate::model::Layout;
use crate::portable::*;

/// The learned prior variance is at most this many times the first guess. Without a cap, weights
/// that no curvature holds would raise the variance, and so be held still less.
const MAX_SIGNAL: f64 = 1e4;

/// A weight is outstanding if its squared score is this far beyond the largest by chance: four standard errors.
const OUTSTANDING: f64 = 16.0;

/// The curvature of the sample's rows, and how it is to enter the sums.
#[derive(Clone, Copy)]
pub struct SampleCurvature<'a> {
    pub design: &'a Design,
    /// For each output of each row.
    pub curvatures: &'a [f64],
    /// Its share in the result. The old sums keep the rest.
    pub share: f64,
}

/// Memory to work in.
#[derive(Clone, Debug, Default)]
pub struct CurvatureSpare {
    pub centred: Centred,
    /// By slot. It is all zero between uses.
    pub gains: Vec<f64>,
}

impl SampleCurvature<'_> {
    /// The rows that add to one output, each with its weight and its curvature in the units of the sums.
    pub fn rows(self, common: &Common, output: usize) -> impl Iterator<Item = (usize, f64, f64)> {
        let (n_outputs, inflation) = (common.layout.outputs, common.inflation());
        let with_curvature =
            move |(at, weight)| (at, weight, inflation * self.curvatures[at * n_outputs + output]);
        self.design.weighted_rows().map(with_curvature).filter(|row| row.2.is_normal())
    }
}

/// The sum of each output's parabolas, with the weights that minimise it under the prior.
pub trait Store {
    /// What the weights add to the score of a centred row.
    fn predict(&self, output: usize, x: Row) -> f64;

    /// `xᵀPx` for a centred row.
    fn variance(&self, output: usize, x: Row, spare: &mut Vec<f64>) -> f64;

    fn weight(&self, output: usize, slot: usize) -> f64;

    fn weight_mut(&mut self, output: usize, slot: usize) -> &mut f64;

    /// How well the data has determined a weight, from 0 to 1. It is `None` if the weight cannot move.
    fn determined(&self, common: &Common, output: usize, slot: usize) -> Option<f64>;

    /// Keeps the predictions as they are when the origin of `slot` rises by `shift`.
    fn shift_origin(&mut self, slot: usize, shift: f64);

    /// Catches up with slots that the columns have gained.
    fn add_cells(&mut self, common: &Common);

    /// Makes room, so that no later row allocates.
    fn reserve(&mut self, layout: Layout);

    /// Takes in the sums of a round, over which the older ones have faded by this factor.
    fn end_round(&mut self, fading: f64);

    /// Moves the weights of `slots`, or of all, to the minimum under a new prior. `old_penalty` is the
    /// user's L2 penalty in the prior before it.
    fn solve(&mut self, common: &Common, slots: Option<&[usize]>, old_penalty: f64);

    /// Scales the sums, as the prior has just been. That leaves the weights at their minimum.
    fn scale(&mut self, common: &Common, factor: f64);

    /// Multiplies a gradient by `P`. It has an entry for each of `slots`. `least` has curvatures for them
    /// that a diagonal should not fall below.
    fn precondition(&mut self, output: usize, slots: &[usize], least: &[f64], gradient: &mut [f64]);

    fn take_curvature(
        &mut self,
        common: &Common,
        sample: SampleCurvature,
        spare: &mut CurvatureSpare,
    );

    /// Takes the loss's `gradient` at the present weights, by the places of each output.
    fn take_gradient(&mut self, gradient: &[f64]);

    /// Changes the sums so that their minimum is at weights which an audit has set.
    fn adopt_weights(&mut self, common: &Common);

    /// Forgets the curvature that [`take_curvature`](Self::take_curvature) would not replace.
    fn forget(&mut self);

    /// Sets the learner's `scores` for the centred row, from the starting model's.
    #[inline]
    fn score(&self, common: &Common, work: &mut ScoredRow) {
        for (output, score) in work.scores.iter_mut().enumerate() {
            let own = self.predict(output, work.centred.row());
            *score = work.start_scores[output] + common.base[output] + own;
        }
    }

    /// Updates the prior variance to the sum of the squared weights, divided by the number of
    /// weights that the data has determined (MacKay, 1992). The first guess counts as one more
    /// weight. A column that this prior cannot explain is left out, and gets its own (Tipping and Faul, 2003).
    ///
    /// Returns whether any column is newly outstanding.
    fn learn_signal(&self, common: &mut Common) -> bool {
        // A repeated row is fitted better than a new one would be, and would weaken the ridge.
        if common.round.is_repeat {
            return false;
        }
        let first_guess = common.first_guess();
        // The largest of n squared normal scores is about 2 ln n.
        let bar = (OUTSTANDING + 2.0 * (common.columns.len() as f64).ln()).sqrt();
        let temperature = common.units.noise.temperature() * common.units.copies;
        let (mut squares, mut shared, mut determined) = (0.0, 0.0, 0.0);
        let mut has_new = false;
        for slot in 1..common.columns.len() {
            let scale = common.columns.by_slot[slot].scale;
            let (mut own_squares, mut own, mut scores, mut n_scores) = (0.0, 0.0, 0.0, 0.0_f64);
            for output in 0..common.layout.outputs {
                let (prior, weight) = (common.prior(output), self.weight(output, slot));
                let Some(share) = self.determined(common, output, slot) else { continue };
                if share > 0.0 && !prior.is_pinned(slot, weight) {
                    // The unshrunk weight is `weight / share`. Its variance under the shared prior is this
                    // `spread`, times the temperature, over the ridge and the squared share.
                    let ridge = prior.ridge(slot);
                    let spread = share
                        * (1.0 - share + share * ridge / (prior.ridge.learned * scale * scale));
                    scores += weight * weight * ridge / spread;
                    n_scores += 1.0;
                    own_squares += (weight * scale / first_guess).powi(2);
                    own += share;
                }
            }
            // By chance, the scores of several classes have a length of about the root of their number.
            let is_outstanding = scores > temperature * (bar + (n_scores - 1.0).sqrt()).powi(2);
            has_new |= is_outstanding && !common.columns.by_slot[slot].is_outstanding;
            common.columns.by_slot[slot].is_outstanding = is_outstanding;
            determined += own;
            if !is_outstanding {
                squares += own_squares;
                shared += own;
            }
        }
        common.units.signal = ((squares + 1.0) / (shared + 1.0)).min(MAX_SIGNAL);
        common.units.determined = determined;
        has_new
    }

    /// Moves all weights to the minimum of the sums under the prior that the units now give.
    fn solve_afresh(&mut self, common: &mut Common, setting: Setting) {
        let old_penalty = common.update_prior(setting);
        self.solve(common, None, old_penalty);
        common.unswept_values = 0;
    }
}

/// One row with its scores by output.
#[derive(Clone, Debug, Default)]
pub struct ScoredRow {
    pub centred: Centred,
    pub start_scores: Vec<f64>,
    pub scores: Vec<f64>,
}

impl ScoredRow {
    #[inline]
    pub fn set<T: Real>(&mut self, x: Row<T>, common: &Common, store: &(impl Store + ?Sized)) {
        common.columns.centre(x, &mut self.centred);
        self.score(x, common, store);
    }

    /// Like [`set`](Self::set), for a row that has been centred.
    #[inline]
    pub fn score<T: Real>(&mut self, x: Row<T>, common: &Common, store: &(impl Store + ?Sized)) {
        for (output, score) in self.start_scores.iter_mut().enumerate() {
            *score = common.start_score(x, output);
        }
        store.score(common, self);
    }
}
