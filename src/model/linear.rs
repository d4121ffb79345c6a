//! The linear model.

use core::fmt;
use core::ops::Range;

use nalgebra::{DMatrixView, DVectorView, DVectorViewMut};

use super::form::LinearForm;
use super::layout::{Layout, Linear};
use super::mark::EditMark;
use super::traits::{Model, check_params};
use crate::basis::{Basis, Expander, Identity};
use crate::data::Row;
use crate::error::{self, Result, same_count};
use crate::kernel::{self, Real};
use crate::numeric::scratch;
use crate::objective::Objective;
use crate::portable::*;

/// The most parameters that a model may have. In `f64` they take 2 GiB.
pub(crate) const MAX_PARAMS: usize = 1 << 28;

/// Predicts `w·φ(x) + b`, where the [basis](crate::basis) `φ` is the identity by default.
///
/// A new model is all zeros. Training always continues from the weights that the model has. The
/// intercept `b` is never penalised. The methods that predict are those of the [`Model`] trait.
///
/// ```
/// use talweg::nalgebra::{self, dmatrix};
/// use talweg::prelude::*;
///
/// let model = LinearModel::from_coefficients(&[2.0, -1.0], 0.5)?;
/// assert_eq!(model.predict(&dmatrix![1.0, 1.0; 3.0, 0.0])?.as_slice(), [1.5, 6.5]);
/// assert_eq!((model.weights()[0], model.intercept()), (2.0, 0.5));
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct LinearModel<T = f64, B = Identity> {
    pub(crate) basis: B,
    pub(crate) outputs: usize,
    pub(crate) intercept: bool,
    /// The number of parameters that belong to the loss. They come last.
    pub(crate) loss_params: usize,
    params: Vec<T>,
    mark: EditMark,
}

impl<T: fmt::Debug, B: fmt::Debug> fmt::Debug for LinearModel<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("LinearModel");
        fields.field("basis", &self.basis).field("outputs", &self.outputs);
        fields.field("intercept", &self.intercept).field("loss_params", &self.loss_params);
        fields.field("params", &self.params).finish()
    }
}

impl<T, B> LinearModel<T, B> {
    /// It checks nothing.
    pub(crate) fn from_parts(basis: B, outputs: usize, intercept: bool, params: Vec<T>) -> Self {
        Self { basis, outputs, intercept, loss_params: 0, params, mark: EditMark::new() }
    }

    fn holding(self, params: Vec<T>) -> Self {
        Self { params, mark: EditMark::new(), ..self }
    }

    pub(crate) fn param_slice(&self) -> &[T] {
        &self.params
    }
}

impl<T: Real> LinearModel<T> {
    /// A model of `n_features` features, with one output and an intercept, all zero.
    pub fn new(n_features: usize) -> Self {
        Self::with_basis(Identity::new(n_features))
    }

    /// The model `weights·x + intercept`. For other shapes, see [`with_params`](Self::with_params).
    ///
    /// # Errors
    /// If a number is not finite.
    pub fn from_coefficients(weights: &[T], intercept: T) -> Result<Self> {
        Self::new(weights.len()).with_params(&[weights, &[intercept]].concat())
    }
}

impl<T: Real, B: Basis> LinearModel<T, B> {
    /// A model on `basis`, with one output and an intercept, all zero.
    pub fn with_basis(basis: B) -> Self {
        Self::from_parts(basis, 1, true, Vec::new()).with_outputs(1)
    }

    /// An untrained model with `n_outputs` outputs: one per class, for [`Softmax`](crate::Softmax).
    #[must_use]
    pub fn with_outputs(mut self, n_outputs: usize) -> Self {
        // The old parameters go first, so that both are never held.
        self.outputs = n_outputs;
        self.params = Vec::new();
        // A size past the limit gets no memory here, and an error from `validate`.
        let n_params = Some(self.n_params()).filter(|&n| n <= MAX_PARAMS);
        self.holding(kernel::zeroed(n_params.unwrap_or(0)))
    }

    /// An untrained model with as many predictions as `loss` takes, and with any
    /// [parameters of its own](crate::VectorLoss::n_params) that the loss has.
    #[must_use]
    pub fn for_loss(self, loss: &dyn Objective) -> Self {
        let criterion = loss.terms().criterion;
        let loss_params = criterion.n_params();
        Self { loss_params, ..self }.with_outputs(criterion.n_outputs().saturating_sub(loss_params))
    }

    /// The same weights, with the intercept held at zero.
    #[must_use]
    pub fn without_intercept(mut self) -> Self {
        let (layout, mut params) = (self.layout(), core::mem::take(&mut self.params));
        params.drain(layout.n_weights().min(params.len())..layout.n_params().min(params.len()));
        Self { intercept: false, ..self }.holding(params)
    }

