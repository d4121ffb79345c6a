//! Where a linear model keeps its parameters, and its block arithmetic.

use core::ops::Range;

use super::pass::Scorer;
use crate::data::Row;
use crate::kernel::{self, Matrix, Real, Rows, precompiled};

/// The weights of each output in turn, and then the intercepts if there are any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Weights per output.
    pub width: usize,
    pub outputs: usize,
    pub intercept: bool,
}

impl Layout {
    #[inline]
    pub fn n_weights(self) -> usize {
        self.width.saturating_mul(self.outputs)
    }

    #[inline]
    pub fn n_params(self) -> usize {
        self.n_weights().saturating_add(if self.intercept { self.outputs } else { 0 })
    }

    #[inline]
    pub fn weights_of(self, output: usize) -> Range<usize> {
        output * self.width..(output + 1) * self.width
    }

    #[inline]
    pub fn intercept_of(self, output: usize) -> Option<usize> {
        self.intercept.then(|| self.n_weights() + output)
    }

    #[inline(always)]
    pub fn active_params<T>(self, x: Row<T>, visit: &mut impl FnMut(Range<usize>)) {
        let Some(indices) = x.indices else { return visit(0..self.n_params()) };
        for start in (0..self.outputs).map(|output| output * self.width) {
            for j in indices {
                visit(start + j..start + j + 1);
            }
        }
        visit(self.n_weights()..self.n_params());
    }

    pub fn backward_row<T: Real>(self, x: Row<T>, derivatives: &[f64], gradient: &mut [f64]) {
        for (output, &derivative) in derivatives.iter().enumerate().filter(|(_, by)| **by != 0.0) {
            x.add_to(&mut gradient[self.weights_of(output)], derivative);
            self.intercept_of(output).into_iter().for_each(|at| gradient[at] += derivative);
        }
    }
}

/// A linear model on rows that have been through its basis. `W` need not be the rows' type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear<'a, W> {
    pub layout: Layout,
    pub params: &'a [W],
}

impl<W: Real> Linear<'_, W> {
    /// Itself, with the kernels that this crate has compiled already.
    pub fn as_scorer(&self) -> &dyn Scorer<W> {
        fn erase<'a, T: Real>(linear: &'a Linear<'a, T>) -> &'a dyn Scorer<T> {
            linear
        }
        fn choose<'a, T: Real>(linear: &'a Linear<'a, T>) -> &'a dyn Scorer<T> {
            precompiled!(erase, for<'b> fn(&'b Linear<'b, T>) -> &'b dyn Scorer<T>)(linear)
        }
        choose(self)
    }

    #[inline]
    pub fn forward_row<T: Real>(self, x: Row<T>, outputs: &mut [f64]) {
        for (k, output) in outputs.iter_mut().enumerate() {
            let intercept = self.layout.intercept_of(k).map_or(0.0, |at| self.params[at].widen());
            *output = x.dot(&self.params[self.layout.weights_of(k)]) + intercept;
        }
    }
}

impl<T: Real, W: Real> Scorer<T> for Linear<'_, W> {
    fn n_outputs(&self) -> usize {
        self.layout.outputs
    }

    fn forward(&self, matrix: Matrix<T>, rows: Rows, outputs: &mut [f64]) {
        let Self { layout, params } = *self;
        for k in 0..layout.outputs {
            let intercept = layout.intercept_of(k).map_or(0.0, |at| params[at].widen());
            let weights = &params[layout.weights_of(k)];
            kernel::dot_rows(matrix, rows, weights, intercept, &mut outputs[k..], layout.outputs);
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
