//! Rows from single steps that wait for a whole block.
//!
//! With the full store, no row changes the weights before the next check. So a step only has to find
//! its loss, and the rest of the work is done for many rows at once.

use super::posterior::{Posterior, Setting};
use super::publish::Changed;
use super::work::{BLOCK_ROWS, OnlineWork};
use crate::data::{Batch, Row};
use crate::kernel::{Matrix, Real, Rows};

impl Posterior {
    /// Takes one row, and says which of the model's weights are now out of date.
    #[inline(always)]
    pub fn learn_later<T: Real>(
        &mut self,
        x: Row<T>,
        (target, weight): (f64, f64),
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Changed {
        if self.waiting.targets.is_empty() {
            self.waiting.room = self.rows_until_check(setting).min(BLOCK_ROWS as u64) as usize;
        }
        let waiting = &mut self.waiting;
        let start = waiting.values.len();
        // A row that may be wild does not wait, so that it is counted at once.
        let is_ordinary = if x.indices.is_none() {
            waiting.values.extend(x.values.iter().map(|value| value.widen()));
            self.columns.is_within_limits(x.values)
        } else {
            waiting.values.resize(start + self.layout.width, 0.0);
            x.write_to(&mut waiting.values[start..]);
            self.columns.is_within_limits(&waiting.values[start..])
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
        let mut waiting = core::mem::take(&mut self.waiting);
        let rows = Batch {
            matrix: Matrix::Dense { values: &waiting.values, width: self.layout.width },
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
        self.waiting = waiting;
        changed
    }
}
