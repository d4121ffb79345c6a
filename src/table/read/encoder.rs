//! From a table's rows to features and targets.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use super::codebook::{CellValue, Codebook, Entries};
use super::notice::Ledger;
use crate::data::{Row, RowBuffer};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::table::syntax::{Cells, Hints, OffsetPlace};
use crate::text::parser::{Parser, quoted};

/// Where a table has what an encoding needs.
#[derive(Clone, Debug)]
pub struct Places {
    pub features: Vec<usize>,
    pub target: Option<usize>,
    pub weights: Option<usize>,
    pub offset: Option<OffsetPlace>,
    /// Whether a level that the encoding lacks is an error. Otherwise it counts as the average row.
    pub closed: bool,
}

/// How to encode one file, on every pass over it.
pub struct EncodingPlan {
    pub codebook: Codebook,
    pub places: Places,
    pub hints: Hints,
    pub skips_missing_targets: bool,
    /// The ledger of the first complete pass.
    pub ledger: Arc<OnceLock<Ledger>>,
}

/// The one parser of a table's rows.
pub struct Encoder<R, T = f64> {
    cells: Cells<R>,
    plan: Arc<EncodingPlan>,
    entries: Entries<T>,
}

impl<R: Read, T: Real> Encoder<R, T> {
    pub fn open(input: R, name: String, plan: Arc<EncodingPlan>) -> Result<Self> {
        let cells = Cells::open(input, name, plan.hints, &plan.codebook.gap_words)?;
        Ok(Self::new(cells, plan))
    }

    /// `cells` stands before the first row.
    pub fn new(mut cells: Cells<R>, plan: Arc<EncodingPlan>) -> Self {
        let EncodingPlan { codebook, places, .. } = &*plan;
        let numeric = places.features.iter().enumerate().filter(|&(at, _)| codebook.is_numeric(at));
        let target = places.target.filter(|_| codebook.labels.is_none());
        cells.expect_numbers(
            numeric
                .map(|(_, &column)| column)
                .chain(target)
                .chain(places.weights)
                .chain(places.offset.map(|place| place.column)),
        );
        if places.target.is_none() {
            cells.keep_empty_rows();
        }
        Self { cells, plan, entries: Entries::default() }
    }

    /// The next row of a file that is to be predicted, with a ledger of its own.
    pub fn next_features(&mut self) -> Result<Option<(Row<'_, T>, Ledger)>> {
        if !self.cells.advance()? {
            return Ok(None);
        }
        self.features()?;
        let offset = self.offset()?;
        let ledger = std::mem::take(&mut self.entries.ledger);
        Ok(Some((self.plan.codebook.row(&self.entries).with_offset(offset), ledger)))
    }

    fn offset(&mut self) -> Result<f64> {
        self.cells.offset(self.plan.places.offset, &self.plan.codebook.gap_words)
    }

    fn target(&mut self, column: usize) -> Result<f64> {
        let cells = &mut self.cells;
        let codebook = &self.plan.codebook;
        if let (None, Some(number)) =
            (&codebook.labels, cells.plain_number(column, &codebook.gap_words))
        {
            return Ok(number);
        }
        let text = cells.text(column);
        let reason = match &codebook.labels {
            _ if codebook.is_gap(&text) => MISSING_TARGET.into(),
            Some(labels) => match labels.of_text(&text) {
                Ok(Some(class)) => return Ok(class as f64),
                Ok(None) => format!(
                    "{} is not among the classes that set up the model (`with_classes`)",
                    quoted(&text)
                ),
                Err(doubt) => doubt,
            },
            None if codebook.is_strict || text.chars().any(|c| c.is_ascii_digit()) => {
                return cells.number(column);
            }
            None => format!(
                "the target {} is not a number; for labels, use the logistic or softmax loss, or name another target (`with_target`)",
                quoted(&text)
            ),
        };
        Err(cells.error(column, reason))
    }

    fn features(&mut self) -> Result<()> {
        let cells = &mut self.cells;
        let entries = &mut self.entries;
        let EncodingPlan { codebook, places, .. } = &*self.plan;
        entries.indices.clear();
        entries.values.clear();
        if codebook.is_strict {
            for &column in &places.features {
                entries.values.push(cells.number(column)?);
            }
            return Ok(());
        }
        for (at, &column) in places.features.iter().enumerate() {
            let numeric = codebook.is_numeric(at);
            let plain =
                if numeric { cells.plain_number(column, &codebook.gap_words) } else { None };
            let encoded = match plain {
                Some(number) => codebook.encode(at, CellValue::Number(number), entries),
                None if codebook.is_gap(&cells.text(column)) => {
                    codebook.encode(at, CellValue::Gap, entries)
                }
                None if numeric => {
                    codebook.encode(at, CellValue::Number(cells.number(column)?), entries)
                }
                None => codebook.encode(at, CellValue::Word(&cells.text(column)), entries),
            };
            if !encoded.map_err(|reason| cells.error(column, reason))? && places.closed {
                let level = quoted(&cells.text(column));
                return Err(cells.error(column, format!("{level} is a new level, and this input is read only once; save it to a file")));
            }
        }
        Ok(())
    }

    /// Moves to the next row that is not skipped, or returns `false` at the end.
    fn advance(&mut self) -> Result<bool> {
        let skipped_if_missing =
            self.plan.places.target.filter(|_| self.plan.skips_missing_targets);
        while self.cells.advance()? {
            if !skipped_if_missing
                .is_some_and(|column| self.plan.codebook.is_gap(&self.cells.text(column)))
            {
                return Ok(true);
            }
            self.entries.ledger.skipped_rows += 1;
        }
        self.plan.ledger.get_or_init(|| self.entries.ledger.clone());
        Ok(false)
    }
}

pub const MISSING_TARGET: &str =
    "the target is missing; fill it in, or skip such rows (`skipping_missing_targets`)";

impl<R: Read, T: Real> Parser<T> for Encoder<R, T> {
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool> {
        if !self.advance()? {
            return Ok(false);
        }
        let weight = self.cells.weight(self.plan.places.weights)?;
        let mut target = 0.0;
        let mut offset = 0.0;
        if weight == 0.0 && !self.plan.codebook.is_strict {
            // The row is absent, so its cells may hold anything.
            self.entries.indices.clear();
            self.entries.values =
                vec![T::zero(); if self.plan.codebook.sparse { 0 } else { rows.n_features() }];
        } else {
            self.features()?;
            offset = self.offset()?;
            target = self
                .plan
                .places
                .target
                .map_or(Ok::<_, Error>(0.0), |column| self.target(column))?;
        }
        rows.push(self.plan.codebook.row(&self.entries).with_offset(offset), &[target], weight);
        Ok(true)
    }

    fn position(&self) -> u64 {
        self.cells.position()
    }

    fn resume(&mut self, rows: Vec<u8>) {
        self.cells.resume(rows);
    }
}
