//! Learning in one pass, with no step size. docs/methods.md derives the method.
//!
//! Each row's loss becomes a parabola in its prediction, and the model is the minimum of their sum
//! under a learned ridge. A sample of the rows is kept, and the sum is audited against it.
//!
//! | module | job |
//! | --- | --- |
//! | `learner`, `chosen` | the link to the driver, and the choice between the two learners |
//! | `chunk` | a short chunk of a stream, which is learned by single steps |
//! | `full`, `diagonal` | the two learners. Each has a `store` for its sum of parabolas |
//! | `posterior` | what both do at the end of a round |
//! | `common`, `warm`, `work` | what both know beside their sums, and memory to work in |
//! | `row` | one row's columns, parabola and prior |
//! | `sample`, `counting` | the kept rows, and how a row gets among them |
//! | `audit` | the check against the sample |
//! | `publish`, `uncertainty` | the model's weights, and a prediction's standard error |
//! | `exchange` | merging, and rounds on a cluster |

pub(crate) mod audit;
pub(crate) mod chosen;
mod chunk;
pub(crate) mod common;
mod counting;
pub(crate) mod diagonal;
mod exchange;
pub(crate) mod full;
pub(crate) mod learner;
pub(crate) mod posterior;
mod publish;
pub(crate) mod row;
pub(crate) mod sample;
pub(crate) mod store;
mod uncertainty;
pub(crate) mod warm;
mod work;

use nalgebra::DVector;

use self::learner::{NOT_LINEAR, OnlineLearner};
use crate::basis::with_expanded_row;
use crate::data::{AsRow, Source};
use crate::error::{Result, same_count};
use crate::model::{Imprint, Model, check_setup, linear_form};
use crate::objective::Objective;
use crate::optimizer::driver::{Stochastic, forward_optimizer, row_order};
use crate::optimizer::fitting::Fitting;
use crate::optimizer::report::Epoch;
use crate::optimizer::traits::Optimizer;

/// Stochastic descent for linear models that needs no step size and no scaling, and comes close to
/// the batch fit in one pass.
///
/// It takes any convex [`Loss`](crate::Loss) or a [`Softmax`](crate::Softmax), L1 and L2 penalties, and
/// sample weights. It also learns an L2 penalty of its own from the data, so separable classes and
/// rare columns do no harm. It keeps a sample of at most 2,048 rows, and checks its weights against
/// them. That lets it recover from sorted data, outliers and changes of unit.
///
/// A model that already has weights is a warm start, and is trusted until the data contradicts it.
/// The same goes for weights that you put in the model between two calls.
///
/// ```
/// use talweg::prelude::*;
///
/// let mut model = LinearModel::new(2);
/// let mut online = Online::new();
/// for i in 0..1000 {
///     let x = [1.7e9 + 60.0 * f64::from(i % 97), 1e-3 * f64::from(i % 5)];
///     online.step(&mut model, x, 0.01 * (x[0] - 1.7e9) + 2000.0 * x[1], &SquaredLoss)?;
/// }
/// assert!((model.predict_one([1.7e9, 1e-3])? - 2.0).abs() < 0.01);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Online(pub(crate) Stochastic<OnlineLearner>);

impl Online {
    /// A learner that forgets nothing.
    pub fn new() -> Self {
        Self(Stochastic::new(OnlineLearner::default()))
    }

    /// Makes old rows fade, so that the model follows data that drifts. A row's weight halves each
    /// time that `rows` more rows have arrived.
    #[must_use]
    pub fn with_half_life(self, rows: f64) -> Self {
        Self(self.0.with_setting(|learner| learner.half_life = Some(rows)))
    }

