//! An epoch that pauses for a callback every so many updates.

use super::super::progress::Reporter;
use super::examples::Examples;
use super::feeder::{Feeder, Trainee};
use super::learner::Learner;
use crate::error::Result;
use crate::model::Model;
use crate::portable::*;

pub(super) struct Reporting<'a, 'b, M> {
    reporter: &'a mut Reporter<'b, M>,
    /// The learner's updates before this epoch.
    first_step: u64,
    /// The callback is due after this many of the epoch's updates, which takes `rows_left` more rows.
    due: u64,
    rows_left: u64,
    /// The sample weight of the rows that have been learned.
    weight: f64,
}

impl<'a, 'b, M: Model> Reporting<'a, 'b, M> {
    pub fn boxed<L: Learner>(
        reporter: &'a mut Reporter<'b, M>,
        learner: &L,
        first_step: u64,
    ) -> Box<dyn Feeder<L, M> + 'a> {
        let due = reporter.next_due(0);
        let rows_left = due.saturating_mul(learner.batch_size().max(1) as u64);
        Box::new(Self { reporter, first_step, due, rows_left, weight: 0.0 })
    }

    fn pause<L: Learner>(&mut self, trainee: &mut Trainee<L, M>) -> Result<()> {
        let Trainee { learner, state, seen, model, loss } = trainee;
        learner.show(state, *model, *loss, &mut |learner, state, model| {
            let updates = learner.updates(state).unwrap_or(seen.rows) - self.first_step;
            if updates >= self.due {
                self.reporter.show(model, updates, None);
                self.due = self.reporter.next_due(updates);
            }
            self.rows_left = (self.due - updates).saturating_mul(learner.batch_size() as u64);
        })?;
        // A learner of one's own may have had nothing to show.
        self.rows_left = self.rows_left.max(1);
        Ok(())
    }
}

impl<L: Learner, M: Model> Feeder<L, M> for Reporting<'_, '_, M> {
    fn feed(
        &mut self,
        trainee: &mut Trainee<L, M>,
        mut examples: Examples<M::Scalar>,
    ) -> Result<f64> {
        let mut total = 0.0;
        while examples.len() > 0 {
            // The pause waits for one more row, as the end of an epoch has a callback of its own.
            if self.rows_left == 0 {
                self.pause(trainee)?;
            }
            if self.reporter.has_halted() {
                break;
            }
            let batch = examples.take_batch(self.rows_left.min(examples.len() as u64) as usize);
            let weight = (0..batch.len()).map(|at| batch.weight(at)).sum();
            let sum = trainee.learn(Examples { batch, seen: *trainee.seen, ..examples }, weight)?;
            self.reporter.add_rows(batch.len() as u64, sum * trainee.seen.mean_weight(), weight);
            self.rows_left -= batch.len() as u64;
            self.weight += weight;
            total += sum;
        }
        Ok(total)
    }

    fn halted_after(&self) -> Option<f64> {
        self.reporter.has_halted().then_some(self.weight)
    }
}
