//! Stochastic gradient descent over [nalgebra]. It makes exactly the textbook's updates when you ask
//! for them, and needs no tuning when you do not.
//!
//! # Four traits
//!
//! Training combines four parts. You can write your own of each, and any optimizer but [`Online`] trains any
//! model under any loss.
//!
//! | trait | decides | built in |
//! | --- | --- | --- |
//! | [`Model`] | what is predicted | [`LinearModel`], on any [`basis`] |
//! | [`Loss`] | what an error costs | [`SquaredLoss`], [`HuberLoss`], [`QuantileLoss`], [`PoissonLoss`], [`GammaLoss`], [`TweedieLoss`], [`LogisticLoss`], [`HingeLoss`]; also [`Softmax`] and [penalties](Objective) |
//! | [`Optimizer`] | when the weights move | [`GradientDescent`], [`MiniBatch`] and [`Sgd`], each with any [`Rule`] |
//! | [`Schedule`] | how far they move | [`Constant`], [`InverseSqrt`], [`Power`], [`Cosine`], [`WarmUp`], any closure |
//!
//! ```
//! use talweg::prelude::*;
//!
//! let (data, truth) = talweg::synthetic::regression(100_000, 5, 0)?;
//!
//! // w ← w − η·∇ℓᵢ(w) after each example, with η = 0.1/√t.
//! let mut model = LinearModel::new(5);
//! let mut sgd = Sgd::new(InverseSqrt::new(0.1));
//! sgd.fit(&mut model, &data, &SquaredLoss, 1)?;
//! assert!((model.weights() - &truth).norm() < 0.1);
//! # Ok::<(), talweg::Error>(())
//! ```
//!
//! To change how a gradient becomes an update, implement [`UpdateRule`]. To write a whole stochastic
//! method, implement [`Learner`].
//!
//! # Without a step size
//!
//! [`SelfTuning`] trains any model under any loss, and finds its own step size.
//!
//! [`Auto`] goes all the way to a minimum. For a linear model under a convex loss it proves that, and
//! [`fit`] is the short way to call it. [`Online`] comes close to that optimum in one pass.
//!
//! ```
//! use talweg::prelude::*;
//!
//! let (data, _) = talweg::synthetic::classification(100_000, 5, 0)?;
//! let mut model = LinearModel::new(5);
//! Online::new().fit(&mut model, &data, &LogisticLoss, 1)?;
//!
//! let best = talweg::fit(&data, LogisticLoss)?;
//! assert!(model.loss(&data, &LogisticLoss)? < 1.001 * best.loss(&data, &LogisticLoss)?);
//! # Ok::<(), talweg::Error>(())
//! ```
//!
//! # Where to look
//!
//! | to | use |
//! | --- | --- |
//! | fit a curve, or write a loss, with no derivatives by hand | [`formula`] |
//! | use several targets, or learn a scale or thresholds | [`VectorLoss`] |
//! | bound a parameter, or leave it unpenalised | [`Objective::with_bounds`], [`Objective::with_penalty_factor`] |
//! | train on a matrix, a slice or sparse rows | [`Dataset`] |
//! | read files of numbers, even ones larger than memory | [`io`] |
//! | fit a table with words, gaps and labels, from a file or from columns | [`table`] |
//! | choose a penalty, or when to stop | [`PenaltyPath`], [`EarlyStopping`] |
//! | learn from text, or from one example at a time | [`FeatureHasher`], [`Online::step`], [`Sgd::step`], [`Sgd::lazy`] |
//! | get standard errors | [`Covariance`], [`Online::prediction_error`] |
//! | solve least squares directly | [`least_squares()`] |
//! | score a model, or test your own derivatives | [`metrics`], [`check`] |
//!
//! # Features
//!
//! With `default-features = false` you get the core, which needs only `alloc`. It has the four traits,
//! [`LinearModel`], the losses, schedules and rules, the textbook optimizers and [`SelfTuning`].
//!
//! | feature | default | needs std | adds |
//! | --- | --- | --- | --- |
//! | `std` | yes | yes | the platform's faster `exp` and `sqrt`, and nalgebra's macros |
//! | `online` | yes | no | [`Online`] |
//! | `auto` | yes | no | [`fit`], [`Auto`], [`PenaltyPath`], [`Covariance`] and [`least_squares()`] |
//! | `formula` | yes | yes | the module [`formula`], on num-dual |
//! | `io` | yes | yes | the module [`io`]: svmlight files, gzip and streams |
//! | `csv` | yes | yes | [`io::Csv`] and the module [`table`], whose training also needs `auto` |
//! | `serde` | yes | yes | the module [`checkpoint`], to save and resume |
//! | `rayon` | yes | yes | the use of all cores, with the same results |
//! | `nalgebra-sparse` | no | yes | a `CsrMatrix` as features |
//! | `timely` | no | yes | the module `cluster`, to train across machines |
//! | `cli` | no | yes | the command `talweg` |

