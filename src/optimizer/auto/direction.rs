//! Where to go next: the metric's step, corrected by what recent steps showed (L-BFGS).

use std::collections::VecDeque;

use super::centering::center_classes;
use super::metric::{Detail, Metric};
use super::surface::{Point, Surface};
use crate::kernel::{add_scaled, dot};
use crate::penalty::soft_threshold;

pub(super) struct Direction {
    pub step: Vec<f64>,
    /// The decrease in the objective that the step promises.
    pub gain: f64,
    /// Whether weights stop at zero on the way. If not, the step has allowed for the L1 penalty.
    pub stops_at_zero: bool,
}

/// A step, and how the gradient changed over it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

#[derive(Default)]
pub(super) struct History(VecDeque<Pair>);

impl History {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn record(&mut self, surface: Surface, from: Point, to: &Point) {
        let (mut step, mut change) = (from.params, from.gradient);
        step.iter_mut().zip(&to.params).for_each(|(old, new)| *old = new - *old);
        change.iter_mut().zip(&to.gradient).for_each(|(old, new)| *old = new - *old);
        if surface.terms.penalty.l1 > 0.0 {
            // Weights that rest at zero are not part of the problem being solved.
            let resting = (0..surface.layout.n_weights()).filter(|&j| step[j] == 0.0);
            resting.for_each(|j| change[j] = 0.0);
        }
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            // Ten pairs, or fewer where that would pass 2 GiB.
            self.0.truncate(((1 << 27) / step.len()).clamp(2, 10) - 1);
            self.0.push_front(Pair { step, change, curvature });
        }
    }

    pub fn direction(
        &self,
        surface: Surface,
        point: &Point,
        metric: &Metric,
        detail: Detail,
    ) -> Direction {
        let (layout, l1) = (surface.layout, surface.terms.penalty.l1);
        let weights = &point.params[..layout.n_weights()];
        if l1 == 0.0 {
            let mut step = self.descent(&point.gradient, metric, None);
            center_classes(&mut step, &point.params, layout, surface.terms.penalty);
            return Direction {
                gain: -0.5 * dot(&step, &point.gradient),
                step,
                stops_at_zero: false,
            };
        }
        if let (Metric::Factor(factor), Detail::Full) = (metric, detail) {
            let mut step = factor.newton_step(&point.params, &point.gradient, layout, l1);
            center_classes(&mut step, &point.params, layout, surface.terms.penalty);
            let growth: f64 = weights.iter().zip(&step).map(|(&w, &step)| growth(w, step)).sum();
            let gain = -0.5 * (dot(&step, &point.gradient) + l1 * growth);
            return Direction { step, gain, stops_at_zero: false };
        }

        // Without a full factor, stay on this side of zero (Andrew and Gao's OWL-QN).
        let mut slopes = point.gradient.clone();
        for (slope, &weight) in slopes.iter_mut().zip(weights) {
            *slope = if weight == 0.0 {
                soft_threshold(*slope, l1)
            } else {
                *slope + l1.copysign(weight)
            };
        }
        let free: Vec<bool> =
            weights.iter().zip(&slopes).map(|(&w, &g)| w != 0.0 || g != 0.0).collect();
        let mut step = self.descent(&slopes, metric, Some(&free));
        for (j, &weight) in weights.iter().enumerate() {
            if weight == 0.0 && step[j] * slopes[j] >= 0.0 {
                step[j] = 0.0;
            }
        }
        Direction { gain: -0.5 * dot(&step, &slopes), step, stops_at_zero: true }
    }

    /// The two-loop recursion, with the metric as the first guess.
    fn descent(&self, gradient: &[f64], metric: &Metric, free: Option<&[bool]>) -> Vec<f64> {
        let mut step: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::new();
        for pair in &self.0 {
            shares.push(dot(&pair.step, &step) / pair.curvature);
            add_scaled(&mut step, -shares[shares.len() - 1], &pair.change);
        }
        metric.solve(&mut step, free);
        if let (Metric::Diagonal(_), Some(last)) = (metric, self.0.front()) {
            // A diagonal misses the correlations, which change the overall scale.
            let mut solved = last.change.clone();
            metric.solve(&mut solved, free);
            let scale = last.curvature / dot(&solved, &last.change);
            step.iter_mut().filter(|_| scale.is_finite()).for_each(|step| *step *= scale);
        }
        for (pair, share) in self.0.iter().zip(shares).rev() {
            let correction = share - dot(&pair.change, &step) / pair.curvature;
            add_scaled(&mut step, correction, &pair.step);
        }
        step
    }
}

/// `|weight + step| − |weight|`, without the cancellation.
fn growth(weight: f64, step: f64) -> f64 {
    if weight * (weight + step) > 0.0 {
        step * weight.signum()
    } else {
        (weight + step).abs() - weight.abs()
    }
}
