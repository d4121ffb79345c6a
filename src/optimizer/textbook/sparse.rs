//! SGD on a linear model and sparse rows.
//!
//! The true weights are the stored ones times the backlog's scale, so the L2 penalty changes one
//! number. The L1 penalty is charged when a weight is next read. The average is recovered from the
//! weights' changes.

use super::backlog::Backlog;
use super::loops::{SparseModel, StepRun};
use super::rule::{Rule, UpdateRule};
use super::update::charged;
use crate::data::Batch;
use crate::kernel::{self, Matrix, Real};
use crate::loss::Loss;

/// A row's entries are fetched this many rows ahead, and its cells one row ahead.
const ENTRIES_AHEAD: usize = 3;
/// Its place and its target are fetched this many rows ahead.
const STARTS_AHEAD: usize = 8;
/// Losses are found this many at a time, which fills a few vectors.
const LOSS_BLOCK: usize = 32;

/// One row's update.
#[derive(Clone, Copy)]
struct Pull {
    rate: f64,
    step: u64,
    /// The loss's derivative, times the row's weight.
    slope: f64,
    /// What the plain rule adds to a stored weight, for each unit of its feature.
    change: f64,
    /// The backlog's, from before this update.
    scale_sum: f64,
}

/// The cells are the model's own weights.
pub fn descend_plainly<T: Real>(
    run: &StepRun<T>,
    loss: &dyn Loss,
    model: &mut SparseModel<T, T>,
) -> f64 {
    let write = |pull: Pull| move |w: &mut T, x: f64| *w = T::narrow(w.widen() + pull.change * x);
    descend(run, &Rule::Plain, loss, model, |w, _| w.widen(), write)
}

/// Each cell is a weight, and what it would be without the L1 penalty.
pub fn descend_with_l1<T: Real>(
    run: &StepRun<T>,
    loss: &dyn Loss,
    model: &mut SparseModel<T, [f64; 2]>,
) -> f64 {
    let read = |[w, free]: &mut [f64; 2], threshold| {
        *w = charged(*w, *free, threshold);
        *w
    };
    let write =
        |pull: Pull| move |cell: &mut [f64; 2], x: f64| *cell = cell.map(|w| w + pull.change * x);
    kernel::vectorized(
        #[inline(always)]
        || descend(run, &Rule::Plain, loss, model, read, write),
    )
}

/// Each cell is a weight, and the weighted sum of its changes.
pub fn descend_with_average<T: Real>(
    run: &StepRun<T>,
    loss: &dyn Loss,
    model: &mut SparseModel<T, [f64; 2]>,
) -> f64 {
    let write = |pull: Pull| {
        move |[w, changes]: &mut [f64; 2], x: f64| {
            *w += pull.change * x;
            *changes += pull.scale_sum * (pull.change * x);
        }
    };
    descend(run, &Rule::Plain, loss, model, |[w, _], _| *w, write)
}

/// Each cell is a weight, and the rule's slot. There is no penalty.
#[inline(always)]
pub fn descend_with_slots<T: Real>(
    run: &StepRun<T>,
    rule: &impl UpdateRule,
    loss: &dyn Loss,
    model: &mut SparseModel<T, [f64; 2]>,
) -> f64 {
    descend(
        run,
        rule,
        loss,
        model,
        |[w, _], _| *w,
        #[inline(always)]
        |pull| {
            let update = rule.update(pull.rate, pull.step);
            #[inline(always)]
            move |[w, slot]: &mut [f64; 2], x: f64| {
                _ = update(w, pull.slope * x, core::slice::from_mut(slot))
            }
        },
    )
}

