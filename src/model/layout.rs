//! Where a linear model keeps its parameters, and its block arithmetic.

use std::ops::Range;

use super::pass::Scorer;
use crate::kernel::{self, Matrix, Real, Rows};

/// The weights of each output in turn, and then the intercepts if there are any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Weights per output.
    pub width: usize,
    pub outputs: usize,
    pub intercept: bool,
}

impl Layout {
    pub fn n_weights(self) -> usize {
        self.width.saturating_mul(self.outputs)
    }

    pub fn n_params(self) -> usize {
        self.n_weights().saturating_add(if self.intercept { self.outputs } else { 0 })
    }

    pub fn weights_of(self, output: usize) -> Range<usize> {
        output * self.width..(output + 1) * self.width
    }

    pub fn intercept_of(self, output: usize) -> Option<usize> {
        self.intercept.then(|| self.n_weights() + output)
    }
}

/// A linear model on rows that have been through its basis. `W` need not be the rows' type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear<'a, W> {
    pub layout: Layout,
    pub params: &'a [W],
}

impl<T: Real, W: Real> Scorer<T> for Linear<'_, W> {
    fn n_outputs(&self) -> usize {
        self.layout.outputs
    }

    fn forward(&self, matrix: Matrix<T>, rows: Rows, outputs: &mut [f64]) {
        let Self { layout, params } = *self;
        for k in 0..layout.outputs {
            let bias = layout.intercept_of(k).map_or(0.0, |at| params[at].widen());
            let weights = &params[layout.weights_of(k)];
            kernel::dot_rows(matrix, rows, weights, bias, &mut outputs[k..], layout.outputs);
        }
    }

    fn backward(&self, matrix: Matrix<T>, rows: Rows, derivatives: &[f64], gradient: &mut [f64]) {
        let layout = self.layout;
        for k in 0..layout.outputs {
            let factors = &derivatives[k..];
            let weights = &mut gradient[layout.weights_of(k)];
            kernel::add_rows(matrix, rows, factors, layout.outputs, weights);
            if let Some(at) = layout.intercept_of(k) {
                gradient[at] += match layout.outputs {
                    1 => kernel::sum(factors, |factor| factor),
                    stride => factors.iter().step_by(stride).sum(),
                };
            }
        }
    }
}
