//! Updates that touch only a batch's active parameters, for any model.
//!
//! The timeline has the backlog after each update, and knows how far each parameter has come. A
//! parameter catches up with the difference when it is next read.

use super::backlog::Backlog;
use super::state::{State, Step};
use crate::data::Row;
use crate::kernel::{self, Real};
use crate::model::{Model, params_mut_of};
use crate::portable::*;

/// The timeline is restarted once it has more moments than there are parameters, but never before
/// it has this many.
const LEAST_MOMENTS: usize = 1024;
/// Marks a parameter that the unfinished batch has read.
const ACTIVE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Timeline {
    moments: Vec<Backlog>,
    /// The moment that each parameter has reached.
    reached: Vec<u32>,
    active: Vec<usize>,
    /// Whether the unfinished batch counts all parameters as active.
    pub everything: bool,
}

impl Timeline {
    pub fn new(n_params: usize) -> Self {
        let mut moments = Vec::with_capacity(2);
        moments.push(Backlog::default());
        Self {
            moments,
            reached: vec![0; n_params],
            active: Vec::with_capacity(n_params),
            everything: false,
        }
    }

    /// Brings the parameters that `x` reads up to date, and lists them.
    pub fn activate<M: Model>(&mut self, state: &mut State, model: &mut M, x: Row<M::Scalar>) {
        let known = self.active.len();
        let Self { moments, reached, active, .. } = self;
        if moments.len() == 1 {
            return model.active_params(x, &mut |range| {
                active.extend(
                    range.filter(|&at| core::mem::replace(&mut reached[at], ACTIVE) != ACTIVE),
                );
            });
        }
        model.active_params(x, &mut |range| {
            active.extend(range.filter(|&at| reached[at] != ACTIVE))
        });
        let n_penalized = model.n_penalized();
        let params = params_mut_of(model);
        let mut count = known;
        for position in known..self.active.len() {
            // A model may name a parameter twice.
            let at = self.active[position];
            if self.reached[at] != ACTIVE {
                self.catch_up(state, params, n_penalized, at);
                self.reached[at] = ACTIVE;
                self.active[count] = at;
                count += 1;
            }
        }
        self.active.truncate(count);
    }

    /// Lists the parameters at `places` too, whether or not a row has read them.
    #[inline]
    pub fn keep_active<T: Real>(
        &mut self,
        state: &mut State,
        params: &mut [T],
        n_penalized: usize,
        places: &[usize],
    ) {
        for &at in places {
            if self.reached[at] != ACTIVE && !self.everything {
                self.catch_up(state, params, n_penalized, at);
                self.reached[at] = ACTIVE;
                self.active.push(at);
            }
        }
    }

    pub fn activate_all<T: Real>(
        &mut self,
        state: &mut State,
        params: &mut [T],
        n_penalized: usize,
    ) {
        self.settle(state, params, n_penalized);
        self.everything = true;
    }

    #[inline]
    fn catch_up<T: Real>(
        &self,
        state: &mut State,
        params: &mut [T],
        n_penalized: usize,
        at: usize,
    ) {
        let then = self.moments[self.reached[at] as usize];
        let now = self.moments[self.moments.len() - 1];
        let mut w = params[at].widen();
        let shrinks = at < n_penalized;
        if let Some(sum) = state.iterate_sum.get_mut(at) {
            *sum += w * if shrinks {
                (now.scale_sum - then.scale_sum) / then.scale
            } else {
                now.averaged - then.averaged
            };
        }
        if shrinks {
            let factor = now.scale / then.scale;
            w *= factor;
            if let Some(account) = state.accounts.get_mut(at) {
                account.decay(factor);
                account.charge(&mut w, (now.threshold - then.threshold) * now.scale);
            }
            params[at] = T::narrow(w);
        }
    }

    /// The norm of the unfinished batch's `gradient`, which is zero outside the active parameters.
    pub fn norm(&self, gradient: &[f64]) -> f64 {
        if self.everything {
            return kernel::norm(gradient);
        }
        self.active.iter().fold(0.0, |norm, &at| norm.hypot(gradient[at]))
    }

    /// Has `apply` update the active parameters, and notes what the others have missed. If that cannot
    /// be done, it brings all up to date, and has `apply` update them all.
    pub fn update<T: Real>(
        &mut self,
        state: &mut State,
        step: Step,
        params: &mut [T],
        apply: impl FnOnce(&mut State, Option<&[usize]>, &mut [T]),
    ) {
        let last = self.moments[self.moments.len() - 1];
        let is_full = self.moments.len() > params.len().clamp(LEAST_MOMENTS, ACTIVE as usize / 2);
        let is_lazy = !(self.everything || step.full_batch || is_full);
        let Some(next) = last.after(step.rate, step.penalty, step.averaged).filter(|_| is_lazy)
        else {
            self.settle(state, params, step.n_penalized);
            return apply(state, None, params);
        };
        apply(state, Some(&self.active), params);
        if next != last {
            self.moments.push(next);
        }
        let now = self.moments.len() as u32 - 1;
        self.active.drain(..).for_each(|at| self.reached[at] = now);
    }

    /// Brings the parameters at `places` up to date, between two batches.
    pub fn bring_up_to_date<T: Real>(
        &mut self,
        state: &mut State,
        params: &mut [T],
        n_penalized: usize,
        places: &[usize],
    ) {
        let now = self.moments.len() as u32 - 1;
        for &at in places {
            if self.reached[at] != now {
                self.catch_up(state, params, n_penalized, at);
                self.reached[at] = now;
            }
        }
    }

    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.moments.len() == 1 && self.active.is_empty()
    }

    /// Brings every parameter up to date, and starts the timeline again.
    pub fn settle<T: Real>(&mut self, state: &mut State, params: &mut [T], n_penalized: usize) {
        if self.moments.len() > 1 {
            for at in (0..params.len()).filter(|&at| self.reached[at] != ACTIVE) {
                self.catch_up(state, params, n_penalized, at);
            }
            self.reached.fill(0);
            self.moments.truncate(1);
        }
        // Rows that are waiting lose their list, so their update has to visit everything.
        self.everything = !self.active.is_empty();
        self.active.drain(..).for_each(|at| self.reached[at] = 0);
    }
}
