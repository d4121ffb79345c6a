//! Prodigy (Mishchenko and Defazio, 2024), with Schedule-Free averaging (Defazio et al., 2024).
//!
//! For a convex loss, a gradient `g` at the point `z` has `g·(z − w*) ≥ 0`. Summing gives
//! `Σ g·(z₀ − z) ≤ ‖Σ g‖₁ · ‖z₀ − w*‖∞`, so the ratio of the two sums is a lower bound on the distance
//! from the start `z₀` to the solution `w*`. The largest such bound is the step size. Here `z` is the iterate,
//! while gradients are taken at a *probe* between it and the average. So the ratio is an estimate, and no
//! proved bound.
//!
//! The estimate is set by the parameter that has furthest to go, such as the bias for a large target. A
//! step of that size would saturate a network's first layer. So each parameter's step is also limited by
//! its own size, much as in Adafactor (Shazeer and Stern, 2018), and all steps shrink slowly with time.

use crate::kernel::{self, Real};
use crate::objective::Limit;
use crate::portable::*;

/// The first step size is this fraction of the distance at which the loss's tangent reaches zero. It grows
/// tenfold in a few updates.
const FIRST_SHARE: f64 = 0.005;
/// No parameter's step would change the loss by more than about this fraction (after Polyak, 1969).
const LOSS_SHARE: f64 = 0.3;
/// A parameter with a faint slope may step further than the estimate, so that a stiff one does not hold it up.
/// Such steps together change the loss by at most this fraction.
const LEAST_LOSS_SHARE: f64 = 0.02;
/// Each of them is also at most this fraction of its parameter, as a slope may be faint because it is rare.
const FAINT_STEP: f64 = 0.01;
/// Adam's `β₂`. The two sums of the estimate decay by its square root.
const SQUARE_DECAY: f64 = 0.999;
/// Gradients are taken this far along the way from the iterate to the average. That acts as momentum.
const TOWARDS_AVERAGE: f64 = 0.9;
/// Adam's `ε`, as a fraction of the gradient's norm, so that the loss's unit does not matter.
const EPSILON: f64 = 1e-10;

/// A parameter's step size is at most this fraction of its own size plus a typical parameter's.
const RELATIVE_STEP: f64 = 0.1;
/// The typical size is the start's, or this fraction of the present mean, so that a tiny start can grow.
const GROWN_SHARE: f64 = 0.3;
/// After this many updates, steps begin to fall as 1/√t. An average alone removes noise only where the
/// loss is convex.
const STEADY_UPDATES: f64 = 500.0;

#[derive(Clone, Debug, Default)]
pub struct Prodigy {
    pub updates: u64,
    pub iterate: Vec<f64>,
    pub average: Vec<f64>,
    /// The iterate minus the start.
    pub travelled: Vec<f64>,
    /// The running mean of `(distance · g)²`.
    pub squares: Vec<f64>,
    /// The weighted sums of `g` and of `g·(z₀ − z)`.
    pub gradient_sum: Vec<f64>,
    pub descent: f64,
    /// It is zero until a gradient has given it a first value.
    pub distance: f64,
    /// The sum of the iterates' weights in the average.
    pub total_weight: f64,
    /// The mean absolute value of the starting parameters.
    pub start_size: f64,
}

impl Prodigy {
    pub fn starting_at(start: Vec<f64>) -> Self {
        let zeros = vec![0.0; start.len()];
        Self {
            start_size: mean_size(&start),
            iterate: start.clone(),
            average: start,
            travelled: zeros.clone(),
            squares: zeros.clone(),
            gradient_sum: zeros,

            ..Self::default()
        }
    }

    /// Forgets all gradients, and goes on from `start` with the same step size.
    pub fn restart(&mut self, start: Vec<f64>) {
        *self = Self {
            start_size: self.start_size,
            distance: self.distance,
            ..Self::starting_at(start)
        };
    }

    /// Takes over the parameters that the model's owner has changed.
    pub fn adopt<T: Real>(&mut self, params: &[T]) {
        for (at, param) in params.iter().enumerate() {
            if T::narrow(self.average[at]) != *param {
                (self.iterate[at], self.average[at]) = (param.widen(), param.widen());
                (self.travelled[at], self.gradient_sum[at], self.descent) = (0.0, 0.0, 0.0);
            }
        }
    }

