//! Optimizers.
//!
//! | module | holds | start at |
//! | --- | --- | --- |
//! | `traits`, `fitting` | the loop over epochs, which serves every optimizer | `traits.rs` |
//! | `guard` | the rule for divergence, and the last good state | `guard/judge.rs` |
//! | `driver` | what the stochastic optimizers share: checks, order, and undoing a call | `driver/epoch.rs` |
//! | `textbook` | GD, SGD and minibatch | `textbook/plain.rs`, which has `w ← w − η·g` |
//! | `self_tuning` | minibatch descent with no step size | `self_tuning/prodigy.rs` |

pub(crate) mod driver;
mod early_stopping;
pub(crate) mod fitting;
pub(crate) mod guard;
mod pointers;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod self_tuning;
pub(crate) mod textbook;
pub(crate) mod traits;

pub use driver::{Example, Examples, Learner, Stability, Stochastic};
pub use early_stopping::EarlyStopping;
pub use fitting::Fitting;
pub use progress::Progress;
pub use report::{Epoch, Report};
pub use self_tuning::SelfTuning;
pub use textbook::{GradientDescent, LazySgd, MiniBatch, Rule, Sgd, UpdateRule};
pub use traits::Optimizer;
