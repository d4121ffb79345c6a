//! The examples, run as real processes.
#![cfg(all(feature = "csv", feature = "serde"))]

#[cfg(feature = "timely")]
mod cluster;
mod demonstrations;
mod fit;
mod support;
