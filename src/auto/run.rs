//! One fit in progress. It keeps the best weights so far in the model.

use super::problem::RowSet;
use super::reduce::Reduced;
use super::solver::{Accuracy, Ending, Solver};
use crate::data::Mapped;
use crate::error::Result;
use crate::kernel::{Real, precompiled};
use crate::model::Layout;
use crate::objective::Terms;
use crate::objective::penalty::Penalty;
use crate::optimizer::fitting::BorrowingRun;
use crate::optimizer::{Epoch, Report};
use crate::portable::*;
use crate::stop::StopReason;

type AnyRun<'a, T> = Box<dyn BorrowingRun<T> + 'a>;

/// Prepares the `rows` for a fit that starts from a linear model's layout and parameters.
pub fn start<'a, T: Real>(
    rows: Mapped<'a, T>,
    model: (Layout, &[T]),
    terms: Terms<'a>,
    accuracy: Accuracy,
    seed: u64,
) -> Result<AnyRun<'a, T>> {
    fn boxed<'a, T: Real>(
        rows: Mapped<'a, T>,
        (layout, params): (Layout, &[T]),
        terms: Terms<'a>,
        accuracy: Accuracy,
        seed: u64,
    ) -> Result<AnyRun<'a, T>> {
        let reduced = Reduced::new(rows, layout, terms)?;
        Ok(Box::new(AutoRun::new(reduced, terms.penalty, params, accuracy, seed)?))
    }
    let boxed = precompiled!(
        boxed,
        for<'b> fn(
            Mapped<'b, T>,
            (Layout, &[T]),
            Terms<'b>,
            Accuracy,
            u64,
        ) -> Result<AnyRun<'b, T>>
    );
    boxed(rows, model, terms, accuracy, seed)
}

struct AutoRun<'a, T: Real> {
    reduced: Reduced<'a, T>,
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
        reduced: Reduced<'a, T>,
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
    fn next_epoch(&mut self, params: &mut [T]) -> Result<Epoch> {
        self.ending = self.solver.advance()?;
        let point = self.solver.point();
        // Under smoothing, a step can raise the true objective.
        let is_better = point.objective() <= self.best_objective + self.solver.noise()
            || self.best_objective.is_nan();
        if is_better && point.params.iter().all(|&param| T::narrow(param).is_finite()) {
            self.best_objective = point.objective();
            self.best_params.clone_from(&point.params);
        }
        self.reduced.scatter(&self.best_params, self.is_penalized, params);

        let stop = self.ending.as_ref().map(|ending| ending.stop);
        let epoch = Epoch::new(self.best_objective, stop.is_none().into());
        Ok(Epoch { passes: self.data.take_passes(), stop, ..epoch })
    }

    fn complete(&mut self, report: &mut Report) -> Result<()> {
        // Polishing comes after the proof, so a limit that cuts it short takes nothing away.
        if report.stop == StopReason::EpochLimit && self.solver.is_polishing() {
            report.stop = self.ending.insert(self.solver.give_up()?).stop;
        }
        if let Some(ending) = &self.ending {
            report.gap = ending.gap;
            report.unbounded_columns =
                ending.columns.iter().map(|&kept| self.reduced.column(kept)).collect();
        }
        Ok(())
    }
}
