//! How a gradient becomes an update.

use super::loops::CompiledRule;
use super::update::descend;
use crate::error::{self, Result};
use crate::kernel::{Real, precompiled};
use crate::portable::*;

/// How one parameter's gradient becomes its update, under [`Sgd`](crate::Sgd),
/// [`MiniBatch`](crate::MiniBatch) or [`GradientDescent`](crate::GradientDescent).
///
/// [`Rule`] is the built-in one. Yours runs in the same loops, and is saved in a checkpoint if it
/// derives serde's traits. The `custom_rule` example has AdamW.
///
/// ```
/// use talweg::UpdateRule;
/// use talweg::prelude::*;
///
/// /// Nesterov's momentum, as PyTorch writes it.
/// struct Nesterov(f64);
///
/// impl UpdateRule for Nesterov {
///     fn n_slots(&self) -> usize {
///         1
///     }
///
///     fn update(&self, rate: f64, _: u64) -> impl Fn(&mut f64, f64, &mut [f64]) -> f64 {
///         move |w, gradient, velocity| {
///             velocity[0] = self.0 * velocity[0] + gradient;
///             *w -= rate * (gradient + self.0 * velocity[0]);
///             rate / (1.0 - self.0)
///         }
///     }
/// }
///
/// let (data, truth) = talweg::synthetic::regression(1000, 3, 0)?;
/// let mut model = LinearModel::new(3);
/// let mut optimizer = GradientDescent::new(Constant::new(0.1)).with_rule(Nesterov(0.9));
/// optimizer.fit(&mut model, &data, &SquaredLoss, 100)?;
/// assert!((model.weights() - truth).norm() < 0.2);
/// # Ok::<(), talweg::Error>(())
/// ```
pub trait UpdateRule {
    /// How many numbers it keeps for each parameter, at most 4. They start at zero.
    fn n_slots(&self) -> usize;

    /// Returns the update to apply after `step` earlier updates, at the schedule's `rate`.
    ///
    /// The closure is called for each parameter. It gets the parameter, its gradient including that
    /// of the L2 penalty, and its slots. It must move the parameter and return the effective step
    /// size. Any L1 penalty is then applied with that step size.
    fn update(&self, rate: f64, step: u64) -> impl Fn(&mut f64, f64, &mut [f64]) -> f64;

    /// Whether a gradient of zero changes nothing. Steps on sparse rows then cost O(non-zeros),
    /// unless there is a penalty.
    fn ignores_zeros(&self) -> bool {
        false
    }

    /// Whether it divides by the gradient's size, so that a step is about `rate` long at most.
    fn is_adaptive(&self) -> bool {
        false
    }

    /// Checks the rule's own settings, before any training.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// This method and those below affect only speed. This one says whether the rule is `w ← w − ηg`,
    /// whose penalties can be put off.
    #[doc(hidden)]
    fn is_plain(&self) -> bool {
        false
    }

    /// Runs `work` on this rule. An enum calls it once for each variant, so that each gets a loop
    /// without branches.
    #[doc(hidden)]
    #[inline(always)]
    fn specialized<R>(&self, mut work: impl FnMut(&Self) -> R) -> R {
        work(self)
    }

    /// The loops that it is compiled into.
    #[doc(hidden)]
    fn loops<T: Real>(&self) -> CompiledRule<'_, T>
    where
        Self: Sized,
    {
        CompiledRule(self)
    }
}

/// The built-in [`UpdateRule`]s: how a gradient `g` and a step size `η` become an update.
///
/// `g` includes the gradient of the L2 penalty. An L1 penalty is applied after each update. It
/// moves each weight towards zero by `l1` times the weight's effective step size, and stops at
/// zero. Unless the batch is the whole epoch, any unused part of that move is carried forward, so
/// that zeros stay zero (Tsuruoka et al., 2009). AdaGrad and Adam carry it forward in units of the
/// gradient, so that it shrinks along with the weight's step size.
///
/// ```
/// use talweg::prelude::*;
///
/// let usual = Sgd::new(Constant::new(1e-3)).with_rule(Rule::adam());
/// let heavy = Sgd::new(Constant::new(1e-3)).with_rule(Rule::Momentum { beta: 0.99 });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
}

