//! The elastic net.

use crate::error::{self, Result};
use crate::kernel::{self, Real};

/// `l1·‖w‖₁ + ½·l2·‖w‖²`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

impl Penalty {
    #[inline]
    pub fn validate(self) -> Result<()> {
        error::non_negative("the L1 penalty", self.l1)?;
        error::non_negative("the L2 penalty", self.l2)
    }

    #[inline(always)]
    pub fn times(self, factor: f64) -> Self {
        Self { l1: factor * self.l1, l2: factor * self.l2 }
    }

    pub fn is_zero(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    pub fn value<T: Real>(self, weights: &[T]) -> f64 {
        let mut value = 0.0;
        if self.l1 > 0.0 {
            value += self.l1 * weights.iter().map(|w| w.widen().abs()).sum::<f64>();
        }
        if self.l2 > 0.0 {
            value += 0.5 * self.l2 * kernel::dot(weights, weights);
        }
        value
    }

    /// The derivative for one weight, taking that of `|w|` at zero as zero.
    #[inline(always)]
    pub fn slope(self, weight: f64) -> f64 {
        self.l2 * weight + if weight == 0.0 { 0.0 } else { self.l1.copysign(weight) }
    }
}

/// Moves `value` towards zero by `amount`, and stops there. NaN stays NaN.
#[inline(always)]
pub(crate) fn soft_threshold(value: f64, amount: f64) -> f64 {
    value - value.max(-amount).min(amount)
}
