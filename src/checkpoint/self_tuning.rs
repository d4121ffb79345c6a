//! Storing `SelfTuning`.

use super::convert::{Stored, same_fields, serde_by_shape};
use super::shapes::*;
use super::stochastic::{restore, store};
use crate::kernel::Real;
use crate::optimizer::SelfTuning;
use crate::optimizer::self_tuning::{Prodigy, Screen, TuningLearner, TuningState};

same_fields! {
    TuningState => TuningStateV3 { batches, prodigy, screen }
    Prodigy => ProdigyV3 {
        updates, iterate, average, travelled, squares, gradient_sum, descent, distance, total_weight,
        start_size
    }
    Screen => ScreenV3 { largest, last_checksum, damped_rows, has_wild_row }
}
serde_by_shape!(SelfTuning);

/// The average that the state has put in the model, if it has one.
pub fn average<T: Real>(state: &TuningState) -> Option<Vec<T>> {
    (state.batches > 0).then(|| state.prodigy.average.iter().map(|&mean| T::narrow(mean)).collect())
}

impl Stored for SelfTuning {
    type Shape = StochasticV4<TuningSettingsV3, TuningStateV3>;

    fn to_shape(&self) -> Self::Shape {
        let settings = TuningSettingsV3 { batch_size: self.0.learner().batch_size };
        store(&self.0, settings, TuningState::to_shape)
    }

    fn from_shape(shape: Self::Shape) -> Self {
        Self(restore(
            shape,
            |settings| TuningLearner::new(settings.batch_size),
            TuningState::from_shape,
        ))
    }
}
