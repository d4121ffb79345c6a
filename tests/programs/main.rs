//! The command and the examples, run as real processes.

#[cfg(feature = "timely")]
mod cluster;
mod command;
mod demonstrations;
mod support;
