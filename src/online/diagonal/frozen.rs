//! A round of the diagonal store in which the weights stay as they are, as they must on a cluster.
//! The rows' steps are summed, and taken together.

use super::cells::shared_curvature;
use crate::data::Row;
use crate::online::row::parabola::RowStep;
use crate::portable::*;

/// The slope and the curvature that a round's rows add to each output of each slot.
#[derive(Clone, Debug, Default)]
pub struct FrozenSums {
    pub outputs: usize,
    /// The numbers of each slot in turn.
    pub values: Vec<f64>,
}

impl FrozenSums {
    pub fn per_slot(&self) -> usize {
        2 * self.outputs
    }

    /// A slot's slope and curvature for each output in turn.
    pub fn slot_mut(&mut self, slot: usize) -> &mut [f64] {
        let len = self.per_slot();
        self.values.resize(self.values.len().max((slot + 1) * len), 0.0);
        &mut self.values[slot * len..][..len]
    }

    /// Takes the place of [`Diagonal::step`](super::cells::Diagonal::step).
    pub fn add_row(&mut self, output: usize, x: Row, own: &[f64], variance: f64, step: RowStep) {
        for ((slot, value), &own_variance) in x.iter().zip(own) {
            let curvature = shared_curvature(step.curvature, value, own_variance, variance);
            let sums = &mut self.slot_mut(slot)[2 * output..];
            // The row's slope is that at the end of its step, and the sum needs the one at its start.
            sums[0] += step.slope * value * (1.0 + curvature * own_variance);
            sums[1] += curvature;
        }
    }
}
