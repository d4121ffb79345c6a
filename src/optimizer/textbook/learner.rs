//! A textbook optimizer as the driver sees it.

use super::super::driver::{Distributed, Example, Examples, Exchange, Learner, Pace, Stability};
use super::descent::{Batching, Descent, Recipe, RuleFacts, check_rates};
use super::linear;
use super::plain::PlainStep;
use super::rule::UpdateRule;
use super::state::State;
use super::work::{MAX_SLOTS, Work};
use crate::data::Source;
use crate::error::{self, Error, Result};
use crate::kernel::Real;
use crate::model::{Imprint, Model, linear_form, move_into_bounds, n_active, params_mut_of};
use crate::objective::{Criterion, Objective};
use crate::schedule::Schedule;

#[derive(Clone)]
pub struct Textbook<S, R> {
    pub recipe: Recipe,
    pub schedule: S,
    pub rule: R,
    pub(super) work: Work,
}

impl<S: Schedule, R: UpdateRule> Textbook<S, R> {
    pub fn new(recipe: Recipe, schedule: S, rule: R) -> Self {
        Self { recipe, schedule, rule, work: Work::default() }
    }

    fn descent<'a, T: Real>(
        &'a mut self,
        state: &'a mut State,
        loss: &'a dyn Objective,
    ) -> Descent<'a, T> {
        let Self { recipe, schedule, rule, work } = self;
        let facts = RuleFacts {
            n_slots: rule.n_slots(),
            ignores_zeros: rule.ignores_zeros(),
            is_adaptive: rule.is_adaptive(),
            is_plain: rule.is_plain(),
        };
        Descent {
            recipe: *recipe,
            schedule,
            rule: rule.loops().0,
            facts,
            terms: loss.terms(),
            state,
            work,
        }
    }

    /// An average would be lost by a false alarm of an edit, and its steps read every parameter anyway.
    #[inline(always)]
    pub(super) fn imprint_after_steps<M: Model>(&self, model: &M) -> Option<Imprint> {
        self.recipe.average_from.map(|_| Imprint::of(model))
    }

    /// Makes any update that is pending, does all that was put off, and puts any average in the model.
    #[inline(never)]
    fn publish<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        loss: &dyn Objective,
        full_batch: bool,
    ) -> Result<()> {
        let n_penalized = model.n_penalized();
        let params = params_mut_of(model);
        let mut descent = self.descent(state, loss);
        if descent.work.pending > 0 {
            descent.finish_batch(params, n_penalized, full_batch)?;
        }
        descent.settle(params, n_penalized);
        state.publish_average(params);
        if state.averaged > 0 {
            // Rounding can take the mean of values at a bound just past it.
            move_into_bounds(model, loss.terms());
        }
        Ok(())
    }
}

impl<S: Schedule, R: UpdateRule> Learner for Textbook<S, R> {
    type State = State;

