//! What the three optimizers share. An `epoch` or a `step` checks its input, gives rows to a
//! learner, has the result judged, and undoes a failure.

mod epoch;
mod step;

use std::fmt;

use super::guard::{EpochGuard, StepGuard};
use super::learner::{Learner, Workspace};
use super::state::{Method, Settings, State};
use crate::basis::Expander;
use crate::data::{Batch, Source};
use crate::error::{Error, Result};
use crate::kernel;
use crate::model::Model;
use crate::objective::Terms;
use crate::schedule::Schedule;

#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Engine<S> {
    schedule: S,
    pub settings: Settings,
    pub state: State,
    #[cfg_attr(feature = "serde", serde(skip))]
    memory: Memory,
}

/// What a checkpoint can do without.
#[derive(Clone, Default)]
struct Memory {
    work: Workspace,
    order: Vec<usize>,
    outputs: Vec<f64>,
    /// The engine has no scalar type of its own, so it keeps an expander for each.
    expanders: (Expander<f32>, Expander<f64>),
    epochs: EpochGuard,
    steps: StepGuard,
}

impl<S> Engine<S> {
    pub fn new(method: Method, schedule: S) -> Self {
        let (state, memory) = Default::default();
        Self { schedule, settings: Settings::new(method), state, memory }
    }

    /// Forgets all training, after a change of what the state holds.
    pub fn restart(&mut self) {
        (self.state, self.memory) = Default::default();
    }
}

impl<S: Schedule> Engine<S> {
    fn check(&self, n_params: usize) -> Result<()> {
        self.schedule.validate()?;
        self.settings.validate()?;
        self.state.check(&self.settings, n_params)
    }

    /// Like `check`, with the checks that only a state from a file needs.
    #[cfg(feature = "serde")]
    pub fn check_loaded(&self, n_params: usize) -> Result<()> {
        let check =
            |&square| crate::error::non_negative("a square in the optimizer's state", square);
        self.check(n_params).and_then(|()| self.state.second.iter().try_for_each(check))
    }

    /// Lets `feed` give rows to a learner, and returns their summed loss.
    fn train<M: Model>(
        &mut self,
        model: &mut M,
        terms: Terms,
        workers: Option<&dyn Source<M::Scalar>>,
        feed: impl FnOnce(&mut Learner, &mut M) -> Result<()>,
    ) -> Result<f64> {
        let Self { schedule, settings, state, memory } = self;
        let schedule = &*schedule;
        let rates = |first: u64, rates: &mut [f64]| {
            kernel::vectorized(
                #[inline(always)]
                move || {
                    rates.iter_mut().zip(first..).for_each(|(rate, t)| *rate = schedule.rate(t))
                },
            );
        };
        state.prepare(settings, model.params().len());
        state.resume_iterate(model.params_mut());
        let mut learner = Learner::new(&rates, settings, terms, state, &mut memory.work);
        feed(&mut learner, model)?;
        let loss = learner.finish(model, workers)?;
        state.publish_average(model.params_mut());
        Ok(loss)
    }

    fn rate_fell_since(&self, step: u64) -> bool {
        self.schedule.rate(self.state.counts.steps) < self.schedule.rate(step)
    }

    fn divergence(&self) -> Error {
        let step = self.state.counts.steps;
        Error::Diverged { step, rate: self.schedule.rate(step.saturating_sub(1)) }
    }
}

/// Gives `learn` the rows of `batch`: through the model's basis if it has one, a block at a time.
fn expand<M: Model>(
    model: &mut M,
    batch: Batch<M::Scalar>,
    first_row: usize,
    expander: &mut Expander<M::Scalar>,
    mut learn: impl FnMut(&mut M, Batch<M::Scalar>) -> Result<()>,
) -> Result<()> {
    let Some((_, basis)) = model.as_linear().filter(|(_, basis)| !basis.is_identity()) else {
        return learn(model, batch);
    };
    for block in batch.blocks(Expander::<M::Scalar>::block_rows(basis)) {
        let rows = model.as_linear().map(|(_, basis)| expander.batch(basis, block, first_row));
        if let Some(rows) = rows.transpose()?.flatten() {
            learn(model, rows.batch())?;
        }
    }
    Ok(())
}

impl<S> fmt::Debug for Engine<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Engine");
        fields.field("settings", &self.settings).field("counts", &self.state.counts);
        fields.finish_non_exhaustive()
    }
}