    /// Learns from one example of mean weight, and returns its loss from before the update. The
    /// model is then ready to predict.
    ///
    /// After the first 64 calls it allocates nothing, except under an L1 penalty on up to 512
    /// features, or once four million different features have occurred. Past 512 features it costs O(non-zeros).
    ///
    /// # Errors
    /// For bad input, a model that is not linear, or a loss that is not convex. Nothing has changed then.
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
        learner::step(&mut self.0, model, (x, target, weight), loss)
    }

    row_order!();

    /// Says that the next epoch has the same rows as the last one, so that they do not count as new
    /// evidence. [`fit`](Optimizer::fit) does this by itself. Call it if you write your own loop
    /// over epochs, or resume a fit from a checkpoint.
    pub fn expect_same_rows(&mut self) {
        self.0.progress.state.expects_same_rows = true;
    }

    /// Adds what `other` has learned from other rows, and writes the joint fit to `model`.
    ///
    /// Both must have been trained with this `loss`, on models of the same shape and basis as `model`.
    /// Under a half-life, the newest rows of both count as equally recent. If they started from
    /// different weights, only this one's start is kept.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let (data, truth) = talweg::synthetic::regression(20_000, 3, 0)?;
    /// let mut model = LinearModel::new(3);
    /// let mut monday = Online::new();
    /// monday.epoch(&mut model, &data.slice(0..10_000)?, &SquaredLoss)?;
    /// let mut tuesday = Online::new();
    /// tuesday.epoch(&mut LinearModel::new(3), &data.slice(10_000..20_000)?, &SquaredLoss)?;
    ///
    /// monday.merge(&mut model, &tuesday, &SquaredLoss)?;
    /// assert_eq!(monday.steps(), 20_000);
    /// assert!((model.weights() - truth).norm() < 0.05);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) or [`Mismatch`](crate::Error::Mismatch) if the widths or the
    /// settings differ, and [`Unsupported`](crate::Error::Unsupported) if the two have rows in common, as
    /// clones do. Nothing has changed then.
    pub fn merge<M: Model>(
        &mut self,
        model: &mut M,
        other: &Self,
        loss: &dyn Objective,
    ) -> Result<()> {
        check_setup(model, loss.terms())?;
        let (learner, state) = self.0.learner_mut();
        if learner.merge(state, model, (other.0.learner(), other.0.state()), loss)? {
            self.0.imprint = Imprint::of(model);
        }
        let progress = &mut self.0.progress;
        progress.counts.seen.rows += other.0.progress.counts.seen.rows;
        progress.counts.seen.weight += other.0.progress.counts.seen.weight;
        Ok(())
    }

    /// The standard error of `model`'s prediction for `x`. It is the uncertainty of the prediction
    /// itself, and leaves out the noise of a single target. Features that have never occurred make it
    /// large, and before the first row it is infinite. It assumes one dispersion for all rows, and leaves out
    /// the bias of a penalty.
    ///
    /// It costs O(d²) up to 512 features, and O(non-zeros) past that, where it is only approximate.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let (data, _) = talweg::synthetic::regression(10_000, 2, 0)?;
    /// let mut model = LinearModel::new(2);
    /// let mut online = Online::new();
    /// online.epoch(&mut model, &data, &SquaredLoss)?;
    /// let near = online.prediction_error(&model, [0.0, 0.0])?;
    /// let far = online.prediction_error(&model, [10.0, 0.0])?;
    /// assert!((near - 0.01).abs() < 0.002 && (far - 0.1).abs() < 0.02);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `x` is bad, or `model` has several outputs or another shape than was trained.
    pub fn prediction_error<M: Model>(&self, model: &M, x: impl AsRow<M::Scalar>) -> Result<f64> {
        same_count("outputs (`score_errors` takes any number)", 1, model.n_outputs())?;
        Ok(self.score_errors(model, x)?[0])
    }

    /// Like [`prediction_error`](Self::prediction_error), for each output. Under a softmax, it is the
    /// error of each class's log-odds against all the others.
    pub fn score_errors<M: Model>(
        &self,
        model: &M,
        x: impl AsRow<M::Scalar>,
    ) -> Result<DVector<f64>> {
        model.validate()?;
        let form = linear_form(model).ok_or(NOT_LINEAR)?;
        let state = self.0.state();
        state.check_layout(form.layout)?;
        with_expanded_row(form.basis, x, |x| match &state.posterior {
            Some(posterior) => {
                uncertainty::standard_errors(posterior.common(), posterior.store(), x)
            }
            None => DVector::repeat(form.layout.outputs, f64::INFINITY),
        })
    }

    /// The number of examples learned so far.
    pub fn steps(&self) -> u64 {
        self.0.steps()
    }

    /// The number of examples that were left out, because a value lay far outside the rest of its
    /// column.
    pub fn limited_rows(&self) -> u64 {
        self.0.state().wild_rows
    }
}

impl Default for Online {
    fn default() -> Self {
        Self::new()
    }
}

forward_optimizer!([] Online, Stochastic::join_workers, chunk::learn_if_short);
