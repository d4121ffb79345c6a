//! What optimizers minimise: a loss, with or without penalties.

mod criterion;
mod limits;
pub(crate) mod penalty;
mod targets;

pub(crate) use criterion::{Criterion, Terms};
pub(crate) use limits::{Limit, Limits};
pub(crate) use targets::{TargetCheck, check_lone_target, check_takes_offsets};

use core::ops::{RangeBounds, RangeInclusive};

use nalgebra::DVectorViewMut;

use crate::loss::{Loss, MultiOutput, Softmax, VectorLoss};
use crate::objective::penalty::{Penalty, soft_threshold};
use crate::portable::*;

/// What optimizers minimise: `mean loss + l1·‖w‖₁ + ½·l2·‖w‖²`.
///
/// Every [`Loss`] is an objective, and so are [`Softmax`] and [`MultiOutput`]. You never implement
/// this trait yourself. The mean is weighted by the sample weights, and intercepts are not
/// penalised.
///
/// ```
/// use talweg::prelude::*;
///
/// let x = [1.0, 1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0];
/// let data = Dataset::from_rows(&x, 2, &[3.2, 2.8, -2.8, -3.2])?;
/// let lasso = talweg::fit(&data, SquaredLoss.with_l1(0.5))?;
/// assert_eq!(lasso.weights()[1], 0.0);
///
/// // To choose at run time:
/// let elastic_net: Box<dyn Objective> = Box::new(HuberLoss::new(1.0).with_l1(0.1).with_l2(0.1));
/// talweg::fit(&data, &elastic_net)?;
/// # Ok::<(), talweg::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a loss",
    note = "use a value such as `SquaredLoss` or `HuberLoss::new(1.0)`, or implement `talweg::Loss`"
)]
pub trait Objective: Sync {
    /// Sets the L1 penalty, which makes small weights exactly zero.
    fn with_l1(self, l1: f64) -> Penalized<Self>
    where
        Self: Sized,
    {
        Penalized { penalty: Penalty { l1, ..self.terms().penalty }, inner: self }
    }

    /// Sets the L2 penalty, which shrinks all weights.
    fn with_l2(self, l2: f64) -> Penalized<Self>
    where
        Self: Sized,
    {
        Penalized { penalty: Penalty { l2, ..self.terms().penalty }, inner: self }
    }

    /// Keeps some of the model's [parameters](crate::Model::params) within `bounds`, whose ends are
    /// included. A parameter that starts outside is first moved to the nearest end. If a parameter is
    /// given bounds twice, both hold.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let (data, _) = talweg::synthetic::regression(1000, 5, 0)?;
    /// let loss = SquaredLoss.with_bounds(0..5, 0.0..).with_bounds([2], ..=0.1);
    /// let model = talweg::fit(&data, loss)?;
    /// assert!(model.weights().min() >= 0.0 && model.weights()[2] <= 0.1);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    fn with_bounds(
        self,
        params: impl IntoIterator<Item = usize>,
        bounds: impl RangeBounds<f64>,
    ) -> Limited<Self>
    where
        Self: Sized,
    {
        Limited::new(self).with_bounds(params, bounds)
    }

    /// Multiplies both penalties of some parameters by `factor`. Zero leaves them unpenalised.
    fn with_penalty_factor(
        self,
        params: impl IntoIterator<Item = usize>,
        factor: f64,
    ) -> Limited<Self>
    where
        Self: Sized,
    {
        Limited::new(self).with_penalty_factor(params, factor)
    }

    /// The bounds of one parameter. They are infinite unless some were given.
    fn bounds(&self, param: usize) -> RangeInclusive<f64> {
        let Limit { low, high, .. } = self.terms().limit(param);
        low..=high
    }

    /// The penalty factor of one parameter. It is 1 unless one was given.
    fn penalty_factor(&self, param: usize) -> f64 {
        self.terms().limit(param).factor
    }

    /// How many of a row's last outputs are [parameters of the loss](VectorLoss::n_params).
    fn n_loss_params(&self) -> usize {
        self.terms().criterion.n_params()
    }

    /// The L1 penalty.
    fn l1(&self) -> f64 {
        self.terms().penalty.l1
    }

    /// The L2 penalty.
    fn l2(&self) -> f64 {
        self.terms().penalty.l2
    }

    /// Replaces one row's outputs by the loss's derivatives, and returns the loss.
    fn derivatives(&self, outputs: DVectorViewMut<f64>, target: f64) -> f64 {
        self.derivatives_for(outputs, &[target])
    }

    /// Like [`derivatives`](Self::derivatives), for any number of targets. It returns NaN if the loss
    /// takes another number.
    fn derivatives_for(&self, outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
        let criterion = self.terms().criterion;
        if targets.len() != criterion.n_targets() {
            return f64::NAN;
        }
        criterion.evaluate(outputs.into(), targets)
    }

    /// The proximal step of both penalties. It returns the new value of a
    /// [penalised](crate::Model::n_penalized) weight, after a step of size `rate`.
    fn proximal(&self, weight: f64, rate: f64) -> f64 {
        let Penalty { l1, l2 } = self.terms().penalty;
        soft_threshold(weight, rate * l1) / (1.0 + rate * l2)
    }

    /// The return type cannot be named outside the crate, which seals the trait.
    #[doc(hidden)]
    fn terms(&self) -> Terms<'_>;
}

