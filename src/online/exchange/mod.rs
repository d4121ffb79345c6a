//! Adding what was learned elsewhere: by another learner, or by the other workers of a cluster.

mod coupling;
pub mod merge;
pub mod share;
mod wire;
