//! The parabola that stands in for one row's loss, from the loss's value and derivative alone.

use super::root::root;
use crate::loss::{LogisticLoss, Loss};
use crate::objective::Criterion;
use crate::portable::*;

/// The most rows that are worked on at once. Their numbers then fit the first-level cache.
pub const BLOCK_ROWS: usize = 32;
/// The implicit step is solved to this fraction of its length, or of the blur if that is shorter.
const ACCURACY: f64 = 1e-2;
/// The blur is at least this fraction of the prediction, so that rounding does not erase it.
const LEAST_BLUR: f64 = 1e-12;
/// The minimum of a row's parabola is at most this many of the row's errors away.
const TURNING_ERRORS: f64 = 4.0;

/// A loss is smooth within the blur if the middle one of three slopes lies this close to the mean of
/// the other two, as a fraction of their difference. At a kink, it equals one of them, and that fraction is ½.
const SMOOTH: f64 = 0.45;

/// A difference that is below this fraction of its terms has lost too many digits, and is summed afresh.
const CANCELLED: f64 = 1e-6;

/// A parabola in a row's prediction, by its slope and curvature at the present prediction.
#[derive(Clone, Copy)]
pub struct Parabola {
    pub slope: f64,
    pub curvature: f64,
}

impl Parabola {
    /// What [`Blurred::at`] gives for a smooth loss, from its slopes at the prediction and at `blur`
    /// to either side. The slope is the loss's own, as an average would bias a log link. It is NaN if the
    /// loss is not smooth there.
    #[inline(always)]
    fn through_slopes([low, middle, high]: [f64; 3], blur: f64) -> Self {
        let bend = 0.5 * (low + high) - middle;
        let is_smooth = bend.abs() <= SMOOTH * (high - low);
        Self {
            slope: if is_smooth { middle } else { f64::NAN },
            curvature: (high - low) / (2.0 * blur),
        }
    }
}

/// [`Blurred::at`] for a block of rows. `slopes` comes with the loss's derivatives at the predictions.
/// A row's slope becomes NaN if its loss is not smooth within its blur.
#[inline(always)]
pub fn smooth_parabolas(
    loss: &dyn Loss,
    [predictions, targets, blurs]: [&[f64]; 3],
    slopes: &mut [f64],
    curvatures: &mut [f64],
) {
    let n_rows = slopes.len().min(BLOCK_ROWS);
    let (predictions, blurs, curvatures) =
        (&predictions[..n_rows], &blurs[..n_rows], &mut curvatures[..n_rows]);
    let blur = |at: usize| widened(blurs[at], predictions[at]);
    let (mut low, mut high) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
    for at in 0..n_rows {
        (low[at], high[at]) = (predictions[at] - blur(at), predictions[at] + blur(at));
    }
    loss.differentiate_block(&mut low[..n_rows], targets);
    loss.differentiate_block(&mut high[..n_rows], targets);
    for at in 0..n_rows {
        let parabola = Parabola::through_slopes([low[at], slopes[at], high[at]], blur(at));
        (slopes[at], curvatures[at]) = (parabola.slope, parabola.curvature);
    }
}

/// A blur that is wide enough to survive the rounding of `prediction`.
#[inline(always)]
fn widened(blur: f64, prediction: f64) -> f64 {
    blur.max(LEAST_BLUR * prediction.abs())
}

/// One row's implicit step.
#[derive(Clone, Copy, Default)]
pub struct RowStep {
    /// The change of the row's prediction.
    pub moved: f64,
    /// The weighted slope and curvature of the row's parabola, where the step ends.
    pub slope: f64,
    pub curvature: f64,
}

/// One row's loss, with any kink averaged over the predictions within `blur`. That gives it a curvature.
#[derive(Clone, Copy)]
pub struct Blurred<'a> {
    pub loss: &'a dyn Loss,
    pub target: f64,
    pub blur: f64,
}

impl<'a> Blurred<'a> {
    /// The loss, the target and the prediction that one output learns from. Each class of a softmax
    /// has a logistic loss against all the others. `scores` starts with the row's own, and `total` is theirs.
    #[inline(always)]
    pub fn of_output(
        criterion: Criterion<'a>,
        (scores, total): (&[f64], &mut ClassTotal),
        target: f64,
        output: usize,
    ) -> (&'a dyn Loss, f64, f64) {
        match criterion {
            Criterion::Scalar(loss) => (loss, target, scores[0]),
            _ => {
                let prediction = total.lead(&scores[..criterion.n_outputs()], output);
                (&LogisticLoss, f64::from(target as usize == output), prediction)
            }
        }
    }

    /// The step of a row whose `xᵀPx` is `variance`. It is all zeros if the numbers overflow.
    pub fn step(self, prediction: f64, weight: f64, variance: f64, typical_error: f64) -> RowStep {
        let (moved, curvature) = self.implicit_step(prediction, weight * variance);
        let at_end = self.loss.value_and_derivative(prediction + moved, self.target);
        let curvature = weight * curvature.max(least_curvature(at_end, typical_error));
        // If the L1 penalty holds all of a row's weights, its slope still counts.
        let slope = if variance > 0.0 { -moved / variance } else { weight * at_end.1 };
        if (slope + curvature).is_finite() {
            RowStep { moved, slope, curvature }
        } else {
            RowStep::default()
        }
    }

