//! The loss and its gradient, summed over rows. Every batch method goes through here.

use crate::data::{Batch, Source};
use crate::error::{Error, Result};
use crate::kernel::{self, Matrix, Real, Rows, precompiled};
use crate::numeric::parallel;
use crate::objective::Criterion;
use crate::portable::*;

/// A model at fixed parameters that works on blocks of rows. The outputs of each row are adjacent.
pub(crate) trait Scorer<T: Real>: Sync {
    fn n_outputs(&self) -> usize;
    fn forward(&self, matrix: Matrix<T>, rows: Rows, outputs: &mut [f64]);
    fn backward(&self, matrix: Matrix<T>, rows: Rows, derivatives: &[f64], gradient: &mut [f64]);

    /// The number of rows to take at a time.
    fn block_rows(&self, matrix: Matrix<T>) -> usize {
        matrix.block_rows()
    }

    /// The number of parts to split `rows` into, if each part has `n_sums` sums of its own.
    fn parts(&self, matrix: Matrix<T>, rows: Rows, n_sums: usize) -> usize {
        let batch =
            Batch { matrix, rows, targets: &[], n_targets: 0, weights: None, offsets: None };
        parallel::parts(batch.work(self.n_outputs()), n_sums)
    }

    /// The forward and the backward pass of one block. A scorer may keep numbers between the two.
    fn differentiate(
        &self,
        (matrix, rows): (Matrix<T>, Rows),
        outputs: &mut [f64],
        into_derivatives: &mut dyn FnMut(&mut [f64]),
        gradient: &mut [f64],
    ) {
        self.forward(matrix, rows, outputs);
        into_derivatives(outputs);
        self.backward(matrix, rows, outputs, gradient);
    }
}

/// A loss working on blocks of rows.
pub(crate) trait BlockLoss: Sync {
    /// How many values it has for each row, at most [`Sums::VALUES`]. The first is the loss.
    fn n_values(&self) -> usize {
        1
    }

    /// How many of each row's last outputs are parameters of the loss, which get no offset.
    fn n_params(&self) -> usize {
        0
    }

    /// Replaces outputs by derivatives, and fills `values` with one run per kind of value.
    fn evaluate(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]);
}

impl BlockLoss for Criterion<'_> {
    fn n_params(&self) -> usize {
        Criterion::n_params(*self)
    }

    fn evaluate(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
        self.evaluate_block(outputs, targets, values);
    }
}

/// The weighted sums of the gradient, of the loss's values and of the weights. They share one
/// vector, so that one `all_reduce` serves them all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sums(pub Vec<f64>);

impl Sums {
    /// The most values that a loss has for one row. A smoothed loss needs three.
    pub const VALUES: usize = 3;

    /// With no parameters, the gradient is not computed.
    pub fn new(n_params: usize) -> Self {
        Self(kernel::zeroed(n_params + Self::VALUES + 1))
    }

    pub fn n_params(&self) -> usize {
        self.0.len().saturating_sub(Self::VALUES + 1)
    }

