//! A covariance in factored form, from which the error of any linear function of the parameters follows.

use nalgebra::{DMatrix, DVector};

use super::bread::COLLINEAR;
use super::interval::NoInterval;
use super::matrix::map_columns;
use crate::kernel;
use crate::portable::*;

/// A penalty may move an estimate by this many standard errors. A 95% interval then still covers 93%.
const SLIGHT_BIAS: f64 = 0.4;
/// It may also have this fraction of the data's curvature. Otherwise it would hold a small estimate
/// near zero even if the truth were large.
const SLIGHT_RIDGE: f64 = 0.25;

/// The parameters' covariance is `axes·inner·axesᵀ`.
#[derive(Clone, Debug)]
pub struct Sandwich {
    pub params: DVector<f64>,
    /// Moves of the parameters along which the Hessian is the identity.
    pub axes: DMatrix<f64>,
    pub inner: DMatrix<f64>,
    pub shrinkage: Option<Shrinkage>,
    /// The directions in which the parameters can move without changing the loss.
    pub nulls: Vec<Vec<f64>>,
    /// The square root of each parameter's curvature, which gives its unit.
    pub sizes: Vec<f64>,
    pub at_bounds: Vec<usize>,
    pub degrees_of_freedom: f64,
}

/// What an L2 penalty does, along the axes.
#[derive(Clone, Debug)]
pub struct Shrinkage {
    /// From the parameters to those without the penalty.
    pub step: DVector<f64>,
    pub ridge: DMatrix<f64>,
}

impl Sandwich {
    /// Applies a linear map that chooses among parameters which predict alike. A null direction that it
    /// takes to zero no longer leaves anything undetermined.
    pub fn settle(&mut self, map: impl Fn(&mut [f64])) {
        map_columns(&mut self.axes, &map);
        for null in &mut self.nulls {
            let leading = null
                .iter()
                .zip(&self.sizes)
                .fold(0.0_f64, |most, (part, size)| most.max(part.abs() * size));
            map(null);
            for (part, &size) in null.iter_mut().zip(&self.sizes) {
                if size > 0.0 && part.abs() * size < COLLINEAR * leading {
                    *part = 0.0;
                }
            }
        }
        self.nulls.retain(|null| null.iter().any(|&part| part != 0.0));
    }

    /// Applies a linear map that puts the parameters into other units.
    pub fn rescale(&mut self, map: impl Fn(&mut [f64])) {
        map_columns(&mut self.axes, &map);
        self.nulls.iter_mut().for_each(|null| map(null));
    }

    /// The covariance matrix, and why some parameters have no error. Their rows and columns are NaN.
    pub fn matrix(&self) -> (DMatrix<f64>, Vec<Option<NoInterval>>) {
        let mut matrix = &self.axes * &self.inner * self.axes.transpose();
        matrix.fill_lower_triangle_with_upper_triangle();
        let is_biased = self.are_biased(&self.axes, &matrix.diagonal());
        let reason = |at: usize| {
            if self.at_bounds.contains(&at) {
                Some(NoInterval::AtBound)
            } else if self.nulls.iter().any(|null| null[at] != 0.0) {
                Some(NoInterval::Undetermined)
            } else {
                is_biased[at].then_some(NoInterval::Penalized)
            }
        };
        let reasons = Vec::from_iter((0..matrix.nrows()).map(reason));
        for at in (0..reasons.len()).filter(|&at| reasons[at].is_some()) {
            matrix.fill_row(at, f64::NAN);
            matrix.fill_column(at, f64::NAN);
        }
        (matrix, reasons)
    }

    /// Whether a penalty matters to some linear functions. Each has a row of `slopes` along the axes, and a variance.
    fn are_biased(&self, slopes: &DMatrix<f64>, variances: &DVector<f64>) -> Vec<bool> {
        let Some(Shrinkage { step, ridge }) = &self.shrinkage else {
            return vec![false; slopes.nrows()];
        };
        let (biases, ridges) = (slopes * step, (slopes * ridge).component_mul(slopes).column_sum());
        let is_biased = |at: usize| {
            biases[at].powi(2) > SLIGHT_BIAS.powi(2) * variances[at]
                || ridges[at] > SLIGHT_RIDGE * slopes.row(at).norm_squared()
        };
        (0..slopes.nrows()).map(is_biased).collect()
    }

    /// The delta method: the error of a function of the parameters that has this `gradient`, or NaN if it has none.
    pub fn error_along(&self, gradient: &[f64]) -> f64 {
        let changes_along = |null: &Vec<f64>| {
            let terms: f64 =
                null.iter().zip(gradient).map(|(part, slope)| (part * slope).abs()).sum();
            kernel::dot(null, gradient).abs() > COLLINEAR.sqrt() * terms
        };
        let slopes = DMatrix::from_row_slice(1, gradient.len(), gradient) * &self.axes;
        let variance = (&slopes * &self.inner).dot(&slopes).max(0.0);
        let is_biased = self.are_biased(&slopes, &DVector::repeat(1, variance))[0];
        if is_biased || self.nulls.iter().any(changes_along) { f64::NAN } else { variance.sqrt() }
    }
}
