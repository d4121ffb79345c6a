//! The learner that suits a model's width. It is chosen once, before the first row.

use super::audit::watch::Watch;
use super::common::{Common, Setting};
use super::diagonal::store::DiagonalStore;
use super::full::store::FullStore;
use super::posterior::{Posterior, RoundEnding};
use super::publish::{Changed, Weights};
use super::store::Store;
use super::work::OnlineWork;
use crate::data::Batch;
use crate::kernel::Real;
use crate::model::Changes;

#[derive(Clone, Debug)]
pub enum Chosen {
    Full(Posterior<FullStore>),
    Diagonal(Posterior<DiagonalStore>),
}

/// Evaluates an expression that reads the same for both learners.
macro_rules! either {
    ($chosen:expr, $posterior:ident => $value:expr) => {
        match $chosen {
            Chosen::Full($posterior) => $value,
            Chosen::Diagonal($posterior) => $value,
        }
    };
}

impl Chosen {
    pub fn new(common: Common) -> Self {
        let (layout, watch) = (common.layout, Watch::new());
        if common.is_narrow() {
            Self::Full(Posterior { common, store: FullStore::new(layout), watch })
        } else {
            let mut store = DiagonalStore::new(layout);
            store.add_cells(&common);
            Self::Diagonal(Posterior { common, store, watch })
        }
    }

    #[inline(always)]
    pub fn common(&self) -> &Common {
        either!(self, own => &own.common)
    }

    pub fn common_mut(&mut self) -> &mut Common {
        either!(self, own => &mut own.common)
    }

    pub fn store(&self) -> &dyn Store {
        either!(self, own => &own.store)
    }

    /// Learns from `rows` in turn. Returns the sum of the losses that the model had on them, each
    /// times its sample weight. Also says which of the model's weights the last row has outdated.
    #[inline]
    pub fn learn<T: Real>(
        &mut self,
        rows: Batch<T>,
        setting: Setting,
        work: &mut OnlineWork,
    ) -> (f64, Changed) {
        either!(self, own => own.learn(rows, setting, work))
    }

    pub fn learn_waiting(&mut self, setting: Setting, work: &mut OnlineWork) {
        if let Self::Full(own) = self {
            own.learn_waiting(setting, work);
        }
    }

    pub fn rows_left_in_round(&self, setting: Setting) -> u64 {
        either!(self, own => own.rows_left_in_round(own.round_length(setting)))
    }

    /// Learns all that is pending, ends the round with a last audit, and goes back to one pass's weight.
    pub fn conclude(&mut self, setting: Setting, work: &mut OnlineWork) {
        self.learn_waiting(setting, work);
        either!(self, own => {
            own.end_round(RoundEnding::Final, setting, work); own.end_repeat();
        });
    }

    pub fn reserve(&mut self, work: &mut OnlineWork) {
        either!(self, own => own.reserve(work));
    }

    pub fn reserve_slots(&mut self) {
        either!(self, own => own.reserve_slots());
    }

    /// Writes what has `changed`, and adds that to any `changes` that are being counted.
    pub fn publish<T: Real>(
        &self,
        changed: Changed,
        work: &OnlineWork,
        params: &mut [T],
        changes: &mut Option<Changes>,
    ) {
        either!(self, own => Weights { common: &own.common, store: &own.store }.publish(changed, work, params, changes));
    }

    pub fn publish_everything<T: Real>(&self, params: &mut [T]) {
        either!(self, own => Weights { common: &own.common, store: &own.store }.publish_everything(params));
    }
}
