//! The sample as a design matrix, for the length of one check.
//!
//! Its columns are the slots that the sample uses, so that a check on a wide model costs no more
//! than the sample's size. A column's position here is its *place*. Place 0 is the intercept. A
//! vector of weights holds each output's places in turn.

use super::kept::{MAX_ROWS, Sample};
use crate::kernel::{self, Matrix, Rows};
use crate::model::Layout;
use crate::online::row::columns::{KnownColumns, is_narrow};
use crate::portable::*;

#[derive(Clone, Debug, Default)]
pub struct Design {
    /// Each place's slot.
    pub slots: Vec<usize>,
    /// The place of each of the sample's values.
    pub places: Vec<usize>,
    /// Each place's origin.
    pub origins: Vec<f64>,
    /// The weight that each row stands for. It is zero for a row that is left out.
    pub weights: Vec<f64>,
    pub targets: Vec<f64>,
    /// Each slot's place while the design is being built, and otherwise all zero.
    place_of_slot: Vec<u32>,
}

impl Design {
    pub fn reserve(&mut self, n_slots: usize, n_places: usize, n_values: usize) {
        kernel::reserve(&mut self.slots, n_places);
        kernel::reserve(&mut self.places, n_values);
        kernel::reserve(&mut self.origins, n_places);
        kernel::reserve(&mut self.weights, MAX_ROWS);
        kernel::reserve(&mut self.targets, MAX_ROWS);
        kernel::reserve(&mut self.place_of_slot, n_slots);
    }

    /// Gives a place to each slot in `required`, and then to the others in the sample.
    pub fn build(
        &mut self,
        sample: &Sample,
        columns: &KnownColumns,
        required: impl Iterator<Item = usize>,
    ) {
        let Self { slots, places, place_of_slot, weights, targets, .. } = self;
        place_of_slot.resize(columns.len(), 0);
        slots.clear();
        slots.push(0);
        let mut place_of = |slot: usize| {
            if place_of_slot[slot] == 0 {
                place_of_slot[slot] = slots.len() as u32;
                slots.push(slot);
            }
            place_of_slot[slot] as usize
        };
        required.for_each(|slot| _ = place_of(slot));
        places.clear();
        places.extend(sample.features.iter().map(|&feature| place_of(columns.slot_of(feature))));
        slots.iter().for_each(|&slot| place_of_slot[slot] = 0);
        weights.clear();
        weights.extend(sample.rows.iter().map(|row| sample.represented_weight(row)));
        targets.clear();
        targets.extend(sample.rows.iter().map(|row| row.target));
    }

    pub fn n_places(&self) -> usize {
        self.slots.len()
    }

    pub fn total_weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// Estimates a sum over all rows from its terms on the kept ones.
    pub fn sum(&self, by_row: &[f64]) -> f64 {
        self.weighted_rows().map(|(row, weight)| weight * by_row[row]).sum()
    }

    /// The rows that count, each with its weight.
    pub fn weighted_rows(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.weights.iter().copied().enumerate().filter(|&(_, weight)| weight > 0.0)
    }

    /// The sample's rows, and the place of their first column. Rows that store every value of a
    /// narrow model make a dense matrix, whose kernels are faster.
    fn matrix<'a>(&'a self, sample: &'a Sample, layout: Layout) -> (Matrix<'a, f64>, usize) {
        let Sample { row_starts, values, .. } = sample;
        if is_narrow(layout) && values.len() == sample.len() * layout.width {
            return (Matrix::Dense { values, width: layout.width }, 1);
        }
        (Matrix::Sparse { row_starts, indices: &self.places, values }, 0)
    }

    /// `Xw`: what `weights` add to each output of each row.
    pub fn scores(&self, sample: &Sample, layout: Layout, weights: &[f64], out: &mut Vec<f64>) {
        out.resize(sample.len() * layout.outputs, 0.0);
        let (matrix, first) = self.matrix(sample, layout);
        let rows = Rows::first(sample.len());
        for (output, weights) in weights.chunks(self.n_places()).enumerate() {
            let constant = weights[0] - kernel::dot(weights, &self.origins);
            kernel::dot_rows(
                matrix,
                rows,
                &weights[first..],
                constant,
                &mut out[output..],
                layout.outputs,
            );
        }
    }

    /// `Xᵀg`: the gradient, from the weighted `slopes` of each output of each row.
    pub fn gradient(&self, sample: &Sample, layout: Layout, slopes: &[f64], out: &mut Vec<f64>) {
        out.clear();
        out.resize(self.n_places() * layout.outputs, 0.0);
        let (matrix, first) = self.matrix(sample, layout);
        let rows = Rows::first(sample.len());
        for (output, gradient) in out.chunks_mut(self.n_places()).enumerate() {
            kernel::add_rows(
                matrix,
                rows,
                &slopes[output..],
                layout.outputs,
                &mut gradient[first..],
            );
            let total: f64 = slopes[output..].iter().step_by(layout.outputs).sum();
            kernel::add_scaled(gradient, -total, &self.origins);
            gradient[0] = if layout.intercept { total } else { 0.0 };
        }
    }

    /// The diagonal of `XᵀCX`, from the `curvatures` of each output of each row.
    pub fn diagonal(
        &self,
        sample: &Sample,
        layout: Layout,
        curvatures: &[f64],
        out: &mut Vec<f64>,
        present: &mut Vec<f64>,
    ) {
        out.clear();
        out.resize(self.n_places() * layout.outputs, 0.0);
        for (output, diagonal) in out.chunks_mut(self.n_places()).enumerate() {
            present.clear();
            present.resize(self.n_places(), 0.0);
            let mut total = 0.0;
            for (row, weight) in self.weighted_rows() {
                let curvature = weight * curvatures[row * layout.outputs + output];
                total += curvature;
                for at in sample.row_starts[row]..sample.row_starts[row + 1] {
                    let place = self.places[at];
                    diagonal[place] +=
                        curvature * (sample.values[at] - self.origins[place]).powi(2);
                    present[place] += curvature;
                }
            }
            // A row that lacks a column has minus its origin there.
            for ((entry, origin), present) in diagonal.iter_mut().zip(&self.origins).zip(&*present)
            {
                *entry += (total - present) * origin * origin;
            }
            diagonal[0] = total;
        }
    }
}