/// Returns the weighted sum of the losses before each step. `read` gives a cell's stored weight, and is
/// told the backlog's threshold. `writer` makes the function that updates a cell, given its feature.
#[inline(always)]
fn descend<T: Real, C, W: Fn(&mut C, f64)>(
    run: &StepRun<T>,
    rule: &impl UpdateRule,
    loss: &dyn Loss,
    SparseModel { cells, intercept, backlog, state }: &mut SparseModel<T, C>,
    read: impl Fn(&mut C, f64) -> f64,
    writer: impl Fn(Pull) -> W,
) -> f64 {
    let Batch { matrix: Matrix::Sparse { row_starts, indices, values }, rows, targets, .. } =
        run.rows
    else {
        unreachable!("the rows are sparse")
    };
    let cells = &mut **cells;
    let width = cells.len();
    let mut losses = LossSum::new(loss, run.rates.len());
    for (i, &rate) in run.rates.iter().enumerate() {
        // Prefetches are spread between the arithmetic, because a burst of them would stall the processor.
        let start = |ahead| row_starts.get(rows.peek(i + ahead)).copied().unwrap_or(0);
        let (next, later) = (start(1), start(ENTRIES_AHEAD));
        kernel::prefetch(row_starts, rows.peek(i + STARTS_AHEAD));
        kernel::prefetch(targets, rows.peek(i + STARTS_AHEAD));
        let span = row_starts[rows.get(i)]..row_starts[rows.get(i) + 1];
        let entries = indices[span.clone()].iter().zip(&values[span]).enumerate();

        let Backlog { scale, threshold, scale_sum, .. } = **backlog;
        let mut dot = 0.0;
        for (k, (&j, x)) in entries.clone() {
            kernel::prefetch(indices, later + k);
            kernel::prefetch(cells, indices.get(next + k).copied().unwrap_or(0));
            dot += x.widen() * read(&mut cells[j], threshold);
        }
        let output = scale * dot + intercept.first().map_or(0.0, |b| b.widen());
        let slope = losses.add(run.rows.prediction(i, output), targets[rows.get(i)], run.weight(i));

        let step = run.first_step + i as u64;
        let is_averaged = step >= run.average_from;
        **backlog = backlog.after(rate, run.penalty, is_averaged).expect("the run was cut to fit");
        let write =
            writer(Pull { rate, step, slope, change: -rate / backlog.scale * slope, scale_sum });
        for (k, (&j, x)) in entries {
            kernel::prefetch(values, later + k);
            write(&mut cells[j], x.widen());
        }
        if let Some(intercept) = intercept.first_mut() {
            let mut b = intercept.widen();
            rule.update(rate, step)(&mut b, slope, &mut state.slots[width * rule.n_slots()..]);
            *intercept = T::narrow(b);
            if is_averaged {
                state.iterate_sum[width] += intercept.widen();
            }
        }
    }
    losses.flush();
    losses.total
}

/// The weighted sum of the rows' losses. If the loss prefers that, they are found a block at a time.
struct LossSum<'a> {
    loss: &'a dyn Loss,
    in_blocks: bool,
    total: f64,
    /// The predictions, the targets and the weights of the first `count` rows that are waiting.
    waiting: [[f64; LOSS_BLOCK]; 3],
    count: usize,
}

impl<'a> LossSum<'a> {
    #[inline(always)]
    fn new(loss: &'a dyn Loss, rows: usize) -> Self {
        let in_blocks = rows >= LOSS_BLOCK && loss.prefers_blocks();
        Self { loss, in_blocks, total: 0.0, waiting: [[0.0; LOSS_BLOCK]; 3], count: 0 }
    }

    /// Returns the row's weighted derivative.
    #[inline(always)]
    fn add(&mut self, prediction: f64, target: f64, weight: f64) -> f64 {
        if !self.in_blocks {
            let (value, slope) = self.loss.value_and_derivative(prediction, target);
            self.total += weight * value;
            return weight * slope;
        }
        if self.count == LOSS_BLOCK {
            self.flush();
        }
        self.waiting
            .iter_mut()
            .zip([prediction, target, weight])
            .for_each(|(list, own)| list[self.count] = own);
        self.count += 1;
        weight * self.loss.derivative(prediction, target)
    }

    #[inline]
    fn flush(&mut self) {
        let count = core::mem::take(&mut self.count);
        if count > 0 {
            let ([predictions, targets, weights], mut values) =
                (&mut self.waiting, [0.0; LOSS_BLOCK]);
            self.loss.evaluate_block(
                &mut predictions[..count],
                &targets[..count],
                &mut values[..count],
            );
            self.total += kernel::dot(&values[..count], &weights[..count]);
        }
    }
}
