//! Learning from every row of a source.

use super::super::fitting::Fitting;
use super::super::guard::{Guard, Losses, Probe, STRETCH_ROWS, Verdict, Yardstick, best_of};
use super::super::progress::Reporter;
use super::super::report::Epoch;
use super::super::traits::Optimizer;
use super::examples::Examples;
use super::feeder::{Feeder, Trainee};
use super::learner::{Learner, Stability};
use super::penalty_use::PenaltyUse;
use super::reporting::Reporting;
use super::{Finding, Stochastic};
use crate::data::{Dataset, Source};
use crate::error::{Error, Result};
use crate::kernel::{self, Rows};
use crate::model::{Imprint, Model, check_params, linear_form, move_into_bounds, params_of};
use crate::numeric::shuffle::{generator, mix, shuffle};
use crate::objective::{Objective, TargetCheck, Terms};
use crate::portable::*;
use crate::stop::StopReason;

/// Starts an epoch on a cluster, or refuses to. It returns a feeder if the workers have to keep in step.
pub type Join<L, M> = for<'a> fn(
    &mut Stochastic<L>,
    &M,
    &'a dyn Source<<M as Model>::Scalar>,
    Terms,
) -> Result<Option<Box<dyn Feeder<L, M> + 'a>>>;

impl<M: Model, L: Learner> Optimizer<M> for Stochastic<L> {
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        self.lone_epoch(model, data, loss, |_, _, _, _| {
            Err(Error::NotDistributed("this optimizer"))
        })
    }

    fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
        self.epoch_of_fit(model, fit, |_, _, _, _| Err(Error::NotDistributed("this optimizer")))
    }

    fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
        // If another hand has made this model, `fit` judges it.
        let finding = self.spare.finding.take().filter(|_| !self.imprint.shows_edit(model));
        let judged = finding.map(|finding| self.judge_last_model(model, fit, finding));
        self.spare.fit_start = None;
        judged.unwrap_or(Ok(()))
    }

    fn reset(&mut self) {
        (self.progress, self.guard, self.imprint) = Default::default();
        self.spare.finding = None;
    }
}

/// What the rows of an epoch have shown.
struct Fed {
    mean_loss: f64,
    /// Whether the step of a single row could have thrown the model far off for that row.
    may_overshoot: bool,
}

