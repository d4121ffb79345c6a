//! The shape of format version 4. It is frozen once it is released.
//!
//! It differs from version 3 only in what it declares here. These shapes also read the earlier
//! versions, which lack the fields that are optional.

use serde::{Deserialize, Serialize};

use super::v1::TextbookStateV1;
use super::v2::{OnlineSettingsV2, OnlineStateV2, ProgressV2, SnapshotV2, TextbookStateV2};
use super::v3::{OnlineStateV3, SettingsV3};

// Each optimizer has the `checksum` of the model as its last call left it, if that is known. `S` is its
// learner's state.
shapes! {
    pub struct StochasticV4<L, S> {
        pub learner: L,
        pub shuffle: bool,
        pub seed: u64,
        pub progress: ProgressV2<S>,
        pub guard: GuardV4<S>,
        pub checksum: Option<u64>,
    }

    pub struct TextbookV4<S, R> {
        pub schedule: S,
        pub settings: SettingsV3<R>,
        /// Version 1 has this, and nothing after it.
        pub state: Option<TextbookStateV1>,
        pub progress: Option<ProgressV2<TextbookStateV2>>,
        pub guard: Option<GuardV4<TextbookStateV2>>,
        /// Whether the L1 accounts count gradients, as those of an adaptive rule do from version 4 on.
        #[serde(default)]
        pub accounts_in_gradients: bool,
        pub checksum: Option<u64>,
    }

    pub struct OnlineV4 {
        pub learner: OnlineSettingsV2,
        pub shuffle: bool,
        pub seed: u64,
        /// Version 2 has `progress` in place of `run`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub progress: Option<ProgressV2<OnlineStateV2>>,
        pub run: Option<ProgressV2<OnlineStateV3>>,
        pub checksum: Option<u64>,
    }
}

shapes! {
    /// A guard of version 2 has `recent: { loss, reference }` in place of a judge. It is read as one whose
    /// judge has seen nothing yet.
    pub struct GuardV4<S> {
        pub judge: Option<JudgeV4>,
        pub constant: f64,
        pub good: Option<SnapshotV2<S>>,
        pub steps: Option<StepSamplingV4<S>>,
    }

    /// Versions 2 and 3 have the model's first and last parameter as `ends`, in place of the last three fields.
    pub struct StepSamplingV4<S> {
        pub candidate: SnapshotV2<S>,
        pub steps_left: u64,
        #[serde(default)]
        pub calm_rows: u64,
        #[serde(default)]
        pub usual_reference: f64,
        #[serde(default)]
        pub edits: u64,
    }

    pub struct JudgeV4 { pub window: LossesV4, pub was_worse: bool, pub stretch: Option<StretchV4> }
    pub struct LossesV4 { pub rows: u64, pub loss: f64, pub capped: Option<f64>, pub reference: f64 }

    pub struct StretchV4 {
        pub losses: LossesV4,
        pub updates: u64,
        pub rate: f64,
        pub earlier_loss: Option<f64>,
    }
}

shapes! {
    pub struct LinearModelV4<B, P> {
        pub basis: B,
        pub outputs: usize,
        pub intercept: bool,
        /// How many of the last `params` belong to the loss.
        #[serde(default)]
        pub loss_params: usize,
        pub params: P,
    }
}
