//! Scoring a run against its earlier weights, and acting on the result.
//!
//! Each function here overwrites the model's parameters. Its caller puts the right ones back.

use super::super::guard::set_params;
use super::prodigy::Prodigy;
use super::retreat::{Course, NEW_SCALE, Retreat, Standings, is_clearly_worse};
use super::state::TuningState;
use super::witnesses::Witnesses;
use crate::data::Source;
use crate::error::Result;
use crate::model::{Model, params_of};
use crate::objective::Terms;
use crate::portable::*;

/// A start is halved at most this many times. Its parameters are then below the rounding of the old ones.
const MAX_HALVINGS: usize = 53;

/// Scores weights on the rows that an epoch has kept.
pub struct Referee<'a, M: Model> {
    pub model: &'a mut M,
    pub witnesses: &'a mut Witnesses<M::Scalar>,
    pub terms: Terms<'a>,
    /// The mean sample weight of all rows so far.
    pub mean_weight: f64,
}

impl<M: Model> Referee<'_, M> {
    /// It is `None` if there are no rows.
    fn objective(&mut self, params: &[f64]) -> Option<f64> {
        set_params(self.model, params);
        let loss = self.witnesses.loss(self.model, self.terms.criterion, self.mean_weight)?;
        Some(loss + self.terms.penalty_value(&params_of(self.model)[..self.model.n_penalized()]))
    }

    pub fn standings(&mut self, state: &TuningState) -> Option<Standings> {
        let probe = self.objective(&Vec::from_iter(state.prodigy.probe()))?;
        let average = self.objective(&state.prodigy.average)?;
        let best = self.objective(&state.retreat.best)?;
        let hardest =
            self.witnesses.measure_hardest(self.model, self.terms.criterion, self.mean_weight);
        Some(Standings { best, average, probe, hardest })
    }

    /// Starts again from a fraction of `start`, if parameters of zero are far better than the `present`
    /// objective. A random network's outputs may be far larger than the targets, and descent would then
    /// have to make its units cancel to many digits.
    pub fn shrink_start(
        &mut self,
        state: &mut TuningState,
        start: &[f64],
        present: f64,
    ) -> Option<()> {
        let at_zero =
            self.objective(&[]).filter(|&zero| zero > 0.0 && NEW_SCALE * zero < present)?;
        let mut start = start.to_vec();
        for _ in 0..MAX_HALVINGS {
            for (at, param) in start.iter_mut().enumerate() {
                *param = self.terms.limit(at).clamp(0.5 * *param);
            }
            if !is_clearly_worse(self.objective(&start)?, at_zero, at_zero) {
                state.retreat = Retreat::starting_at(start.clone());
                state.prodigy = Prodigy::starting_at(start);
                return Some(());
            }
        }
        None
    }
}

/// Goes back to the `start` of an epoch if that was clearly better on all of `data`. A few rows can hold
/// most of the loss, and a referee may have missed them. Returns the objective of the weights that stay.
pub fn check_all_rows<M: Model>(
    state: &mut TuningState,
    model: &mut M,
    (start, start_loss): (&[f64], Option<f64>),
    data: &dyn Source<M::Scalar>,
    terms: Terms,
) -> Result<f64> {
    let mut objective = |params: &[f64]| {
        set_params(model, params);
        model.loss(data, &terms)
    };
    let best = start_loss.map_or_else(|| objective(start), Ok)?;
    let average = objective(&state.prodigy.average)?;
    if !is_clearly_worse(average, best, best.abs()) {
        return Ok(average);
    }
    state.retreat.best = start.to_vec();
    state.follow(Course::GoBack, Standings { best, average, probe: average, hardest: 0.0 });
    Ok(best)
}
