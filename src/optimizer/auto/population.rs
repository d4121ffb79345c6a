//! The rows that a mean is taken over: all of them, or a sample.

use std::cell::Cell;
use std::rc::Rc;

use super::survey::Survey;
use crate::data::{Batch, Dataset, RowBuffer, Source, scan_numbered};
use crate::error::Result;
use crate::kernel::{self, Real, Rows};
use crate::parallel;
use crate::shuffle::{below, generator};

#[derive(Clone)]
pub(super) struct Population<'a, T> {
    pub source: &'a dyn Source<T>,
    /// This worker's part of a sample, or `None` for every row of the source.
    picks: Option<Rc<Picks<T>>>,
    /// Over all workers.
    pub rows: usize,
    pub weight: f64,
    all_rows: usize,
    passes: &'a Cell<f64>,
}

/// Row numbers if the rows lie in memory, and else copies.
struct Picks<T> {
    numbers: Vec<usize>,
    copies: RowBuffer<T>,
}

impl<'a, T: Real> Population<'a, T> {
    /// Counts what is read, from the survey on, in `passes`.
    pub fn whole(source: &'a dyn Source<T>, survey: &Survey, passes: &'a Cell<f64>) -> Self {
        let Survey { rows, weight, .. } = *survey;
        let whole = Self { source, picks: None, rows, weight, all_rows: rows, passes };
        whole.count_skim();
        whole
    }

    /// About `size` rows: one at random from each run of equal length, which suits sorted data.
    pub fn sample(&self, size: usize, seed: u64) -> Result<Self> {
        let stride = self.rows / size;
        if stride < 2 || self.is_sample() {
            return Ok(self.clone());
        }
        let n_features = self.source.n_features();
        let mut picks = Picks { numbers: Vec::new(), copies: RowBuffer::new(n_features) };
        let mut rng = generator(seed, size as u64);
        let (mut next, mut totals) = (below(&mut rng, stride), [0.0; 2]);
        scan_numbered(self.source, n_features, |chunk, first_row| {
            let batch = chunk.batch_in_place();
            picks.numbers.clear();
            while next < first_row + batch.len() {
                let weight = batch.weight(next - first_row);
                if weight > 0.0 {
                    picks.numbers.push(next - first_row);
                    totals = [totals[0] + 1.0, totals[1] + weight];
                }
                next = (next / stride + 1) * stride + below(&mut rng, stride);
            }
            if self.rows_in_memory().is_none() {
                picks.copies.extend(batch.with_rows(Rows::listed(&picks.numbers)));
            }
            Ok(())
        })?;
        self.count_skim();
        self.source.all_reduce(&mut totals)?;
        let (picks, rows, weight) = (Some(Rc::new(picks)), totals[0] as usize, totals[1]);
        Ok(if rows == 0 { self.clone() } else { Self { picks, rows, weight, ..*self } })
    }

    pub fn is_sample(&self) -> bool {
        self.picks.is_some()
    }

    /// Shows `visit` each of this worker's rows once. `view` turns the source's chunks into batches.
    pub fn scan(
        &self,
        view: for<'b> fn(&'b Dataset<T>) -> Batch<'b, T>,
        mut visit: impl FnMut(Batch<T>),
    ) -> Result<()> {
        self.passes.set(self.passes.get() + self.rows as f64 / self.all_rows as f64);
        match (&self.picks, self.rows_in_memory()) {
            (Some(picks), Some(all)) => visit(all.with_rows(Rows::listed(&picks.numbers))),
            (Some(picks), None) => {
                picks.copies.dataset().iter().for_each(|rows| visit(rows.batch()))
            }
            (None, _) => self.source.scan(&mut |chunk| {
                visit(view(chunk));
                Ok(())
            })?,
        }
        Ok(())
    }

    fn rows_in_memory(&self) -> Option<Batch<'a, T>> {
        self.source.in_memory().filter(|all| all.features.has_rows()).map(Dataset::batch)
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
        self.scan(
            |chunk| chunk.batch(),
            |batch| match parallel::parts(batch.len() * (row_work + batch.matrix.row_size()), len) {
                1 => add(batch, &mut means),
                parts => {
                    let sums = parallel::sum(batch.len(), parts, |range| {
                        let mut sums = kernel::zeroed(len);
                        add(batch.slice(range), &mut sums);
                        sums
                    });
                    kernel::add_scaled(&mut means, 1.0, &sums);
                }
            },
        )?;
        self.source.all_reduce(&mut means)?;
        means.iter_mut().for_each(|mean| *mean /= self.weight);
        Ok(means)
    }

    /// A look at the targets, or at a few rows, is a whole pass unless the rows are in memory.
    fn count_skim(&self) {
        self.passes.set(self.passes.get() + f64::from(self.source.in_memory().is_none()));
    }
}
