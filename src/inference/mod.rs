//! Standard errors of a fitted model.
//!
//! `linearized` serves any model and loss. `centred` is the fast path for a linear model. In that path,
//! `sums` makes the pass over the data, and `bread` inverts the Hessian, even if columns are dependent.
//! `variables` says how their numbers relate to the model's parameters. `whitened` makes a second pass if
//! the first has lost digits.

mod bread;
mod centred;
mod linearized;
mod sums;
mod variables;
mod whitened;

use nalgebra::{DMatrix, DVector};

use self::centred::CentredSandwich;
use self::linearized::Linearized;
pub(crate) use self::sums::Estimator;
use self::variables::transform;
use crate::auto::may_have_proof;
use crate::basis::{expanded, with_expanded_row};
use crate::data::{AsRow, Source};
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{self, Real, precompiled};
use crate::model::{ErasedModel, Model, check_params, check_setup, linear_form, params_of};
use crate::objective::{Criterion, Objective, Terms};
use crate::portable::*;

/// At this many parameters, each of several matrices takes 128 MiB.
const MAX_PARAMS: usize = 4096;

/// How much a fitted model's parameters would vary from one sample of rows to another.
///
/// It takes one pass over the data that the model was fitted to, and the same objective. The rows are
/// taken to be independent. The estimates are those for large samples, and a model that is not linear
/// is linearised at its parameters.
///
/// ```
/// use talweg::Covariance;
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 3, 0)?;
/// let model = talweg::fit(&data, SquaredLoss)?;
/// let covariance = Covariance::robust(&model, &data, &SquaredLoss)?;
///
/// let errors = covariance.standard_errors();
/// assert!((model.weights()[0] - truth[0]).abs() < 4.0 * errors[0]);
/// println!("± {}", 1.96 * covariance.prediction_error(&model, [1.0, 0.0, -1.0])?);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Covariance {
    matrix: DMatrix<f64>,
    coefficients: DVector<f64>,
    sandwich: Sandwich,
}

#[derive(Clone, Debug)]
enum Sandwich {
    Centred(CentredSandwich),
    Linearized(Linearized),
}

impl Covariance {
    /// The sandwich estimate, known as HC0 (White, 1980), for any smooth loss. It stays right if the
    /// noise differs from row to row, or is larger than the loss assumes. Use it unless rows are few.
    ///
    /// A sample weight says how much one row counts, and not that there were several such rows. Only
    /// the weights' ratios matter.
    ///
    /// # Errors
    /// [`Error::NoStandardErrors`] names the cause if errors would mislead: an L1 penalty, a kinked
    /// loss, or a model that is far from its optimum. If a linear model has none, it is [`Error::NoOptimum`].
    /// The model may have at most 4,096 parameters.
    pub fn robust<M: Model>(
        model: &M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Self> {
        Self::new(Estimator::Robust, model, data, loss.terms())
    }

    /// The estimate that takes the loss for the true likelihood, as the textbook's formulas do. It
    /// suits the squared, logistic, softmax, Poisson, Gamma and Tweedie losses, and any that has an
    /// [expected curvature](crate::Loss::expected_curvature). A dispersion comes from Pearson's χ².
    /// It also suits a loss of several outputs that [is a likelihood](crate::VectorLoss::is_likelihood).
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
        Self::new(Estimator::ModelBased, model, data, loss.terms())
    }

    /// The covariance matrix, in the order of the model's parameters. A parameter that has no
    /// [standard error](Self::standard_errors) has NaN in its row and its column.
    pub fn matrix(&self) -> &DMatrix<f64> {
        &self.matrix
    }

    /// The square roots of the matrix's diagonal.
    ///
    /// It is NaN for a parameter at its bound, and the other errors then take that parameter as known. It
    /// is also NaN for one that the data does not determine, except as [`coefficients`](Self::coefficients) says.
    pub fn standard_errors(&self) -> DVector<f64> {
        self.matrix.map_diagonal(|variance| if variance < 0.0 { 0.0 } else { variance.sqrt() })
    }

