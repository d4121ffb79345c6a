//! Whether to stop, and what to call the result.

use super::super::certificate::{duality_gap, penalty_gap};
use super::super::direction::Direction;
use super::super::endings::{has_no_optimum, is_exact_fit};
use super::super::metric::{Detail, Factor, Metric};
use super::super::surface::Point;
use super::Solver;
use crate::error::Result;
use crate::kernel::Real;
use crate::stop::StopReason;

impl<T: Real> Solver<'_, T> {
    pub(super) fn verdict(&mut self, direction: &Direction) -> Result<Option<StopReason>> {
        let (objective, floor) = (self.point.objective, self.rounding().powi(2));
        if objective < 0.01 * self.first_objective {
            let populations = [&self.sample, &self.data];
            let stop = has_no_optimum(self.surface, self.survey, &self.point, populations)?;
            if stop.is_some() {
                return Ok(stop);
            }
        }
        let at_floor = direction.gain <= floor && objective <= 1e7 * floor;
        if at_floor && self.is_exact(&self.point, f64::EPSILON)? {
            return self.after_rounding(StopReason::ExactFit, 0.0).map(Some);
        }

        let estimate = self.estimate(direction);
        if self.point.bias + estimate > self.target() || estimate >= self.progress.retry_below {
            return Ok(None);
        }
        let (gap, rank) = self.prove()?;
        if gap <= self.target() {
            return self.after_rounding(StopReason::Converged, objective - gap).map(Some);
        }
        self.progress.retry_below = estimate * (self.target() / gap).clamp(0.03, 0.3);
        if gap.is_finite() || self.plan.finest() != Detail::Full {
            return Ok(None);
        }
        // Some direction has a slope, and too little curvature in the sample to cancel it.
        if !self.plan.can_grow() {
            return self.leap(direction, rank);
        }
        self.progress.retry_below = f64::INFINITY;
        self.grow()?;
        let direction = self.direction()?;
        self.verdict(&direction)
    }

    /// The gap that a proof would find, without the smoothing's part.
    pub(super) fn estimate(&self, direction: &Direction) -> f64 {
        if self.plan.finest() == Detail::Full || self.surface.terms.penalty.is_zero() {
            return 2.0 * direction.gain.max(0.0) * self.data.weight / self.sample.weight;
        }
        let slope = |j| (self.point.gradient[j], 0.0);
        penalty_gap(self.surface, &self.point, slope).max(direction.gain)
    }

    /// A bound on the gap, and the rank of the curvature that gave it.
    fn prove(&self) -> Result<(f64, usize)> {
        let detail =
            if self.plan.finest() == Detail::Full { Detail::Full } else { Detail::Intercepts };
        let fresh = self.plan.detail == detail && self.spent == 0.0 && self.damping.level == 0.0;
        let factor = match &self.metric {
            Metric::Factor(factor) if fresh => factor,
            _ => &Factor::measure(&self.curvature(0.0), detail)?,
        };
        let spread = self.data.weight / self.sample.weight;
        let slope = (self.damping.typical * self.point.objective.abs()).sqrt();
        let gap = duality_gap(self.surface, &self.point, factor, &self.sample, spread, slope)?;
        Ok((gap, factor.rank))
    }

    /// Newton steps creep along the exponential tail of a loss. This jumps to its end. If some
    /// direction then has no curvature left, only separated rows were holding it.
    fn leap(&mut self, direction: &Direction, rank: usize) -> Result<Option<StopReason>> {
        if self.damping.piecewise {
            return Ok(None);
        }
        let far = self.line(direction).point_at(1024.0)?;
        if far.value >= self.point.value || far.value.is_nan() {
            return Ok(None);
        }
        let near = std::mem::replace(&mut self.point, far);
        self.history.clear();
        self.measure()?;
        let lost_rank = matches!(&self.metric, Metric::Factor(factor) if factor.rank < rank);
        let terms = self.surface.terms;
        if lost_rank && terms.penalty.is_zero() && terms.criterion.is_classifier() {
            self.point = near;
            return Ok(Some(StopReason::Separable));
        }
        self.progress.retry_below = f64::INFINITY;
        Ok(None)
    }

    pub(super) fn give_up(&self) -> Result<StopReason> {
        if self.is_exact(&self.point, f64::EPSILON)? {
            return self.after_rounding(StopReason::ExactFit, 0.0);
        }
        let coarse = self.rounding().powi(2) > 0.01 * self.target();
        Ok(if coarse { StopReason::Precision } else { StopReason::Stalled })
    }

    /// An `f32` model holds rounded parameters, which must pass the same test.
    fn after_rounding(&self, stop: StopReason, lower_bound: f64) -> Result<StopReason> {
        let rounded: Vec<f64> = self.point.params.iter().map(|&w| T::narrow(w).widen()).collect();
        if rounded == self.point.params {
            return Ok(stop);
        }
        let point = self.surface.evaluate(&self.data, rounded)?;
        Ok(if point.objective - lower_bound <= self.survey.tolerance * lower_bound.abs() {
            stop
        } else if self.is_exact(&point, T::epsilon().widen())? {
            StopReason::ExactFit
        } else {
            StopReason::Precision
        })
    }

    fn is_exact(&self, point: &Point, epsilon: f64) -> Result<bool> {
        is_exact_fit(self.surface, self.survey, point, &self.data, epsilon)
    }
}
