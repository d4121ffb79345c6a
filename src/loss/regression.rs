//! Losses for real and count targets.

use super::Loss;
use crate::error::{self, Result};
use crate::portable::*;

/// `½(p − y)²`: least squares, which predicts the mean.
///
/// ```
/// use talweg::{Loss, SquaredLoss};
/// assert_eq!(SquaredLoss.value_and_derivative(5.0, 2.0), (4.5, 3.0));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SquaredLoss;

impl Loss for SquaredLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        0.5 * (prediction - target) * (prediction - target)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        prediction - target
    }

    fn curvature(&self, _: f64, _: f64) -> f64 {
        1.0
    }

    fn is_likelihood(&self) -> bool {
        true
    }

    fn expected_curvature(&self, _: f64) -> Option<f64> {
        Some(1.0)
    }
}

/// `½r²` where `r = |p − y| ≤ δ`, and `δ(r − ½δ)` beyond: least squares that resists outliers.
///
/// ```
/// use talweg::{HuberLoss, Loss};
/// assert_eq!(HuberLoss::new(1.0).value_and_derivative(5.0, 2.0), (2.5, 1.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HuberLoss {
    delta: f64,
}

impl HuberLoss {
    /// `delta` is positive, and in the units of the target.
    pub fn new(delta: f64) -> Self {
        Self { delta }
    }
}

impl Loss for HuberLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        let slope = self.derivative(prediction, target);
        slope * (prediction - target - 0.5 * slope)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        (prediction - target).max(-self.delta).min(self.delta)
    }

    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        f64::from((prediction - target).abs() <= self.delta)
    }

    fn validate(&self) -> Result<()> {
        error::positive("Huber's delta", self.delta)
    }
}

/// `max(q(y − p), (q − 1)(y − p))`: the pinball loss, which predicts the `q`-quantile.
///
/// ```
/// use talweg::{Loss, QuantileLoss};
/// assert_eq!(QuantileLoss::new(0.75).value(1.0, 5.0), 3.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuantileLoss {
    quantile: f64,
}

impl QuantileLoss {
    /// `quantile` lies strictly between 0 and 1; 0.5 is the median.
    pub fn new(quantile: f64) -> Self {
        Self { quantile }
    }
}

impl Loss for QuantileLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        self.derivative(prediction, target) * (prediction - target)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        (1.0 - self.quantile) * f64::from(prediction > target)
            - self.quantile * f64::from(prediction < target)
    }

    fn curvature(&self, _: f64, _: f64) -> f64 {
        0.0
    }

    fn validate(&self) -> Result<()> {
        error::fraction("the quantile", self.quantile)
    }
}

/// `eᵖ − yp + y ln y − y`: half the Poisson deviance, for targets `y ≥ 0`.
///
/// The model predicts the logarithm `p` of the expected count.
///
/// ```
/// use talweg::{Loss, PoissonLoss};
/// assert!(PoissonLoss.value(3.0_f64.ln(), 3.0) < 1e-15);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoissonLoss;

impl Loss for PoissonLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        if target == 0.0 {
            return prediction.exp();
        }
        // In this form, large counts do not cancel.
        let excess = prediction - target.ln();
        target * (excess.exp_m1() - excess)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        prediction.exp() - target
    }

    fn curvature(&self, prediction: f64, _: f64) -> f64 {
        prediction.exp()
    }

    fn expected_curvature(&self, prediction: f64) -> Option<f64> {
        Some(prediction.exp())
    }

    fn has_dispersion(&self) -> bool {
        false
    }

    #[inline]
    fn accepts(&self, target: f64) -> bool {
        target >= 0.0
    }
}
