//! The course of a wide stream: each row moves the weights before the next is scored.

use super::frozen::FrozenSums;
use super::store::DiagonalStore;
use crate::data::{Batch, Row};
use crate::kernel::{self, Real};
use crate::online::common::Setting;
use crate::online::counting::{Run, compare_with_start, growth};
use crate::online::posterior::Posterior;
use crate::online::publish::Changed;
use crate::online::row::parabola::{Blurred, ClassTotal};
use crate::online::sample::noise::loss_and_slope;
use crate::online::sample::tally::RowOutcome;
use crate::online::store::Store;
use crate::online::work::OnlineWork;
use crate::portable::*;

/// Slots are fetched this many rows ahead, and their cells half as many.
const ROWS_AHEAD: usize = 4;
/// The learner looks at one row of the sample in this many steps.
const STEPS_PER_LOOK: u64 = 8;

impl Posterior<DiagonalStore> {
    /// See [`Chosen::learn`](crate::online::chosen::Chosen::learn).
    #[inline]
    pub fn learn<T: Real>(
        &mut self,
        rows: Batch<T>,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> (f64, Changed) {
        let mut total = 0.0;
        let mut changed = Changed::Nothing;
        for at in 0..rows.len() {
            self.prefetch_after(rows, at);
            let (x, weight) = (rows.row_with_offset(at), rows.weight(at));
            let (model_loss, own_loss) =
                self.learn_row(x, (rows.target(at), weight), (setting, 0), None, work);
            self.absorb(&mut work.tally, setting, &mut work.noise.numbers);
            total += weight * model_loss;
            let Self { common, store, watch } = self;
            // A row with a large loss moves the weights far, and earns a look for each typical loss of its excess.
            let excess = (own_loss - common.units.constant_loss) / common.typical_loss();
            let looks = excess as usize;
            let looks = looks.max(common.totals.steps.is_multiple_of(STEPS_PER_LOOK).into());
            let is_forgetting =
                looks > 0 && watch.is_forgetting(looks, (common, store), setting, work);
            changed = self.check(is_forgetting, |_| false, setting, work).max(Changed::Row);
        }
        (total, changed)
    }

    /// Starts fetching what is known of the features of the rows after the one `at`.
    #[inline]
    pub fn prefetch_after<T: Real>(&self, rows: Batch<T>, at: usize) {
        if at + ROWS_AHEAD >= rows.len() {
            return;
        }
        rows.prefetch(at, rows.weights.unwrap_or_default());
        let features = |at: usize| rows.row(at).indices.unwrap_or_default();
        let first = &self.store.outputs[0];
        self.common.columns.prefetch(
            features(at + ROWS_AHEAD / 2),
            features(at + ROWS_AHEAD),
            |slot| {
                kernel::prefetch(&first.cells[..], slot);
                if !first.duals.is_empty() {
                    kernel::prefetch(&first.duals[..], slot);
                }
            },
        );
    }

    /// Learns from a row, and adds it to the tally in `work`. Returns the loss that the model had on it,
    /// and that of the learner. It comes `rows_before` rows after those that have been absorbed.
    ///
    /// If there are `frozen` sums, the row's step goes to them, and the weights stay as they are.
    #[inline]
    pub fn learn_row<T: Real>(
        &mut self,
        x: Row<T>,
        (target, weight): (f64, f64),
        (setting, rows_before): (Setting, usize),
        frozen: Option<&mut FrozenSums>,
        work: &mut OnlineWork,
    ) -> (f64, f64) {
        self.common.columns.add_slots_and_centre(x, &mut work.row.centred);
        self.store.add_cells(&self.common);
        work.row.score(x, &self.common, &self.store);
        let (criterion, spare) = (setting.terms.criterion, &mut work.noise.outputs);
        let (loss, slope) = loss_and_slope(criterion, &work.row.scores, target, spare);
        let mut row = RowOutcome {
            target,
            weight: self.common.relative_weight(weight),
            growth: growth((rows_before + 1) as f64 / setting.half_life),
            is_wild: self.inspect(work.row.centred.row(), &mut work.tally.new_values),
            loss,
            slope,
            constant_slope: self.common.constant_slope(criterion, (target, x.offset), spare),
            variance: 0.0,
        };
        let scores = [&work.row.start_scores[..], &work.row.scores];
        let model_loss = compare_with_start(
            (&self.common, criterion),
            &mut work.tally.sums.lead,
            row,
            scores,
            spare,
        );

        if !row.is_wild {
            self.catch_up_with_row(setting, work);
            row.variance = self.step_outputs(row, setting, frozen, work);
            self.common.unswept_values += work.row.centred.row().values.len() as u64;
        }
        let run = Run::next(&self.common, setting).after(rows_before);
        run.count_row(&mut work.tally.sums, row);
        if run.is_candidate(row) {
            run.add_candidate(&mut work.tally, row, x, &mut work.noise.outputs);
        }
        (model_loss, row.loss)
    }

    /// [`KnownColumns::inspect`](crate::online::row::columns::KnownColumns::inspect) for a wide model. A slot that has a
    /// ridge is admitted, so most values need no look at their column, which would miss the cache.
    fn inspect(&self, x: Row, new_values: &mut Vec<(usize, f64)>) -> bool {
        let first = &self.store.outputs[0];
        let mut is_wild = false;
        for (&slot, &value) in x.indices.unwrap_or_default().iter().zip(x.values) {
            if first.cells[slot].ridge == 0.0 || value.abs() > self.common.columns.least_limit() {
                is_wild |= self.common.columns.inspect_value(slot, value, new_values);
            }
        }
        is_wild
    }

    /// Admits the row's new columns, and fades its old ones.
    fn catch_up_with_row(&mut self, setting: Setting, work: &mut OnlineWork) {
        let new_values = &mut work.tally.new_values;
        for &(slot, distance) in &*new_values {
            self.common.columns.by_slot[slot].note_value(distance);
            self.common.columns.admit(slot);
        }
        if setting.half_life.is_finite() {
            self.store.catch_up(
                &self.common,
                work.row.centred.row().iter().map(|(slot, _)| slot),
                self.common.ridge.penalty,
            );
            self.store.score(&self.common, &mut work.row);
        } else if !new_values.is_empty() {
            self.store.catch_up(
                &self.common,
                new_values.iter().map(|&(slot, _)| slot),
                self.common.ridge.penalty,
            );
            if self.common.warm.is_some() {
                // A penalty moves even a new column's weight, if the start has one there.
                self.store.score(&self.common, &mut work.row);
            }
        }
        new_values.clear();
    }

    /// Takes the row's step in each output's store. Returns the mean of `xᵀPx`.
    fn step_outputs(
        &mut self,
        row: RowOutcome,
        setting: Setting,
        mut frozen: Option<&mut FrozenSums>,
        work: &mut OnlineWork,
    ) -> f64 {
        let x = work.row.centred.row();
        let blur = self.common.blur_rule();
        let typical_error = self.common.units.noise.error;
        // Frozen sums fade only afterwards, so their later rows have to count for more.
        let weight = if frozen.is_some() { row.weight * row.growth } else { row.weight };
        let (mut variance_sum, mut total) = (0.0, ClassTotal::default());
        for (output, store) in self.store.outputs.iter_mut().enumerate() {
            let prior = self.common.prior(output);
            let (loss, target, prediction) = Blurred::of_output(
                setting.terms.criterion,
                (&work.row.scores, &mut total),
                row.target,
                output,
            );
            let has_lasso = !store.duals.is_empty();
            let own = &mut work.variances;
            let mut variance = store.variances(x, own);
            if has_lasso {
                variance = store.hold_pinned(x, weight * row.slope, prior, own);
            }
            let blurred = Blurred { loss, target, blur: blur(variance) };
            let step = blurred.step(prediction, weight, variance, typical_error);
            if let Some(sums) = &mut frozen {
                sums.add_row(output, x, own, variance, step);
            } else {
                store.step(x, own, variance, step);
                if has_lasso {
                    store.shrink_row(x, own, step.slope, prior);
                }
            }
            total.shift(&mut work.row.scores[output], step.moved);
            variance_sum += variance;
        }
        variance_sum / self.common.layout.outputs as f64
    }
}
