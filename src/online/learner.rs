//! `Online` as the driver sees it: starting, repeated epochs, and keeping the model up to date.

use super::chosen::Chosen;
use super::common::{Common, Setting};
use super::exchange::merge::merge;
use super::exchange::share::Share;
use super::publish::Changed;
use super::sample::kept::LEAST_ROWS;
use super::warm::WarmStart;
use super::work::OnlineWork;
use crate::data::{AsRow, Batch, Row, Source};
use crate::error::{self, Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::loss::probe;
use crate::model::{
    Changes, Imprint, Layout, Linear, LinearView, Model, check_params, linear_form, params_mut_of,
    params_of,
};
use crate::objective::{Criterion, Objective, Terms};
use crate::optimizer::driver::{
    Distributed, Example, Examples, Exchange, Learner, Pace, Stability, Stochastic,
};

/// The square of a larger value would overflow.
const MAX_VALUE: f64 = 1e140;
/// A shorter half-life counts as this one. It already leaves a thousandth of the row before.
const LEAST_HALF_LIFE: f64 = 0.1;
pub const NOT_LINEAR: Error =
    Error::Unsupported("Online needs a linear model; use Auto or SelfTuning");

#[derive(Clone, Debug, Default)]
pub struct OnlineLearner {
    pub half_life: Option<f64>,
    work: OnlineWork,
    call: Call,
    /// On a cluster, this worker's part of the next exchange.
    share: Option<Share>,
}

/// What is known of the call in progress.
#[derive(Clone, Copy, Debug, Default)]
struct Call {
    is_epoch: bool,
    has_learned: bool,
    is_repeat: bool,
    /// What a step has written to the model. It is `None` once that has been all of it.
    changes: Option<Changes>,
}

#[derive(Clone, Debug, Default)]
pub struct OnlineState {
    /// It is `None` before the first row.
    pub posterior: Option<Chosen>,
    /// Whether the round has to end, and the whole model be written, before any more is learned. That is so
    /// after a file has been loaded without the part that resumes it exactly.
    pub must_conclude: bool,
    /// Whether the user has said that the next epoch has the same rows as the last.
    pub expects_same_rows: bool,
    /// The wild rows that are not in the posterior's count.
    pub earlier_wild_rows: u64,
    /// All wild rows as of the last call.
    pub wild_rows: u64,
}

impl OnlineState {
    /// Checks that a model has the shape of the one that has been trained, if any has.
    #[inline]
    pub fn check_layout(&self, layout: Layout) -> Result<()> {
        let Some(known) = self.posterior.as_ref().map(|own| own.common().layout) else {
            return Ok(());
        };
        same_count("features for this used optimizer", known.width, layout.width)?;
        same_count("outputs for this used optimizer", known.outputs, layout.outputs)
    }
}

impl Learner for OnlineLearner {
    type State = OnlineState;

    #[inline(always)]
    fn begin<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        let layout = supported_layout(model, loss.terms())?;
        state.check_layout(layout)?;
        if state.posterior.is_none() {
            check_convex(loss.terms().criterion)?;
        }
        if self.share.take().is_some() {
            // A failed epoch has left its rows in the tally.
            self.work.tally = Default::default();
        }
        self.work.prepare(layout);
        self.call = Call {
            is_epoch: data.is_some(),
            has_learned: false,
            is_repeat: data.is_some_and(|data| data.is_repeat() || state.expects_same_rows),
            changes: Some(Changes::default()),
        };
        Ok(())
    }

    fn learn<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        mut examples: Examples<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        examples.through_basis(model, |view, rows| self.learn_rows(state, view, rows, loss.terms()))
    }

    #[inline(always)]
    fn step<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        example: Example<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        if linear_form(model).is_some_and(|form| form.is_plain) {
            return self.learn_one(state, model, example, loss.terms());
        }
        example.learn_alone(|examples| self.learn(state, model, examples, loss))
    }

    #[inline(always)]
    fn end<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        _: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        let Some(posterior) = state.posterior.as_mut().filter(|_| self.call.has_learned) else {
            return Ok(());
        };
        if self.call.is_epoch {
            posterior.conclude(self.setting(loss.terms()), &mut self.work);
            posterior.publish_everything(params_mut_of(model));
        }
        state.expects_same_rows = false;
        state.wild_rows = state.earlier_wild_rows + posterior.common().totals.wild_rows;
        Ok(())
    }

    /// The edited model is a new start.
    fn edited(&self, state: &mut OnlineState) {
        let wild_rows = state.wild_rows;
        *state = OnlineState { earlier_wild_rows: wild_rows, wild_rows, ..OnlineState::default() };
    }

    fn rate(&self, _: &OnlineState) -> f64 {
        f64::NAN
    }

    #[inline]
    fn validate(&self, state: &OnlineState, n_params: usize) -> Result<()> {
        self.half_life.map_or(Ok(()), |rows| error::positive("the half-life", rows))?;
        let known =
            state.posterior.as_ref().map_or(n_params, |known| known.common().layout.n_params());
        same_count("parameters for this used optimizer", known, n_params)
    }

    fn limited_rows(&self, state: &OnlineState) -> u64 {
        state.wild_rows
    }

    #[inline]
    fn stability(&self, _: &OnlineState) -> Stability {
        Stability::Unconditional
    }

    fn show<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        _: &dyn Objective,
        look: &mut dyn FnMut(&Self, &OnlineState, &M),
    ) -> Result<()> {
        if let Some(posterior) = &state.posterior {
            posterior.publish_everything(params_mut_of(model));
        }
        look(self, state, model);
        Ok(())
    }
}

