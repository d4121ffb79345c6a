//! Standard errors of a fitted model.
//!
//! The covariance is the sandwich `H⁻¹MH⁻¹`. Its *bread* is the inverse of the Hessian, and its *meat* `M` is the
//! covariance of the gradient. `estimate` joins the steps:
//!
//! | module | job |
//! | --- | --- |
//! | `linearizer`, `sums` | the first pass over the rows |
//! | `bread` | the inverse, even of a singular Hessian |
//! | `optimum` | refusing a model that is not fitted |
//! | `robust`, `groups` | the meat of the robust estimate |
//! | `contrasts` | the choice among parameters that predict alike |
//! | `sandwich`, `interval` | the errors, and which of them to withhold |

mod bread;
mod contrasts;
mod estimate;
mod groups;
mod interval;
mod linearizer;
mod matrix;
mod optimum;
mod robust;
mod sandwich;
mod sums;

use nalgebra::{DMatrix, DVector};

pub(crate) use self::estimate::Request;
use self::estimate::estimate;
use self::interval::student_quantile;
pub use self::interval::{Interval, NoInterval};
use self::sandwich::Sandwich;
pub(crate) use self::sums::Estimator;
use crate::data::{AsRow, Source};
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{Real, precompiled};
use crate::model::{ErasedModel, Model, check_params, check_setup, params_of};
use crate::objective::{Objective, Terms};
use crate::portable::*;

/// The confidence of an [`Interval`].
const CONFIDENCE: f64 = 0.95;
/// At this many parameters, each of several matrices takes 128 MiB.
const MAX_PARAMS: usize = 4096;

/// How much a fitted model's parameters would vary from one sample of rows to another.
///
/// It needs the data that the model was fitted to, and the same objective. A model that is not linear is
/// linearised at its parameters. Where an interval would not cover about as often as it says, there is
/// no number, and [`intervals`](Self::intervals) gives the reason.
///
/// ```
/// use talweg::Covariance;
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 3, 0)?;
/// let model = talweg::fit(&data, SquaredLoss)?;
/// let covariance = Covariance::robust(&model, &data, &SquaredLoss)?;
///
/// let slope = covariance.intervals()[0].unwrap();
/// assert!(slope.low < truth[0] && truth[0] < slope.high);
/// let error = covariance.prediction_error(&model, [1.0, 0.0, -1.0])?;
/// println!("± {}", covariance.critical_value(0.95)? * error);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Covariance {
    matrix: DMatrix<f64>,
    reasons: Vec<Option<NoInterval>>,
    sandwich: Sandwich,
}

