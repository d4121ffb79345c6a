//! The optimizer without settings: quasi-Newton steps on sampled curvature, ended by a duality gap.
//!
//! `solver` is the loop. It asks `direction` where to go, `line_search` how far, `plan` how much
//! curvature is worth measuring, and `certificate` and `endings` whether it may stop.

mod centering;
mod certificate;
mod direction;
mod endings;
mod line_search;
mod metric;
mod plan;
mod population;
mod smoothing;
mod solver;
mod surface;
mod survey;

use std::cell::Cell;

use self::population::Population;
use self::solver::Solver;
use self::surface::Surface;
use self::survey::Survey;
use super::report::{Epoch, Report};
use super::traits::{Optimizer, run_epochs};
use crate::basis::{Basis, Expanded};
use crate::data::Source;
use crate::error::{self, Error, Result};
use crate::kernel::Real;
use crate::model::{LinearModel, Model, check_params, check_setup};
use crate::objective::Objective;
use crate::shuffle::DEFAULT_SEED;

/// Fits a linear model with an intercept to raw data, with no step size, scaling or epoch count.
///
/// The objective of the result is proved to be within a relative 1e-6 of its minimum, or 1e-3 for
/// a loss with kinks. To set the tolerance, use a basis or keep a model that fell short, use
/// [`Auto`].
///
/// ```
/// use talweg::nalgebra::{self, dmatrix, dvector};
/// use talweg::prelude::*;
///
/// let x = dmatrix![0.1_f64, 1.70e9; 0.7, 1.71e9; 0.4, 1.73e9; 0.9, 1.76e9];
/// let y = dvector![5.3, 8.1, 9.2, 13.7];
/// let model = talweg::fit(&Dataset::new(&x, &y)?, SquaredLoss)?;
/// assert!((model.weights()[0] - 3.0).abs() < 1e-6);
/// # Ok::<(), talweg::Error>(())
/// ```
///
/// # Errors
/// [`Error::NotConverged`], with the cause, if the optimum was not reached or does not exist.
/// Otherwise as for [`Optimizer::fit`].
pub fn fit<T: Real>(data: &dyn Source<T>, loss: impl Objective) -> Result<LinearModel<T>> {
    let n_outputs = loss.terms().criterion.n_outputs();
    let mut model = LinearModel::new(data.n_features()).with_outputs(n_outputs);
    let report = Auto::new().fit(&mut model, data, &loss, Auto::MAX_EPOCHS)?;
    if report.converged() { Ok(model) } else { Err(Error::NotConverged(report.stop)) }
}

/// Finds the optimum of a linear model under any convex loss, and proves that it has.
///
/// It estimates the curvature `P` from a random sample of rows, and starts from that sample's own
/// optimum. Each epoch then takes one step `w ← w − t·P⁻¹g` along the full gradient `g`, with
/// L-BFGS corrections and a line search. The sample grows if progress is slow. It stops when a
/// duality gap shows that the objective is within the tolerance of its minimum.
///
/// Whatever the [stop reason](crate::StopReason), the model holds the best weights found.
/// `Auto` keeps no state between calls: it resumes from the model's weights, and a lone call of
/// [`epoch`](Optimizer::epoch) runs a whole fit.
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, _) = talweg::synthetic::classification(20_000, 10, 0)?;
/// let mut model = LinearModel::new(10);
/// let mut auto = Auto::new().with_tolerance(1e-9);
/// let report = auto.fit(&mut model, &data, &LogisticLoss, Auto::MAX_EPOCHS)?;
/// assert_eq!(report.stop, StopReason::Converged);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Auto {
    tolerance: Option<f64>,
    seed: u64,
}

impl Auto {
    /// The epoch limit of [`fit`]. Most fits take under 20; a kink or a faint penalty can take hundreds.
    pub const MAX_EPOCHS: usize = 20_000;

    /// The default tolerance and seed.
    pub fn new() -> Self {
        Self { tolerance: None, seed: DEFAULT_SEED }
    }

    /// Sets how far the objective may end above its minimum, as a fraction of that minimum.
    /// The default is 1e-6, or 1e-3 for a loss with kinks.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets the seed that picks the sample. It changes the result only within the tolerance.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

impl Default for Auto {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real, B: Basis + Clone> Optimizer<LinearModel<T, B>> for Auto {
    fn epoch(
        &mut self,
        model: &mut LinearModel<T, B>,
        data: &dyn Source<T>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        let Report { history, updates, passes, stop } =
            self.fit(model, data, loss, Self::MAX_EPOCHS)?;
        Ok(Epoch { loss: history[history.len() - 1], updates, passes, stop: Some(stop) })
    }

    fn fit_while(
        &mut self,
        model: &mut LinearModel<T, B>,
        data: &dyn Source<T>,
        loss: &dyn Objective,
        max_epochs: usize,
        proceed: &mut dyn FnMut(&LinearModel<T, B>, &Epoch) -> bool,
    ) -> Result<Report> {
        let (terms, layout, basis) = (loss.terms(), model.layout(), model.basis().clone());
        check_setup(model, terms)?;
        check_params(model.params())?;
        self.tolerance.map_or(Ok(()), |tolerance| error::fraction("the tolerance", tolerance))?;

        let start: Vec<f64> = model.params().iter().map(|param| param.widen()).collect();
        let surface = Surface { layout, terms, smoothing: 0.0 };
        let survey = Survey::take(data, basis.n_features(), surface, &start, self.tolerance)?;
        let (expanded, passes) = (Expanded { source: data, basis: &basis }, Cell::new(0.0));
        let everyone = Population::whole(&expanded, &survey, &passes);
        let mut solver = Solver::new(everyone, surface, &survey, start, self.seed)?;

        let mut best = f64::INFINITY;
        run_epochs(model, max_epochs, proceed, |model| {
            let stop = solver.advance()?;
            let point = solver.point();
            // Under smoothing, a step can raise the true objective.
            let improved = point.objective < best || stop.is_some_and(|stop| stop.is_converged());
            if improved && point.params.iter().all(|&param| T::narrow(param).is_finite()) {
                best = point.objective;
                let params = model.params_mut().iter_mut().zip(&point.params);
                params.for_each(|(param, &value)| *param = T::narrow(value));
            }
            Ok(Epoch { loss: best, updates: stop.is_none().into(), passes: passes.take(), stop })
        })
    }
}