impl Distributed for OnlineLearner {
    fn pacing_setting(&self) -> f64 {
        self.rows_per_halving()
    }

    fn plan_exchange<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        pace: &Pace,
        loss: &dyn Objective,
    ) -> Result<u64> {
        let setting = self.setting(loss.terms());
        let posterior = match &mut state.posterior {
            Some(posterior) if self.call.has_learned => posterior,
            _ => self.resume(state, model, pace.mean_weight(), setting)?,
        };
        let (share, rows) = Share::open(posterior, setting, pace);
        self.share = Some(share);
        Ok(rows)
    }

    fn exchange<M: Model>(
        &mut self,
        state: &mut OnlineState,
        _: &mut M,
        exchange: Exchange<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let Exchange { workers, seen, .. } = exchange;
        let setting = self.setting(loss.terms());
        let (share, posterior) =
            self.share.take().zip(state.posterior.as_mut()).ok_or(Error::Empty)?;
        Ok(share.exchange(posterior, (workers, seen), setting, &mut self.work)?
            / seen.mean_weight())
    }
}

impl OnlineLearner {
    /// The half-life in rows, which is infinite if nothing is forgotten.
    #[inline]
    pub fn rows_per_halving(&self) -> f64 {
        self.half_life.unwrap_or(f64::INFINITY).max(LEAST_HALF_LIFE)
    }

