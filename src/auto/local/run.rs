//! One fit in progress. It keeps the best parameters so far in the model.

use super::landscape::Landscape;
use super::solver::LocalSolver;
use crate::auto::solver::Accuracy;
use crate::data::{ColumnMoments, Mapped, Source};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::{ErasedModel, Layout, LinearForm};
use crate::objective::{Criterion, Limit, Terms};
use crate::optimizer::fitting::BorrowingRun;
use crate::optimizer::{Epoch, Report};
use crate::portable::*;
use crate::stop::StopReason;

/// A column is centred if its mean is this many times its standard deviation. That takes a copy of the
/// features, which a smaller mean does not repay.
const FAR_FROM_ZERO: f64 = 8.0;

pub struct LocalRun<'a, T: Real> {
    solver: LocalSolver<'a, T>,
    centres: Option<Centres>,
}

/// What is taken off each column of a linear model. Years and time stamps would otherwise act almost as
/// the intercept does, and leave the curvature few digits.
#[derive(Clone)]
struct Centres {
    layout: Layout,
    by_column: Vec<f64>,
}

impl Centres {
    /// It gives `None` if there is nothing to centre, or no free intercept to make up for it.
    fn find<T: Real>(
        model: &dyn ErasedModel<T>,
        data: &dyn Source<T>,
        terms: Terms,
    ) -> Result<Option<Self>> {
        let Some(LinearForm { layout, is_plain: true, .. }) = model.form() else { return Ok(None) };
        let is_free = |at: usize| Limit { factor: 1.0, ..terms.limit(at) } == Limit::NONE;
        if !(0..layout.outputs).all(|output| layout.intercept_of(output).is_some_and(is_free)) {
            return Ok(None);
        }
        let ColumnMoments { means, variances, is_always_stored } = ColumnMoments::measure(data)?;
        let centre = |j: usize| {
            let is_far =
                is_always_stored[j] && means[j].abs() > FAR_FROM_ZERO * variances[j].sqrt();
            if is_far { T::narrow(means[j]).widen() } else { 0.0 }
        };
        let by_column = Vec::from_iter((0..means.len()).map(centre));
        Ok(by_column.iter().any(|&centre| centre != 0.0).then_some(Self { layout, by_column }))
    }

    /// With a `sign` of 1, makes the intercepts suit centred columns. With −1, undoes that.
    fn shift(&self, params: &mut [f64], sign: f64) {
        for output in 0..self.layout.outputs {
            let shift = kernel::dot(&params[self.layout.weights_of(output)], &self.by_column);
            params[self.layout.n_weights() + output] += sign * shift;
        }
    }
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
        let mut start = Vec::from_iter(
            given.iter().enumerate().map(|(at, param)| terms.limit(at).clamp(param.widen())),
        );
        let centres = Centres::find(model, data, terms)?;
        let mut rows = Mapped::of(data);
        if let Some(centres) = centres.clone() {
            centres.shift(&mut start, 1.0);
            rows = rows.map(data.n_features(), move |mut chunk| {
                chunk.features.check_width(centres.by_column.len())?;
                chunk.features.map_values(|j, x| x - T::narrow(centres.by_column[j]));
                Ok(chunk)
            })?;
        }
        let solver = LocalSolver::new(Landscape::new(model, rows, terms)?, model, start, accuracy);
        model.values_mut().copy_from_slice(&given);
        Ok(Self { solver: solver?, centres })
    }
}

impl<T: Real> BorrowingRun<T> for LocalRun<'_, T> {
    fn next_epoch(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Epoch> {
        let stop = self.solver.advance(model);
        let mut best = self.solver.best().params.clone();
        self.centres.iter().for_each(|centres| centres.shift(&mut best, -1.0));
        model.values_mut().iter_mut().zip(best).for_each(|(held, param)| *held = T::narrow(param));

        let blames_weights =
            |form: LinearForm| self.solver.blamed.iter().any(|&at| at < form.layout.n_weights());
        let Terms { criterion, penalty, .. } = self.solver.landscape.terms;
        let may_lack_class = matches!(criterion, Criterion::Softmax(_))
            && !penalty.is_zero()
            && self.solver.best().value > f64::EPSILON;
        let stop = match stop? {
            Some(StopReason::Unbounded) if model.form().is_some_and(blames_weights) => {
                Some(StopReason::Separable)
            }
            // A penalty lets a softmax lack a class, whose intercept then falls until it no longer matters.
            Some(StopReason::Unbounded) if model.form().is_some() && may_lack_class => {
                self.solver.blamed.clear();
                Some(StopReason::LocalMinimum)
            }
            other => other,
        };
        let epoch = Epoch::new(self.solver.best().value, stop.is_none().into());
        Ok(Epoch { passes: self.solver.landscape.take_passes(), stop, ..epoch })
    }

    fn complete(&mut self, model: &dyn ErasedModel<T>, report: &mut Report) -> Result<()> {
        report.blamed_params = core::mem::take(&mut self.solver.blamed);
        if let Some(form) = model.form().filter(|_| report.stop == StopReason::Separable) {
            let weights = report.blamed_params.iter().filter(|&&at| at < form.layout.n_weights());
            report.unbounded_columns = weights.map(|at| at % form.layout.width).collect();
            report.unbounded_columns.sort_unstable();
            report.unbounded_columns.dedup();
        }
        Ok(())
    }
}
