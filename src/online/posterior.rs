//! All that a learner knows, and the end of a round: the sums fade, the ridge is learned, and the weights
//! move to the new minimum.

use super::audit::auditor::Auditor;
use super::audit::outstanding::confirm_outstanding;
use super::audit::watch::Watch;
use super::common::{Common, Round, Setting, reserved_slots};
use super::publish::Changed;
use super::sample::tally::RowTally;
use super::store::Store;
use super::work::OnlineWork;
use crate::portable::*;

/// A round is this fraction of the rows before it, or of the half-life if that is shorter.
const ROUND_LENGTH: f64 = 0.125;
/// With the full store, an early round has this many rows for each column.
const LEAST_ROWS_PER_COLUMN: f64 = 1.0;
/// Even then, it is at most this fraction of the rows before it.
const LONGEST_ROUND: f64 = 0.5;
/// The diagonal store visits every slot only when it has learned this many non-zeros for each.
/// That keeps the mean cost of a step at O(non-zeros).
pub const VALUES_PER_SWEPT_SLOT: u64 = 2;

/// How much is done as a round ends.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum RoundEnding {
    Plain,
    Audit,
    /// An epoch is over, so every slot is brought up to date, and more time is spent on the audit.
    Final,
}

#[derive(Clone, Debug)]
pub struct Posterior<S> {
    pub common: Common,
    pub store: S,
    pub watch: Watch,
}

impl<S: Store> Posterior<S> {
    /// The number of rows that the present round is to have.
    #[inline]
    pub fn round_length(&self, setting: Setting) -> u64 {
        let earlier_rows = self.common.rows_before_round(setting);
        let columns = if self.common.is_narrow() { self.common.columns.len() as f64 } else { 0.0 };
        // A round ends with O(d³) work, which a few rows among many columns would not repay.
        let least = (LEAST_ROWS_PER_COLUMN * columns).min(LONGEST_ROUND * earlier_rows);
        ((ROUND_LENGTH * earlier_rows).max(least) as u64).max(1)
    }

    /// The rows until a round of this `length` is over, or an audit is due.
    #[inline]
    pub fn rows_left_in_round(&self, length: u64) -> u64 {
        let mut rows = length.saturating_sub(self.common.round.rows);
        if !self.common.round.is_repeat {
            rows = rows.min(self.watch.next_audit.saturating_sub(self.common.sample.offered));
        }
        rows.max(1)
    }

    /// Takes in a tally of the next rows, and leaves it empty.
    #[inline]
    pub fn absorb(&mut self, tally: &mut RowTally, setting: Setting, spare: &mut Vec<f64>) {
        let common = &mut self.common;
        let sums = core::mem::take(&mut tally.sums);
        let is_new = !common.round.is_repeat;
        common.totals.steps += sums.rows;
        common.totals.rows += if is_new { sums.rows } else { 0 };
        common.totals.wild_rows += sums.wild_rows;
        common.sample.offered += if is_new { sums.rows } else { 0 };
        common.round.rows += sums.rows;
        common.round.variance_sum += sums.variance;
        if setting.half_life.is_finite() {
            let time = sums.rows as f64 / setting.half_life;
            let fading = (-time).exp2();
            common.round.weight += sums.weight / common.round.fading;
            common.round.fading *= fading;
            common.totals.time += time;
            common.sample.time += if is_new { time } else { 0.0 };
        } else {
            common.round.weight += sums.weight;
        }
        if let Some(warm) = &mut common.warm {
            warm.lead.join(sums.lead);
        }
        if !(tally.candidates.is_empty() && tally.new_values.is_empty()) {
            self.absorb_rows(tally, setting, spare);
        }
    }

    fn absorb_rows(&mut self, tally: &mut RowTally, setting: Setting, spare: &mut Vec<f64>) {
        let common = &mut self.common;
        common.columns.note_values(&mut tally.new_values);
        for (at, entry) in tally.candidates.drain(..).enumerate() {
            common.sample.keep(tally.features.row(at), entry);
            // The first thinning waits for an audit, which can still fit all rows exactly.
            if common.sample.threshold.is_some() {
                common.sample.make_room(setting.half_life, spare);
            }
        }
        tally.features.clear();
    }

