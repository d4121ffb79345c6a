//! Parameters that the data does not fix, where a fit has come to rest.
//!
//! A fit that runs off without end loses curvature as it goes. Either a parameter stops changing the loss,
//! as a weight does once it separates its rows. Or it comes to act just as others do, as `a` and `k` do in
//! `a·x / (k + x)` when both grow.

use super::landscape::Landscape;
use super::quadratic::{Curvature, Metric, Position};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::ErasedModel;
use crate::objective::Criterion;
use crate::portable::*;
use crate::stop::StopReason;

/// A curvature, or a change of the objective, has vanished if this fraction is left.
const VANISHED: f64 = 1e-10;
/// L-BFGS stops before so little is left.
const VANISHED_WITHOUT_MATRIX: f64 = 1e-4;
/// A parameter depends on others if they leave it less than this fraction of its curvature.
const DEPENDENT: f64 = 1e-11;
/// It has come to do so if it once had this many times as much to itself.
const ONCE_INDEPENDENT: f64 = 1e4;
/// A parameter takes part in a direction if its term is at least this fraction of the leading one.
const TAKES_PART: f64 = 1e-3;
/// A parameter has run off if it has grown by this factor.
const GROWN: f64 = 10.0;
/// A weight that goes this multiple of its way outweighs whatever the others have done.
const FAR: f64 = 1e6;
/// At most this many weights are moved so far one by one, as each costs two passes.
const TRIED_ALONE: usize = 8;
/// No likelihood is as high as the negative of this.
const BOTTOMLESS: f64 = -1e100;

/// What has to be remembered of the way that a fit has come.
pub struct Trail {
    start: Vec<f64>,
    /// The largest fraction of its curvature that each parameter has had to itself.
    independence: Vec<f64>,
    /// The least curvature that each has had, other than zero.
    least: Vec<f64>,
}

/// Each free parameter's number, and the fraction of its curvature that the earlier ones leave to it.
fn independence<'a>(
    metric: &'a Metric,
    curvature: &'a Curvature,
) -> impl Iterator<Item = (usize, f64)> + 'a {
    let of = move |(i, &at): (usize, &usize)| {
        Some((at, metric.triangle()?.diagonal(i).powi(2) / curvature.diagonal[at]))
    };
    metric.free.iter().enumerate().filter_map(of)
}

/// Whether some parameter depends on the others.
pub fn is_singular(metric: &Metric, curvature: &Curvature) -> bool {
    independence(metric, curvature).any(|(_, share)| share < DEPENDENT)
}

impl Trail {
    pub fn new(start: &Position, curvature: &Curvature) -> Self {
        let count = start.params.len();
        let mut trail = Self {
            start: start.params.clone(),
            independence: vec![0.0; count],
            least: vec![f64::INFINITY; count],
        };
        trail.note_sizes(curvature);
        trail
    }

    pub fn note_sizes(&mut self, curvature: &Curvature) {
        for (least, &own) in
            self.least.iter_mut().zip(&curvature.diagonal).filter(|(_, own)| **own > 0.0)
        {
            *least = least.min(own);
        }
    }

    pub fn note(&mut self, metric: &Metric, curvature: &Curvature) {
        // A shift makes even dependent parameters look independent.
        for (at, share) in independence(metric, curvature).filter(|_| metric.shift == 0.0) {
            self.independence[at] = self.independence[at].max(share);
        }
    }

