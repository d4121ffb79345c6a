//! The shape of format version 2. It is frozen: a change needs a new version.
//!
//! Everything here but `Online` is also what later versions write. docs/format.md explains the keys.

use serde::{Deserialize, Serialize};

shapes! {
    pub struct FileV2<M, O, N> {
        pub format: String,
        pub version: u64,
        pub precision: String,
        pub model: M,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub optimizer: Option<O>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub notes: Option<N>,
    }

    pub struct FeatureHasherV2 { pub bits: u32, pub crosses: Vec<[u64; 2]> }
}

// Bases.
shapes! {
    pub struct IdentityV2 { #[serde(rename = "identity")] pub n_features: usize }
    pub struct PolynomialV2 { pub degree: usize, pub n_features: usize }
    pub struct GaussianV2 { pub centers: Vec<f64>, pub width: f64, pub n_features: usize }
    pub struct SigmoidV2 { pub centers: Vec<f64>, pub scale: f64 }
    pub struct StandardizeV2 { pub means: Vec<f64>, pub deviations: Vec<f64> }
}

// Schedules and rules.
shapes! {
    pub struct ConstantV2 { #[serde(rename = "constant")] pub rate: f64 }
    pub struct InverseSqrtV2 { #[serde(rename = "inverse_sqrt")] pub first_rate: f64 }
    pub struct PowerV2 { pub first_rate: f64, pub power: f64 }
    pub struct CosineV2 { pub first_rate: f64, pub steps: u64 }
    pub struct WarmUpV2<S> { pub steps: u64, pub then: S }

    pub enum RuleV2 {
        Plain,
        Momentum { beta: f64 },
        AdaGrad { epsilon: f64 },
        Adam { beta1: f64, beta2: f64, epsilon: f64 },
    }
}

// What every stochastic optimizer has. `S` is its learner's state.
shapes! {
    pub struct ProgressV2<S> { pub counts: CountsV2, pub state: S }
    pub struct CountsV2 { pub epochs: u64, pub seen: SeenV2 }
    pub struct SeenV2 { pub rows: u64, pub weight: f64 }

    pub struct SnapshotV2<S> { pub params: Vec<f64>, pub progress: ProgressV2<S> }
}

// The textbook optimizers. Their settings are those of version 3, without `clipping`.
shapes! {
    pub enum MethodV2 { GradientDescent, Sgd, MiniBatch(usize) }

    pub struct TextbookStateV2 {
        pub steps: u64,
        pub n_params: usize,
        pub slots: Vec<f64>,
        pub l1: f64,
        /// How far the L1 penalty could have moved each weight, and how far it has.
        pub accounts: Vec<[f64; 2]>,
        pub averaged: u64,
        pub iterate: Vec<f64>,
        pub iterate_sum: Vec<f64>,
    }
}

// The notes of a table model.
shapes! {
    pub struct TableLayoutV2 {
        pub width: usize,
        pub named: bool,
        pub hints: HintsV2,
        pub target: (String, usize),
        pub positions: Vec<usize>,
    }

    pub struct HintsV2 { pub header: Option<bool>, pub decimal_mark: Option<MarkV2> }
    pub enum MarkV2 { Point, Comma }
}

// The learner and the state of `Online`. Slot 0 is the intercept.
shapes! {
    pub struct OnlineSettingsV2 { pub half_life: Option<f64> }

    pub struct OnlineStateV2 {
        /// The model's width, its outputs, and whether it has an intercept.
        pub shape: Option<(usize, usize, bool)>,
        /// The parameters that the model came with, or none if they were zero.
        pub start: Vec<f64>,
        /// Every row so far, in a run of under 64.
        pub kept: Vec<KeptRowV2>,
        pub posterior: Option<PosteriorV2>,
        pub last_epoch: Option<FirstPassV2>,
    }

    /// Its weight is relative to the mean of those before it.
    pub struct KeptRowV2 {
        pub features: Vec<usize>,
        pub values: Vec<f64>,
        pub target: f64,
        pub weight: f64,
    }

    pub struct FirstPassV2 {
        pub checksum: u64,
        pub rows: u64,
        pub weight: f64,
        pub prior: PriorV2,
        pub noise: NoiseV2,
    }

    pub struct PosteriorV2 {
        pub columns: ColumnsV2,
        pub stores: Vec<StoreV2>,
        pub base: f64,
        pub noise: NoiseV2,
        pub prior: PriorV2,
        pub repeating: bool,
        pub evidence: f64,
        pub weight: f64,
        pub rows: u64,
        pub last_refresh: u64,
        pub limited: u64,
        /// The least and the greatest curvature of a row.
        pub curvatures: [f64; 2],
    }

    /// Faded sums of the loss, of the size of its slope, and of that size's square.
    pub struct NoiseV2 { pub loss: f64, pub slope: f64, pub square_slope: f64 }

    /// The ridge on a column of scale 1 is `temperature / signal`.
    pub struct PriorV2 { pub temperature: f64, pub signal: f64 }

    pub struct ColumnsV2 {
        pub by_slot: Vec<ColumnV2>,
        pub calm: Vec<f64>,
        /// For the diagonal store, each feature's slot or 0.
        pub slots: Vec<u32>,
        /// Features, each with its origin.
        pub origins: Vec<(usize, f64)>,
        pub intercept: bool,
        /// A number of non-zeros, and the number of rows that they were in.
        pub entries: f64,
        pub rows: f64,
    }

    pub struct ColumnV2 {
        pub feature: usize,
        /// It is zero until the column has varied.
        pub count: u32,
        pub log_sum: f64,
        pub scale: f64,
        /// A value this many scales from the origin is wild.
        pub wild: f64,
        pub ridge: f64,
    }

    pub enum StoreV2 { Full(FullV2), Diagonal(Vec<CellV2>) }

    /// The sums `½wᵀAw − bᵀw`. Matrices are square and by rows, and `a` has its upper triangle.
    pub struct FullV2 {
        pub w: Vec<f64>,
        pub b: Vec<f64>,
        pub anchor: Vec<f64>,
        pub a: Vec<f64>,
        pub p: Vec<f64>,
        pub probes: Vec<f64>,
    }

    pub struct CellV2 { pub w: f64, pub b: f64, pub a: f64, pub p: f64 }
}
