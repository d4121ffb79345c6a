//! `Auto` and `fit`, as users see them.

use super::run::{self, AnyRun};
use super::solver::Accuracy;
use crate::data::{Source, check_agreement};
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::model::{LinearModel, Model, check_params, check_setup, params_of};
use crate::numeric::shuffle::DEFAULT_SEED;
use crate::objective::Objective;
use crate::optimizer::{Epoch, Fitting, Optimizer, Report};

/// Fits a linear model with an intercept to raw data, with no step size, scaling or epoch count.
///
/// Under a convex loss, the result's objective is proved to be within a relative 1e-6 of the minimum, or
/// 1e-3 for a loss with kinks. Under a loss that is not convex, a [`VectorLoss`](crate::VectorLoss), bounds
/// or penalty factors, the result is a [minimum that may be local](crate::StopReason::LocalMinimum). A
/// small problem is solved to all its digits. Use [`Auto`] to set the tolerance, to fit another model, or
/// to keep a model that fell short.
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
/// [`NoOptimum`](crate::Error::NoOptimum), with the columns to blame, if rows are separable, and
/// [`NotConverged`](crate::Error::NotConverged), with the cause, if the optimum was not reached.
/// Otherwise as for [`Optimizer::fit`].
pub fn fit<T: Real>(data: &dyn Source<T>, loss: impl Objective) -> Result<LinearModel<T>> {
    let mut model = LinearModel::new(data.n_features()).for_loss(&loss);
    let report = Auto::new().fit(&mut model, data, &loss, Auto::MAX_EPOCHS)?;
    report.require_convergence().map(|()| model)
}

/// Fits any model under any loss, with no scaling and no settings.
///
/// For a linear model under a convex loss, each epoch takes one step of Newton's method. The fit stops
/// when a duality gap proves that the objective is within the tolerance of its minimum.
/// [`Report::gap`] has that gap.
///
/// For any other problem, each epoch takes one step of Levenberg and Marquardt's method, or of L-BFGS.
/// The fit stops at a [minimum that may be local](crate::StopReason::LocalMinimum), so a curve needs a
/// sensible start. Past 2,048 parameters, memory is linear in them.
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

    /// Sets how far the objective may end above its minimum, as a fraction of that minimum. The
    /// default is 1e-6, or 1e-3 for a loss with kinks. Under a robust loss, outliers do not loosen
    /// this tolerance. A small problem is solved to all its digits only if you keep the default.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets the seed that picks the sample. It changes the result only within the tolerance.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Checks the input, and prepares the data.
    fn start<'a, M: Model>(
        &self,
        model: &mut M,
        data: &'a dyn Source<M::Scalar>,
        loss: &'a dyn Objective,
    ) -> Result<AnyRun<'a, M::Scalar>> {
        let terms = loss.terms();
        let params = params_of(model);
        check_setup(model, terms)?;
        check_params(params)?;
        self.tolerance.map_or(Ok(()), |tolerance| error::fraction("the tolerance", tolerance))?;
        check_agreement(data, || terms.fingerprint(), &[self.tolerance.as_slice()], params)?;

        let accuracy = self.tolerance.map_or(Accuracy::Polished, Accuracy::Tolerance);
        run::start(model, data, terms, (accuracy, self.seed))
    }
}

impl Default for Auto {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Model> Optimizer<M> for Auto {
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        let Report { history, updates, passes, stop, .. } =
            self.fit(model, data, loss, Self::MAX_EPOCHS)?;
        Ok(Epoch {
            loss: history[history.len() - 1],
            updates,
            passes,
            stop: Some(stop),
            limited_rows: 0,
        })
    }

    fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
        // If a wrapper has changed the model since the last epoch, the fit starts again from there.
        let mut run = match fit.run.take().filter(|_| fit.has_vouched_for(model)) {
            Some(run) => run,
            None => self.start(model, fit.data(), fit.loss())?,
        };
        let epoch = run.next_epoch(model)?;
        fit.run = Some(run);
        fit.vouch_for(model);
        Ok(epoch)
    }

    fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
        let run = fit.run.take().filter(|_| fit.has_vouched_for(model));
        run.map_or(Ok(()), |mut run| run.complete(model, fit.report_mut()))
    }
}