impl<L: Learner> Stochastic<L> {
    pub(crate) fn lone_epoch<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        join: Join<L, M>,
    ) -> Result<Epoch> {
        (self.spare.fit_start, self.spare.finding) = (None, None);
        self.run_epoch(model, data, loss.terms(), None, join)
    }

    pub(crate) fn epoch_of_fit<M: Model>(
        &mut self,
        model: &mut M,
        fit: &mut Fitting<M>,
        join: Join<L, M>,
    ) -> Result<Epoch> {
        if fit.epochs() == 0 {
            (self.spare.fit_start, self.spare.finding) = (None, None);
        } else if self.spare.finding.is_some()
            && self.spare.fit_start.is_none()
            && self.is_guarded()
        {
            // The first epoch started where the fit did.
            self.spare.fit_start = Some(core::mem::take(&mut self.spare.epoch_start));
        }
        let (data, terms) = (fit.data(), fit.loss().terms());
        self.run_epoch(model, data, terms, fit.reporter.as_mut(), join)
    }

    /// An epoch that either completes, or is undone.
    fn run_epoch<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
        reporter: Option<&mut Reporter<M>>,
        join: Join<L, M>,
    ) -> Result<Epoch> {
        self.check(model, terms)?;
        check_params(params_of(model))?;
        let first_step = self.steps();
        // The workers of a cluster could not all pause for a callback at the same row.
        let feeder = match reporter {
            _ if data.n_workers() > 1 => join(self, model, data, terms)?,
            Some(reporter) => Some(Reporting::boxed(reporter, &self.learner, first_step)),
            None => None,
        };
        let outside_bounds = move_into_bounds(model, terms);
        self.spare.epoch_start.record(model, &self.progress);
        let was_edited = self.imprint.shows_edit(model);
        if was_edited {
            self.learner.edited(&mut self.progress.state);
        }
        let limited_before = self.learner.limited_rows(&self.progress.state);

        let mut probe = Probe::new(model.n_features());
        let fed = match self.feed(model, data, terms, &mut probe, feeder) {
            Ok(fed) => Some(fed).filter(|_| kernel::all_finite(params_of(model))),
            Err(Error::Diverged { .. }) => None,
            Err(bad_input) => {
                self.spare.epoch_start.restore(model, &mut self.progress);
                outside_bounds.into_iter().for_each(|(at, old)| model.params_mut()[at] = old);
                if !was_edited {
                    self.imprint = Imprint::of(model);
                }
                return Err(bad_input);
            }
        };
        if was_edited {
            // From now on, the run goes back no further than the edit.
            self.learner.edited(&mut self.spare.epoch_start.progress.state);
            (self.guard, self.spare.fit_start) = (Guard::default(), None);
        }
        let Some(fed) = fed else { return Err(self.diverge_on(model, data, terms)) };
        let judged = self.judge_epoch(model, data, terms, &probe, &fed);
        self.imprint = Imprint::of(model);
        judged?;

        let penalty = terms.penalty_value(&params_of(model)[..model.n_penalized()]);
        let limited_rows =
            self.learner.limited_rows(&self.progress.state).saturating_sub(limited_before);
        Ok(Epoch { limited_rows, ..Epoch::new(fed.mean_loss + penalty, self.steps() - first_step) })
    }

    /// Hands every row to the learner, through the `feeder` if there is one.
    fn feed<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
        probe: &mut Probe<M::Scalar>,
        mut feeder: Option<Box<dyn Feeder<L, M> + '_>>,
    ) -> Result<Fed> {
        let stability = self.stability();
        let Self { learner, shuffle: shuffled, seed, progress, spare, .. } = self;
        let mut rng = generator(*seed, progress.counts.epochs);
        let chunk_seed = mix(*seed) ^ mix(progress.counts.epochs);
        let loss = PenaltyUse::new(terms, spare.penalties_asked);
        let (state, seen) = (&mut progress.state, &mut progress.counts.seen);
        let mut rate = learner.rate(state);
        learner.begin(state, model, Some(data), &loss)?;

        let mut trainee = Trainee { learner, state, seen, model, loss: &loss };
        let mut targets = TargetCheck::new(terms.criterion);
        let order = &mut spare.order;
        let mut first_row = 0;
        let mut total = 0.0;
        let mut largest_square = 0.0_f64;
        let mut visit = |chunk: &Dataset<M::Scalar>| {
            chunk.features.check_width(trainee.model.n_features())?;
            let mut batch = chunk.batch();
            let (rows_before, weight_before) = (targets.rows, targets.weight);
            targets.add(batch, first_row)?;
            let is_listed = *shuffled || targets.rows - rows_before < batch.len();
            if is_listed {
                order.clear();
                order.extend(batch.present());
            }
            probe.offer(if is_listed { batch.with_rows(Rows::listed(order)) } else { batch });
            if *shuffled {
                shuffle(order, &mut rng);
            }
            if is_listed {
                batch = batch.with_rows(Rows::listed(order));
            }
            if batch.len() > 0 {
                let largest = chunk.features.largest;
                let examples = Examples { batch, first_row, seen: *trainee.seen, largest };
                total += match &mut feeder {
                    Some(feeder) => feeder.feed(&mut trainee, examples)?,
                    None => trainee.learn(examples, targets.weight - weight_before)?,
                };
                let heaviest = chunk.weights().map_or(1.0, kernel::largest);
                let square = largest.powi(2) * heaviest / trainee.seen.mean_weight();
                largest_square = largest_square.max(square);
                rate = rate.max(trainee.learner.rate(trainee.state));
            }
            first_row += chunk.n_rows();
            // Only an error ends a scan early.
            let has_halted = feeder.as_ref().is_some_and(|feeder| feeder.halted_after().is_some());
            if has_halted { Err(Error::NotConverged(StopReason::Callback)) } else { Ok(()) }
        };
        let scanned = if *shuffled {
            data.scan_shuffled(chunk_seed, &mut visit)
        } else {
            data.scan(&mut visit)
        };
        let weight = match feeder.as_ref().and_then(|feeder| feeder.halted_after()) {
            Some(weight) => weight,
            None => scanned.map(|()| targets.weight)?,
        };
        if let Some(feeder) = &mut feeder {
            total += feeder.finish(&mut trainee)?;
        }

        let may_overshoot = match stability {
            // A linear model's step on one row overshoots only if `η·x²` is above 1.
            Stability::Proportional { batch_size } => {
                let is_plain = linear_form(model).is_some_and(|form| form.is_plain);
                !is_plain || rate * largest_square > batch_size.min(targets.rows).max(1) as f64
            }
            Stability::Unknown => true,
            Stability::Clipped | Stability::Unconditional => false,
        };
        let mut totals = [total * seen.mean_weight(), weight, f64::from(may_overshoot)];
        data.all_reduce(&mut totals)?;
        if totals[1] == 0.0 {
            return Err(Error::Empty);
        }
        learner.end(state, model, Some(data), &loss)?;
        spare.penalties_asked = loss.asked()?;
        progress.counts.epochs += 1;
        Ok(Fed { mean_loss: totals[0] / totals[1], may_overshoot: totals[2] > 0.0 })
    }

    /// Shows the judge how the model does on the probe. Before it is called unusable, it is measured
    /// on all rows.
    fn judge_epoch<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
        probe: &Probe<M::Scalar>,
        fed: &Fed,
    ) -> Result<()> {
        if !self.is_guarded() {
            self.spare.finding = Some(Finding::default());
            return Ok(());
        }
        // Workers have different numbers of rows, and must decide alike.
        let start = &self.spare.epoch_start;
        let own_rows = self.progress.counts.seen.rows - start.progress.counts.seen.rows;
        let rows = if data.n_workers() > 1 { STRETCH_ROWS } else { own_rows };
        let how = (terms, self.stability() == Stability::Clipped);
        let mut losses =
            self.guard.measure_epoch(model, (&probe.shared_with(data), rows), start, how)?;

        let had_spike = !Losses::new(fed.mean_loss, losses.reference).is_usable();
        let had_doubt = self.spare.finding.is_some_and(|finding| finding.is_doubtful);
        let is_doubtful = had_doubt || had_spike || fed.may_overshoot;
        if !losses.is_usable() {
            losses = self.confirm(model, data, terms, losses)?;
        }
        self.spare.finding = Some(Finding { losses, is_doubtful });
        match self.verdict(losses) {
            Verdict::GoOn => Ok(()),
            Verdict::Diverged => Err(self.diverge_on(model, data, terms)),
        }
    }

    /// `fit` does not return an unusable model, even in the middle of a spike that would pass.
    fn judge_last_model<M: Model>(
        &mut self,
        model: &mut M,
        fit: &mut Fitting<M>,
        Finding { mut losses, is_doubtful }: Finding,
    ) -> Result<()> {
        let (data, terms) = (fit.data(), fit.loss().terms());
        if is_doubtful && losses.is_usable() {
            losses = self.confirm(model, data, terms, losses)?;
        }
        if !losses.is_usable() {
            return Err(self.diverge_on(model, data, terms));
        }
        fit.vouch_for(model);
        Ok(())
    }

    /// Measures on all rows what was `probed`.
    fn confirm<M: Model>(
        &self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
        probed: Losses,
    ) -> Result<Losses> {
        let last_good = self.guard.good.as_ref().unwrap_or(&self.spare.epoch_start);
        let good =
            [last_good].into_iter().chain(&self.spare.fit_start).map(|good| &good.params[..]);
        let is_clipped = self.stability() == Stability::Clipped;
        let good = &Vec::from_iter(good);
        Yardstick { terms, constant: self.guard.constant, good, is_clipped }
            .confirm(model, data, probed)
    }

    /// Goes back to the last good state. That was good on a probe, so the fit's start takes its place
    /// if it is better on all rows.
    fn diverge_on<M: Model>(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        terms: Terms,
    ) -> Error {
        if let Some(start) = self.spare.fit_start.take() {
            let last_good = self.guard.good.as_ref().unwrap_or(&self.spare.epoch_start);
            let best = best_of(model, &[&last_good.params, &start.params], data, terms);
            if best.is_ok_and(|(best, _)| best == start.params) {
                self.guard.good = Some(start);
            }
        }
        self.roll_back(model)
    }
}
