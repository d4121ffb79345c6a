//! The full store of every output, with the rows that have yet to be added to it.

use super::block_work::BlockWork;
use super::sums::{ParabolaSum, RoundSum};
use super::system::{FactorSpare, Full};
use crate::data::Row;
use crate::kernel;
use crate::model::Layout;
use crate::online::common::Common;
use crate::online::row::parabola::BLOCK_ROWS;
use crate::online::row::prior::Prior;
use crate::online::store::{CurvatureSpare, SampleCurvature, Store};
use crate::portable::*;

#[derive(Clone, Debug)]
pub struct FullStore {
    pub outputs: Vec<Full>,
    /// Each output's sum of the present round.
    pub rounds: Vec<RoundSum>,
    pub waiting: Waiting,
    pub spare: FactorSpare,
    pub block: Box<BlockWork>,
}

/// Dense rows from single steps, which the full store has yet to learn.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub values: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    /// They are learned when there are this many.
    pub room: usize,
}

impl FullStore {
    pub fn new(layout: Layout) -> Self {
        let size = layout.width + 1;
        Self {
            outputs: vec![Full::new(vec![0.0; size], ParabolaSum::zeros(size)); layout.outputs],
            rounds: vec![RoundSum::zeros(size); layout.outputs],
            waiting: Waiting::default(),
            spare: FactorSpare::new(size),
            block: Box::new(BlockWork::new(layout)),
        }
    }

    /// Works out each `P` afresh.
    pub fn factor(&mut self, common: &Common) {
        self.for_each(common, Full::factor);
    }

    fn for_each(&mut self, common: &Common, work: impl Fn(&mut Full, Prior, &mut FactorSpare)) {
        for (output, system) in self.outputs.iter_mut().enumerate() {
            work(system, common.prior(output), &mut self.spare);
        }
    }
}

impl Store for FullStore {
    fn predict(&self, output: usize, x: Row) -> f64 {
        kernel::dot(x.values, &self.outputs[output].weights)
    }

    fn variance(&self, output: usize, x: Row, spare: &mut Vec<f64>) -> f64 {
        spare.resize(x.values.len(), 0.0);
        self.outputs[output].variance(x.values, spare)
    }

    #[inline]
    fn weight(&self, output: usize, slot: usize) -> f64 {
        self.outputs[output].weights[slot]
    }

    fn weight_mut(&mut self, output: usize, slot: usize) -> &mut f64 {
        &mut self.outputs[output].weights[slot]
    }

    fn determined(&self, common: &Common, output: usize, slot: usize) -> Option<f64> {
        let variance = self.outputs[output].slot_variance(slot);
        (variance > 0.0)
            .then(|| (1.0 - common.prior(output).ridge(slot) * variance).clamp(0.0, 1.0))
    }

    fn shift_origin(&mut self, slot: usize, shift: f64) {
        self.outputs.iter_mut().for_each(|system| system.shift_origin(slot, shift));
    }

    /// Every feature has had a slot from the start.
    fn add_cells(&mut self, _: &Common) {}

    fn reserve(&mut self, layout: Layout) {
        let Waiting { values, targets, weights, offsets, .. } = &mut self.waiting;
        kernel::reserve(values, BLOCK_ROWS * layout.width);
        [targets, weights, offsets]
            .into_iter()
            .for_each(|by_row| kernel::reserve(by_row, BLOCK_ROWS));
        for sum in &mut self.rounds {
            let capacity = sum.block_capacity();
            kernel::reserve(&mut sum.block, capacity);
        }
    }

    fn end_round(&mut self, fading: f64) {
        for (system, round) in self.outputs.iter_mut().zip(&mut self.rounds) {
            system.merge(fading, round, fading);
        }
    }

    fn solve(&mut self, common: &Common, _: Option<&[usize]>, _: f64) {
        self.for_each(common, Full::solve);
    }

    fn scale(&mut self, common: &Common, factor: f64) {
        self.outputs.iter_mut().for_each(|system| system.past.scale(factor));
        self.factor(common);
    }

    fn precondition(&mut self, output: usize, _: &[usize], _: &[f64], gradient: &mut [f64]) {
        self.outputs[output].precondition(gradient, &mut self.spare);
    }

    fn take_curvature(
        &mut self,
        common: &Common,
        sample: SampleCurvature,
        spare: &mut CurvatureSpare,
    ) {
        let centred = &mut spare.centred;
        for (output, (system, round)) in self.outputs.iter_mut().zip(&mut self.rounds).enumerate() {
            for (at, weight, curvature) in sample.rows(common, output) {
                common.columns.centre(common.sample.row(at), centred);
                round.add_curvature(centred.row().values, weight * curvature);
            }
            system.merge(1.0 - sample.share, round, sample.share);
        }
        self.factor(common);
    }

    fn take_gradient(&mut self, gradient: &[f64]) {
        let size = gradient.len() / self.outputs.len();
        for (system, gradient) in self.outputs.iter_mut().zip(gradient.chunks(size)) {
            system.past.gradient.copy_from_slice(gradient);
        }
    }

    fn adopt_weights(&mut self, common: &Common) {
        for (output, system) in self.outputs.iter_mut().enumerate() {
            system.adopt_weights(common.prior(output));
        }
    }

    fn forget(&mut self) {}
}
