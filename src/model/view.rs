//! A linear model, seen through any wrapper and past its basis.

use core::ops::Range;

use nalgebra::{DVectorView, DVectorViewMut};

use super::form::LinearForm;
use super::layout::{Layout, Linear};
use super::traits::Model;
use crate::basis::Identity;
use crate::data::Row;
use crate::kernel::Real;

/// A linear model's parameters, as a model of rows that have been through its basis.
pub(crate) struct LinearView<'a, T> {
    pub layout: Layout,
    pub params: &'a mut [T],
    basis: Identity,
}

impl<'a, T> LinearView<'a, T> {
    pub fn new(layout: Layout, params: &'a mut [T]) -> Self {
        Self { layout, params, basis: Identity::new(layout.width) }
    }
}

impl<T: Real> Model for LinearView<'_, T> {
    type Scalar = T;

    fn n_features(&self) -> usize {
        self.layout.width
    }

    fn params(&self) -> DVectorView<'_, T> {
        (&*self.params).into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, T> {
        (&mut *self.params).into()
    }

    fn forward(&self, x: Row<T>, outputs: DVectorViewMut<f64>) {
        Linear { layout: self.layout, params: self.params }.forward_row(x, outputs.into());
    }

    fn backward(&self, x: Row<T>, derivatives: DVectorView<f64>, gradient: DVectorViewMut<f64>) {
        self.layout.backward_row(x, derivatives.into(), gradient.into());
    }

    fn active_params(&self, x: Row<T>, visit: &mut impl FnMut(Range<usize>)) {
        self.layout.active_params(x, visit);
    }

    fn n_outputs(&self) -> usize {
        self.layout.outputs
    }

    fn n_penalized(&self) -> usize {
        self.layout.n_weights()
    }

    fn as_linear(&self) -> Option<LinearForm<'_>> {
        Some(LinearForm {
            layout: self.layout,
            basis: &self.basis,
            is_plain: true,
            loss_params: 0,
            revision: None,
        })
    }
}
