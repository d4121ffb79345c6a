//! Showing a fit to its caller while it runs.

use super::report::Epoch;

/// How far a call of [`fit_with_progress`](crate::Optimizer::fit_with_progress) has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The rows that this call has read. `Auto`, and an `Optimizer` of your own, count them only if
    /// the data is in memory.
    pub rows: u64,
    /// The updates that this call has made.
    pub updates: u64,
    /// The mean loss of the rows since the last callback, each from before its update. It has no
    /// penalties. An optimizer that shows only whole epochs gives the [epoch's loss](Epoch::loss).
    pub loss: f64,
    /// The epoch that has just ended, or `None` in the middle of one.
    pub epoch: Option<Epoch>,
}

/// Counts what a fit does, for its callback.
pub struct Reporter<'a, M> {
    proceed: &'a mut dyn FnMut(&M, &Progress) -> bool,
    /// The callback is due at each multiple of this many updates.
    every: u64,
    rows: u64,
    /// The rows and the updates of the epochs that have ended.
    earlier_rows: u64,
    earlier_updates: u64,
    /// The sum of the weighted losses since the last callback, and of their weights.
    loss: f64,
    weight: f64,
    has_halted: bool,
}

impl<'a, M> Reporter<'a, M> {
    pub(super) fn new(every: u64, proceed: &'a mut dyn FnMut(&M, &Progress) -> bool) -> Self {
        Self {
            proceed,
            every,
            rows: 0,
            earlier_rows: 0,
            earlier_updates: 0,
            loss: 0.0,
            weight: 0.0,
            has_halted: false,
        }
    }

    /// Whether the callback has asked to stop.
    pub(super) fn has_halted(&self) -> bool {
        self.has_halted
    }

    /// The number of this epoch's updates at which the callback is next due, after it has made `updates`.
    pub(super) fn next_due(&self, updates: u64) -> u64 {
        updates.saturating_add(self.every - (self.earlier_updates + updates) % self.every)
    }

    pub(super) fn add_rows(&mut self, rows: u64, loss: f64, weight: f64) {
        self.rows += rows;
        self.loss += loss;
        self.weight += weight;
    }

    /// Calls back after this epoch has made `updates` updates.
    pub(super) fn show(&mut self, model: &M, updates: u64, epoch: Option<Epoch>) {
        let loss = match epoch {
            Some(epoch) if self.weight == 0.0 => epoch.loss,
            _ => core::mem::take(&mut self.loss) / core::mem::take(&mut self.weight),
        };
        let progress =
            Progress { rows: self.rows, updates: self.earlier_updates + updates, loss, epoch };
        self.has_halted = !(self.proceed)(model, &progress);
    }

    /// Calls back after an epoch. `n_rows` is the size of the data, or zero if that is not known.
    pub(super) fn end_epoch(&mut self, model: &M, epoch: Epoch, n_rows: usize) {
        if self.rows == self.earlier_rows {
            self.rows += (epoch.passes * n_rows as f64) as u64;
        }
        if !self.has_halted {
            self.show(model, epoch.updates, Some(epoch));
        }
        self.earlier_rows = self.rows;
        self.earlier_updates += epoch.updates;
    }
}