    #[inline]
    fn setting<'a>(&self, terms: Terms<'a>) -> Setting<'a> {
        Setting { terms, half_life: self.rows_per_halving() }
    }

    /// The model's imprint after a step, given the one from before it.
    #[inline(always)]
    pub fn imprint_after_step<M: Model>(&self, before: Imprint, model: &M) -> Imprint {
        match self.call.changes {
            Some(changes) => before.after(changes, model),
            None => Imprint::of(model),
        }
    }

    /// Adds all that the `other` state has learned, and writes the result to `model`. Returns whether
    /// there was anything to add.
    pub fn merge<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        (other_learner, other): (&Self, &OnlineState),
        loss: &dyn Objective,
    ) -> Result<bool> {
        let setting = self.setting(loss.terms());
        let layout = linear_form(model).ok_or(NOT_LINEAR)?.layout;
        if self.half_life != other_learner.half_life {
            return Err(Error::Mismatch("their half-life"));
        }
        for posterior in [&state.posterior, &other.posterior].into_iter().flatten() {
            same_count("features for this merge", posterior.common().layout.width, layout.width)?;
            same_count(
                "outputs for this merge",
                posterior.common().layout.outputs,
                layout.outputs,
            )?;
            if posterior.common().layout.intercept != layout.intercept {
                return Err(Error::Mismatch("having an intercept"));
            }
            if ![0, setting.terms.fingerprint()].contains(&posterior.common().totals.objective) {
                return Err(Error::Mismatch("their loss or penalty"));
            }
        }
        if let (Some(own), Some(other)) = (&state.posterior, &other.posterior)
            && own.common().sample.overlaps(&other.common().sample)
        {
            return Err(Error::Unsupported(
                "these learners have rows in common, which a merge would count twice; merge a new Online, and not a clone",
            ));
        }
        let Some(mut added) = other.posterior.clone() else { return Ok(false) };
        self.begin(state, model, None, loss)?;
        let work = &mut self.work;
        work.forget_room();
        added.conclude(setting, work);
        let posterior = match &mut state.posterior {
            Some(own) => {
                own.conclude(setting, work);
                merge(own, added, setting, work);
                own
            }
            None => state.posterior.insert(added),
        };
        let params = params_mut_of(model);
        // Features that no row had are not published, and keep their starting weights.
        let start = posterior.common().warm.as_ref().map_or(&[][..], |warm| &warm.params);
        params.iter_mut().zip(start).for_each(|(param, &start)| *param = Real::narrow(start));
        posterior.publish_everything(params);
        state.must_conclude = false;
        state.expects_same_rows = false;
        state.earlier_wild_rows += other.earlier_wild_rows;
        state.wild_rows = state.earlier_wild_rows + posterior.common().totals.wild_rows;
        Ok(true)
    }

    /// Returns the sum of the rows' weighted losses from before they were learned.
    fn learn_rows<T: Real>(
        &mut self,
        state: &mut OnlineState,
        model: &mut LinearView<T>,
        examples: &mut Examples<T>,
        terms: Terms,
    ) -> Result<f64> {
        check_sizes(examples.batch, examples.largest)?;
        if !self.call.is_epoch {
            let learn = |example: Example<T>| {
                Ok(example.weight * self.learn_one(state, model, example, terms)?)
            };
            return examples.map(learn).sum();
        }
        let setting = self.setting(terms);
        if let Some((share, posterior)) = self.share.as_mut().zip(state.posterior.as_ref()) {
            share.learn(posterior, examples.batch, setting, &mut self.work);
            return Ok(0.0);
        }
        let posterior = match &mut state.posterior {
            Some(posterior) if self.call.has_learned => posterior,
            _ => self.resume(state, model, examples.batch.weight(0), setting)?,
        };
        let (total, _) = posterior.learn(examples.batch, setting, &mut self.work);
        examples.take_batch(examples.len());
        Ok(total / examples.seen.mean_weight())
    }

    /// Learns the row of a single step, and returns its loss. The row has been through any basis.
    #[inline(always)]
    fn learn_one<M: Model>(
        &mut self,
        state: &mut OnlineState,
        model: &mut M,
        Example { x, target, sample_weight, .. }: Example<M::Scalar>,
        terms: Terms,
    ) -> Result<f64> {
        let setting = self.setting(terms);
        let posterior = match &mut state.posterior {
            Some(posterior) if !state.must_conclude => posterior,
            _ => self.resume(state, model, sample_weight, setting)?,
        };
        self.call.has_learned = true;
        let (loss, changed) = if let Chosen::Full(full) = posterior {
            let scores = &mut self.work.row.scores;
            Linear { layout: full.common.layout, params: params_of(model) }.forward_row(x, scores);
            x.add_offset(scores);
            let loss = terms.criterion.evaluate(scores, &[target]);
            (loss, full.learn_later(x, (target, sample_weight), setting, &mut self.work))
        } else {
            let mut bounds = [0; 2];
            let row = Batch {
                weights: Some(&[sample_weight]),
                ..Batch::single(&x, core::slice::from_ref(&target), &mut bounds)
            };
            let (total, changed) = posterior.learn(row, setting, &mut self.work);
            (total / sample_weight, changed)
        };
        if changed != Changed::Nothing {
            posterior.publish(changed, &self.work, params_mut_of(model), &mut self.call.changes);
        }
        // The first rows settle how much room the sample needs.
        if !self.work.has_room() || posterior.common().sample.offered <= LEAST_ROWS as u64 {
            posterior.reserve(&mut self.work);
        }
        Ok(loss)
    }

    /// Gets the posterior ready for a call's first row, which has this `weight`.
    #[inline(never)]
    fn resume<'s, M: Model>(
        &mut self,
        state: &'s mut OnlineState,
        model: &mut M,
        weight: f64,
        setting: Setting,
    ) -> Result<&'s mut Chosen> {
        let layout = linear_form(model).ok_or(NOT_LINEAR)?.layout;
        let is_new = state.posterior.is_none();
        if is_new {
            check_params(params_of(model))?;
            self.call.changes = None;
            self.work.forget_room();
        }
        let start = || Chosen::new(Common::new(layout, WarmStart::new(params_of(model)), weight));
        let posterior = state.posterior.get_or_insert_with(start);
        if self.call.is_epoch {
            posterior.learn_waiting(setting, &mut self.work);
            posterior.reserve_slots();
            // A failed epoch puts a copy in its place, and a copy has no spare room.
            self.work.forget_room();
        }
        let is_repeat = self.call.is_repeat && !is_new;
        let is_mid_round = posterior.common().round.rows > 0;
        if core::mem::take(&mut state.must_conclude) || (is_repeat && is_mid_round) {
            posterior.conclude(setting, &mut self.work);
            posterior.publish_everything(params_mut_of(model));
            self.call.changes = None;
        }
        posterior.common_mut().round.is_repeat = is_repeat;
        self.call.has_learned = true;
        Ok(posterior)
    }
}

