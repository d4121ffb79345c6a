//! The objective near a point, as a quadratic, and the step to that quadratic's minimum.

use crate::kernel;
use crate::numeric::active_set::{self, Variable};
use crate::numeric::triangle::{Pivot, Triangle};
use crate::objective::Limit;
use crate::portable::*;

/// This fraction of its curvature is added to each parameter's. Dependent parameters leave pivots that
/// are only rounding errors, and those are smaller.
const FLOOR: f64 = 1e-14;
/// The first multiple of the magnitude that is added to an indefinite matrix.
const FIRST_SHIFT: f64 = 1e-3;
/// After each failed factorisation, the shift and the floor grow by this factor.
const SHIFT_GROWTH: f64 = 4.0;

/// Parameters, and what a pass found there.
#[derive(Clone, Default)]
pub struct Position {
    pub params: Vec<f64>,
    /// The objective. It is infinite if any number of the pass was not finite.
    pub value: f64,
    /// The gradient of the loss and the L2 penalty.
    pub gradient: Vec<f64>,
}

/// Where the objective is not smooth in one parameter: at its bounds, and at zero under an L1 penalty.
#[derive(Clone, Copy)]
pub struct Corners {
    pub limit: Limit,
    pub l1: f64,
}

impl Corners {
    /// The objective's slope on the side to which a parameter should move, given the `slope` of the
    /// smooth part. It is `None` if the parameter is held at a corner.
    #[inline]
    pub fn free_slope(self, value: f64, slope: f64) -> Option<f64> {
        let side = if value == 0.0 { -slope } else { value };
        let total = slope + self.l1.copysign(side);
        let is_held_at_zero = value == 0.0 && self.l1 > 0.0 && slope.abs() <= self.l1;
        (!is_held_at_zero && !self.limit.blocks(value, total)).then_some(total)
    }

    /// `value + step`, which is exactly a bound if the step reaches that.
    #[inline]
    pub fn moved(self, value: f64, step: f64) -> f64 {
        let Limit { low, high, .. } = self.limit;
        if step <= low - value {
            low
        } else if step >= high - value {
            high
        } else {
            self.limit.clamp(value + step)
        }
    }
}

/// The second derivatives at a point, with the L2 penalty's.
#[derive(Default)]
pub struct Curvature {
    /// The Gauss–Newton matrix, unless that would be too large.
    pub hessian: Option<Triangle>,
    /// The *magnitude* is that matrix with each row's curvature made positive. It is `None` if they are
    /// the same.
    pub magnitude: Option<Triangle>,
    /// The magnitude's diagonal.
    pub diagonal: Vec<f64>,
    /// The size of the objective, without outliers or an added constant. It is the penalty plus the mean
    /// squared slope over twice the mean curvature, which for the squared loss is the mean loss.
    pub scale: f64,
    /// The rounding error of a prediction, in units whose square is a loss.
    pub rounding: f64,
    /// The mean of the squares of the loss's slopes.
    pub square_slope: f64,
    /// Among the outputs that have a slope, the share on which the loss is straight.
    pub straight_share: f64,
    /// The typical loss of those.
    pub straight_loss: f64,
}

/// A positive definite model of the curvature, for some of the parameters.
pub struct Metric {
    /// The parameters that may move, and have an effect.
    pub free: Vec<usize>,
    root: Root,
    /// The multiple of the magnitude that had to be added.
    pub shift: f64,
}

/// An `R` for which `RᵀR` is the metric.
enum Root {
    Full(Triangle),
    Diagonal(Vec<f64>),
}

impl Curvature {
    /// The metric of the parameters for which `is_free` holds. `damping` gives what to add to the diagonal.
    pub fn metric(
        &self,
        is_free: impl Fn(usize) -> bool,
        damping: impl Fn(usize) -> f64,
    ) -> Metric {
        let is_used = |&at: &usize| (self.diagonal[at] + damping(at)).is_normal() && is_free(at);
        let free = Vec::from_iter((0..self.diagonal.len()).filter(is_used));
        let by_diagonal = |free: Vec<usize>| {
            let roots = free.iter().map(|&at| (self.diagonal[at] + damping(at)).sqrt()).collect();
            Metric { free, root: Root::Diagonal(roots), shift: 0.0 }
        };
        let Some(hessian) = &self.hessian else { return by_diagonal(free) };
        let factor = |shift: f64, floor: f64| {
            let mut matrix = hessian.select(&free);
            if let Some(magnitude) = self.magnitude.as_ref().filter(|_| shift > 0.0) {
                kernel::add_scaled(&mut matrix.values, shift, &magnitude.select(&free).values);
            }
            for (i, &at) in free.iter().enumerate() {
                matrix.row_mut(i)[i] += floor * self.diagonal[at] + damping(at);
            }
            let root =
                matrix.factor(|_, _, left| if left > 0.0 { Pivot::Keep } else { Pivot::Drop });
            (0..free.len()).all(|i| root.diagonal(i).is_normal()).then_some(root)
        };
        let (mut shift, mut floor) = (0.0, FLOOR);
        let mut found = factor(shift, floor);
        while found.is_none() && floor < 1.0 {
            (shift, floor) = ((SHIFT_GROWTH * shift).max(FIRST_SHIFT), SHIFT_GROWTH * floor);
            // A shift that only just suffices leaves almost no curvature, and so an enormous step.
            found = factor(0.5 * shift, floor).and_then(|_| factor(shift, floor));
        }
        match found {
            Some(root) => Metric {
                free,
                root: Root::Full(root),
                shift: if self.magnitude.is_some() { shift } else { 0.0 },
            },
            None => by_diagonal(free),
        }
    }

