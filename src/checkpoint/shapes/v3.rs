//! The shape of format version 3. It is frozen: a change needs a new version.
//!
//! It differs from version 2 only in what it declares here. Fields mean what those of the same
//! name in the working types do.

use serde::{Deserialize, Serialize};

use super::v2::{MethodV2, TableLayoutV2};

shapes! {
    #[serde(deny_unknown_fields)]
    pub struct SettingsV3<R> {
        pub method: MethodV2,
        pub rule: R,
        pub shuffle: bool,
        pub seed: u64,
        pub averaging: bool,
        pub average_from: u64,
        pub clipping: Option<f64>,
    }
}

// The learner of `SelfTuning`, and the parts of its state. It has the keys of `Stochastic`.
shapes! {
    pub struct TuningSettingsV3 { pub batch_size: usize }


    pub struct ProdigyV3 {
        pub updates: u64,
        pub iterate: Vec<f64>,
        pub average: Vec<f64>,
        pub travelled: Vec<f64>,
        pub squares: Vec<f64>,
        pub gradient_sum: Vec<f64>,
        pub descent: f64,
        pub distance: f64,
        pub total_weight: f64,
        pub start_size: f64,
    }

    pub struct ScreenV3 {
        pub largest: Vec<f64>,
        pub last_checksum: u64,
        pub damped_rows: u64,
        pub has_wild_row: bool,
    }
}

shapes! {
    /// Keys that only decided when the next check came are not declared, and are ignored.
    pub struct OnlineStateV3 {
        pub posterior: Option<PosteriorV3>,
        pub expects_same_rows: bool,
        pub earlier_wild_rows: u64,
        pub wild_rows: u64,
    }

    pub struct PosteriorV3 {
        pub layout: LayoutV3,
        /// Those of slots 1, 2 and so on.
        pub columns: Vec<ColumnV3>,
        pub stores: Vec<StoreV3>,
        pub sample: SampleV3,
        pub warm: Option<WarmStartV3>,
        pub base: Vec<f64>,
        pub constant: Vec<f64>,
        pub units: UnitsV3,
        pub ridge: RidgeV3,
        pub totals: TotalsV3,
        pub round: RoundV3,
        pub waiting: WaitingV3,
    }

    /// Rows of the user's data.
    pub struct WaitingV3 {
        pub values: Vec<f64>,
        pub targets: Vec<f64>,
        pub weights: Vec<f64>,
        pub offsets: Vec<f64>,
    }

    pub struct LayoutV3 { pub width: usize, pub outputs: usize, pub intercept: bool }
    pub struct ColumnV3 { pub feature: usize, pub origin: f64, pub scale: f64, pub limit: f64 }

    pub enum StoreV3 {
        Full { weights: Vec<f64>, past: SumsV3, round: SumsV3, block: Vec<f64> },
        /// A cell is a slot's weight, curvature, ridge and time.
        Diagonal { cells: Vec<[f64; 4]>, duals: Vec<f64> },
    }

    pub struct SumsV3 {
        pub gradient: Vec<f64>,
        /// The upper triangle, by rows.
        pub curvature: Vec<f64>,
    }

    /// Rows of the user's data.
    pub struct SampleV3 {
        pub rows: Vec<KeptV3>,
        pub offsets: Vec<usize>,
        pub features: Vec<usize>,
        pub values: Vec<f64>,
        pub offered: u64,
        pub time: f64,
        pub threshold: Option<f64>,
        pub max_values: usize,
    }

    pub struct KeptV3 {
        pub target: f64,
        pub offset: f64,
        pub weight: f64,
        pub number: u64,
        pub time: f64,
        pub importance: f64,
        pub is_wild: bool,
    }

    pub struct WarmStartV3 { pub params: Vec<f64>, pub lead: EvidenceV3, pub share: f64 }
    pub struct EvidenceV3 { pub sum: f64, pub squares: f64 }

    pub struct UnitsV3 {
        pub base_noise: NoiseV3,
        pub noise: NoiseV3,
        pub constant_loss: f64,
        pub constant_slope: f64,
        pub row_size: f64,
        pub mean_variance: f64,
        pub signal: f64,
        pub determined: f64,
        pub dispersion: f64,
    }

    pub struct NoiseV3 { pub error: f64, pub slope: f64 }
    pub struct RidgeV3 { pub learned: f64, pub intercept: f64, pub penalty: f64, pub lasso: f64 }

    pub struct TotalsV3 {
        pub steps: u64,
        pub rows: u64,
        pub wild_rows: u64,
        pub time: f64,
        pub unit_weight: f64,
        pub weight: f64,
        pub evidence: f64,
    }

    pub struct RoundV3 {
        pub rows: u64,
        pub fading: f64,
        pub weight: f64,
        pub variance_sum: f64,
        pub is_repeat: bool,
    }
}

shapes! {
    /// It stands in for a model's list of `params` if most of them are zero.
    pub struct SparseParamsV3<T> { pub len: usize, pub indices: Vec<usize>, pub values: Vec<T> }
}

// The notes of a table model. Those of earlier versions lack some fields, and read as these.
shapes! {
    pub struct NotesV3 {
        pub loss: String,
        /// The values of the user's own loss, if that took the place of `loss`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub own_loss: Option<Vec<Option<f64>>>,
        /// Version 1 has these names of numeric columns, and no encoding.
        #[serde(default, skip_serializing)]
        pub features: Vec<String>,
        pub encoding: Option<EncodingV3>,
    }

    pub struct EncodingV3 {
        pub columns: Vec<TableColumnV3>,
        pub n_features: usize,
        pub first_index: usize,
        pub classes: Vec<String>,
        pub layout: Option<TableLayoutV2>,
        pub gap_words: Option<Vec<String>>,
        pub offset: Option<OffsetColumnV3>,
    }

    pub struct OffsetColumnV3 { pub name: String, pub is_exposure: bool }

    pub struct TableColumnV3 { pub name: String, #[serde(flatten)] pub kind: KindV3 }

    #[serde(tag = "kind", rename_all = "snake_case")]
    pub enum KindV3 {
        Number { fill: Option<f64>, mean: Option<f64> },
        Category { levels: Vec<String>, #[serde(default)] shares: Vec<f64> },
    }
}