    /// Ends the round if it is over, if it `should_end` early, or if an audit is due.
    #[inline]
    pub fn check(
        &mut self,
        is_forgetting: bool,
        should_end: impl FnOnce(&Self) -> bool,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Changed {
        if let Some(warm) = &mut self.common.warm {
            warm.forget_losses();
        }
        let changed = if is_forgetting || self.watch.is_audit_due(&self.common, setting) {
            self.end_round(RoundEnding::Audit, setting, work)
        } else if self.common.round.rows >= self.round_length(setting) || should_end(self) {
            self.end_round(RoundEnding::Plain, setting, work)
        } else {
            Changed::Nothing
        };
        self.common.sample.make_room(setting.half_life, &mut work.noise.numbers);
        changed
    }

    #[inline(never)]
    pub fn end_round(
        &mut self,
        ending: RoundEnding,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Changed {
        let rows = self.common.round.rows as usize;
        self.merge_round();
        let Self { common, store, watch } = self;
        let sweeps = common.is_narrow()
            || ending == RoundEnding::Final
            || common.unswept_values >= VALUES_PER_SWEPT_SLOT * common.columns.len() as u64
            || (ending == RoundEnding::Audit && common.sample.threshold.is_none());
        let has_newly_outstanding = sweeps && store.learn_signal(common);
        if has_newly_outstanding && !common.is_narrow() {
            confirm_outstanding((common, store), setting, work);
        }
        let mut audits = ending > RoundEnding::Plain && common.can_audit();
        let mut changed = Changed::Nothing;
        if sweeps && !audits {
            store.solve_afresh(common, setting);
            changed = Changed::Slots;
            // No model sees the new weights before some of the sample has.
            audits =
                common.is_narrow() && watch.is_forgetting(2 * rows, (common, store), setting, work);
        }
        if audits {
            let is_final = ending == RoundEnding::Final;
            // While the sample has every row, an audit fits them exactly, and needs no sequel.
            if !is_final
                && common.sample.threshold.is_some()
                && common.sample.offered < watch.next_audit
            {
                watch.last_alarm = common.sample.offered;
            }
            changed = changed
                .max(Auditor { common, store, setting, work, is_final }.audit(watch, sweeps));
        }
        let (rows, are_enough) = (common.effective_rows(), common.can_judge_start(setting));
        if let Some(warm) = common.warm.as_mut().filter(|_| sweeps) {
            let in_use =
                common.columns.by_slot.iter().filter(|column| column.is_admitted()).count();
            warm.update_share(rows, in_use * common.layout.outputs, are_enough);
        }
        changed
    }

    /// Adds the round's sums to the earlier ones.
    fn merge_round(&mut self) {
        let Round { rows, fading, weight, variance_sum, is_repeat } = self.common.round;
        if rows == 0 {
            return;
        }
        self.store.end_round(fading);
        let totals = &mut self.common.totals;
        totals.evidence = fading * (totals.evidence + weight);
        if !is_repeat {
            totals.weight = fading * (totals.weight + weight);
        }
        if (variance_sum / rows as f64).is_normal() {
            self.common.units.mean_variance = variance_sum / rows as f64;
        }
        self.common.round = Round { is_repeat, ..Round::NEW };
    }

    /// Ends an epoch of repeated rows, if this was one. The same rows again
    /// give better parabolas but no new evidence, so afterwards the sums are scaled back to one pass's weight.
    pub fn end_repeat(&mut self) {
        if !core::mem::take(&mut self.common.round.is_repeat) {
            return;
        }
        let factor = self.common.inflation().recip().min(1.0);
        self.common.totals.evidence *= factor;
        self.common.ridge = self.common.ridge.scaled(factor);
        self.store.scale(&self.common, factor);
    }

    /// Makes room, so that no later row allocates.
    pub fn reserve(&mut self, work: &mut OnlineWork) {
        let layout = self.common.layout;
        self.reserve_slots();
        self.common.sample.reserve(layout.width);
        work.reserve(layout, self.common.sample.value_capacity(layout.width));
    }

    /// Makes room for a slot for every feature. That also puts the slots on huge pages.
    pub fn reserve_slots(&mut self) {
        self.common.columns.reserve(reserved_slots(self.common.layout));
        self.store.reserve(self.common.layout);
    }
}
