//! Steps by preconditioned conjugate gradients, which need only products with the Hessian.

use core::cell::Cell;

use super::super::problem::{Access, Hessian, LossKind, Point, Problem};
use super::centering::{center_classes, remove_shared};
use super::diagonal::DiagonalCurvature;
use super::factor::Factor;
use super::gram::Variables;
use super::row_span::{RowSpan, row_products};
use super::traits::{Correction, Direction, EXPECTED_RATE, StepMethod, Task};
use crate::error::Result;
use crate::kernel::{Real, dot};
use crate::numeric::conjugate::{self, Remainder};
use crate::numeric::triangle::Triangle;
use crate::objective::penalty::soft_threshold;
use crate::portable::*;

/// Far from the optimum, a solve ends when this fraction of its gain is left. Nearer, the fraction
/// falls with the gain, which gives superlinear convergence (Dembo, Eisenstat and Steihaug, 1982).
const FORCING: f64 = 0.03;
/// The smallest such fraction that rounding lets one solve reach.
const LEAST_FORCING: f64 = 1e-26;
/// The most products with the Hessian in one solve.
const MAX_PRODUCTS: usize = 1000;
/// The same under L1. The weights' signs change from step to step, so a long solve is wasted.
const MAX_L1_PRODUCTS: usize = 30;

/// Each holds its measurement, once that has been made.
pub enum Preconditioner {
    Diagonal,
    /// A factor for each class, with the passes that had been spent when it was measured.
    ByClass(Option<(Factor, f64)>),
    /// The products between all pairs of rows.
    RowSpan(Option<Triangle>),
}

pub struct ByConjugateGradients {
    preconditioner: Preconditioner,
    /// It is kept only for a squared loss, where it is the same at every point.
    diagonal: Option<DiagonalCurvature>,
    passes: f64,
}

impl<T: Real> StepMethod<T> for ByConjugateGradients {
    fn direction(&mut self, task: &mut Task<T>, damping: f64, enough: f64) -> Result<Direction> {
        self.against(&steepest_slopes(task.problem, task.point), task, damping, enough)
    }

    fn correction<'a>(
        &mut self,
        task: &mut Task<'_, 'a, T>,
        negligible: f64,
    ) -> Result<Correction<'a, T>> {
        let are_cancelled = |slopes: &[f64], norms: &[f64]| {
            slopes.iter().zip(norms).all(|(slope, norm)| slope.abs() <= negligible * norm)
        };
        let slopes = steepest_slopes(task.problem, task.point);
        let step = match &self.diagonal {
            Some(diagonal) if are_cancelled(&slopes, &diagonal.norms) => vec![0.0; slopes.len()],
            _ => {
                let max_products = MAX_PRODUCTS.min(task.plan.factor_cost().ceil() as usize);
                let is_done = |left: Remainder, norms: &[f64]| are_cancelled(left.vector, norms);
                self.solve(&slopes, task, 0.0, is_done, max_products)?
            }
        };
        Ok(Correction { step, norms: task.measured.norms.clone(), rows: task.data.clone() })
    }

    fn cost(&self) -> f64 {
        self.passes
    }

    fn record(&mut self, _: Point, _: &Point, _: f64, trials: usize) {
        self.passes += trials as f64;
    }

    fn forget_point(&mut self) -> bool {
        if let Preconditioner::ByClass(measured) = &mut self.preconditioner {
            *measured = None;
        }
        // Every solve uses the present Hessian, so a new preconditioner would find the same step.
        false
    }

    fn forget_penalty(&mut self) {
        StepMethod::<T>::forget_point(self);
        self.diagonal = None;
        self.passes = 0.0;
    }
}

impl ByConjugateGradients {
    pub fn new(preconditioner: Preconditioner) -> Self {
        Self { preconditioner, diagonal: None, passes: 0.0 }
    }

