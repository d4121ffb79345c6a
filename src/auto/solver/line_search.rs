//! How far to go. Each trial is a full pass, and the first is nearly always accepted.

use super::super::method::Direction;
use super::super::problem::{Point, Problem, RowSet};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::numeric::wolfe::{Trial, Wolfe};

pub(super) struct LineSearch<'a, T: Real> {
    pub problem: Problem<'a>,
    pub data: &'a RowSet<'a, T>,
    pub from: &'a Point,
    pub direction: &'a Direction,
    /// Values that differ by less cannot be told apart, and slopes decide.
    pub noise: f64,
}

impl<T: Real> LineSearch<'_, T> {
    /// A point that meets the Wolfe conditions, or at least a lower one, with the step's length.
    /// Also returns the number of trials.
    pub fn run(&self, max_trials: usize) -> Result<(Option<(Point, f64)>, usize)> {
        let start =
            Trial { length: 0.0, value: self.from.value(), slope: -2.0 * self.direction.gain };
        // An exact L1 step ends on zeros, which a longer one would leave.
        let may_extend = self.problem.penalty.l1 == 0.0 || self.direction.stops_at_zero;
        Wolfe { start, noise: self.noise, may_extend, max_trials }.search(|length| {
            let point = self.point_at(length)?;
            let (value, slope) = (point.value(), self.slope_at(&point));
            Ok((point, value, slope))
        })
    }

    fn point_at(&self, length: f64) -> Result<Point> {
        let mut params = self.from.params.clone();
        kernel::add_scaled(&mut params, length, &self.direction.step);
        if self.direction.stops_at_zero {
            let weights =
                params[..self.problem.shape.n_weights()].iter_mut().zip(&self.from.params);
            weights.filter(|(new, old)| **new * **old < 0.0).for_each(|(new, _)| *new = 0.0);
        }
        self.problem.evaluate(self.data, params)
    }

    /// The slope along the path, just before `point`.
    fn slope_at(&self, point: &Point) -> f64 {
        let step = &self.direction.step;
        let l1 = self.problem.penalty.l1;
        let n_weights = if l1 > 0.0 { self.problem.shape.n_weights() } else { 0 };
        let slope_of = |j: usize| match point.params[j] {
            0.0 if self.direction.stops_at_zero => 0.0,
            0.0 => point.gradient[j] * step[j] - l1 * step[j].abs(),
            weight => (point.gradient[j] + l1.copysign(weight)) * step[j],
        };
        (0..n_weights).map(slope_of).sum::<f64>()
            + kernel::dot(&point.gradient[n_weights..], &step[n_weights..])
    }
}
