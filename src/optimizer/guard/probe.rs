//! A few rows kept from an epoch, to judge its outcome without another pass.

use super::snapshot::with_all_params;
use crate::data::{Batch, Dataset, RowBuffer, Source, Visit};
use crate::error::Result;
use crate::kernel::{Real, Rows};
use crate::model::{BlockLoss, Model, Scratch, Sums, accumulate, with_scorer};
use crate::objective::Terms;
use crate::portable::*;

/// The probe holds about this many values, so that judging an epoch costs little.
const VALUES: usize = 1 << 13;
/// The fewest and the most rows that it aims for.
const ROWS: (usize, usize) = (32, 256);

/// Evenly spaced rows of a stream of unknown length.
pub struct Probe<T> {
    rows: RowBuffer<T>,
    n_features: usize,
    n_targets: Option<usize>,
    /// Zero until the first chunk.
    stride: usize,
    /// Where the next row to keep stands in the next chunk.
    next: usize,
}

impl<T: Real> Probe<T> {
    pub fn new(n_features: usize) -> Self {
        Self { rows: RowBuffer::new(n_features), n_features, n_targets: None, stride: 0, next: 0 }
    }

    /// Offers the rows that have weight.
    pub fn offer_chunk(&mut self, chunk: &Dataset<T>) {
        let batch = chunk.batch_in_place();
        match batch.weights {
            // The optimizer refuses a chunk of another width.
            _ if !batch.matrix.is_sparse() && chunk.n_features() != self.n_features => {}
            None => self.offer(batch),
            Some(_) => self.offer(batch.with_rows(Rows::listed(&Vec::from_iter(batch.present())))),
        }
    }

    pub fn offer(&mut self, batch: Batch<T>) {
        // The optimizer refuses rows with another number of targets.
        if *self.n_targets.get_or_insert(batch.n_targets) != batch.n_targets {
            return;
        }
        let wanted = (VALUES / batch.matrix.row_size().max(1)).clamp(ROWS.0, ROWS.1);
        if self.stride == 0 {
            self.stride = batch.len().div_ceil(wanted).max(1);
        }
        while self.next < batch.len() {
            self.rows.extend(batch.slice(self.next..self.next + 1));
            if self.rows.len() > 2 * wanted {
                self.thin();
            }
            self.next += self.stride;
        }
        self.next -= batch.len();
    }

    fn thin(&mut self) {
        let all = core::mem::replace(&mut self.rows, RowBuffer::new(self.n_features));
        if let Some(all) = all.dataset() {
            all.batch().blocks(2).for_each(|pair| self.rows.extend(pair.slice(0..1)));
        }
        self.stride *= 2;
    }

    /// The rows as a source, whose sums are over the probes of all `workers`.
    pub fn shared_with<'a>(&'a self, workers: &'a dyn Source<T>) -> ProbeRows<'a, T> {
        ProbeRows { rows: self.rows.dataset(), workers }
    }
}

pub struct ProbeRows<'a, T: Real> {
    rows: Option<Dataset<'a, T>>,
    workers: &'a dyn Source<T>,
}

impl<T: Real> Source<T> for ProbeRows<'_, T> {
    fn n_features(&self) -> usize {
        self.workers.n_features()
    }

    fn scan(&self, visit: &mut Visit<'_, T>) -> Result<()> {
        self.rows.iter().try_for_each(visit)
    }

    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        self.workers.all_reduce(sums)
    }
}

impl<T: Real> ProbeRows<'_, T> {
    /// The model's mean output without offsets, with other `params` if any are given. It is `None` if
    /// the loss's reference is the constant zero.
    pub fn mean_prediction<M: Model<Scalar = T>>(
        &self,
        model: &mut M,
        params: Option<&[f64]>,
        terms: Terms,
    ) -> Result<Option<f64>> {
        if !terms.criterion.has_constant() {
            return Ok(None);
        }
        let mut sums = Sums::new(0);
        if let Some(rows) = &self.rows {
            let batch = Batch { offsets: None, ..rows.batch() };
            let mut add = |model: &M| {
                with_scorer(model, false, |scorer| {
                    accumulate(scorer, &PredictionAsLoss, batch, &mut sums, &mut Scratch::default())
                })
            };
            match params {
                Some(params) => with_all_params(model, params, add),
                None => add(model),
            }
        }
        Ok(Some(sums.into_means(self)?.value(0)).filter(|mean| mean.is_finite()))
    }
}

/// A "loss" that is the prediction itself.
struct PredictionAsLoss;

impl BlockLoss for PredictionAsLoss {
    fn evaluate(&self, outputs: &mut [f64], _: &[f64], values: &mut [f64]) {
        values.copy_from_slice(outputs);
    }
}
