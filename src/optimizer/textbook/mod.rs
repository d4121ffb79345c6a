//! Gradient descent, SGD and minibatch: three shells over one engine.
//!
//! `engine` runs an epoch and undoes a failed one, `learner` takes the steps, and `guard` judges
//! the result.

mod deferred;
mod engine;
mod guard;
mod learner;
mod probe;
mod rule;
mod shells;
mod state;

pub use rule::Rule;
pub use shells::{GradientDescent, MiniBatch, Sgd};
