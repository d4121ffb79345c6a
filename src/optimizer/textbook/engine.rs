//! Epochs and single steps: check, order the rows, learn, judge, and undo on failure.

use std::any::Any;
use std::fmt;

use super::super::report::{Epoch, Report};
use super::super::traits::run_epochs;
use super::guard::{EpochGuard, StepGuard};
use super::learner::{Learner, Workspace};
use super::probe::Probe;
use super::state::{Method, Settings, State};
use crate::basis::Expander;
use crate::data::{Batch, Row, Source, check_agreement, check_targets, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real, Rows};
use crate::model::{Model, check_params, check_setup, with_scorer};
use crate::objective::{Objective, TargetCheck, Terms};
use crate::penalty::Penalty;
use crate::schedule::Schedule;
use crate::shuffle::{generator, shuffle};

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

    pub fn fit_while<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        max_epochs: usize,
        proceed: &mut dyn FnMut(&M, &Epoch) -> bool,
    ) -> Result<Report> {
        self.memory.epochs.forget();
        let terms = loss.terms();
        let report = run_epochs(model, max_epochs, proceed, |model| self.pass(model, data, terms))?;
        // Only now is it known whether a spike has passed.
        let bare = Terms { penalty: Penalty::default(), ..terms };
        let guard = &mut self.memory.epochs;
        let diverged = match guard.has_diverged(model, |model| model.loss(data, &bare)) {
            Err(Error::Exhausted) => guard.seems_diverged(),
            verdict => verdict?,
        };
        if diverged { Err(self.roll_back(model)) } else { Ok(report) }
    }

    pub fn epoch<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        let first_step = self.state.counts.steps;
        let epoch = self.pass(model, data, loss.terms())?;
        if self.memory.epochs.is_hopeless() && !self.rate_fell_since(first_step) {
            return Err(self.roll_back(model));
        }
        Ok(epoch)
    }

    /// An epoch that either completes with finite numbers, or is undone.
    fn pass<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Result<Epoch> {
        check_setup(model, terms)?;
        self.check(model.params().len())?;
        check_params(model.params())?;
        if data.n_workers() > 1 && self.settings.method != Method::GradientDescent {
            return Err(Error::NotDistributed(self.settings.method.name()));
        }
        if data.n_workers() > 1 {
            let start: Vec<f64> = model.params().iter().map(|param| param.widen()).collect();
            let rate = self.schedule.rate(self.state.counts.steps);
            check_agreement(data, &[&terms.fingerprint(), &start, &[rate]])?;
        }
        self.memory.steps.forget();
        self.memory.epochs.start.record(model.params(), &self.state);
        match self.try_pass(model, data, terms) {
            Ok(Some(epoch)) => Ok(epoch),
            Ok(None) => Err(self.roll_back(model)),
            Err(error) => {
                self.memory.epochs.start.restore(model.params_mut(), &mut self.state);
                self.memory.work = Workspace::default();
                Err(error)
            }
        }
    }

    /// `None` if the numbers did not stay finite.
    fn try_pass<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Result<Option<Epoch>> {
        let (settings, start) = (self.settings, self.state.counts);
        let (mut targets, mut probe) =
            (TargetCheck::new(terms.criterion), Probe::new(model.n_features()));
        let (mut order, mut expander) =
            (std::mem::take(&mut self.memory.order), Expander::default());
        let mut rng = generator(settings.seed, start.epochs);

        let loss = self.train(model, terms, Some(data), |learner, model| {
            scan_numbered(data, model.n_features(), |chunk, first_row| {
                let (mut batch, rows, weight) = (chunk.batch(), targets.rows, targets.weight);
                targets.add(batch, first_row)?;
                learner.announce(targets.rows - rows, targets.weight - weight);
                let shuffled = settings.shuffle && settings.method.batch_size() != usize::MAX;
                if shuffled || targets.rows - rows < batch.len() {
                    order.clear();
                    order.extend(batch.present());
                    probe.offer(batch.with_rows(Rows::listed(&order)));
                    if shuffled {
                        shuffle(&mut order, &mut rng);
                    }
                    batch = batch.with_rows(Rows::listed(&order));
                } else {
                    probe.offer(batch);
                }
                expand(model, batch, first_row, &mut expander, |model, rows| {
                    learner.learn(model, rows)
                })
            })
        })?;
        self.memory.order = order;

        let mut totals = [targets.loss_at_zero, targets.weight];
        data.all_reduce(&mut totals)?;
        if totals[1] == 0.0 {
            return Err(Error::Empty);
        }
        if kernel::first_non_finite(model.params()).is_some() || !self.state.is_finite() {
            return Ok(None);
        }
        let (loss, at_zero) = (loss / totals[1], totals[0] / totals[1]);
        let measure = |model: &M| probe.loss(model, terms.criterion, data);
        self.memory.epochs.observe(model, loss, at_zero, measure)?;
        self.state.counts.epochs += 1;
        let penalty = terms.penalty.value(&model.params()[..model.n_penalized()]);
        Ok(Some(Epoch::new(loss + penalty, self.state.counts.steps - start.steps)))
    }

    pub fn step<M: Model>(
        &mut self,
        model: &mut M,
        x: Row<M::Scalar>,
        target: f64,
        terms: Terms,
    ) -> Result<f64> {
        let (step, mut offsets) = (self.state.counts.steps, [0; 2]);
        let (batch, mut targets) =
            (Batch::single(x, &target, &mut offsets), TargetCheck::new(terms.criterion));
        check_setup(model, terms)?;
        self.check(model.params().len())?;
        x.check(0, model.n_features())?;
        check_targets(&[target])?;
        targets.add(batch, 0)?;
        self.settings.rule.check_rates(&[self.schedule.rate(step)], terms.penalty)?;

        let mut expander = std::mem::take(expander_for(&mut self.memory.expanders));
        let mut losses = [0.0; 2];
        let learned = expand(model, batch, 0, &mut expander, |model, row| {
            self.memory.epochs.forget();
            self.state.prepare(&self.settings, model.params().len());
            self.memory.steps.before(model.params(), &self.state, row.matrix.row_size());
            losses[0] = self.train(model, terms, None, |learner, model| {
                learner.announce(1, 1.0);
                learner.learn(model, row)
            })?;
            // A weight that has overflowed shows in this row's own prediction.
            let outputs = &mut self.memory.outputs;
            outputs.resize(model.n_outputs(), 0.0);
            with_scorer(model, true, |scorer| scorer.forward(row.matrix, row.rows, outputs));
            let finite = outputs.iter().all(|output| output.is_finite());
            losses[1] = if finite { terms.criterion.evaluate(outputs, target) } else { f64::NAN };
            Ok(())
        });
        *expander_for(&mut self.memory.expanders) = expander;
        learned?;

        let falling = self.rate_fell_since(step);
        if self.memory.steps.has_diverged(losses, targets.loss_at_zero, falling) {
            let error = self.divergence();
            self.memory.steps.restore_good(model.params_mut(), &mut self.state);
            return Err(error);
        }
        Ok(losses[0])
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

    fn roll_back(&mut self, model: &mut impl Model) -> Error {
        let error = self.divergence();
        self.memory.epochs.restore_good(model.params_mut(), &mut self.state);
        error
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

fn expander_for<T: Real>(both: &mut (Expander<f32>, Expander<f64>)) -> &mut Expander<T> {
    let both: [&mut dyn Any; 2] = [&mut both.0, &mut both.1];
    both.into_iter().find_map(|any| any.downcast_mut()).expect("`Real` is f32 or f64")
}

impl<S> fmt::Debug for Engine<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Engine");
        fields.field("settings", &self.settings).field("counts", &self.state.counts);
        fields.finish_non_exhaustive()
    }
}
