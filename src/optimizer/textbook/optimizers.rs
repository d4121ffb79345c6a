//! The three public optimizers. They differ only in their batch size.

use core::fmt;

use super::super::driver::{Stochastic, forward_optimizer, row_order};
use super::super::fitting::Fitting;
use super::super::report::Epoch;
use super::super::traits::Optimizer;
use super::descent::{Batching, Recipe};
use super::lazy::LazySgd;
use super::learner::Textbook;
use super::rule::{Rule, UpdateRule};
use crate::data::{AsRow, Source};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::objective::Objective;
use crate::schedule::Schedule;

/// One update per pass over the data: `w ← w − η·(1/n)·Σᵢ ∇ℓᵢ(w)`.
///
/// Each step is exact and runs on all cores, or across a cluster, but reads every example.
///
/// ```
/// use talweg::prelude::*;
///
/// let data = Dataset::from_rows(&[1.0_f64, 2.0, 3.0], 1, &[2.0, 4.0, 6.0])?;
/// let mut model = LinearModel::new(1).without_intercept();
/// GradientDescent::new(Constant::new(0.1)).fit(&mut model, &data, &SquaredLoss, 50)?;
/// assert!((model.weights()[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone)]
pub struct GradientDescent<S: Schedule, R: UpdateRule = Rule>(
    pub(crate) Stochastic<Textbook<S, R>>,
);

/// Stochastic gradient descent, one update per example: `w ← w − η·∇ℓᵢ(w)`.
///
/// The rows are reshuffled for each epoch. Features should have similar scales, which the
/// [`Standardize`](crate::basis::Standardize) basis provides. If rows have sample weights, each
/// step is multiplied by its row's weight, divided by the mean weight of the rows seen so far.
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(100_000, 5, 0)?;
/// let mut model = LinearModel::new(5);
/// Sgd::new(InverseSqrt::new(0.1)).fit(&mut model, &data, &SquaredLoss, 1)?;
/// assert!((model.weights() - truth).norm() < 0.1);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone)]
pub struct Sgd<S: Schedule, R: UpdateRule = Rule>(pub(crate) Stochastic<Textbook<S, R>>);

/// One update per batch of `B` examples: `w ← w − η·(1/B)·Σᵢ ∇ℓᵢ(w)`.
///
/// The last batch of an epoch may be short. Its gradient is the mean over the rows that it has.
/// With `B = 1` this is [`Sgd`], and with `B ≥ n` it is [`GradientDescent`].
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 5, 0)?;
/// let mut model = LinearModel::new(5);
/// MiniBatch::new(32, InverseSqrt::new(0.1)).with_rule(Rule::adam()).with_seed(7).fit(
///     &mut model,
///     &data,
///     &SquaredLoss.with_l2(1e-4),
///     20,
/// )?;
/// assert!((model.weights() - truth).norm() < 0.1);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone)]
pub struct MiniBatch<S: Schedule, R: UpdateRule = Rule>(pub(crate) Stochastic<Textbook<S, R>>);

impl<S: Schedule> GradientDescent<S> {
    /// Gradient descent with the plain rule.
    pub fn new(schedule: S) -> Self {
        Self(plain(Batching::GradientDescent, schedule).in_order())
    }
}

impl<S: Schedule> MiniBatch<S> {
    /// Batches of `batch_size` rows, which is at least 1, with the plain rule.
    pub fn new(batch_size: usize, schedule: S) -> Self {
        Self(plain(Batching::MiniBatch(batch_size), schedule))
    }
}

impl<S: Schedule> Sgd<S> {
    /// SGD with the plain rule.
    pub fn new(schedule: S) -> Self {
        Self(plain(Batching::Sgd, schedule))
    }
}

