//! Minibatch descent under any rule, on any model: sum a batch's gradient, and make its update.

use super::super::driver::Examples;
use super::loops::{Rates, RuleLoops, StepRun};
use super::plain::PlainDescent;
use super::state::{State, Step};
use super::work::{RunNumbers, Work};
use crate::data::Row;
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::model::{Model, n_active, params_mut_of};
use crate::objective::penalty::Penalty;
use crate::objective::{Limits, Terms};

/// Step sizes are prepared for this many rows at a time, which stay in the first-level cache.
const RUN_ROWS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    GradientDescent,
    Sgd,
    MiniBatch(usize),
}

impl Batching {
    #[inline]
    pub fn batch_size(self) -> usize {
        match self {
            Self::GradientDescent => usize::MAX,
            Self::Sgd => 1,
            Self::MiniBatch(size) => size,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::GradientDescent => "GradientDescent",
            Self::Sgd => "Sgd",
            Self::MiniBatch(_) => "MiniBatch",
        }
    }
}

/// An optimizer's settings, apart from its schedule and its rule.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub method: Batching,
    /// The first update that counts towards the average, if there is one.
    pub average_from: Option<u64>,
    /// The greatest norm that a batch's gradient may have.
    pub clipping: Option<f64>,
}

impl Recipe {
    /// Whether the update that follows `step` earlier ones counts towards the average.
    #[inline]
    pub fn averages(&self, step: u64) -> bool {
        self.average_from.is_some_and(|first| step >= first)
    }

    /// Whether these settings make plain SGD, given the plain rule.
    #[inline(always)]
    pub fn is_plain(&self, terms: Terms) -> bool {
        let has_extras = self.average_from.is_some() || self.clipping.is_some();
        self.method.batch_size() == 1
            && !has_extras
            && terms.penalty.l1 == 0.0
            && terms.limits.is_none()
    }
}

/// What a rule says about itself.
#[derive(Clone, Copy)]
pub struct RuleFacts {
    pub n_slots: usize,
    pub ignores_zeros: bool,
    pub is_adaptive: bool,
    pub is_plain: bool,
}

/// A textbook optimizer during a call, without the types of its schedule and its rule.
pub struct Descent<'a, T> {
    pub recipe: Recipe,
    pub schedule: &'a dyn Rates,
    pub rule: &'a dyn RuleLoops<T>,
    pub facts: RuleFacts,
    pub terms: Terms<'a>,
    pub state: &'a mut State,
    pub work: &'a mut Work,
}

