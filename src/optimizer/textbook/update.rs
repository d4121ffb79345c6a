//! The update, as a lecture gives it: `w ← w − η·g`, where `g` is a batch's mean gradient.

use crate::objective::penalty::{Penalty, soft_threshold};

/// The plain rule. Like every [rule](super::UpdateRule), it returns the step size that it used.
#[inline(always)]
pub fn descend(w: &mut f64, gradient: f64, rate: f64) -> f64 {
    *w -= rate * gradient;
    rate
}

/// One parameter's update, from the loss's mean gradient. `rule` is [`descend`] at this step's
/// rate, or one that takes its place.
#[inline(always)]
pub fn update(
    w: &mut f64,
    gradient: f64,
    penalty: Penalty,
    rule: impl FnOnce(&mut f64, f64) -> f64,
    l1: L1Step,
) {
    let rate = rule(w, gradient + penalty.l2 * *w);
    match l1 {
        L1Step::None => {}
        L1Step::Proximal => *w = soft_threshold(*w, rate * penalty.l1),
        L1Step::Cumulative { account, is_adaptive } => {
            account.decay((1.0 - rate * penalty.l2).max(0.0));
            if is_adaptive {
                account.charge_in_gradients(w, rate, penalty.l1);
            } else {
                account.charge(w, rate * penalty.l1);
            }
        }
    }
}

/// How the L1 penalty follows an update.
pub enum L1Step<'a> {
    None,
    /// For full batches, whose gradient has no noise.
    Proximal,
    /// A noisy gradient knocks a weight off zero further than one proximal step brings it back.
    Cumulative {
        account: &'a mut Account,
        is_adaptive: bool,
    },
}

/// The cumulative L1 penalty of one weight (Tsuruoka, Tsujii and Ananiadou, 2009).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    /// How far the penalty could have moved it in all, and how far it has.
    pub allowed: f64,
    pub applied: f64,
}

/// A weight after the penalty, which could have moved it by `allowed` in all. `free` is what the
/// weight would be if the penalty had never moved it.
#[inline(always)]
pub fn charged(w: f64, free: f64, allowed: f64) -> f64 {
    let next = soft_threshold(free, allowed);
    // The weight never crosses zero, and is exactly zero where it would.
    if next * w > 0.0 || w.is_nan() { next } else { 0.0 }
}

impl Account {
    /// Moves `w` towards zero by what is outstanding, and stops there.
    #[inline(always)]
    pub fn charge(&mut self, w: &mut f64, amount: f64) {
        self.allowed += amount;
        let next = charged(*w, *w - self.applied, self.allowed);
        self.applied += next - *w;
        *w = next;
    }

    /// Like [`charge`](Self::charge), for an account that counts gradients instead of distances. An
    /// adaptive rule needs that. Its `rate` is enormous until a weight has had a gradient, and a
    /// distance carried over from then would hold the weight at zero for good.
    #[inline(always)]
    pub fn charge_in_gradients(&mut self, w: &mut f64, rate: f64, l1: f64) {
        let is_moving = rate > 0.0;
        let mut in_gradients = if is_moving { *w / rate } else { 0.0 };
        self.charge(&mut in_gradients, if is_moving { l1 } else { 0.0 });
        // A parameter without a penalty keeps its bits.
        *w = if is_moving & (l1 > 0.0) { in_gradients * rate } else { *w };
    }

    /// The L2 penalty shrinks the account along with the weight.
    #[inline(always)]
    pub fn decay(&mut self, factor: f64) {
        self.allowed *= factor;
        self.applied *= factor;
    }
}
