//! The public faces of the engine.

use super::super::report::{Epoch, Report};
use super::super::traits::Optimizer;
use super::engine::Engine;
use super::rule::Rule;
use super::state::Method;
use crate::data::{Row, Source};
use crate::error::Result;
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
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct GradientDescent<S>(Engine<S>);

/// Stochastic gradient descent, one update per example: `w ← w − η·∇ℓᵢ(w)`.
///
/// The rows are reshuffled each epoch. Features should have similar scales; see
/// [`Standardize`](crate::basis::Standardize). A row's step is multiplied by its sample weight
/// over the mean weight so far.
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
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Sgd<S>(Engine<S>);

/// One update per batch of `B` examples: `w ← w − η·(1/B)·Σᵢ ∇ℓᵢ(w)`.
///
/// An epoch's last batch may be short, and is the mean of the rows that it has. With `B = 1` this
/// is [`Sgd`], and with `B ≥ n` it is [`GradientDescent`].
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 5, 0)?;
/// let mut model = LinearModel::new(5);
/// MiniBatch::new(32, InverseSqrt::new(0.1))
///     .with_rule(Rule::adam())
///     .with_seed(7)
///     .fit(&mut model, &data, &SquaredLoss.with_l2(1e-4), 20)?;
/// assert!((model.weights() - truth).norm() < 0.1);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MiniBatch<S>(Engine<S>);

impl<S: Schedule> GradientDescent<S> {
    /// Gradient descent with the plain rule.
    pub fn new(schedule: S) -> Self {
        Self(Engine::new(Method::GradientDescent, schedule))
    }
}

impl<S: Schedule> MiniBatch<S> {
    /// Batches of `batch_size` rows, which is at least 1, with the plain rule.
    pub fn new(batch_size: usize, schedule: S) -> Self {
        Self(Engine::new(Method::MiniBatch(batch_size), schedule))
    }
}

impl<S: Schedule> Sgd<S> {
    /// SGD with the plain rule.
    pub fn new(schedule: S) -> Self {
        Self(Engine::new(Method::Sgd, schedule))
    }

    /// Learns from one example, and returns its loss from before the update.
    ///
    /// Only the first call allocates. On a sparse row it costs O(non-zeros) under the plain rule
    /// or AdaGrad. A penalty or averaging makes it touch every weight, because the model must be up
    /// to date on return; [`epoch`](Optimizer::epoch) on small chunks does that once per chunk.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let (mut model, mut sgd) = (LinearModel::new(2), Sgd::new(Constant::new(0.5)));
    /// assert_eq!(sgd.step(&mut model, &[1.0, 0.0], 4.0, &SquaredLoss)?, 8.0);
    /// assert_eq!(model.params(), [2.0, 0.0, 2.0]);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`epoch`](Optimizer::epoch).
    pub fn step<'a, M: Model>(
        &mut self,
        model: &mut M,
        x: impl Into<Row<'a, M::Scalar>>,
        target: f64,
        loss: &dyn Objective,
    ) -> Result<f64> {
        self.0.step(model, x.into(), target, loss.terms())
    }
}

macro_rules! shell {
    ($name:ident) => {
        impl<S: Schedule> $name<S> {
            /// Sets the update rule. A used optimizer starts again from step 0.
            #[must_use]
            pub fn with_rule(mut self, rule: Rule) -> Self {
                self.0.settings.rule = rule;
                self.0.restart();
                self
            }

            /// Leaves the mean of all iterates in the model (Polyak–Ruppert averaging), while
            /// training goes on from the last one. A used optimizer starts again from step 0.
            #[must_use]
            pub fn with_averaging(self) -> Self {
                self.with_averaging_from(0)
            }

            /// Like [`with_averaging`](Self::with_averaging), without the first `step` iterates.
            #[must_use]
            pub fn with_averaging_from(mut self, step: u64) -> Self {
                (self.0.settings.averaging, self.0.settings.average_from) = (true, step);
                self.0.restart();
                self
            }

            /// The number of updates made so far.
            pub fn steps(&self) -> u64 {
                self.0.state.counts.steps
            }

            /// Checks a loaded optimizer against its type and its model.
            #[cfg(feature = "serde")]
            pub(crate) fn check_loaded(&self, n_params: usize) -> Result<(), String> {
                match self.0.settings.method.name() {
                    stringify!($name) => {
                        self.0.check_loaded(n_params).map_err(|error| error.to_string())
                    }
                    other => Err(format!("the optimizer is {other}, not {}", stringify!($name))),
                }
            }
        }

        impl<M: Model, S: Schedule> Optimizer<M> for $name<S> {
            fn epoch(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
            ) -> Result<Epoch> {
                self.0.epoch(model, data, loss)
            }

            fn fit_while(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
                max_epochs: usize,
                proceed: &mut dyn FnMut(&M, &Epoch) -> bool,
            ) -> Result<Report> {
                self.0.fit_while(model, data, loss, max_epochs, proceed)
            }
        }
    };
}

macro_rules! row_order {
    ($name:ident) => {
        impl<S: Schedule> $name<S> {
            /// Sets the seed of the shuffle. Each epoch's order follows from it and the epoch's
            /// number. A source of several chunks is shuffled within each chunk.
            #[must_use]
            pub fn with_seed(mut self, seed: u64) -> Self {
                self.0.settings.seed = seed;
                self
            }

            /// Visits the rows as they are stored. That is faster, but trains badly on sorted data.
            #[must_use]
            pub fn in_order(mut self) -> Self {
                self.0.settings.shuffle = false;
                self
            }
        }
    };
}

shell!(GradientDescent);
shell!(Sgd);
shell!(MiniBatch);
row_order!(Sgd);
row_order!(MiniBatch);
