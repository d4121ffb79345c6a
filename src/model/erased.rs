//! A model without its type, so that the code which fits it is compiled only once.

use nalgebra::DMatrixViewMut;

use super::form::LinearForm;
use super::pass::Scorer;
use super::traits::{Model, params_mut_of, params_of, with_scorer};
use crate::data::Row;
use crate::kernel::{Matrix, Real, Rows};
use crate::portable::*;

pub(crate) trait ErasedModel<T: Real>: Sync {
    fn values(&self) -> &[T];
    fn values_mut(&mut self) -> &mut [T];
    fn sizes(&self) -> Sizes;
    fn form(&self) -> Option<LinearForm<'_>>;

    /// Shows `work` a scorer of rows that have not been through any basis.
    fn score(&self, work: &mut dyn FnMut(&dyn Scorer<T>));

    /// Adds the parameters that `x` reads to `places`.
    fn list_active(&self, x: Row<T>, places: &mut Vec<usize>);

    /// Writes the `outputs` of each row in turn, and adds the gradient of each output to its own run of
    /// `stride` numbers in `gradients`.
    fn linearize_rows(
        &self,
        rows: (Matrix<T>, Rows),
        outputs: &mut [f64],
        gradients: &mut [f64],
        stride: usize,
    );
}

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub n_features: usize,
    pub n_outputs: usize,
    pub n_penalized: usize,
}

impl<M: Model> ErasedModel<M::Scalar> for M {
    fn values(&self) -> &[M::Scalar] {
        params_of(self)
    }

    fn values_mut(&mut self) -> &mut [M::Scalar] {
        params_mut_of(self)
    }

    fn sizes(&self) -> Sizes {
        Sizes {
            n_features: self.n_features(),
            n_outputs: self.n_outputs(),
            n_penalized: self.n_penalized(),
        }
    }

    fn form(&self) -> Option<LinearForm<'_>> {
        self.as_linear()
    }

    fn score(&self, work: &mut dyn FnMut(&dyn Scorer<M::Scalar>)) {
        with_scorer(self, false, work);
    }

    fn list_active(&self, x: Row<M::Scalar>, places: &mut Vec<usize>) {
        self.active_params(x, &mut |range| places.extend(range));
    }

    fn linearize_rows(
        &self,
        (matrix, rows): (Matrix<M::Scalar>, Rows),
        outputs: &mut [f64],
        gradients: &mut [f64],
        stride: usize,
    ) {
        let (n_outputs, n_params) = (self.n_outputs(), self.params().len());
        let by_row =
            outputs.chunks_exact_mut(n_outputs).zip(gradients.chunks_exact_mut(n_outputs * stride));
        for (at, (outputs, gradients)) in by_row.enumerate() {
            let mut padded = DMatrixViewMut::from_slice(gradients, stride, n_outputs);
            self.linearize(
                Row::of(matrix, rows.get(at)),
                outputs.into(),
                padded.rows_mut(0, n_params),
            );
        }
    }
}
