//! How a gradient becomes an update.

use crate::error::{self, Result};
use crate::kernel::{self, Real};
use crate::penalty::{Penalty, soft_threshold};

/// How a gradient `g` and a step size `η` become an update.
///
/// `g` includes the L2 penalty. An L1 penalty follows each update as a proximal step: it moves each
/// weight towards zero, by `l1` times that weight's effective step size, and stops there.
///
/// ```
/// use talweg::prelude::*;
///
/// let usual = Sgd::new(Constant::new(1e-3)).with_rule(Rule::adam());
/// let heavy = Sgd::new(Constant::new(1e-3)).with_rule(Rule::Momentum { beta: 0.99 });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Rule {
    /// `w ← w − ηg`.
    #[default]
    Plain,
    /// `v ← βv + g`, then `w ← w − ηv`.
    Momentum {
        /// At least 0, and below 1.
        beta: f64,
    },
    /// `G ← G + g²`, then `w ← w − ηg / (√G + ε)`.
    AdaGrad {
        /// Positive.
        epsilon: f64,
    },
    /// `m ← β₁m + (1 − β₁)g` and `v ← β₂v + (1 − β₂)g²`, then `w ← w − ηm̂ / (√v̂ + ε)`, where
    /// `m̂ = m / (1 − β₁ᵗ)` and `v̂ = v / (1 − β₂ᵗ)` at the `t`-th update.
    Adam {
        /// At least 0, and below 1.
        beta1: f64,
        /// At least 0, and below 1.
        beta2: f64,
        /// Positive.
        epsilon: f64,
    },
}

/// One update of a run of parameters.
pub(super) struct Update<'a, T> {
    pub params: &'a mut [T],
    /// A sum, which `to_mean` scales. It is left at zero.
    pub gradient: &'a mut [f64],
    pub to_mean: f64,
    /// The rule's running gradient and running square, where it keeps them.
    pub first: &'a mut [f64],
    pub second: &'a mut [f64],
    pub penalty: Penalty,
}

impl Rule {
    /// Momentum with `β = 0.9`.
    pub fn momentum() -> Self {
        Self::Momentum { beta: 0.9 }
    }

    /// AdaGrad with `ε = 1e-10`.
    pub fn adagrad() -> Self {
        Self::AdaGrad { epsilon: 1e-10 }
    }

    /// Adam with `β₁ = 0.9`, `β₂ = 0.999` and `ε = 1e-8`.
    pub fn adam() -> Self {
        Self::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }
    }

    pub(super) fn validate(self) -> Result<()> {
        let decay = |name, beta: f64| {
            error::setting(name, beta, (0.0..1.0).contains(&beta), "at least 0 and below 1")
        };
        match self {
            Self::Plain => Ok(()),
            Self::Momentum { beta } => decay("beta", beta),
            Self::AdaGrad { epsilon } => error::positive("epsilon", epsilon),
            Self::Adam { beta1, beta2, epsilon } => {
                decay("beta1", beta1).and(decay("beta2", beta2))?;
                error::positive("epsilon", epsilon)
            }
        }
    }

    /// Checks step sizes. Past `η·l2 = 1`, the penalty would flip weights instead of shrinking them.
    pub(super) fn check_rates(self, rates: &[f64], penalty: Penalty) -> Result<()> {
        let l2 = if self.keeps_second() { 0.0 } else { penalty.l2 };
        if rates.iter().fold(true, |valid, &rate| valid & (rate >= 0.0) & (rate * l2 <= 1.0)) {
            return Ok(());
        }
        rates.iter().try_for_each(|&rate| {
            error::non_negative("the step size", rate)?;
            error::setting("the step size times l2", rate * l2, rate * l2 <= 1.0, "at most 1")
        })
    }

    pub(super) fn keeps_first(self) -> bool {
        matches!(self, Self::Momentum { .. } | Self::Adam { .. })
    }

    pub(super) fn keeps_second(self) -> bool {
        matches!(self, Self::AdaGrad { .. } | Self::Adam { .. })
    }

    /// Makes the update that follows `step` earlier ones.
    pub(super) fn apply<T: Real>(self, update: Update<T>, rate: f64, step: u64) {
        let Update { params, gradient, to_mean, first, second, penalty } = update;
        let slots = params.iter_mut().zip(gradient);
        let slope =
            move |w: &T, sum: &mut f64| std::mem::take(sum) * to_mean + penalty.l2 * w.widen();
        let advance = move |w: &mut T, change: f64, effective_rate: f64| {
            *w = T::narrow(soft_threshold(w.widen() - change, effective_rate * penalty.l1));
        };
        kernel::vectorized(
            #[inline(always)]
            move || match self {
                Self::Plain => {
                    for (w, sum) in slots {
                        advance(w, rate * slope(w, sum), rate);
                    }
                }
                Self::Momentum { beta } => {
                    for ((w, sum), v) in slots.zip(first) {
                        *v = beta * *v + slope(w, sum);
                        advance(w, rate * *v, rate / (1.0 - beta));
                    }
                }
                Self::AdaGrad { epsilon } => {
                    for ((w, sum), squares) in slots.zip(second) {
                        let g = slope(w, sum);
                        let rate = adagrad_rate(squares, g, rate, epsilon);
                        advance(w, rate * g, rate);
                    }
                }
                Self::Adam { beta1, beta2, epsilon } => {
                    let unbias = |beta: f64| 1.0 / (1.0 - beta.powf(step as f64 + 1.0));
                    let (unbias1, unbias2) = (unbias(beta1), unbias(beta2));
                    for (((w, sum), m), v) in slots.zip(first).zip(second) {
                        let g = slope(w, sum);
                        *m = beta1 * *m + (1.0 - beta1) * g;
                        *v = beta2 * *v + (1.0 - beta2) * g * g;
                        let rate = rate / ((*v * unbias2).sqrt() + epsilon);
                        advance(w, rate * *m * unbias1, rate);
                    }
                }
            },
        );
    }
}

/// Adds `slope²` to `squares`, and returns the parameter's own step size.
#[inline(always)]
pub(super) fn adagrad_rate(squares: &mut f64, slope: f64, rate: f64, epsilon: f64) -> f64 {
    *squares += slope * slope;
    rate / (squares.sqrt() + epsilon)
}
