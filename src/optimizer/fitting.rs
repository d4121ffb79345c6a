//! One call of `fit`, or of one of its variants, while it is in progress.

use core::cell::{Cell, OnceCell};
use core::fmt;

use super::guard::{Probe, Yardstick, best_of, set_params};
use super::progress::Reporter;
use super::report::{Epoch, Report};
use crate::data::{Dataset, Source, Visit};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::model::{ErasedModel, Imprint, Model, params_of};
use crate::objective::Objective;
use crate::portable::*;

/// A call of [`fit`](crate::Optimizer::fit) in progress, as [`fit_epoch`](crate::Optimizer::fit_epoch)
/// and [`end_fit`](crate::Optimizer::end_fit) see it.
///
/// A wrapper passes it on. That lets the optimizer inside call back in the middle of an epoch, and
/// keep what it has found out about the data from one epoch to the next.
pub struct Fitting<'a, M: Model + 'a> {
    rows: &'a FitRows<'a, M::Scalar>,
    loss: &'a dyn Objective,
    pub(super) report: Report,
    pub(super) reporter: Option<Reporter<'a, M>>,
    /// An optimizer cannot hold state that borrows the data, so it keeps such state here.
    pub(crate) run: Option<Box<dyn BorrowingRun<M::Scalar> + 'a>>,
    /// The model that the optimizer has vouched for.
    vouched: Option<Imprint>,
    /// The starting parameters, within any bounds. It is empty if they are all zero.
    start: Vec<f64>,
    /// The lowest loss that a plain epoch has reported, and the parameters that it started from.
    lowest: Option<(f64, Vec<f64>)>,
}

/// A fit in progress whose state borrows the data.
pub(crate) trait BorrowingRun<T: Real> {
    /// Makes one epoch, and leaves the result in the `model`.
    fn next_epoch(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Epoch>;

    /// Adds what is known only at the end.
    fn complete(&mut self, model: &dyn ErasedModel<T>, report: &mut Report) -> Result<()>;
}

impl<'a, M: Model> Fitting<'a, M> {
    pub(super) fn new(
        model: &M,
        rows: &'a FitRows<'a, M::Scalar>,
        loss: &'a dyn Objective,
        reporter: Option<Reporter<'a, M>>,
    ) -> Self {
        // A copy of a new, wide model would take more memory than its untouched zeros do.
        let moved =
            loss.terms().limits.map_or(Vec::new(), |limits| limits.violations(params_of(model)));
        let is_new = moved.is_empty() && params_of(model).iter().all(|param| param.widen() == 0.0);
        let mut start = if is_new { Vec::new() } else { widened(model) };
        moved.into_iter().for_each(|(at, inside)| start[at] = inside.widen());
        let report = Report::empty();
        Self { rows, loss, report, reporter, run: None, vouched: None, start, lowest: None }
    }

    /// The training rows. After the first epoch, they say that they are a [repeat](Source::is_repeat).
    pub fn data(&self) -> &'a dyn Source<M::Scalar> {
        self.rows
    }

