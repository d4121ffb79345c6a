//! Handing rows to a learner. Most epochs give it each chunk whole. A feeder cuts the chunks, so that
//! something else can happen between the pieces.

use super::super::guard::Seen;
use super::examples::Examples;
use super::learner::Learner;
use crate::error::Result;
use crate::model::Model;
use crate::objective::Objective;

/// A learner in the middle of an epoch, with all that it works on.
pub struct Trainee<'a, L: Learner, M> {
    pub learner: &'a mut L,
    pub state: &'a mut L::State,
    pub seen: &'a mut Seen,
    pub model: &'a mut M,
    pub loss: &'a dyn Objective,
}

impl<L: Learner, M: Model> Trainee<'_, L, M> {
    /// Learns from `examples` of this total sample `weight`, and returns the sum of their losses.
    pub fn learn(&mut self, examples: Examples<M::Scalar>, weight: f64) -> Result<f64> {
        let rows = examples.len() as u64;
        let total = self.learner.learn(self.state, self.model, examples, self.loss)?;
        self.seen.rows += rows;
        self.seen.weight += weight;
        Ok(total)
    }
}

/// Both methods return a part of the sum of the epoch's losses.
pub trait Feeder<L: Learner, M: Model> {
    fn feed(&mut self, trainee: &mut Trainee<L, M>, examples: Examples<M::Scalar>) -> Result<f64>;

    /// Runs after the last chunk.
    fn finish(&mut self, _trainee: &mut Trainee<L, M>) -> Result<f64> {
        Ok(0.0)
    }

    /// If it has cut the epoch short, the sample weight of the rows that were learned.
    fn halted_after(&self) -> Option<f64> {
        None
    }
}
