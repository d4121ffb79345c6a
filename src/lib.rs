//! Stochastic gradient descent over [nalgebra].

pub mod basis;
pub mod check;
#[cfg(feature = "serde")]
pub mod checkpoint;
#[cfg(feature = "timely")]
pub mod cluster;
mod data;
mod error;
pub mod io;
mod kernel;
mod least_squares;
mod loss;
pub mod metrics;
mod model;
mod objective;
mod optimizer;
mod parallel;
mod penalty;
mod schedule;
mod shuffle;
mod stop;

pub use data::{
    Dataset, FeatureHasher, Features, IntoFeatures, IntoTargets, Row, Source, synthetic,
};
pub use error::{Error, Result};
pub use kernel::Real;
pub use least_squares::least_squares;
pub use loss::{
    HingeLoss, HuberLoss, LogisticLoss, Loss, PoissonLoss, QuantileLoss, Softmax, SquaredLoss,
};
pub use model::{LinearModel, Model};
pub use nalgebra;
pub use objective::{Objective, Penalized};
pub use optimizer::{Auto, Epoch, GradientDescent, MiniBatch, Optimizer, Report, Rule, Sgd, fit};
pub use schedule::{Constant, InverseSqrt, Schedule};
pub use stop::StopReason;

/// The traits, and the types that most programs use: `use talweg::prelude::*`.
pub mod prelude {
    pub use crate::{
        Auto, Constant, Dataset, GradientDescent, HingeLoss, HuberLoss, InverseSqrt, LinearModel,
        LogisticLoss, Loss, MiniBatch, Model, Objective, Optimizer, PoissonLoss, QuantileLoss, Row,
        Rule, Schedule, Sgd, Softmax, Source, SquaredLoss, StopReason,
    };
}
