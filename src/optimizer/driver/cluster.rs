//! An epoch on a cluster, as one worker goes through it.

use super::super::guard::Seen;
use super::Stochastic;
use super::examples::Examples;
use super::feeder::{Feeder, Trainee};
use super::learner::Learner;
use super::pace::Pace;
use crate::data::{Source, check_agreement};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::{Model, params_of};
use crate::objective::{Objective, Terms};
use crate::portable::*;

/// A learner whose workers exchange their sums during an epoch.
pub trait Distributed: Learner {
    /// The setting that decides when they do. All workers must have the same.
    fn pacing_setting(&self) -> f64;

    /// The rows of all workers until the next exchange. Until then, `learn` only sums.
    fn plan_exchange<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        pace: &Pace,
        loss: &dyn Objective,
    ) -> Result<u64>;

    /// Learns from all workers' sums. Returns what `learn` would for all their rows.
    fn exchange<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        exchange: Exchange<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64>;
}

/// The moment at which every worker has summed its share of some rows.
pub struct Exchange<'a, T: Real> {
    pub workers: &'a dyn Source<T>,
    /// The rows of all workers.
    pub rows: u64,
    pub is_whole_epoch: bool,
    /// The learner adds the rows to this, as their weight comes with its sums.
    pub seen: &'a mut Seen,
}

impl<L: Learner> Stochastic<L> {
    /// Checks that all workers are at the same point of the same run, and have the same `settings`.
    pub(crate) fn check_workers<M: Model>(
        &self,
        model: &M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
        settings: &[f64],
    ) -> Result<()> {
        let course = [self.learner.rate(&self.progress.state), self.steps() as f64];
        check_agreement(data, || terms.fingerprint(), &[&course, settings], params_of(model))
    }

    /// Checks that all workers agree, and sets their pace.
    pub(crate) fn join_workers<'a, M: Model>(
        &mut self,
        model: &M,
        workers: &'a dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Result<Option<Box<dyn Feeder<L, M> + 'a>>>
    where
        L: Distributed,
    {
        let last_pace = self.spare.pace.take().filter(|_| workers.is_repeat());
        self.check_workers(model, workers, terms, &[self.learner.pacing_setting()])?;
        let pace =
            self.spare.pace.insert(last_pace.map_or_else(|| Pace::new(workers), Ok)?).clone();
        Ok(Some(Box::new(Pacer { workers, pace, planned: 0, lacking: 0, total: 0.0 })))
    }
}

/// Hands a learner this worker's rows, and has it exchange its sums whenever its share is complete.
struct Pacer<'a, T: Real> {
    workers: &'a dyn Source<T>,
    pace: Pace,
    /// The rows of all workers in the exchange that is planned, and this worker's that it still lacks.
    planned: u64,
    lacking: u64,
    /// The sum of all workers' weighted losses.
    total: f64,
}

impl<L: Distributed, M: Model> Feeder<L, M> for Pacer<'_, M::Scalar> {
    fn feed(
        &mut self,
        trainee: &mut Trainee<L, M>,
        mut examples: Examples<M::Scalar>,
    ) -> Result<f64> {
        while examples.len() > 0 {
            if !self.advance(trainee)? {
                return Err(changed());
            }
            let batch = examples.take_batch(self.lacking.min(examples.len() as u64) as usize);
            self.lacking -= batch.len() as u64;
            let Trainee { learner, state, seen, model, loss } = trainee;
            learner.learn(state, *model, Examples { batch, seen: **seen, ..examples }, *loss)?;
        }
        Ok(0.0)
    }

    /// Makes the exchanges that are left after this worker's last row.
    fn finish(&mut self, trainee: &mut Trainee<L, M>) -> Result<f64> {
        if self.advance(trainee)? {
            return Err(changed());
        }
        // The workers' totals will be added, and each already has that of all.
        Ok(if self.workers.worker_index() == 0 { self.total } else { 0.0 })
    }
}

impl<T: Real> Pacer<'_, T> {
    /// Goes on to the next exchange that needs a row of this worker. Returns whether there is one.
    fn advance<L: Distributed, M: Model<Scalar = T>>(
        &mut self,
        Trainee { learner, state, seen, model, loss }: &mut Trainee<L, M>,
    ) -> Result<bool> {
        while self.lacking == 0 {
            let rows = core::mem::take(&mut self.planned);
            if rows > 0 {
                let is_whole_epoch = rows == self.pace.total();
                let exchange = Exchange { workers: self.workers, rows, is_whole_epoch, seen };
                self.total += learner.exchange(state, *model, exchange, *loss)?;
                self.pace.done += rows;
            }
            let left = self.pace.total() - self.pace.done;
            if left == 0 {
                return Ok(false);
            }
            self.planned = learner.plan_exchange(state, *model, &self.pace, *loss)?.min(left);
            self.lacking = self.pace.own_rows(self.planned);
        }
        Ok(true)
    }
}

fn changed() -> Error {
    Error::Changed("this worker's shard".into())
}