/// Learns from a row with its target and its sample weight.
#[inline(always)]
pub fn step<M: Model>(
    driver: &mut Stochastic<OnlineLearner>,
    model: &mut M,
    (x, target, weight): (impl AsRow<M::Scalar>, f64, f64),
    loss: &dyn Objective,
) -> Result<f64> {
    driver.step_and_imprint(
        model,
        (x, &[target], weight),
        loss,
        #[inline(always)]
        |model, example| {
            supported_layout(model, loss.terms())?;
            check_size(example.x, example.target, example.largest)
        },
        #[inline(always)]
        |learner, before, model| Some(learner.imprint_after_step(before, model)),
    )
}

/// The model's layout, if `Online` can train it under this loss.
#[inline(always)]
pub fn supported_layout<M: Model>(model: &M, terms: Terms) -> Result<Layout> {
    let Some(form) = linear_form(model) else { return Err(NOT_LINEAR) };
    match terms.criterion {
        Criterion::Vector(_) => Err(Error::Unsupported(
            "Online cannot fit a loss of your own with several outputs; use Auto or SelfTuning",
        )),
        _ => Ok(form.layout),
    }
}

/// Parabolas cannot stand in for a loss that curves downwards.
#[cold]
fn check_convex(criterion: Criterion) -> Result<()> {
    /// Most losses take a label, or else a share.
    const TARGETS: [f64; 2] = [1.0, 0.5];
    let Criterion::Scalar(loss) = criterion else { return Ok(()) };
    match TARGETS.into_iter().find(|&target| loss.accepts(target)) {
        Some(target) if probe::derivative_falls(loss, target) => {
            Err(Error::Unsupported("Online needs a convex loss; use Auto or SelfTuning"))
        }
        _ => Ok(()),
    }
}

/// Refuses a row with values whose squares would overflow. `largest` bounds its features.
#[inline(always)]
fn check_size<T: Real>(x: Row<T>, target: f64, largest: f64) -> Result<()> {
    let has_large_feature = largest > MAX_VALUE && kernel::largest(x.values) > MAX_VALUE;
    if has_large_feature || target.abs() > MAX_VALUE || x.offset.abs() > MAX_VALUE {
        return Err(Error::Overflow);
    }
    Ok(())
}

pub fn check_sizes<T: Real>(rows: Batch<T>, largest: f64) -> Result<()> {
    let is_large = |value: f64| value.abs() > MAX_VALUE;
    let may_be_large = is_large(largest)
        || (0..rows.len())
            .fold(false, |any, at| any | is_large(rows.target(at)) | is_large(rows.offset(at)));
    // A row of weight zero is not among these, and may hold anything.
    (0..rows.len() * usize::from(may_be_large))
        .try_for_each(|at| check_size(rows.row_with_offset(at), rows.target(at), largest))
}