    /// What is wrong with the `end` of the fit, if anything, and the parameters to blame. `largest` has
    /// the most curvature that each has had.
    pub fn diagnose<T: Real>(
        &self,
        (landscape, model): (&Landscape<T>, &mut dyn ErasedModel<T>),
        (end, curvature, metric): (&Position, &Curvature, &Metric),
        largest: &[f64],
    ) -> Result<Option<(StopReason, Vec<usize>)>> {
        let (all, model_is_linear) = (0..self.start.len(), model.form().is_some());
        let has_grown = |&at: &usize| end.params[at].abs() > GROWN * self.start[at].abs();
        // A learned noise level shrinks without end if the model fits its rows exactly.
        let has_fitted_rounding = matches!(landscape.criterion, Criterion::Vector(_))
            && (curvature.straight_share < 1.0 || end.value < 0.0)
            && curvature.rounding.powi(2) > TAKES_PART * curvature.scale
            && all.clone().any(|at| VANISHED * curvature.diagonal[at] > self.least[at]);
        if has_fitted_rounding || end.value < BOTTOMLESS {
            return Ok(Some((StopReason::Unbounded, Vec::new())));
        }
        let merged = self.merged(landscape, (end, curvature, metric));
        if !merged.is_empty() {
            return Ok(Some((StopReason::Unbounded, merged)));
        }

        let vanished = if landscape.has_matrices { VANISHED } else { VANISHED_WITHOUT_MATRIX };
        let has_vanished = |&at: &usize| {
            let (corners, own) = (landscape.corners[at], curvature.diagonal[at]);
            let size = end.params[at].abs().max(self.start[at].abs());
            let is_faint = own * size * size
                <= (vanished * curvature.scale).max(curvature.rounding.powi(2) / VANISHED);
            let was_always_faint =
                self.start[at] != 0.0 && own * size * size <= VANISHED.powi(2) * curvature.scale;
            let is_held = corners.l1 > 0.0 || corners.limit.low == corners.limit.high;
            let is_faint =
                is_faint || curvature.scale == landscape.least_scale || landscape.is_spent(end);
            !is_held && is_faint && (own <= vanished * largest[at] || was_always_faint)
        };
        let (mut moved, mut idle): (Vec<usize>, Vec<usize>) =
            all.filter(has_vanished).partition(|&at| {
                curvature.diagonal[at] < vanished * largest[at] && end.params[at] != self.start[at]
            });
        if moved.iter().any(has_grown) {
            moved.retain(has_grown);
        }
        if !moved.is_empty() {
            // It gives whether the objective rises if the `chosen` parameters go this multiple of their way.
            let mut rises_at = |chosen: &[usize], multiple: f64| {
                let mut params = end.params.clone();
                for &at in chosen {
                    let way = end.params[at] - self.start[at];
                    params[at] = landscape.corners[at].limit.clamp(self.start[at] + multiple * way);
                }
                let rise = landscape.evaluate(model, params)?.value - end.value;
                Ok::<_, Error>(rise > VANISHED * curvature.scale + landscape.noise(end, curvature))
            };
            let is_inside = |&at: &usize| {
                let limit = landscape.corners[at].limit;
                (if end.params[at] > self.start[at] { limit.high } else { limit.low }).is_infinite()
            };
            // A linear model's rows may be separated by other weights as well, so it goes further back.
            let rises_behind = rises_at(&moved, if model_is_linear { -1.0 } else { 0.0 })?;
            if rises_behind && !rises_at(&moved, 2.0)? && moved.iter().any(is_inside) {
                return Ok(Some((StopReason::Unbounded, moved)));
            }
            // Those other weights may have done all the work, while this one went anywhere. Its rows are
            // still separated if they lose by a long move to one side, and not by one to the other.
            let is_free = |&&at: &&usize| {
                let limit = landscape.corners[at].limit;
                model_is_linear && limit.low.is_infinite() && limit.high.is_infinite()
            };
            for &at in moved.iter().filter(is_free).take(TRIED_ALONE) {
                if rises_at(&[at], FAR)? != rises_at(&[at], -FAR)? {
                    return Ok(Some((StopReason::Unbounded, moved)));
                }
            }
            if !rises_behind {
                idle.append(&mut moved);
            }
        }
        // A column of zeros is no fault of a linear model, and its weight stays as it is.
        let is_excused = model_is_linear && idle.len() < self.start.len();
        idle.sort_unstable();
        Ok((!idle.is_empty() && !is_excused && end.value != 0.0)
            .then_some((StopReason::NoEffect, idle)))
    }

    /// The parameters that have grown, and take part in a dependence which the fit did not always have.
    pub fn merged<T: Real>(
        &self,
        landscape: &Landscape<T>,
        (end, curvature, metric): (&Position, &Curvature, &Metric),
    ) -> Vec<usize> {
        let Some(root) = metric.triangle() else { return Vec::new() };
        let size = |at: usize| curvature.diagonal[at].sqrt();
        let mut merged = Vec::new();
        for (i, (last, _)) in
            independence(metric, curvature).enumerate().filter(|(_, (_, share))| *share < DEPENDENT)
        {
            let is_new = self.independence[last] > ONCE_INDEPENDENT * DEPENDENT;
            let has_run_off = |&(&at, part): &(&usize, f64)| {
                let (now, once) = (end.params[at].abs(), self.start[at].abs());
                // A start far from the data can be dependent already, so there only the growth tells.
                let has_grown =
                    if is_new { now > GROWN * once } else { once > 0.0 && VANISHED * now > once };
                has_grown
                    && part.abs() * size(at) >= TAKES_PART * size(last)
                    && landscape.corners[at].l1 == 0.0
            };
            merged.extend(
                metric
                    .free
                    .iter()
                    .zip(root.null_direction(i))
                    .filter(has_run_off)
                    .map(|(&at, _)| at),
            );
        }
        merged.sort_unstable();
        merged.dedup();
        merged
    }
}
