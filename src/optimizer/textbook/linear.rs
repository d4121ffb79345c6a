//! Choosing the fastest path for a linear model.

use super::super::driver::Examples;
use super::dense::exchange;
use super::descent::Descent;
use super::loops::SparseModel;
use super::pairs::Companion;
use super::sparse;
use super::work::{LANES, ParamGroup, Work};
use crate::error::Result;
use crate::kernel::{Real, precompiled};
use crate::loss::Loss;
use crate::model::LinearView;
use crate::objective::Criterion;

/// The fewest rows that repay copying the parameters into groups.
const LEAST_GROUPED_ROWS: usize = 16;

/// Returns the sum of the rows' weighted losses.
pub fn learn<T: Real>(
    descent: &mut Descent<T>,
    model: &mut LinearView<T>,
    examples: Examples<T>,
) -> Result<f64> {
    precompiled!(choose, fn(&mut Descent<T>, &mut LinearView<T>, Examples<T>) -> Result<f64>)(
        descent, model, examples,
    )
}

fn choose<T: Real>(
    descent: &mut Descent<T>,
    model: &mut LinearView<T>,
    examples: Examples<T>,
) -> Result<f64> {
    let (Criterion::Scalar(loss), true) = (descent.terms.criterion, descent.steps_row_by_row())
    else {
        return descent.learn_batches(model, examples);
    };
    let is_sparse = examples.batch.matrix.is_sparse();
    if let Some(companion) = descent.companion().filter(|_| is_sparse) {
        return descent.learn_sparse(model, examples, loss, companion);
    }
    descent.work.scaled.unload(descent.state, &mut model.params[..model.layout.width]);
    if is_sparse {
        descent.learn_batches(model, examples)
    } else if descent.is_plain_sgd() {
        descent
            .learn_runs(examples, |run, _, work| run.descend_linear(model, loss, &mut work.table))
    } else if examples.len() >= LEAST_GROUPED_ROWS {
        descent.learn_in_groups(model, examples, loss)
    } else {
        descent.learn_batches(model, examples)
    }
}

impl<T: Real> Descent<'_, T> {
    /// The one number that each weight needs beside it, if one is enough. Only an epoch repays
    /// copying the weights into pairs.
    fn companion(&self) -> Option<Companion> {
        let (rule, penalty) = (self.facts, self.terms.penalty);
        let has_one_slot = rule.n_slots == 1 && rule.ignores_zeros;
        match (rule.is_plain, penalty.l1 > 0.0, self.recipe.average_from.is_some()) {
            (true, false, false) => Some(Companion::Nothing),
            _ if !self.work.is_epoch => None,
            (true, true, false) => Some(Companion::FreeWeight),
            (true, false, true) => Some(Companion::WeightedChanges),
            (false, false, false) if has_one_slot && penalty.is_zero() => Some(Companion::Slot),
            _ => None,
        }
    }

    fn learn_sparse(
        &mut self,
        model: &mut LinearView<T>,
        mut examples: Examples<T>,
        loss: &dyn Loss,
        companion: Companion,
    ) -> Result<f64> {
        let (width, rule) = (model.layout.width, self.rule);
        let mut total = 0.0;
        while examples.len() > 0 {
            if self.work.scaled.companion.is_none() {
                self.settle(model.params, width);
                self.work.scaled.load(companion, self.state, &model.params[..width]);
            }
            self.fill_rates(examples.len())?;
            let count = self.steps_within_backlog();
            if count == 0 {
                self.settle(model.params, width);
                let seen = examples.seen;
                let row = Examples { batch: examples.take_batch(1), seen, ..examples };
                total += self.learn_batches(model, row)?;
                continue;
            }
            total += self.take_run(&mut examples, count, |run, state, Work { scaled, .. }| {
                let (weights, intercept) = model.params.split_at_mut(width);
                let backlog = &mut scaled.backlog;
                if companion == Companion::Nothing {
                    let model = &mut SparseModel { cells: weights, intercept, backlog, state };
                    return sparse::descend_plainly(run, loss, model);
                }
                let mut model = SparseModel { cells: &mut scaled.pairs, intercept, backlog, state };
                match companion {
                    Companion::FreeWeight => sparse::descend_with_l1(run, loss, &mut model),
                    Companion::WeightedChanges => {
                        sparse::descend_with_average(run, loss, &mut model)
                    }
                    _ => rule.descend_sparse(run, loss, model),
                }
            });
        }
        Ok(total)
    }

    /// How many of the rates that have been filled in keep the backlog precise.
    fn steps_within_backlog(&self) -> usize {
        let (rates, penalty) = (&self.work.run.rates, self.terms.penalty);
        if penalty.l2 == 0.0 {
            return rates.len();
        }
        let mut backlog = self.work.scaled.backlog;
        let fits = |&(&rate, step): &(&f64, u64)| {
            backlog
                .after(rate, penalty, self.recipe.averages(step))
                .map(|next| backlog = next)
                .is_some()
        };
        rates.iter().zip(self.state.steps..).take_while(fits).count()
    }

    fn learn_in_groups(
        &mut self,
        model: &mut LinearView<T>,
        examples: Examples<T>,
        loss: &dyn Loss,
    ) -> Result<f64> {
        let (layout, rule, n_slots) = (model.layout, self.rule, self.facts.n_slots);
        self.settle(model.params, layout.width);
        self.work.groups.clear();
        self.work.groups.resize(layout.width / LANES + 1, ParamGroup::default());
        exchange(&mut self.work.groups, self.state, model.params, n_slots);
        let total = self.learn_runs(examples, |run, _, work| {
            rule.descend_dense(run, loss, &mut work.groups, layout.intercept)
        });
        exchange(&mut self.work.groups, self.state, model.params, n_slots);
        total
    }
}
