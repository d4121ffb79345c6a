//! From encoded rows to a model that predicts in the table's own terms.

mod levels;
mod limits;
mod model;
mod own_loss;
mod prediction;
#[cfg(feature = "serde")]
mod saving;
mod scaling;
mod training;
mod whole_file;

pub use model::{Scores, TableModel};
pub use prediction::Prediction;
pub use training::{Fit, Strength, Training};
