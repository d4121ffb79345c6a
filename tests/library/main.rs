//! The library, used from outside. It is one program, so that the generic code is compiled once.

mod answers;
mod auto;
mod bad_input;
mod baseline;
mod batches;
#[allow(dead_code, reason = "only its loss is used")]
#[path = "../../examples/censored.rs"]
mod censored;
#[cfg(feature = "serde")]
mod checkpoints;
#[cfg(feature = "timely")]
mod cluster;
mod conformance;
mod coverage;
mod curves;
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
#[cfg(feature = "csv")]
mod large_tables;
mod likelihoods;
mod limits;
mod losses;
#[allow(dead_code, reason = "only its loss is used")]
#[path = "../../examples/mean_and_variance.rs"]
mod mean_and_variance;
mod merging;
mod methods;
#[allow(dead_code, reason = "only its loss is used")]
#[path = "../../examples/negative_binomial.rs"]
mod negative_binomial;
#[path = "../../examples/own/network.rs"]
mod network;
mod offsets;
mod online;
mod online_lasso;
mod online_rarities;
#[allow(dead_code, reason = "only its loss is used")]
#[path = "../../examples/ordinal.rs"]
mod ordinal;
mod own_parts;
mod progress;
#[cfg(all(feature = "csv", feature = "serde"))]
mod raw_tables;
mod recovery;
mod reference;
mod resources;
mod retreats;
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
