//! Taking steps. There is one update, and three ways to compute it that agree up to rounding.

mod fused;
mod general;
mod sparse;

use super::deferred::Deferred;
use super::rule::Rule;
use super::state::{Settings, State};
use crate::data::{Batch, Source};
use crate::error::Result;
use crate::loss::Loss;
use crate::model::{Layout, Model, Scratch, Sums};
use crate::objective::{Criterion, Terms};

#[derive(Clone, Copy)]
enum Path<'a> {
    /// Plain SGD on a linear model: one kernel predicts and updates.
    Fused(Layout, &'a dyn Loss),
    /// Only the weights of a sparse batch's non-zeros are touched.
    Sparse(Layout),
    /// Sum the gradient, then sweep over the parameters. It serves every case.
    General,
}

/// Memory that is kept between calls, so that steps do not allocate.
#[derive(Clone, Debug, Default)]
pub(super) struct Workspace {
    deferred: Deferred,
    /// The gradient of the unfinished batch: dense, or as `(parameter, term)` pairs.
    sums: Sums,
    entries: Vec<(usize, f64)>,
    scratch: Scratch,
    numbers: Vec<f64>,
}

/// One epoch's steps. A batch may span several calls of [`learn`](Self::learn).
pub(super) struct Learner<'a> {
    /// Fills in the step sizes from a given step on.
    rates: &'a dyn Fn(u64, &mut [f64]),
    settings: &'a Settings,
    terms: Terms<'a>,
    state: &'a mut State,
    work: &'a mut Workspace,
    path: Option<Path<'a>>,
    /// The rows in the unfinished batch.
    pending: usize,
    /// The weighted sum of each row's loss before its update.
    loss: f64,
}

impl<'a> Learner<'a> {
    pub fn new(
        rates: &'a dyn Fn(u64, &mut [f64]),
        settings: &'a Settings,
        terms: Terms<'a>,
        state: &'a mut State,
        work: &'a mut Workspace,
    ) -> Self {
        Self { rates, settings, terms, state, work, path: None, pending: 0, loss: 0.0 }
    }

    /// Counts rows that are about to be learned from towards the mean sample weight.
    pub fn announce(&mut self, rows: usize, weight: f64) {
        self.state.counts.rows += rows as u64;
        self.state.counts.weight += weight;
    }

    /// Learns from rows that have weight, and have been through the model's basis.
    pub fn learn<M: Model>(&mut self, model: &mut M, batch: Batch<M::Scalar>) -> Result<()> {
        let path = self.path.unwrap_or_else(|| self.choose_path(model, batch));
        self.path = Some(path);
        match path {
            Path::Fused(layout, loss) => self.learn_fused(layout, loss, model.params_mut(), batch),
            Path::Sparse(layout) => self.learn_sparse(layout, model.params_mut(), batch),
            Path::General => self.learn_general(model, batch),
        }
    }

    /// Makes the last, short update, and brings every weight up to date. Returns the summed loss.
    pub fn finish<M: Model>(
        mut self,
        model: &mut M,
        workers: Option<&dyn Source<M::Scalar>>,
    ) -> Result<f64> {
        match self.path.unwrap_or(Path::General) {
            Path::General => self.finish_general(model, workers)?,
            Path::Fused(layout, _) | Path::Sparse(layout) => {
                self.flush_entries(layout, model.params_mut())?;
                let weights = &mut model.params_mut()[..layout.n_weights()];
                self.work.deferred.settle(weights, &mut self.state.iterate_sum);
            }
        }
        Ok(self.loss)
    }

    fn choose_path<M: Model>(&self, model: &M, batch: Batch<M::Scalar>) -> Path<'a> {
        let Some((layout, _)) = model.as_linear() else { return Path::General };
        let Settings { rule, averaging, method, .. } = *self.settings;
        let (size, l1) = (method.batch_size(), self.terms.penalty.l1 > 0.0);
        let deferrable = match rule {
            Rule::Plain => !(l1 && averaging),
            Rule::AdaGrad { .. } => self.terms.penalty.is_zero() && !averaging,
            _ => false,
        };
        let few_touched = size.saturating_mul(batch.matrix.row_size().max(1)) <= layout.width;
        match self.terms.criterion {
            Criterion::Scalar(loss) if size == 1 && rule == Rule::Plain && !l1 && !averaging => {
                Path::Fused(layout, loss)
            }
            _ if deferrable && batch.matrix.is_sparse() && few_touched => Path::Sparse(layout),
            _ => Path::General,
        }
    }

    /// The step size of the next update.
    fn rate(&self) -> Result<f64> {
        let mut rate = [0.0];
        (self.rates)(self.state.counts.steps, &mut rate);
        self.settings.rule.check_rates(&rate, self.terms.penalty).map(|()| rate[0])
    }

    /// What turns a weighted sum over `rows` rows into a mean, with weights taken relative to theirs.
    fn to_mean(&self, rows: usize) -> f64 {
        self.state.counts.rows as f64 / self.state.counts.weight / rows as f64
    }
}