    /// The objective.
    pub fn loss(&self) -> &'a dyn Objective {
        self.loss
    }

    /// The number of epochs that this call has completed.
    pub fn epochs(&self) -> usize {
        self.report.history.len()
    }

    /// The report that the call will return.
    pub fn report_mut(&mut self) -> &mut Report {
        &mut self.report
    }

    /// Says that the model, as it is now, is known not to have [diverged](Error::Diverged). If it is
    /// still the same at the end, `fit` does not read the data again to judge it.
    pub fn vouch_for(&mut self, model: &M) {
        self.vouched = Some(Imprint::brief(model, || usize::MAX));
    }

    pub(crate) fn has_vouched_for(&self, model: &M) -> bool {
        self.vouched.is_some_and(|imprint| !imprint.shows_edit(model))
    }

    /// Lets `train` make an epoch that has no guard of its own. It is undone if it leaves a parameter
    /// that is not finite, or not within its bounds.
    pub(super) fn plain_epoch(
        &mut self,
        model: &mut M,
        train: impl FnOnce(&mut M) -> Result<Epoch>,
    ) -> Result<Epoch> {
        let before = widened(model);
        let epoch = train(model)?;
        if kernel::first_non_finite(params_of(model)).is_some() {
            set_params(model, &before);
            return Err(Error::Diverged {
                step: self.report.updates + epoch.updates,
                rate: f64::NAN,
            });
        }
        if self
            .loss
            .terms()
            .limits
            .is_some_and(|limits| !limits.violations(params_of(model)).is_empty())
        {
            set_params(model, &before);
            return Err(Error::Unsupported(
                "this optimizer has left the bounds; apply `Objective::bounds` in it, or use Auto",
            ));
        }
        if self.epochs() > 0 && self.lowest.as_ref().is_none_or(|(loss, _)| epoch.loss < *loss) {
            self.lowest = Some((epoch.loss, before));
        }
        Ok(epoch)
    }

    pub(super) fn add_epoch(&mut self, model: &M, epoch: &Epoch) {
        self.report.add(epoch);
        self.rows.is_repeat.set(true);
        if let Some(reporter) = &mut self.reporter {
            reporter.end_epoch(model, *epoch, self.rows.in_memory().map_or(0, Dataset::n_rows));
        }
    }

    /// Whether the model may be returned. If it is unusable, it gets its last good parameters back.
    pub(super) fn passes_judgement(&mut self, model: &mut M) -> Result<bool> {
        if self.has_vouched_for(model) {
            return Ok(true);
        }
        let terms = self.loss.terms();
        let data = self.rows.data;
        let sample = self.rows.probe().shared_with(data);
        let mut candidates = vec![&self.start[..]];
        candidates.extend(self.lowest.as_ref().map(|(_, params)| &params[..]));
        let (good, _) = best_of(model, &candidates, &sample, terms)?;
        let constant = sample.mean_prediction(model, Some(good), terms)?.unwrap_or(0.0);
        let yardstick = Yardstick { terms, constant, good: &candidates, is_clipped: false };

        let is_finite = kernel::first_non_finite(params_of(model)).is_none();
        let probed = yardstick.measure(model, &sample)?;
        if is_finite && yardstick.confirm(model, data, probed)?.is_usable() {
            return Ok(true);
        }
        let good = best_of(model, &candidates, data, terms).map_or(good, |(good, _)| good);
        set_params(model, good);
        Ok(false)
    }
}

fn widened<M: Model>(model: &M) -> Vec<f64> {
    params_of(model).iter().map(|param| param.widen()).collect()
}

impl<M: Model> fmt::Debug for Fitting<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fitting").field("report", &self.report).finish_non_exhaustive()
    }
}

/// A fit's data. It says when it is a repeat, and keeps a probe of rows that may not come again.
pub(super) struct FitRows<'a, T: Real> {
    data: &'a dyn Source<T>,
    is_repeat: Cell<bool>,
    probe: OnceCell<Probe<T>>,
}

impl<'a, T: Real> FitRows<'a, T> {
    pub fn new(data: &'a dyn Source<T>) -> Self {
        Self { data, is_repeat: Cell::new(false), probe: OnceCell::new() }
    }

    fn probe(&self) -> &Probe<T> {
        self.probe.get_or_init(|| {
            let mut probe = Probe::new(self.n_features());
            // The rows lie in memory, or the optimizer never read them. If they cannot be read, the
            // judgement itself reports that.
            _ = self.data.scan(&mut |chunk| {
                probe.offer_chunk(chunk);
                Ok(())
            });
            probe
        })
    }

    /// Makes one pass. `scan` reads the data, in whichever order was asked for.
    fn pass(
        &self,
        visit: &mut Visit<'_, T>,
        scan: impl FnOnce(&mut Visit<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if self.in_memory().is_some() || self.probe.get().is_some() {
            return scan(visit);
        }
        let mut probe = Probe::new(self.n_features());
        let scanned = scan(&mut |chunk| {
            probe.offer_chunk(chunk);
            visit(chunk)
        });
        self.probe.get_or_init(|| probe);
        scanned
    }
}

impl<T: Real> Source<T> for FitRows<'_, T> {
    fn n_features(&self) -> usize {
        self.data.n_features()
    }

    fn scan(&self, visit: &mut Visit<'_, T>) -> Result<()> {
        self.pass(visit, |visit| self.data.scan(visit))
    }

    fn scan_shuffled(&self, seed: u64, visit: &mut Visit<'_, T>) -> Result<()> {
        self.pass(visit, |visit| self.data.scan_shuffled(seed, visit))
    }

    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        self.data.all_reduce(sums)
    }

    fn n_workers(&self) -> usize {
        self.data.n_workers()
    }

    fn worker_index(&self) -> usize {
        self.data.worker_index()
    }

    fn is_repeat(&self) -> bool {
        self.is_repeat.get() || self.data.is_repeat()
    }

    fn in_memory(&self) -> Option<&Dataset<'_, T>> {
        self.data.in_memory()
    }
}
