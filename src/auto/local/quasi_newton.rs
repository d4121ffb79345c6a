//! A round of L-BFGS steps, which start from the curvature that was last measured.
//!
//! With a weak Wolfe line search, the method also converges at kinks (Lewis and Overton, 2013). Steps stop
//! at bounds and, under an L1 penalty, at zero (Andrew and Gao, 2007).

use super::landscape::Landscape;
use super::quadratic::{Corners, Curvature, Metric, Position};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::ErasedModel;
use crate::numeric::lbfgs::{History, difference};
use crate::numeric::wolfe::{Trial, Wolfe};
use crate::portable::*;

/// The pairs of L-BFGS hold about this many numbers each way, which costs little beside a pass.
const MEMORY_VALUES: usize = 1 << 17;
/// The fewest and the most pairs. A kink is forgotten along with the pair that showed it.
const PAIRS: (usize, usize) = (12, 400);
/// A round has at most this many steps for each of its pairs. The curvature is then measured again.
const STEPS_PER_PAIR: usize = 20;
/// A small model's round may have this many steps for each parameter, since a kink takes many to find.
const STEPS_PER_PARAM: usize = 50;
/// Progress is judged over the last quarter of a round's steps, and over at least this many.
const LEAST_JUDGED_STEPS: usize = 10;
/// The most trials in a line search.
const MAX_TRIALS: usize = 30;

pub struct LbfgsRound {
    history: History,
    /// The first guess of the curvature, the parameters that it was made for, and a factor on its inverse.
    metric: Option<(Metric, Vec<bool>)>,
    stretch: f64,
    /// How far the objective had fallen after each step.
    falls: Vec<f64>,
    max_steps: usize,
}

impl LbfgsRound {
    pub fn new(n_params: usize) -> Self {
        let pairs = (MEMORY_VALUES / n_params.max(1)).clamp(PAIRS.0, PAIRS.1);
        Self {
            history: History::new(pairs),
            metric: None,
            stretch: 1.0,
            falls: vec![0.0],
            max_steps: (STEPS_PER_PAIR * pairs).min(STEPS_PER_PARAM * n_params),
        }
    }

    pub fn steps(&self) -> usize {
        self.falls.len() - 1
    }

    pub fn fall(&self) -> f64 {
        self.falls[self.steps()]
    }

    /// Whether it is too long, or its latest steps have gained no more than `enough`.
    pub fn is_over(&self, enough: f64) -> bool {
        let earlier = self.steps().checked_sub(LEAST_JUDGED_STEPS.max(self.steps() / 4));
        self.steps() >= self.max_steps
            || earlier.is_some_and(|earlier| self.fall() - self.falls[earlier] <= enough)
    }

    /// Moves the `position` by one step. Returns whether it could.
    pub fn step<T: Real>(
        &mut self,
        (landscape, model): (&Landscape<T>, &mut dyn ErasedModel<T>),
        (position, curvature): (&mut Position, &Curvature),
    ) -> Result<bool> {
        let corners = &landscape.corners;
        let free_slope =
            |at: usize| corners[at].free_slope(position.params[at], position.gradient[at]);
        let slopes = Vec::from_iter((0..corners.len()).map(free_slope));
        let is_free = Vec::from_iter(slopes.iter().map(Option::is_some));
        let slopes = Vec::from_iter(slopes.into_iter().map(|slope| slope.unwrap_or(0.0)));
        let (metric, is_free) =
            match self.metric.take().filter(|(_, made_for)| *made_for == is_free) {
                Some(kept) => self.metric.insert(kept),
                None => self.metric.insert((curvature.metric(|at| is_free[at], |_| 0.0), is_free)),
            };
        let mut direction = self.history.descent(&slopes, |vector| {
            metric.solve(vector);
            vector.iter_mut().for_each(|entry| *entry *= self.stretch);
        });
        let ends = Vec::from_iter((0..corners.len()).map(|at| {
            let end = end_of_move(corners[at], position.params[at], slopes[at], direction[at]);
            if !is_free[at] || end == position.params[at] {
                direction[at] = 0.0;
            }
            end
        }));
        let start =
            Trial { length: 0.0, value: position.value, slope: kernel::dot(&slopes, &direction) };
        if !(start.slope < 0.0 && start.slope.is_finite()) {
            return Ok(false);
        }

        let noise = landscape.noise(position, curvature);
        let (found, _) =
            Wolfe { start, noise, may_extend: true, max_trials: MAX_TRIALS }.search(|length| {
                let moved = |at: usize| {
                    let (value, step) = (position.params[at], length * direction[at]);
                    if step != 0.0 && step.abs() >= (ends[at] - value).abs() {
                        ends[at]
                    } else {
                        value + step
                    }
                };
                let trial = landscape.evaluate(model, (0..corners.len()).map(moved).collect())?;
                let slope =
                    landscape.slope_before(&trial, &direction, |at| trial.params[at] != ends[at]);
                let value = trial.value;
                Ok((trial, value, slope))
            })?;
        let Some((next, _)) = found.filter(|(next, _)| next.params != position.params) else {
            return Ok(false);
        };

        let fall = landscape.fall(position, &next, noise).max(0.0);
        self.falls.push(self.falls[self.falls.len() - 1] + fall);
        let last = core::mem::replace(position, next);
        let step = difference(last.params, &position.params);
        let mut change = difference(last.gradient, &position.gradient);
        change
            .iter_mut()
            .zip(&*is_free)
            .for_each(|(change, &is_free)| *change *= f64::from(is_free));
        if metric.triangle().is_none() {
            // A diagonal knows the parameters' units, but not how much they have in common.
            let stretch =
                kernel::dot(&step, &change) / kernel::norm(&metric.whiten(&change)).powi(2);
            self.stretch =
                if stretch > 0.0 && stretch.is_normal() { stretch } else { self.stretch };
        }
        self.history.record(step, change);
        Ok(true)
    }
}

/// Where a parameter has to stop, if it moves from `value` the way of `step`.
fn end_of_move(Corners { limit, l1 }: Corners, value: f64, slope: f64, step: f64) -> f64 {
    let side = if value == 0.0 { -slope } else { value };
    match (l1 > 0.0 && side.signum() * step < 0.0, step < 0.0) {
        (true, _) => limit.clamp(0.0),
        (false, true) => limit.low,
        (false, false) => limit.high,
    }
}
