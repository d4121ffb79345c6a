//! The loop. `start` finds its first point, `verdict` ends it, and `remedies` keeps it moving.

mod damping;
mod remedies;
mod start;
mod verdict;

use self::damping::Damping;
use super::direction::{Direction, History};
use super::line_search::LineSearch;
use super::metric::{Detail, Metric};
use super::plan::Plan;
use super::population::Population;
use super::surface::{Point, Surface};
use super::survey::Survey;
use crate::error::Result;
use crate::kernel::Real;
use crate::stop::StopReason;

pub(super) struct Solver<'a, T> {
    data: Population<'a, T>,
    sample: Population<'a, T>,
    survey: &'a Survey,
    surface: Surface<'a>,
    plan: Plan<'a>,
    seed: u64,
    point: Point,
    first_objective: f64,
    metric: Metric,
    history: History,
    damping: Damping,
    progress: Progress,
    /// Passes since the metric was measured, and the gain of the last step since then.
    spent: f64,
    last_gain: f64,
    smoothed_as_last_resort: bool,
}

/// How the steps on one surface have gone.
struct Progress {
    lowest_value: f64,
    lowest_gain: f64,
    /// The steps since either of those fell.
    idle: usize,
    /// A proof is tried once the estimated gap is below the tolerance and below this.
    retry_below: f64,
}

impl Progress {
    const NONE: Self = Self {
        lowest_value: f64::INFINITY,
        lowest_gain: f64::INFINITY,
        idle: 0,
        retry_below: f64::INFINITY,
    };

    fn note(&mut self, value: f64, gain: f64, noise: f64) {
        self.idle += 1;
        if value < self.lowest_value - noise || gain < 0.5 * self.lowest_gain {
            self.lowest_value = self.lowest_value.min(value);
            self.lowest_gain = self.lowest_gain.min(gain);
            self.idle = 0;
        }
    }
}

impl<T: Real> Solver<'_, T> {
    pub fn point(&self) -> &Point {
        &self.point
    }

    /// Takes one step, or says why there are no more to take.
    pub fn advance(&mut self) -> Result<Option<StopReason>> {
        loop {
            let direction = self.direction()?;
            if let Some(stop) = self.verdict(&direction)? {
                return Ok(Some(stop));
            }
            if self.should_sharpen(&direction, self.target()) {
                self.sharpen()?;
            } else if self.step(&direction)? {
                return Ok(None);
            } else if !self.recover()? {
                return self.give_up().map(Some);
            }
        }
    }

    /// The next direction. If progress is slow, and passes have already cost as much as a better
    /// metric would, it measures that first.
    fn direction(&mut self) -> Result<Direction> {
        let direction =
            self.history.direction(self.surface, &self.point, &self.metric, self.plan.detail);
        let expected = if self.plan.detail == Detail::Diagonal { 0.2 } else { 0.03 };
        let slow = direction.gain > expected * self.last_gain;
        let could_help = self.plan.can_grow() || !self.ignores_kinks();
        if slow && could_help && self.spent >= self.plan.grown().cost().max(1.0) {
            self.grow()?;
            return self.direction();
        }
        Ok(direction)
    }

    /// Moves along `direction`. Returns whether that was possible.
    fn step(&mut self, direction: &Direction) -> Result<bool> {
        let patience = if self.plan.detail == Detail::Full { 15 } else { 200 };
        if !(direction.gain > 0.0 && direction.gain.is_finite()) || self.progress.idle > patience {
            return Ok(false);
        }
        let max_trials = if self.sample.rows < self.data.rows { 3 } else { 40 };
        let (found, trials) = self.line(direction).run(max_trials)?;
        self.spent += trials as f64;
        let Some((point, length)) = found else { return Ok(false) };

        self.progress.note(point.value, direction.gain, self.noise());
        self.damping.adapt(length);
        self.last_gain = direction.gain;
        let from = std::mem::replace(&mut self.point, point);
        self.history.record(self.surface, from, &self.point);
        Ok(true)
    }

    fn line<'b>(&'b self, direction: &'b Direction) -> LineSearch<'b, T> {
        let Self { surface, data, point, .. } = self;
        LineSearch { surface: *surface, data, from: point, direction, noise: self.noise() }
    }

    /// The gap to reach. Half the tolerance is left for rounding to `f32`.
    fn target(&self) -> f64 {
        let share = if size_of::<T>() < 8 { 0.5 } else { 1.0 };
        share * self.survey.tolerance / (1.0 + self.survey.tolerance) * self.point.objective.abs()
    }

    /// The rounding error of a prediction, in units whose square is a loss.
    fn rounding(&self) -> f64 {
        2.0 * f64::EPSILON * self.metric.magnitude(&self.point.params)
    }

    /// The rounding error of the objective.
    fn objective_noise(&self) -> f64 {
        let value = self.point.value.abs();
        1e-14 * value + (self.rounding() * (value / self.data.rows as f64).sqrt()).min(1e-3 * value)
    }

    /// That of the smoothed objective, which is worked out from tangents up to `μ·slope` away.
    fn noise(&self) -> f64 {
        let reach = self.surface.smoothing * self.damping.first_typical * self.first_objective;
        self.objective_noise() + f64::EPSILON * reach
    }
}
