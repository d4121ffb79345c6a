//! From cells to features and targets.
//!
//! `reader` runs a `survey` of the table, whose `tally` of each column yields an `encoding`. The `encoder` then turns
//! each row into numbers by a `plan`, which looks cells up in a `codebook`. `strict` is the same reader without the
//! survey: it expects a number in every cell.

pub mod classes;
pub mod codebook;
pub mod encoded;
mod encoder;
pub mod encoding;
pub mod family;
mod groups;
pub mod input;
pub mod notice;
mod places;
pub mod plan;
pub mod reader;
mod rereading;
mod settings;
mod sparse;
mod spelling;
pub mod strict;
pub mod survey;
mod tally;
