//! Correcting a guess of the inverse Hessian by what recent steps showed: L-BFGS (Liu and Nocedal, 1989).

use alloc::collections::VecDeque;

use crate::kernel::{add_scaled, dot};
use crate::portable::*;

/// The usual memory of L-BFGS.
const USUAL_PAIRS: usize = 10;

/// A step, and how the gradient changed over it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

pub struct History {
    /// From the latest on.
    pairs: VecDeque<Pair>,
    capacity: usize,
}

impl Default for History {
    fn default() -> Self {
        Self::new(USUAL_PAIRS)
    }
}

impl History {
    pub fn new(capacity: usize) -> Self {
        Self { pairs: VecDeque::new(), capacity }
    }

    /// Takes note of a `step`, and of the gradient's `change` over it.
    pub fn record(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            self.pairs.truncate(self.capacity - 1);
            self.pairs.push_front(Pair { step, change, curvature });
        }
    }

    /// The two-loop recursion. `guess` multiplies a vector by the first guess of the inverse Hessian.
    pub fn descent(&self, gradient: &[f64], guess: impl FnOnce(&mut [f64])) -> Vec<f64> {
        let mut step: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::new();
        for pair in &self.pairs {
            shares.push(dot(&pair.step, &step) / pair.curvature);
            add_scaled(&mut step, -shares[shares.len() - 1], &pair.change);
        }
        guess(&mut step);
        for (pair, share) in self.pairs.iter().zip(shares).rev() {
            let correction = share - dot(&pair.change, &step) / pair.curvature;
            add_scaled(&mut step, correction, &pair.step);
        }
        step
    }
}

/// `new − old`, in the memory of `old`.
pub fn difference(mut old: Vec<f64>, new: &[f64]) -> Vec<f64> {
    old.iter_mut().zip(new).for_each(|(old, new)| *old = new - *old);
    old
}
