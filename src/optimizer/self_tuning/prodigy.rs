//! Prodigy (Mishchenko and Defazio, 2024), with Schedule-Free averaging (Defazio et al., 2024).
//!
//! For a convex loss, each gradient `g` at the iterate `z` has `g·(z − w*) ≥ 0`. Summing gives
//! `Σ g·(z₀ − z) ≤ ‖Σ g‖₁ · ‖z₀ − w*‖∞`, so the ratio of the two sums is a lower bound on the distance
//! from the start `z₀` to the solution `w*`. The largest such bound is the step size.
//!
//! The bound is set by the parameter that has furthest to go, such as the bias for a large target. A
//! step of that size would saturate a network's first layer. So each parameter's step is also limited by
//! its own size, much as in Adafactor (Shazeer and Stern, 2018), and all steps shrink slowly with time.

use crate::kernel::{self, Real};
use crate::objective::Limit;
use crate::portable::*;

/// The first step size. It is below any that a model needs, and grows tenfold in a few updates.
const FIRST_DISTANCE: f64 = 1e-6;
/// Adam's `β₂`. The two sums of the bound decay by its square root.
const SQUARE_DECAY: f64 = 0.999;
/// Gradients are taken this far along the way from the iterate to the average. That acts as momentum.
const TOWARDS_AVERAGE: f64 = 0.9;
/// Adam's `ε`, as a fraction of a large gradient's norm, so that the loss's unit does not matter.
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
    pub distance: f64,
    /// The sum of the iterates' weights in the average.
    pub total_weight: f64,
    /// The mean absolute value of the starting parameters.
    pub start_size: f64,
}

impl Prodigy {
    pub fn starting_at<T: Real>(params: &[T]) -> Self {
        let start = Vec::from_iter(params.iter().map(|param| param.widen()));
        let zeros = vec![0.0; params.len()];
        Self {
            start_size: mean_size(&start),
            iterate: start.clone(),
            average: start,
            travelled: zeros.clone(),
            squares: zeros.clone(),
            gradient_sum: zeros,
            distance: FIRST_DISTANCE,
            ..Self::default()
        }
    }

    /// Makes one update. `usual_norm` is the norm of a large but ordinary gradient.
    pub fn update(&mut self, gradient: &[f64], usual_norm: f64) {
        self.updates += 1;
        let distance = self.distance;
        // This corrects the bias of `squares`, which start at zero.
        let warm_up = (1.0 - SQUARE_DECAY.powf(self.updates as f64)).sqrt();
        let weight = warm_up * distance * distance;
        let decay = SQUARE_DECAY.sqrt();
        let epsilon = (EPSILON * distance * usual_norm).max(f64::MIN_POSITIVE);
        // Later iterates count for more, so that the average soon forgets a poor start.
        let average_weight = distance * distance * self.updates as f64;
        self.total_weight += average_weight;
        let share = average_weight / self.total_weight;
        self.descent = decay * self.descent - weight * kernel::dot(gradient, &self.travelled);

        let cooling = (1.0 + self.updates as f64 / STEADY_UPDATES).sqrt().recip();
        // Parameters that all start at zero have no size to go by.
        let typical_size = match self.start_size {
            0.0 => f64::INFINITY,
            size => size.max(GROWN_SHARE * mean_size(&self.average)),
        };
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
                    let allowed = (per_size * (typical_size + average[at].abs())).min(1.0);
                    let step = allowed * cooling * weight * g / (squares[at].sqrt() + epsilon);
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

    /// Writes the point at which the next gradient is to be taken.
    pub fn write_probe<T: Real>(&self, params: &mut [T]) {
        for ((param, iterate), average) in params.iter_mut().zip(&self.iterate).zip(&self.average) {
            *param = T::narrow(iterate + TOWARDS_AVERAGE * (average - iterate));
        }
    }

    pub fn write_average<T: Real>(&self, params: &mut [T]) {
        params.iter_mut().zip(&self.average).for_each(|(param, &mean)| *param = T::narrow(mean));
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