#![cfg_attr(not(any(feature = "std", test)), no_std)]
#![cfg_attr(docsrs, feature(doc_cfg))]
// Some private helpers serve only optional features. A full build checks that each has a use.
#![cfg_attr(not(feature = "default"), allow(dead_code, unused_imports))]

extern crate alloc;

#[cfg(feature = "auto")]
mod auto;
pub mod basis;
pub mod check;
#[cfg(feature = "serde")]
pub mod checkpoint;
#[cfg(feature = "timely")]
pub mod cluster;
mod data;
mod error;
#[cfg(feature = "formula")]
pub mod formula;
#[cfg(feature = "auto")]
mod inference;
#[cfg(feature = "io")]
pub mod io;
mod kernel;
#[cfg(feature = "auto")]
mod least_squares;
mod loss;
pub mod metrics;
mod model;
mod numeric;
mod objective;
#[cfg(feature = "online")]
mod online;
mod optimizer;
mod portable;
mod remedy;
mod schedule;
#[cfg(feature = "auto")]
mod selection;
mod stop;
#[cfg(feature = "csv")]
pub mod table;
#[cfg(feature = "io")]
mod text;

#[cfg(feature = "auto")]
pub use auto::{Auto, fit};
pub use data::{
    AsRow, Dataset, FeatureHasher, Features, Field, HashedRow, IntoFeatures, IntoTargets, Row,
    Source, synthetic, with_more_targets,
};
pub use error::{Error, Result};
#[cfg(feature = "auto")]
pub use inference::{Covariance, Interval, NoInterval};
pub use kernel::Real;
#[cfg(feature = "auto")]
pub use least_squares::least_squares;
pub use loss::{
    GammaLoss, HingeLoss, HuberLoss, LogisticLoss, Loss, MultiOutput, PoissonLoss, QuantileLoss,
    Softmax, SquaredLoss, TweedieLoss, VectorLoss,
};
pub use model::{LinearForm, LinearModel, Model};
/// The version of nalgebra that this crate uses. Its macros need the name `nalgebra` in scope:
/// `use talweg::nalgebra::{self, dmatrix}`.
pub use nalgebra;
/// The version of num-traits that this crate uses. See [`Real`].
pub use num_traits;
pub use objective::{Limited, Objective, Penalized};
#[cfg(feature = "online")]
pub use online::Online;
pub use optimizer::{
    EarlyStopping, Epoch, Example, Examples, Fitting, GradientDescent, LazySgd, Learner, MiniBatch,
    Optimizer, Progress, Report, Rule, SelfTuning, Sgd, Stability, Stochastic, UpdateRule,
};
pub use remedy::Remedy;
pub use schedule::{Constant, Cosine, InverseSqrt, Power, Schedule, WarmUp};
#[cfg(feature = "auto")]
pub use selection::{PenaltyPath, Selection, Validation};
pub use stop::StopReason;

/// What a loss needs to [work on blocks of rows](Loss::evaluate_block) with vector instructions.
pub mod simd {
    pub use crate::kernel::{exp, ln_1p, vectorized};
}

/// The traits, and the types that most programs use: `use talweg::prelude::*`.
pub mod prelude {
    #[cfg(feature = "auto")]
    pub use crate::Auto;
    #[cfg(feature = "online")]
    pub use crate::Online;
    pub use crate::{
        Constant, Dataset, GradientDescent, HingeLoss, HuberLoss, InverseSqrt, LinearModel,
        LogisticLoss, Loss, MiniBatch, Model, Objective, Optimizer, PoissonLoss, QuantileLoss, Row,
        Rule, Schedule, SelfTuning, Sgd, Softmax, Source, SquaredLoss, StopReason,
    };
}

/// The manual's Rust blocks, as doctests.
#[cfg(all(doctest, feature = "default"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/choosing.md")]
    struct Choosing;
    #[doc = include_str!("../docs/formulas.md")]
    struct Formulas;
    #[doc = include_str!("../docs/online.md")]
    struct OnePass;
    #[doc = include_str!("../docs/tables.md")]
    struct Tables;
    #[doc = include_str!("../docs/statistics.md")]
    struct Statistics;
    #[doc = include_str!("../docs/data.md")]
    struct Data;
    #[doc = include_str!("../docs/saving.md")]
    struct Saving;
    #[cfg(feature = "timely")]
    #[doc = include_str!("../docs/cluster.md")]
    struct SeveralMachines;
    #[cfg(feature = "timely")]
    #[doc = include_str!("../tests/fixtures/programs-0.3.0.md")]
    struct LastRelease;
}
