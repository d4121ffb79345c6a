//! The update as the textbook writes it: a batch's mean gradient, then the rule.

use super::super::rule::Update;
use super::super::state::Method;
use super::Learner;
use crate::data::{Batch, Source};
use crate::error::{Error, Result};
use crate::kernel;
use crate::model::{Model, Sums, accumulate, with_scorer};
use crate::penalty::Penalty;

impl Learner<'_> {
    pub(super) fn learn_general<M: Model>(
        &mut self,
        model: &mut M,
        mut batch: Batch<M::Scalar>,
    ) -> Result<()> {
        self.size_sums(model);
        let size = self.settings.method.batch_size();
        while batch.len() > 0 {
            let taken = batch.len().min(size - self.pending);
            let (rows, work) = (batch.slice(0..taken), &mut *self.work);
            with_scorer(model, true, |scorer| {
                accumulate(scorer, &self.terms.criterion, rows, &mut work.sums, &mut work.scratch);
            });
            self.pending += taken;
            if self.pending == size {
                self.update(model, self.to_mean(size))?;
            }
            batch = batch.slice(taken..batch.len());
        }
        Ok(())
    }

    pub(super) fn finish_general<M: Model>(
        &mut self,
        model: &mut M,
        workers: Option<&dyn Source<M::Scalar>>,
    ) -> Result<()> {
        self.size_sums(model);
        if let (Method::GradientDescent, Some(workers)) = (self.settings.method, workers) {
            workers.all_reduce(&mut self.work.sums.0)?;
            let weight = Some(self.work.sums.weight()).filter(|&weight| weight > 0.0);
            self.update(model, 1.0 / weight.ok_or(Error::Empty)?)?;
        } else if self.pending > 0 {
            self.update(model, self.to_mean(self.pending))?;
        }
        Ok(())
    }

    fn size_sums(&mut self, model: &impl Model) {
        if self.work.sums.0.is_empty() || self.work.sums.n_params() != model.params().len() {
            self.work.sums = Sums::new(model.params().len());
        }
    }

    fn update(&mut self, model: &mut impl Model, to_mean: f64) -> Result<()> {
        let (rate, step) = (self.rate()?, self.state.counts.steps);
        let (n_penalized, params) = (model.n_penalized(), model.params_mut());
        let (gradient, totals) = self.work.sums.split();
        let runs =
            [(0..n_penalized, self.terms.penalty), (n_penalized..params.len(), Penalty::default())];
        for (run, penalty) in runs {
            let update = Update {
                params: &mut params[run.clone()],
                gradient: &mut gradient[run.clone()],
                first: self.state.first.get_mut(run.clone()).unwrap_or_default(),
                second: self.state.second.get_mut(run).unwrap_or_default(),
                to_mean,
                penalty,
            };
            self.settings.rule.apply(update, rate, step);
        }
        if self.settings.averages(step) {
            kernel::add_scaled(&mut self.state.iterate_sum, 1.0, params);
            self.state.counts.averaged += 1;
        }
        self.loss += totals[0];
        totals.fill(0.0);
        self.state.counts.steps += 1;
        self.pending = 0;
        Ok(())
    }
}
