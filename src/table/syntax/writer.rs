//! Filling a block: deciding whether each cell is a number, a gap or a word.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::block::{Block, Slot, StoredWord, WordKind, cell_of_word};
use super::dialect::{looks_numeric, plain};
use super::gaps::GapWords;
use super::marks::Marks;
use super::records::text;

/// What all blocks of a table have in common.
#[derive(Default)]
pub(super) struct Schema {
    pub slots: Arc<[Slot]>,
    gaps: GapWords,
    /// The numbers that stand for a gap, such as −999.
    gap_codes: Vec<f64>,
}

impl Schema {
    pub fn new(gaps: &GapWords) -> Self {
        let gap_codes =
            gaps.0.iter().flatten().filter_map(|word| plain(word).parse().ok()).collect();
        Self { slots: Arc::default(), gaps: gaps.clone(), gap_codes }
    }

    #[inline]
    pub fn is_gap_code(&self, number: f64) -> bool {
        !self.gap_codes.is_empty() && self.gap_codes.contains(&number)
    }
}

pub(super) struct BlockWriter<'a> {
    pub block: Block,
    pub marks: Marks,
    schema: &'a Schema,
    /// The hashes and numbers of the block's words.
    known: HashTable<(u64, usize)>,
    hasher: DefaultHashBuilder,
}

impl<'a> BlockWriter<'a> {
    pub fn new(schema: &'a Schema, marks: Marks, expected_rows: usize) -> Self {
        let block = Block {
            slots: schema.slots.clone(),
            cells: Vec::with_capacity(expected_rows * schema.slots.len()),
            words: Vec::new(),
            letters: String::new(),
            origins: Vec::with_capacity(expected_rows),
            totals: Vec::new(),
            error: None,
        };
        Self { block, marks, schema, known: HashTable::new(), hasher: Default::default() }
    }

    /// What stands in the block for a cell that is `written` so.
    pub fn cell(&mut self, slot: usize, written: &[u8]) -> f64 {
        let has_letter_first = written.first().is_some_and(u8::is_ascii_alphabetic);
        // Most words are written just as they are stored, and need neither parsing nor decoding.
        if has_letter_first && let Ok(cell) = self.find(slot, written) {
            return cell;
        }
        match self.schema.slots[slot].is_numeric.then(|| self.marks.read_usual(written)).flatten() {
            Some(number) if !self.schema.is_gap_code(number) => number,
            _ => self.cell_of_text(slot, &text(written)),
        }
    }

    /// The cell of a word that the block has already, or else the word's hash.
    #[inline]
    fn find(&self, slot: usize, text: &[u8]) -> Result<f64, u64> {
        let hash = self.hasher.hash_one((slot, text));
        let Block { words, letters, .. } = &self.block;
        let is_same = |&(_, index): &(u64, usize)| {
            words[index].slot == slot && letters.as_bytes()[words[index].letters.clone()] == *text
        };
        self.known.find(hash, is_same).map(|&(_, index)| cell_of_word(index)).ok_or(hash)
    }

    fn cell_of_text(&mut self, slot: usize, text: &str) -> f64 {
        let hash = match self.find(slot, text.as_bytes()) {
            Ok(cell) => return cell,
            Err(hash) => hash,
        };
        let may_be_number = || looks_numeric(text) || text.parse::<f64>().is_ok();
        let kind = if self.schema.gaps.contains(text) {
            WordKind::Gap
        } else if self.schema.slots[slot].is_numeric && may_be_number() {
            match self.marks.read(text) {
                Ok(number) if self.schema.is_gap_code(number) => WordKind::Gap,
                Ok(number) => return number,
                Err(complaint) => WordKind::BadNumber(Box::new(complaint)),
            }
        } else {
            WordKind::Plain
        };
        let Block { words, letters, .. } = &mut self.block;
        self.known.insert_unique(hash, (hash, words.len()), |&(hash, _)| hash);
        words.push(StoredWord { slot, letters: letters.len()..letters.len() + text.len(), kind });
        letters.push_str(text);
        cell_of_word(words.len() - 1)
    }
}