/// An objective with penalties, from [`Objective::with_l1`] or [`Objective::with_l2`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Penalized<O> {
    inner: O,
    penalty: Penalty,
}

/// An objective with bounds or penalty factors, from [`Objective::with_bounds`] or
/// [`Objective::with_penalty_factor`].
#[derive(Clone, Debug, PartialEq)]
pub struct Limited<O> {
    inner: O,
    limits: Limits,
}

impl<O: Objective> Limited<O> {
    fn new(inner: O) -> Self {
        Self { limits: inner.terms().limits.cloned().unwrap_or_default(), inner }
    }

    /// Like [`Objective::with_bounds`]. It keeps the type, and so can be called in a loop.
    #[must_use]
    pub fn with_bounds(
        self,
        params: impl IntoIterator<Item = usize>,
        bounds: impl RangeBounds<f64>,
    ) -> Self {
        self.with_limit(params, Limit::bounds(bounds))
    }

    /// Like [`Objective::with_penalty_factor`]. It keeps the type, and so can be called in a loop.
    #[must_use]
    pub fn with_penalty_factor(self, params: impl IntoIterator<Item = usize>, factor: f64) -> Self {
        self.with_limit(params, Limit { factor, ..Limit::NONE })
    }

    fn with_limit(self, params: impl IntoIterator<Item = usize>, limit: Limit) -> Self {
        Self { limits: self.limits.and(params.into_iter().map(|param| (param, limit))), ..self }
    }
}

impl<O: Objective> Objective for Limited<O> {
    fn terms(&self) -> Terms<'_> {
        let limits = Some(&self.limits).filter(|limits| !limits.entries().is_empty());
        Terms { limits, ..self.inner.terms() }
    }
}

#[diagnostic::do_not_recommend]
impl<L: Loss> Objective for L {
    fn terms(&self) -> Terms<'_> {
        Terms::of(Criterion::Scalar(self))
    }
}

impl Objective for Softmax {
    fn terms(&self) -> Terms<'_> {
        Terms::of(Criterion::Softmax(self.n_classes()))
    }
}

impl<L: VectorLoss> Objective for MultiOutput<L> {
    fn terms(&self) -> Terms<'_> {
        Terms::of(Criterion::Vector(&self.0))
    }
}

impl<O: Objective> Objective for Penalized<O> {
    fn terms(&self) -> Terms<'_> {
        Terms { penalty: self.penalty, ..self.inner.terms() }
    }
}

impl Objective for Terms<'_> {
    fn terms(&self) -> Terms<'_> {
        *self
    }
}

/// A blanket implementation for pointers would overlap with the one for losses.
macro_rules! forward_objective {
    ($([$($generics:tt)*] $pointer:ty),*) => {$(
        impl<$($generics)*> Objective for $pointer {
            fn terms(&self) -> Terms<'_> {
                (**self).terms()
            }
        }
    )*};
}

forward_objective!(
    [] &Softmax,
    [L: VectorLoss] &MultiOutput<L>,
    [O: Objective] &Penalized<O>,
    [O: Objective] &Limited<O>,
    [] &(dyn Objective + '_),
    [] Box<dyn Objective + '_>,
    [] &Box<dyn Objective + '_>
);
