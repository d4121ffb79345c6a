//! The `Optimizer` trait, and the loop over epochs.

use super::fitting::{FitRows, Fitting};
use super::progress::{Progress, Reporter};
use super::report::{Epoch, Report};
use crate::data::Source;
use crate::error::{self, Error, Result};
use crate::model::Model;
use crate::objective::Objective;
use crate::portable::*;
use crate::stop::StopReason;

/// A way of moving a model's parameters towards the minimum of an objective.
///
/// | optimizer | one update per | needs |
/// | --- | --- | --- |
/// | [`GradientDescent`](crate::GradientDescent) | pass over the data | a step size |
/// | [`MiniBatch`](crate::MiniBatch) | B examples | a step size |
/// | [`Sgd`](crate::Sgd) | example | a step size |
/// | [`SelfTuning`](crate::SelfTuning) | B examples | nothing |
/// | [`Online`](crate::Online) | round of examples, or example past 512 features | a linear model and a convex loss |
/// | [`Auto`](crate::Auto) | pass, or a few | nothing |
///
/// A stochastic optimizer of your own is a [`Learner`](crate::Learner). One that works on the full
/// gradient needs only [`epoch`](Self::epoch):
///
/// ```
/// use talweg::Epoch;
/// use talweg::prelude::*;
///
/// /// Moves each parameter by a fixed amount, against the sign of its gradient.
/// struct SignDescent(f64);
///
/// impl<M: Model<Scalar = f64>> Optimizer<M> for SignDescent {
///     fn epoch(
///         &mut self,
///         model: &mut M,
///         data: &dyn Source,
///         loss: &dyn Objective,
///     ) -> talweg::Result<Epoch> {
///         let (value, gradient) = model.loss_and_gradient(data, loss)?;
///         for (param, slope) in model.params_mut().iter_mut().zip(&gradient) {
///             *param -= self.0 * slope.signum();
///         }
///         Ok(Epoch::new(value, 1))
///     }
/// }
///
/// let (data, truth) = talweg::synthetic::regression(1000, 2, 0)?;
/// for mut optimizer in [SignDescent(0.01).boxed(), Sgd::new(Constant::new(0.001)).boxed()] {
///     let mut model = LinearModel::new(2);
///     optimizer.fit(&mut model, &data, &SquaredLoss, 300)?;
///     assert!((model.weights() - &truth).norm() < 0.2);
/// }
/// # Ok::<(), talweg::Error>(())
/// ```
///
/// # Wrapping an optimizer
///
/// Four methods carry all that an optimizer does: [`epoch`](Self::epoch), [`fit_epoch`](Self::fit_epoch),
/// [`end_fit`](Self::end_fit) and [`reset`](Self::reset). A wrapper that forwards them equals what it
/// wraps, bit for bit. [`EarlyStopping`](crate::EarlyStopping) is an example.
///
/// One that forwards only `epoch` trains the same model, and `fit` still judges it. But it gets no
/// callbacks inside an epoch, and each of its epochs is a whole fit of [`Auto`](crate::Auto).
///
/// `Box<dyn Optimizer<M>>` and `&mut O` are optimizers too.
pub trait Optimizer<M: Model> {
    /// Trains on every row once. The stochastic optimizers keep their step count and state between
    /// calls, so `data` may be the next chunk of a stream.
    ///
    /// # Errors
    /// Bad data or settings leave the model and the optimizer as they were. After
    /// [divergence](crate::Error::Diverged), both are at their last good state.
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch>;

    /// Trains for `max_epochs` epochs, or until the optimizer has finished.
    ///
    /// # Errors
    /// As for [`epoch`](Self::epoch). The epochs that were completed are kept. It also reports
    /// divergence if the model that it would return is unusable, whichever optimizer made it.
    fn fit(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        max_epochs: usize,
    ) -> Result<Report> {
        self.fit_while(model, data, loss, max_epochs, &mut |_, _| true)
    }

    /// Like [`fit`](Self::fit), but calls `proceed` after each epoch, and stops if it returns
    /// `false`. It serves progress bars and time limits.
    fn fit_while(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        max_epochs: usize,
        proceed: &mut dyn FnMut(&M, &Epoch) -> bool,
    ) -> Result<Report> {
        run_epochs(self, model, data, loss, max_epochs, None, &mut |_, model, epoch| {
            proceed(model, epoch)
        })
    }