    /// Sets all parameters: the weights of each output in turn, then any intercepts, and then any
    /// parameters of the loss.
    ///
    /// # Errors
    /// If the count is wrong, or a number is not finite.
    pub fn with_params(self, params: &[T]) -> Result<Self> {
        self.holding(params.to_vec()).checked()
    }

    /// The weights `w`. With several outputs, those of each output in turn.
    pub fn weights(&self) -> DVectorView<'_, T> {
        let weights = self.params.get(..self.layout().n_weights()).unwrap_or_default();
        DVectorView::from_slice(weights, weights.len())
    }

    /// The weights, with one column per output.
    pub fn weight_matrix(&self) -> DMatrixView<'_, T> {
        let width = self.weights().len() / self.outputs.max(1);
        DMatrixView::from_slice(&self.params, width, self.outputs)
    }

    /// The intercept `b`, of the first output if there are several. Zero if there is none.
    pub fn intercept(&self) -> T {
        self.intercepts().next().unwrap_or_default()
    }

    /// The intercept of each output.
    pub fn intercepts(&self) -> impl ExactSizeIterator<Item = T> {
        let at = |output| self.layout().intercept_of(output);
        (0..self.outputs)
            .map(move |k| *at(k).and_then(|at| self.params.get(at)).unwrap_or(&T::zero()))
    }

    /// The [parameters of the loss](crate::VectorLoss::n_params), if the model holds any.
    pub fn loss_params(&self) -> &[T] {
        self.params.get(self.layout().n_params()..).unwrap_or_default()
    }

    /// The basis `φ`.
    pub fn basis(&self) -> &B {
        &self.basis
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { width: self.basis.n_functions(), outputs: self.outputs, intercept: self.intercept }
    }

    #[inline]
    fn n_params(&self) -> usize {
        self.layout().n_params().saturating_add(self.loss_params)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        self.validate()?;
        check_params(&self.params)?;
        Ok(self)
    }

    /// Calls `work` with `φ(x)`.
    fn with_expanded<R>(&self, x: Row<T>, work: impl FnOnce(Row<T>) -> R) -> R {
        if self.basis.is_identity() {
            return work(x);
        }
        scratch::with(|expander: &mut Expander<T>| work(Row::dense(expander.row(&self.basis, x))))
    }
}

impl<T: Real, B: Basis> Model for LinearModel<T, B> {
    type Scalar = T;

    fn n_features(&self) -> usize {
        self.basis.n_features()
    }

    fn params(&self) -> DVectorView<'_, T> {
        self.params.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, T> {
        self.mark.note_edit();
        self.params.as_mut_slice().into()
    }

    fn forward(&self, x: Row<T>, outputs: DVectorViewMut<f64>) {
        let linear = Linear { layout: self.layout(), params: &self.params };
        let (predictions, rest) = <&mut [f64]>::from(outputs).split_at_mut(self.outputs);
        self.with_expanded(x, |phi| linear.forward_row(phi, predictions));
        rest.iter_mut().zip(self.loss_params()).for_each(|(output, param)| *output = param.widen());
    }

    fn backward(&self, x: Row<T>, derivatives: DVectorView<f64>, gradient: DVectorViewMut<f64>) {
        let layout = self.layout();
        let (of_predictions, of_rest) = <&[f64]>::from(derivatives).split_at(self.outputs);
        let (gradient, rest) = <&mut [f64]>::from(gradient).split_at_mut(layout.n_params());
        self.with_expanded(x, |phi| layout.backward_row(phi, of_predictions, gradient));
        rest.iter_mut().zip(of_rest).for_each(|(slope, derivative)| *slope += derivative);
    }

    #[inline(always)]
    fn active_params(&self, x: Row<T>, visit: &mut impl FnMut(Range<usize>)) {
        if !self.basis.is_identity() {
            return visit(0..self.params.len());
        }
        self.layout().active_params(x, visit);
        if self.loss_params > 0 {
            visit(self.layout().n_params()..self.params.len());
        }
    }

    fn n_outputs(&self) -> usize {
        self.outputs.saturating_add(self.loss_params)
    }

    fn n_loss_params(&self) -> usize {
        self.loss_params
    }

    fn n_penalized(&self) -> usize {
        self.layout().n_weights()
    }

    #[inline]
    fn validate(&self) -> Result<()> {
        let n_params = self.n_params();
        self.basis.validate()?;
        error::positive("the number of outputs", self.outputs as f64)?;
        let within = n_params <= MAX_PARAMS;
        error::setting("the number of parameters", n_params as f64, within, "at most 2²⁸")?;
        same_count("parameters", n_params, self.params.len())
    }

    #[inline]
    fn as_linear(&self) -> Option<LinearForm<'_>> {
        Some(LinearForm {
            layout: self.layout(),
            basis: &self.basis,
            is_plain: self.basis.is_identity(),
            loss_params: self.loss_params,
            revision: Some(self.mark.revision),
        })
    }
}
