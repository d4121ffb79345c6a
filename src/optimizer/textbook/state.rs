//! What an optimizer was told, and what it remembers. Checkpoints store exactly this.

use super::rule::Rule;
use crate::error::{self, Result, same_count};
use crate::kernel::{self, Real};
use crate::shuffle::DEFAULT_SEED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Method {
    GradientDescent,
    Sgd,
    MiniBatch(usize),
}

impl Method {
    pub fn batch_size(self) -> usize {
        match self {
            Self::GradientDescent => usize::MAX,
            Self::Sgd => 1,
            Self::MiniBatch(size) => size,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::GradientDescent => "GradientDescent",
            Self::Sgd => "Sgd",
            Self::MiniBatch(_) => "MiniBatch",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(super) struct Settings {
    pub method: Method,
    pub rule: Rule,
    pub shuffle: bool,
    pub seed: u64,
    pub averaging: bool,
    /// The updates that averaging leaves out.
    pub average_from: u64,
}

impl Settings {
    pub fn new(method: Method) -> Self {
        let (rule, shuffle) = (Rule::Plain, method != Method::GradientDescent);
        Self { method, rule, shuffle, seed: DEFAULT_SEED, averaging: false, average_from: 0 }
    }

    pub fn validate(&self) -> Result<()> {
        error::positive("the batch size", self.method.batch_size() as f64)?;
        self.rule.validate()
    }

    /// Whether the update that follows `step` earlier ones counts towards the average.
    pub fn averages(&self, step: u64) -> bool {
        self.averaging && step >= self.average_from
    }
}

/// Counts, apart from the vectors so that a snapshot can copy those without allocating.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Counts {
    pub steps: u64,
    pub epochs: u64,
    /// The iterates in `iterate_sum`.
    pub averaged: u64,
    /// The rows seen, and their total weight. A row's step goes by its weight over the mean.
    pub rows: u64,
    pub weight: f64,
}

/// All in `f64`, so that the squares of `f32` gradients neither overflow nor vanish.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct State {
    pub counts: Counts,
    pub n_params: usize,
    pub first: Vec<f64>,
    pub second: Vec<f64>,
    /// Between calls the model holds the average, and the iterate waits here.
    pub iterate: Vec<f64>,
    pub iterate_sum: Vec<f64>,
}

impl State {
    fn lengths(settings: &Settings, n_params: usize) -> [usize; 4] {
        let Settings { rule, averaging, .. } = *settings;
        let kept = [rule.keeps_first(), rule.keeps_second(), averaging, averaging];
        kept.map(|kept| if kept { n_params } else { 0 })
    }

    fn vectors(&self) -> [&Vec<f64>; 4] {
        [&self.first, &self.second, &self.iterate, &self.iterate_sum]
    }

    fn vectors_mut(&mut self) -> [&mut Vec<f64>; 4] {
        [&mut self.first, &mut self.second, &mut self.iterate, &mut self.iterate_sum]
    }

    /// Checks that this state can go on with a model of `n_params` parameters.
    pub fn check(&self, settings: &Settings, n_params: usize) -> Result<()> {
        let Counts { steps, epochs, averaged, rows, weight } = self.counts;
        if steps > 0 {
            same_count("parameters for this used optimizer", self.n_params, n_params)?;
        }
        for (vector, length) in self.vectors().iter().zip(Self::lengths(settings, self.n_params)) {
            same_count("numbers in the optimizer's state", length, vector.len())?;
        }
        let largest = steps.max(epochs).max(rows);
        let sound = largest < 1 << 62 && averaged <= steps && weight >= 0.0;
        error::setting("a count in the optimizer's state", largest as f64, sound, "consistent")
    }

    /// Sizes an unused state for its model.
    pub fn prepare(&mut self, settings: &Settings, n_params: usize) {
        self.n_params = n_params;
        for (vector, length) in
            self.vectors_mut().into_iter().zip(Self::lengths(settings, n_params))
        {
            vector.resize(length, 0.0);
        }
    }

    pub fn is_finite(&self) -> bool {
        self.vectors().iter().all(|vector| kernel::first_non_finite(vector).is_none())
    }

    fn copy_from(&mut self, other: &Self) {
        (self.counts, self.n_params) = (other.counts, other.n_params);
        self.vectors_mut()
            .into_iter()
            .zip(other.vectors())
            .for_each(|(to, from)| to.clone_from(from));
    }

    fn average<T: Real>(&self) -> impl Iterator<Item = T> {
        self.iterate_sum.iter().map(|sum| T::narrow(sum / self.counts.averaged as f64))
    }

    /// Puts the iterate in place of the average. If the model holds something else, its owner has
    /// set it, and averaging starts again from there.
    pub fn resume_iterate<T: Real>(&mut self, params: &mut [T]) {
        if self.counts.averaged == 0 {
            return;
        }
        if self.average::<T>().eq(params.iter().copied()) {
            params.iter_mut().zip(&self.iterate).for_each(|(param, &w)| *param = T::narrow(w));
        } else {
            self.counts.averaged = 0;
            self.iterate_sum.fill(0.0);
        }
    }

    /// Puts the average in place of the iterate.
    pub fn publish_average<T: Real>(&mut self, params: &mut [T]) {
        if self.counts.averaged > 0 {
            self.iterate.iter_mut().zip(&*params).for_each(|(w, param)| *w = param.widen());
            params.iter_mut().zip(self.average()).for_each(|(param, mean)| *param = mean);
        }
    }
}

/// A model and its optimizer at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Snapshot {
    params: Vec<f64>,
    state: State,
}

impl Snapshot {
    pub fn record<T: Real>(&mut self, params: &[T], state: &State) {
        self.params.clear();
        self.params.extend(params.iter().map(|param| param.widen()));
        self.state.copy_from(state);
    }

    pub fn restore<T: Real>(&self, params: &mut [T], state: &mut State) {
        params.iter_mut().zip(&self.params).for_each(|(param, &old)| *param = T::narrow(old));
        state.copy_from(&self.state);
    }

    /// Exchanges parameters with a model; a second call changes them back.
    pub fn swap_params<T: Real>(&mut self, params: &mut [T]) {
        for (param, other) in params.iter_mut().zip(&mut self.params) {
            (*param, *other) = (T::narrow(*other), param.widen());
        }
    }
}
