//! Minibatch descent with no step size.
//!
//! `prodigy` has the method, and `screen` keeps wild gradients from it. `checks` scores the run on the rows
//! that `witnesses` has kept, and `retreat` decides whether it has to go back. `learner` gathers the batches.

mod checks;
mod learner;
mod prodigy;
mod retreat;
mod screen;
mod state;
mod witnesses;

pub(crate) use self::learner::TuningLearner;
pub(crate) use self::prodigy::Prodigy;
pub(crate) use self::retreat::Retreat;
pub(crate) use self::screen::Screen;
pub(crate) use self::state::TuningState;
use super::driver::{Stochastic, forward_optimizer, row_order};
use super::fitting::Fitting;
use super::report::Epoch;
use super::traits::Optimizer;
use crate::data::Source;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::objective::Objective;

/// The default batch size. Its gradients are steady enough, and small data still gets many updates.
const BATCH_SIZE: usize = 32;

/// Minibatch descent for any [`Model`] and any loss, with no step size and no schedule.
///
/// It scales each parameter's step as Adam does. The step size is an estimate of the distance to the
/// solution, which grows for as long as the gradients agree. An average of the iterates takes the place of a
/// decaying schedule, and the model holds that average whenever a call returns.
///
/// You may stop at any time. If the model becomes clearly worse than one that it had before, the run goes
/// back to that one and takes shorter steps. If you change its parameters, it goes on from them.
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 5, 0)?;
/// let mut model = LinearModel::new(5);
/// SelfTuning::new().fit(&mut model, &data, &SquaredLoss, 10)?;
/// assert!((model.weights() - truth).norm() < 0.1);
/// # Ok::<(), talweg::Error>(())
/// ```
///
/// - Features should have similar scales, as for Adam.
/// - A batch is damped if its gradient is far longer than all but three others, so one wild row does
///   no harm. [`Report::limited_rows`](crate::Report::limited_rows) counts the rows of such batches.
/// - It fits the training rows closely. With few rows, add a penalty or [stop early](crate::EarlyStopping).
/// - An L1 penalty makes weights small, but an average is never exactly zero.
/// - Each update visits every parameter, and it keeps eight numbers for each.
#[derive(Clone, Debug)]
pub struct SelfTuning(pub(crate) Stochastic<TuningLearner>);

impl SelfTuning {
    /// Batches of 32 rows, shuffled from seed 0.
    pub fn new() -> Self {
        Self(Stochastic::new(TuningLearner::new(BATCH_SIZE)))
    }

    /// Sets the number of rows in a batch, which is at least 1. A short last batch counts in
    /// proportion to its rows.
    #[must_use]
    pub fn with_batch_size(self, rows: usize) -> Self {
        Self(self.0.with_setting(|learner| learner.batch_size = rows))
    }

    row_order!();

    /// The number of batches learned so far.
    pub fn steps(&self) -> u64 {
        self.0.steps()
    }
}

impl Default for SelfTuning {
    fn default() -> Self {
        Self::new()
    }
}

forward_optimizer!([] SelfTuning, |_, _, _, _| Err(Error::NotDistributed("SelfTuning")));
