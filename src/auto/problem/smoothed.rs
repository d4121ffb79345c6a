//! The function being minimised, at a given smoothing.

use super::envelope::Tangent;
use super::loss_shape::LossShape;
use super::row_set::{Access, RowSet};
use super::shape::{Predictor, Shape};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::Loss;
use crate::model::{BlockLoss, Scratch, Sums, accumulate};
use crate::objective::Criterion;
use crate::objective::penalty::Penalty;
use crate::portable::*;

#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    pub shape: Shape,
    pub criterion: Criterion<'a>,
    pub loss_shape: LossShape,
    pub penalty: Penalty,
    /// The envelope's `μ`. Zero is the loss itself.
    pub smoothing: f64,
}

/// Parameters, in the user's units, and what a full pass found there.
#[derive(Clone, Debug)]
pub struct Point {
    pub params: Vec<f64>,
    /// The gradient of the smoothed loss and the L2 penalty.
    pub gradient: Vec<f64>,
    /// The mean smoothed loss.
    pub loss: f64,
    pub penalty: f64,
    /// The mean of `½μ·slope²`: what the envelope adds to the loss at the points that it touches.
    pub envelope_term: f64,
    /// The part of the duality gap that only less smoothing can remove.
    pub smoothing_gap: f64,
}

impl Point {
    /// The smoothed objective, which steps reduce.
    pub fn value(&self) -> f64 {
        self.loss + self.penalty
    }

    /// The true objective.
    pub fn objective(&self) -> f64 {
        self.value() + self.envelope_term + self.smoothing_gap
    }
}

impl Problem<'_> {
    pub fn evaluate<T: Real>(&self, data: &RowSet<T>, params: Vec<f64>) -> Result<Point> {
        let predictor = Predictor { shape: self.shape, params: &params };
        let mut sums = Sums::new(params.len());
        let mut scratch = Scratch::default();
        data.scan(self.access(), |batch| {
            accumulate(&predictor, self, batch, &mut sums, &mut scratch)
        })?;
        let means = sums.into_means(&*data.source)?;
        let [loss, envelope_term, smoothing_gap] = [0, 1, 2].map(|kind| means.value(kind));
        let mut gradient = means.into_gradient();
        let weights = &params[..self.shape.n_weights()];
        kernel::add_scaled(&mut gradient, self.penalty.l2, weights);
        let penalty = self.penalty.value(weights);
        Ok(Point { params, gradient, loss, penalty, envelope_term, smoothing_gap })
    }

    /// Changes the penalty, and `point` with it.
    pub fn set_penalty(&mut self, penalty: Penalty, point: &mut Point) {
        let weights = &point.params[..self.shape.n_weights()];
        kernel::add_scaled(&mut point.gradient, penalty.l2 - self.penalty.l2, weights);
        (point.penalty, self.penalty) = (penalty.value(weights), penalty);
    }

    /// How products with the data read it.
    pub fn access(&self) -> Access {
        if self.shape.outputs == 1 { Access::Blocks } else { Access::Rows }
    }

    /// For one row, the tangent that has the smoothed loss's slope, and the smoothed loss's
    /// curvature.
    pub fn tangent(&self, loss: &dyn Loss, prediction: f64, target: f64) -> (Tangent, f64) {
        let tangent = Tangent::new(loss, prediction, target);
        if self.smoothing == 0.0 {
            return (tangent, self.curvature(loss, prediction, target));
        }
        let tangent = tangent.proximal(loss, target, self.smoothing);
        (tangent, usable(tangent.envelope_curvature(loss, target, self.smoothing)))
    }

    pub fn curvature(&self, loss: &dyn Loss, prediction: f64, target: f64) -> f64 {
        if self.smoothing > 0.0 {
            return self.tangent(loss, prediction, target).1;
        }
        self.loss_shape.curvature.unwrap_or_else(|| usable(loss.curvature(prediction, target)))
    }
}

/// Curvature that is negative, NaN or close to underflow counts as none.
pub fn usable(curvature: f64) -> f64 {
    /// Products of smaller curvatures would underflow.
    const NEAR_UNDERFLOW: f64 = 1e-200;
    if curvature > NEAR_UNDERFLOW { curvature } else { 0.0 }
}

impl BlockLoss for Problem<'_> {
    fn n_values(&self) -> usize {
        if self.smoothing > 0.0 { 3 } else { 1 }
    }

    fn evaluate(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
        let (Criterion::Scalar(loss), true) = (self.criterion, self.smoothing > 0.0) else {
            return self.criterion.evaluate_block(outputs, targets, values);
        };
        let rows = targets.len();
        for (i, (output, &target)) in outputs.iter_mut().zip(targets).enumerate() {
            let exact = Tangent::new(loss, *output, target);
            let tangent = exact.proximal(loss, target, self.smoothing);
            let envelope_term = 0.5 * self.smoothing * tangent.slope * tangent.slope;
            values[i] = tangent.value + envelope_term;
            values[rows + i] = envelope_term;
            values[2 * rows + i] = tangent.gap_below(exact);
            *output = tangent.slope;
        }
    }
}
