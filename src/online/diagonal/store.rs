//! The diagonal store of every output.

use super::cells::{Cell, Diagonal};
use crate::data::Row;
use crate::kernel;
use crate::model::Layout;
use crate::online::common::{Common, Units, reserved_slots};
use crate::online::store::{CurvatureSpare, SampleCurvature, Store};
use crate::portable::*;

/// The average row came half-way through the stream, when `xᵀPx` was this many times what it is now.
const EARLIER_VARIANCE: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct DiagonalStore {
    pub outputs: Vec<Diagonal>,
}

impl DiagonalStore {
    pub fn new(layout: Layout) -> Self {
        let intercept = Diagonal { cells: vec![Cell::default()], duals: Vec::new() };
        Self { outputs: vec![intercept; layout.outputs] }
    }

    /// Brings some slots up to date. `old_penalty` is the user's L2 penalty in the prior that they had.
    #[inline]
    pub fn catch_up(
        &mut self,
        common: &Common,
        slots: impl Iterator<Item = usize> + Clone,
        old_penalty: f64,
    ) {
        for (output, own) in self.outputs.iter_mut().enumerate() {
            let prior = common.prior(output);
            slots
                .clone()
                .for_each(|slot| own.catch_up(slot, common.totals.time, old_penalty, prior));
        }
    }
}

impl Store for DiagonalStore {
    #[inline]
    fn predict(&self, output: usize, x: Row) -> f64 {
        self.outputs[output].predict(x)
    }

    fn variance(&self, output: usize, x: Row, spare: &mut Vec<f64>) -> f64 {
        self.outputs[output].variances(x, spare)
    }

    #[inline]
    fn weight(&self, output: usize, slot: usize) -> f64 {
        self.outputs[output].cells[slot].weight
    }

    fn weight_mut(&mut self, output: usize, slot: usize) -> &mut f64 {
        &mut self.outputs[output].cells[slot].weight
    }

    #[inline]
    fn determined(&self, common: &Common, output: usize, slot: usize) -> Option<f64> {
        let Units { noise, mean_variance, .. } = common.units;
        let typical_others = EARLIER_VARIANCE * mean_variance * noise.slope / noise.error;
        let cell = self.outputs[output].cells[slot];
        (cell.variance() > 0.0).then(|| cell.determined(typical_others))
    }

    fn shift_origin(&mut self, slot: usize, shift: f64) {
        for Diagonal { cells, .. } in &mut self.outputs {
            cells[0].weight += shift * cells[slot].weight;
        }
    }

    #[inline]
    fn add_cells(&mut self, common: &Common) {
        for own in &mut self.outputs {
            own.cells.resize(common.columns.len(), Cell::default());
            if common.ridge.lasso > 0.0 || !own.duals.is_empty() {
                own.duals.resize(common.columns.len(), 0.0);
            }
        }
    }

    fn reserve(&mut self, layout: Layout) {
        for Diagonal { cells, duals } in &mut self.outputs {
            kernel::reserve(cells, reserved_slots(layout));
            if !duals.is_empty() {
                kernel::reserve(duals, reserved_slots(layout));
            }
        }
    }

    /// Rows are added at once, and a cell fades when it is next used.
    fn end_round(&mut self, _: f64) {}

    fn solve(&mut self, common: &Common, slots: Option<&[usize]>, old_penalty: f64) {
        self.add_cells(common);
        match slots {
            Some(slots) => self.catch_up(common, slots.iter().copied(), old_penalty),
            None => self.catch_up(common, 0..common.columns.len(), old_penalty),
        }
    }

    fn scale(&mut self, _: &Common, factor: f64) {
        self.outputs.iter_mut().for_each(|own| own.scale(factor));
    }

    fn precondition(
        &mut self,
        output: usize,
        slots: &[usize],
        least: &[f64],
        gradient: &mut [f64],
    ) {
        for ((entry, &slot), least) in gradient.iter_mut().zip(slots).zip(least) {
            let cell = self.outputs[output].cells[slot];
            *entry *= Cell { curvature: cell.curvature.max(*least), ..cell }.variance();
        }
    }

    fn take_curvature(
        &mut self,
        common: &Common,
        sample: SampleCurvature,
        spare: &mut CurvatureSpare,
    ) {
        let CurvatureSpare { centred, gains } = spare;
        let SampleCurvature { design, share, .. } = sample;
        gains.resize(common.columns.len(), 0.0);
        for (output, own) in self.outputs.iter_mut().enumerate() {
            for (at, weight, curvature) in sample.rows(common, output) {
                common.columns.centre(common.sample.row(at), centred);
                let chance = common.sample.chance(&common.sample.rows[at]);
                own.add_gains(centred.row(), weight * chance * curvature, 1.0 / chance, gains);
            }
            for &slot in &design.slots {
                let cell = &mut own.cells[slot];
                cell.curvature =
                    (1.0 - share) * cell.curvature + share * core::mem::take(&mut gains[slot]);
                cell.time = common.totals.time;
                cell.ridge = common.prior(output).ridge(slot);
            }
        }
    }

    /// A cell has its minimum at its weight by definition, and keeps no gradient.
    fn take_gradient(&mut self, _: &[f64]) {}

    fn adopt_weights(&mut self, _: &Common) {}

    fn forget(&mut self) {
        for Diagonal { cells, duals } in &mut self.outputs {
            cells.iter_mut().for_each(|cell| cell.curvature = 0.0);
            duals.fill(0.0);
        }
    }
}
