//! One row as a learner sees it: its columns, its parabola, and the prior on its weights.

pub mod columns;
pub mod parabola;
pub mod prior;
pub mod root;
