//! The function being minimised, at a given smoothing: whole, and row by row.

use super::population::Population;
use super::smoothing::Tangent;
use crate::data::{Batch, Row};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::{Loss, into_probabilities};
use crate::model::{BlockLoss, Layout, Linear, Scorer, Scratch, Sums, accumulate};
use crate::objective::{Criterion, Terms};

#[derive(Clone, Copy, Debug)]
pub(super) struct Surface<'a> {
    pub layout: Layout,
    pub terms: Terms<'a>,
    /// The envelope's `μ`. Zero is the loss itself.
    pub smoothing: f64,
}

/// Parameters, in the user's units, and what a full pass found there.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub params: Vec<f64>,
    /// Of the smoothed loss and the L2 penalty.
    pub gradient: Vec<f64>,
    /// The smoothed objective, which steps reduce.
    pub value: f64,
    /// The true objective.
    pub objective: f64,
    /// The part of the duality gap that only less smoothing can remove.
    pub bias: f64,
}

impl Point {
    /// The mean of `½μ·slope²`: what the envelope adds to the loss at the points that it touches.
    pub fn envelope_term(&self) -> f64 {
        self.objective - self.value - self.bias
    }
}

impl Surface<'_> {
    pub fn evaluate<T: Real>(&self, data: &Population<T>, params: Vec<f64>) -> Result<Point> {
        let linear = Linear { layout: self.layout, params: &params };
        let (mut sums, mut scratch) = (Sums::new(params.len()), Scratch::default());
        let add = |batch: Batch<T>| accumulate(&linear, self, batch, &mut sums, &mut scratch);
        data.scan(|chunk| chunk.batch_in_place(), add)?;
        let means = sums.into_means(data.source)?;
        let weights = &params[..self.layout.n_weights()];
        let penalty = self.terms.penalty.value(weights);
        let (value, bias) = (means.value(0) + penalty, means.value(2));
        let objective = if self.smoothing > 0.0 { means.value(1) + penalty } else { value };
        let mut gradient = means.into_gradient();
        kernel::add_scaled(&mut gradient, self.terms.penalty.l2, weights);
        Ok(Point { params, gradient, value, objective, bias })
    }

    /// Calls `visit(row, outputs, target, weight)` for each row of `batch` that has weight.
    pub fn for_each_row<T: Real>(
        &self,
        params: &[f64],
        batch: Batch<T>,
        mut visit: impl FnMut(Row<T>, &mut [f64], f64, f64),
    ) {
        const BLOCK: usize = 32;
        let (linear, width) = (Linear { layout: self.layout, params }, self.layout.outputs);
        let mut outputs = vec![0.0; BLOCK * width];
        for block in batch.blocks(BLOCK) {
            linear.forward(block.matrix, block.rows, &mut outputs[..block.len() * width]);
            for i in block.present() {
                visit(
                    block.row(i),
                    &mut outputs[i * width..][..width],
                    block.target(i),
                    block.weight(i),
                );
            }
        }
    }

    /// A scalar loss's tangent and curvature for one row.
    pub fn bend(&self, loss: &dyn Loss, prediction: f64, target: f64) -> (Tangent, f64) {
        let tangent = Tangent::new(loss, prediction, target);
        if self.smoothing == 0.0 {
            return (tangent, usable(loss.curvature(prediction, target)));
        }
        let tangent = tangent.proximal(loss, target, self.smoothing);
        (tangent, usable(tangent.envelope_curvature(loss, target, self.smoothing)))
    }

    /// Replaces one row's outputs by the loss's curvature along each.
    pub fn curvatures(&self, outputs: &mut [f64], target: f64) {
        match self.terms.criterion {
            Criterion::Scalar(loss) if self.smoothing == 0.0 => {
                outputs[0] = usable(loss.curvature(outputs[0], target));
            }
            Criterion::Scalar(loss) => outputs[0] = self.bend(loss, outputs[0], target).1,
            Criterion::Softmax(_) => {
                let (_, excess) = into_probabilities(outputs);
                // `1 − p` would cancel for the top class.
                let complement = |p: f64| if p > 0.5 { -(-excess).exp_m1() } else { 1.0 - p };
                outputs.iter_mut().for_each(|p| *p = usable(*p * complement(*p)));
            }
        }
    }

    /// The loss's typical curvature, `mean ℓ′² / mean ℓ`, and the share of the rows with a slope
    /// that have any curvature of their own.
    pub fn texture<T: Real>(&self, sample: &Population<T>, params: &[f64]) -> Result<(f64, f64)> {
        let means = sample.mean(4, 40, |batch, sums| {
            self.for_each_row(params, batch, |_, outputs, target, weight| {
                let curved = match self.terms.criterion {
                    Criterion::Scalar(loss) => loss.curvature(outputs[0], target) > 0.0,
                    Criterion::Softmax(_) => true,
                };
                let value = self.terms.criterion.evaluate(outputs, target);
                let slope: f64 = outputs.iter().map(|slope| slope * slope).sum();
                let row =
                    [slope, value.abs(), f64::from(curved && slope > 0.0), f64::from(slope > 0.0)];
                sums.iter_mut().zip(row).for_each(|(sum, term)| *sum += weight * term);
            });
        })?;
        let or_one = |ratio: f64| if ratio.is_finite() { ratio } else { 1.0 };
        Ok((or_one(means[0] / means[1]), or_one(means[2] / means[3])))
    }
}

/// Curvature that is negative, NaN or close to underflow counts as none.
fn usable(curvature: f64) -> f64 {
    if curvature > 1e-200 { curvature } else { 0.0 }
}

impl BlockLoss for Surface<'_> {
    fn n_values(&self) -> usize {
        if self.smoothing > 0.0 { 3 } else { 1 }
    }

    fn evaluate(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
        let (Criterion::Scalar(loss), true) = (self.terms.criterion, self.smoothing > 0.0) else {
            return self.terms.criterion.evaluate_block(outputs, targets, values);
        };
        let rows = targets.len();
        for (i, (output, &target)) in outputs.iter_mut().zip(targets).enumerate() {
            let exact = Tangent::new(loss, *output, target);
            let tangent = exact.proximal(loss, target, self.smoothing);
            values[i] = tangent.value + 0.5 * self.smoothing * tangent.slope * tangent.slope;
            values[rows + i] = exact.value;
            values[2 * rows + i] = exact.value - tangent.height(*output);
            *output = tangent.slope;
        }
    }
}
