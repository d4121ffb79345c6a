//! What rows add to the learner's counts and its sample.
//!
//! A tally is made without changing the learner. So threads and machines can each tally their own
//! rows, and the learner absorbs the tallies afterwards.

use super::kept::{KeptRow, SparseRows};
use crate::online::warm::Evidence;
use crate::portable::*;

/// What a store has found out about one row.
#[derive(Clone, Copy)]
pub struct RowOutcome {
    pub target: f64,
    /// Its weight, relative to that of the first row.
    pub weight: f64,
    /// How much older rows have faded by its end.
    pub growth: f64,
    pub is_wild: bool,
    /// The learner's loss before the row, and the size of its slope.
    pub loss: f64,
    pub slope: f64,
    /// The size of the slope at the best constant.
    pub constant_slope: f64,
    /// `xᵀPx`, or zero for a wild row.
    pub variance: f64,
}

/// The plain numbers of a tally.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowSums {
    pub rows: u64,
    pub wild_rows: u64,
    /// The rows' weight, each multiplied by its [growth](RowOutcome::growth).
    pub weight: f64,
    pub variance: f64,
    /// The learner's gains over a warm start.
    pub lead: Evidence,
}

#[derive(Clone, Debug, Default)]
pub struct RowTally {
    pub sums: RowSums,
    /// The rows that may enter the sample, and their features.
    pub candidates: Vec<KeptRow>,
    pub features: SparseRows,
    /// Slots that are not admitted yet, each with the distance of a value from its origin.
    pub new_values: Vec<(usize, f64)>,
}

impl RowTally {
    /// Adds the tally of the rows that come next.
    pub fn append(&mut self, later: &Self) {
        let sums = &mut self.sums;
        sums.rows += later.sums.rows;
        sums.wild_rows += later.sums.wild_rows;
        sums.weight += later.sums.weight;
        sums.variance += later.sums.variance;
        sums.lead.join(later.sums.lead);
        self.candidates.extend(&later.candidates);
        (0..later.candidates.len()).for_each(|at| self.features.push(later.features.row(at)));
        self.new_values.extend(&later.new_values);
    }
}
