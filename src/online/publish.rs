//! Writing what has been learned to the model, in the data's own units.

use super::common::Common;
use super::store::Store;
use super::work::OnlineWork;
use crate::kernel::Real;
use crate::model::Changes;

/// Which of the model's weights are out of date. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    Nothing,
    /// The intercepts, and the weights of the last row.
    Row,
    /// The weights of the sample's rows too.
    Sample,
    /// The weights of every slot.
    Slots,
}

/// The weights that a learner gives to its model.
pub struct Weights<'a, S: ?Sized> {
    pub common: &'a Common,
    pub store: &'a S,
}

impl<S: Store + ?Sized> Weights<'_, S> {
    /// Writes what has `changed`, and adds that to any `changes` that are being counted.
    pub fn publish<T: Real>(
        &self,
        changed: Changed,
        work: &OnlineWork,
        params: &mut [T],
        changes: &mut Option<Changes>,
    ) {
        let of_row = work.row.centred.row().indices.unwrap_or_default().iter();
        match changed {
            Changed::Nothing => {}
            Changed::Row => self.publish_slots(of_row.copied(), params, changes),
            Changed::Sample => {
                self.publish_slots(of_row.chain(&work.design.slots).copied(), params, changes)
            }
            Changed::Slots => self.publish_slots(0..self.common.columns.len(), params, changes),
        }
    }

    pub fn publish_everything<T: Real>(&self, params: &mut [T]) {
        // Without a warm start, weights that have no slot are zero. With one, they have not changed.
        if self.common.warm.is_none() {
            params.fill(T::zero());
        }
        self.publish_slots(0..self.common.columns.len(), params, &mut None);
    }

    fn publish_slots<T: Real>(
        &self,
        slots: impl Iterator<Item = usize> + Clone,
        params: &mut [T],
        changes: &mut Option<Changes>,
    ) {
        let mut write = |params: &mut [T], at: usize, value: f64| match changes {
            Some(changes) => changes.write(params, at, T::narrow(value)),
            None => params[at] = T::narrow(value),
        };
        let Common { layout, columns, .. } = self.common;
        let share = self.common.warm.as_ref().map_or(1.0, |warm| warm.share);
        let start = |at: usize| self.common.warm.as_ref().map_or(0.0, |warm| warm.params[at]);
        for output in 0..layout.outputs {
            let place_of = |slot: usize| output * layout.width + columns.by_slot[slot].feature;
            for slot in slots.clone().filter(|&slot| slot > 0) {
                let at = place_of(slot);
                write(params, at, start(at) + share * self.store.weight(output, slot));
            }
            if let Some(intercept) = layout.intercept_of(output) {
                // This uses the weights as they were rounded, so that a large origin still cancels.
                let shift_by = |&slot: &usize| {
                    let at = place_of(slot);
                    columns.by_slot[slot].origin * (params[at].widen() - start(at))
                };
                let shift: f64 = columns.shifted.iter().map(shift_by).sum();
                let change =
                    share * (self.common.base[output] + self.store.weight(output, 0)) - shift;
                write(params, intercept, start(intercept) + change);
            }
        }
    }
}
