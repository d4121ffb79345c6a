//! Losses from formulas.

use core::{array, fmt};

use nalgebra::{DMatrixViewMut, DVectorView, DVectorViewMut};
use num_dual::{Dual2_64, Dual2SVec64};

use crate::loss::{Loss, VectorLoss};
use crate::objective::{Criterion, Objective, Terms};

/// A [`Loss`] that is a formula of the prediction and the target.
///
/// ```
/// use talweg::formula::{DualNum, Formula};
/// use talweg::prelude::*;
///
/// // Cauchy's loss is not convex, and all but ignores an outlier.
/// let cauchy = Formula::new(|prediction, y| (prediction - y).powi(2).ln_1p());
/// let data = Dataset::from_rows(&[0.0_f64, 1.0, 2.0, 3.0, 4.0], 1, &[0.0, 1.0, 2.0, 500.0, 4.0])?;
/// assert!((talweg::fit(&data, cauchy)?.weights()[0] - 1.0).abs() < 0.01);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Formula<F> {
    formula: F,
    is_likelihood: bool,
}

impl<F: Fn(Dual2_64, Dual2_64) -> Dual2_64 + Sync> Formula<F> {
    /// `formula` takes the prediction, and then the target.
    pub fn new(formula: F) -> Self {
        Self { formula, is_likelihood: false }
    }

    /// Says that the formula is a [negative log-likelihood](Loss::is_likelihood).
    #[must_use]
    pub fn as_likelihood(self) -> Self {
        Self { is_likelihood: true, ..self }
    }

    /// The compiler leaves out the derivatives that a caller does not use.
    #[inline(always)]
    fn at(&self, prediction: f64, target: f64) -> Dual2_64 {
        (self.formula)(Dual2_64::from(prediction).derivative(), target.into())
    }
}

impl<F: Fn(Dual2_64, Dual2_64) -> Dual2_64 + Sync> Loss for Formula<F> {
    #[inline]
    fn value(&self, prediction: f64, target: f64) -> f64 {
        self.at(prediction, target).re
    }

    #[inline]
    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        self.at(prediction, target).v1
    }

    #[inline]
    fn value_and_derivative(&self, prediction: f64, target: f64) -> (f64, f64) {
        let loss = self.at(prediction, target);
        (loss.re, loss.v1)
    }

    #[inline]
    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        self.at(prediction, target).v2
    }

    fn is_likelihood(&self) -> bool {
        self.is_likelihood
    }
}

/// A [`VectorLoss`] that is a formula of a row's `K` outputs and its `Y` targets. It is an
/// [`Objective`] as it stands.
///
/// ```
/// use talweg::Covariance;
/// use talweg::formula::{DualNum, VectorFormula};
///
/// // Normal noise, whose standard deviation is learned along with the weights.
/// let normal = VectorFormula::new(|[mean, log_sd], [y]| log_sd + ((y - mean) / log_sd.exp()).powi(2) / 2.0)
///     .with_params(1)
///     .as_likelihood();
/// let (data, _) = talweg::synthetic::regression(1000, 3, 0)?;
/// let model = talweg::fit(&data, &normal)?;
/// let errors = Covariance::model_based(&model, &data, &normal)?.standard_errors();
/// assert!(model.loss_params()[0].abs() < 3.0 * errors[4]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct VectorFormula<F, const K: usize, const Y: usize> {
    formula: F,
    n_params: usize,
    is_likelihood: bool,
    accepts: fn([f64; Y]) -> bool,
}

impl<F, const K: usize, const Y: usize> VectorFormula<F, K, Y>
where
    F: Fn([Dual2SVec64<K>; K], [Dual2SVec64<K>; Y]) -> Dual2SVec64<K> + Sync,
{
    /// `formula` takes the outputs, and then the targets.
    pub fn new(formula: F) -> Self {
        Self { formula, n_params: 0, is_likelihood: false, accepts: |_| true }
    }

    /// Makes the last `count` outputs [parameters of the loss](VectorLoss::n_params).
    #[must_use]
    pub fn with_params(self, count: usize) -> Self {
        Self { n_params: count, ..self }
    }

    /// Makes it an error for a row's targets to fail this `test`. The formula then never sees them.
    #[must_use]
    pub fn accepting(self, test: fn([f64; Y]) -> bool) -> Self {
        Self { accepts: test, ..self }
    }

    /// Says that the formula is a [negative log-likelihood](VectorLoss::is_likelihood).
    #[must_use]
    pub fn as_likelihood(self) -> Self {
        Self { is_likelihood: true, ..self }
    }

    #[inline(always)]
    fn at(&self, outputs: &[f64], targets: &[f64]) -> Dual2SVec64<K> {
        let outputs = array::from_fn(|at| Dual2SVec64::from_re(outputs[at]).derivative(at));
        (self.formula)(outputs, array::from_fn(|at| Dual2SVec64::from_re(targets[at])))
    }
}

impl<F, const K: usize, const Y: usize> VectorLoss for VectorFormula<F, K, Y>
where
    F: Fn([Dual2SVec64<K>; K], [Dual2SVec64<K>; Y]) -> Dual2SVec64<K> + Sync,
{
    fn n_outputs(&self) -> usize {
        K
    }

    fn n_targets(&self) -> usize {
        Y
    }

    fn n_params(&self) -> usize {
        self.n_params
    }

    fn accepts(&self, targets: &[f64]) -> bool {
        targets.try_into().is_ok_and(self.accepts)
    }

    fn is_likelihood(&self) -> bool {
        self.is_likelihood
    }

    fn evaluate(&self, outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
        let outputs: &mut [f64] = outputs.into();
        let loss = self.at(outputs, targets);
        (0..K).for_each(|at| outputs[at] = loss.v1.0.map_or(0.0, |slopes| slopes[at]));
        loss.re
    }

    fn curvature(
        &self,
        outputs: DVectorView<f64>,
        targets: &[f64],
        mut second: DMatrixViewMut<f64>,
    ) {
        match self.at(outputs.into(), targets).v2.0 {
            Some(matrix) => second.copy_from(&matrix),
            None => second.fill(0.0),
        }
    }
}

impl<F, const K: usize, const Y: usize> Objective for VectorFormula<F, K, Y>
where
    Self: VectorLoss,
{
    fn terms(&self) -> Terms<'_> {
        Terms::of(Criterion::Vector(self))
    }
}

impl<F, const K: usize, const Y: usize> Objective for &VectorFormula<F, K, Y>
where
    VectorFormula<F, K, Y>: VectorLoss,
{
    fn terms(&self) -> Terms<'_> {
        (**self).terms()
    }
}

impl<F> fmt::Debug for Formula<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Formula")
    }
}

impl<F, const K: usize, const Y: usize> fmt::Debug for VectorFormula<F, K, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VectorFormula({K} outputs, {Y} targets)")
    }
}
