//! The second pass, which estimates the gradient's covariance from few rows as well as from many.
//!
//! A fit moves towards each row, and so hides the share `h` of that row's noise, where `h` is its leverage. A row
//! that has a coefficient to itself shows none. So each squared slope gets `h` times the pooled one added to it.
//! For least squares, that is `e² + h·s²`. Unlike HC2 and HC3, it is still defined where `h` is 1.

use nalgebra::{DMatrix, DVector};

use super::linearizer::{LinearizedBlock, Linearizer};
use super::matrix::{outer_products, symmetric};
use super::sums::KINKED;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::numeric::triangle::Triangle;
use crate::objective::Criterion;
use crate::portable::*;

/// The loss has to be smooth over this many standard errors of a prediction, to either side.
const SMOOTH_ERRORS: f64 = 3.0;
/// Its mean curvature over that range may differ from that at the predictions by this factor. An error in
/// the curvature goes into the standard errors in full.
const CURVATURE_FACTOR: f64 = 1.25;

/// What the first pass has shown. Its vectors and matrices are by the linearizer's variables.
pub struct FirstFindings {
    pub inverse_hessian: Triangle,
    /// Under a penalty, Newton's step to the fit without it. That fit's slopes show the noise.
    pub step: Option<DVector<f64>>,
    /// By output: the slopes' pooled variance, for each unit of curvature.
    pub dispersions: Vec<f64>,
    pub mean_weight: f64,
}

impl FirstFindings {
    /// Moves a block's slopes to the end of any step.
    pub fn correct_slopes<T>(
        &self,
        LinearizedBlock { jacobian, losses, .. }: &mut LinearizedBlock<T>,
    ) {
        let Some(step) = &self.step else { return };
        let n_outputs = self.dispersions.len();
        for (at, curvatures) in losses.curvatures.chunks(n_outputs).enumerate() {
            let moved = jacobian.gradient(at).dot(step.as_slice());
            kernel::add_scaled(
                &mut losses.slopes[at - at % n_outputs..][..n_outputs],
                moved,
                curvatures,
            );
        }
    }

    /// Adds `w³·φ·CGC` to a row's `middle`, where `G = JH⁻¹Jᵀ`. With one output, that is `w²·h·φ·C`.
    fn add_hidden_noise(&self, weight: f64, [curvature, spread]: [&[f64]; 2], middle: &mut [f64]) {
        let n_outputs = self.dispersions.len();
        for (k, middle) in middle.chunks_mut(n_outputs).enumerate() {
            let own = &curvature[k * n_outputs..][..n_outputs];
            for (spread, curvature) in spread.chunks(n_outputs).zip(curvature.chunks(n_outputs)) {
                let factor = weight.powi(3) * kernel::dot(own, spread);
                for ((entry, curvature), other) in
                    middle.iter_mut().zip(curvature).zip(&self.dispersions)
                {
                    *entry += factor * curvature * (self.dispersions[k] * other).sqrt();
                }
            }
        }
    }

    /// For each output, adds the block's curvatures to `sums`, and beside them the secants of its slopes.
    fn add_secants<T: Real>(
        &self,
        block: &LinearizedBlock<T>,
        criterion: Criterion,
        spreads: &[f64],
        sums: &mut [[f64; 2]],
    ) {
        let n_outputs = criterion.n_outputs();
        let mut moved = vec![0.0; n_outputs];
        for at in 0..block.losses.outputs.len() {
            let (row, output) = (at / n_outputs, at % n_outputs);
            let diagonal = at * n_outputs + output;
            let reach = SMOOTH_ERRORS
                * (self.dispersions[output] * self.mean_weight * spreads[diagonal]).sqrt();
            let [low, high] = [-reach, reach].map(|by| {
                moved.copy_from_slice(&block.losses.outputs[row * n_outputs..][..n_outputs]);
                moved[output] += by;
                criterion.evaluate(&mut moved, block.rows.targets_of(row));
                moved[output]
            });
            let secant = (high - low) / (2.0 * reach);
            // The loss may not be defined so far out, and an exact fit has no range to speak of.
            let is_straight = block.losses.curvatures[diagonal] == 0.0 && reach > 0.0;
            if (secant.is_finite() && high != low) || is_straight {
                sums[output][0] += block.rows.weight(row) * block.losses.curvatures[diagonal];
                sums[output][1] += block.rows.weight(row) * secant;
            }
        }
    }

    /// The gradient's covariance. The noise that the rows show is left out unless they `are_independent`.
    pub fn meat<T: Real>(
        &self,
        linearizer: &Linearizer<T>,
        are_independent: bool,
    ) -> Result<DMatrix<f64>> {
        let criterion = linearizer.terms.criterion;
        let (n_outputs, len) = (criterion.n_outputs(), linearizer.stride().pow(2));
        // The curvature of a family of distributions is known to be smooth.
        let is_smooth = match criterion {
            Criterion::Scalar(loss) => loss.expected_curvature(0.0).is_some(),
            Criterion::Softmax(_) => true,
            Criterion::Vector(_) => false,
        };
        let mut sums = kernel::zeroed(len + 2 * n_outputs);
        linearizer.scan(|_, rows, _| {
            linearizer.add_blocks(rows, &mut sums, |block, sums, [spreads, middles]| {
                let (meat, secants) = sums.split_at_mut(len);
                block.jacobian.sandwiches(&self.inverse_hessian, spreads);
                if !is_smooth {
                    self.add_secants(block, criterion, spreads, secants.as_chunks_mut().0);
                }
                self.correct_slopes(block);
                let LinearizedBlock { rows, jacobian, losses } = block;
                outer_products(
                    &losses.slopes,
                    n_outputs,
                    |row| f64::from(are_independent) * rows.weight(row),
                    middles,
                );
                let matrices = losses
                    .curvatures
                    .chunks(n_outputs.pow(2))
                    .zip(spreads.chunks(n_outputs.pow(2)));
                for (row, (middle, pair)) in
                    middles.chunks_mut(n_outputs.pow(2)).zip(matrices).enumerate()
                {
                    self.add_hidden_noise(rows.weight(row), pair.into(), middle);
                }
                jacobian.add_products(middles, meat);
            });
            Ok(())
        })?;
        linearizer.data.all_reduce(&mut sums)?;
        let differ = |&[curvature, secant]: &[f64; 2]| {
            curvature > CURVATURE_FACTOR * secant || secant > CURVATURE_FACTOR * curvature
        };
        if sums[len..].as_chunks().0.iter().any(differ) {
            return Err(KINKED);
        }
        Ok(symmetric(&sums[..len], linearizer.n_params()))
    }
}
