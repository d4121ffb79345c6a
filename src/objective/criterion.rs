//! An objective split into its loss and its penalty, as the training code uses it.

use core::fmt;

use nalgebra::DMatrixViewMut;

use crate::error::{self, Result, same_count};
use crate::kernel::Real;
use crate::loss::{Loss, VectorLoss, cross_entropy, probe, softmax_curvature};
use crate::numeric::shuffle::mix;
use crate::objective::limits::{Limit, Limits};
use crate::objective::penalty::Penalty;

#[derive(Clone, Copy, Debug)]
pub struct Terms<'a> {
    pub criterion: Criterion<'a>,
    pub penalty: Penalty,
    pub limits: Option<&'a Limits>,
}

impl<'a> Terms<'a> {
    /// A loss with no penalty and no limits.
    #[inline(always)]
    pub fn of(criterion: Criterion<'a>) -> Self {
        Self { criterion, penalty: Penalty::default(), limits: None }
    }

    #[inline(always)]
    pub fn limit(self, param: usize) -> Limit {
        self.limits.map_or(Limit::NONE, |limits| limits.of(param))
    }

    /// The penalty of one of the parameters that are penalised.
    #[inline(always)]
    pub fn penalty_of(self, param: usize) -> Penalty {
        self.penalty.times(self.limit(param).factor)
    }

    /// The penalty of all `weights`, which are a model's first parameters.
    pub fn penalty_value<T: Real>(self, weights: &[T]) -> f64 {
        if self.limits.is_none() || self.penalty.is_zero() {
            return self.penalty.value(weights);
        }
        weights.chunks(1).enumerate().map(|(at, weight)| self.penalty_of(at).value(weight)).sum()
    }

    /// A checksum that tells one objective from another. It is never zero.
    pub fn fingerprint(self) -> u64 {
        /// The labels of two classes come first. Then there is a share, and two amounts.
        const TARGETS: [f64; 6] = [-1.0, 0.0, 1.0, 0.3, 7.5, 1e6];
        const N_LABELS: usize = 3;
        let add = |sum: u64, number: f64| mix(sum ^ number.to_bits());
        let settings = [self.criterion.n_outputs() as f64, self.penalty.l1, self.penalty.l2];
        let mut sum = settings.into_iter().fold(0, add);
        if let Criterion::Scalar(loss) = self.criterion {
            let targets = if loss.is_binary() { &TARGETS[..N_LABELS] } else { &TARGETS };
            let values = targets.iter().flat_map(|&target| probe::telltale_values(loss, target));
            // Machines may differ in the last digits of `exp` and `ln`.
            let rounded = |value: Option<f64>| value.map_or(f32::MAX, |value| value as f32).into();
            sum = values.map(rounded).fold(sum, add);
        }
        for &(param, Limit { low, high, factor }) in self.limits.map_or(&[][..], Limits::entries) {
            sum = [param as f64, low, high, factor].into_iter().fold(sum, add);
        }
        sum | 1
    }

    /// Checks the settings, and that a model with `n_outputs` outputs fits.
    #[inline]
    pub fn validate(self, n_outputs: usize) -> Result<()> {
        match self.criterion {
            Criterion::Scalar(loss) => loss.validate()?,
            Criterion::Softmax(classes) => {
                error::setting("the number of classes", classes as f64, classes > 1, "at least 2")?;
            }
            Criterion::Vector(loss) => {
                let n_predictions = loss.n_outputs() as f64 - loss.n_params() as f64;
                error::positive("the number of outputs that are predictions", n_predictions)?;
                error::positive("the number of targets", loss.n_targets() as f64)?;
            }
        }
        self.penalty.validate()?;
        same_count(
            "model outputs for this loss (see `LinearModel::for_loss`)",
            self.criterion.n_outputs(),
            n_outputs,
        )
    }
}

