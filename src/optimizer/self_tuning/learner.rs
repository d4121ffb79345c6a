//! `SelfTuning` as the driver sees it: gathering batches, and keeping the model up to date.

use core::any::Any;

use super::super::driver::{Examples, Learner, Stability};
use super::super::guard::set_params;
use super::checks::{Referee, check_all_rows};
use super::prodigy::Prodigy;
use super::retreat::{Course, Retreat, Standings};
use super::screen::{EpochRows, Screen};
use super::state::TuningState;
use super::witnesses::Witnesses;
use crate::data::Source;
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::model::{
    Model, Scratch, Sums, accumulate, linear_form, params_mut_of, params_of, with_scorer,
};
use crate::objective::{Limits, Objective, Terms};
use crate::portable::*;

/// Checks are at least this many rows apart, so that they cost a fraction of the training.
const LEAST_PERIOD: usize = 512;
/// They are also this fraction of the updates since the last restart apart. A calm run then pays ever less.
const PERIOD_SHARE: f64 = 0.125;

#[derive(Clone, Debug, Default)]
pub struct TuningLearner {
    pub batch_size: usize,
    /// The unfinished batch: its sums, its rows, and the mean sample weight up to its last row.
    sums: Sums,
    pending: usize,
    mean_weight: f64,
    /// The sum of its weighted losses, and its largest sample weight.
    loss: f64,
    heaviest: f64,
    epoch: EpochRows,
    unchecked_batches: u64,
    /// The parameters that the epoch began with, and their objective on its rows if that is known.
    start: Vec<f64>,
    start_loss: Option<f64>,
    /// Only those of the model's precision are used.
    witnesses: (Witnesses<f32>, Witnesses<f64>),
    scratch: Scratch,
}

impl Learner for TuningLearner {
    type State = TuningState;

