//! Steps that touch only the weights of a batch's non-zeros.

use super::super::rule::{Rule, adagrad_rate};
use super::Learner;
use crate::data::Batch;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::Layout;

impl Learner<'_> {
    pub(super) fn learn_sparse<T: Real>(
        &mut self,
        layout: Layout,
        params: &mut [T],
        batch: Batch<T>,
    ) -> Result<()> {
        self.work.deferred.prepare(self.terms.penalty, layout.n_weights());
        let mut outputs = std::mem::take(&mut self.work.numbers);
        outputs.resize(layout.outputs, 0.0);
        let size = self.settings.method.batch_size();
        for i in 0..batch.len() {
            kernel::prefetch_sparse(batch.matrix, batch.rows, i, params);
            let (row, weight, deferred) = (batch.row(i), batch.weight(i), &mut self.work.deferred);
            for (k, output) in outputs.iter_mut().enumerate() {
                let start = layout.weights_of(k).start;
                let terms =
                    row.iter().map(|(j, x)| x.widen() * deferred.catch_up(params, start + j));
                let dot: f64 = terms.sum();
                let bias = layout.intercept_of(k).map_or(0.0, |at| params[at].widen());
                *output = deferred.scale * dot + bias;
            }
            self.loss += weight * self.terms.criterion.evaluate(&mut outputs, batch.target(i));

            let gradient = outputs.iter().enumerate().flat_map(|(k, derivative)| {
                let (start, slope) = (layout.weights_of(k).start, weight * derivative);
                let terms = row.iter().map(move |(j, x)| (start + j, slope * x.widen()));
                terms.chain(layout.intercept_of(k).map(|at| (at, slope)))
            });
            self.pending += 1;
            if size == 1 {
                self.update_entries(layout, params, gradient)?;
            } else {
                self.work.entries.extend(gradient);
            }
            if self.pending == size {
                self.flush_entries(layout, params)?;
            }
        }
        self.work.numbers = outputs;
        Ok(())
    }

    /// Makes the update for the rows that are waiting, if any are.
    pub(super) fn flush_entries<T: Real>(
        &mut self,
        layout: Layout,
        params: &mut [T],
    ) -> Result<()> {
        if self.pending == 0 {
            return Ok(());
        }
        let mut entries = std::mem::take(&mut self.work.entries);
        if self.settings.rule.keeps_second() {
            // A slope can be squared only once all its terms are together.
            entries.sort_by_key(|&(j, _)| j);
        }
        let runs = entries.chunk_by(|a, b| a.0 == b.0);
        let merged = runs.map(|run| (run[0].0, run.iter().map(|&(_, term)| term).sum()));
        self.update_entries(layout, params, merged)?;
        entries.clear();
        self.work.entries = entries;
        Ok(())
    }

    /// One update from the non-zeros of a summed gradient, whose weights have all caught up.
    fn update_entries<T: Real>(
        &mut self,
        layout: Layout,
        params: &mut [T],
        gradient: impl Iterator<Item = (usize, f64)>,
    ) -> Result<()> {
        let (rate, to_mean, n_weights) =
            (self.rate()?, self.to_mean(self.pending), layout.n_weights());
        let (state, deferred, penalty) =
            (&mut *self.state, &mut self.work.deferred, self.terms.penalty);
        deferred.shrink(1.0 - rate * penalty.l2, &mut params[..n_weights], &mut state.iterate_sum);
        let unscale = 1.0 / deferred.scale;
        gradient.for_each(|(j, sum)| {
            let slope = sum * to_mean;
            let rate = match self.settings.rule {
                Rule::AdaGrad { epsilon } => {
                    adagrad_rate(&mut state.second[j], slope, rate, epsilon)
                }
                _ => rate,
            };
            let old = params[j].widen();
            params[j] = T::narrow(old - rate * slope * if j < n_weights { unscale } else { 1.0 });
            if j < n_weights && deferred.scale_sum != 0.0 {
                state.iterate_sum[j] -= deferred.scale_sum * (params[j].widen() - old);
            }
        });
        deferred.threshold(rate * penalty.l1);
        if self.settings.averages(state.counts.steps) {
            deferred.scale_sum += deferred.scale;
            kernel::add_scaled(&mut state.iterate_sum[n_weights..], 1.0, &params[n_weights..]);
            state.counts.averaged += 1;
        }
        state.counts.steps += 1;
        self.pending = 0;
        Ok(())
    }
}