    /// The Newton direction against these `slopes`. Under L1, the weights keep their signs and stop
    /// at zero (Andrew and Gao, 2007).
    pub fn against<T: Real>(
        &mut self,
        slopes: &[f64],
        task: &mut Task<T>,
        damping: f64,
        enough: f64,
    ) -> Result<Direction> {
        let Task { problem, point, .. } = *task;
        let stops_at_zero = problem.penalty.l1 > 0.0;
        let model_is_exact = problem.loss_shape.kind == LossKind::Squared && !stops_at_zero;
        let passes_before = self.passes;
        let budget = task.plan.budget();
        // Products that gain as much as a factor's steps would do not count against the budget.
        let is_fast = Cell::new(true);
        let is_done = |residual: Remainder, _: &[f64]| {
            let expected = EXPECTED_RATE.powi(residual.products as i32) * residual.first_size;
            is_fast.set(residual.size <= expected);
            let is_over_budget =
                !is_fast.get() && passes_before + residual.products as f64 >= budget;
            let forcing = match problem.smoothing {
                _ if model_is_exact => LEAST_FORCING,
                0.0 => (residual.first_size / point.value()).sqrt().min(FORCING),
                _ => FORCING,
            };
            is_over_budget || residual.size <= enough.max(forcing * residual.first_size)
        };
        let max_products = if stops_at_zero { MAX_L1_PRODUCTS } else { MAX_PRODUCTS };
        let mut step = self.solve(slopes, task, damping, is_done, max_products)?;
        if is_fast.get() && matches!(self.preconditioner, Preconditioner::Diagonal) {
            self.passes = passes_before;
        }

        if stops_at_zero {
            for at in 0..problem.shape.n_weights() {
                // A weight may leave zero only downhill.
                if point.params[at] == 0.0 && step[at] * slopes[at] >= 0.0 {
                    step[at] = 0.0;
                }
            }
        } else {
            center_classes(&mut step, &point.params, problem.shape, problem.penalty);
        }
        Ok(Direction { gain: -0.5 * dot(&step, slopes), step, stops_at_zero })
    }

    /// Solves `Hessian · step = −slopes`. `is_done` also gets the norms of the parameters.
    fn solve<T: Real>(
        &mut self,
        slopes: &[f64],
        task: &mut Task<T>,
        damping: f64,
        is_done: impl Fn(Remainder, &[f64]) -> bool,
        max_products: usize,
    ) -> Result<Vec<f64>> {
        let Task { problem, point, data, .. } = *task;
        let shape = problem.shape;
        let hessian = Hessian::new(problem, data, &point.params, damping);
        let mut diagonal = match &self.diagonal {
            Some(unchanging) => unchanging.clone(),
            None => DiagonalCurvature::measure(&hessian)?,
        };
        if problem.loss_shape.kind == LossKind::Squared && damping == 0.0 {
            self.diagonal.get_or_insert_with(|| diagonal.clone());
        }
        let is_free = |at: usize| point.params[at] != 0.0 || slopes[at] != 0.0;
        let n_constrained = if problem.penalty.l1 > 0.0 { shape.n_weights() } else { 0 };
        let free: Vec<bool> = (0..n_constrained).map(is_free).collect();
        diagonal.restrict(&free);

        let mut row_span = None;
        match &mut self.preconditioner {
            Preconditioner::Diagonal => {}
            Preconditioner::ByClass(measured) => {
                // The factors are measured again once the products since have cost as much.
                let cost = task.plan.cost();
                if measured.as_ref().is_none_or(|(_, then)| self.passes >= then + cost) {
                    let factor = Factor::by_output(&hessian, &Variables::all(shape, task.origin))?;
                    *measured = Some((factor, self.passes));
                }
            }
            Preconditioner::RowSpan(products) => {
                row_span = data.in_memory(Access::Rows).and_then(|rows| {
                    RowSpan::new(&hessian, rows, products.get_or_insert_with(|| row_products(rows)))
                });
            }
        }
        let precondition = |vector: &mut [f64]| {
            // What all classes share has too little curvature, and is left to `center_classes`.
            remove_shared(&mut vector[n_constrained..], shape.outputs);
            match (&self.preconditioner, &row_span) {
                (Preconditioner::ByClass(Some((factor, _))), _) => factor.solve(vector),
                (_, Some(span)) => span.solve(&diagonal, vector),
                _ => diagonal.solve(vector),
            }
            remove_shared(&mut vector[n_constrained..], shape.outputs);
        };
        let times = |vector: &[f64]| {
            let mut product = hessian.times(vector)?;
            product.iter_mut().zip(&free).for_each(|(value, &free)| *value *= f64::from(free));
            Ok(product)
        };
        let is_done = |residual: Remainder| is_done(residual, &diagonal.norms);
        let (step, products) =
            conjugate::solve(slopes, times, precondition, is_done, max_products)?;

        self.passes += products as f64;
        task.measured.norms = diagonal.norms;
        task.measured.most_products = task.measured.most_products.max(products);
        Ok(step)
    }
}

/// The gradient with the L1 penalty's slope; at zero, the least slope that the penalty allows.
pub fn steepest_slopes(problem: Problem, point: &Point) -> Vec<f64> {
    let l1 = problem.penalty.l1;
    let mut slopes = point.gradient.clone();
    for (slope, &weight) in slopes.iter_mut().zip(&point.params[..problem.shape.n_weights()]) {
        *slope =
            if weight == 0.0 { soft_threshold(*slope, l1) } else { *slope + l1.copysign(weight) };
    }
    slopes
}
