//! Standard errors of a linear model under a loss of one prediction, or a softmax. Its rows are centred
//! and stay sparse, so one pass is nearly always enough.

use nalgebra::{DMatrix, DVector};

use super::bread::Bread;
use super::linearized::{COLLINEAR, OFF_OPTIMUM};
use super::sums::{Estimator, SandwichSums};
use super::variables::{Centring, transform};
use super::whitened;
use crate::auto::{Auto, SMOOTH_TOLERANCE};
use crate::data::{Row, Source};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::{Layout, LinearModel, Model};
use crate::objective::Terms;
use crate::optimizer::Optimizer;
use crate::portable::*;

/// A model is at its optimum if Newton's step moves no parameter by this many standard errors.
/// Where there is no optimum, the step is about one standard error or more.
const AT_OPTIMUM: f64 = 0.1;
/// If there is an optimum, the model may be this many standard errors from it.
const NEAR_OPTIMUM: f64 = 1.0;

#[derive(Clone, Debug)]
pub struct CentredSandwich {
    /// The covariance of the variables, in which a prediction's error loses no digits to large means.
    of_variables: DMatrix<f64>,
    pub centring: Centring,
}

impl CentredSandwich {
    /// `rows` have been through the model's basis. It also returns the parameters that the errors belong to.
    pub fn new<T: Real>(
        estimator: Estimator,
        (layout, params): (Layout, &[T]),
        rows: &dyn Source<T>,
        terms: Terms,
    ) -> Result<(Self, Vec<f64>)> {
        let widened = Vec::from_iter(params.iter().map(|param| param.widen()));
        let sums = SandwichSums::measure(estimator, layout, &widened, rows, terms)?;
        let Some(mut bread) = Bread::new(&sums) else {
            is_within_tolerance(layout, params, rows, terms)?;
            return Err(Error::NoStandardErrors(
                "the data hardly determines some weights; centre columns that are nearly dependent, leave one out, or add an L2 penalty",
            ));
        };

        let centring = sums.centring.clone();
        let can_whiten = layout.outputs == 1 && terms.penalty.is_zero();
        let whitened = if can_whiten && bread.independence < COLLINEAR {
            whitened::covariance(estimator, &mut bread, &widened, rows, terms)?
        } else {
            None
        };
        let mut of_variables = whitened.map_or_else(|| bread.sandwich(&sums), Ok)?;
        let mut step = &bread.inverse * &sums.gradient;
        transform(&mut of_variables, |variables| bread.identify(variables));
        bread.identify(step.as_mut_slice());
        let distance = step.zip_fold(&of_variables.diagonal(), 0.0_f64, |most, step, variance| {
            most.max(step.abs() / variance.max(0.0).sqrt())
        });
        if distance > AT_OPTIMUM
            && !is_within_tolerance(layout, params, rows, terms)?
            && distance > NEAR_OPTIMUM
        {
            return Err(OFF_OPTIMUM);
        }

        Ok((Self { of_variables, centring }, bread.identified_params(widened)))
    }

    /// The covariance of the parameters.
    pub fn matrix(&self) -> DMatrix<f64> {
        let mut matrix = self.of_variables.clone();
        transform(&mut matrix, |variables| self.centring.make_params(variables));
        matrix
    }

    /// The error of each output, for a row that has been through the basis.
    pub fn score_errors<T: Real>(&self, x: Row<T>) -> DVector<f64> {
        let mut z = Default::default();
        self.centring.centre(x, &mut z);
        DVector::from_fn(self.centring.layout.outputs, |output, _| {
            let first = output * self.centring.per_output();
            let times_z = |i: usize| -> f64 {
                z.iter().map(|(j, value)| value * self.of_variables[(first + j, first + i)]).sum()
            };
            z.iter().map(|(i, value)| value * times_z(i)).sum::<f64>().max(0.0).sqrt()
        })
    }
}

/// Has `Auto` go on from the model, which is an error if there is no optimum. Returns whether that
/// gained no more than `Auto`'s tolerance. `rows` have been through the basis.
fn is_within_tolerance<T: Real>(
    layout: Layout,
    params: &[T],
    rows: &dyn Source<T>,
    terms: Terms,
) -> Result<bool> {
    let copy = LinearModel::new(layout.width).with_outputs(layout.outputs);
    let mut copy =
        if layout.intercept { copy } else { copy.without_intercept() }.with_params(params)?;
    let before = copy.loss(rows, &terms)?;
    let report = Auto::new().fit(&mut copy, rows, &terms, Auto::MAX_EPOCHS)?;
    report.require_convergence()?;
    let after = copy.loss(rows, &terms)?;
    Ok(before - after <= SMOOTH_TOLERANCE * after.abs()
        || before <= 2.0 * report.gap.unwrap_or(0.0))
}
