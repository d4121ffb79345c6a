//! The exact step under an L1 penalty and bounds, given a factor of the Hessian (Osborne, Presnell and Turlach, 2000).
//!
//! With the sign of each non-zero weight fixed, the step is a linear solve. The method walks
//! towards that solution, pins each weight that reaches zero or a bound, and frees those that pull
//! away harder than the penalty. Unlike coordinate descent, it does not slow down on collinear columns.

use super::triangle::Triangle;
use crate::kernel;
use crate::portable::*;

/// A pinned weight is freed if its slope exceeds the penalty by this fraction, which is more than
/// rounding.
const MARGIN: f64 = 1e-10;
/// The most rounds for each variable. Exact arithmetic needs about one, but rounding can cause
/// cycles.
const ROUNDS_PER_VARIABLE: usize = 6;

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    index: usize,
    start: f64,
    slope: f64,
    l1: f64,
    /// The side of zero that it is kept on.
    sign: f64,
    step: f64,
    /// The steps that take it to its bounds.
    least: f64,
    most: f64,
}

impl Variable {
    pub fn new(index: usize, start: f64, slope: f64, l1: f64) -> Self {
        let (least, most) = (f64::NEG_INFINITY, f64::INFINITY);
        Self { index, start, slope, l1, sign: start.signum(), step: 0.0, least, most }
    }

    pub fn within(self, low: f64, high: f64) -> Self {
        Self { least: low - self.start, most: high - self.start, ..self }
    }

    /// Whether it is at a bound, or at the penalty's kink.
    fn is_at_corner(&self) -> bool {
        (self.l1 > 0.0 && self.start + self.step == 0.0)
            || self.step <= self.least
            || self.step >= self.most
    }

    /// The step at which it meets the next corner, if it moves the way of `change`.
    fn next_corner(&self, change: f64) -> f64 {
        let (least, most) = (self.least, self.most);
        match (self.l1 > 0.0 && change * self.sign < 0.0, change < 0.0) {
            (true, _) => (-self.start).max(least).min(most),
            (false, true) => least,
            (false, false) => most,
        }
    }

    /// For a pinned variable with this `slope`: how fast the objective falls if it moves, and the side of
    /// zero that it is then on. It is `None` if the variable should stay.
    fn pull(&self, slope: f64) -> Option<(f64, f64)> {
        let value = self.start + self.step;
        let side = if value == 0.0 { -slope.signum() } else { value.signum() };
        let way = if value == 0.0 { side } else { -(slope + self.l1 * side).signum() };
        let fall = -way * (slope + self.l1 * side);
        let has_room = if way < 0.0 { self.step > self.least } else { self.step < self.most };
        (has_room && fall > MARGIN * self.l1).then_some((fall, side))
    }
}

/// The free variables come first, in `variables` and in the factor alike.
struct ActiveSet {
    root: Triangle,
    variables: Vec<Variable>,
    free: usize,
}

/// Writes each variable's part of the minimiser to its index in `step`.
pub fn solve(root: &Triangle, mut variables: Vec<Variable>, step: &mut [f64]) {
    let kept: Vec<usize> = (0..root.size).filter(|&i| root.diagonal(i) != 0.0).collect();
    for (i, variable) in variables.iter().enumerate() {
        // Nothing but the penalty acts on an all-zero column.
        if root.diagonal(i) == 0.0 && variable.slope.abs() < variable.l1 {
            step[variable.index] = -variable.start;
        }
    }
    let compact = root.select(&kept);
    variables = kept.iter().map(|&i| variables[i]).collect();

    let mut set = ActiveSet { root: compact, free: variables.len(), variables };
    set.pin_where(|_, variable| variable.is_at_corner().then_some(0.0));
    set.descend();
    // Freeing many at once is quick, but only freeing one is sure to make progress.
    let mut one_at_a_time = false;
    for _ in 0..ROUNDS_PER_VARIABLE * kept.len() {
        if !set.free_violators(one_at_a_time) {
            break;
        }
        let moved = set.descend();
        if !moved && one_at_a_time {
            break;
        }
        one_at_a_time = !moved;
    }
    set.variables.iter().for_each(|variable| step[variable.index] = variable.step);
}

impl ActiveSet {
    /// The slope of the quadratic model at the present step.
    fn slopes(&self) -> Vec<f64> {
        let steps: Vec<f64> = self.variables.iter().map(|variable| variable.step).collect();
        let mut slopes: Vec<f64> = self.variables.iter().map(|variable| variable.slope).collect();
        for i in 0..steps.len() {
            let row = &self.root.row(i)[i..];
            kernel::add_scaled(&mut slopes[i..], kernel::dot(row, &steps[i..]), row);
        }
        slopes
    }

    /// Goes to the minimum over the free variables, pinning those that reach a corner on the way.
    /// Returns whether any variable that was at a corner has left it.
    fn descend(&mut self) -> bool {
        let mut left_corner = false;
        loop {
            let free = &self.variables[..self.free];
            let mut change: Vec<f64> =
                free.iter().zip(self.slopes()).map(|(v, g)| -g - v.l1 * v.sign).collect();
            self.root.solve_both(&mut change);
            let corner = |(v, &change): (&Variable, &f64)| {
                let step = v.next_corner(change);
                (step, ((step - v.step) / change).abs())
            };
            // Each variable's next corner, and the fraction of the change that takes it there.
            let corners: Vec<(f64, f64)> = free.iter().zip(&change).map(corner).collect();
            let length = corners.iter().fold(1.0, |least: f64, &(_, room)| least.min(room));
            left_corner |= length > 0.0 && free.iter().any(Variable::is_at_corner);
            self.variables.iter_mut().zip(change).for_each(|(v, change)| v.step += length * change);
            self.pin_where(|i, _| (corners[i].1 <= length).then_some(corners[i].0));
            if length == 1.0 {
                return left_corner;
            }
        }
    }

    /// Pins each free variable for which `pinned_at` gives a step.
    fn pin_where(&mut self, pinned_at: impl Fn(usize, &Variable) -> Option<f64>) {
        for i in (0..self.free).rev() {
            if let Some(step) = pinned_at(i, &self.variables[i]) {
                self.variables[i].step = step;
                self.free -= 1;
                (i..self.free).for_each(|at| self.swap_with_next(at));
            }
        }
    }

    /// Frees the pinned variables that pull away from their corner, or only the strongest of them.
    fn free_violators(&mut self, only_one: bool) -> bool {
        let slopes = self.slopes();
        let pull = |i: usize| self.variables[i].pull(slopes[i]).map(|(fall, side)| (i, fall, side));
        let mut violators = Vec::from_iter((self.free..slopes.len()).filter_map(pull));
        if only_one {
            violators = Vec::from_iter(violators.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)));
        }
        for &(i, _, side) in &violators {
            self.variables[i].sign = side;
            (self.free..i).rev().for_each(|at| self.swap_with_next(at));
            self.free += 1;
        }
        !violators.is_empty()
    }

    fn swap_with_next(&mut self, i: usize) {
        self.root.swap_with_next(i);
        self.variables.swap(i, i + 1);
    }
}
