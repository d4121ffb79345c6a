//! The mean loss's Hessian `XᵀCX` at one point, as sums over rows. It is never stored.

use super::row_set::{Access, RowSet};
use super::smoothed::{Problem, usable};
use crate::data::Batch;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::into_probabilities;
use crate::numeric::parallel;
use crate::objective::Criterion;
use crate::portable::*;

pub struct Hessian<'a, T: Real> {
    pub problem: Problem<'a>,
    pub rows: &'a RowSet<'a, T>,
    /// Added to every row's curvature, to keep steps short where the loss is straight.
    damping: f64,
    params: &'a [f64],
    /// Every row's part of `C`, if the rows are in memory. A stream works it out on each pass.
    kept: Option<Vec<f64>>,
}

/// Some rows with their part of `C`: a weighted curvature each or, for a softmax, probabilities.
#[derive(Clone, Copy)]
pub struct Curved<'a, T> {
    pub block: Batch<'a, T>,
    pub values: &'a [f64],
    outputs: usize,
    damping: f64,
}

impl<'a, T: Real> Hessian<'a, T> {
    pub fn new(
        problem: Problem<'a>,
        rows: &'a RowSet<'a, T>,
        params: &'a [f64],
        damping: f64,
    ) -> Self {
        let kept = rows.in_memory(problem.access()).map(|batch| {
            let outputs = problem.shape.outputs;
            let mut kept = kernel::zeroed(batch.len() * outputs);
            let parts = parallel::parts(batch.work(outputs), 0);
            parallel::fill_rows(&mut kept, outputs, parts, |first, run| {
                let mut values = Vec::new();
                let size = batch.matrix.block_rows();
                let blocks = batch.slice(first..first + run.len() / outputs).blocks(size);
                for (block, out) in blocks.zip(run.chunks_mut(size * outputs)) {
                    curvatures(problem, params, damping, block, &mut values);
                    out.copy_from_slice(&values);
                }
            });
            kept
        });
        Self { problem, rows, damping, params, kept }
    }

    /// Each row's part of `C`, if the rows are in memory.
    pub fn kept(&self) -> Option<&[f64]> {
        self.kept.as_deref()
    }

    /// Like [`RowSet::mean`], with each block's curvatures. `add` also gets spare memory.
    pub fn mean(
        &self,
        access: Access,
        len: usize,
        row_work: usize,
        add: impl Fn(Curved<T>, &mut [f64], &mut Vec<f64>) + Sync,
    ) -> Result<Vec<f64>> {
        let Self { problem, damping, params, ref kept, .. } = *self;
        let outputs = problem.shape.outputs;
        self.rows.mean(access, len, row_work, |block, first, sums, [own, spare]| {
            let values = match kept {
                Some(kept) => &kept[first * outputs..][..block.len() * outputs],
                None => {
                    curvatures(problem, params, damping, block, own);
                    own
                }
            };
            add(Curved { block, values, outputs, damping }, sums, spare);
        })
    }

    /// The Hessian of the loss and the L2 penalty, times `vector`. It takes one pass.
    pub fn times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let Problem { shape, penalty, .. } = self.problem;
        let row_work = self.rows.row_size * (shape.outputs - 1);
        let mut product =
            self.mean(self.problem.access(), vector.len(), row_work, |rows, sums, moves| {
                shape.product(vector, rows.block, moves);
                rows.apply(moves);
                shape.add_rows(rows.block, moves, sums);
            })?;
        kernel::add_scaled(&mut product, penalty.l2, &vector[..shape.n_weights()]);
        Ok(product)
    }
}

fn curvatures<T: Real>(
    problem: Problem,
    params: &[f64],
    damping: f64,
    block: Batch<T>,
    values: &mut Vec<f64>,
) {
    match (problem.criterion, problem.loss_shape.curvature) {
        // The curvature is the same everywhere, which spares reading the rows.
        (_, Some(curvature)) => {
            values.clear();
            values.extend((0..block.len()).map(|i| block.weight(i) * (curvature + damping)));
        }
        (Criterion::Scalar(loss), _) if problem.smoothing == 0.0 => {
            problem.shape.predict(params, block, values);
            values.resize(3 * block.len(), 0.0);
            let (predictions, rest) = values.split_at_mut(block.len());
            let (curvatures, spare) = rest.split_at_mut(block.len());
            block
                .present_targets(spare)
                .into_iter()
                .for_each(|targets| loss.curvature_block(predictions, targets, curvatures));
            for (i, (value, &curvature)) in predictions.iter_mut().zip(&*curvatures).enumerate() {
                let weight = block.weight(i);
                *value = if weight > 0.0 { weight * (usable(curvature) + damping) } else { 0.0 };
            }
            values.truncate(block.len());
        }
        (Criterion::Scalar(loss), _) => {
            problem.shape.predict(params, block, values);
            for (i, value) in values.iter_mut().enumerate() {
                *value = match block.weight(i) {
                    0.0 => 0.0,
                    weight => weight * (problem.curvature(loss, *value, block.target(i)) + damping),
                };
            }
        }
        _ => {
            problem.shape.predict(params, block, values);
            values.chunks_mut(problem.shape.outputs).for_each(|row| _ = into_probabilities(row));
        }
    }
}

impl<T: Real> Curved<'_, T> {
    /// A diagonal entry of `C`.
    pub fn diagonal(&self, row: usize, output: usize) -> f64 {
        if self.outputs == 1 {
            return self.values[row];
        }
        let all = &self.values[row * self.outputs..][..self.outputs];
        // `1 − p` would cancel for the top class.
        let others = || all[..output].iter().chain(&all[output + 1..]).sum();
        let rest: f64 = if all[output] > 0.5 { others() } else { 1.0 - all[output] };
        self.block.weight(row) * (all[output] * rest + self.damping)
    }

    /// Multiplies moves of the predictions by `C`.
    fn apply(&self, moves: &mut [f64]) {
        if self.outputs == 1 {
            return moves.iter_mut().zip(self.values).for_each(|(moved, c)| *moved *= c);
        }
        let rows = moves.chunks_mut(self.outputs).zip(self.values.chunks(self.outputs));
        kernel::vectorized(
            #[inline(always)]
            || {
                for (i, (moves, probabilities)) in rows.enumerate() {
                    let weight = self.block.weight(i);
                    let mean = kernel::dot(moves, probabilities);
                    for (moved, p) in moves.iter_mut().zip(probabilities) {
                        *moved = weight * (p * (*moved - mean) + self.damping * *moved);
                    }
                }
            },
        );
    }
}
