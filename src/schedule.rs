//! Step sizes.

use crate::error::{self, Result};

/// The step size `η` of each update. Any closure `Fn(u64) -> f64` is a schedule.
///
/// ```
/// use talweg::{Schedule, Sgd};
///
/// let halving = |step: u64| 0.1 * 0.5_f64.powf((step / 1000) as f64);
/// assert_eq!(halving.rate(2500), 0.025);
/// let optimizer = Sgd::new(halving);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a schedule of step sizes",
    note = "use `Constant::new(0.1)`, `InverseSqrt::new(0.1)` or a closure such as `|step: u64| 0.1`"
)]
pub trait Schedule {
    /// The step size after `step` updates. The count starts at 0, and carries on across epochs
    /// and calls. A rate that is negative or not finite ends training with an error.
    fn rate(&self, step: u64) -> f64;

    /// Checks the schedule's own settings, before any training.
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<F: Fn(u64) -> f64> Schedule for F {
    #[inline]
    fn rate(&self, step: u64) -> f64 {
        self(step)
    }
}

/// The same step size `η` throughout.
///
/// SGD then gets near the optimum fast and stays in a cloud around it, whose size grows with `η`.
///
/// ```
/// use talweg::{Constant, Schedule};
/// assert_eq!(Constant::new(0.1).rate(99), 0.1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Constant {
    #[cfg_attr(feature = "serde", serde(rename = "constant"))]
    rate: f64,
}

impl Constant {
    /// `rate` is positive.
    pub fn new(rate: f64) -> Self {
        Self { rate }
    }
}

impl Schedule for Constant {
    #[inline]
    fn rate(&self, _: u64) -> f64 {
        self.rate
    }

    fn validate(&self) -> Result<()> {
        error::positive("the step size", self.rate)
    }
}

/// The step size `η / √(step + 1)`, under which SGD keeps closing in on the optimum.
///
/// ```
/// use talweg::{InverseSqrt, Schedule};
/// assert_eq!(InverseSqrt::new(1.0).rate(99), 0.1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct InverseSqrt {
    #[cfg_attr(feature = "serde", serde(rename = "inverse_sqrt"))]
    first_rate: f64,
}

impl InverseSqrt {
    /// `first_rate`, the size of the first step, is positive.
    pub fn new(first_rate: f64) -> Self {
        Self { first_rate }
    }
}

impl Schedule for InverseSqrt {
    #[inline]
    fn rate(&self, step: u64) -> f64 {
        self.first_rate / (step as f64 + 1.0).sqrt()
    }

    fn validate(&self) -> Result<()> {
        error::positive("the step size", self.first_rate)
    }
}
