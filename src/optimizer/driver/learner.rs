//! What a stochastic method has to supply.

use super::examples::{Example, Examples};
use crate::data::Source;
use crate::error::Result;
use crate::model::Model;
use crate::objective::Objective;

/// A method that learns from examples as they come. Wrap it in [`Stochastic`](crate::Stochastic) to
/// get an [`Optimizer`](crate::Optimizer), which checks and shuffles the data, watches for
/// divergence, and undoes a failed call. The `svrg` example is a complete learner.
///
/// Penalties are the learner's job, as only it knows its step size. [`Objective::proximal`] applies
/// both. If the objective has a penalty that the learner never asks for, the call is an error.
///
/// ```
/// use talweg::nalgebra::DVector;
/// use talweg::prelude::*;
/// use talweg::{Examples, Learner, Real, Result, Stochastic};
///
/// /// SGD with the gradient cut to length 1. Its state is only memory to work in.
/// struct Clipped(f64);
///
/// impl Learner for Clipped {
///     type State = ();
///
///     fn rate(&self, _: &()) -> f64 {
///         self.0
///     }
///
///     fn learn<M: Model>(
///         &mut self,
///         _: &mut (),
///         model: &mut M,
///         examples: Examples<M::Scalar>,
///         loss: &dyn Objective,
///     ) -> Result<f64> {
///         let mut gradient = DVector::zeros(model.params().len());
///         let mut total = 0.0;
///         for example in examples {
///             gradient.fill(0.0);
///             total += example.add_gradient(model, loss, 1.0, (&mut gradient).into());
///             let rate = self.0 / gradient.norm().max(1.0);
///             model.params_mut().zip_apply(&gradient, |w, g| *w -= Real::narrow(rate * g));
///             let n_penalized = model.n_penalized();
///             for w in model.params_mut().iter_mut().take(n_penalized) {
///                 *w = Real::narrow(loss.proximal(w.widen(), rate));
///             }
///         }
///         Ok(total)
///     }
/// }
///
/// let (data, truth) = talweg::synthetic::regression(10_000, 3, 0)?;
/// let mut model = LinearModel::new(3);
/// Stochastic::new(Clipped(0.003)).fit(&mut model, &data, &SquaredLoss.with_l2(1e-3), 2)?;
/// assert!((model.weights() - truth).norm() < 0.2);
/// # Ok::<(), talweg::Error>(())
/// ```
#[allow(unused_variables)]
pub trait Learner {
    /// Everything that training changes, apart from the model. It is rolled back and saved together
    /// with the model. Settings and scratch memory belong in the learner itself.
    type State: Clone + Default;

    /// Learns from each of `examples` in turn. Returns the sum of their
    /// [weighted](crate::Example::weight) losses, each measured before that example's update.
    ///
    /// If it returns [`Diverged`](crate::Error::Diverged), the run goes back to its last good state. So it
    /// does if [`end`](Self::end) returns that after an epoch.
    fn learn<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        examples: Examples<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64>;

    /// Learns from the example of a single [`step`](crate::Stochastic::step), and returns its loss
    /// without the weight. By default it calls [`learn`](Self::learn). Override it if one example
    /// can skip some preparation that a run of them needs.
    #[inline(always)]
    fn step<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        example: Example<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        example.learn_alone(|examples| self.learn(state, model, examples, loss))
    }

    /// The present step size, for the guard and its message.
    fn rate(&self, state: &Self::State) -> f64;

    /// Runs before an epoch or a single step. For an epoch, `data` is the source of the examples,
    /// which also says whether they are a [repeat](Source::is_repeat).
    fn begin<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        Ok(())
    }

    /// Runs after an epoch or a single step. It must leave the model up to date.
    fn end<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        data: Option<&dyn Source<M::Scalar>>,
        loss: &dyn Objective,
    ) -> Result<()> {
        Ok(())
    }

    /// Checks the settings, and that `state` suits a model of `n_params` parameters.
    fn validate(&self, state: &Self::State, n_params: usize) -> Result<()> {
        Ok(())
    }

    /// The number of vectors that `state` will hold, each as long as the parameters. If the system has no room
    /// for them and for their snapshots, training fails with [`Error::Memory`](crate::Error::Memory) and does not abort.
    fn n_vectors(&self, state: &Self::State) -> usize {
        0
    }

    /// Whether it applies each parameter's [bounds](Objective::bounds) and
    /// [penalty factor](Objective::penalty_factor). If not, an objective that has any is refused.
    fn applies_limits(&self) -> bool {
        false
    }

    /// The updates made so far, if that is not one for each example.
    fn updates(&self, state: &Self::State) -> Option<u64> {
        None
    }

    /// The rows that make one update. A fit uses it to call back after the right number of updates.
    fn batch_size(&self) -> usize {
        1
    }

    /// The rows so far that it has left out or damped, for the [report](crate::Report::limited_rows).
    fn limited_rows(&self, state: &Self::State) -> u64 {
        0
    }

    /// How far its steps can go wrong, which tells the guard how closely to look.
    fn stability(&self, state: &Self::State) -> Stability {
        Stability::Unknown
    }

    /// Runs before [`begin`](Self::begin), if the model's owner has changed its parameters since the
    /// last call. A state that holds parameters of its own should start again from the model's.
    ///
    /// After an epoch, that is known exactly. After a single step, any call of a linear model's
    /// `params_mut` counts. Of any other model, only as many parameters are compared as a row reads.
    fn edited(&self, state: &mut Self::State) {}

    /// Lets a callback `look` at the model in the middle of an epoch. Override it if the model is not up
    /// to date between two calls of `learn`, as when an average takes the iterate's place at the end.
    fn show<M: Model>(
        &mut self,
        state: &mut Self::State,
        model: &mut M,
        loss: &dyn Objective,
        look: &mut dyn FnMut(&Self, &Self::State, &M),
    ) -> Result<()> {
        look(self, state, model);
        Ok(())
    }
}

/// What a [`Learner`] knows about the size of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stability {
    /// Any row may have thrown the model off, so `fit` judges its last model on all rows.
    Unknown,
    /// A step is about the [rate](Learner::rate) times the mean gradient of `batch_size` rows, or less.
    /// If that is too short to overshoot on a linear model, a sample of the rows is enough to judge by.
    Proportional {
        /// The rows that share a step.
        batch_size: usize,
    },
    /// A row's pull is limited, however wrong its prediction is. So an enormous loss on a few rows is
    /// no sign of divergence.
    Clipped,
    /// It cannot diverge, and needs no guard.
    Unconditional,
}
