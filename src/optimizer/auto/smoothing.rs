//! Rounding off kinks, for any convex loss, from its value and derivative alone.
//!
//! The Moreau envelope `min_q ℓ(q) + (p − q)²/2μ` is smooth, lies below `ℓ`, and tends to it as `μ`
//! shrinks. Its slope at `p` is a slope of `ℓ` at the minimising `q`, which is what a duality gap
//! needs.

use crate::loss::Loss;

/// A line that stays below the loss, and touches it at `at`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tangent {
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

    /// The tangent at the envelope's `q`, given the one at `p`. Each round stands in the two
    /// nearest tangents for the loss, which is exact at once for a kink between straight pieces.
    pub fn proximal(self, loss: &dyn Loss, target: f64, smoothing: f64) -> Self {
        let far = Self::new(loss, self.at - smoothing * self.slope, target);
        if far.slope == self.slope {
            return far;
        }
        let (mut low, mut high) = if far.at < self.at { (far, self) } else { (self, far) };
        let mut best = self;
        for _ in 0..60 {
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
        let reach = 1e-5 * smoothing * self.slope.abs() + 8.0 * f64::EPSILON * self.at.abs();
        let rise =
            loss.derivative(self.at + reach, target) - loss.derivative(self.at - reach, target);
        if rise > 0.0 { rise / (2.0 * reach + smoothing * rise) } else { 0.0 }
    }
}

/// Whether the derivative jumps: bisects towards its steepest rise, and sees if any rise is left.
pub(super) fn has_kink(loss: &dyn Loss, target: f64) -> bool {
    let probe = |at: f64| (at, loss.derivative(at, target));
    let reach = 3.1 * target.abs() + 10.0;
    let (mut low, mut high) = (probe(-reach), probe(1.01 * reach));
    let rise = high.1 - low.1;
    for _ in 0..300 {
        let middle = probe(0.5 * (low.0 + high.0));
        *(if middle.1 - low.1 > high.1 - middle.1 { &mut high } else { &mut low }) = middle;
    }
    high.1 - low.1 > 1e-7 * rise
}
