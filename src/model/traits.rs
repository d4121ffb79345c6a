//! The `Model` trait, and what it provides.

use core::ops::Range;

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, DVector, DVectorView, DVectorViewMut};

use super::blocks;
use super::form::LinearForm;
use super::layout::Linear;
use super::pass::{BlockLoss, Scorer, Scratch, Sums, accumulate};
use crate::basis::{Expander, expand_chunk};
use crate::data::{AsRow, Batch, IntoFeatures, Row, Source, scan_numbered};
use crate::error::{self, Result, same_count};
use crate::kernel::{self, Matrix, Real, Rows};
use crate::loss::{into_probabilities, sigmoid};
use crate::numeric::parallel;
use crate::objective::{Criterion, Objective, TargetCheck, Terms};
use crate::portable::*;

/// A differentiable map from one example's features to its predictions.
///
/// [`LinearModel`](crate::LinearModel) is the built-in one. Implement the five required methods to
/// train any other with [`Auto`](crate::Auto), [`SelfTuning`](crate::SelfTuning) or the textbook
/// optimizers, and test it with [`check::gradient`](crate::check::gradient). A small model can also be
/// one [`formula`](crate::formula), with no derivatives by hand.
///
/// ```
/// use talweg::nalgebra::{DVectorView, DVectorViewMut, Vector2};
/// use talweg::prelude::*;
///
/// /// a · exp(b·x)
/// struct Growth(Vector2<f64>);
///
/// impl Model for Growth {
///     type Scalar = f64;
///
///     fn n_features(&self) -> usize {
///         1
///     }
///
///     fn params(&self) -> DVectorView<'_, f64> {
///         self.0.as_view()
///     }
///
///     fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
///         self.0.as_view_mut()
///     }
///
///     fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
///         outputs[0] = self.0[0] * (self.0[1] * x.get(0)).exp();
///     }
///
///     fn backward(
///         &self,
///         x: Row,
///         derivatives: DVectorView<f64>,
///         mut gradient: DVectorViewMut<f64>,
///     ) {
///         let growth = (self.0[1] * x.get(0)).exp();
///         gradient[0] += derivatives[0] * growth;
///         gradient[1] += derivatives[0] * self.0[0] * x.get(0) * growth;
///     }
/// }
///
/// let data = Dataset::from_rows(&[0.0, 1.0, 2.0], 1, &[1.0, 2.0, 4.0])?;
/// let mut model = Growth(Vector2::new(0.5, 0.5));
/// Sgd::new(Constant::new(0.01)).fit(&mut model, &data, &SquaredLoss, 5000)?;
/// assert!((model.predict_one(&[3.0])? - 8.0).abs() < 1e-6);
/// # Ok::<(), talweg::Error>(())
/// ```
pub trait Model: Sync {
    /// `f32` or `f64`: the type of features and parameters.
    type Scalar: Real;

    /// The length of a row.
    fn n_features(&self) -> usize;

    /// All the parameters that training changes, as one vector.
    fn params(&self) -> DVectorView<'_, Self::Scalar>;

    /// The same parameters as [`params`](Self::params), for the optimizer to change.
    fn params_mut(&mut self) -> DVectorViewMut<'_, Self::Scalar>;

    /// Writes the predictions for `x` to `outputs`.
    fn forward(&self, x: Row<Self::Scalar>, outputs: DVectorViewMut<f64>);

    /// Applies the chain rule: adds `Σₖ derivatives[k] · ∂outputs[k]/∂params` to `gradient`.
    /// `derivatives` holds the loss's derivative with respect to each output.
    fn backward(
        &self,
        x: Row<Self::Scalar>,
        derivatives: DVectorView<f64>,
        gradient: DVectorViewMut<f64>,
    );

    /// Like [`forward`](Self::forward), for a batch of dense examples. **Each example is a column**
    /// of `x`, and its predictions go to the same column of `outputs`.
    ///
    /// By default it loops over the examples. Implement it, with
    /// [`backward_batch`](Self::backward_batch), to use matrix products. The `network` example does.
    ///
    /// Transpose a matrix by copying it, and not by a view with strides. nalgebra 0.35 writes out of bounds
    /// in a product whose left factor is such a view.
    ///
    /// `activations` is for whatever the backward pass will need. It arrives with the matrices of an
    /// earlier call, perhaps of another model, so that their memory can be used again.
    #[allow(unused_variables, clippy::ptr_arg)]
    fn forward_batch(
        &self,
        x: DMatrixView<Self::Scalar>,
        mut outputs: DMatrixViewMut<f64>,
        activations: &mut Vec<DMatrix<Self::Scalar>>,
    ) {
        for at in 0..x.ncols() {
            self.forward(Row::dense(x.column(at).into()), outputs.column_mut(at));
        }
    }

