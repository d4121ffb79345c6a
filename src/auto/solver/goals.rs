//! How accurate the fit has to be, and how much of that rounding allows.

use super::super::problem::LossKind;
use super::state::{Accuracy, Solver, Stage};
use crate::kernel::Real;
use crate::portable::*;

/// The default tolerance for a smooth loss.
pub const SMOOTH_TOLERANCE: f64 = 1e-6;
/// The default tolerance for a kinked loss, whose gap falls only in proportion to the smoothing.
pub const KINKED_TOLERANCE: f64 = 1e-3;
/// A small, smooth problem is polished until the gain that is left is this fraction of the scale.
/// The error of the coefficients is about its square root.
const SMOOTH_POLISH: f64 = 1e-20;
/// The same fraction for a kinked loss.
const KINKED_POLISH: f64 = 1e-7;
/// The scale is at least this fraction of a typical starting loss, even if most rows fit exactly.
const LEAST_SCALE: f64 = 1e-9;
/// The relative rounding error of a summed loss.
const SUM_NOISE: f64 = 1e-14;
/// At most this fraction of the scale is blamed on the rounding of predictions.
const MAX_PREDICTION_NOISE: f64 = 1e-3;

impl<T: Real> Solver<'_, T> {
    /// Whether a row's loss can be huge without moving the optimum much.
    pub(super) fn resists_outliers(&self) -> bool {
        self.survey.loss_shape.kind != LossKind::Squared && !self.problem.loss_shape.classifies
    }

    /// What the tolerance is relative to: the objective, without the outliers' excess.
    pub(super) fn scale(&self) -> f64 {
        let objective = self.point.objective().abs();
        if !self.resists_outliers() {
            return objective;
        }
        (self.typical.loss + self.point.penalty)
            .max(LEAST_SCALE * self.first_typical.positive_loss)
            .min(objective)
    }

    /// `mean ℓ′² / mean ℓ`, which has the units of curvature even where the loss has none.
    pub(super) fn typical_curvature(&self) -> f64 {
        let curvature = self.typical.square_slope / self.scale();
        if curvature.is_normal() { curvature } else { 1.0 }
    }

    pub(super) fn tolerance(&self) -> f64 {
        match (self.accuracy, self.survey.loss_shape.kind) {
            (Accuracy::Tolerance(tolerance), _) => tolerance,
            (_, LossKind::Kinked) => KINKED_TOLERANCE,
            _ => SMOOTH_TOLERANCE,
        }
    }

    /// The duality gap that has to be proved.
    pub(super) fn target(&self) -> f64 {
        self.relative_target() * self.scale()
    }

    /// Half the tolerance is left for rounding to `f32`.
    pub(super) fn relative_target(&self) -> f64 {
        let share = if size_of::<T>() < size_of::<f64>() { 0.5 } else { 1.0 };
        share * self.tolerance() / (1.0 + self.tolerance())
    }

    /// The gain to polish down to, if this problem is polished.
    pub(super) fn polish(&self) -> Option<f64> {
        let is_kinked = self.survey.loss_shape.kind == LossKind::Kinked;
        let fraction = if is_kinked { KINKED_POLISH } else { SMOOTH_POLISH };
        (self.accuracy == Accuracy::Polished && self.stepper.plan.polishes())
            .then(|| (fraction * self.scale()).max(self.rounding().powi(2)))
    }

    /// The gain that the solver is working towards.
    pub(super) fn goal(&self) -> f64 {
        let searching =
            matches!(self.stage, Stage::Searching { .. }) && self.problem.smoothing > 0.0;
        self.polish().filter(|_| !searching).unwrap_or(f64::INFINITY).min(self.target())
    }

    /// The rounding error of a prediction, in units whose square is a loss.
    pub(super) fn rounding(&self) -> f64 {
        let terms = self.stepper.measured.norms.iter().zip(&self.point.params);
        let offsets =
            self.survey.offset_size * self.survey.loss_shape.curvature.unwrap_or(1.0).sqrt();
        2.0 * f64::EPSILON * (terms.map(|(norm, param)| norm * param.abs()).sum::<f64>() + offsets)
    }

    /// The rounding error of the objective.
    pub fn noise(&self) -> f64 {
        self.noise_at(self.point.value().abs())
    }

    /// The rounding error of a sum of losses that comes to `value`.
    pub(super) fn noise_at(&self, value: f64) -> f64 {
        let scale = self.scale();
        let of_predictions = self.rounding() * (scale / self.data.rows as f64).sqrt();
        // The envelope is worked out from tangents up to `μ·slope` away.
        let reach = self.problem.smoothing * self.first_typical.square_slope;
        SUM_NOISE * value + of_predictions.min(MAX_PREDICTION_NOISE * scale) + f64::EPSILON * reach
    }
}
