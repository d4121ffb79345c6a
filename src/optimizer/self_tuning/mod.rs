//! Minibatch descent with no step size. `prodigy` has the method, `screen` keeps wild gradients from
//! it, and `learner` gathers the batches.

mod learner;
mod prodigy;
mod screen;

pub(crate) use self::learner::{TuningLearner, TuningState};
pub(crate) use self::prodigy::Prodigy;
pub(crate) use self::screen::Screen;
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
/// solution, which starts tiny and grows for as long as the gradients agree. An average of the iterates
/// takes the place of a decaying schedule, so you can stop or go on at any time. The model holds that
/// average whenever a call returns. If you change its parameters, the method starts again from them.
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
/// - Each update visits every parameter, and it keeps five numbers for each.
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
