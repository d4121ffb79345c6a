//! A convex loss with kinks, by way of its envelope: solve a smoothed loss, sharpen it, and solve again
//! (Nesterov, 2005). Newton's steps then find the rows that lie on kinks, and keep zeros and bounds exact.

use super::landscape::Landscape;
use super::quadratic::{Curvature, Position, Proposal};
use super::quasi_newton::LbfgsRound;
use super::sums::StandIn;
use crate::error::Result;
use crate::kernel::Real;
use crate::model::ErasedModel;
use crate::numeric::lbfgs::difference;
use crate::numeric::wolfe::{Trial, Wolfe};
use crate::portable::*;

/// Each stage keeps this fraction of the smoothing, so that the last minimum is a good start.
const KEPT: f64 = 0.25;
/// A stage is solved when the gain that is left is this fraction of what less smoothing would gain.
const SOLVED: f64 = 0.03;
/// The most steps in a stage. A model that needs more is not near a minimum.
const MAX_STEPS: usize = 200;
/// The most trials in a line search.
const MAX_TRIALS: usize = 30;
/// Straight rows get this fraction of their curvature after a full step, and its inverse after a short one.
const EASING: f64 = 0.25;

pub struct Sharpening {
    /// The minimum of the last stage.
    params: Vec<f64>,
    /// The envelope's `μ`.
    smoothing: f64,
    /// The objective's scale, from before any smoothing.
    scale: f64,
    stand_in: StandIn,
    /// The least gap of any stage so far.
    pub least_gap: f64,
    /// Whether L-BFGS ended the last stage with a gradient that leaves room for all of the objective to go.
    pub is_in_doubt: bool,
}

/// The end of a stage, measured without smoothing.
pub struct SolvedStage {
    pub position: Position,
    pub curvature: Curvature,
    /// What less smoothing could gain, as a fraction of the scale. It is infinite if the stage failed.
    pub gap: f64,
}

impl Sharpening {
    pub fn new(position: &Position, curvature: &Curvature) -> Self {
        Self {
            params: position.params.clone(),
            smoothing: curvature.scale / curvature.square_slope,
            scale: curvature.scale,
            stand_in: StandIn::new(1.0, curvature.straight_loss),
            least_gap: f64::INFINITY,
            is_in_doubt: false,
        }
    }

    /// Solves one stage, to no finer than this `fraction` of the scale.
    pub fn advance<T: Real>(
        &mut self,
        landscape: &mut Landscape<T>,
        model: &mut dyn ErasedModel<T>,
        fraction: f64,
    ) -> Result<SolvedStage> {
        let own_stand_in = landscape.stand_in;
        landscape.smoothing = self.smoothing;
        let lower = self.solve(landscape, model, fraction * self.scale);
        (landscape.smoothing, landscape.stand_in) = (0.0, own_stand_in);
        let (lower, (position, curvature)) =
            (lower?, landscape.measure(model, self.params.clone())?);
        self.smoothing *= KEPT;
        if position.value > 0.0 {
            self.scale = self.scale.min(position.value);
        }
        let gap = (position.value - lower - landscape.noise(&position, &curvature)) / self.scale;
        self.least_gap = self.least_gap.min(gap);
        Ok(SolvedStage { position, curvature, gap })
    }

    /// Returns a lower bound on the true minimum nearby, which is minus infinity if it fails. The envelope's
    /// slopes are those of tangents to the loss, and the bound is the minimum of those tangents.
    fn solve<T: Real>(
        &mut self,
        landscape: &mut Landscape<T>,
        model: &mut dyn ErasedModel<T>,
        goal: f64,
    ) -> Result<f64> {
        for _ in 0..MAX_STEPS {
            landscape.stand_in = self.stand_in;
            let (mut position, curvature) = landscape.measure(model, self.params.clone())?;
            if !position.value.is_finite() {
                break;
            }
            let envelope_term = 0.5 * self.smoothing * curvature.square_slope;
            // Only the rows within the rounded part of a kink pull otherwise than they should.
            let worth = (envelope_term * (1.0 - curvature.straight_share))
                .max(goal)
                .max(curvature.rounding.powi(2));
            let lower = position.value + envelope_term;
            let (gain, has_moved) = if landscape.has_matrices {
                self.take_newton_step((landscape, model), (&mut position, &curvature))?
            } else {
                let mut round = LbfgsRound::new(position.params.len());
                while !round.is_over(SOLVED * SOLVED * worth)
                    && round.step((landscape, model), (&mut position, &curvature))?
                {
                }
                self.is_in_doubt = landscape.most_gain_under_l2(&position) > position.value.abs();
                (round.fall(), round.steps() > 0)
            };
            self.params = position.params;
            if gain <= SOLVED * worth || (!has_moved && gain <= worth) {
                return Ok(lower - gain);
            } else if !has_moved {
                break;
            }
        }
        Ok(f64::NEG_INFINITY)
    }

    /// Returns the gain that the step promised, and whether it could be taken.
    fn take_newton_step<T: Real>(
        &mut self,
        (landscape, model): (&Landscape<T>, &mut dyn ErasedModel<T>),
        (from, curvature): (&mut Position, &Curvature),
    ) -> Result<(f64, bool)> {
        let Proposal { params: end, gain, .. } =
            curvature.step(&from.params, &from.gradient, &landscape.corners, |_| 0.0);
        let step = difference(from.params.clone(), &end);
        let start = Trial { length: 0.0, value: from.value, slope: -2.0 * gain };
        let noise = landscape.noise(from, curvature);
        let max_trials = if gain > 0.0 { MAX_TRIALS } else { 0 };
        let (found, _) =
            Wolfe { start, noise, may_extend: false, max_trials }.search(|length| {
                let between = |at: usize| end[at] - (1.0 - length) * step[at];
                let trial = landscape.evaluate(model, (0..step.len()).map(between).collect())?;
                let (value, slope) = (trial.value, landscape.slope_before(&trial, &step, |_| true));
                Ok((trial, value, slope))
            })?;
        let Some((position, length)) = found else { return Ok((gain, false)) };
        *from = position;
        let share = &mut self.stand_in.share;
        *share = if length == 1.0 {
            *share * EASING
        } else if length < EASING {
            (*share / EASING).min(1.0)
        } else {
            *share
        };
        Ok((gain, true))
    }
}
