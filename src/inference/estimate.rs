//! From a fitted model to its sandwich.

use nalgebra::{DMatrix, DVector};

use super::bread::Bread;
use super::contrasts::Contrasts;
use super::groups;
use super::linearizer::Linearizer;
use super::matrix::{in_variables, map_columns};
use super::optimum::{self, OFF_OPTIMUM};
use super::robust::FirstFindings;
use super::sandwich::{Sandwich, Shrinkage};
use super::sums::Estimator;
use crate::data::Source;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::ErasedModel;
use crate::numeric::triangle::Triangle;
use crate::objective::{Criterion, Terms};
use crate::portable::*;
use crate::selection::looks_like_counts;

const TOO_FEW_ROWS: Error = Error::NoStandardErrors("there are no more rows than coefficients");
const COUNTS: Error = Error::NoStandardErrors(
    "these weights look like counts of rows, and the robust estimate takes each row for one; write the rows out, use the model-based estimate for a logistic, softmax or Poisson loss, or if they are not counts, scale them to a mean of 1",
);

/// Which errors are wanted.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub estimator: Estimator,
    /// Each row's group, for the robust estimate.
    pub groups: Option<&'a [usize]>,
    /// Whether the caller has proved that the model is at its optimum.
    pub is_optimal: bool,
}

impl From<Estimator> for Request<'_> {
    fn from(estimator: Estimator) -> Self {
        Self { estimator, groups: None, is_optimal: false }
    }
}

pub fn estimate<T: Real>(
    request: Request,
    model: &dyn ErasedModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Sandwich> {
    let mut params = DVector::from_iterator(
        model.values().len(),
        model.values().iter().map(|param| param.widen()),
    );
    let limit = |at: usize| terms.limit(at).rounded::<T>();
    if (0..params.len()).any(|at| limit(at).clamp(params[at]) != params[at]) {
        return Err(OFF_OPTIMUM);
    }
    let n_penalized = model.sizes().n_penalized;
    let penalty = |weight: f64| {
        let ridges = params.map_with_location(|at, _, _| {
            if at < n_penalized { weight * terms.penalty_of(at).l2 } else { 0.0 }
        });
        let slopes = ridges.component_mul(&params);
        [ridges, slopes]
    };
    let mut linearizer = Linearizer { model, data, terms, residuals: Vec::new() };
    let bread = Bread::new(&mut linearizer, request.estimator, penalty)?;
    let [ridges, penalty_slopes] = penalty(bread.sums.weight);

    let mut axes = bread.axes.clone();
    map_columns(&mut axes, |axis| linearizer.make_params(axis));
    let gradient = bread.axes.tr_mul(&bread.sums.gradient);
    let scatter = in_variables(&bread.sums.scatter, &bread.axes);
    if !request.is_optimal {
        optimum::check(
            &linearizer,
            &bread,
            &axes,
            &(&gradient + axes.tr_mul(&penalty_slopes)),
            &scatter,
        )?;
    }
    // Apart from HC0, the errors are those of the fit without a penalty, which is one Newton step away.
    let is_penalized =
        request.estimator != Estimator::Hc0 && ridges.iter().any(|&ridge| ridge > 0.0);
    let step = is_penalized.then(|| -gradient);
    let (inner, degrees_of_freedom) = meat(request, &linearizer, &bread, step.as_ref(), scatter)?;
    if !inner.iter().all(|entry| entry.is_finite()) {
        return Err(Error::Overflow);
    }

    let at_bounds = (0..params.len())
        .filter(|&at| [limit(at).low, limit(at).high].contains(&params[at]))
        .collect();
    let contrasts = model.form().map(|form| Contrasts::find(form.layout, &bread.magnitude, terms));
    let settle =
        |params: &mut [f64]| contrasts.iter().for_each(|contrasts| contrasts.apply(params));
    settle(params.as_mut_slice());
    let sizes = bread.magnitude.diagonal().iter().map(|own| own.max(0.0).sqrt()).collect();
    let mut sandwich = Sandwich {
        params,
        axes,
        inner,
        shrinkage: None,
        nulls: bread.nulls,
        sizes,
        at_bounds,
        degrees_of_freedom,
    };
    sandwich.settle(settle);
    sandwich.shrinkage = step.map(|step| Shrinkage {
        step,
        ridge: in_variables(&DMatrix::from_diagonal(&ridges), &sandwich.axes),
    });
    Ok(sandwich)
}

/// The gradient's covariance along the bread's axes, and the degrees of freedom that it has been estimated with.
fn meat<T: Real>(
    request: Request,
    linearizer: &Linearizer<T>,
    Bread { sums, axes, .. }: &Bread,
    step: Option<&DVector<f64>>,
    scatter: DMatrix<f64>,
) -> Result<(DMatrix<f64>, f64)> {
    let criterion = linearizer.terms.criterion;
    let n_outputs = criterion.n_outputs();
    let free_rows = sums.rows - (axes.ncols() / (n_outputs - criterion.n_params())) as f64;
    let has_dispersion = has_dispersion(criterion);
    // The part of the squared slopes that is the penalty's doing, in units of curvature.
    let explained = step.map_or(0.0, DVector::norm_squared);
    let by_model =
        |dispersion: f64| DMatrix::from_diagonal_element(axes.ncols(), axes.ncols(), dispersion);
    match request.estimator {
        Estimator::ModelBased if !has_dispersion => return Ok((by_model(1.0), f64::INFINITY)),
        // Rows that are all fitted exactly show no noise, but such a family has its own.
        Estimator::Robust if !has_dispersion && free_rows <= 0.0 && request.groups.is_none() => {
            return Ok((by_model(1.0), f64::INFINITY));
        }
        _ if free_rows <= 0.0 => return Err(TOO_FEW_ROWS),
        Estimator::ModelBased => {
            return Ok((by_model((sums.pearson - explained).max(0.0) / free_rows), free_rows));
        }
        Estimator::Hc0 => return Ok((scatter, f64::INFINITY)),
        Estimator::Robust => {}
    }
    if request.groups.is_none()
        && looks_like_counts(linearizer.data, sums.rows, sums.weight, sums.has_whole_weights)?
    {
        return Err(COUNTS);
    }
    let dispersion = |(squares, curvature): (&f64, &f64)| {
        (sums.rows * squares / curvature - explained / (n_outputs as f64 * sums.weight / sums.rows))
            .max(0.0)
            / free_rows
    };
    let findings = FirstFindings {
        inverse_hessian: Triangle::of_symmetric(&(axes * axes.transpose())),
        step: step.map(|step| axes * step),
        dispersions: sums.squared_slopes.iter().zip(&sums.curvatures).map(dispersion).collect(),
        mean_weight: sums.weight / sums.rows,
    };
    let of_rows = in_variables(&findings.meat(linearizer, request.groups.is_none())?, axes);
    let Some(labels) = request.groups else { return Ok((of_rows, free_rows)) };
    match groups::meat(linearizer, &findings, axes, labels)? {
        (_, ..2.0) => Err(Error::NoStandardErrors("all rows are in one group")),
        (of_groups, n_groups) => Ok((of_rows + of_groups, free_rows.min(n_groups - 1.0))),
    }
}

/// It is false only if the loss is known to be a negative log-likelihood as it stands.
fn has_dispersion(criterion: Criterion) -> bool {
    let is_estimated = matches!(criterion, Criterion::Scalar(loss) if loss.has_dispersion() && loss.expected_curvature(0.0).is_some());
    is_estimated || !criterion.is_likelihood()
}