    fn begin<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        _: &dyn Objective,
    ) -> Result<()> {
        let params = params_of(model);
        let widened = || Vec::from_iter(params.iter().map(|param| param.widen()));
        let is_same = data.is_some_and(|data| data.is_repeat()) && !state.retreat.best.is_empty();
        let start_loss = self.start_loss.filter(|_| is_same);
        if state.prodigy.iterate.len() != params.len() || state.batches == 0 {
            state.prodigy = Prodigy::starting_at(widened());
            state.screen = Screen { damped_rows: state.screen.damped_rows, ..Screen::default() };
            state.retreat = Retreat::starting_at(widened());
        } else if state.retreat.best.is_empty() {
            state.prodigy.adopt(params);
            state.retreat.best = widened();
        }
        state.screen.has_wild_row = false;
        *self = Self {
            sums: Sums::new(params.len()),
            start: widened(),
            start_loss,
            ..Self::new(self.batch_size)
        };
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
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        if self.pending > 0 {
            self.finish_batch(state, model, loss.terms());
        }
        if let Some(standings) = self.check(state, model, loss.terms()) {
            state.retreat.end_epoch(standings);
        }
        // A right model has an enormous loss on a row with a wild feature.
        let data = data.filter(|data| data.in_memory().is_some() && !self.epoch.has_wild_feature());
        let check =
            |data| check_all_rows(state, model, (&self.start, self.start_loss), data, loss.terms());
        self.start_loss = data.map(check).transpose()?;
        state.screen.end_epoch(core::mem::take(&mut self.epoch));
        self.witnesses = Default::default();
        set_params(model, &state.prodigy.average);
        match state.prodigy.is_finite() {
            true => Ok(()),
            false => Err(Error::Diverged { step: state.batches, rate: f64::NAN }),
        }
    }

    fn show<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        loss: &dyn Objective,
        look: &mut dyn FnMut(&Self, &TuningState, &M),
    ) -> Result<()> {
        // It shows what a check would leave, and changes nothing.
        let witnesses = &mut self.witnesses().clone();
        let standings = Referee { witnesses, ..self.referee(model, loss.terms()) }.standings(state);
        match standings.map(|standings| state.retreat.course(standings)) {
            Some(Course::GoBack) => set_params(model, &state.retreat.best),
            Some(Course::CatchUp) => state.prodigy.write_probe(params_mut_of(model)),
            _ => set_params(model, &state.prodigy.average),
        }
        look(self, state, model);
        state.prodigy.write_probe(params_mut_of(model));
        Ok(())
    }

    /// The run never goes back to weights from before an edit.
    fn edited(&self, state: &mut TuningState) {
        state.retreat.best.clear();
    }

    fn rate(&self, _: &TuningState) -> f64 {
        f64::NAN
    }

    fn validate(&self, state: &TuningState, n_params: usize) -> Result<()> {
        error::positive("the batch size", self.batch_size as f64)?;
        let TuningState { batches, prodigy, screen, retreat } = state;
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
        error::non_negative("the optimizer's distance", prodigy.distance)?;
        error::positive("the optimizer's pace", retreat.pace)?;
        let best = Some(&retreat.best[..]).filter(|best| !best.is_empty());
        prodigy.vectors().into_iter().chain(best).try_for_each(|vector| {
            same_count("parameters for this used optimizer", vector.len(), n_params)
        })
    }

    fn n_vectors(&self, state: &TuningState) -> usize {
        state.prodigy.vectors().len()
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
            self.witnesses().add_rows(rows, model.n_features());
            self.heaviest =
                (0..rows.len()).fold(self.heaviest, |most, at| most.max(rows.weight(at)));
            let loss = core::mem::take(&mut self.sums.split().1[0]);
            self.loss += loss;
            total += loss / self.mean_weight;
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
        let loss = core::mem::take(&mut self.loss) / (rows as f64 * self.mean_weight);
        let (gradient, _) = self.sums.split();
        // A row that pulls hard because of its sample weight is not wild.
        let norm = per_row * kernel::norm(gradient) / core::mem::take(&mut self.heaviest);
        self.epoch.add_norm(norm);
        let admitted = state.screen.admit(norm, rows);
        if let Some(factor) = admitted {
            gradient.iter_mut().for_each(|slope| *slope *= factor * to_mean);
            let n_penalized = if terms.penalty.is_zero() { 0 } else { model.n_penalized() };
            for (at, weight) in params_of(model)[..n_penalized].iter().enumerate() {
                gradient[at] += rows as f64 * per_row * terms.penalty_of(at).slope(weight.widen());
            }
            let limits = terms.limits.map_or(&[][..], Limits::entries);
            state.prodigy.drop_blocked_slopes(gradient, limits);
            if state.retreat.level == 0.0 && loss.is_finite() {
                state.retreat.level = loss.abs();
                state.retreat.highest_level = loss.abs();
            }
            state.prodigy.update(gradient, state.retreat.level, state.retreat.pace);
            state.prodigy.project(limits);
        }
        state.batches += 1;
        self.sums.0.fill(0.0);
        self.witnesses::<M::Scalar>().end_batch((admitted == Some(1.0)).then_some(loss));
        self.unchecked_batches += 1;
        let period = LEAST_PERIOD.div_ceil(self.batch_size) as u64;
        if self.unchecked_batches
            >= period.max((PERIOD_SHARE * state.prodigy.updates as f64) as u64)
        {
            self.check(state, model, terms);
        }
        state.prodigy.write_probe(params_mut_of(model));
    }

    fn witnesses<T: Real>(&mut self) -> &mut Witnesses<T> {
        let both: [&mut dyn Any; 2] = [&mut self.witnesses.0, &mut self.witnesses.1];
        both.into_iter().find_map(|own| own.downcast_mut()).expect("a `Real` is `f32` or `f64`")
    }

    fn referee<'a, M: Model>(&'a mut self, model: &'a mut M, terms: Terms<'a>) -> Referee<'a, M> {
        Referee { mean_weight: self.mean_weight, witnesses: self.witnesses(), model, terms }
    }

    /// Compares the run with its best weights, and acts on the result. It overwrites the model's parameters.
    fn check<M: Model>(
        &mut self,
        state: &mut TuningState,
        model: &mut M,
        terms: Terms,
    ) -> Option<Standings> {
        let is_first = core::mem::take(&mut self.unchecked_batches) == state.batches;
        let start = is_first.then(|| self.start.clone());
        let mut referee = self.referee(model, terms);
        referee.witnesses.renew();
        let standings = referee.standings(state)?;
        if start
            .is_some_and(|start| referee.shrink_start(state, &start, standings.average).is_some())
        {
            return None;
        }
        state.follow(state.retreat.course(standings), standings);
        Some(standings)
    }
}
