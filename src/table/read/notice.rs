//! What was done about cells and rows that could not be used as they stood.

use std::collections::BTreeMap;
use std::fmt;

use super::encoding::EncodedColumn;
use crate::text::parser::{quoted, quoted_list};

/// A notice names at most this many levels.
const MAX_EXAMPLES: usize = 5;

/// Something that the user should know about some rows. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Gaps were filled with the average of the rows that set up the model.
    FilledGaps {
        /// The column's name.
        column: String,
        /// The number of gaps.
        count: u64,
    },
    /// Levels that training never saw were taken for the average row.
    UnseenLevels {
        /// The column's name.
        column: String,
        /// The number of cells.
        count: u64,
        /// The first few of those levels.
        examples: Vec<String>,
    },
    /// Rows without a target were [skipped](crate::table::Reader::skipping_missing_targets).
    SkippedRows {
        /// The number of rows.
        count: u64,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FilledGaps { column, count } => {
                write!(f, "gaps in {} that were filled with the average: {count}", quoted(column))
            }
            Self::UnseenLevels { column, count, examples } => write!(
                f,
                "unseen levels in {}, such as {}, that count as the average row: {count}",
                quoted(column),
                quoted_list(examples)
            ),
            Self::SkippedRows { count } => write!(f, "rows skipped for a missing target: {count}"),
        }
    }
}

/// The counts behind the notices, by column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    gaps: BTreeMap<usize, u64>,
    unseen: BTreeMap<usize, (u64, Vec<String>)>,
    pub skipped_rows: u64,
}

impl Ledger {
    pub fn add_gap(&mut self, column: usize) {
        *self.gaps.entry(column).or_default() += 1;
    }

    pub fn add_unseen(&mut self, column: usize, level: &str) {
        self.unseen.entry(column).or_default().0 += 1;
        self.add_example(column, level);
    }

    fn add_example(&mut self, column: usize, level: &str) {
        let (_, examples) = self.unseen.entry(column).or_default();
        if examples.len() < MAX_EXAMPLES && examples.iter().all(|known| known != level) {
            examples.push(level.into());
        }
    }

    /// Adds the ledger of `later` rows.
    pub fn add(&mut self, later: &Self) {
        self.skipped_rows += later.skipped_rows;
        for (&column, count) in &later.gaps {
            *self.gaps.entry(column).or_default() += count;
        }
        for (&column, (count, levels)) in &later.unseen {
            self.unseen.entry(column).or_default().0 += count;
            levels.iter().for_each(|level| self.add_example(column, level));
        }
    }

    pub fn notices(&self, columns: &[EncodedColumn]) -> Vec<Notice> {
        let name = |at: &usize| columns[*at].name.clone();
        let gaps =
            self.gaps.iter().map(|(at, &count)| Notice::FilledGaps { column: name(at), count });
        let unseen = self.unseen.iter().map(|(at, (count, examples))| Notice::UnseenLevels {
            column: name(at),
            count: *count,
            examples: examples.clone(),
        });
        let skipped =
            (self.skipped_rows > 0).then_some(Notice::SkippedRows { count: self.skipped_rows });
        gaps.chain(unseen).chain(skipped).collect()
    }
}
