//! The learner with a full matrix of curvature, for narrow models. Start reading at `learner`.

pub mod block;
pub mod block_work;
mod learner;
pub mod store;
pub mod sums;
pub mod system;
