//! Losses for two classes.

use super::Loss;
use crate::kernel;
use crate::portable::*;

/// +1 for the label 1, and −1 for the labels 0 and −1.
#[inline(always)]
fn sign(label: f64) -> f64 {
    if label > 0.0 { 1.0 } else { -1.0 }
}

/// `1 / (1 + e⁻ᶻ)`, to full relative accuracy on both sides.
#[inline]
pub(crate) fn sigmoid(z: f64) -> f64 {
    let small = (-z.abs()).exp();
    (if z >= 0.0 { 1.0 } else { small }) / (1.0 + small)
}

/// `ln(1 + exp(−yp))` with `y = ±1`: logistic regression. Labels are 0/1 or −1/+1.
///
/// The model predicts the log-odds `p` of the label 1.
///
/// ```
/// use talweg::{LogisticLoss, Loss};
/// assert_eq!(LogisticLoss.value_and_derivative(-1000.0, 1.0), (1000.0, -1.0));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogisticLoss;

/// The logistic loss, given `excess = ln(1 + exp(−|prediction|))`, which cannot overflow.
#[inline(always)]
fn logistic_value(prediction: f64, target: f64, excess: f64) -> f64 {
    (-sign(target) * prediction).max(0.0) + excess
}

/// Its derivative, given `small = exp(−|prediction|)`.
#[inline(always)]
fn logistic_slope(prediction: f64, target: f64, small: f64) -> f64 {
    // A branch on the prediction's side would often be mispredicted.
    let is_wrong = f64::from(sign(target) * prediction <= 0.0);
    -sign(target) * small.max(is_wrong) / (1.0 + small)
}

impl Loss for LogisticLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        logistic_value(prediction, target, (-prediction.abs()).exp().ln_1p())
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        -sign(target) / (1.0 + (sign(target) * prediction).exp())
    }

    #[inline]
    fn value_and_derivative(&self, prediction: f64, target: f64) -> (f64, f64) {
        let small = (-prediction.abs()).exp();
        (
            logistic_value(prediction, target, small.ln_1p()),
            logistic_slope(prediction, target, small),
        )
    }

    fn evaluate_block(&self, predictions: &mut [f64], targets: &[f64], values: &mut [f64]) {
        kernel::vectorized(
            #[inline(always)]
            move || {
                // In two short loops, the processor overlaps more rows than in one long loop.
                for (small, prediction) in values.iter_mut().zip(&*predictions) {
                    *small = kernel::exp(-prediction.abs());
                }
                for ((prediction, &target), value) in
                    predictions.iter_mut().zip(targets).zip(values)
                {
                    let small = *value;
                    *value = logistic_value(*prediction, target, kernel::ln_1p(small));
                    *prediction = logistic_slope(*prediction, target, small);
                }
            },
        );
    }

    fn differentiate_block(&self, predictions: &mut [f64], targets: &[f64]) {
        kernel::vectorized(
            #[inline(always)]
            move || {
                for (prediction, &target) in predictions.iter_mut().zip(targets) {
                    *prediction =
                        logistic_slope(*prediction, target, kernel::exp(-prediction.abs()));
                }
            },
        );
    }

    #[inline]
    fn prefers_blocks(&self) -> bool {
        true
    }

    fn curvature(&self, prediction: f64, _: f64) -> f64 {
        let smaller = sigmoid(-prediction.abs());
        smaller * (1.0 - smaller)
    }

    fn curvature_block(&self, predictions: &[f64], _: &[f64], curvatures: &mut [f64]) {
        kernel::vectorized(
            #[inline(always)]
            move || {
                for (curvature, prediction) in curvatures.iter_mut().zip(predictions) {
                    let small = kernel::exp(-prediction.abs());
                    *curvature = small / ((1.0 + small) * (1.0 + small));
                }
            },
        );
    }

    fn expected_curvature(&self, prediction: f64) -> Option<f64> {
        Some(self.curvature(prediction, 1.0))
    }

    fn has_dispersion(&self) -> bool {
        false
    }

    fn is_binary(&self) -> bool {
        true
    }
}

/// `max(0, 1 − yp)` with `y = ±1`: with an L2 penalty, the linear support vector machine.
/// Labels are 0/1 or −1/+1.
///
/// ```
/// use talweg::{HingeLoss, Loss};
/// assert_eq!(HingeLoss.value(0.25, 1.0), 0.75);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HingeLoss;

impl Loss for HingeLoss {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        (1.0 - sign(target) * prediction).max(0.0)
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        if sign(target) * prediction <= 1.0 { -sign(target) } else { 0.0 }
    }

    fn curvature(&self, _: f64, _: f64) -> f64 {
        0.0
    }

    fn is_binary(&self) -> bool {
        true
    }
}
