//! A few rows kept from an epoch, to judge its outcome without another pass.

use crate::data::{Batch, RowBuffer, Source};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{Model, Scratch, Sums, accumulate, with_scorer};
use crate::objective::Criterion;

/// Evenly spaced rows of a stream of unknown length.
pub(super) struct Probe<T> {
    rows: RowBuffer<T>,
    n_features: usize,
    /// Zero until the first chunk.
    stride: usize,
    /// Where the next row to keep stands in the next chunk.
    next: usize,
}

impl<T: Real> Probe<T> {
    pub fn new(n_features: usize) -> Self {
        Self { rows: RowBuffer::new(n_features), n_features, stride: 0, next: 0 }
    }

    pub fn offer(&mut self, batch: Batch<T>) {
        let wanted = ((1 << 13) / batch.matrix.row_size().max(1)).clamp(32, 256);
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
        let all = std::mem::replace(&mut self.rows, RowBuffer::new(self.n_features));
        if let Some(all) = all.dataset() {
            all.batch().blocks(2).for_each(|pair| self.rows.extend(pair.slice(0..1)));
        }
        self.stride *= 2;
    }

    /// The model's mean loss on every worker's probe.
    pub fn loss<M: Model<Scalar = T>>(
        &self,
        model: &M,
        criterion: Criterion,
        workers: &dyn Source<T>,
    ) -> Result<f64> {
        let mut sums = Sums::new(0);
        if let Some(rows) = self.rows.dataset() {
            with_scorer(model, false, |scorer| {
                accumulate(scorer, &criterion, rows.batch(), &mut sums, &mut Scratch::default());
            });
        }
        Ok(sums.into_means(workers)?.value(0))
    }
}
