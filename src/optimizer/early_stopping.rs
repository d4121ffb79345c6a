//! Early stopping. It uses only the public API, and so shows how to wrap an optimizer.

use core::fmt;

use super::fitting::Fitting;
use super::report::Epoch;
use super::traits::Optimizer;
use crate::data::Source;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::Model;
use crate::objective::Objective;
use crate::portable::*;
use crate::stop::StopReason;

/// Stops another optimizer when the loss on validation rows no longer falls, and leaves the model
/// that did best on them (Prechelt, 1998).
///
/// The validation loss has no penalties. It is measured on the starting model and after each epoch,
/// so the result is never worse on those rows than the start. If the model that is left is not the
/// last one, the stop reason says [`NoImprovement`](StopReason::NoImprovement). After an error, too,
/// the model is the best one so far.
///
/// Each `fit` starts a new search. Lone calls of [`epoch`](Optimizer::epoch) continue one, and put
/// the best model in place when they report that it has stopped.
///
/// ```
/// use talweg::EarlyStopping;
/// use talweg::prelude::*;
///
/// // So few rows for so many features are easy to overfit.
/// let (data, _) = talweg::synthetic::classification(500, 100, 0)?;
/// let (training, validation) = data.split(0.3, 0)?;
/// let mut model = LinearModel::new(100);
/// let mut optimizer = EarlyStopping::new(Sgd::new(Constant::new(0.02)), &validation, 5);
/// let report = optimizer.fit(&mut model, &training, &LogisticLoss, 1000)?;
/// assert_eq!(report.stop, StopReason::NoImprovement);
/// assert_eq!(optimizer.lowest_loss(), Some(model.loss(&validation, &LogisticLoss)?));
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone)]
pub struct EarlyStopping<'a, O, T: Real = f64> {
    optimizer: O,
    validation: &'a dyn Source<T>,
    patience: usize,
    best: Option<BestSoFar<T>>,
}

#[derive(Clone)]
struct BestSoFar<T> {
    params: Vec<T>,
    loss: f64,
    /// The epochs since then.
    age: usize,
}

impl<'a, O, T: Real> EarlyStopping<'a, O, T> {
    /// It stops after `patience` epochs in a row without a new lowest loss. That is at least 1.
    pub fn new(optimizer: O, validation: &'a dyn Source<T>, patience: usize) -> Self {
        Self { optimizer, validation, patience, best: None }
    }

    /// The validation loss of the best model, once there is one.
    pub fn lowest_loss(&self) -> Option<f64> {
        self.best.as_ref().map(|best| best.loss)
    }

    /// The optimizer that it wraps.
    pub fn into_inner(self) -> O {
        self.optimizer
    }

    /// Lets `train` make one epoch, and scores the result.
    fn around<M: Model<Scalar = T>>(
        &mut self,
        model: &mut M,
        loss: &dyn Objective,
        train: impl FnOnce(&mut O, &mut M) -> Result<Epoch>,
    ) -> Result<Epoch> {
        if self.patience == 0 {
            return Err(Error::Setting {
                name: "the patience",
                value: 0.0,
                expected: "at least 1",
            });
        }
        let validation = self.validation;
        let score = |model: &M| {
            let value = model.loss(validation, &loss.with_l1(0.0).with_l2(0.0))?;
            // A start outside the bounds must not be the model that is left.
            let is_within = |(at, param): (usize, &M::Scalar)| {
                let (low, high) = loss.bounds(at).into_inner();
                (M::Scalar::narrow(low)..=M::Scalar::narrow(high)).contains(param)
            };
            let counts = !value.is_nan() && model.params().iter().enumerate().all(is_within);
            Ok(if counts { value } else { f64::INFINITY })
        };
        let record =
            |model: &M, loss| BestSoFar { params: model.params().as_slice().into(), loss, age: 0 };
        let best = match &mut self.best {
            Some(best) if best.params.len() == model.params().len() => best,
            none => none.insert(record(model, score(model)?)),
        };

        let outcome =
            train(&mut self.optimizer, model).and_then(|epoch| Ok((epoch, score(model)?)));
        let (mut epoch, loss) = outcome.inspect_err(|_| _ = best.restore(model))?;
        best.age += 1;
        if loss < best.loss {
            *best = record(model, loss);
        }
        epoch.stop =
            epoch.stop.or((best.age >= self.patience).then_some(StopReason::NoImprovement));
        Ok(epoch)
    }
}

impl<T: Real> BestSoFar<T> {
    /// Puts these parameters in the model. Returns whether it had others.
    fn restore(&mut self, model: &mut impl Model<Scalar = T>) -> bool {
        self.age = 0;
        let differs = model.params().as_slice() != self.params;
        if differs {
            model.params_mut().copy_from_slice(&self.params);
        }
        differs
    }
}

impl<M: Model, O: Optimizer<M>> Optimizer<M> for EarlyStopping<'_, O, M::Scalar> {
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        let mut epoch =
            self.around(model, loss, |optimizer, model| optimizer.epoch(model, data, loss))?;
        if epoch.stop.is_some() && self.best.as_mut().is_some_and(|best| best.restore(model)) {
            epoch.stop = Some(StopReason::NoImprovement);
        }
        Ok(epoch)
    }

    fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
        if fit.epochs() == 0 {
            self.best = None;
        }
        self.around(model, fit.loss(), |optimizer, model| optimizer.fit_epoch(model, fit))
    }

    fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
        let goes_back = self.best.as_mut().is_some_and(|best| best.restore(model));
        self.optimizer.end_fit(model, fit)?;
        let report = fit.report_mut();
        if goes_back {
            // Whatever the optimizer has proved is about its last model.
            report.gap = None;
            if report.stop != StopReason::Callback {
                report.stop = StopReason::NoImprovement;
            }
        }
        Ok(())
    }

    fn reset(&mut self) {
        self.best = None;
        self.optimizer.reset();
    }
}

impl<O: fmt::Debug, T: Real> fmt::Debug for EarlyStopping<'_, O, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("EarlyStopping");
        fields.field("optimizer", &self.optimizer).field("patience", &self.patience);
        fields.finish_non_exhaustive()
    }
}
