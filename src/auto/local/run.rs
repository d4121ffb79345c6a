//! One fit in progress. It keeps the best parameters so far in the model.

use super::landscape::Landscape;
use super::prepared::PreparedModel;
use super::solver::LocalSolver;
use crate::auto::solver::Accuracy;
use crate::data::{Mapped, Source};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{ErasedModel, LinearForm};
use crate::objective::{Criterion, Terms};
use crate::optimizer::fitting::BorrowingRun;
use crate::optimizer::{Epoch, Report};
use crate::portable::*;
use crate::stop::StopReason;

pub struct LocalRun<'a, T: Real> {
    solver: LocalSolver<'a, T>,
    prepared: Option<PreparedModel<T>>,
    /// A penalty lets a softmax lack a class, whose intercept then falls until it no longer matters.
    may_lack_class: bool,
}

impl<'a, T: Real> LocalRun<'a, T> {
    /// Starts from the model's parameters, once they are within their bounds.
    pub fn new(
        model: &mut dyn ErasedModel<T>,
        data: &'a dyn Source<T>,
        terms: Terms<'a>,
        accuracy: Accuracy,
    ) -> Result<Self> {
        let given = model.values().to_vec();
        let (mut prepared, rows) = match model.form().filter(|form| form.is_plain) {
            Some(form) => PreparedModel::new(form, &given, data, terms)
                .map(|(own, rows)| (Some(own), rows))?,
            None => (None, Mapped::of(data)),
        };
        let places =
            prepared.as_ref().map_or_else(|| (0..given.len()).collect(), |own| own.places.clone());
        let mut start =
            Vec::from_iter(places.iter().map(|&at| terms.limit(at).clamp(given[at].widen())));
        prepared.iter().for_each(|own| own.shift_intercepts(&mut start, 1.0));
        let may_lack_class = matches!(terms.criterion, Criterion::Softmax(_))
            && !terms.penalty.is_zero()
            && model.form().is_some();

        let working = working_model(&mut prepared, model);
        let solver = LocalSolver::new(
            Landscape::new(working, rows, terms, &places)?,
            working,
            start,
            accuracy,
        );
        model.values_mut().copy_from_slice(&given);
        Ok(Self { solver: solver?, prepared, may_lack_class })
    }

    /// Where the user's model keeps one of the solver's parameters.
    fn place(&self, at: usize) -> usize {
        self.prepared.as_ref().map_or(at, |own| own.places[at])
    }
}

fn working_model<'m, T: Real>(
    prepared: &'m mut Option<PreparedModel<T>>,
    users: &'m mut dyn ErasedModel<T>,
) -> &'m mut dyn ErasedModel<T> {
    match prepared {
        Some(own) => &mut own.model,
        None => users,
    }
}

impl<T: Real> BorrowingRun<T> for LocalRun<'_, T> {
    fn next_epoch(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Epoch> {
        let stop = self.solver.advance(working_model(&mut self.prepared, model));
        let (mut best, value) = (self.solver.best().params.clone(), self.solver.best().value);
        self.prepared.iter().for_each(|own| own.shift_intercepts(&mut best, -1.0));
        let held = model.values_mut();
        best.into_iter()
            .enumerate()
            .for_each(|(at, param)| held[self.place(at)] = T::narrow(param));

        let blames_weights = |form: LinearForm| {
            self.solver.blamed.iter().any(|&at| self.place(at) < form.layout.n_weights())
        };
        let stop = match stop? {
            Some(StopReason::Unbounded) if model.form().is_some_and(blames_weights) => {
                Some(StopReason::Separable)
            }
            Some(StopReason::Unbounded) if self.may_lack_class && value > f64::EPSILON.sqrt() => {
                self.solver.blamed.clear();
                Some(StopReason::LocalMinimum)
            }
            other => other,
        };
        Ok(Epoch {
            passes: self.solver.landscape.take_passes(),
            stop,
            ..Epoch::new(value, stop.is_none().into())
        })
    }

    fn complete(&mut self, model: &dyn ErasedModel<T>, report: &mut Report) -> Result<()> {
        report.blamed_params = self.solver.blamed.iter().map(|&at| self.place(at)).collect();
        if let Some(form) = model.form().filter(|_| report.stop == StopReason::Separable) {
            let weights = report.blamed_params.iter().filter(|&&at| at < form.layout.n_weights());
            report.unbounded_columns = weights.map(|at| at % form.layout.width).collect();
            report.unbounded_columns.sort_unstable();
            report.unbounded_columns.dedup();
        }
        Ok(())
    }
}
