//! From one row of a block to features and a target.

use std::sync::{Arc, OnceLock};

use super::codebook::{CellValue, Codebook, Entries};
use super::notice::Ledger;
use super::places::{Other, Places};
use crate::data::{Row, RowBuffer};
use crate::error::Result;
use crate::kernel::Real;
use crate::numeric::parallel;
use crate::remedy::Remedy;
use crate::table::syntax::{Block, Complaint, Hints, Sheet, Word, word_in};
use crate::text::parser::{not_a_number, quoted};

/// How to encode one file, on every pass over it.
pub struct EncodingPlan {
    pub codebook: Codebook,
    pub places: Places,
    pub hints: Hints,
    /// The ledger of the first complete pass.
    pub ledger: Arc<OnceLock<Ledger>>,
}

/// A block whose words have been looked up.
pub struct CodedBlock {
    pub block: Block,
    /// For each word, its level or its class, if it has one.
    codes: Vec<Option<usize>>,
}

pub fn missing_target() -> Complaint {
    Complaint::new(
        "the target is missing",
        &[Remedy::Edit("fill it in"), Remedy::SkipMissingTargets],
    )
}

impl EncodingPlan {
    /// Tells a sheet that has just been opened which cells are needed.
    pub fn prepare(&self, sheet: &mut (impl Sheet + ?Sized)) {
        let Self { codebook, places, .. } = self;
        let slots = places.slots(|at| codebook.is_numeric(at), codebook.labels.is_some());
        sheet.choose(slots, places.columns.target.is_none());
    }

    /// For each word of `block`, its level or its class.
    fn codes(&self, block: &Block) -> Vec<Option<usize>> {
        let code = |word: Word| match &self.codebook.labels {
            _ if word.is_gap() => None,
            _ if word.slot < self.places.columns.features.len() => {
                self.codebook.level(word.slot, word.text)
            }
            Some(labels) if Some(word.slot) == self.places.slot(Other::Target) => {
                labels.of_text(word.text).ok()?
            }
            _ => None,
        };
        block.words().map(code).collect()
    }

    pub fn look_up(&self, blocks: Vec<Block>) -> Vec<CodedBlock> {
        let codes = parallel::map(&blocks, |block| self.codes(block));
        blocks.into_iter().zip(codes).map(|(block, codes)| CodedBlock { block, codes }).collect()
    }

    /// Adds a row to `rows`, or returns `false` if it is skipped.
    #[inline]
    pub fn encode<T: Real>(
        &self,
        coded: &CodedBlock,
        row: usize,
        entries: &mut Entries<T>,
        rows: &mut RowBuffer<T>,
    ) -> Result<bool> {
        let Some(weight) = self.places.weight(&coded.block, row)? else {
            entries.ledger.skipped_rows += 1;
            return Ok(false);
        };
        if weight == 0.0 && !self.codebook.is_strict {
            // The row is absent, so its cells may hold anything.
            entries.indices.clear();
            entries.values =
                vec![T::zero(); if self.codebook.sparse { 0 } else { rows.n_features() }];
            rows.push(self.codebook.row(entries), &[0.0], weight);
        } else {
            rows.push(self.features(coded, row, entries)?, &[self.target(coded, row)?], weight);
        }
        Ok(true)
    }

    /// The row's features, with its offset. They are written to `entries`, whose ledger grows.
    #[inline]
    pub fn features<'a, T: Real>(
        &self,
        coded: &CodedBlock,
        row: usize,
        entries: &'a mut Entries<T>,
    ) -> Result<Row<'a, T>> {
        let cells = &coded.block.row(row)[..self.places.columns.features.len()];
        entries.indices.clear();
        entries.values.clear();
        let mut slot = 0;
        loop {
            slot += self.codebook.encode_numbers(slot, cells, entries);
            let Some(&cell) = cells.get(slot) else { break };
            match word_in(cell).and_then(|word| coded.codes[word]) {
                Some(level) => self.codebook.encode_level(slot, level, entries),
                None => self
                    .encode_other(coded.block.cell(row, slot), slot, entries)
                    .map_err(|complaint| coded.block.blame(row, slot, complaint))?,
            }
            slot += 1;
        }
        Ok(self.codebook.row(entries).with_offset(self.places.offset(&coded.block, row)?))
    }

    /// For a cell that is neither a known level nor a number in a column without gaps.
    fn encode_other<T: Real>(
        &self,
        cell: Result<f64, Word>,
        slot: usize,
        entries: &mut Entries<T>,
    ) -> Result<(), Complaint> {
        let value = match cell {
            Ok(number) if T::narrow(number).is_finite() => CellValue::Number(T::narrow(number)),
            Ok(large) => return Err(not_a_number::<T>(&format!("{large:e}")).into()),
            Err(word) if word.is_gap() && !self.codebook.is_strict => CellValue::Gap,
            Err(word) if self.codebook.is_numeric(slot) => return Err(word.why_no_number::<T>()),
            Err(word) => CellValue::Word(word.text),
        };
        match (self.codebook.encode(slot, value, entries)?, cell) {
            (false, Err(word)) if self.places.closed => Err(format!(
                "{} is a new level, and this input is read only once; save it to a file",
                quoted(word.text)
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// The row's target, which is 0 if there is no column for it.
    #[inline]
    fn target(&self, CodedBlock { block, codes }: &CodedBlock, row: usize) -> Result<f64> {
        let Some(slot) = self.places.slot(Other::Target) else { return Ok(0.0) };
        block.cell(row, slot).or_else(|word| match codes[word.index] {
            Some(class) => Ok(class as f64),
            None => Err(block.blame(row, slot, self.why_no_target(word))),
        })
    }

    fn why_no_target(&self, word: Word) -> Complaint {
        let text = quoted(word.text);
        match &self.codebook.labels {
            _ if self.codebook.is_strict => word.why_no_number::<f64>(),
            _ if word.is_gap() => missing_target(),
            Some(labels) => labels.of_text(word.text).err().map_or_else(
                || {
                    Complaint::new(
                        format!("{text} is not among the classes that set up the model"),
                        &[Remedy::ListClasses],
                    )
                },
                Complaint::from,
            ),
            None if word.text.contains(|c: char| c.is_ascii_digit()) => word.why_no_number::<f64>(),
            None => Complaint::new(
                format!("the target {text} is not a number"),
                &[Remedy::Edit("for labels, use the logistic or softmax loss"), Remedy::NameTarget],
            ),
        }
    }
}