    #[inline(always)]
    fn begin<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        let (n_params, l1) = (model.params().len(), loss.terms().penalty.l1);
        if state.n_params != n_params || state.l1 != l1 {
            state.prepare(self.rule.n_slots(), self.recipe.average_from.is_some(), n_params, l1);
        }
        if state.averaged > 0 {
            state.resume_iterate(params_mut_of(model));
        }
        if self.work.clean_for.take() != Some(n_params) {
            self.work.renew(n_params);
        }
        self.work.first_step = state.steps;
        self.work.is_epoch = data.is_some();
        self.work.is_shared = false;
        Ok(())
    }

    fn learn<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        mut examples: Examples<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let mut descent = self.descent(state, loss);
        if linear_form(model).is_none() {
            return descent.learn(model, examples);
        }
        examples.through_basis(model, |view, rows| linear::learn(&mut descent, view, rows.clone()))
    }

    #[inline(always)]
    fn step<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        example: Example<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let terms = loss.terms();
        let Example { x, targets, weight, .. } = example;
        let is_plain =
            self.rule.is_plain() && self.recipe.is_plain(terms) && self.work.is_settled();
        if !is_plain || x.indices.is_some() {
            return example.learn_alone(|examples| self.learn(state, model, examples, loss));
        }
        let rate = self.schedule.rate(state.steps);
        check_rates(&[rate], false, terms.penalty)?;
        let step = PlainStep { x, targets, weight, rate, l2: terms.penalty.l2 };
        let value = match (linear_form(model), terms.criterion) {
            (Some(form), Criterion::Scalar(loss)) if form.is_plain => {
                step.on_linear_model(params_mut_of(model), loss)
            }
            (None, criterion) if n_active(model, x) >= model.params().len() => {
                let Work { outputs, sums, .. } = &mut self.work;
                outputs.resize(model.n_outputs(), 0.0);
                step.on_any_model(model, criterion, outputs, sums.split().0)
            }
            _ => return example.learn_alone(|examples| self.learn(state, model, examples, loss)),
        };
        state.steps += 1;
        Ok(value)
    }

    #[inline(always)]
    fn end<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        let work = &mut self.work;
        if let (Batching::GradientDescent, Some(workers)) = (self.recipe.method, data) {
            workers.all_reduce(&mut work.sums.0)?;
            work.pending = 1;
            work.mean_weight = work.sums.weight();
        }
        if work.pending > 0 || !work.is_settled() || state.averaged > 0 {
            let full_batch = state.steps == work.first_step;
            self.publish(state, model, loss, full_batch)?;
        }
        self.work.clean_for = Some(state.n_params);
        if data.is_some() && !state.is_finite() {
            return Err(Error::Diverged { step: state.steps, rate: self.rate(state) });
        }
        Ok(())
    }

    fn show<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        loss: &dyn Objective,
        look: &mut dyn FnMut(&Self, &State, &M),
    ) -> Result<()> {
        self.publish(state, model, loss, false)?;
        look(self, state, model);
        state.resume_iterate(params_mut_of(model));
        Ok(())
    }

    /// Averaging starts again from the edited model.
    fn edited(&self, state: &mut State) {
        state.averaged = 0;
        state.iterate_sum.fill(0.0);
    }

    fn rate(&self, state: &State) -> f64 {
        self.schedule.rate(state.steps.saturating_sub(1))
    }

    fn validate(&self, state: &State, n_params: usize) -> Result<()> {
        let n_slots = self.rule.n_slots();
        self.schedule.validate()?;
        self.rule.validate()?;
        self.recipe.clipping.map_or(Ok(()), |norm| error::positive("the norm to clip at", norm))?;
        error::positive("the batch size", self.batch_size() as f64)?;
        error::setting(
            "the rule's number of slots",
            n_slots as f64,
            n_slots <= MAX_SLOTS,
            "at most 4",
        )?;
        state.check(n_slots, self.recipe.average_from.is_some(), n_params)
    }

    fn n_vectors(&self, _: &State) -> usize {
        self.rule.n_slots() + usize::from(self.recipe.average_from.is_some())
    }

    fn applies_limits(&self) -> bool {
        true
    }

    fn updates(&self, state: &State) -> Option<u64> {
        Some(state.steps)
    }

    fn batch_size(&self) -> usize {
        self.recipe.method.batch_size()
    }

    #[inline(always)]
    fn stability(&self, _: &State) -> Stability {
        match self.recipe.clipping {
            Some(_) => Stability::Clipped,
            // An adaptive rule divides by the gradient's size, so a batch does not shorten its step.
            None if self.rule.is_adaptive() => Stability::Proportional { batch_size: 1 },
            None => Stability::Proportional { batch_size: self.batch_size() },
        }
    }
}

impl<S: Schedule, R: UpdateRule> Distributed for Textbook<S, R> {
    fn pacing_setting(&self) -> f64 {
        self.batch_size() as f64
    }

    fn plan_exchange<M: Model>(
        &mut self,
        _: &mut State,
        _: &mut M,
        _: &Pace,
        _: &dyn Objective,
    ) -> Result<u64> {
        self.work.is_shared = true;
        Ok(self.batch_size() as u64)
    }

    fn exchange<M: Model>(
        &mut self,
        state: &mut State,
        model: &mut M,
        exchange: Exchange<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let Exchange { workers, rows, is_whole_epoch, seen } = exchange;
        let work = &mut self.work;
        workers.all_reduce(&mut work.sums.0)?;
        seen.rows += rows;
        seen.weight += work.sums.weight();
        work.pending = rows as usize;
        work.mean_weight = seen.mean_weight();
        // Other workers' rows may have read any parameter.
        work.timeline.everything = true;
        let total = work.sums.value(0) / work.mean_weight;
        let n_penalized = model.n_penalized();
        self.descent(state, loss).finish_batch(
            params_mut_of(model),
            n_penalized,
            is_whole_epoch,
        )?;
        Ok(total)
    }
}
