//! The sample's rows under some scores, with what the loss makes of them.

use super::design::Design;
use crate::kernel;
use crate::objective::Criterion;
use crate::online::row::parabola::{BLOCK_ROWS, Blurred, least_curvature, smooth_parabolas};
use crate::portable::*;

#[derive(Clone, Debug, Default)]
pub struct Scored {
    // For each output of each row.
    pub scores: Vec<f64>,
    pub derivatives: Vec<f64>,
    /// The parabolas that stand in for the loss. They are zero for a row that is left out.
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// Each row's loss.
    pub losses: Vec<f64>,
    /// The estimated loss of all rows. It is infinite if any is not a number.
    pub total: f64,
}

impl Scored {
    pub fn reserve(&mut self, len: usize) {
        let Self { scores, derivatives, slopes, curvatures, losses, .. } = self;
        for vector in [scores, derivatives, slopes, curvatures, losses] {
            kernel::reserve(vector, len);
        }
    }

    /// Sets the losses and their derivatives from the scores.
    pub fn evaluate(&mut self, design: &Design, criterion: Criterion) {
        self.derivatives.clone_from(&self.scores);
        self.losses.resize(design.targets.len(), 0.0);
        criterion.evaluate_block(&mut self.derivatives, &design.targets, &mut self.losses);
        self.add_up(design);
    }

    /// Sets the total from the losses.
    pub fn add_up(&mut self, design: &Design) {
        self.total =
            Some(design.sum(&self.losses)).filter(|sum| !sum.is_nan()).unwrap_or(f64::INFINITY);
    }

    /// Sets the parabolas of scores that have been evaluated.
    pub fn find_parabolas(
        &mut self,
        design: &Design,
        criterion: Criterion,
        blur: f64,
        typical_error: f64,
    ) {
        let Self { scores, derivatives, slopes, curvatures, losses, .. } = self;
        slopes.clone_from(derivatives);
        curvatures.resize(scores.len(), 0.0);
        if let Criterion::Scalar(loss) = criterion {
            for start in (0..scores.len()).step_by(BLOCK_ROWS) {
                let block = start..scores.len().min(start + BLOCK_ROWS);
                let rows =
                    [&scores[block.clone()], &design.targets[block.clone()], &[blur; BLOCK_ROWS]];
                smooth_parabolas(loss, rows, &mut slopes[block.clone()], &mut curvatures[block]);
            }
            for (at, _) in design.weighted_rows() {
                if !slopes[at].is_finite() {
                    let parabola =
                        Blurred { loss, target: design.targets[at], blur }.at(scores[at]);
                    (slopes[at], curvatures[at]) = (parabola.slope, parabola.curvature);
                }
                let floor = least_curvature((losses[at], derivatives[at]), typical_error);
                curvatures[at] = curvatures[at].max(floor);
            }
        } else {
            kernel::vectorized(
                #[inline(always)]
                || {
                    for (curvature, slope) in curvatures.iter_mut().zip(&*slopes) {
                        // Each class has a logistic loss against the others, and misses by this much.
                        let miss = slope.abs().min(1.0 - f64::EPSILON);
                        let floor = least_curvature((-kernel::ln_1p(-miss), miss), typical_error);
                        *curvature = (miss * (1.0 - miss)).max(floor);
                    }
                },
            );
        }
        let n_outputs = criterion.n_outputs();
        for (at, _) in design.weights.iter().enumerate().filter(|(_, weight)| **weight == 0.0) {
            slopes[at * n_outputs..][..n_outputs].fill(0.0);
            curvatures[at * n_outputs..][..n_outputs].fill(0.0);
        }
    }
}
