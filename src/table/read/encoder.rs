//! Encoding a table's rows: all at once into memory, or one by one for a stream.

use std::collections::VecDeque;
use std::sync::Arc;

use super::codebook::Entries;
use super::notice::Ledger;
use super::plan::{CodedBlock, EncodingPlan};
use crate::data::{Dataset, RowBuffer};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::numeric::parallel;
use crate::table::syntax::{Block, Sheet};
use crate::text::parser::Parser;

/// This many blocks are encoded at once. Their rows still fit the cache when they are joined.
const BLOCKS_AT_ONCE: usize = 32;

/// Encodes the blocks that `next_blocks` gives, on all cores, until it gives none.
pub fn encode_all<T: Real>(
    plan: &EncodingPlan,
    n_features: usize,
    mut next_blocks: impl FnMut() -> Result<Vec<Block>>,
) -> Result<Dataset<'static, T>> {
    let (mut rows, mut ledger) = (RowBuffer::new(n_features), Ledger::default());
    let mut parts = vec![RowBuffer::default(); BLOCKS_AT_ONCE];
    loop {
        let mut blocks = plan.look_up(next_blocks()?);
        if blocks.is_empty() {
            plan.ledger.get_or_init(|| ledger);
            return rows.into_dataset().ok_or(Error::Empty);
        }
        let n_rows = rows.len() + blocks.iter().map(|coded| coded.block.len()).sum::<usize>();
        for group in blocks.chunks_mut(BLOCKS_AT_ONCE) {
            let parts = &mut parts[..group.len()];
            let outcomes = parallel::refill(parts, |at, part| {
                let mut entries = Entries::default();
                part.reset(n_features);
                for row in 0..group[at].block.len() {
                    plan.encode(&group[at], row, &mut entries, part)?;
                }
                Ok(entries.ledger)
            });
            for (outcome, coded) in outcomes.into_iter().zip(group) {
                ledger.add(&outcome?);
                coded.block.error.take().map_or(Ok(()), Err)?;
            }
            rows.append(&Vec::from_iter(parts.iter()), n_rows);
        }
    }
}

/// The one parser of a table's rows.
pub struct Encoder<S: ?Sized, T = f64> {
    sheet: Box<S>,
    plan: Arc<EncodingPlan>,
    blocks: VecDeque<CodedBlock>,
    /// The next row of the first block.
    row: usize,
    position: u64,
    entries: Entries<T>,
}

impl<S: Sheet + ?Sized, T: Real> Encoder<S, T> {
    /// `sheet` has just been opened.
    pub fn new(mut sheet: Box<S>, plan: Arc<EncodingPlan>) -> Self {
        plan.prepare(&mut *sheet);
        let position = sheet.position();
        Self { sheet, plan, blocks: VecDeque::new(), row: 0, position, entries: Entries::default() }
    }

    pub fn read_all(mut self, n_features: usize) -> Result<Dataset<'static, T>> {
        encode_all(&self.plan, n_features, || self.sheet.next_blocks())
    }

    /// Makes the first block one that has a row left, or returns `false` at the end.
    #[inline]
    fn find_row(&mut self) -> Result<bool> {
        while self.blocks.front().is_none_or(|coded| self.row == coded.block.len()) {
            self.row = 0;
            if let Some(finished) = self.blocks.pop_front() {
                finished.block.error.map_or(Ok(()), Err)?;
                continue;
            }
            self.blocks = self.plan.look_up(self.sheet.next_blocks()?).into();
            if self.blocks.is_empty() {
                self.position = self.sheet.position();
                self.plan.ledger.get_or_init(|| self.entries.ledger.clone());
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl<S: Sheet + ?Sized, T: Real> Parser<T> for Encoder<S, T> {
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool> {
        while self.find_row()? {
            let (coded, row) = (&self.blocks[0], self.row);
            self.row += 1;
            self.position = coded.block.origins[row].end;
            if self.plan.encode(coded, row, &mut self.entries, rows)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn resume(&mut self, rows: Vec<u8>) {
        self.sheet.resume(rows);
        self.blocks.clear();
    }
}
