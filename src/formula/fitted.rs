//! From two slices to a curve's parameters and their errors.

use core::{array, fmt};

use num_dual::Dual64;

use super::curve::Curve;
use crate::auto::Auto;
use crate::data::Dataset;
use crate::error::Result;
use crate::inference::Covariance;
use crate::loss::SquaredLoss;
use crate::optimizer::Optimizer;

/// What [`fit_curve`] gives.
#[derive(Clone)]
#[non_exhaustive]
pub struct CurveFit<F, const N: usize, const D: usize> {
    /// The parameters.
    pub params: [f64; N],
    /// Their [standard errors](Covariance::standard_errors).
    pub errors: [f64; N],
    /// The fitted model, to predict with.
    pub curve: Curve<F, N, D>,
    /// Their covariance, which also gives [a prediction's error](Covariance::prediction_error).
    pub covariance: Covariance,
}

/// Fits a formula by least squares, from the parameters `start`. `x` has the `D` features of each row in turn.
///
/// The errors are [model-based](Covariance::model_based), and so assume the same noise in every row. For
/// sample weights, bounds or another loss, give a [`Curve`] to [`Auto`].
///
/// # Errors
/// If the fit does not [converge](crate::Report::require_convergence), if the formula is not finite at
/// the start, or as for [`Dataset::from_rows`] and [`Covariance::model_based`].
pub fn fit_curve<F, const N: usize, const D: usize>(
    x: &[f64],
    y: &[f64],
    start: [f64; N],
    formula: F,
) -> Result<CurveFit<F, N, D>>
where
    F: Fn([Dual64; N], [Dual64; D]) -> Dual64 + Sync,
{
    let data = Dataset::from_rows(x, D, y)?;
    let mut curve = Curve::new(start, formula);
    Auto::new().fit(&mut curve, &data, &SquaredLoss, Auto::MAX_EPOCHS)?.require_convergence()?;
    let covariance = Covariance::model_based(&curve, &data, &SquaredLoss)?;
    let errors = covariance.standard_errors();
    Ok(CurveFit {
        params: curve.values,
        errors: array::from_fn(|at| errors[at]),
        curve,
        covariance,
    })
}

impl<F, const N: usize, const D: usize> fmt::Debug for CurveFit<F, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CurveFit")
            .field("params", &self.params)
            .field("errors", &self.errors)
            .finish_non_exhaustive()
    }
}
