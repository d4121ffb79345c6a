//! Checking what has been learned against the sample. `watch` says when, and `auditor` does it.

pub mod auditor;
mod descent;
pub mod outstanding;
mod repair;
pub mod watch;
