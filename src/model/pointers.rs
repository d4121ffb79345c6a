//! A pointer to a model is a model.

use core::ops::Range;

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, DVectorView, DVectorViewMut};

use super::form::LinearForm;
use super::traits::Model;
use crate::data::Row;
use crate::error::Result;
use crate::portable::*;

macro_rules! forward_model {
    ($($pointer:ty),*) => {$(
        impl<M: Model> Model for $pointer {
            type Scalar = M::Scalar;
            fn n_features(&self) -> usize {
                (**self).n_features()
            }
            fn params(&self) -> DVectorView<'_, M::Scalar> {
                (**self).params()
            }
            fn params_mut(&mut self) -> DVectorViewMut<'_, M::Scalar> {
                (**self).params_mut()
            }
            fn forward(&self, x: Row<M::Scalar>, outputs: DVectorViewMut<f64>) {
                (**self).forward(x, outputs);
            }
            fn backward(&self, x: Row<M::Scalar>, by: DVectorView<f64>, sum: DVectorViewMut<f64>) {
                (**self).backward(x, by, sum);
            }
            fn forward_batch(
                &self,
                x: DMatrixView<M::Scalar>,
                outputs: DMatrixViewMut<f64>,
                activations: &mut Vec<DMatrix<M::Scalar>>,
            ) {
                (**self).forward_batch(x, outputs, activations);
            }
            fn backward_batch(
                &self,
                x: DMatrixView<M::Scalar>,
                derivatives: DMatrixView<f64>,
                activations: &mut Vec<DMatrix<M::Scalar>>,
                gradient: DVectorViewMut<f64>,
            ) {
                (**self).backward_batch(x, derivatives, activations, gradient);
            }
            fn linearize(&self, x: Row<M::Scalar>, outputs: DVectorViewMut<f64>, gradients: DMatrixViewMut<f64>) {
                (**self).linearize(x, outputs, gradients);
            }
            fn n_loss_params(&self) -> usize {
                (**self).n_loss_params()
            }
            fn active_params(&self, x: Row<M::Scalar>, visit: &mut impl FnMut(Range<usize>)) {
                (**self).active_params(x, visit);
            }
            fn n_outputs(&self) -> usize {
                (**self).n_outputs()
            }
            fn n_penalized(&self) -> usize {
                (**self).n_penalized()
            }
            fn validate(&self) -> Result<()> {
                (**self).validate()
            }
            fn as_linear(&self) -> Option<LinearForm<'_>> {
                (**self).as_linear()
            }
        }
    )*};
}

forward_model!(&mut M, Box<M>);