    /// The parabola that touches this loss at `prediction`.
    pub fn at(self, prediction: f64) -> Parabola {
        let blur = widened(self.blur, prediction);
        let low = prediction - blur;
        let high = prediction + blur;
        // Slopes are cheaper than values, and are enough where the loss is smooth.
        let slopes = [low, prediction, high].map(|point| self.loss.derivative(point, self.target));
        let smooth = Parabola::through_slopes(slopes, 0.5 * (high - low));
        if smooth.slope.is_finite() {
            return smooth;
        }
        let [low_slope, _, high_slope] = slopes;
        let [low_value, high_value] = [low, high].map(|point| self.loss.value(point, self.target));
        // The two values may cancel, but convexity puts their secant between the two slopes.
        let slope = ((high_value - low_value) / (high - low)).max(low_slope).min(high_slope);
        Parabola { slope, curvature: ((high_slope - low_slope) / (high - low)).max(0.0) }
    }

    /// The implicit step `δ = −variance · slope(prediction + δ)`, and the curvature where it ends.
    /// Such a step cannot overshoot (Toulis and Airoldi, 2017).
    pub fn implicit_step(self, prediction: f64, variance: f64) -> (f64, f64) {
        let Parabola { slope, mut curvature } = self.at(prediction);
        let newton = -slope / (1.0 / variance + curvature);
        if newton.abs() <= ACCURACY * self.blur {
            return (newton, curvature);
        }
        let direction = -slope.signum();
        let imbalance = |length: f64| {
            let there = self.at(prediction + direction * length);
            curvature = there.curvature;
            length + direction * variance * there.slope
        };
        let guess = if newton.is_finite() { newton.abs() } else { self.blur };
        // The imbalance rises at least as fast as the length, so it bounds the length's error.
        let is_close = |length: f64, value: f64| value.abs() <= ACCURACY * length.min(self.blur);
        let length = root(-variance * slope.abs(), guess, imbalance, is_close);
        (direction * length, curvature)
    }
}

/// The least curvature that a row contributes. Even on a straight part of the loss it must add
/// some, or the weights would never settle. The row's parabola then has its minimum a few errors
/// away. That error is the row's own, or `typical_error` if that is larger.
#[inline(always)]
pub fn least_curvature((value, slope): (f64, f64), typical_error: f64) -> f64 {
    slope.abs() / (TURNING_ERRORS * typical_error.max(value / slope.abs()))
}

/// The sum of `exp(score − top)` over a row's classes. With it, a row costs O(classes) in all.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClassTotal {
    top: f64,
    /// It is zero until it is first needed.
    sum: f64,
}

impl ClassTotal {
    /// One class's score, minus the log-sum-exp of the other scores.
    fn lead(&mut self, scores: &[f64], class: usize) -> f64 {
        let mut others = self.sum - (scores[class] - self.top).exp();
        if !(others.is_finite() && others > CANCELLED * self.sum.max(1.0)) {
            let rest = || scores[..class].iter().chain(&scores[class + 1..]);
            self.top = rest().copied().fold(f64::MIN, f64::max);
            others = rest().map(|score| (score - self.top).exp()).sum();
            self.sum = others + (scores[class] - self.top).exp();
        }
        scores[class] - self.top - others.ln()
    }

    /// Moves one of the scores.
    pub fn shift(&mut self, score: &mut f64, by: f64) {
        if self.sum > 0.0 {
            let rest = self.sum - (*score - self.top).exp();
            let is_accurate = rest > CANCELLED * self.sum;
            self.sum = if is_accurate { rest + (*score + by - self.top).exp() } else { 0.0 };
        }
        *score += by;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::{PoissonLoss, QuantileLoss, SquaredLoss};

    #[test]
    fn the_step_is_the_kalman_filters_for_squares_and_stops_at_a_kink() {
        let squared = Blurred { loss: &SquaredLoss, target: 8.0, blur: 0.5 };
        let (moved, curvature) = squared.implicit_step(0.0, 3.0);
        assert!((moved - 6.0).abs() < 1e-12 && (curvature - 1.0).abs() < 1e-12);
        let median = Blurred { loss: &QuantileLoss::new(0.5), target: 8.0, blur: 0.1 };
        assert!((median.implicit_step(0.0, 1e6).0 - 8.0).abs() < 1e-3);
    }

    #[test]
    fn the_step_comes_back_from_a_prediction_whose_loss_overflows() {
        let poisson = Blurred { loss: &PoissonLoss, target: 20.0, blur: 0.01 };
        for prediction in [300.0, 3000.0] {
            let (moved, _) = poisson.implicit_step(prediction, 1e6);
            assert!((prediction + moved - 20.0_f64.ln()).abs() < 1e-3);
        }
    }
}
