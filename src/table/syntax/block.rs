//! Some rows of a table, with each cell as a number or as a word.

use std::ops::Range;
use std::sync::Arc;

use super::complaint::Complaint;
use super::header::Header;
use super::marks::why_no_number;
use crate::error::{Error, Result};
use crate::kernel::Real;

/// A table that is open: a text, or columns in memory.
pub(crate) trait Sheet {
    fn header(&self) -> &Header;

    /// Whether the column is known to hold words, even if they look like numbers.
    fn has_words(&self, _column: usize) -> bool {
        false
    }

    /// Says what the blocks are to hold. A row of empty cells has to be kept if each row is to get a prediction.
    fn choose(&mut self, slots: Vec<Slot>, keeps_empty_rows: bool);

    /// The next rows, in enough blocks to keep all cores busy. At the end there are none.
    fn next_blocks(&mut self) -> Result<Vec<Block>>;

    /// The bytes of text that have been made into blocks, with the header.
    fn position(&self) -> u64 {
        0
    }

    /// Goes on with other rows of the same text.
    fn resume(&mut self, _rows: Vec<u8>) {}
}

/// A place in each row of a block, and the table's column that fills it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub column: usize,
    /// If not, even a number is a word.
    pub is_numeric: bool,
}

pub(crate) struct Block {
    pub slots: Arc<[Slot]>,
    /// Row by row. Each is a finite number, or a NaN that [stands for a word](cell_of_word).
    pub(super) cells: Vec<f64>,
    /// The distinct words of each slot.
    pub(super) words: Vec<StoredWord>,
    /// Their texts, one after another.
    pub(super) letters: String,
    pub origins: Vec<RowOrigin>,
    /// The rows that start with a word such as "Total".
    pub totals: Vec<usize>,
    /// What is wrong with the row after the last.
    pub error: Option<Error>,
}

/// Where a row stands in the text.
#[derive(Clone, Copy)]
pub(crate) struct RowOrigin {
    pub line: u64,
    /// The bytes up to its end.
    pub end: u64,
}

pub(super) struct StoredWord {
    pub slot: usize,
    pub letters: Range<usize>,
    pub kind: WordKind,
}

/// A cell that is no number.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    /// Its number among the block's words.
    pub index: usize,
    pub slot: usize,
    pub text: &'a str,
    pub kind: &'a WordKind,
}

pub(crate) enum WordKind {
    Plain,
    Gap,
    /// It looks like a number, but cannot be read as one.
    BadNumber(Box<Complaint>),
}

/// The bits of a quiet NaN. Its lower half is free to hold a word's number.
const WORD: u64 = 0x7ff8 << 48;

/// With words as NaNs, a row of numbers is a plain slice that needs no unpacking.
pub(super) fn cell_of_word(index: usize) -> f64 {
    f64::from_bits(WORD | index as u64)
}

#[inline]
pub(crate) fn word_in(cell: f64) -> Option<usize> {
    cell.is_nan().then_some(cell.to_bits() as u32 as usize)
}

impl Block {
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.slots.len()..][..self.slots.len()]
    }

    /// The cell's number, or else its word.
    #[inline]
    pub fn cell(&self, row: usize, slot: usize) -> Result<f64, Word<'_>> {
        let cell = self.row(row)[slot];
        word_in(cell).map_or(Ok(cell), |index| Err(self.word(index)))
    }

    /// The cell's number. Anything else is an error.
    #[inline]
    pub fn number(&self, row: usize, slot: usize) -> Result<f64> {
        self.cell(row, slot).map_err(|word| self.blame(row, slot, word.why_no_number::<f64>()))
    }

    #[inline]
    pub fn word(&self, index: usize) -> Word<'_> {
        let StoredWord { slot, letters, kind } = &self.words[index];
        Word { index, slot: *slot, text: &self.letters[letters.clone()], kind }
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = Word<'_>> {
        (0..self.words.len()).map(|index| self.word(index))
    }

    #[cold]
    pub fn blame(&self, row: usize, slot: usize, complaint: impl Into<Complaint>) -> Error {
        complaint.into().at(self.origins[row].line, self.slots[slot].column)
    }
}

impl Word<'_> {
    pub fn is_gap(&self) -> bool {
        matches!(self.kind, WordKind::Gap)
    }

    pub fn why_no_number<N: Real>(&self) -> Complaint {
        match self.kind {
            WordKind::BadNumber(complaint) => (**complaint).clone(),
            _ => why_no_number::<N>(self.text).into(),
        }
    }
}
