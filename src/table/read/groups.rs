//! Numbering the groups that a table's rows belong to.

use std::collections::HashMap;
use std::io::Read;

use super::spelling::{canonical, loose};
use crate::error::Result;
use crate::table::syntax::{Cells, GapWords};

pub struct Groups {
    column: usize,
    numbers: HashMap<String, usize>,
    pub of_rows: Vec<usize>,
}

impl Groups {
    pub fn new(column: usize) -> Self {
        Self { column, numbers: HashMap::new(), of_rows: Vec::new() }
    }

    /// Adds the present row, which has this `weight`.
    pub fn add(&mut self, cells: &Cells<impl Read>, gaps: &GapWords, weight: f64) -> Result<()> {
        let cell = cells.text(self.column);
        if weight > 0.0 && gaps.contains(&cell) {
            let reason = "the row's group is missing; fill it in, or say that this is no gap (`with_missing`)";
            return Err(cells.error(self.column, reason.into()));
        }
        // To split one group would leak, while to join two does no harm. So case and form do not count.
        let name = loose(&canonical(&cell));
        let next = self.numbers.len();
        self.of_rows.push(*self.numbers.entry(name).or_insert(next));
        Ok(())
    }
}
