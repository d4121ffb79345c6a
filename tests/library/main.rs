//! The library, used from outside. It is one program, so that the generic code is compiled once.

mod answers;
mod auto;
mod bad_input;
mod baseline;
mod batches;
#[cfg(feature = "serde")]
mod checkpoints;
#[cfg(feature = "timely")]
mod cluster;
mod conformance;
mod data;
mod divergence;
mod downstream;
mod early_stopping;
#[cfg(all(feature = "csv", feature = "serde"))]
mod everyday_tables;
mod extensions;
#[path = "../../examples/own/factorization.rs"]
mod factorization;
mod folds;
#[cfg(all(feature = "csv", feature = "serde"))]
mod formats;
mod hazards;
mod losses;
mod merging;
mod methods;
#[path = "../../examples/own/network.rs"]
mod network;
mod offsets;
mod online;
mod online_lasso;
mod own_parts;
mod progress;
#[cfg(all(feature = "csv", feature = "serde"))]
mod raw_tables;
mod recovery;
mod reference;
mod resources;
#[cfg(all(feature = "csv", feature = "serde"))]
#[path = "../fixtures/runs.rs"]
mod runs;
mod scores;
mod selection;
mod self_tuning;
mod single_steps;
mod sklearn;
mod standard_errors;
mod streams;
mod support;
mod svmlight;
#[path = "../../examples/own/svrg.rs"]
mod svrg;
#[cfg(all(feature = "csv", feature = "serde"))]
mod table_statistics;
#[cfg(feature = "csv")]
mod tables;
mod textbook;
mod uncertainty;
mod validation;