impl<T: Real> Descent<'_, T> {
    /// Whether each row's own gradient goes straight to the rule.
    pub fn steps_row_by_row(&self) -> bool {
        self.recipe.method.batch_size() == 1
            && self.recipe.clipping.is_none()
            && self.terms.limits.is_none()
            && !self.work.is_shared
    }

    pub fn is_plain_sgd(&self) -> bool {
        self.facts.is_plain && self.recipe.is_plain(self.terms) && !self.work.is_shared
    }

    /// Learns on a model that is not linear. Returns the sum of the rows' weighted losses.
    pub fn learn<M: Model<Scalar = T>>(
        &mut self,
        model: &mut M,
        examples: Examples<T>,
    ) -> Result<f64> {
        if !self.is_plain_sgd() || self.can_be_lazy(model, examples.batch.row(0)) {
            return self.learn_batches(model, examples);
        }
        let (criterion, n_penalized) = (self.terms.criterion, model.n_penalized());
        self.settle(params_mut_of(model), n_penalized);
        self.work.outputs.resize(model.n_outputs(), 0.0);
        self.learn_runs(examples, |run, _, Work { outputs, sums, .. }| {
            model.descend(run, criterion, outputs, sums.split().0)
        })
    }

    /// Sums the gradient of each batch, and makes its update.
    pub fn learn_batches<M: Model<Scalar = T>>(
        &mut self,
        model: &mut M,
        mut examples: Examples<T>,
    ) -> Result<f64> {
        let criterion = self.terms.criterion;
        if self.work.is_shared {
            self.work.add_rows(model, examples.batch, criterion);
            return Ok(0.0);
        }
        let size = self.recipe.method.batch_size();
        let n_penalized = model.n_penalized();
        let mut total = 0.0;
        let is_lazy = self.can_be_lazy(model, examples.batch.row(0));
        if !is_lazy {
            self.work.timeline.activate_all(self.state, params_mut_of(model), n_penalized);
        }
        while examples.len() > 0 {
            // A full batch waits for one more row, to tell whether it is the whole epoch.
            if self.work.pending == size {
                self.finish_batch(params_mut_of(model), n_penalized, false)?;
                self.work.timeline.everything = !is_lazy;
            }
            examples.batch.prefetch(0, &[(); 0]);
            let rows = examples.take_batch(size - self.work.pending);
            if is_lazy {
                (0..rows.len())
                    .for_each(|i| self.work.timeline.activate(self.state, model, rows.row(i)));
            }
            let work = &mut *self.work;
            work.add_rows(model, rows, criterion);
            work.pending += rows.len();
            work.mean_weight = examples.seen.mean_weight();
            total += core::mem::take(&mut work.sums.split().1[0]) / work.mean_weight;
            if size == 1 {
                self.finish_batch(params_mut_of(model), n_penalized, false)?;
                self.work.timeline.everything = !is_lazy;
            }
        }
        Ok(total)
    }

    /// Whether idle parameters can catch up later, and a batch of rows like `x` leaves any idle.
    fn can_be_lazy<M: Model<Scalar = T>>(&self, model: &M, x: Row<T>) -> bool {
        let penalty = self.terms.penalty;
        let summable =
            self.facts.is_plain && (penalty.l1 == 0.0 || self.recipe.average_from.is_none());
        let few = n_active(model, x).saturating_mul(self.recipe.method.batch_size())
            < model.params().len();
        few && (summable || (penalty.is_zero() && self.facts.ignores_zeros))
    }

    /// Makes the update of the rows that have been summed.
    pub fn finish_batch(
        &mut self,
        params: &mut [T],
        n_penalized: usize,
        full_batch: bool,
    ) -> Result<()> {
        let rate = self.schedule.at(self.state.steps);
        let averaged = self.recipe.averages(self.state.steps);
        let penalty = self.terms.penalty;
        let Work { sums, pending, mean_weight, timeline, .. } = &mut *self.work;
        let mut to_mean = 1.0 / (*mean_weight * core::mem::take(pending) as f64);
        let (gradient, totals) = sums.split();
        totals.fill(0.0);
        let limits = self.terms.limits;
        let exceptions = limits.filter(|_| !penalty.is_zero()).map_or(&[][..], Limits::exceptions);
        let factor =
            exceptions.iter().fold(1.0, |most: f64, &at| most.max(self.terms.limit(at).factor));
        check_rates(&[rate], self.facts.is_adaptive, penalty.times(factor))
            .inspect_err(|_| gradient.fill(0.0))?;
        if let Some(max_norm) = self.recipe.clipping {
            to_mean = to_mean.min(max_norm / timeline.norm(gradient));
        }
        timeline.keep_active(self.state, params, n_penalized, exceptions);
        let step = Step { rate, to_mean, penalty, limits, n_penalized, full_batch, averaged };
        timeline.update(self.state, step, params, |state, places, params| {
            self.rule.apply(state, step, places, params, gradient)
        });
        Ok(())
    }

    /// Does all work that was put off.
    pub fn settle(&mut self, params: &mut [T], n_penalized: usize) {
        self.work.scaled.unload(self.state, &mut params[..n_penalized]);
        self.work.timeline.settle(self.state, params, n_penalized);
    }

    /// Has `descend` make one step for each row, a run at a time. Returns the sum of its results.
    pub fn learn_runs(
        &mut self,
        mut examples: Examples<T>,
        mut descend: impl FnMut(&StepRun<T>, &mut State, &mut Work) -> f64,
    ) -> Result<f64> {
        let mut total = 0.0;
        while examples.len() > 0 {
            self.fill_rates(examples.len())?;
            total += self.take_run(&mut examples, self.work.run.rates.len(), &mut descend);
        }
        Ok(total)
    }

    /// Finds the rates of the next run, which has at most `rows` steps.
    pub fn fill_rates(&mut self, rows: usize) -> Result<()> {
        let rates = &mut self.work.run.rates;
        rates.resize(rows.min(RUN_ROWS), 0.0);
        self.schedule.fill(self.state.steps, rates);
        check_rates(rates, self.facts.is_adaptive, self.terms.penalty)
    }

    /// Has `descend` make the steps of the next `count` rows, whose rates have been filled in.
    pub fn take_run(
        &mut self,
        examples: &mut Examples<T>,
        count: usize,
        descend: impl FnOnce(&StepRun<T>, &mut State, &mut Work) -> f64,
    ) -> f64 {
        let mut seen = examples.seen;
        let rows = examples.take_batch(count);
        let RunNumbers { rates, mut weights } = core::mem::take(&mut self.work.run);
        weights.clear();
        if rows.weights.is_some() || seen.mean_weight() != 1.0 {
            weights.extend((0..count).map(|i| {
                seen.weight += rows.weight(i);
                seen.rows += 1;
                rows.weight(i) / seen.mean_weight()
            }));
        }
        let first_step = self.state.steps;
        let average_from = self.recipe.average_from.unwrap_or(u64::MAX);
        let penalty = self.terms.penalty;
        let run = StepRun {
            rows,
            rates: &rates[..count],
            weights: &weights,
            first_step,
            average_from,
            penalty,
        };
        let total = descend(&run, self.state, self.work);
        self.work.run = RunNumbers { rates, weights };
        self.state.steps += count as u64;
        self.state.averaged += self.state.steps.saturating_sub(first_step.max(average_from));
        total
    }
}

/// Past `η·l2 = 1`, the penalty would flip weights instead of shrinking them.
#[inline(always)]
pub fn check_rates(rates: &[f64], is_adaptive: bool, penalty: Penalty) -> Result<()> {
    let l2 = if is_adaptive { 0.0 } else { penalty.l2 };
    if rates.iter().fold(true, |valid, &rate| valid & (rate >= 0.0) & (rate * l2 <= 1.0)) {
        return Ok(());
    }
    rates.iter().try_for_each(|&rate| {
        error::non_negative("the step size", rate)?;
        error::setting("the step size times l2", rate * l2, rate * l2 <= 1.0, "at most 1")
    })
}
