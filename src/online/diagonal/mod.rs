//! The learner with a diagonal of curvature, for wide models. Start reading at `learner`.

pub mod cells;
pub mod frozen;
mod learner;
pub mod store;
