//! Storing what every stochastic optimizer has, and a `Stochastic` with a user's own learner.
//!
//! The functions here take another function that converts the learner's state.

use std::convert::identity;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::{Stored, same_fields};
use super::shapes::*;
use crate::model::Imprint;
use crate::optimizer::guard::{
    Counts, Guard, Judge, Losses, RunState, Seen, Snapshot, StepSampling, Stretch,
};
use crate::optimizer::{Learner, Stochastic};

same_fields! {
    Counts => CountsV2 { epochs, seen }
    Seen => SeenV2 { rows, weight }
    Judge => JudgeV4 { window, was_worse, stretch }
    Stretch => StretchV4 { losses, updates, rate, earlier_loss }
}

impl Stored for Losses {
    type Shape = LossesV4;

    fn to_shape(&self) -> LossesV4 {
        let Self { rows, loss, capped, reference } = *self;
        LossesV4 { rows, loss, capped: Some(capped), reference }
    }

    fn from_shape(LossesV4 { rows, loss, capped, reference }: LossesV4) -> Self {
        Self { rows, loss, capped: capped.unwrap_or(loss), reference }
    }
}

pub fn store_progress<'a, S, U>(progress: &'a RunState<S>, state: fn(&'a S) -> U) -> ProgressV2<U> {
    ProgressV2 { counts: progress.counts.to_shape(), state: state(&progress.state) }
}

pub fn restore_progress<U, S>(progress: ProgressV2<U>, state: fn(U) -> S) -> RunState<S> {
    RunState { counts: Counts::from_shape(progress.counts), state: state(progress.state) }
}

pub fn store_guard<'a, S, U>(guard: &'a Guard<S>, state: fn(&'a S) -> U) -> GuardV4<U> {
    let snapshot = |Snapshot { params, progress }: &'a Snapshot<S>| SnapshotV2 {
        params: params.clone(),
        progress: store_progress(progress, state),
    };
    let Guard { judge, constant, good, steps } = guard;
    let steps = steps.as_ref().map(|steps| {
        let StepSampling { ref candidate, rows_left, calm_rows, usual_reference, edits } = *steps;
        StepSamplingV4 {
            candidate: snapshot(candidate),
            steps_left: rows_left,
            calm_rows,
            usual_reference,
            edits,
        }
    });
    GuardV4 {
        judge: Some(judge.to_shape()),
        constant: *constant,
        good: good.as_ref().map(snapshot),
        steps,
    }
}

pub fn restore_guard<U, S>(guard: GuardV4<U>, state: fn(U) -> S) -> Guard<S> {
    let snapshot = |SnapshotV2 { params, progress }| Snapshot {
        params,
        progress: restore_progress(progress, state),
    };
    let GuardV4 { judge, constant, good, steps } = guard;
    let steps =
        steps.map(|StepSamplingV4 { candidate, steps_left, calm_rows, usual_reference, edits }| {
            StepSampling {
                candidate: snapshot(candidate),
                rows_left: steps_left,
                calm_rows,
                usual_reference,
                edits,
            }
        });
    Guard {
        judge: judge.map(Judge::from_shape).unwrap_or_default(),
        constant,
        good: good.map(snapshot),
        steps,
    }
}

/// `settings` stands for the learner.
pub fn store<'a, L: Learner, K, U>(
    optimizer: &'a Stochastic<L>,
    settings: K,
    state: fn(&'a L::State) -> U,
) -> StochasticV4<K, U> {
    StochasticV4 {
        learner: settings,
        shuffle: optimizer.shuffle,
        seed: optimizer.seed,
        progress: store_progress(&optimizer.progress, state),
        guard: store_guard(&optimizer.guard, state),
        checksum: optimizer.imprint.checksum(),
    }
}

pub fn restore<L: Learner, K, U>(
    shape: StochasticV4<K, U>,
    learner: fn(K) -> L,
    state: fn(U) -> L::State,
) -> Stochastic<L> {
    let progress = restore_progress(shape.progress, state);
    let mut optimizer =
        Stochastic::resumed(learner(shape.learner), shape.shuffle, shape.seed, progress);
    optimizer.guard = restore_guard(shape.guard, state);
    optimizer.imprint = Imprint::from_checksum(shape.checksum);
    optimizer
}

impl<L: Learner<State: Serialize> + Serialize> Serialize for Stochastic<L> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        store(self, self.learner(), identity).serialize(serializer)
    }
}

impl<'de, L: Learner<State: Deserialize<'de>> + Deserialize<'de>> Deserialize<'de>
    for Stochastic<L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(|shape| restore(shape, identity, identity))
    }
}
