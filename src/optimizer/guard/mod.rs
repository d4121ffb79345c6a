//! The guard against divergence.
//!
//! After an epoch or a step, the guard measures a few rows: the model's loss on them, and the loss of
//! a reference. The `judge` has the rule that decides from those numbers. The guard also keeps the last
//! good state, so that a run that has diverged can go back to it.
//!
//! The rows that stand for an epoch are its `probe`. Those that stand for single steps are picked by
//! `sampling`.

mod judge;
mod probe;
mod sampling;
mod snapshot;
mod yardstick;

use core::ops::Range;

pub(crate) use self::judge::{Judge, Losses, STRETCH_ROWS, Stretch, Verdict};
pub(crate) use self::probe::{Probe, ProbeRows};
pub(crate) use self::sampling::StepSampling;
use self::snapshot::with_params;
pub(crate) use self::snapshot::{Counts, RunState, Seen, Snapshot, set_params};
pub(crate) use self::yardstick::{Yardstick, best_of};
use crate::data::Row;
use crate::error::Result;
use crate::model::Model;
use crate::objective::{Criterion, Terms};
use crate::portable::*;

#[derive(Clone, Default)]
pub struct Guard<S> {
    pub judge: Judge,
    /// The constant prediction: the mean of those that good weights have recently made, or 0 for classes.
    pub constant: f64,
    /// The last good state. After an epoch, `None` means the present one.
    pub good: Option<Snapshot<S>>,
    /// It is `None` unless the last call was a single step.
    pub steps: Option<StepSampling<S>>,
}

/// Memory for measuring one row.
#[derive(Clone, Default)]
pub struct RowSpare {
    pub outputs: Vec<f64>,
    pub params: Vec<f64>,
    pub active: Vec<Range<usize>>,
}

impl<S: Clone> Guard<S> {
    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot<S>> {
        self.good.iter().chain(self.steps.as_ref().map(|steps| &steps.candidate))
    }

    /// Measures the model on the `probe` of an epoch of `rows` rows, which began at `start`.
    pub fn measure_epoch<M: Model>(
        &mut self,
        model: &mut M,
        (probe, rows): (&ProbeRows<M::Scalar>, u64),
        start: &Snapshot<S>,
        (terms, is_clipped): (Terms, bool),
    ) -> Result<Losses> {
        self.steps = None;
        let good = &[&self.good.as_ref().unwrap_or(start).params[..]];
        let yardstick = Yardstick { terms, constant: self.constant, good, is_clipped };
        let losses = Losses { rows, ..yardstick.measure(model, probe)? };
        if self.judge.is_good_with(losses) {
            self.good = None;
            // The prediction for a wild row would spoil the mean.
            if losses.loss == losses.capped {
                self.note_prediction(rows, probe.mean_prediction(model, None, terms)?);
            }
        } else if self.good.is_none() {
            self.good = Some(start.clone());
        }
        Ok(losses)
    }

    /// Finds the reference for a row that had this `loss` before its step, and stands for `rows` rows.
    pub fn measure_step<M: Model>(
        &mut self,
        model: &mut M,
        (x, targets, loss, rows): (Row<M::Scalar>, &[f64], f64, u64),
        (criterion, is_clipped): (Criterion, bool),
        RowSpare { outputs, params, active }: &mut RowSpare,
    ) -> Losses {
        outputs.clear();
        outputs.resize(criterion.n_outputs(), self.constant);
        criterion.add_offset(outputs, x.offset);
        let mut reference = criterion.evaluate(outputs, targets);
        let usual = self.steps.as_ref().map_or(reference, |steps| steps.usual_reference);
        let cap = if is_clipped { Losses::cap(usual.max(reference)) } else { f64::INFINITY };
        if let Some(good) = &self.good {
            active.clear();
            model.active_params(x, &mut |range| active.push(range));
            with_params(model, (&good.params, active), params, |model| {
                model.forward(x.with_offset(0.0), outputs.as_mut_slice().into())
            });
            let prediction = outputs[0];
            criterion.add_offset(outputs, x.offset);
            let good_loss = criterion.evaluate(outputs, targets);
            reference = reference.max(if good_loss > cap { cap } else { good_loss });
            self.note_prediction(
                rows,
                (criterion.has_constant() && good_loss < cap).then_some(prediction),
            );
        }
        self.steps.iter_mut().for_each(|steps| steps.note_reference(rows, reference));
        Losses { rows, loss, capped: if is_clipped { loss.min(cap) } else { loss }, reference }
    }

    /// Takes note of the mean prediction of good weights on `rows` rows.
    fn note_prediction(&mut self, rows: u64, mean: Option<f64>) {
        if let Some(mean) = mean.filter(|mean| mean.is_finite()) {
            self.constant += Judge::share_of_window(rows) * (mean - self.constant);
        }
    }
}