    /// The parameters that the errors belong to. They are the model's, unless a linear model has
    /// dependent columns, no bounds or penalty factors, and a [`Loss`](crate::Loss) or a softmax.
    ///
    /// Then many parameters make the same predictions, and these are the ones whose weights have the
    /// least norm. For the dummies of all levels beside an intercept, that means weights which sum to
    /// zero. Predictions, and differences between levels, have the same errors under any choice.
    pub fn coefficients(&self) -> &DVector<f64> {
        &self.coefficients
    }

    /// The standard error of `model`'s prediction for `x`, by the delta method. It is the uncertainty of the prediction
    /// itself, and leaves out the noise of a single target.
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
            self.coefficients.len(),
            model.params().len(),
        )?;
        match (&self.sandwich, linear_form(model)) {
            (Sandwich::Centred(centred), Some(form)) => {
                let layout = centred.centring.layout;
                same_count("features for this covariance", layout.width, form.layout.width)?;
                with_expanded_row(form.basis, x, |x| centred.score_errors(x))
            }
            (Sandwich::Centred(_), None) => {
                Err(Error::Unsupported("this covariance belongs to a linear model"))
            }
            (Sandwich::Linearized(linearized), _) => x.with_row(|x| {
                x.check(0, model.n_features())?;
                let mut outputs = DVector::zeros(model.n_outputs());
                let mut gradients = DMatrix::zeros(model.params().len(), outputs.len());
                model.linearize(x.with_offset(0.0), outputs.as_view_mut(), gradients.as_view_mut());
                let n_predictions = outputs.len().saturating_sub(model.n_loss_params());
                Ok(DVector::from_fn(n_predictions, |k, _| {
                    linearized.error_along(gradients.column(k).as_slice())
                }))
            }),
        }
    }

    /// The matrix for parameters that `settle` has moved to others which predict alike, and that `rescale`
    /// has then put into other units.
    pub(crate) fn matrix_after(
        self,
        settle: &dyn Fn(&mut [f64]),
        rescale: &dyn Fn(&mut [f64]),
    ) -> DMatrix<f64> {
        if let Sandwich::Linearized(linearized) = &self.sandwich {
            return linearized.matrix(settle, rescale);
        }
        let mut matrix = self.matrix;
        [settle, rescale].into_iter().for_each(|map| transform(&mut matrix, map));
        matrix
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
            Criterion::Vector(loss)
                if estimator == Estimator::ModelBased && !loss.is_likelihood() =>
            {
                "this loss does not say that it is a likelihood; say so, or use the robust estimate"
            }
            Criterion::Scalar(loss)
                if estimator == Estimator::ModelBased && loss.expected_curvature(0.0).is_none() =>
            {
                "this loss is no likelihood; for a smooth loss, use the robust estimate"
            }
            _ => return Ok(()),
        }))
    }

    pub(crate) fn new<M: Model>(
        estimator: Estimator,
        model: &M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Result<Self> {
        check_setup(model, terms)?;
        check_params(params_of(model))?;
        Self::check_possible(estimator, model.params().len(), terms)?;
        erased(estimator, model, data, terms)
    }
}

fn erased<T: Real>(
    estimator: Estimator,
    model: &dyn ErasedModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Covariance> {
    precompiled!(
        measure,
        fn(Estimator, &dyn ErasedModel<T>, &dyn Source<T>, Terms) -> Result<Covariance>
    )(estimator, model, data, terms)
}

fn measure<T: Real>(
    estimator: Estimator,
    model: &dyn ErasedModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Covariance> {
    let params = model.values();
    let Some(form) = model.form().filter(|_| may_have_proof(terms)) else {
        let linearized = Linearized::new(estimator, model, data, terms)?;
        return Ok(Covariance {
            matrix: linearized.matrix(&|_| (), &|_| ()),
            coefficients: DVector::from_fn(params.len(), |at, _| params[at].widen()),
            sandwich: Sandwich::Linearized(linearized),
        });
    };
    let (centred, coefficients) = CentredSandwich::new(
        estimator,
        (form.layout, params),
        &expanded(data, form.basis)?,
        terms,
    )?;
    let matrix = centred.matrix();
    if kernel::first_non_finite(matrix.as_slice()).is_some() {
        return Err(Error::Overflow);
    }
    Ok(Covariance {
        matrix,
        coefficients: coefficients.into(),
        sandwich: Sandwich::Centred(centred),
    })
}
