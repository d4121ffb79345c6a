//! Losses for amounts that are positive and skewed, such as costs.

use super::Loss;
use crate::error::{self, Result};
use crate::portable::*;

/// `ye⁻ᵖ + p − ln y − 1`: half the Gamma deviance. It suits targets `y > 0` whose standard
/// deviation is proportional to their mean.
///
/// The model predicts the logarithm `p` of the mean.
///
/// ```
/// use talweg::{GammaLoss, Loss};
/// assert_eq!(GammaLoss.derivative(0.0, 3.0), -2.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GammaLoss;

impl Loss for GammaLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        let excess = prediction - target.ln();
        (-excess).exp_m1() + excess
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        1.0 - self.curvature(prediction, target)
    }

    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        target * (-prediction).exp()
    }

    fn is_likelihood(&self) -> bool {
        true
    }

    fn expected_curvature(&self, _: f64) -> Option<f64> {
        Some(1.0)
    }

    #[inline]
    fn accepts(&self, target: f64) -> bool {
        target > 0.0
    }
}

/// Half the Tweedie deviance, for targets `y ≥ 0` that are often exactly zero, such as claims. Its
/// derivative is `μ¹⁻ʳ(μ − y)`, for the mean `μ = eᵖ` and the power `r`.
///
/// The model predicts the logarithm `p` of the mean.
///
/// ```
/// use talweg::{Loss, TweedieLoss};
/// assert_eq!(TweedieLoss::new(1.5).value(0.0, 0.0), 2.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TweedieLoss {
    power: f64,
}

impl TweedieLoss {
    /// `power` lies strictly between 1, which is Poisson's, and 2, which is Gamma's.
    pub fn new(power: f64) -> Self {
        Self { power }
    }

    /// `μ²⁻ʳ` and `yμ¹⁻ʳ`.
    #[inline]
    fn terms(&self, prediction: f64, target: f64) -> (f64, f64) {
        let falling =
            if target == 0.0 { 0.0 } else { target * ((1.0 - self.power) * prediction).exp() };
        (((2.0 - self.power) * prediction).exp(), falling)
    }
}

impl Loss for TweedieLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        let up = 2.0 - self.power;
        let down = 1.0 - self.power;
        if target == 0.0 {
            return (up * prediction).exp() / up;
        }
        // In this form, large targets do not cancel.
        let excess = prediction - target.ln();
        target.powf(up) * ((up * excess).exp_m1() / up - (down * excess).exp_m1() / down)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        let (rising, falling) = self.terms(prediction, target);
        rising - falling
    }

    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        let (rising, falling) = self.terms(prediction, target);
        (2.0 - self.power) * rising + (self.power - 1.0) * falling
    }

    fn is_likelihood(&self) -> bool {
        true
    }

    fn expected_curvature(&self, prediction: f64) -> Option<f64> {
        Some(((2.0 - self.power) * prediction).exp())
    }

    #[inline]
    fn accepts(&self, target: f64) -> bool {
        target >= 0.0
    }

    fn validate(&self) -> Result<()> {
        error::setting(
            "Tweedie's power",
            self.power,
            self.power > 1.0 && self.power < 2.0,
            "strictly between 1 and 2",
        )
    }
}
