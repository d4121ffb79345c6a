//! Storing `SelfTuning`.

use super::convert::{Stored, same_fields, serde_by_shape};
use super::shapes::*;
use super::stochastic::{restore, store};
use crate::kernel::Real;
use crate::optimizer::SelfTuning;
use crate::optimizer::self_tuning::{Prodigy, Retreat, Screen, TuningLearner, TuningState};

same_fields! {
    Retreat => RetreatV4 { best, pace, level, highest_level, rare_loss }
    Prodigy => ProdigyV3 {
        updates, iterate, average, travelled, squares, gradient_sum, descent, distance, total_weight,
        start_size
    }
    Screen => ScreenV3 { largest, last_checksum, damped_rows, has_wild_row }
}
serde_by_shape!(SelfTuning);

impl Stored for TuningState {
    type Shape = TuningStateV4;

    fn to_shape(&self) -> TuningStateV4 {
        let Self { batches, prodigy, screen, retreat } = self;
        TuningStateV4 {
            batches: *batches,
            prodigy: prodigy.to_shape(),
            screen: screen.to_shape(),
            retreat: Some(retreat.to_shape()),
        }
    }

    fn from_shape(TuningStateV4 { batches, prodigy, screen, retreat }: TuningStateV4) -> Self {
        let retreat = retreat
            .map_or_else(|| Retreat::starting_at(prodigy.average.clone()), Retreat::from_shape);
        Self {
            batches,
            prodigy: Prodigy::from_shape(prodigy),
            screen: Screen::from_shape(screen),
            retreat,
        }
    }
}

/// The average that the state has put in the model, if it has one.
pub fn average<T: Real>(state: &TuningState) -> Option<Vec<T>> {
    (state.batches > 0).then(|| state.prodigy.average.iter().map(|&mean| T::narrow(mean)).collect())
}

impl Stored for SelfTuning {
    type Shape = StochasticV4<TuningSettingsV3, TuningStateV4>;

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
