//! Folds as sample weights of zero, so that no features are copied.

use super::split::{Assigner, Split, class_of, n_classes};
use crate::data::{Dataset, Mapped, Source};
use crate::error::{Error, Result};
use crate::kernel::{Multiply, Product, Real, Rows};
use crate::model::{Layout, LinearModel, params_of};
use crate::numeric::parallel;
use crate::objective::Criterion;
use crate::portable::*;

/// Held-out rows are scored this many at a time.
const BLOCK_ROWS: usize = 64;

pub struct Folds<'a, T> {
    data: &'a dyn Source<T>,
    criterion: Criterion<'a>,
    /// It has assigned nothing yet.
    assigner: Assigner,
    /// Each fold's total weight. It is zero for a fold that is never held out.
    pub weights: Vec<f64>,
}

impl<'a, T: Real> Folds<'a, T> {
    pub fn new(
        data: &'a dyn Source<T>,
        criterion: Criterion<'a>,
        split: &Split,
        count: usize,
        seed: u64,
    ) -> Result<Self> {
        let (assigner, count) = Assigner::new(data, criterion, split, count, seed)?;
        let mut folds = Self { data, criterion, assigner, weights: Vec::new() };
        let mut weights = vec![0.0; count];
        folds.scan(|chunk, of_row| {
            let batch = chunk.batch_in_place();
            batch.present().for_each(|row| weights[of_row[row]] += batch.weight(row));
            Ok(())
        })?;
        data.all_reduce(&mut weights)?;
        if *split == Split::Forward {
            // The first block has no past to learn from.
            weights[0] = 0.0;
        }
        folds.weights = weights;
        // Random folds share out each class, and a fit of two classes notices by itself that one is absent.
        if *split != Split::Random && n_classes(criterion) > 2 {
            folds.check_classes()?;
        }
        Ok(folds)
    }

    /// Refuses a fold that would test a model on a class which it has never seen.
    fn check_classes(&self) -> Result<()> {
        let (count, n_classes) = (self.weights.len(), n_classes(self.criterion));
        let mut rows = vec![0.0; n_classes * count];
        self.scan(|chunk, of_row| {
            let batch = chunk.batch_in_place();
            for row in batch.present() {
                rows[class_of(batch.target(row), n_classes) * count + of_row[row]] += 1.0;
            }
            Ok(())
        })?;
        self.data.all_reduce(&mut rows)?;
        for by_fold in rows.chunks(count) {
            let folds = || (0..count).filter(|&fold| by_fold[fold] > 0.0);
            let is_unseen = |held_out| !folds().any(|fold| self.assigner.trains_on(fold, held_out));
            if folds().any(|fold| self.weights[fold] > 0.0 && is_unseen(fold)) {
                return Err(Error::Unsupported(
                    "the rows that one fold leaves to train on lack a class that it has; add rows of that class, or give a fixed penalty",
                ));
            }
        }
        Ok(())
    }

    fn scan(&self, mut visit: impl FnMut(&Dataset<T>, Vec<usize>) -> Result<()>) -> Result<()> {
        let mut assigner = self.assigner.clone();
        self.data.scan(&mut |chunk| visit(chunk, assigner.assign(chunk)))
    }

    /// The rows to train on while `fold` is held out.
    pub fn without(&self, fold: usize) -> Result<Mapped<'a, T>> {
        let mut assigner = self.assigner.clone();
        Mapped::of(self.data).map(self.data.n_features(), move |chunk| {
            let batch = chunk.batch_in_place();
            let of_rows = assigner.assign(&chunk);
            let weight =
                |(row, own)| if assigner.trains_on(own, fold) { batch.weight(row) } else { 0.0 };
            let weights = of_rows.into_iter().enumerate().map(weight).collect();
            Ok(Dataset { weights: Some(weights), ..chunk })
        })
    }

    /// The mean loss of each model on the rows of `fold`, all in one pass.
    pub fn losses(
        &self,
        fold: usize,
        layout: Layout,
        models: &[LinearModel<T>],
    ) -> Result<Vec<f64>> {
        let outputs = models.len() * layout.outputs;
        let param = |at: Option<usize>, output: usize| {
            at.map_or(0.0, |at| params_of(&models[output / layout.outputs])[at].widen())
        };
        let weight = |at: usize| {
            param(
                Some(layout.weights_of(at % outputs % layout.outputs).start + at / outputs),
                at % outputs,
            )
        };
        let table: Vec<f64> = (0..layout.width * outputs).map(weight).collect();
        let intercepts: Vec<f64> = (0..outputs)
            .map(|output| param(layout.intercept_of(output % layout.outputs), output))
            .collect();
        let criterion = self.criterion;
        let mut totals = vec![0.0; models.len()];
        self.scan(|chunk, of_row| {
            let held: Vec<usize> = (0..of_row.len()).filter(|&row| of_row[row] == fold).collect();
            let batch = chunk.batch().with_rows(Rows::listed(&held));
            let sums = parallel::sum(held.len(), parallel::parts(batch.work(outputs), 0), |part| {
                let mut sums = vec![0.0; models.len()];
                let mut own_outputs = Vec::new();
                for block in batch.slice(part).blocks(BLOCK_ROWS) {
                    let matrix = block.matrix;
                    let rows = block.rows;
                    let mut result = intercepts.repeat(block.len());
                    Multiply {
                        product: Product::Forward,
                        matrix,
                        rows,
                        outputs,
                        table: &table,
                        result: &mut result,
                    }
                    .run();
                    block.add_offsets(&mut result);
                    for (at, scores) in result.chunks(layout.outputs).enumerate() {
                        let (row, model) = (at / models.len(), at % models.len());
                        if block.weight(row) > 0.0 {
                            own_outputs.clear();
                            own_outputs.extend(scores);
                            own_outputs.extend(
                                models[model].loss_params().iter().map(|param| param.widen()),
                            );
                            sums[model] += block.weight(row)
                                * criterion.evaluate(&mut own_outputs, block.targets_of(row));
                        }
                    }
                }
                sums
            });
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum / self.weights[fold]);
            Ok(())
        })?;
        self.data.all_reduce(&mut totals).map(|()| totals)
    }
}
