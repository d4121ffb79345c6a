//! A run at one moment, to go back to.

use core::ops::Range;

use crate::kernel::Real;
use crate::model::{Model, params_mut_of, params_of};
use crate::portable::*;

/// The rows so far, and their total sample weight.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    pub rows: u64,
    pub weight: f64,
}

impl Seen {
    /// Rows without sample weights need no division.
    #[inline(always)]
    pub fn mean_weight(self) -> f64 {
        // Counts are below 2⁶², and a signed number converts faster.
        let rows = self.rows as i64 as f64;
        if self.weight == rows || self.rows == 0 { 1.0 } else { self.weight / rows }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub epochs: u64,
    pub seen: Seen,
}

/// Everything that training changes, apart from the model.
#[derive(Clone, Default)]
pub struct RunState<S> {
    pub counts: Counts,
    pub state: S,
}

/// A model and its optimizer at one moment.
#[derive(Clone, Default)]
pub struct Snapshot<S> {
    pub params: Vec<f64>,
    pub progress: RunState<S>,
}

impl<S: Clone> Snapshot<S> {
    pub fn record<M: Model>(&mut self, model: &M, progress: &RunState<S>) {
        self.params.clear();
        self.params.extend(params_of(model).iter().map(|param| param.widen()));
        self.progress.counts = progress.counts;
        self.progress.state.clone_from(&progress.state);
    }

    pub fn restore<M: Model>(&self, model: &mut M, progress: &mut RunState<S>) {
        set_params(model, &self.params);
        progress.clone_from(&self.progress);
    }
}

/// Parameters that `params` lacks are zero, here and below.
pub fn set_params<M: Model>(model: &mut M, params: &[f64]) {
    let padded = params.iter().copied().chain(core::iter::repeat(0.0));
    params_mut_of(model)
        .iter_mut()
        .zip(padded)
        .for_each(|(param, value)| *param = Real::narrow(value));
}

/// Shows `look` the model with other `params`, and then puts its own back. Only those at `places`
/// are swapped. `own` is memory to keep them in.
pub fn with_params<M: Model, R>(
    model: &mut M,
    (params, places): (&[f64], &[Range<usize>]),
    own: &mut Vec<f64>,
    look: impl FnOnce(&M) -> R,
) -> R {
    own.clear();
    let present = params_mut_of(model);
    for range in places {
        own.extend(present[range.clone()].iter().map(|param| param.widen()));
    }
    for range in places {
        let other = |at: usize| Real::narrow(params.get(at).copied().unwrap_or(0.0));
        range.clone().for_each(|at| present[at] = other(at));
    }
    let result = look(model);
    let present = params_mut_of(model);
    let mut own = own.iter();
    for range in places {
        present[range.clone()]
            .iter_mut()
            .zip(&mut own)
            .for_each(|(param, &own)| *param = Real::narrow(own));
    }
    result
}

/// Like [`with_params`], for all of them.
pub fn with_all_params<M: Model, R>(
    model: &mut M,
    params: &[f64],
    look: impl FnOnce(&M) -> R,
) -> R {
    let all = 0..model.params().len();
    with_params(model, (params, core::slice::from_ref(&all)), &mut Vec::new(), look)
}
