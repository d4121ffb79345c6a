//! Single steps on sparse rows that put off the penalties and the average.

use core::fmt;

use super::super::driver::{Example, Stochastic};
use super::learner::Textbook;
use super::rule::{Rule, UpdateRule};
use crate::data::{AsRow, Row};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{Imprint, Model, move_into_bounds, params_mut_of, params_of};
use crate::objective::Objective;
use crate::portable::*;
use crate::schedule::Schedule;

/// [`Sgd`](crate::Sgd) with a model in its hands, from [`Sgd::lazy`](crate::Sgd::lazy). It predicts and
/// learns a sparse row in O(non-zeros), even under a penalty or averaging.
///
/// A penalty moves every weight in every step. This handle notes that once, and applies it to a weight
/// when a row next reads it. Dropping the handle brings all weights up to date, which costs O(d). The
/// numbers are those of [`Sgd::step`](crate::Sgd::step), up to rounding.
///
/// That holds for the plain rule, unless it has both L1 and averaging. Without a penalty, it holds for any
/// rule that [ignores zeros](UpdateRule::ignores_zeros). Other steps touch every weight.
///
/// ```
/// use talweg::prelude::*;
///
/// let mut model = LinearModel::<f64>::new(1 << 20);
/// let mut sgd = Sgd::new(Constant::new(0.1));
/// let loss = LogisticLoss.with_l2(1e-6);
/// let mut lazy = sgd.lazy(&mut model, &loss)?;
/// for visit in 0..10_000 {
///     let columns = [visit % 2, 1000 + visit];
///     let x = Row::sparse(&columns, &[1.0, 1.0])?;
///     let log_odds = lazy.predict_one(x)?;
///     assert!(visit < 100 || (log_odds > 0.0) == (visit % 2 == 1));
///     lazy.step(x, (visit % 2) as f64)?;
/// }
/// drop(lazy);
/// assert!(model.weights()[1] > 3.0);
/// # Ok::<(), talweg::Error>(())
/// ```
pub struct LazySgd<'a, M: Model, S: Schedule, R: UpdateRule = Rule> {
    sgd: &'a mut Stochastic<Textbook<S, R>>,
    model: &'a mut M,
    loss: &'a dyn Objective,
    /// The places that a prediction reads, and the iterate there while the average stands in for it.
    places: Vec<usize>,
    iterate: Vec<M::Scalar>,
}

impl<'a, M: Model, S: Schedule, R: UpdateRule> LazySgd<'a, M, S, R> {
    pub(super) fn new(
        sgd: &'a mut Stochastic<Textbook<S, R>>,
        model: &'a mut M,
        loss: &'a dyn Objective,
    ) -> Result<Self> {
        sgd.check(model, loss.terms())?;
        move_into_bounds(model, loss.terms());
        sgd.open(model, loss)?;
        Ok(Self { sgd, model, loss, places: Vec::new(), iterate: Vec::new() })
    }

    /// What [`Model::predict_one`] would give if the handle were dropped now.
    pub fn predict_one(&mut self, x: impl AsRow<M::Scalar>) -> Result<f64> {
        x.with_row(|x| {
            let scaled = &self.sgd.learner().work.scaled;
            let width = self.model.n_features();
            if scaled.companion.is_none() || !x.fits(width) {
                x.check(0, width)?;
                return self.predict_after_catching_up(x);
            }
            let (weights, intercept) = params_of(self.model).split_at(width);
            let bias = intercept.first().map_or(0.0, |b| b.widen());
            let prediction = scaled.backlog.scale * x.dot(weights) + bias + x.offset;
            // A feature that is not finite makes the prediction so too.
            if !prediction.is_finite() {
                x.check(0, width)?;
            }
            Ok(prediction)
        })
    }

    fn predict_after_catching_up(&mut self, x: Row<M::Scalar>) -> Result<f64> {
        let Self { sgd, model, places, iterate, .. } = self;
        let (learner, state) = sgd.learner_mut();
        places.clear();
        model.active_params(x, &mut |range| places.extend(range));
        let n_penalized = model.n_penalized();
        let params = params_mut_of(*model);
        learner.work.timeline.bring_up_to_date(state, params, n_penalized, places);
        if state.averaged == 0 {
            return model.predict_one(x);
        }

        iterate.clear();
        iterate.extend(places.iter().map(|&at| params[at]));
        places.iter().for_each(|&at| params[at] = state.average_at(at));
        let prediction = model.predict_one(x);
        let params = params_mut_of(*model);
        places.iter().zip(iterate).for_each(|(&at, own)| params[at] = *own);
        prediction
    }

    /// Like [`Sgd::step`](crate::Sgd::step). The handle stays usable after an error.
    pub fn step(&mut self, x: impl AsRow<M::Scalar>, target: f64) -> Result<f64> {
        self.step_weighted(x, target, self.sgd.mean_weight())
    }

    /// Like [`Sgd::step_weighted`](crate::Sgd::step_weighted).
    pub fn step_weighted(
        &mut self,
        x: impl AsRow<M::Scalar>,
        target: f64,
        weight: f64,
    ) -> Result<f64> {
        x.with_row(|x| {
            let targets = &[target][..];
            let criterion = self.loss.terms().criterion;
            let largest = self.sgd.check_example(self.model, (x, targets, weight), criterion)?;
            if weight > 0.0 {
                let example =
                    Example::after(self.sgd.progress.counts.seen, (x, targets, weight), largest);
                return self.sgd.learn_example(self.model, example, self.loss);
            }
            // A row without weight is rare, so it may cost a whole update of the model.
            self.sgd.close(self.model, self.loss)?;
            let value = self.sgd.loss_on(self.model, x, targets, criterion);
            self.sgd.reopen(self.model, self.loss).map(|()| value)
        })
    }
}

impl<M: Model, S: Schedule, R: UpdateRule> Drop for LazySgd<'_, M, S, R> {
    fn drop(&mut self) {
        // It could fail only on an update that is pending, and single steps leave none.
        _ = self.sgd.close(self.model, self.loss);
        self.sgd.imprint = self
            .sgd
            .learner()
            .imprint_after_steps(self.model)
            .unwrap_or_else(|| Imprint::brief(self.model, || 0));
    }
}

impl<M: Model, S: Schedule, R: UpdateRule> fmt::Debug for LazySgd<'_, M, S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LazySgd").field(self.sgd).finish()
    }
}
