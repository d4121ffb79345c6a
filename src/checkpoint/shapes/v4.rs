//! The shape of format version 4. It is frozen once it is released.
//!
//! It differs from version 3 only in what it declares here. These shapes also read the earlier
//! versions, which lack the fields that are optional.

use serde::{Deserialize, Serialize};

use super::v1::TextbookStateV1;
use super::v2::{OnlineSettingsV2, OnlineStateV2, ProgressV2, SnapshotV2, TextbookStateV2};
use super::v3::{
    EvidenceV3, LayoutV3, NoiseV3, OnlineStateV3, ProdigyV3, RoundV3, SampleV3, ScreenV3,
    SettingsV3, WaitingV3,
};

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
        /// Version 2 has `progress` in place of `learned`, and version 3 has `run`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub progress: Option<ProgressV2<OnlineStateV2>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<ProgressV2<OnlineStateV3>>,
        pub learned: Option<ProgressV2<OnlineStateV4>>,
        /// A later release may ignore this. It then writes its own under another key.
        pub resume: Option<ResumeV4>,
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

shapes! {
    pub struct TuningStateV4 {
        pub batches: u64,
        pub prodigy: ProdigyV3,
        pub screen: ScreenV3,
        pub retreat: Option<RetreatV4>,
    }

    pub struct RetreatV4 { pub best: Vec<f64>, pub pace: f64, pub level: f64, pub highest_level: f64, pub rare_loss: f64 }
}

// What `Online` has learned. Fields mean what those of the same name in the working types do.
shapes! {
    pub struct OnlineStateV4 {
        pub posterior: Option<PosteriorV4>,
        pub expects_same_rows: bool,
        pub earlier_wild_rows: u64,
        pub wild_rows: u64,
    }

    pub struct PosteriorV4 {
        pub layout: LayoutV3,
        pub columns: ColumnsV4,
        pub sums: Vec<SumsV4>,
        pub sample: SampleV3,
        pub waiting: WaitingV3,
        pub warm: Option<WarmStartV4>,
        pub base: Vec<f64>,
        pub constant: Vec<f64>,
        pub units: UnitsV4,
        pub ridge: RidgeV4,
        pub totals: TotalsV4,
        pub round: RoundV3,
    }

    /// A list of numbers, as the little-endian bytes of 64-bit floats in Base64. If there are `repeats`, each
    /// number stands for that many equal ones.
    pub struct PackedV4 {
        pub base64: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub repeats: Option<Vec<usize>>,
    }

    /// Those of slots 1, 2 and so on.
    pub struct ColumnsV4 {
        pub features: Vec<usize>,
        pub origins: PackedV4,
        pub scales: PackedV4,
        pub limits: PackedV4,
        /// The slots that are outstanding.
        pub outstanding: Vec<usize>,
    }

    pub enum SumsV4 {
        /// A sum is its gradient, and then the upper triangle of its curvature by rows.
        Full { weights: PackedV4, past: PackedV4, round: PackedV4, block: PackedV4 },
        /// A ridge of −1 is the one that the prior gives.
        Diagonal { weights: PackedV4, curvatures: PackedV4, ridges: PackedV4, times: PackedV4, duals: PackedV4 },
    }

    pub struct WarmStartV4 { pub params: PackedV4, pub lead: EvidenceV3, pub share: f64 }

    pub struct UnitsV4 {
        pub base_noise: NoiseV3,
        pub noise: NoiseV3,
        pub constant_loss: f64,
        pub constant_slope: f64,
        pub row_size: f64,
        pub mean_variance: f64,
        pub signal: f64,
        pub determined: f64,
        pub dispersion: f64,
        pub rows_per_weight: f64,
        pub copies: f64,
    }

    pub struct RidgeV4 { pub learned: f64, pub outstanding: f64, pub intercept: f64, pub penalty: f64, pub lasso: f64 }

    pub struct TotalsV4 {
        pub steps: u64,
        pub rows: u64,
        pub wild_rows: u64,
        pub time: f64,
        pub unit_weight: f64,
        pub weight: f64,
        pub evidence: f64,
        pub objective: u64,
    }
}

// What only decides when `Online` next checks itself. Without it, an audit comes before the next row.
shapes! {
    pub struct ResumeV4 {
        pub watch: WatchV4,
        /// One for each of the sample's rows.
        pub allowed_losses: PackedV4,
        pub unswept_values: u64,
        pub waiting_room: usize,
    }

    pub struct WatchV4 {
        pub next_audit: u64,
        #[serde(default)]
        pub last_audit: u64,
        pub allowed_wild_rows: u64,
        pub last_alarm: u64,
        pub cursor: usize,
        pub forgetting: f64,
        pub tolerance: f64,
    }
}