    /// Like [`backward`](Self::backward), summed over the columns of `x` and `derivatives`.
    /// `activations` is as [`forward_batch`](Self::forward_batch) left it for the same `x`.
    #[allow(unused_variables, clippy::ptr_arg)]
    fn backward_batch(
        &self,
        x: DMatrixView<Self::Scalar>,
        derivatives: DMatrixView<f64>,
        activations: &mut Vec<DMatrix<Self::Scalar>>,
        mut gradient: DVectorViewMut<f64>,
    ) {
        for (x, derivatives) in x.column_iter().zip(derivatives.column_iter()) {
            if derivatives.iter().any(|&derivative| derivative != 0.0) {
                self.backward(Row::dense(x.into()), derivatives, gradient.as_view_mut());
            }
        }
    }

    /// Writes the predictions for `x` to `outputs`, and adds the gradient of each to its column of
    /// `gradients`. [`Auto`](crate::Auto) and standard errors spend their time here.
    ///
    /// By default it calls [`forward`](Self::forward), and then [`backward`](Self::backward) for each
    /// output. Override it if those repeat costly work.
    #[inline]
    fn linearize(
        &self,
        x: Row<Self::Scalar>,
        mut outputs: DVectorViewMut<f64>,
        mut gradients: DMatrixViewMut<f64>,
    ) {
        // The outputs serve as each unit vector in turn, before they are written.
        outputs.fill(0.0);
        for output in 0..outputs.len() {
            outputs[output] = 1.0;
            self.backward(x, outputs.as_view(), gradients.column_mut(output));
            outputs[output] = 0.0;
        }
        self.forward(x, outputs);
    }

    /// Passes the ranges of parameters that `forward` reads for `x` to `visit`. By default that is
    /// all of them. If a row reads few, as in a matrix factorisation, an SGD step then costs only
    /// those.
    fn active_params(&self, _x: Row<Self::Scalar>, visit: &mut impl FnMut(Range<usize>)) {
        visit(0..self.params().len());
    }

    /// The number of predictions for each row. It is 1 by default, and the number of classes for a
    /// softmax.
    fn n_outputs(&self) -> usize {
        1
    }

    /// How many of the last outputs are [parameters of the loss](crate::VectorLoss::n_params). The
    /// methods that predict leave them out.
    fn n_loss_params(&self) -> usize {
        0
    }

    /// The number of parameters, from the first on, that penalties apply to. By default it is all
    /// of them.
    fn n_penalized(&self) -> usize {
        self.params().len()
    }

