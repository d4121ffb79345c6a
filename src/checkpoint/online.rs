//! Storing `Online`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::Stored;
use super::shapes::*;
use super::{online_v2, online_v3, posterior};
use crate::model::Imprint;
use crate::online::Online;
use crate::online::learner::{OnlineLearner, OnlineState};
use crate::optimizer::Stochastic;
use crate::optimizer::guard::{Counts, RunState};

/// It gives `None` if the state contradicts itself.
fn restore_state(shape: OnlineStateV4, resume: Option<ResumeV4>) -> Option<OnlineState> {
    let OnlineStateV4 { posterior, expects_same_rows, earlier_wild_rows, wild_rows } = shape;
    let must_conclude = posterior.is_some() && resume.is_none();
    let posterior = match posterior {
        Some(shape) => Some(posterior::restore(shape, resume)?),
        None => None,
    };
    let state =
        OnlineState { posterior, must_conclude, expects_same_rows, earlier_wild_rows, wild_rows };
    (earlier_wild_rows.max(wild_rows) < posterior::MAX_COUNT).then_some(state)
}

impl Serialize for Online {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let Stochastic { shuffle, seed, progress, imprint, .. } = &self.0;
        let OnlineState { must_conclude, expects_same_rows, earlier_wild_rows, wild_rows, .. } =
            progress.state;
        let (posterior, resume) = progress.state.posterior.as_ref().map(posterior::store).unzip();
        let state = OnlineStateV4 { posterior, expects_same_rows, earlier_wild_rows, wild_rows };
        let shape = OnlineV4 {
            learner: OnlineSettingsV2 { half_life: self.0.learner().half_life },
            shuffle: *shuffle,
            seed: *seed,
            progress: None,
            run: None,
            learned: Some(ProgressV2 { counts: progress.counts.to_shape(), state }),
            resume: resume.filter(|_| !must_conclude),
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
        let (counts, state) = match (shape.learned, shape.run, shape.progress) {
            (Some(own), ..) => {
                (Counts::from_shape(own.counts), restore_state(own.state, shape.resume))
            }
            (_, Some(old), _) => {
                (Counts::from_shape(old.counts), restore_state(online_v3::migrate(old.state), None))
            }
            (.., Some(old)) => {
                let counts = Counts::from_shape(old.counts);
                let mean_weight = counts.seen.mean_weight();
                (counts, online_v2::migrate(old.state, mean_weight, learner.rows_per_halving()))
            }
            _ => return Err(D::Error::custom("the optimizer's state is missing")),
        };
        let state =
            state.ok_or_else(|| D::Error::custom("the optimizer's state is not consistent"))?;
        let progress = RunState { counts, state };
        let mut optimizer = Stochastic::resumed(learner, shape.shuffle, shape.seed, progress);
        optimizer.imprint = Imprint::from_checksum(shape.checksum);
        Ok(Self(optimizer))
    }
}