    pub fn weight(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    pub fn value(&self, kind: usize) -> f64 {
        self.0[self.n_params() + kind]
    }

    /// The gradient, and the values followed by the weight.
    pub fn split(&mut self) -> (&mut [f64], &mut [f64]) {
        let n_params = self.n_params();
        self.0.split_at_mut(n_params)
    }

    /// Adds the other workers' sums, and divides by the weight.
    pub fn into_means<T: Real>(mut self, data: &dyn Source<T>) -> Result<Self> {
        data.all_reduce(&mut self.0)?;
        let weight = self.weight();
        if weight == 0.0 {
            return Err(Error::Empty);
        }
        self.0.iter_mut().for_each(|sum| *sum /= weight);
        Ok(self)
    }

    pub fn into_gradient(mut self) -> Vec<f64> {
        self.0.truncate(self.n_params());
        self.0
    }
}

/// Memory that blocks reuse.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scratch(Vec<f64>);

/// Adds the rows of `batch` to `sums`, on all cores if there are enough of them.
pub(crate) fn accumulate<T: Real>(
    scorer: &dyn Scorer<T>,
    loss: &dyn BlockLoss,
    batch: Batch<T>,
    sums: &mut Sums,
    scratch: &mut Scratch,
) {
    precompiled!(add_batch, fn(&dyn Scorer<T>, &dyn BlockLoss, Batch<T>, &mut Sums, &mut Scratch))(
        scorer, loss, batch, sums, scratch,
    );
}

fn add_batch<T: Real>(
    scorer: &dyn Scorer<T>,
    loss: &dyn BlockLoss,
    batch: Batch<T>,
    sums: &mut Sums,
    scratch: &mut Scratch,
) {
    if batch.len() == 1 {
        return accumulate_one(scorer, loss, batch, sums, scratch);
    }

    let n_params = sums.n_params();
    let parts = scorer.parts(batch.matrix, batch.rows, n_params);
    if parts == 1 {
        return accumulate_here(scorer, loss, batch, sums, scratch);
    }
    let total = parallel::sum(batch.len(), parts, |range| {
        let mut sums = Sums::new(n_params);
        accumulate_here(scorer, loss, batch.slice(range), &mut sums, &mut Scratch::default());
        sums.0
    });
    kernel::add_scaled(&mut sums.0, 1.0, &total);
}

fn accumulate_here<T: Real>(
    scorer: &dyn Scorer<T>,
    loss: &dyn BlockLoss,
    batch: Batch<T>,
    sums: &mut Sums,
    scratch: &mut Scratch,
) {
    let block_rows = scorer.block_rows(batch.matrix);
    let n_outputs = scorer.n_outputs();
    let n_values = loss.n_values();
    let needed = block_rows.min(batch.len()) * (n_outputs + n_values + batch.n_targets + 1);
    scratch.0.resize(needed.max(scratch.0.len()), 0.0);
    let (gradient, totals) = sums.split();

    for block in batch.blocks(block_rows) {
        let (outputs, rest) = scratch.0.split_at_mut(block.len() * n_outputs);
        let (values, rest) = rest.split_at_mut(block.len() * n_values);
        let (spare_weights, spare_targets) = rest.split_at_mut(block.len());
        let Some(targets) = block.present_targets(spare_targets) else { continue };
        let weights = block.weights.map(|weights| block.gather(weights, spare_weights));
        let mut into_derivatives = |outputs: &mut [f64]| {
            block.add_offsets_except(outputs, loss.n_params());
            loss.evaluate(outputs, targets, values);
            weights.into_iter().for_each(|weights| weigh(outputs, n_outputs, weights));
        };
        if gradient.is_empty() {
            scorer.forward(block.matrix, block.rows, outputs);
            into_derivatives(outputs);
        } else {
            scorer.differentiate(
                (block.matrix, block.rows),
                outputs,
                &mut into_derivatives,
                gradient,
            );
        }

        for (total, values) in totals.iter_mut().zip(values.chunks_mut(block.len())) {
            weights.into_iter().for_each(|weights| weigh(values, 1, weights));
            *total += kernel::sum(values, |value| value);
        }
        totals[Sums::VALUES] += weights.map_or(block.len() as f64, |weights| weights.iter().sum());
    }
}

/// SGD comes here for every row, and setting up a block would take longer than the row itself.
fn accumulate_one<T: Real>(
    scorer: &dyn Scorer<T>,
    loss: &dyn BlockLoss,
    row: Batch<T>,
    sums: &mut Sums,
    scratch: &mut Scratch,
) {
    let outputs = &mut scratch.0;
    let mut values = [0.0; Sums::VALUES];
    let weight = row.weight(0);
    if weight == 0.0 {
        return;
    }
    row.rows.prefetch(row.targets, 0);
    outputs.resize(scorer.n_outputs(), 0.0);
    scorer.forward(row.matrix, row.rows, outputs);
    if row.offsets.is_some() {
        row.add_offsets_except(outputs, loss.n_params());
    }
    loss.evaluate(outputs, row.targets_of(0), &mut values[..loss.n_values()]);
    let (gradient, totals) = sums.split();
    totals
        .iter_mut()
        .zip(values.into_iter().chain([1.0]))
        .for_each(|(total, value)| *total += weight * value);
    if !gradient.is_empty() {
        weigh(outputs, scorer.n_outputs(), &[weight]);
        scorer.backward(row.matrix, row.rows, outputs, gradient);
    }
}

/// A row without weight is absent, even where its loss is infinite.
fn weigh(values: &mut [f64], per_row: usize, weights: &[f64]) {
    for (row, &weight) in values.chunks_mut(per_row).zip(weights) {
        row.iter_mut().for_each(|value| *value = if weight > 0.0 { weight * *value } else { 0.0 });
    }
}