impl Covariance {
    /// The sandwich estimate, for any smooth loss and independent rows. It stays right if the noise differs from
    /// row to row, or is larger than the loss assumes. It is corrected for each row's leverage, and so also
    /// suits short tables and rare levels. It reads the data at least twice.
    ///
    /// A sample weight says how much one row counts, and not that there were several such rows. Only
    /// the weights' ratios matter.
    ///
    /// # Errors
    /// [`Error::NoStandardErrors`] names the cause if errors would mislead: an L1 penalty, a kinked
    /// loss, weights that look like counts, or a model that is far from its optimum.
    /// If a linear model has none, it is [`Error::NoOptimum`].
    /// The model may have at most 4,096 parameters.
    pub fn robust<M: Model>(
        model: &M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Self> {
        Self::new(Estimator::Robust.into(), model, data, loss.terms())
    }

    /// Like [`robust`](Self::robust), for rows that are alike in groups, such as the visits of one patient. Only the
    /// groups have to be independent. `groups` has a number for each row, which is the same within a group.
    ///
    /// # Errors
    /// As for `robust`, or if there is only one group, or on a cluster.
    pub fn by_group<M: Model>(
        model: &M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        groups: &[usize],
    ) -> Result<Self> {
        Self::new(
            Request { groups: Some(groups), ..Estimator::Robust.into() },
            model,
            data,
            loss.terms(),
        )
    }

    /// The sandwich estimate with no correction, known as HC0 (White, 1980). Use it to compare with other
    /// programs, or on data that passes once. It is too small for a coefficient that few rows determine. Under an
    /// L2 penalty, it is the spread of the penalised fit, and leaves out its bias.
    ///
    /// # Errors
    /// As for [`robust`](Self::robust).
    pub fn hc0<M: Model>(
        model: &M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Self> {
        Self::new(Estimator::Hc0.into(), model, data, loss.terms())
    }

    /// The estimate that takes the loss for the true likelihood, as the textbook's formulas do. It suits the
    /// squared, logistic, softmax, Poisson, Gamma and Tweedie losses, and any of your own that says that it
    /// [is a likelihood](crate::Loss::is_likelihood). A dispersion comes from Pearson's χ².
    ///
    /// A row of weight `w` counts as the mean of `w` observations. So for a loss without a dispersion,
    /// the size of the weights matters.
    ///
    /// # Errors
    /// As for [`robust`](Self::robust), or if the loss is no such likelihood.
    pub fn model_based<M: Model>(
        model: &M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Self> {
        Self::new(Estimator::ModelBased.into(), model, data, loss.terms())
    }

    /// The covariance matrix, in the order of the model's parameters. A parameter that has no
    /// [standard error](Self::standard_errors) has NaN in its row and its column.
    pub fn matrix(&self) -> &DMatrix<f64> {
        &self.matrix
    }

    /// The square roots of the matrix's diagonal.
    ///
    /// It is NaN for a parameter that has no [interval](Self::intervals).
    pub fn standard_errors(&self) -> DVector<f64> {
        self.matrix.map_diagonal(|variance| if variance < 0.0 { 0.0 } else { variance.sqrt() })
    }

    /// Each parameter's standard error and 95% interval, or the reason that it has none.
    pub fn intervals(&self) -> Vec<Result<Interval, NoInterval>> {
        let (errors, params) = (self.standard_errors(), self.coefficients());
        let factor = student_quantile(self.sandwich.degrees_of_freedom, CONFIDENCE);
        let interval = |at: usize| Interval {
            error: errors[at],
            low: params[at] - factor * errors[at],
            high: params[at] + factor * errors[at],
        };
        (0..params.len()).map(|at| self.reasons[at].map_or_else(|| Ok(interval(at)), Err)).collect()
    }

    /// The number of standard errors to either side that makes an interval of this `confidence`. It comes from
    /// Student's t distribution. For 0.95 it is 1.96 on many rows, and more on few rows or groups.
    ///
    /// # Errors
    /// Unless `confidence` is between 0 and 1.
    pub fn critical_value(&self, confidence: f64) -> Result<f64> {
        error::fraction("the confidence", confidence)?;
        Ok(student_quantile(self.sandwich.degrees_of_freedom, confidence))
    }

    /// The parameters that the errors belong to. They predict as the model's do.
    ///
    /// If a linear model has a dummy for each level of a category beside its intercept, many parameters make the
    /// same predictions. Here the weights of those levels sum to zero, and so do a softmax's classes.
    pub fn coefficients(&self) -> &DVector<f64> {
        &self.sandwich.params
    }

    /// The standard error of `model`'s prediction for `x`, by the delta method. It is the uncertainty of the prediction
    /// itself, and leaves out the noise of a single target. It is NaN if the data does not determine that
    /// prediction, or a penalty biases it.
    ///
    /// # Errors
    /// If `x` is bad, or `model` has several outputs or another shape than was fitted.
    pub fn prediction_error<M: Model>(&self, model: &M, x: impl AsRow<M::Scalar>) -> Result<f64> {
        same_count(
            "outputs (`score_errors` takes any number)",
            1,
            model.n_outputs().saturating_sub(model.n_loss_params()),
        )?;
        Ok(self.score_errors(model, x)?[0])
    }

    /// Like [`prediction_error`](Self::prediction_error), for each of a row's predictions.
    pub fn score_errors<M: Model>(
        &self,
        model: &M,
        x: impl AsRow<M::Scalar>,
    ) -> Result<DVector<f64>> {
        model.validate()?;
        same_count(
            "parameters for this covariance",
            self.coefficients().len(),
            model.params().len(),
        )?;
        x.with_row(|x| {
            x.check(0, model.n_features())?;
            let mut outputs = DVector::zeros(model.n_outputs());
            let mut gradients = DMatrix::zeros(model.params().len(), outputs.len());
            model.linearize(x.with_offset(0.0), outputs.as_view_mut(), gradients.as_view_mut());
            let n_predictions = outputs.len().saturating_sub(model.n_loss_params());
            Ok(DVector::from_fn(n_predictions, |k, _| {
                self.sandwich.error_along(gradients.column(k).as_slice())
            }))
        })
    }

    /// The same for `params`. `settle` has moved them to others which predict alike, and `rescale` has then put
    /// them into other units.
    pub(crate) fn mapped(
        self,
        params: &[f64],
        settle: impl Fn(&mut [f64]),
        rescale: impl Fn(&mut [f64]),
    ) -> Self {
        let mut sandwich = self.sandwich;
        sandwich.settle(settle);
        sandwich.rescale(rescale);
        sandwich.params.copy_from_slice(params);
        Self::of(sandwich)
    }

    fn of(sandwich: Sandwich) -> Self {
        let (matrix, reasons) = sandwich.matrix();
        Self { matrix, reasons, sandwich }
    }

    /// Refuses what is known to have no standard errors, even before a fit.
    pub(crate) fn check_possible(
        estimator: Estimator,
        n_params: usize,
        terms: Terms,
    ) -> Result<()> {
        let expected = "at most 4096, for standard errors";
        error::setting(
            "the number of parameters",
            n_params as f64,
            n_params <= MAX_PARAMS,
            expected,
        )?;
        Err(Error::NoStandardErrors(match terms.criterion {
            _ if terms.penalty.l1 > 0.0 => {
                "the L1 penalty has chosen the columns by the same rows; use an L2 penalty, or none"
            }
            criterion if estimator == Estimator::ModelBased && !criterion.is_likelihood() => {
                "this loss does not say that it is a likelihood; use the robust estimate, or for a loss of your own, implement `is_likelihood`"
            }
            _ => return Ok(()),
        }))
    }

    pub(crate) fn new<M: Model>(
        request: Request,
        model: &M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Result<Self> {
        check_setup(model, terms)?;
        check_params(params_of(model))?;
        Self::check_possible(request.estimator, model.params().len(), terms)?;
        erased(request, model, data, terms).map(Self::of)
    }
}

fn erased<T: Real>(
    request: Request,
    model: &dyn ErasedModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Sandwich> {
    precompiled!(
        estimate,
        fn(Request, &dyn ErasedModel<T>, &dyn Source<T>, Terms) -> Result<Sandwich>
    )(request, model, data, terms)
}
