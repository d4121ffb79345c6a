//! An open table of text, which is parsed on all cores.

use std::io::Read;

use super::block::{Block, Sheet, Slot};
use super::dialect::{Dialect, read_start};
use super::gaps::GapWords;
use super::header::Header;
use super::marks::{Mark, Marks};
use super::rows::RowFormat;
use super::slabs::{Cut, Slabs};
use super::writer::Schema;
use crate::error::{Error, Result};
use crate::numeric::parallel;
use crate::text::parser::{Decoded, decode};

/// What the user says of how a table is written, where that is unclear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hints {
    pub header: Option<bool>,
    pub decimal_mark: Option<Mark>,
}

pub(crate) struct Cells<R> {
    slabs: Slabs<Decoded<R>>,
    format: RowFormat,
    /// It has the first rows, without the lines above them.
    dialect: Dialect,
    stated_mark: Option<Mark>,
    marks: Marks,
}

impl<R: Read> Cells<R> {
    /// It stands before the first row.
    pub fn open(input: R, name: String, hints: Hints, gaps: &GapWords) -> Result<Self> {
        let mut input = decode(input);
        let (start, complete) = read_start(&mut input).map_err(|cause| Error::io(&name, cause))?;
        let mut dialect = Dialect::detect(&start, complete)?;
        let header = Header::find(&dialect.lines, hints.header, gaps)?;
        let above = dialect.lines.drain(..header.skipped).next_back();
        let first_row = above.map_or(Cut::default(), |line| line.end);
        let separators = dialect.separators;
        Ok(Self {
            slabs: Slabs::new(start, first_row, (!complete).then_some(input), name, separators),
            format: RowFormat::new(header, separators.delimiter, Schema::new(gaps)),
            dialect,
            stated_mark: hints.decimal_mark,
            marks: Marks::default(),
        })
    }
}

impl<R: Read> Sheet for Cells<R> {
    fn header(&self) -> &Header {
        &self.format.header
    }

    fn choose(&mut self, slots: Vec<Slot>, keeps_empty_rows: bool) {
        let numeric =
            Vec::from_iter(slots.iter().filter(|slot| slot.is_numeric).map(|slot| slot.column));
        self.marks = Marks::new(&self.dialect, &numeric, self.stated_mark);
        numeric.into_iter().for_each(|column| self.format.is_numeric[column] = true);
        self.format.schema.slots = slots.into();
        self.format.keeps_empty_rows = keeps_empty_rows;
    }

    fn next_blocks(&mut self) -> Result<Vec<Block>> {
        let pieces = self.slabs.next_pieces()?;
        let (format, assumed) = (&self.format, self.marks);
        let attempts = parallel::map(&pieces, |&piece| format.read(piece, assumed));
        // What a piece shows of the decimal mark bears on those after it. That happens at most twice in a file.
        let confirm = |(attempt, piece)| {
            let block;
            (block, self.marks) =
                if self.marks == assumed { attempt } else { format.read(piece, self.marks) };
            block
        };
        Ok(attempts.into_iter().zip(pieces).map(confirm).collect())
    }

    fn position(&self) -> u64 {
        self.slabs.position.bytes
    }

    fn resume(&mut self, rows: Vec<u8>) {
        self.slabs.resume(rows);
    }
}
