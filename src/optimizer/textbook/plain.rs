//! Plain SGD: `w ← w − η·(∇ℓ + λw)` after each row, with no L1 penalty, bounds, average or clipping.

use super::loops::StepRun;
use crate::data::{Batch, Row};
use crate::kernel::{self, Matrix, Real, StepTable, Steps};
use crate::loss::Loss;
use crate::model::{LinearView, Model, params_mut_of};
use crate::objective::Criterion;

/// With fewer parameters, the update tests each for a gradient, which keeps its loop scalar. A vector
/// load of numbers that `backward` has only just stored one by one would stall the processor.
const LEAST_VECTORIZED: usize = 16;

/// One row, and the settings of its step.
#[derive(Clone, Copy)]
pub struct PlainStep<'a, T> {
    pub x: Row<'a, T>,
    pub targets: &'a [f64],
    /// The row's sample weight, over the mean.
    pub weight: f64,
    pub rate: f64,
    pub l2: f64,
}

impl<T: Real> PlainStep<'_, T> {
    /// Makes the step on any model, and returns the row's loss from before it. `gradient` is all zeros
    /// before and after.
    #[inline(always)]
    pub fn on_any_model<M: Model<Scalar = T>>(
        self,
        model: &mut M,
        loss: Criterion,
        outputs: &mut [f64],
        gradient: &mut [f64],
    ) -> f64 {
        let Self { x, targets, weight, rate, l2 } = self;
        model.forward(x.with_offset(0.0), (&mut *outputs).into());
        if x.offset != 0.0 {
            add_offset(loss, outputs, x.offset);
        }
        let value = loss.evaluate(outputs, targets);
        let has_slope = outputs.iter().any(|&derivative| derivative != 0.0);
        // A single output's gradient need not wait for the loss, whose slope multiplies it afterwards.
        let slope = if let [only] = outputs { core::mem::replace(only, 1.0) } else { 1.0 };
        if has_slope {
            model.backward(x.with_offset(0.0), (&*outputs).into(), (&mut *gradient).into());
        }
        let n_penalized = model.n_penalized();
        let params = params_mut_of(model);
        if l2 > 0.0 {
            params[..n_penalized]
                .iter_mut()
                .for_each(|w| *w = T::narrow((1.0 - rate * l2) * w.widen()));
        }
        let (step, is_long) = (rate * weight * slope, params.len() >= LEAST_VECTORIZED);
        for (w, g) in params.iter_mut().zip(gradient) {
            if is_long || *g != 0.0 {
                *w = T::narrow(w.widen() - step * core::mem::take(g));
            }
        }
        value
    }

    /// The same for a linear model and a dense row, whose gradient is the loss's slope times the row.
    /// `params` has a weight for each feature, and then any intercept.
    #[inline(always)]
    pub fn on_linear_model(self, params: &mut [T], loss: &dyn Loss) -> f64 {
        let Self { x, targets, weight, rate, l2 } = self;
        let (weights, intercept) = params.split_at_mut(x.values.len());
        x.prefetch_next();
        let bias = intercept.first().map_or(0.0, |b| b.widen());
        let prediction = kernel::dot(x.values, weights) + (bias + x.offset);
        let (value, slope) = loss.value_and_derivative(prediction, targets[0]);
        let (shrinkage, step) = (1.0 - rate * l2, rate * weight * slope);
        kernel::vectorized_if_long(
            weights.len(),
            #[inline(always)]
            move || {
                for (w, x) in weights.iter_mut().zip(x.values) {
                    *w = T::narrow(shrinkage * w.widen() - step * x.widen());
                }
            },
        );
        if let Some(b) = intercept.first_mut() {
            *b = T::narrow(bias - step);
        }
        value
    }
}

/// Few data sets have offsets, and the other rows should not wait for an addition.
#[cold]
fn add_offset(loss: Criterion, outputs: &mut [f64], offset: f64) {
    loss.add_offset(outputs, offset);
}

/// This is a trait because the compiler puts a trait's method beside the code of its `Self`. Only there
/// does it inline a model's `forward` and `backward`.
pub trait PlainDescent: Model + Sized {
    /// Makes each row's step. Returns the weighted sum of the losses before the steps.
    #[inline(never)]
    fn descend(
        &mut self,
        run: &StepRun<Self::Scalar>,
        loss: Criterion,
        outputs: &mut [f64],
        gradient: &mut [f64],
    ) -> f64 {
        match loss {
            // This loop is compiled for one output, which can stay in a register.
            Criterion::Scalar(_) => run.each_step(self, loss, &mut [0.0], gradient),
            _ => run.each_step(self, loss, outputs, gradient),
        }
    }
}

impl<M: Model> PlainDescent for M {}

impl<T: Real> StepRun<'_, T> {
    #[inline(always)]
    fn each_step<M: Model<Scalar = T>>(
        &self,
        model: &mut M,
        loss: Criterion,
        outputs: &mut [f64],
        gradient: &mut [f64],
    ) -> f64 {
        let Self { rows, penalty, .. } = *self;
        let gradient = &mut gradient[..model.params().len()];
        let mut total = 0.0;
        for (at, &rate) in self.rates.iter().enumerate() {
            if rows.rows.as_range().is_none() {
                rows.prefetch(at, &[(); 0]);
            }
            let (x, targets, weight) =
                (rows.row_with_offset(at), rows.targets_of(at), self.weight(at));
            let step = PlainStep { x, targets, weight, rate, l2: penalty.l2 };
            total += weight * step.on_any_model(model, loss, outputs, gradient);
        }
        total
    }

    /// Like [`PlainDescent::descend`], for a linear model and dense rows. The kernel in `kernel/descend.rs` makes these
    /// steps four at a time.
    pub fn descend_linear(
        &self,
        model: &mut LinearView<T>,
        loss: &dyn Loss,
        table: &mut StepTable,
    ) -> f64 {
        let Batch { matrix: Matrix::Dense { values, width }, rows, targets, offsets, .. } =
            self.rows
        else {
            unreachable!("the rows are dense")
        };
        table.columns().into_iter().for_each(|column| column.resize(rows.len(), 0.0));
        self.rows.gather_into(targets, &mut table.targets);
        match offsets {
            Some(offsets) => self.rows.gather_into(offsets, &mut table.offsets),
            None => table.offsets.fill(0.0),
        }
        for ((gain, decay), rate) in table.gains.iter_mut().zip(&mut table.decays).zip(self.rates) {
            (*gain, *decay) = (-rate, rate * self.penalty.l2);
        }
        table.gains.iter_mut().zip(self.weights).for_each(|(gain, weight)| *gain *= weight);

        let (weights, intercept) = model.params.split_at_mut(width);
        let steps = Steps { values, rows, table, weights, intercept: intercept.first_mut() };
        T::either::<Steps<()>, _>(steps, |s| loss.descend_f32(s), |s| loss.descend_f64(s));

        let StepTable { records, targets, gains: spare, .. } = table;
        let losses = if loss.prefers_blocks() {
            loss.evaluate_block(records, targets, spare);
            spare
        } else {
            records
        };
        match self.weights {
            [] => kernel::sum(losses, |loss| loss),
            weights => kernel::dot(losses, weights),
        }
    }
}
