//! The rows that a mean is taken over: all of them, or a sample held in memory.

use std::cell::Cell;
use std::rc::Rc;

use super::survey::Survey;
use crate::data::{Batch, Dataset, RowBuffer, Source, scan_numbered};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::parallel;
use crate::shuffle::{below, generator};

#[derive(Clone)]
pub(super) struct Population<'a, T> {
    source: &'a dyn Source<T>,
    survey: &'a Survey,
    /// This worker's part of a sample, or `None` for every row of the source.
    held: Option<Rc<RowBuffer<T>>>,
    /// Over all workers.
    pub rows: usize,
    pub weight: f64,
    passes: &'a Cell<f64>,
}

impl<'a, T: Real> Population<'a, T> {
    /// Counts what is read, from the survey on, in `passes`.
    pub fn whole(source: &'a dyn Source<T>, survey: &'a Survey, passes: &'a Cell<f64>) -> Self {
        passes.set(survey.streamed.into());
        Self { source, survey, held: None, rows: survey.rows, weight: survey.weight, passes }
    }

    /// About `size` rows: one at random from each run of equal length, which suits sorted data.
    pub fn sample(&self, size: usize, seed: u64) -> Result<Self> {
        let stride = self.rows / size;
        if stride < 2 {
            return Ok(self.clone());
        }
        let mut held = RowBuffer::new(self.n_features());
        held.reserve(self.rows / stride * self.survey.row_size / self.n_workers());
        let mut rng = generator(seed, size as u64);
        let (mut next, mut weight) = (below(&mut rng, stride), 0.0);
        scan_numbered(self.source, self.n_features(), |chunk, first_row| {
            let batch = chunk.batch();
            while next < first_row + batch.len() {
                let row = batch.slice(next - first_row..next - first_row + 1);
                if row.weight(0) > 0.0 {
                    held.extend(row);
                    weight += row.weight(0);
                }
                next = (next / stride + 1) * stride + below(&mut rng, stride);
            }
            Ok(())
        })?;
        self.count(if self.survey.streamed { self.rows } else { size });
        let mut totals = [held.len() as f64, weight];
        self.all_reduce(&mut totals)?;
        let (rows, weight) = (totals[0] as usize, totals[1]);
        Ok(if rows == 0 {
            self.clone()
        } else {
            Self { held: Some(Rc::new(held)), rows, weight, ..*self }
        })
    }

    /// The `len` weighted sums that `add` makes of every row, over the total weight. `row_work` is
    /// its cost per row in multiply-adds.
    pub fn mean(
        &self,
        len: usize,
        row_work: usize,
        add: impl Fn(Batch<T>, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let mut means = kernel::zeroed(len);
        self.scan(&mut |chunk| {
            let batch = chunk.batch();
            match parallel::parts(batch.len() * (row_work + batch.matrix.row_size()), len) {
                1 => add(batch, &mut means),
                parts => {
                    let sums = parallel::sum(batch.len(), parts, |range| {
                        let mut sums = kernel::zeroed(len);
                        add(batch.slice(range), &mut sums);
                        sums
                    });
                    kernel::add_scaled(&mut means, 1.0, &sums);
                }
            }
            Ok(())
        })?;
        self.all_reduce(&mut means)?;
        means.iter_mut().for_each(|mean| *mean /= self.weight);
        Ok(means)
    }

    fn count(&self, rows: usize) {
        self.passes.set(self.passes.get() + rows as f64 / self.survey.rows as f64);
    }
}

impl<T: Real> Source<T> for Population<'_, T> {
    fn n_features(&self) -> usize {
        self.source.n_features()
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>) -> Result<()> {
        self.count(self.rows);
        match &self.held {
            None => self.source.scan(visit),
            Some(held) => held.dataset().map_or(Ok(()), |rows| visit(&rows)),
        }
    }

    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        self.source.all_reduce(sums)
    }

    fn n_workers(&self) -> usize {
        self.source.n_workers()
    }
}
