//! Gradient descent, SGD and minibatch.
//!
//! Start at `plain`, which has SGD as a lecture gives it. `descent` serves every other case: it sums a
//! batch's gradient, and makes the `update` under any `rule`. Three fast paths give the same numbers, up
//! to rounding:
//!
//! | module | when | how |
//! | --- | --- | --- |
//! | `dense` | SGD on a linear model and dense rows, under any rule | parameters and their state stay in vectors |
//! | `sparse` | SGD on a linear model and sparse rows | the weights share one scale, and each lies beside its state |
//! | `timeline` | any model whose rows read few parameters | the others catch up when they are next read |
//!
//! The last two put off the penalties and the average in the same way, which `backlog` has. `linear`
//! chooses among the paths.

mod backlog;
mod dense;
mod descent;
mod lazy;
mod learner;
mod linear;
mod loops;
mod optimizers;
mod pairs;
mod plain;
mod rule;
mod rule_loops;
mod sparse;
mod state;
mod timeline;
mod update;
mod work;

pub use lazy::LazySgd;
pub use optimizers::{GradientDescent, MiniBatch, Sgd};
pub use rule::{Rule, UpdateRule};
pub(crate) use {
    descent::{Batching, Recipe},
    learner::Textbook,
    state::State,
    update::Account,
};