impl<S: Schedule, R: UpdateRule> Sgd<S, R> {
    /// Learns from one example of mean weight, and returns its loss from before the update.
    ///
    /// Only the first call allocates. On a sparse row, a step costs O(non-zeros) under any rule
    /// that [ignores zeros](UpdateRule::ignores_zeros). With a penalty or averaging it touches
    /// every weight, because the model must be up to date when the call returns. To pay that only
    /// once for many rows, use [`lazy`](Self::lazy).
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let mut model = LinearModel::new(2);
    /// let mut sgd = Sgd::new(Constant::new(0.5));
    /// assert_eq!(sgd.step(&mut model, &[1.0, 0.0], 4.0, &SquaredLoss)?, 8.0);
    /// assert_eq!(model.params().as_slice(), [2.0, 0.0, 2.0]);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`epoch`](Optimizer::epoch).
    #[inline(always)]
    pub fn step<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        target: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.step_weighted(model, x, target, self.0.mean_weight(), loss)
    }

    /// Like [`step`](Self::step), with a [sample weight](crate::Dataset::with_weights). The
    /// loss that it returns is not weighted.
    #[inline(always)]
    pub fn step_weighted<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        target: f64,
        weight: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.step_with_targets(model, x, &[target], weight, loss)
    }

    /// Like [`step_weighted`](Self::step_weighted), for a [loss of several targets](crate::VectorLoss::n_targets).
    #[inline(always)]
    pub fn step_with_targets<M: Model>(
        &mut self,
        model: &mut M,
        x: impl AsRow<M::Scalar>,
        targets: &[f64],
        weight: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.0.step_and_imprint(
            model,
            (x, targets, weight),
            loss,
            |_, _| Ok(()),
            |learner, _, model| learner.imprint_after_steps(model),
        )
    }

    /// Borrows the model for many single steps, which then cost O(non-zeros) under a penalty too.
    ///
    /// # Errors
    /// If a setting is bad, or the model does not suit the loss.
    pub fn lazy<'a, M: Model>(
        &'a mut self,
        model: &'a mut M,
        loss: &'a dyn Objective,
    ) -> Result<LazySgd<'a, M, S, R>> {
        LazySgd::new(&mut self.0, model, loss)
    }

    row_order!();
}

impl<S: Schedule, R: UpdateRule> MiniBatch<S, R> {
    row_order!();
}

fn plain<S: Schedule>(method: Batching, schedule: S) -> Stochastic<Textbook<S, Rule>> {
    Stochastic::new(Textbook::new(
        Recipe { method, average_from: None, clipping: None },
        schedule,
        Rule::Plain,
    ))
}

macro_rules! shared_methods {
    ($($name:ident),*) => {$(
        impl<S: Schedule, R: UpdateRule> $name<S, R> {
            /// Sets the update rule. A used optimizer starts again from step 0.
            #[must_use]
            pub fn with_rule<N: UpdateRule>(self, rule: N) -> $name<S, N> {
                $name(self.0.restarted(|old| Textbook::new(old.recipe, old.schedule, rule)))
            }

            /// Clips the gradient (Pascanu, Mikolov and Bengio, 2013). If a batch's mean gradient is
            /// longer than `max_norm`, it is scaled to that length before the rule sees it. The
            /// penalties are added afterwards, and are not clipped.
            #[must_use]
            pub fn with_clipping(self, max_norm: f64) -> Self {
                Self(self.0.with_setting(|learner| learner.recipe.clipping = Some(max_norm)))
            }

            /// Turns on Polyak–Ruppert averaging. The model then holds the mean of all iterates,
            /// while training continues from the last iterate. A used optimizer starts again from
            /// step 0.
            #[must_use]
            pub fn with_averaging(self) -> Self {
                self.with_averaging_from(0)
            }

            /// Like [`with_averaging`](Self::with_averaging), without the first `step` iterates.
            #[must_use]
            pub fn with_averaging_from(self, step: u64) -> Self {
                let unused = self.0.restarted(|old| old);
                Self(unused.with_setting(|learner| learner.recipe.average_from = Some(step)))
            }

            /// The number of updates made so far.
            pub fn steps(&self) -> u64 {
                self.0.steps()
            }
        }

        impl<S: Schedule, R: UpdateRule> fmt::Debug for $name<S, R> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }
    )*};
}

shared_methods!(GradientDescent, Sgd, MiniBatch);

// Gradient descent adds up the workers' sums as the epoch ends, so they need not keep in step.
forward_optimizer!(
    [S: Schedule, R: UpdateRule] GradientDescent<S, R>,
    |optimizer, model, data, terms| optimizer.check_workers(model, data, terms, &[]).map(|()| None)
);
forward_optimizer!([S: Schedule, R: UpdateRule] MiniBatch<S, R>, Stochastic::join_workers);
forward_optimizer!(
    [S: Schedule, R: UpdateRule] Sgd<S, R>,
    |_, _, _, _| Err(Error::NotDistributed("Sgd"))
);
