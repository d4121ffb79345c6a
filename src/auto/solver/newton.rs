//! One step of Newton's method, and what to try when it fails.

use super::super::method::Direction;
use super::super::problem::{Point, TypicalLoss};
use super::line_search::LineSearch;
use super::progress::StallDetector;
use super::state::{Phase, Solver, Stage};
use super::verdict::{Decision, Ending};
use crate::error::Result;
use crate::kernel::Real;
use crate::objective::penalty::Penalty;

/// A step is solved until the gain that it leaves is this fraction of the goal.
const GOAL_MARGIN: f64 = 0.1;
/// That gain must also be below this fraction of the least gain that any step has promised.
const GAIN_MARGIN: f64 = 1e-4;
/// The most trials in a line search along a sample's step. After that, a larger sample is cheaper.
const TRIALS_WITH_SAMPLE: usize = 3;
/// The most trials in any other line search.
const MAX_TRIALS: usize = 40;

impl<T: Real> Solver<'_, T> {
    pub fn point(&self) -> &Point {
        &self.point
    }

    /// Takes one step, or says why there are no more to take.
    pub fn advance(&mut self) -> Result<Option<Ending>> {
        if self.advance_prelude()? {
            return Ok(None);
        }
        loop {
            if let Some(ending) = self.early_verdict()? {
                return Ok(Some(ending));
            }
            let direction = self.direction(self.goal())?;

            match self.verdict(&direction)? {
                Decision::Stop(ending) => return Ok(Some(ending)),
                Decision::Reconsider => {}
                Decision::GoOn if self.should_sharpen(&direction, self.goal()) => self.sharpen()?,
                Decision::GoOn if self.step(&direction)? => return Ok(None),
                Decision::GoOn if self.recover()? || self.restart()? => {}
                Decision::GoOn => return self.give_up().map(Some),
            }
        }
    }

    /// Goes on from the present point with another penalty, and keeps what curvature it can.
    pub fn set_penalty(&mut self, penalty: Penalty) -> Result<()> {
        let is_fainter = penalty.l1 == 0.0 && penalty.l2 <= self.problem.penalty.l2;
        self.problem.set_penalty(penalty, &mut self.point);
        self.stepper.set_penalty(penalty);
        self.progress = StallDetector::NONE;
        (self.stage, self.owes_proof) = (Stage::UNPROVED, false);
        match &mut self.phase {
            Phase::DualAscent(ascent) if is_fainter => {
                ascent.weaken(penalty.l2);
                Ok(())
            }
            Phase::DualAscent(_) => self.leave_ascent(),
            _ => self.soften(),
        }
    }

    pub(super) fn direction(&mut self, goal: f64) -> Result<Direction> {
        let enough = (GOAL_MARGIN * goal / self.stepper.gap_per_gain())
            .min(GAIN_MARGIN * self.progress.lowest_gain);
        let enough = if self.polish().is_some() {
            enough.max(GOAL_MARGIN * goal * GAIN_MARGIN)
        } else {
            enough
        };
        let damping = self.damping.level * self.typical_curvature();
        self.stepper.direction(self.problem, &self.point, damping, enough)
    }

    /// Moves along `direction`. Returns whether that was possible.
    pub(super) fn step(&mut self, direction: &Direction) -> Result<bool> {
        if !(direction.gain > 0.0 && direction.gain.is_finite()) || self.progress.is_stuck() {
            return Ok(false);
        }
        let sampled = self.stepper.plan.uses_factor() && self.stepper.sample.rows < self.data.rows;
        let problem = self.problem;
        let data = &self.data;
        let noise = self.noise();
        let search = LineSearch { problem, data, from: &self.point, direction, noise };
        let (found, trials) = search.run(if sampled { TRIALS_WITH_SAMPLE } else { MAX_TRIALS })?;
        let Some((point, length)) = found else { return Ok(false) };
        self.progress.note(point.value(), direction.gain, noise);
        self.damping.adapt(length);
        let from = core::mem::replace(&mut self.point, point);
        self.stepper.method.record(from, &self.point, direction.gain, trials);
        if self.resists_outliers() {
            self.typical =
                TypicalLoss::measure(self.problem, &self.small_sample, &self.point.params)?;
        }
        Ok(true)
    }

    /// After a failed step: a better plan, fresh curvature, or more damping. Returns whether there
    /// was anything left to try.
    fn recover(&mut self) -> Result<bool> {
        if self.is_polishing() && self.problem.smoothing == 0.0 {
            return Ok(self.stepper.method.forget_point() && !self.progress.is_stuck());
        }
        if self.stepper.grow()? {
            self.progress = StallDetector::NONE;
        } else if self.progress.is_stuck()
            || !(self.stepper.method.forget_point() || self.damping.raise())
        {
            return Ok(false);
        }
        self.stage.allow_proof();
        Ok(true)
    }
}