    /// Checks the model's own settings, before any use.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// One prediction per row of a matrix or data set, for a model with one output. Like the methods
    /// below, it adds any [offsets](crate::Dataset::with_offsets).
    fn predict<'a>(&self, x: impl IntoFeatures<'a, Self::Scalar>) -> Result<DVector<f64>> {
        same_count("outputs (`predict_scores` takes any number)", 1, n_predictions(self))?;
        outputs_by_row(self, x).map(DVector::from_vec)
    }

    /// The prediction for one row, for a model with one output.
    #[inline(always)]
    fn predict_one(&self, x: impl AsRow<Self::Scalar>) -> Result<f64> {
        x.with_row(
            #[inline(always)]
            |x| predict_plainly(self, x).map_or_else(|| predict_checked(self, x), Ok),
        )
    }

    /// All predictions, as a matrix with one row per example.
    fn predict_scores<'a>(&self, x: impl IntoFeatures<'a, Self::Scalar>) -> Result<DMatrix<f64>> {
        let outputs = outputs_by_row(self, x)?;
        let width = n_predictions(self);
        Ok(DMatrix::from_row_slice(outputs.len() / width, width, &outputs))
    }

    /// Each row's class, which is the output with the highest score. With a single output, it is 1
    /// if the score is positive, and otherwise 0. Class 0 also stands for the label −1.
    fn predict_labels<'a>(&self, x: impl IntoFeatures<'a, Self::Scalar>) -> Result<Vec<usize>> {
        let label = |scores: &[f64]| match scores {
            [score] => usize::from(*score > 0.0),
            _ => (0..scores.len()).fold(0, |top, k| if scores[k] > scores[top] { k } else { top }),
        };
        Ok(outputs_by_row(self, x)?.chunks(n_predictions(self)).map(label).collect())
    }

    /// Class probabilities, with one row for each example and one column for each class. The model
    /// must have been trained with a softmax, or with the logistic loss, which gives two columns. A
    /// hinge's scores are not probabilities.
    fn predict_probabilities<'a>(
        &self,
        x: impl IntoFeatures<'a, Self::Scalar>,
    ) -> Result<DMatrix<f64>> {
        let mut outputs = outputs_by_row(self, x)?;
        let width = n_predictions(self);
        if width == 1 {
            let probability = |row: usize, class: usize| sigmoid([-1.0, 1.0][class] * outputs[row]);
            return Ok(DMatrix::from_fn(outputs.len(), 2, probability));
        }
        outputs.chunks_mut(width).for_each(|scores| _ = into_probabilities(scores));
        Ok(DMatrix::from_row_slice(outputs.len() / width, width, &outputs))
    }

    /// The objective on `data`: the mean loss plus any penalties.
    fn loss(&self, data: &dyn Source<Self::Scalar>, loss: &dyn Objective) -> Result<f64> {
        Ok(evaluate(self, data, loss.terms(), 0)?.0)
    }

    /// The objective and its gradient. Where a weight is zero, the L1 penalty adds no slope.
    fn loss_and_gradient(
        &self,
        data: &dyn Source<Self::Scalar>,
        loss: &dyn Objective,
    ) -> Result<(f64, DVector<f64>)> {
        let (value, gradient) = evaluate(self, data, loss.terms(), self.params().len())?;
        Ok((value, DVector::from_vec(gradient)))
    }

    /// Says that this is a linear model. A wrapper should forward this call if it leaves the inner
    /// model's parameters and predictions unchanged. Training then uses the fast linear kernels,
    /// and does not call `forward` or `backward`.
    fn as_linear(&self) -> Option<LinearForm<'_>> {
        None
    }
}

#[inline(always)]
pub(crate) fn params_of<M: Model + ?Sized>(model: &M) -> &[M::Scalar] {
    model.params().into()
}

#[inline(always)]
pub(crate) fn params_mut_of<M: Model + ?Sized>(model: &mut M) -> &mut [M::Scalar] {
    model.params_mut().into()
}

/// The model's form, if it is linear and has no other parameters.
#[inline(always)]
pub(crate) fn linear_form<M: Model + ?Sized>(model: &M) -> Option<LinearForm<'_>> {
    model.as_linear().filter(|form| form.loss_params == 0)
}

#[inline(always)]
fn n_predictions<M: Model + ?Sized>(model: &M) -> usize {
    model.n_outputs().saturating_sub(model.n_loss_params())
}

/// Moves each parameter that lies outside its bounds to the nearest one. Returns their old values.
#[inline(always)]
pub(crate) fn move_into_bounds<M: Model + ?Sized>(
    model: &mut M,
    terms: Terms,
) -> Vec<(usize, M::Scalar)> {
    let Some(limits) = terms.limits else { return Vec::new() };
    let mut moved = limits.violations(params_of(model));
    for (at, value) in &mut moved {
        core::mem::swap(&mut params_mut_of(model)[*at], value);
    }
    moved
}

/// The number of parameters that the model reads for `x`.
#[inline(always)]
pub(crate) fn n_active<M: Model + ?Sized>(model: &M, x: Row<M::Scalar>) -> usize {
    let mut count = 0;
    model.active_params(x, &mut |range| count += range.len());
    count
}

/// Any model. Several dense rows go through its batch methods, and other rows one at a time.
struct AnyModel<'a, M: ?Sized>(&'a M);

