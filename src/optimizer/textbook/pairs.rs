//! Keeping each weight of a sparse model beside the one number of state that it needs, for the length of
//! an epoch. A non-zero then costs one cache line.

use super::backlog::Backlog;
use super::state::State;
use super::update::{Account, charged};
use crate::kernel::{self, Real};
use crate::portable::*;

/// The number that is kept beside each weight.
#[derive(Clone, Copy, PartialEq)]
pub enum Companion {
    /// There is none, and the weights stay in the model.
    Nothing,
    /// The weight as it would be without the L1 penalty.
    FreeWeight,
    /// The sum of the weight's changes, each times the `scale_sum` from before it.
    WeightedChanges,
    /// The rule's slot.
    Slot,
}

/// A linear model's weights, each divided by the backlog's scale.
#[derive(Clone, Default)]
pub struct ScaledWeights {
    /// It is `None` while the model and the state are up to date.
    pub companion: Option<Companion>,
    pub pairs: Vec<[f64; 2]>,
    pub backlog: Backlog,
}

impl ScaledWeights {
    pub fn load<T: Real>(&mut self, companion: Companion, state: &State, weights: &[T]) {
        // The plain rule allows every weight the same.
        let threshold = state.accounts.first().map_or(0.0, |account| account.allowed);
        self.backlog = Backlog { threshold, ..Backlog::default() };
        self.companion = Some(companion);
        self.pairs.clear();
        if companion == Companion::Nothing {
            return;
        }
        kernel::reserve(&mut self.pairs, weights.len());
        self.pairs.extend(weights.iter().map(|w| w.widen()).enumerate().map(|(at, w)| {
            match companion {
                Companion::FreeWeight => [w, w - state.accounts[at].applied],
                Companion::Slot => [w, state.slots[at]],
                _ => [w, 0.0],
            }
        }));
    }

    /// Does all that was put off, and gives the numbers back to the model and the state.
    pub fn unload<T: Real>(&mut self, state: &mut State, weights: &mut [T]) {
        let Some(companion) = self.companion.take() else { return };
        let Backlog { scale, threshold, scale_sum, .. } = self.backlog;
        if companion == Companion::Nothing && scale != 1.0 {
            weights.iter_mut().for_each(|w| *w = T::narrow(scale * w.widen()));
        }
        for (at, &[mut w, other]) in self.pairs.iter().enumerate() {
            match companion {
                Companion::FreeWeight => {
                    w = charged(w, other, threshold);
                    state.accounts[at] =
                        Account { allowed: scale * threshold, applied: scale * (w - other) };
                }
                Companion::WeightedChanges => state.iterate_sum[at] += scale_sum * w - other,
                Companion::Slot => state.slots[at] = other,
                Companion::Nothing => {}
            }
            weights[at] = T::narrow(scale * w);
        }
    }
}