    /// Like [`fit_while`](Self::fit_while), but `proceed` also sees the optimizer, and so can save a
    /// checkpoint.
    fn fit_watched(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        max_epochs: usize,
        proceed: &mut dyn FnMut(&Self, &M, &Epoch) -> bool,
    ) -> Result<Report>
    where
        Self: Sized,
    {
        run_epochs(self, model, data, loss, max_epochs, None, proceed)
    }

    /// Like [`fit`](Self::fit), but calls `proceed` after `every` so many updates, and at the end of
    /// each epoch. If it returns `false`, the fit ends at once with the model that it was shown, except
    /// that [`Online`](crate::Online) still finishes its round. The cut epoch counts as a whole pass.
    ///
    /// Watching changes the result only by rounding. Under averaging, `proceed` sees the average. On a
    /// cluster, and with `Auto`, it is called only at the end of each epoch.
    ///
    /// ```
    /// use talweg::prelude::*;
    ///
    /// let (data, _) = talweg::synthetic::regression(10_000, 5, 0)?;
    /// let mut model = LinearModel::new(5);
    /// let mut curve = Vec::new();
    /// let mut sgd = Sgd::new(Constant::new(0.001));
    /// sgd.fit_with_progress(&mut model, &data, &SquaredLoss, 1, 500, &mut |_, progress| {
    ///     curve.push((progress.rows, progress.loss));
    ///     true
    /// })?;
    /// assert_eq!((curve.len(), curve[0].0), (20, 500));
    /// assert!(curve[19].1 < curve[0].1);
    /// # Ok::<(), talweg::Error>(())
    /// ```
    fn fit_with_progress(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
        max_epochs: usize,
        every: u64,
        proceed: &mut dyn FnMut(&M, &Progress) -> bool,
    ) -> Result<Report> {
        error::positive("the number of updates between callbacks", every as f64)?;
        run_epochs(self, model, data, loss, max_epochs, Some((every, proceed)), &mut |_, _, _| true)
    }

    /// Forgets all that the optimizer has learned, and keeps its settings. Implement this if your
    /// optimizer keeps state between calls.
    fn reset(&mut self) {}

    /// Erases the type, so that a program can choose its optimizer at run time.
    fn boxed<'a>(self) -> Box<dyn Optimizer<M> + 'a>
    where
        Self: Sized + 'a,
    {
        Box::new(self)
    }

    /// Makes one epoch of a `fit`, or of one of its variants. By default it calls
    /// [`epoch`](Self::epoch), and undoes that if it leaves a parameter that is not finite.
    fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
        let (data, loss) = (fit.data(), fit.loss());
        fit.plain_epoch(model, |model| self.epoch(model, data, loss))
    }

    /// Runs after the last epoch of a fit, unless that failed. It may change the model and the report.
    ///
    /// `fit` then judges the model, unless the optimizer has [vouched](Fitting::vouch_for) for it. An
    /// unusable model gets its last good parameters back, and the optimizer is [reset](Self::reset).
    fn end_fit(&mut self, _model: &mut M, _fit: &mut Fitting<M>) -> Result<()> {
        Ok(())
    }
}

/// A callback inside epochs, and the number of updates between two of its calls.
type Callback<'a, M> = (u64, &'a mut dyn FnMut(&M, &Progress) -> bool);

/// The one loop behind `fit` and its variants, for every optimizer.
fn run_epochs<M: Model, O: Optimizer<M> + ?Sized>(
    optimizer: &mut O,
    model: &mut M,
    data: &dyn Source<M::Scalar>,
    loss: &dyn Objective,
    max_epochs: usize,
    callback: Option<Callback<M>>,
    proceed: &mut dyn FnMut(&O, &M, &Epoch) -> bool,
) -> Result<Report> {
    error::positive("the number of epochs", max_epochs as f64)?;
    let rows = FitRows::new(data);
    let reporter = callback.map(|(every, proceed)| Reporter::new(every, proceed));
    let mut fit = Fitting::new(model, &rows, loss, reporter);
    for _ in 0..max_epochs {
        let epoch = optimizer.fit_epoch(model, &mut fit)?;
        fit.add_epoch(model, &epoch);
        let goes_on = proceed(optimizer, model, &epoch)
            && !fit.reporter.as_ref().is_some_and(Reporter::has_halted);
        let halted = (!goes_on).then_some(StopReason::Callback);
        if let Some(stop) = epoch.stop.or(halted) {
            fit.report.stop = stop;
            break;
        }
    }
    optimizer.end_fit(model, &mut fit)?;
    if !fit.passes_judgement(model)? {
        optimizer.reset();
        return Err(Error::Diverged { step: fit.report.updates, rate: f64::NAN });
    }
    Ok(fit.report)
}