impl<M: Model + ?Sized> Scorer<M::Scalar> for AnyModel<'_, M> {
    fn n_outputs(&self) -> usize {
        self.0.n_outputs()
    }

    fn block_rows(&self, matrix: Matrix<M::Scalar>) -> usize {
        blocks::block_rows(matrix)
    }

    fn parts(&self, matrix: Matrix<M::Scalar>, rows: Rows, n_sums: usize) -> usize {
        let n_active =
            if rows.len() > 0 { n_active(self.0, Row::of(matrix, rows.get(0))) } else { 0 };
        blocks::parts(rows.len(), n_active.max(matrix.row_size()), n_sums)
    }

    fn forward(&self, matrix: Matrix<M::Scalar>, rows: Rows, outputs: &mut [f64]) {
        let n_outputs = self.n_outputs();
        let size = self.block_rows(matrix);
        for (first, outputs) in (0..).step_by(size).zip(outputs.chunks_mut(size * n_outputs)) {
            let rows = rows.slice(first..first + outputs.len() / n_outputs);
            let as_batch = blocks::with_columns(matrix, rows, |x, activations| {
                self.0.forward_batch(x, blocks::columns_mut(outputs, n_outputs), activations);
            });
            for (at, outputs) in outputs.chunks_mut(n_outputs).enumerate().filter(|_| !as_batch) {
                self.0.forward(Row::of(matrix, rows.get(at)), outputs.into());
            }
        }
    }

    fn backward(&self, matrix: Matrix<M::Scalar>, rows: Rows, factors: &[f64], sum: &mut [f64]) {
        for (i, derivatives) in factors.chunks(self.n_outputs()).enumerate() {
            if derivatives.iter().any(|&derivative| derivative != 0.0) {
                self.0.backward(
                    Row::of(matrix, rows.get(i)),
                    derivatives.into(),
                    (&mut *sum).into(),
                );
            }
        }
    }

    fn differentiate(
        &self,
        (matrix, rows): (Matrix<M::Scalar>, Rows),
        outputs: &mut [f64],
        into_derivatives: &mut dyn FnMut(&mut [f64]),
        gradient: &mut [f64],
    ) {
        let n_outputs = self.n_outputs();
        let as_batch = blocks::with_columns(matrix, rows, |x, activations| {
            self.0.forward_batch(x, blocks::columns_mut(outputs, n_outputs), activations);
            into_derivatives(outputs);
            let derivatives = DMatrixView::from_slice(outputs, n_outputs, rows.len());
            self.0.backward_batch(x, derivatives, activations, (&mut *gradient).into());
        });
        if !as_batch {
            self.forward(matrix, rows, outputs);
            into_derivatives(outputs);
            self.backward(matrix, rows, outputs, gradient);
        }
    }
}

/// Calls `work` with the fastest scorer for `model`. `expanded` says whether the rows have already
/// been through its basis.
pub(crate) fn with_scorer<M: Model + ?Sized, R>(
    model: &M,
    expanded: bool,
    work: impl FnOnce(&dyn Scorer<M::Scalar>) -> R,
) -> R {
    match linear_form(model).filter(|form| expanded || form.is_plain) {
        Some(LinearForm { layout, .. }) => {
            work(Linear { layout, params: params_of(model) }.as_scorer())
        }
        None => work(&AnyModel(model)),
    }
}

/// Checks that a model and an objective are valid and suit each other.
#[inline(always)]
pub(crate) fn check_setup<M: Model + ?Sized>(model: &M, terms: Terms) -> Result<()> {
    model.validate()?;
    terms.validate(model.n_outputs())?;
    let n_params = model.params().len();
    if model.n_loss_params() > 0 {
        same_count("parameters of the loss", terms.criterion.n_params(), model.n_loss_params())?;
    }
    same_count("penalised parameters", model.n_penalized().min(n_params), model.n_penalized())?;
    terms.limits.map_or(Ok(()), |limits| limits.validate(n_params, model.n_penalized()))
}

/// Checks that parameters are finite.
pub(crate) fn check_params<T: Real>(params: &[T]) -> Result<()> {
    let bad = kernel::first_non_finite(params).map(|at| params[at].widen());
    error::all_finite("a parameter", bad)
}

/// A plain linear model's prediction, if all is in order. It needs no look at the row first, since
/// a feature that is not finite would make the prediction so too.
#[inline(always)]
fn predict_plainly<M: Model + ?Sized>(model: &M, x: Row<M::Scalar>) -> Option<f64> {
    let layout = linear_form(model).filter(|form| form.is_plain)?.layout;
    if layout.outputs != 1 || !x.fits(layout.width) || model.validate().is_err() {
        return None;
    }
    let (weights, intercept) = params_of(model).split_at_checked(layout.width)?;
    x.prefetch_next();
    let output = x.dot(weights) + intercept.first().map_or(0.0, |intercept| intercept.widen());
    Some(output + x.offset).filter(|prediction| prediction.is_finite())
}

fn predict_checked<M: Model + ?Sized>(model: &M, x: Row<M::Scalar>) -> Result<f64> {
    model.validate()?;
    same_count("outputs (`predict_scores` takes any number)", 1, n_predictions(model))?;
    x.check(0, model.n_features())?;
    let predict = |outputs: &mut [f64]| {
        model.forward(x.with_offset(0.0), (&mut *outputs).into());
        check_outputs(model, x, 0, outputs).map(|()| outputs[0] + x.offset)
    };
    match model.n_outputs() {
        1 => predict(&mut [0.0]),
        several => predict(&mut vec![0.0; several]),
    }
}