    /// The minimum of the quadratic model at `params`, given a `gradient` there.
    pub fn step(
        &self,
        params: &[f64],
        gradient: &[f64],
        corners: &[Corners],
        damping: impl Fn(usize) -> f64,
    ) -> Proposal {
        let is_free = |at: usize| corners[at].free_slope(params[at], gradient[at]).is_some();
        let metric = self.metric(is_free, &damping);
        let mut step = metric.step(params, gradient, corners);
        let mut moved = params.to_vec();
        let mut gain = -0.5 * metric.square_length(&step);
        for (at, (value, step)) in moved.iter_mut().zip(&mut step).enumerate() {
            // Nothing but the penalty acts on a parameter without curvature.
            if !(self.diagonal[at] + damping(at)).is_normal() && gradient[at].abs() < corners[at].l1
            {
                *step = corners[at].limit.clamp(0.0) - *value;
            }
            *value = corners[at].moved(*value, *step);
            let is_crossing = (params[at] + *step) * params[at] <= 0.0;
            let growth = if is_crossing {
                value.abs() - params[at].abs()
            } else {
                *step * params[at].signum()
            };
            gain += (0.5 * damping(at) * *step - gradient[at]) * *step - corners[at].l1 * growth;
        }
        Proposal { params: moved, gain, metric }
    }
}

/// The end of a step.
pub struct Proposal {
    pub params: Vec<f64>,
    /// The fall that the quadratic predicts, without the damping.
    pub gain: f64,
    pub metric: Metric,
}

impl Metric {
    fn gather(&self, vector: &[f64]) -> Vec<f64> {
        self.free.iter().map(|&at| vector[at]).collect()
    }

    /// `R⁻ᵀ·gradient`, for the free parameters. Half its squared length is the gain of Newton's step.
    pub fn whiten(&self, gradient: &[f64]) -> Vec<f64> {
        let mut part = self.gather(gradient);
        match &self.root {
            Root::Full(root) => root.solve_transposed(&mut part),
            Root::Diagonal(roots) => {
                part.iter_mut().zip(roots).for_each(|(entry, root)| *entry /= root)
            }
        }
        part
    }

    /// Multiplies `vector` by the inverse of the metric. Parameters that are not free get zero.
    pub fn solve(&self, vector: &mut [f64]) {
        let mut part = self.whiten(vector);
        match &self.root {
            Root::Full(root) => root.solve(&mut part),
            Root::Diagonal(roots) => {
                part.iter_mut().zip(roots).for_each(|(entry, root)| *entry /= root)
            }
        }
        vector.fill(0.0);
        self.free.iter().zip(part).for_each(|(&at, entry)| vector[at] = entry);
    }

    pub fn square_length(&self, step: &[f64]) -> f64 {
        let part = self.gather(step);
        let image = |i: usize| match &self.root {
            Root::Full(root) => kernel::dot(&root.row(i)[i..], &part[i..]),
            Root::Diagonal(roots) => roots[i] * part[i],
        };
        (0..part.len()).map(|i| image(i).powi(2)).sum()
    }

    /// The factor, if the metric is a whole matrix.
    pub fn triangle(&self) -> Option<&Triangle> {
        if let Root::Full(root) = &self.root { Some(root) } else { None }
    }

    fn step(&self, params: &[f64], gradient: &[f64], corners: &[Corners]) -> Vec<f64> {
        let total = |at: usize| corners[at].free_slope(params[at], gradient[at]).unwrap_or(0.0);
        let mut step = Vec::from_iter((0..params.len()).map(|at| -total(at)));
        self.solve(&mut step);
        let within_corners = |at: usize, step: f64| {
            let (Corners { limit, l1 }, value) = (corners[at], params[at]);
            let side = if value == 0.0 { -total(at) } else { value };
            let kept = if l1 > 0.0 && (value + step) * side < 0.0 { -value } else { step };
            kept.max(limit.low - value).min(limit.high - value)
        };
        match &self.root {
            Root::Full(root)
                if self.free.iter().any(|&at| within_corners(at, step[at]) != step[at]) =>
            {
                let variable = |&at: &usize| {
                    let Corners { limit, l1 } = corners[at];
                    Variable::new(at, params[at], gradient[at], l1).within(limit.low, limit.high)
                };
                active_set::solve(root, self.free.iter().map(variable).collect(), &mut step);
            }
            _ => self.free.iter().for_each(|&at| step[at] = within_corners(at, step[at])),
        }
        step
    }
}
