//! Storing `Online`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::Stored;
use super::shapes::*;
use super::stochastic::store_progress;
use super::{online_v2, posterior};
use crate::model::Imprint;
use crate::online::Online;
use crate::online::learner::{OnlineLearner, OnlineState};
use crate::optimizer::Stochastic;
use crate::optimizer::guard::{Counts, RunState};

fn store_state(state: &OnlineState) -> OnlineStateV3 {
    OnlineStateV3 {
        posterior: state.posterior.as_ref().map(posterior::store),
        is_mid_round: state.is_mid_round,
        expects_same_rows: state.expects_same_rows,
        earlier_wild_rows: state.earlier_wild_rows,
        wild_rows: state.wild_rows,
    }
}

/// It gives `None` if the state contradicts itself.
fn restore_state(shape: OnlineStateV3) -> Option<OnlineState> {
    if shape.earlier_wild_rows.max(shape.wild_rows) >= posterior::MAX_COUNT {
        return None;
    }
    let posterior = match shape.posterior {
        Some(shape) => Some(posterior::restore(shape)?),
        None => None,
    };
    Some(OnlineState {
        posterior,
        is_mid_round: shape.is_mid_round,
        expects_same_rows: shape.expects_same_rows,
        earlier_wild_rows: shape.earlier_wild_rows,
        wild_rows: shape.wild_rows,
    })
}

impl Serialize for Online {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let Stochastic { shuffle, seed, progress, imprint, .. } = &self.0;
        let shape = OnlineV4 {
            learner: OnlineSettingsV2 { half_life: self.0.learner().half_life },
            shuffle: *shuffle,
            seed: *seed,
            progress: None,
            run: Some(store_progress(progress, store_state)),
            checksum: imprint.checksum(),
        };
        shape.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Online {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let shape = OnlineV4::deserialize(deserializer)?;
        let mut learner = OnlineLearner::default();
        learner.half_life = shape.learner.half_life;
        let (counts, state) = match (shape.run, shape.progress) {
            (Some(run), _) => (Counts::from_shape(run.counts), restore_state(run.state)),
            (None, Some(old)) => {
                let counts = Counts::from_shape(old.counts);
                let mean_weight = counts.seen.mean_weight();
                (counts, online_v2::migrate(old.state, mean_weight, learner.rows_per_halving()))
            }
            (None, None) => return Err(D::Error::custom("the optimizer's state is missing")),
        };
        let state =
            state.ok_or_else(|| D::Error::custom("the optimizer's state is not consistent"))?;
        let progress = RunState { counts, state };
        let mut optimizer = Stochastic::resumed(learner, shape.shuffle, shape.seed, progress);
        optimizer.imprint = Imprint::from_checksum(shape.checksum);
        Ok(Self(optimizer))
    }
}
