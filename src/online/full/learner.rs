//! The course of a narrow stream: rows are added to the round up to the next check, which may end it.

use super::block::{BlockOutput, RoundStart};
use super::store::FullStore;
use crate::data::{Batch, Row};
use crate::kernel::{Matrix, Real, Rows};
use crate::numeric::parallel;
use crate::online::common::Setting;
use crate::online::counting::Run;
use crate::online::posterior::Posterior;
use crate::online::publish::Changed;
use crate::online::row::parabola::BLOCK_ROWS;
use crate::online::work::OnlineWork;

/// A round is checked up to this many times for a reason to end it early.
const CHECKS_PER_ROUND: u64 = 32;
/// A half-life says that the data drifts, and then every row that meets stale weights costs something.
const CHECKS_UNDER_DRIFT: u64 = 128;
/// A round is long from this many rows on.
const LONG_ROUND: u64 = 4096;
/// A long round has fewer checks, so that the rows between two of them can keep several threads busy.
const CHECKS_PER_LONG_ROUND: u64 = 4;

/// This many rows repay a move to the thread pool.
const POOLED_ROWS: usize = 4096;

impl Posterior<FullStore> {
    /// See [`Chosen::learn`](crate::online::chosen::Chosen::learn).
    #[inline]
    pub fn learn<T: Real>(
        &mut self,
        rows: Batch<T>,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> (f64, Changed) {
        if rows.len() >= POOLED_ROWS {
            parallel::in_pool(|| self.learn_and_check(rows, setting, work))
        } else {
            self.learn_and_check(rows, setting, work)
        }
    }

    #[inline]
    fn learn_and_check<T: Real>(
        &mut self,
        mut rows: Batch<T>,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> (f64, Changed) {
        let mut total = 0.0;
        let mut changed = Changed::Nothing;
        while rows.len() > 0 {
            let due = self.rows_until_check(setting);
            let count = due.min(rows.len() as u64) as usize;
            let FullStore { outputs, rounds, block, .. } = &mut self.store;
            let out = BlockOutput { sums: rounds, tally: &mut work.tally };
            let run = Run::next(&self.common, setting);
            total += RoundStart { common: &self.common, outputs }.learn_blocks(
                rows.slice(0..count),
                run,
                out,
                block,
            );
            self.absorb(&mut work.tally, setting, &mut work.noise.numbers);
            if count as u64 == due {
                changed = self.check(false, Self::is_worth_ending, setting, work);
            }
            rows = rows.slice(count..rows.len());
        }
        (total, changed)
    }

    /// How many rows may be learned before the next [`check`](Self::check). That depends only on
    /// the rows so far, and not on how they were cut into chunks.
    #[inline]
    fn rows_until_check(&self, setting: Setting) -> u64 {
        if self.common.sample.threshold.is_none() {
            return 1;
        }
        let length = self.round_length(setting);
        let checks = if length >= LONG_ROUND {
            CHECKS_PER_LONG_ROUND
        } else if setting.half_life.is_finite() {
            CHECKS_UNDER_DRIFT
        } else {
            CHECKS_PER_ROUND
        };
        let spacing = (length / checks).next_power_of_two();
        (spacing - (self.common.round.rows & (spacing - 1))).min(self.rows_left_in_round(length))
    }

    /// Whether the round's rows disagree with the weights by more than the weights' own error.
    pub fn is_worth_ending(&self) -> bool {
        let temperature = self.common.inflation() * self.common.units.noise.temperature();
        // Each weight, and each intercept, is worth half a temperature.
        let chance_gain =
            0.5 * temperature * (self.common.units.determined + self.common.layout.outputs as f64);
        let FullStore { outputs, rounds, .. } = &self.store;
        outputs.iter().zip(rounds).map(|(system, round)| system.round_gain(round)).sum::<f64>()
            > chance_gain
    }

    /// Takes the row of a single step, and says which of the model's weights are now out of date.
    ///
    /// No row changes the weights before the next check. So rows can wait, and be learned as one block.
    #[inline(always)]
    pub fn learn_later<T: Real>(
        &mut self,
        x: Row<T>,
        (target, weight): (f64, f64),
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Changed {
        if self.store.waiting.targets.is_empty() {
            self.store.waiting.room =
                self.rows_until_check(setting).min(BLOCK_ROWS as u64) as usize;
        }
        let waiting = &mut self.store.waiting;
        let start = waiting.values.len();
        // A row that may be wild does not wait, so that it is counted at once.
        let is_ordinary = if x.indices.is_none() {
            waiting.values.extend(x.values.iter().map(|value| value.widen()));
            self.common.columns.is_within_limits(x.values)
        } else {
            waiting.values.resize(start + self.common.layout.width, 0.0);
            x.write_to(&mut waiting.values[start..]);
            self.common.columns.is_within_limits(&waiting.values[start..])
        };
        waiting.targets.push(target);
        waiting.weights.push(weight);
        waiting.offsets.push(x.offset);
        if is_ordinary && waiting.targets.len() < waiting.room {
            return Changed::Nothing;
        }
        self.learn_waiting(setting, work)
    }

    /// Learns from the rows that are waiting, if there are any.
    #[inline(never)]
    pub fn learn_waiting(&mut self, setting: Setting, work: &mut OnlineWork) -> Changed {
        let mut waiting = core::mem::take(&mut self.store.waiting);
        let rows = Batch {
            matrix: Matrix::Dense { values: &waiting.values, width: self.common.layout.width },
            rows: Rows::first(waiting.targets.len()),
            targets: &waiting.targets,
            n_targets: 1,
            weights: Some(&waiting.weights),
            offsets: waiting
                .offsets
                .iter()
                .any(|&offset| offset != 0.0)
                .then_some(&waiting.offsets),
        };
        let (_, changed) = self.learn(rows, setting, work);
        waiting.values.clear();
        waiting.targets.clear();
        waiting.weights.clear();
        waiting.offsets.clear();
        self.store.waiting = waiting;
        changed
    }
}
