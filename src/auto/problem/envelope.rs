//! Rounding off kinks, for any convex loss, from its value and derivative alone.
//!
//! The Moreau envelope `min_q ℓ(q) + (p − q)²/2μ` is smooth, lies below `ℓ`, and tends to it as `μ`
//! shrinks. Its slope at `p` is a slope of `ℓ` at the minimising `q`, which is what a duality gap
//! needs.

use crate::loss::Loss;

/// The most cutting planes in one search. That many reach the rounding error on a curved loss.
const MAX_CUTS: usize = 60;
/// The fraction of the envelope's width over which its curvature is measured.
const CURVATURE_REACH: f64 = 1e-5;
/// A prediction beyond any that data could cause.
const FAR: f64 = 1e30;
/// The length, in Newton steps, of a jump that tests for a tail. It passes the minimum of a
/// parabola, but stays on an exponential tail.
const TAIL_STEPS: f64 = 4.0;

/// A line that stays below the loss, and touches it at `at`.
#[derive(Clone, Copy, Debug)]
pub struct Tangent {
    pub at: f64,
    pub value: f64,
    pub slope: f64,
}

impl Tangent {
    pub fn new(loss: &dyn Loss, at: f64, target: f64) -> Self {
        let (value, slope) = loss.value_and_derivative(at, target);
        Self { at, value, slope }
    }

    pub fn height(self, at: f64) -> f64 {
        self.value + self.slope * (at - self.at)
    }

    /// The Fenchel–Young gap of this tangent's slope, at the point where `exact` touches the loss.
    /// It is the smaller of two forms. The second is an upper bound that does not cancel, however
    /// large the loss is.
    pub fn gap_below(self, exact: Self) -> f64 {
        let by_slopes = (exact.slope - self.slope) * (exact.at - self.at);
        (exact.value - self.height(exact.at)).min(by_slopes).max(0.0)
    }

    /// A distance from `at` that rounding cannot hide.
    pub fn resolution(at: f64) -> f64 {
        8.0 * f64::EPSILON * at.abs()
    }

    /// Whether the loss rises anywhere on the way to infinity, in the direction of `sign`.
    pub fn ever_rises(loss: &dyn Loss, target: f64, sign: f64) -> bool {
        sign.signum() * loss.derivative((FAR + 2.0 * target.abs()).copysign(sign), target) > 0.0
    }

    /// Whether the loss falls from here for ever, without reaching its floor.
    pub fn is_on_tail(self, loss: &dyn Loss, target: f64, curvature: f64) -> bool {
        let later = loss.derivative(self.at - TAIL_STEPS * self.slope / curvature, target);
        later / self.slope > 0.0 && !Self::ever_rises(loss, target, -self.slope)
    }

    /// The tangent at the envelope's `q`, given the tangent at `p`. Each round replaces the loss by
    /// its two nearest tangents. For a kink between straight pieces, one round is exact.
    pub fn proximal(self, loss: &dyn Loss, target: f64, smoothing: f64) -> Self {
        let far = Self::new(loss, self.at - smoothing * self.slope, target);
        if far.slope == self.slope {
            return far;
        }
        let (mut low, mut high) = if far.at < self.at { (far, self) } else { (self, far) };
        let mut best = self;
        for _ in 0..MAX_CUTS {
            let corner = low.at + (low.value - high.height(low.at)) / (high.slope - low.slope);
            let corner = corner.max(low.at).min(high.at);
            let slope = ((self.at - corner) / smoothing).max(low.slope).min(high.slope);
            let at = self.at - smoothing * slope;
            best = Self { at, value: low.height(at).max(high.height(at)), slope };
            let next = Self::new(loss, at, target);
            let size = low.value.abs() + high.value.abs() + (at * (high.slope - low.slope)).abs();
            if next.value - best.value <= 4.0 * f64::EPSILON * size {
                break;
            }
            *(if next.slope > slope { &mut high } else { &mut low }) = next;
        }
        best
    }

    /// The envelope's curvature, given that this is its proximal tangent.
    pub fn envelope_curvature(self, loss: &dyn Loss, target: f64, smoothing: f64) -> f64 {
        let reach = CURVATURE_REACH * smoothing * self.slope.abs() + Self::resolution(self.at);
        let rise =
            loss.derivative(self.at + reach, target) - loss.derivative(self.at - reach, target);
        if rise > 0.0 { rise / (2.0 * reach + smoothing * rise) } else { 0.0 }
    }
}

/// A loss's envelope, as a loss.
pub struct Envelope<'a> {
    pub loss: &'a dyn Loss,
    pub smoothing: f64,
}

impl Envelope<'_> {
    fn tangent(&self, prediction: f64, target: f64) -> Tangent {
        Tangent::new(self.loss, prediction, target).proximal(self.loss, target, self.smoothing)
    }
}

impl Loss for Envelope<'_> {
    fn value(&self, prediction: f64, target: f64) -> f64 {
        self.value_and_derivative(prediction, target).0
    }

    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        self.tangent(prediction, target).slope
    }

    fn value_and_derivative(&self, prediction: f64, target: f64) -> (f64, f64) {
        let Tangent { value, slope, .. } = self.tangent(prediction, target);
        (value + 0.5 * self.smoothing * slope * slope, slope)
    }

    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        self.tangent(prediction, target).envelope_curvature(self.loss, target, self.smoothing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::QuantileLoss;

    #[test]
    fn an_outlier_adds_no_gap() {
        let loss = QuantileLoss::new(0.5);
        let target = 1e12 + 0.1;
        let exact = Tangent::new(&loss, 0.3, target);
        assert_eq!(exact.proximal(&loss, target, 0.7).gap_below(exact), 0.0);
    }
}