    /// Makes one update, with all steps multiplied by `pace`. `level` is the size of the loss.
    pub fn update(&mut self, gradient: &[f64], level: f64, pace: f64) {
        if self.updates == 0 {
            let distance = FIRST_SHARE * level / kernel::sum(gradient, f64::abs);
            if !(distance * distance).is_normal() {
                return;
            }
            self.distance = distance.max(self.distance);
        }
        self.updates += 1;
        let distance = self.distance;
        // This corrects the bias of `squares`, which start at zero.
        let warm_up = (1.0 - SQUARE_DECAY.powf(self.updates as f64)).sqrt();
        let weight = warm_up * distance * distance;
        let decay = SQUARE_DECAY.sqrt();
        let epsilon = (EPSILON * distance * kernel::norm(gradient)).max(f64::MIN_POSITIVE);
        // Later iterates count for more, so that the average soon forgets a poor start.
        let average_weight = distance * distance * self.updates as f64;
        self.total_weight += average_weight;
        let share = average_weight / self.total_weight;
        self.descent = decay * self.descent - weight * kernel::dot(gradient, &self.travelled);

        let cooling = pace / (1.0 + self.updates as f64 / STEADY_UPDATES).sqrt();
        let loss_change = LOSS_SHARE * level * warm_up;
        // Parameters that all start at zero have no size to go by.
        let typical_size = match self.start_size {
            0.0 => f64::INFINITY,
            size => size.max(GROWN_SHARE * mean_size(&self.average)),
        };
        let least_change = LEAST_LOSS_SHARE * level * warm_up / gradient.len() as f64;
        let faint_step = FAINT_STEP / distance;
        let per_size = RELATIVE_STEP / distance;

        let [iterate, average, travelled, squares, gradient_sum] =
            self.vectors_mut().map(|vector| &mut vector[..gradient.len()]);
        kernel::vectorized(
            #[inline(always)]
            move || {
                for (at, &g) in gradient.iter().enumerate() {
                    squares[at] = SQUARE_DECAY * squares[at]
                        + (1.0 - SQUARE_DECAY) * (distance * g) * (distance * g);
                    gradient_sum[at] = decay * gradient_sum[at] + weight * g;
                    // These step sizes are multiples of `distance`.
                    let per_root = (squares[at].sqrt() + epsilon).recip();
                    let size = average[at].abs();
                    let most =
                        (loss_change * per_root).min(per_size * (typical_size + size)).min(1.0);
                    let least = (least_change * per_root).min(faint_step * size);
                    let step = most.max(least) * cooling * weight * g * per_root;
                    iterate[at] -= step;
                    travelled[at] -= step;
                    average[at] += share * (iterate[at] - average[at]);
                }
            },
        );
        let size = kernel::sum(&self.gradient_sum, f64::abs);
        if size > 0.0 {
            self.distance = distance.max(self.descent / size);
        }
    }

    /// A slope that only presses a parameter against its bound says nothing about the distance left.
    pub fn drop_blocked_slopes(&self, gradient: &mut [f64], limits: &[(usize, Limit)]) {
        for &(at, limit) in limits {
            if limit.blocks(self.iterate[at], gradient[at]) {
                gradient[at] = 0.0;
            }
        }
    }

    /// Moves each parameter that has left its bounds back to the nearest one.
    pub fn project(&mut self, limits: &[(usize, Limit)]) {
        for &(at, limit) in limits {
            let inside = limit.clamp(self.iterate[at]);
            self.travelled[at] += inside - self.iterate[at];
            self.iterate[at] = inside;
            self.average[at] = limit.clamp(self.average[at]);
        }
    }

    /// The point at which the next gradient is to be taken.
    pub fn probe(&self) -> impl Iterator<Item = f64> {
        self.iterate
            .iter()
            .zip(&self.average)
            .map(|(iterate, average)| iterate + TOWARDS_AVERAGE * (average - iterate))
    }

    pub fn write_probe<T: Real>(&self, params: &mut [T]) {
        params.iter_mut().zip(self.probe()).for_each(|(param, value)| *param = T::narrow(value));
    }

    pub fn is_finite(&self) -> bool {
        let numbers = [self.descent, self.distance, self.total_weight];
        self.vectors().into_iter().chain([&numbers[..]]).all(kernel::all_finite)
    }

    pub fn vectors(&self) -> [&[f64]; 5] {
        [&self.iterate, &self.average, &self.travelled, &self.squares, &self.gradient_sum]
    }

    fn vectors_mut(&mut self) -> [&mut [f64]; 5] {
        [
            &mut self.iterate,
            &mut self.average,
            &mut self.travelled,
            &mut self.squares,
            &mut self.gradient_sum,
        ]
    }
}

fn mean_size(params: &[f64]) -> f64 {
    kernel::sum(params, f64::abs) / params.len().max(1) as f64
}
