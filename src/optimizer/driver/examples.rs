//! Rows on their way to a learner.

use nalgebra::{DVectorView, DVectorViewMut};

use super::super::guard::Seen;
use crate::basis::Expander;
use crate::data::{Batch, Row};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{LinearForm, LinearView, Model, linear_form, params_mut_of};
use crate::numeric::scratch;
use crate::objective::Objective;
use crate::portable::*;

/// One row, as a [`Learner`](crate::Learner) gets it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Example<'a, T = f64> {
    /// Its features, and the [offset](Row::offset) to add to the model's outputs.
    pub x: Row<'a, T>,
    /// Its target, which the loss accepts. If it has several, this is the first.
    pub target: f64,
    /// All its targets, for a [loss that takes several](crate::VectorLoss::n_targets).
    pub targets: &'a [f64],
    /// Its sample weight, divided by the mean weight of the rows so far. It is positive, and is 1
    /// if the data has no weights.
    pub weight: f64,
    /// Its sample weight as it was given, and the rows before it.
    pub(crate) sample_weight: f64,
    pub(crate) seen: Seen,
    /// An upper bound on the absolute values of its features.
    pub(crate) largest: f64,
}

impl<'a, T: Real> Example<'a, T> {
    /// A row with its target and its sample weight, which follows the rows that have been `seen`.
    #[inline(always)]
    pub(crate) fn after(
        seen: Seen,
        (x, targets, sample_weight): (Row<'a, T>, &'a [f64], f64),
        largest: f64,
    ) -> Self {
        let mean_weight =
            Seen { rows: seen.rows + 1, weight: seen.weight + sample_weight }.mean_weight();
        let weight = if sample_weight == mean_weight { 1.0 } else { sample_weight / mean_weight };
        Self { x, target: targets[0], targets, weight, sample_weight, seen, largest }
    }

    /// Hands `learn` this example as a list of one, and returns the loss without its weight.
    #[inline(always)]
    pub(crate) fn learn_alone(self, learn: impl FnOnce(Examples<T>) -> Result<f64>) -> Result<f64> {
        let Self { x, targets, weight, sample_weight, seen, largest, .. } = self;
        let mut bounds = [0; 2];
        let batch =
            Batch { weights: Some(&[sample_weight]), ..Batch::single(&x, targets, &mut bounds) };
        Ok(learn(Examples { batch, first_row: 0, seen, largest })? / weight)
    }

    /// Adds `factor · weight · ∇ℓ` at the model's parameters to `gradient`, and returns
    /// `weight · ℓ`. Penalties are left out.
    pub fn add_gradient(
        &self,
        model: &impl Model<Scalar = T>,
        loss: &dyn Objective,
        factor: f64,
        gradient: DVectorViewMut<f64>,
    ) -> f64 {
        scratch::with(|outputs: &mut Vec<f64>| {
            outputs.resize(model.n_outputs(), 0.0);
            let x = self.x.with_offset(0.0);
            model.forward(x, outputs.as_mut_slice().into());
            let predictions = model.n_outputs() - loss.n_loss_params();
            self.x.add_offset(&mut outputs[..predictions]);
            let value = loss.derivatives_for(outputs.as_mut_slice().into(), self.targets);
            outputs.iter_mut().for_each(|derivative| *derivative *= factor * self.weight);
            model.backward(x, DVectorView::from(&outputs[..]), gradient);
            self.weight * value
        })
    }
}

/// An iterator over checked [`Example`]s, shuffled if the optimizer shuffles.
#[derive(Clone, Debug)]
pub struct Examples<'a, T = f64> {
    pub(crate) batch: Batch<'a, T>,
    /// The number of the chunk's first row, for errors.
    pub(crate) first_row: usize,
    /// Weights are relative to the mean so far, so that chunking changes nothing.
    pub(crate) seen: Seen,
    /// An upper bound on the absolute values of the features.
    pub(crate) largest: f64,
}

impl<'a, T: Real> Examples<'a, T> {
    /// Takes up to `count` rows off the front.
    #[inline]
    pub(crate) fn take_batch(&mut self, count: usize) -> Batch<'a, T> {
        let count = count.min(self.batch.len());
        let front = self.batch.slice(0..count);
        self.batch = self.batch.slice(count..self.batch.len());
        self.seen.rows += count as u64;
        match front.weights {
            None => self.seen.weight += count as f64,
            Some(_) => (0..count).for_each(|i| self.seen.weight += front.weight(i)),
        }
        front
    }

    /// Passes the rows through the basis of a `model` that is linear, calls `learn` on the result, and
    /// returns its sum of losses.
    #[inline(always)]
    pub(crate) fn through_basis<M: Model<Scalar = T>>(
        &mut self,
        model: &mut M,
        mut learn: impl FnMut(&mut LinearView<T>, &mut Examples<T>) -> Result<f64>,
    ) -> Result<f64> {
        match linear_form(model) {
            Some(LinearForm { layout, is_plain: true, .. }) => {
                learn(&mut LinearView::new(layout, params_mut_of(model)), self)
            }
            _ => self.expand_by_blocks(model, learn),
        }
    }

    #[inline(never)]
    fn expand_by_blocks<M: Model<Scalar = T>>(
        &mut self,
        model: &mut M,
        mut learn: impl FnMut(&mut LinearView<T>, &mut Examples<T>) -> Result<f64>,
    ) -> Result<f64> {
        scratch::with(|expander: &mut Expander<T>| {
            let mut total = 0.0;
            while let Some(form) = linear_form(model).filter(|_| self.len() > 0) {
                let layout = form.layout;
                let seen = self.seen;
                let first_row = self.first_row;
                let block = self.take_batch(Expander::<T>::block_rows(form.basis));
                if let Some(rows) = expander.batch(form.basis, block, first_row)? {
                    let largest = rows.features.largest;
                    let examples = &mut Examples { batch: rows.batch(), first_row, seen, largest };
                    total += learn(&mut LinearView::new(layout, params_mut_of(model)), examples)?;
                }
            }
            Ok(total)
        })
    }
}

impl<'a, T: Real> Iterator for Examples<'a, T> {
    type Item = Example<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.batch.len() == 0 {
            return None;
        }
        self.batch.prefetch(0, self.batch.weights.unwrap_or_default());
        let seen = self.seen;
        let row = self.take_batch(1);
        Some(Example::after(
            seen,
            (row.row_with_offset(0), row.targets_of(0), row.weight(0)),
            self.largest,
        ))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.batch.len(), Some(self.batch.len()))
    }
}

impl<T: Real> ExactSizeIterator for Examples<'_, T> {}