fn outputs_by_row<'a, M: Model + ?Sized>(
    model: &M,
    x: impl IntoFeatures<'a, M::Scalar>,
) -> Result<Vec<f64>> {
    let features = x.into_features()?;
    let width = model.n_outputs();
    model.validate()?;
    let kept = n_predictions(model);
    error::positive("the number of outputs", kept as f64)?;
    features.check_width(model.n_features())?;
    let plain = linear_form(model).is_some_and(|form| form.is_plain);
    let matrix = if plain { features.in_place() } else { features.matrix() };
    let rows = Rows::first(features.n_rows());
    let mut outputs = vec![0.0; rows.len() * width];
    with_scorer(model, false, |scorer| {
        let parts = scorer.parts(matrix, rows, 0);
        parallel::fill_rows(&mut outputs, width, parts, |first, outputs| {
            scorer.forward(matrix, rows.slice(first..first + outputs.len() / width), outputs);
        });
    });
    if let Some(row) = kernel::first_non_finite(&outputs).map(|at| at / width) {
        check_outputs(
            model,
            Row::of(features.matrix(), row),
            row,
            &outputs[row * width..][..width],
        )?;
    }
    if kept < width {
        outputs = outputs.chunks(width).flat_map(|row| &row[..kept]).copied().collect();
    }
    for (outputs, offset) in
        outputs.chunks_mut(kept).zip(features.offsets.as_deref().unwrap_or_default())
    {
        outputs.iter_mut().for_each(|output| *output += offset);
    }
    Ok(outputs)
}

/// Returns the basis's error, if the basis is the reason that `outputs` are not finite.
fn check_outputs<M: Model + ?Sized>(
    model: &M,
    x: Row<M::Scalar>,
    row: usize,
    outputs: &[f64],
) -> Result<()> {
    match model.as_linear() {
        Some(LinearForm { basis, .. }) if outputs.iter().any(|output| !output.is_finite()) => {
            Expander::default().finite_row(basis, x, row).map(|_| ())
        }
        _ => Ok(()),
    }
}

/// The objective, and its gradient unless `n_params` is zero.
fn evaluate<M: Model + ?Sized>(
    model: &M,
    data: &dyn Source<M::Scalar>,
    terms: Terms,
    n_params: usize,
) -> Result<(f64, Vec<f64>)> {
    check_setup(model, terms)?;
    let means = mean_over(model, data, terms.criterion, &terms.criterion, n_params)?;
    let weights = &params_of(model)[..model.n_penalized()];
    let value = means.value(0) + terms.penalty_value(weights);
    let mut gradient = means.into_gradient();
    for (at, (slope, weight)) in gradient.iter_mut().zip(weights).enumerate() {
        *slope += terms.penalty_of(at).slope(weight.widen());
    }
    Ok((value, gradient))
}

/// The mean of `loss` over `data`, and its gradient unless `n_params` is zero. The targets have to
/// suit the `criterion`.
pub(crate) fn mean_over<M: Model + ?Sized>(
    model: &M,
    data: &dyn Source<M::Scalar>,
    criterion: Criterion,
    loss: &dyn BlockLoss,
    n_params: usize,
) -> Result<Sums> {
    let mut targets = TargetCheck::new(criterion);
    let mut sums = Sums::new(n_params);
    let mut scratch = Scratch::default();
    scan_numbered(data, model.n_features(), |chunk, first_row| {
        targets.add(chunk.batch_in_place(), first_row)?;
        let mut add = |batch: Batch<M::Scalar>| {
            with_scorer(model, true, |scorer| {
                accumulate(scorer, loss, batch, &mut sums, &mut scratch)
            });
            Ok(())
        };
        match linear_form(model) {
            Some(LinearForm { basis, .. }) => {
                expand_chunk(basis, chunk, first_row, &mut |rows| add(rows.batch_in_place()))
            }
            None if chunk.weights().is_none() => add(chunk.batch()),
            None => {
                // In a matrix product, an absent row's overflow would spoil the others.
                let present = Vec::from_iter(chunk.batch().present());
                add(chunk.batch().with_rows(Rows::listed(&present)))
            }
        }
    })?;
    sums.into_means(data)
}