/// The loss of one row, of one prediction or of several.
#[derive(Clone, Copy)]
pub enum Criterion<'a> {
    Scalar(&'a dyn Loss),
    Softmax(usize),
    Vector(&'a dyn VectorLoss),
}

impl Criterion<'_> {
    #[inline]
    pub fn n_outputs(self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::Softmax(classes) => classes,
            Self::Vector(loss) => loss.n_outputs(),
        }
    }

    /// How many of the last outputs are parameters of the loss.
    #[inline]
    pub fn n_params(self) -> usize {
        if let Self::Vector(loss) = self { loss.n_params() } else { 0 }
    }

    #[inline]
    pub fn n_targets(self) -> usize {
        if let Self::Vector(loss) = self { loss.n_targets() } else { 1 }
    }

    /// Adds a row's `offset` to those of its `outputs` that are predictions.
    #[inline]
    pub fn add_offset(self, outputs: &mut [f64], offset: f64) {
        outputs.iter_mut().rev().skip(self.n_params()).for_each(|output| *output += offset);
    }

    /// Whether the loss says that it is a negative log-likelihood.
    pub fn is_likelihood(self) -> bool {
        match self {
            Self::Scalar(loss) => loss.is_likelihood(),
            Self::Softmax(_) => true,
            Self::Vector(loss) => loss.is_likelihood(),
        }
    }

    pub fn is_classifier(self) -> bool {
        match self {
            Self::Scalar(loss) => loss.is_binary(),
            Self::Softmax(_) => true,
            Self::Vector(_) => false,
        }
    }

    /// Whether it is a classifier, or a user's loss that is shaped like one.
    pub fn suits_classes(self) -> bool {
        let has_margins =
            |loss| [0.0, -1.0].iter().any(|&negative| probe::rewards_margins(loss, negative));
        self.is_classifier() || matches!(self, Self::Scalar(loss) if has_margins(loss))
    }

    /// Whether the constant that a model has to beat is its mean prediction. Otherwise that
    /// constant is zero.
    pub fn has_constant(self) -> bool {
        matches!(self, Self::Scalar(loss) if !loss.is_binary())
    }

    /// Replaces one row's outputs by the loss's derivatives, and returns the loss.
    #[inline]
    pub fn evaluate(self, outputs: &mut [f64], targets: &[f64]) -> f64 {
        match self {
            Self::Scalar(loss) => {
                let value;
                (value, outputs[0]) = loss.value_and_derivative(outputs[0], targets[0]);
                value
            }
            Self::Vector(loss) => loss.evaluate(outputs.into(), targets),
            Self::Softmax(classes) => {
                cross_entropy(outputs, (targets[0] as usize).min(classes - 1))
            }
        }
    }

    /// [`evaluate`](Self::evaluate) for many rows.
    pub fn evaluate_block(self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
        if let Self::Scalar(loss) = self {
            return loss.evaluate_block(outputs, targets, values);
        }
        let rows = outputs.chunks_exact_mut(self.n_outputs()).zip(targets.chunks(self.n_targets()));
        rows.zip(values).for_each(|((row, targets), value)| *value = self.evaluate(row, targets));
    }

    /// Writes each row's square matrix of second derivatives to `curvatures`.
    pub fn curvatures(self, outputs: &[f64], targets: &[f64], curvatures: &mut [f64]) {
        let count = self.n_outputs();
        let matrices = curvatures.chunks_exact_mut(count * count);
        let rows = outputs.chunks_exact(count).zip(targets.chunks(self.n_targets())).zip(matrices);
        match self {
            Self::Scalar(loss) => loss.curvature_block(outputs, targets, curvatures),
            Self::Vector(loss) => rows.for_each(|((outputs, targets), matrix)| {
                let matrix = DMatrixViewMut::from_slice(matrix, count, count);
                loss.curvature(outputs.into(), targets, matrix);
            }),
            Self::Softmax(_) => {
                rows.for_each(|((scores, _), matrix)| softmax_curvature(scores, matrix))
            }
        }
    }
}

impl fmt::Debug for Criterion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Criterion({} outputs)", self.n_outputs())
    }
}