/// `1 / (1 − βᵗ)` for the update that follows `step` earlier ones.
#[inline(always)]
fn unbias(beta: f64, step: u64) -> f64 {
    // Past this, `βᵗ` is below the rounding of 1, and not worth its time.
    const FORGOTTEN: f64 = 40.0;
    let t = step as f64 + 1.0;
    if t * (1.0 - beta) > FORGOTTEN { 1.0 } else { 1.0 / (1.0 - beta.powf(t)) }
}

impl UpdateRule for Rule {
    #[inline(always)]
    fn n_slots(&self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Momentum { .. } | Self::AdaGrad { .. } => 1,
            Self::Adam { .. } => 2,
        }
    }

    #[inline(always)]
    fn update(&self, rate: f64, step: u64) -> impl Fn(&mut f64, f64, &mut [f64]) -> f64 {
        let (rule, unbiases) = match *self {
            rule @ Self::Adam { beta1, beta2, .. } => {
                (rule, (unbias(beta1, step), unbias(beta2, step)))
            }
            rule => (rule, (1.0, 1.0)),
        };
        #[inline(always)]
        move |w, g, slots| match rule {
            Self::Plain => descend(w, g, rate),
            Self::Momentum { beta } => {
                slots[0] = beta * slots[0] + g;
                descend(w, slots[0], rate) / (1.0 - beta)
            }
            Self::AdaGrad { epsilon } => {
                slots[0] += g * g;
                descend(w, g, rate / (slots[0].sqrt() + epsilon))
            }
            Self::Adam { beta1, beta2, epsilon } => {
                slots[0] = beta1 * slots[0] + (1.0 - beta1) * g;
                slots[1] = beta2 * slots[1] + (1.0 - beta2) * g * g;
                descend(w, slots[0] * unbiases.0, rate / ((slots[1] * unbiases.1).sqrt() + epsilon))
            }
        }
    }

    fn ignores_zeros(&self) -> bool {
        matches!(self, Self::Plain | Self::AdaGrad { .. })
    }

    #[inline(always)]
    fn is_adaptive(&self) -> bool {
        matches!(self, Self::AdaGrad { .. } | Self::Adam { .. })
    }

    fn validate(&self) -> Result<()> {
        let decay = |name, beta: f64| {
            error::setting(name, beta, (0.0..1.0).contains(&beta), "at least 0 and below 1")
        };
        match *self {
            Self::Plain => Ok(()),
            Self::Momentum { beta } => decay("beta", beta),
            Self::AdaGrad { epsilon } => error::positive("epsilon", epsilon),
            Self::Adam { beta1, beta2, epsilon } => {
                decay("beta1", beta1).and(decay("beta2", beta2))?;
                error::positive("epsilon", epsilon)
            }
        }
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        matches!(self, Self::Plain)
    }

    fn loops<T: Real>(&self) -> CompiledRule<'_, T> {
        fn erase<T: Real>(rule: &Rule) -> CompiledRule<'_, T> {
            CompiledRule(rule)
        }
        precompiled!(erase, fn(&Rule) -> CompiledRule<'_, T>)(self)
    }

    #[inline(always)]
    fn specialized<R>(&self, mut work: impl FnMut(&Self) -> R) -> R {
        match *self {
            Self::Plain => work(&Self::Plain),
            Self::Momentum { beta } => work(&Self::Momentum { beta }),
            Self::AdaGrad { epsilon } => work(&Self::AdaGrad { epsilon }),
            Self::Adam { beta1, beta2, epsilon } => work(&Self::Adam { beta1, beta2, epsilon }),
        }
    }
}
