//! What every stochastic optimizer shares. An `epoch` or a `step` checks its input, and hands the
//! rows to a `learner`. It then asks the guard whether the run has diverged, and undoes a call
//! that failed.

mod cluster;
mod epoch;
mod examples;
mod feeder;
mod learner;
mod pace;
mod penalty_use;
mod reporting;
mod step;
mod wrapper;

use core::fmt;

pub(crate) use self::cluster::{Distributed, Exchange};
pub use self::examples::{Example, Examples};
pub use self::learner::{Learner, Stability};
pub(crate) use self::pace::Pace;
use self::penalty_use::PenaltiesAsked;
pub(crate) use self::wrapper::{forward_optimizer, row_order};
use super::guard::{Counts, Guard, Losses, RowSpare, RunState, Seen, Snapshot, Verdict};
use crate::error::{self, Error, Result, same_count};
use crate::model::{Imprint, Model, check_setup};
use crate::numeric::shuffle::DEFAULT_SEED;
use crate::objective::Terms;
use crate::portable::*;

/// The copies of the parameters and the state that a guarded run may keep: two in the guard, and those
/// from the starts of the epoch and of the fit.
const SNAPSHOTS: usize = 4;

/// Turns a [`Learner`] into an [`Optimizer`](crate::Optimizer). It shuffles the rows for each
/// epoch, and undoes a run that [diverges](crate::Error::Diverged).
#[derive(Clone)]
pub struct Stochastic<L: Learner> {
    learner: L,
    pub(crate) shuffle: bool,
    pub(crate) seed: u64,
    pub(crate) progress: RunState<L::State>,
    pub(crate) guard: Guard<L::State>,
    /// The model as the last call left it.
    pub(crate) imprint: Imprint,
    spare: Spare<L::State>,
}

/// What is not saved: memory that calls reuse, and what lasts for one fit.
#[derive(Clone, Default)]
struct Spare<S> {
    /// The number of parameters that the settings and the state have been checked for.
    checked_for: Option<usize>,
    epoch_start: Snapshot<S>,
    /// The start of the present fit, once it has got past its first epoch.
    fit_start: Option<Snapshot<S>>,
    finding: Option<Finding>,
    /// On a cluster, the sizes of the last epoch's shards.
    pace: Option<Pace>,
    order: Vec<usize>,
    row: RowSpare,
    penalties_asked: PenaltiesAsked,
}

/// How the model did at the end of the last epoch.
#[derive(Clone, Copy, Default)]
struct Finding {
    losses: Losses,
    /// Whether a row outside the probe could have been thrown far off during this fit.
    is_doubtful: bool,
}

impl<L: Learner> Stochastic<L> {
    /// Shuffles, from seed 0.
    pub fn new(learner: L) -> Self {
        let (progress, guard, imprint, spare) = Default::default();
        Self { learner, shuffle: true, seed: DEFAULT_SEED, progress, guard, imprint, spare }
    }

    /// Sets the seed of the shuffle. Each epoch's order follows from it and the epoch's number.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Visits the rows as they are stored. That is faster, but trains badly on sorted data.
    #[must_use]
    pub fn in_order(self) -> Self {
        Self { shuffle: false, ..self }
    }

    /// The number of updates made so far.
    pub fn steps(&self) -> u64 {
        self.learner.updates(&self.progress.state).unwrap_or(self.progress.counts.seen.rows)
    }

    /// What the learner remembers.
    pub fn state(&self) -> &L::State {
        &self.progress.state
    }

    #[inline(always)]
    pub(crate) fn learner(&self) -> &L {
        &self.learner
    }

    /// The learner and its state, to work on outside a call.
    pub(crate) fn learner_mut(&mut self) -> (&mut L, &mut L::State) {
        (&mut self.learner, &mut self.progress.state)
    }

    /// Changes a setting that the state does not depend on.
    pub(crate) fn with_setting(mut self, change: impl FnOnce(&mut L)) -> Self {
        change(&mut self.learner);
        self.spare.checked_for = None;
        self
    }

    /// An optimizer that goes on from a stored `progress`.
    pub(crate) fn resumed(
        learner: L,
        shuffle: bool,
        seed: u64,
        progress: RunState<L::State>,
    ) -> Self {
        Self { shuffle, seed, progress, ..Self::new(learner) }
    }

    /// Replaces the learner and starts from step 0. The settings of the shuffle stay.
    pub(super) fn restarted<N: Learner>(self, change: impl FnOnce(L) -> N) -> Stochastic<N> {
        Stochastic {
            shuffle: self.shuffle,
            seed: self.seed,
            ..Stochastic::new(change(self.learner))
        }
    }

    #[inline(always)]
    pub(crate) fn check(&mut self, model: &impl Model, terms: Terms) -> Result<()> {
        check_setup(model, terms)?;
        if terms.limits.is_some() && !self.learner.applies_limits() {
            return Err(Error::Unsupported(
                "this optimizer takes no bounds or penalty factors; use Auto, SelfTuning or Sgd",
            ));
        }
        let n_params = model.params().len();
        if self.spare.checked_for != Some(n_params) {
            self.check_loaded(n_params)?;
            self.check_memory(n_params)?;
            self.spare.checked_for = Some(n_params);
        }
        Ok(())
    }

    /// Asks for room for the learner's state, and for the snapshots of it and of the parameters.
    fn check_memory(&self, n_params: usize) -> Result<()> {
        let n_vectors = self.learner.n_vectors(&self.progress.state);
        let n_snapshots = if self.is_guarded() { SNAPSHOTS } else { 0 };
        error::has_memory(n_vectors + n_snapshots * (n_vectors + 1), n_params)
    }

    /// Checks that all which is remembered suits a model of `n_params` parameters.
    pub(crate) fn check_loaded(&self, n_params: usize) -> Result<()> {
        let Counts { epochs, seen: Seen { rows, weight } } = self.progress.counts;
        let sound = epochs.max(rows).max(self.steps()) < 1 << 62 && (weight > 0.0 || rows == 0);
        error::setting("a count in the optimizer's state", rows as f64, sound, "consistent")?;
        self.learner.validate(&self.progress.state, n_params)?;
        self.guard.snapshots().try_for_each(|Snapshot { params, progress }| {
            same_count("parameters for this used optimizer", params.len(), n_params)?;
            self.learner.validate(&progress.state, n_params)
        })
    }

    #[inline(always)]
    fn stability(&self) -> Stability {
        self.learner.stability(&self.progress.state)
    }

    #[inline(always)]
    fn is_guarded(&self) -> bool {
        self.stability() != Stability::Unconditional
    }

    /// Shows the judge the latest `losses`.
    fn verdict(&mut self, losses: Losses) -> Verdict {
        let (updates, rate) = (self.steps(), self.learner.rate(&self.progress.state));
        self.guard.judge.observe(losses, updates, rate)
    }

    /// Goes back to the last good state, and returns the error that says why.
    fn roll_back(&mut self, model: &mut impl Model) -> Error {
        let diverged =
            Error::Diverged { step: self.steps(), rate: self.learner.rate(&self.progress.state) };
        let good = self.guard.good.as_ref().unwrap_or(&self.spare.epoch_start);
        good.restore(model, &mut self.progress);
        self.guard = Guard::default();
        self.imprint = Imprint::of(model);
        self.spare.finding = None;
        diverged
    }
}

impl<L: Learner> fmt::Debug for Stochastic<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Stochastic");
        fields.field("shuffle", &self.shuffle).field("seed", &self.seed);
        fields.field("steps", &self.steps()).finish_non_exhaustive()
    }
}
