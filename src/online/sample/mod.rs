//! The kept rows, and the scales that they show.

pub mod design;
pub mod kept;
pub mod noise;
pub mod scored;
pub mod survey;
pub mod tally;
