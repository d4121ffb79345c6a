//! Cells and line numbers from the `csv` crate, within limits.

use std::borrow::Cow;
use std::io::{Chain, Read};
use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use crate::error::Result;
use crate::text::parser::{MAX_LINE_BYTES, line_error};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1 << 20;

pub(super) const TOO_LONG: &str =
    "the row is longer than the limit of 32 MiB, or a quote is never closed";

/// What parts a table's cells and lines.
#[derive(Clone, Copy)]
pub(super) struct Separators {
    pub delimiter: u8,
    /// Whether lines end with `\r` alone.
    pub lone_returns: bool,
}

impl Separators {
    /// Makes every line end with `\n`. Where spaces part the cells, it turns tabs into spaces.
    pub fn normalize(self, text: &mut [u8]) {
        for (applies, from, to) in
            [(self.lone_returns, b'\r', b'\n'), (self.delimiter == b' ', b'\t', b' ')]
        {
            if applies {
                text.iter_mut().for_each(|byte| *byte = if *byte == from { to } else { *byte });
            }
        }
    }
}

/// A text between some line ends.
type Padded<'a> = Chain<Chain<&'a [u8], &'a [u8]>, &'a [u8]>;

pub(super) struct Records<'a> {
    reader: csv::Reader<Padded<'a>>,
    text: &'a [u8],
    first_line: u64,
    record: ByteRecord,
    delimiter: u8,
    /// Room to take the empty cells out of a record, where runs of spaces part them.
    spare: ByteRecord,
    /// The position before the present record.
    start: usize,
    /// Whether a record of empty cells counts. A line with nothing on it never does.
    pub keeps_empty_rows: bool,
}

impl<'a> Records<'a> {
    /// `text` has been [normalized](Separators::normalize).
    pub fn new(text: &'a [u8], delimiter: u8, first_line: u64) -> Self {
        // The line end in front keeps the crate from dropping a byte-order mark. The first one behind ends the last
        // record, and only an open quote takes in the second. A `\r` is trimmed with the spaces.
        let input = b"\n".as_slice().chain(text).chain(b"\n\n".as_slice());
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .from_reader(input);
        let [record, spare] = Default::default();
        Self {
            reader,
            text,
            first_line,
            record,
            delimiter,
            spare,
            start: 0,
            keeps_empty_rows: false,
        }
    }

    /// The bytes of the text up to the end of the present record.
    pub fn position(&self) -> usize {
        (self.reader.position().byte() as usize).saturating_sub(1).min(self.text.len())
    }

    fn has_open_quote(&self) -> bool {
        self.reader.position().byte() as usize > self.text.len() + 2
    }

    /// A cell that seems to run from one stray quote to another, over rows of `width` cells.
    pub fn swallowing_cell(&self, width: usize) -> Option<usize> {
        if !self.record.as_slice().contains(&b'\n') {
            return None;
        }
        let mut cells = self.cells();
        cells.position(|cell| {
            cell.contains(&b'\n')
                && (!self.is_written_whole(cell) || self.has_shape_of_rows(cell, width))
        })
    }

    /// The present record as the file has it.
    fn written(&self) -> &[u8] {
        &self.text[self.start..self.position()]
    }

    /// Whether the file has `cell` in one piece. If not, text follows its closing quote.
    fn is_written_whole(&self, cell: &[u8]) -> bool {
        let written = self.written();
        let escaped = cell.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
        let mut quotes = (0..written.len()).filter(|&at| written[at] == b'"');
        quotes.any(|at| written[at + 1..].trim_ascii_start().starts_with(&escaped))
    }

    /// Whether `cell` has as many delimiters as its lines would as rows. A single one proves nothing.
    fn has_shape_of_rows(&self, cell: &[u8], width: usize) -> bool {
        let lines =
            cell.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).count();
        // A space follows a comma in a sentence, so that one counts only if rows are written so too.
        let is_spaced = self.is_prose();
        let parts = |pair: &&[u8]| pair[0] == self.delimiter && (is_spaced || pair[1] != b' ');
        let delimiters = cell.windows(2).filter(parts).count()
            + usize::from(cell.last() == Some(&self.delimiter));
        delimiters >= ((lines - 1) * (width - 1)).max(2)
    }

    /// Moves to the next record that is not blank, or returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            self.start = self.position();
            // Reading from memory cannot fail, and a flexible reader takes any text.
            if !self.reader.read_byte_record(&mut self.record).unwrap_or(false) {
                return Ok(false);
            }
            if self.delimiter == b' ' {
                self.spare.clear();
                self.spare.extend(self.record.iter().filter(|cell| !cell.trim_ascii().is_empty()));
                std::mem::swap(&mut self.record, &mut self.spare);
            }
            let reason = if self.written().trim_ascii().len() > MAX_LINE_BYTES {
                TOO_LONG
            } else if self.has_open_quote() {
                "a quote is never closed"
            } else if self.record.len() > MAX_COLUMNS {
                "the row has more than the limit of 1048576 columns"
            } else if self.is_blank() {
                continue;
            } else {
                return Ok(true);
            };
            return Err(line_error(self.line(), reason));
        }
    }

    fn is_blank(&self) -> bool {
        let has_cells = || self.len() > 1 || self.written().contains(&b'"');
        self.cells().all(<[u8]>::is_empty) && !(self.keeps_empty_rows && has_cells())
    }

    /// The line after the present record.
    pub fn next_line(&self) -> u64 {
        self.first_line + self.reader.position().line() - 2
    }

    /// The line on which the present record starts.
    pub fn line(&self) -> u64 {
        let inside = self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.next_line() - inside - u64::from(!self.has_open_quote())
    }

    /// Sets `spans` to those of the first cells, in the bytes that it returns.
    pub fn spans(&self, spans: &mut [Range<usize>]) -> &[u8] {
        for (column, span) in spans.iter_mut().enumerate() {
            *span = self.record.range(column).unwrap_or_default();
        }
        self.record.as_slice()
    }

    pub fn len(&self) -> usize {
        self.record.len()
    }

    pub fn is_prose(&self) -> bool {
        self.len() > 1 && self.record.iter().skip(1).all(|cell| cell.starts_with(b" "))
    }

    pub fn cell(&self, column: usize) -> &[u8] {
        self.record.get(column).unwrap_or_default().trim_ascii()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.record.iter().map(<[u8]>::trim_ascii)
    }
}

/// A cell's text, without spaces of any kind around it, or the quotes that follow a space.
pub(super) fn text(cell: &[u8]) -> Cow<'_, str> {
    fn bare(text: &str) -> &str {
        let text = text.trim();
        text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(text, str::trim)
    }
    if let Ok(text) = str::from_utf8(cell) {
        return bare(text).into();
    }
    // Bytes that are not UTF-8 are spelled out, so that cells which differ in them stay apart.
    let pieces = cell
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
    bare(&pieces.collect::<String>()).to_owned().into()
}
