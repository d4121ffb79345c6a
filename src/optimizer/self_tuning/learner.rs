//! `SelfTuning` as the driver sees it: gathering batches, and keeping the model up to date.

use super::super::driver::{Examples, Learner, Stability};
use super::prodigy::Prodigy;
use super::screen::{EpochRows, Screen};
use crate::data::Source;
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::model::{
    Model, Scratch, Sums, accumulate, linear_form, params_mut_of, params_of, with_scorer,
};
use crate::objective::{Limits, Objective, Terms};

#[derive(Clone, Debug, Default)]
pub struct TuningState {
    pub batches: u64,
    pub prodigy: Prodigy,
    pub screen: Screen,
}

#[derive(Clone, Debug, Default)]
pub struct TuningLearner {
    pub batch_size: usize,
    /// The unfinished batch: its sums, its rows, and the mean sample weight up to its last row.
    sums: Sums,
    pending: usize,
    mean_weight: f64,
    epoch: EpochRows,
    scratch: Scratch,
}

impl Learner for TuningLearner {
    type State = TuningState;

    fn begin<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        _: Option<&dyn Source<M::Scalar>>,
        _: &dyn Objective,
    ) -> Result<()> {
        let params = params_of(model);
        if state.prodigy.iterate.len() != params.len() || state.batches == 0 {
            state.prodigy = Prodigy::starting_at(params);
            state.screen = Screen { damped_rows: state.screen.damped_rows, ..Screen::default() };
        }
        state.screen.has_wild_row = false;
        *self = Self { sums: Sums::new(params.len()), ..Self::new(self.batch_size) };
        state.prodigy.write_probe(params_mut_of(model));
        Ok(())
    }

    fn learn<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        mut examples: Examples<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let terms = loss.terms();
        if linear_form(model).is_none() {
            return Ok(self.learn_batches(state, model, examples, terms));
        }
        examples.through_basis(model, |view, rows| {
            Ok(self.learn_batches(state, view, rows.clone(), terms))
        })
    }

    fn end<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        _: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        if self.pending > 0 {
            self.finish_batch(state, model, loss.terms());
        }
        state.screen.end_epoch(core::mem::take(&mut self.epoch));
        state.prodigy.write_average(params_mut_of(model));
        match state.prodigy.is_finite() {
            true => Ok(()),
            false => Err(Error::Diverged { step: state.batches, rate: f64::NAN }),
        }
    }

    fn show<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        _: &dyn Objective,
        look: &mut dyn FnMut(&Self, &TuningState, &M),
    ) -> Result<()> {
        state.prodigy.write_average(params_mut_of(model));
        look(self, state, model);
        state.prodigy.write_probe(params_mut_of(model));
        Ok(())
    }

    /// The method starts again from the edited model.
    fn edited(&self, state: &mut TuningState) {
        state.prodigy = Prodigy::default();
    }

    fn rate(&self, _: &TuningState) -> f64 {
        f64::NAN
    }

    fn validate(&self, state: &TuningState, n_params: usize) -> Result<()> {
        error::positive("the batch size", self.batch_size as f64)?;
        let TuningState { batches, prodigy, screen } = state;
        let is_sound = prodigy.updates <= *batches && screen.damped_rows < 1 << 62;
        error::setting(
            "a count in the optimizer's state",
            *batches as f64,
            is_sound,
            "consistent",
        )?;
        if *batches == 0 || prodigy.vectors().iter().all(|vector| vector.is_empty()) {
            return Ok(());
        }
        error::positive("the optimizer's distance", prodigy.distance)?;
        prodigy.vectors().into_iter().try_for_each(|vector| {
            same_count("parameters for this used optimizer", vector.len(), n_params)
        })
    }

    fn applies_limits(&self) -> bool {
        true
    }

    fn updates(&self, state: &TuningState) -> Option<u64> {
        Some(state.batches)
    }

    fn batch_size(&self) -> usize {
        self.batch_size
    }

    fn stability(&self, state: &TuningState) -> Stability {
        if state.screen.has_wild_row { Stability::Clipped } else { Stability::Unknown }
    }

    fn limited_rows(&self, state: &TuningState) -> u64 {
        state.screen.damped_rows
    }
}

impl TuningLearner {
    pub fn new(batch_size: usize) -> Self {
        Self { batch_size, ..Self::default() }
    }

    /// Returns the rows' summed loss, by relative weight.
    fn learn_batches<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        mut examples: Examples<M::Scalar>,
        terms: Terms,
    ) -> f64 {
        let mut total = 0.0;
        while examples.len() > 0 {
            let rows = examples.take_batch(self.batch_size - self.pending);
            with_scorer(model, true, |scorer| {
                accumulate(scorer, &terms.criterion, rows, &mut self.sums, &mut self.scratch)
            });
            self.epoch.add_rows(rows);
            self.pending += rows.len();
            self.mean_weight = examples.seen.mean_weight();
            total += core::mem::take(&mut self.sums.split().1[0]) / self.mean_weight;
            if self.pending == self.batch_size {
                self.finish_batch(state, model, terms);
            }
        }
        total
    }

    fn finish_batch<M: Model>(&mut self, state: &mut TuningState, model: &mut M, terms: Terms) {
        let rows = core::mem::take(&mut self.pending);
        let per_row = 1.0 / self.batch_size as f64;
        let to_mean = per_row / self.mean_weight;
        let (gradient, _) = self.sums.split();
        let norm = to_mean * kernel::norm(gradient);
        self.epoch.add_norm(norm);
        if let Some(factor) = state.screen.admit(norm, rows) {
            gradient.iter_mut().for_each(|slope| *slope *= factor * to_mean);
            let n_penalized = if terms.penalty.is_zero() { 0 } else { model.n_penalized() };
            for (at, weight) in params_of(model)[..n_penalized].iter().enumerate() {
                gradient[at] += rows as f64 * per_row * terms.penalty_of(at).slope(weight.widen());
            }
            let limits = terms.limits.map_or(&[][..], Limits::entries);
            state.prodigy.drop_blocked_slopes(gradient, limits);
            state.prodigy.update(gradient, state.screen.yardstick());
            state.prodigy.project(limits);
            state.prodigy.write_probe(params_mut_of(model));
        }
        state.batches += 1;
        self.sums.0.fill(0.0);
    }
}
