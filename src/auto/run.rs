//! One fit in progress. It keeps the best weights so far in the model.

use alloc::rc::Rc;

use super::choice::may_have_proof;
use super::local::LocalRun;
use super::problem::RowSet;
use super::reduce::Reduced;
use super::solver::{Accuracy, Ending, Solver};
use crate::basis::expanded_on_loan;
use crate::data::Source;
use crate::error::Result;
use crate::kernel::{Loan, Real, precompiled};
use crate::model::ErasedModel;
use crate::objective::Terms;
use crate::objective::penalty::Penalty;
use crate::optimizer::fitting::BorrowingRun;
use crate::optimizer::{Epoch, Report};
use crate::portable::*;
use crate::stop::StopReason;

pub type AnyRun<'a, T> = Box<dyn BorrowingRun<T> + 'a>;

/// Prepares a fit that starts from the model's parameters.
pub fn start<'a, T: Real>(
    model: &mut dyn ErasedModel<T>,
    data: &'a dyn Source<T>,
    terms: Terms<'a>,
    settings: (Accuracy, u64),
) -> Result<AnyRun<'a, T>> {
    precompiled!(
        choose_run,
        for<'b> fn(
            &mut dyn ErasedModel<T>,
            &'b dyn Source<T>,
            Terms<'b>,
            (Accuracy, u64),
        ) -> Result<AnyRun<'b, T>>
    )(model, data, terms, settings)
}

fn choose_run<'a, T: Real>(
    model: &mut dyn ErasedModel<T>,
    data: &'a dyn Source<T>,
    terms: Terms<'a>,
    (accuracy, seed): (Accuracy, u64),
) -> Result<AnyRun<'a, T>> {
    if let Some(form) = model.form().filter(|_| may_have_proof(terms)) {
        let loan = Rc::new(Loan::default());
        let rows = expanded_on_loan(data, form.basis, loan.clone())?;
        let proving = with_basis(&loan, model, || {
            let reduced = Reduced::new(rows, form.layout, terms)?;
            let is_convex = reduced.survey.loss_shape.is_convex;
            let run = || {
                AutoRun::new((reduced, loan.clone()), terms.penalty, model.values(), accuracy, seed)
            };
            is_convex.then(run).transpose()
        })?;
        if let Some(run) = proving {
            return Ok(Box::new(run));
        }
    }
    Ok(Box::new(LocalRun::new(model, data, terms, accuracy)?))
}

/// Runs `work` with the basis of a linear `model` on `loan`.
fn with_basis<T: Real, R>(loan: &Loan, model: &dyn ErasedModel<T>, work: impl FnOnce() -> R) -> R {
    let form = model.form();
    loan.lend(&|x, phi| form.iter().for_each(|form| form.basis.expand(x, phi)), work)
}

/// The fit of a linear model under a convex loss.
struct AutoRun<'a, T: Real> {
    reduced: Reduced<'a, T>,
    basis: Rc<Loan>,
    data: RowSet<'a, T>,
    solver: Solver<'a, T>,
    is_penalized: bool,
    /// The best parameters so far, in the solver's order, and their objective.
    best_params: Vec<f64>,
    best_objective: f64,
    ending: Option<Ending>,
}

impl<'a, T: Real> AutoRun<'a, T> {
    /// Starts from a model's `params`.
    fn new(
        (reduced, basis): (Reduced<'a, T>, Rc<Loan>),
        penalty: Penalty,
        params: &[T],
        accuracy: Accuracy,
        seed: u64,
    ) -> Result<Self> {
        let start = reduced.gather(params);
        let problem = reduced.problem(penalty);
        let data = reduced.all_rows();
        // A trained model is never made worse, even though dual ascent does not start from it.
        let mut best_objective = f64::INFINITY;
        if start.iter().any(|&param| param != 0.0) {
            best_objective = problem.evaluate(&data, start.clone())?.objective();
        }
        let survey = reduced.survey.clone();
        let solver = Solver::new(data.clone(), problem, survey, start.clone(), accuracy, seed)?;
        Ok(Self {
            reduced,
            basis,
            data,
            solver,
            is_penalized: !penalty.is_zero(),
            best_params: start,
            best_objective,
            ending: None,
        })
    }
}

impl<T: Real> BorrowingRun<T> for AutoRun<'_, T> {
    fn next_epoch(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Epoch> {
        self.ending = with_basis(&self.basis, model, || self.solver.advance())?;
        let point = self.solver.point();
        // Under smoothing, a step can raise the true objective.
        let is_better = point.objective() <= self.best_objective + self.solver.noise()
            || self.best_objective.is_nan();
        if is_better && point.params.iter().all(|&param| T::narrow(param).is_finite()) {
            self.best_objective = point.objective();
            self.best_params.clone_from(&point.params);
        }
        self.reduced.scatter(&self.best_params, self.is_penalized, model.values_mut());

        let stop = self.ending.as_ref().map(|ending| ending.stop);
        let epoch = Epoch::new(self.best_objective, stop.is_none().into());
        Ok(Epoch { passes: self.data.take_passes(), stop, ..epoch })
    }

    fn complete(&mut self, model: &dyn ErasedModel<T>, report: &mut Report) -> Result<()> {
        // A limit that only cuts polishing short takes nothing away.
        if report.stop == StopReason::EpochLimit && self.solver.is_polishing() {
            let ending = with_basis(&self.basis, model, || self.solver.give_up())?;
            report.stop = self.ending.insert(ending).stop;
        }
        if let Some(ending) = &self.ending {
            report.gap = ending.gap;
            report.unbounded_columns =
                ending.columns.iter().map(|&kept| self.reduced.column(kept)).collect();
        }
        Ok(())
    }
}
