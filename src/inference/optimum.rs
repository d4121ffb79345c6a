//! Standard errors describe an optimum, so a model that is not at one gets none.

use nalgebra::{DMatrix, DVector};

use super::bread::{Bread, ROUNDING_ERRORS};
use super::linearizer::Linearizer;
use crate::auto::{Auto, SMOOTH_TOLERANCE};
use crate::basis::expanded;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::{LinearModel, Model};
use crate::objective::Criterion;
use crate::optimizer::Optimizer;
use crate::portable::*;

/// A model is at its optimum if Newton's step moves no parameter by this many standard errors, as the rows'
/// own slopes give them. Where there is no optimum, the step is about one such error or more.
const AT_OPTIMUM: f64 = 0.1;
/// A model may be this many standard errors from its optimum.
const NEAR_OPTIMUM: f64 = 0.9;

pub const OFF_OPTIMUM: Error = Error::NoStandardErrors(
    "the model is not at the optimum of this data and loss; fit it with Auto",
);

/// `axes` are the bread's, as moves of the parameters. `gradient` and `scatter` are along them.
pub fn check<T: Real>(
    linearizer: &Linearizer<T>,
    bread: &Bread,
    axes: &DMatrix<f64>,
    gradient: &DVector<f64>,
    scatter: &DMatrix<f64>,
) -> Result<()> {
    let params = Vec::from_iter(linearizer.model.values().iter().map(|param| param.widen().abs()));
    let epsilon = T::default_epsilon().widen();
    let terms: f64 =
        params.iter().enumerate().map(|(at, param)| param * bread.magnitude[(at, at)].sqrt()).sum();
    let is_resolved = gradient.norm() > ROUNDING_ERRORS * epsilon * terms;
    let (step, variances) = (axes * gradient, (axes * scatter).component_mul(axes).column_sum());
    // The slopes show no error in a parameter that a single row fixes.
    let is_beyond = |errors: f64| {
        (0..params.len()).any(|at| {
            step[at].abs()
                > (errors * variances[at].max(0.0).sqrt()).max(epsilon.sqrt() * params[at])
        })
    };
    // Rows that are separated lose their curvature, and may leave a null direction behind.
    let is_doubtful = is_beyond(AT_OPTIMUM) || !bread.nulls.is_empty();
    if is_doubtful && is_within_tolerance(linearizer)? {
        return Ok(());
    }
    if bread.is_saddle || (is_resolved && is_beyond(NEAR_OPTIMUM)) {
        Err(OFF_OPTIMUM)
    } else {
        Ok(())
    }
}

/// Has `Auto` go on from a copy of a linear model, which is an error if there is no optimum. Returns whether
/// that gained no more than `Auto`'s tolerance. That is not known of other models, or of data that passes once.
fn is_within_tolerance<T: Real>(
    Linearizer { model, data, terms, .. }: &Linearizer<T>,
) -> Result<bool> {
    let Some(form) = model.form().filter(|_| !matches!(terms.criterion, Criterion::Vector(_)))
    else {
        return Ok(false);
    };
    let rows = &expanded(*data, form.basis)?;
    let copy = LinearModel::new(form.layout.width).with_outputs(form.layout.outputs);
    let mut copy = if form.layout.intercept { copy } else { copy.without_intercept() }
        .with_params(model.values())?;
    let before = match copy.loss(rows, terms) {
        Err(Error::Exhausted) => return Ok(false),
        loss => loss?,
    };
    let report = Auto::new().fit(&mut copy, rows, terms, Auto::MAX_EPOCHS)?;
    report.require_convergence()?;
    let after = copy.loss(rows, terms)?;
    Ok(before - after <= SMOOTH_TOLERANCE * after.abs()
        || before <= 2.0 * report.gap.unwrap_or(0.0))
}
