//! Optimizers: the textbook ones, and `Auto`.

mod auto;
mod report;
mod textbook;
mod traits;

pub use auto::{Auto, fit};
pub use report::{Epoch, Report};
pub use textbook::{GradientDescent, MiniBatch, Rule, Sgd};
pub use traits::Optimizer;
