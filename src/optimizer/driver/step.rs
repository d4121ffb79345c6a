//! Learning from one example.
//!
//! A step opens the learner, hands it the example, and closes it again. `LazySgd` keeps the learner
//! open for many steps.

use super::super::guard::{Guard, Judge, Snapshot, StepSampling, Verdict};
use super::Stochastic;
use super::examples::Example;
use super::learner::{Learner, Stability};
use super::penalty_use::PenaltyUse;
use crate::data::{AsRow, Row};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::model::{Imprint, Model, move_into_bounds, n_active, params_of};
use crate::objective::{Criterion, Objective, check_lone_target, check_takes_offsets};

/// Room is made for at most this many ranges of active parameters, so that steps do not allocate.
const MAX_RESERVED_RANGES: usize = 1 << 16;

impl<L: Learner> Stochastic<L> {
    /// Learns from one example of mean weight, and returns its loss from before the update.
    ///
    /// # Errors
    /// As for [`epoch`](crate::Optimizer::epoch).
    #[inline(always)]
    pub fn step<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        target: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.step_weighted(model, x, target, self.mean_weight(), loss)
    }

    /// Like [`step`](Self::step), with a [sample weight](crate::Dataset::with_weights). The loss
    /// that it returns is not weighted.
    #[inline(always)]
    pub fn step_weighted<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        target: f64,
        weight: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.step_with_targets(model, x, &[target], weight, loss)
    }

    /// Like [`step_weighted`](Self::step_weighted), for a [loss of several targets](crate::VectorLoss::n_targets).
    #[inline(always)]
    pub fn step_with_targets<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        targets: &[f64],
        weight: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.step_and_imprint(model, (x, targets, weight), loss, |_, _| Ok(()), |_, _, _| None)
    }

    #[inline(always)]
    pub(crate) fn mean_weight(&self) -> f64 {
        self.progress.counts.seen.mean_weight()
    }

    /// Makes a step, unless `admit` refuses it before anything has changed. It then takes a brief imprint
    /// of the model. A learner that would lose something by a false alarm gives a `full_imprint` instead, from itself, the imprint before the step and the model.
    #[inline(always)]
    pub(crate) fn step_and_imprint<M: Model>(
        &mut self,
        model: &mut M,
        (x, targets, weight): (impl AsRow<M::Scalar>, &[f64], f64),
        loss: &dyn Objective,
        admit: impl FnOnce(&M, &Example<M::Scalar>) -> Result<()>,
        full_imprint: impl FnOnce(&L, Imprint, &M) -> Option<Imprint>,
    ) -> Result<f64> {
        x.with_row(
            #[inline(always)]
            |x| {
                let terms = loss.terms();
                self.check(model, terms)?;
                let largest = self.check_example(model, (x, targets, weight), terms.criterion)?;
                let example =
                    Example::after(self.progress.counts.seen, (x, targets, weight), largest);
                if weight == 0.0 {
                    return Ok(self.loss_on(model, x, targets, terms.criterion));
                }
                admit(model, &example)?;
                move_into_bounds(model, terms);
                let value = if self.spare.penalties_asked.cover(terms.penalty) {
                    self.step_once(model, example, loss)?
                } else {
                    self.step_tracking_penalties(model, (x, targets, weight), largest, loss)?
                };
                self.imprint = match full_imprint(&self.learner, self.imprint, model) {
                    Some(imprint) => imprint,
                    None => Imprint::brief(model, || n_active(model, x)),
                };
                Ok(value)
            },
        )
    }

    #[inline(always)]
    fn step_once<M: Model>(
        &mut self,
        model: &mut M,
        example: Example<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.open(model, loss)?;
        let value = match self.learn_example(model, example, loss) {
            Ok(value) => value,
            Err(error) => {
                self.close_after_error(model, loss);
                return Err(error);
            }
        };
        self.close(model, loss)?;
        Ok(value)
    }

    #[cold]
    fn close_after_error<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) {
        _ = self.close(model, loss);
        self.imprint = Imprint::of(model);
    }

    #[cold]
    #[inline(never)]
    fn step_tracking_penalties<M: Model>(
        &mut self,
        model: &mut M,
        row: (Row<M::Scalar>, &[f64], f64),
        largest: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let example = Example::after(self.progress.counts.seen, row, largest);
        let mut before = Snapshot::default();
        before.record(model, &self.progress);
        let loss = PenaltyUse::new(loss.terms(), self.spare.penalties_asked);
        let learned = self.step_once(model, example, &loss)?;
        self.spare.penalties_asked = loss.asked().inspect_err(|_| {
            before.restore(model, &mut self.progress);
            (self.guard, self.imprint) = (Guard::default(), Imprint::of(model));
        })?;
        Ok(learned)
    }

    /// Checks a row, its target and its sample weight. Returns an upper bound on its features' sizes.
    #[inline(always)]
    pub(crate) fn check_example<M: Model>(
        &self,
        model: &M,
        (x, targets, weight): (Row<M::Scalar>, &[f64], f64),
        criterion: Criterion,
    ) -> Result<f64> {
        let largest = x.checked_bound(model.n_features())?;
        check_lone_target(criterion, targets)?;
        if x.offset != 0.0 {
            check_takes_offsets(criterion)?;
        }
        if !(weight >= 0.0 && (self.progress.counts.seen.weight + weight).is_finite()) {
            return Err(Error::Weight { row: 0, value: weight });
        }
        Ok(largest)
    }

    #[cold]
    pub(crate) fn loss_on<M: Model>(
        &mut self,
        model: &M,
        x: Row<M::Scalar>,
        targets: &[f64],
        criterion: Criterion,
    ) -> f64 {
        let outputs = &mut self.spare.row.outputs;
        outputs.resize(model.n_outputs(), 0.0);
        model.forward(x.with_offset(0.0), outputs.as_mut_slice().into());
        criterion.add_offset(outputs, x.offset);
        criterion.evaluate(outputs, targets)
    }

    /// Gets the learner ready for single examples.
    #[inline(always)]
    pub(crate) fn open<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) -> Result<()> {
        let was_edited = self.imprint.shows_edit(model);
        if was_edited {
            self.note_edit();
        }
        self.reopen(model, loss)?;
        if self.is_guarded() && self.guard.steps.is_none() {
            self.start_sampling(model, loss, was_edited)?;
        }
        Ok(())
    }

    /// Like [`open`](Self::open), where no one else has had the model since it was closed.
    #[inline(always)]
    pub(crate) fn reopen<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) -> Result<()> {
        self.learner.begin(&mut self.progress.state, model, None, loss)
    }

    /// Brings the model up to date.
    #[inline(always)]
    pub(crate) fn close<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) -> Result<()> {
        self.learner.end(&mut self.progress.state, model, None, loss)
    }

    /// Learns from one example. The learner is open before and after, even after an error.
    #[inline(always)]
    pub(crate) fn learn_example<M: Model>(
        &mut self,
        model: &mut M,
        example: Example<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let value = match self.learner.step(&mut self.progress.state, model, example, loss) {
            Ok(value) => value,
            Err(Error::Diverged { .. }) if self.guard.good.is_some() => {
                return Err(self.diverge_in_steps(model, loss));
            }
            Err(error) => return Err(error),
        };
        let seen = &mut self.progress.counts.seen;
        seen.rows += 1;
        seen.weight += example.sample_weight;
        let Some(sampling) = &mut self.guard.steps else { return Ok(value) };
        let (params, mut poison) = (params_of(model), M::Scalar::narrow(0.0));
        model.active_params(example.x, &mut |range| {
            poison += kernel::zero_if_finite(&params[range])
        });
        if poison.widen() != 0.0 {
            return Err(self.diverge_in_steps(model, loss));
        }
        if let Some(rows) = sampling.rows_due(value) {
            self.judge_step(model, (example.x, example.targets, value, rows), loss)?;
        }
        Ok(value)
    }

    /// Shows the judge a row, its target, its loss and the number of rows that it stands for.
    #[inline(never)]
    fn judge_step<M: Model>(
        &mut self,
        model: &mut M,
        row @ (x, _, _, rows): (Row<M::Scalar>, &[f64], f64, u64),
        loss: &dyn Objective,
    ) -> Result<()> {
        let is_calm = rows > 1;
        if is_calm && self.guard.steps.as_mut().is_some_and(StepSampling::ends_wait) {
            self.guard = Guard::default();
            return self.start_sampling(model, loss, false);
        }
        let how = (loss.terms().criterion, self.stability() == Stability::Clipped);
        let losses = self.guard.measure_step(model, row, how, &mut self.spare.row);
        if self.verdict(losses) == Verdict::Diverged {
            return Err(self.diverge_in_steps(model, loss));
        }

        let Guard { judge, good: Some(good), steps: Some(sampling), .. } = &mut self.guard else {
            return Ok(());
        };
        sampling.rows_left = sampling.rows_left.saturating_sub(rows);
        if is_calm && sampling.rows_left == 0 {
            if judge.is_good() {
                core::mem::swap(good, &mut sampling.candidate);
            }
            sampling.rows_left = rows_between_snapshots(model, x);
            self.take_candidate(model, loss)?;
        }
        Ok(())
    }

    #[cold]
    fn note_edit(&mut self) {
        self.learner.edited(&mut self.progress.state);
        self.guard.judge = Judge::default();
        if self.guard.steps.as_mut().is_none_or(StepSampling::restarts_on_edit) {
            self.guard = Guard::default();
        }
    }

    /// Has the guard watch single steps from here on.
    #[cold]
    fn start_sampling<M: Model>(
        &mut self,
        model: &mut M,
        loss: &dyn Objective,
        was_edited: bool,
    ) -> Result<()> {
        let n_params = model.params().len();
        self.spare.finding = None;
        self.spare.row.outputs.reserve(model.n_outputs());
        self.spare.row.params.reserve(n_params);
        self.spare.row.active.reserve(n_params.min(MAX_RESERVED_RANGES));
        self.guard.steps = Some(StepSampling { edits: was_edited.into(), ..Default::default() });
        self.take_candidate(model, loss)?;
        if let Guard { good: good @ None, steps: Some(sampling), .. } = &mut self.guard {
            *good = Some(sampling.candidate.clone());
        }
        Ok(())
    }

    /// A snapshot holds the model as its owner sees it, so the learner is closed for a moment.
    fn take_candidate<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) -> Result<()> {
        self.close(model, loss)?;
        if let Some(sampling) = &mut self.guard.steps {
            sampling.candidate.record(model, &self.progress);
        }
        self.reopen(model, loss)
    }

    /// Goes back to the last good state, and opens the learner there.
    #[cold]
    fn diverge_in_steps<M: Model>(&mut self, model: &mut M, loss: &dyn Objective) -> Error {
        // All that closing does is undone, except that the learner forgets any work it has put off.
        _ = self.close(model, loss);
        let diverged = self.roll_back(model);
        self.open(model, loss).err().unwrap_or(diverged)
    }
}

/// Between two snapshots, the steps do as much work as a snapshot takes.
fn rows_between_snapshots<M: Model>(model: &M, x: Row<M::Scalar>) -> u64 {
    (model.params().len() / n_active(model, x).max(1)) as u64
}
