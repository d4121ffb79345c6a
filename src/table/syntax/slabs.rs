//! Reading a table's text a slab at a time, and cutting each slab into pieces of whole rows.

use std::io::{ErrorKind, Read};

use super::records::{Separators, TOO_LONG};
use crate::error::{Error, Result};
use crate::text::parser::{MAX_LINE_BYTES, Rest, line_error};

/// The most text in one read. It is long enough to repay waking the threads.
const SLAB_BYTES: usize = 4 << 20;
/// A piece has about this much text. Each piece lists its own words, so shorter ones would repeat more of that work.
const PIECE_BYTES: usize = 128 << 10;

/// Whole rows, which one thread parses.
#[derive(Clone, Copy)]
pub(super) struct TextPiece<'a> {
    pub text: &'a [u8],
    pub start: Cut,
    pub n_lines: usize,
}

/// A place between two rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub bytes: u64,
    /// The line ends before it.
    pub lines: u64,
}

pub(super) struct Slabs<R> {
    input: Rest<R>,
    name: String,
    separators: Separators,
    /// The text from `given` to `filled` has been read, and not yet given out.
    buffer: Vec<u8>,
    given: usize,
    filled: usize,
    /// Where that text starts in the file.
    pub position: Cut,
}

impl<R: Read> Slabs<R> {
    /// The rows begin at `position` in `start`, and go on in `rest`.
    pub fn new(
        mut start: Vec<u8>,
        position: Cut,
        rest: Option<R>,
        name: String,
        separators: Separators,
    ) -> Self {
        separators.normalize(&mut start);
        let (given, filled) = (position.bytes as usize, start.len());
        Self { input: Rest(rest), name, separators, buffer: start, given, filled, position }
    }

    pub fn resume(&mut self, rows: Vec<u8>) {
        *self = Self::new(rows, Cut::default(), None, self.name.clone(), self.separators);
    }

    /// The next pieces, or none at the end. It does not wait for more input while it has a whole row.
    pub fn next_pieces(&mut self) -> Result<Vec<TextPiece<'_>>> {
        let mut cutter = Cutter { delimiter: self.separators.delimiter, ..Cutter::default() };
        loop {
            let text = &self.buffer[self.given..self.filled];
            cutter.scan(&text[..text.len().min(cutter.scanned + SLAB_BYTES)]);
            if !cutter.cuts.is_empty() {
                break;
            }
            if cutter.scanned - cutter.row_start.bytes as usize > MAX_LINE_BYTES {
                return Err(line_error(self.position.lines + cutter.row_start.lines + 1, TOO_LONG));
            }
            if cutter.scanned == text.len() && self.read_more()? == 0 {
                cutter.cut_at(Cut { bytes: cutter.scanned as u64, lines: cutter.lines });
                break;
            }
        }
        let mut last = Cut::default();
        let piece = |cut: Cut| {
            let text = &self.buffer[self.given..][..(cut.bytes - last.bytes) as usize];
            let piece = TextPiece {
                text,
                start: self.position,
                n_lines: (cut.lines - last.lines) as usize,
            };
            self.given += text.len();
            self.position.bytes += text.len() as u64;
            self.position.lines += piece.n_lines as u64;
            last = cut;
            piece
        };
        Ok(cutter.cuts.into_iter().map(piece).collect())
    }

    /// Makes one read, and returns its length.
    fn read_more(&mut self) -> Result<usize> {
        if self.given > 0 {
            self.buffer.copy_within(self.given..self.filled, 0);
            (self.given, self.filled) = (0, self.filled - self.given);
        }
        // Reads grow with the text so far, so that a short file needs little memory.
        let room = (self.position.bytes as usize).saturating_add(self.filled).clamp(1, SLAB_BYTES);
        self.buffer.resize(self.buffer.len().max(self.filled + room), 0);
        let length = loop {
            match self.input.read(&mut self.buffer[self.filled..][..room]) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                read => break read.map_err(|cause| Error::io(&self.name, cause))?,
            }
        };
        if length == 0 {
            self.input = Rest(None);
        }
        self.separators.normalize(&mut self.buffer[self.filled..][..length]);
        self.filled += length;
        Ok(length)
    }
}

/// Finds the line ends that are outside quotes.
///
/// It follows the `csv` crate: a quote opens a cell only at the cell's start, and two quotes in such a cell stand for one.
#[derive(Default)]
struct Cutter {
    delimiter: u8,
    scanned: usize,
    lines: u64,
    is_quoted: bool,
    /// The place after the last closing quote.
    after_quote: usize,
    row_start: Cut,
    cuts: Vec<Cut>,
}

impl Cutter {
    /// Goes on to the end of `text`, and cuts it up to its last whole row.
    fn scan(&mut self, text: &[u8]) {
        let first = std::mem::replace(&mut self.scanned, text.len());
        let mut last_end = Cut::default();
        for at in memchr::memchr2_iter(b'"', b'\n', &text[first..]).map(|at| first + at) {
            if text[at] == b'"' {
                self.pass_quote(text, at);
                continue;
            }
            self.lines += 1;
            if self.is_quoted {
                continue;
            }
            let row = &text[self.row_start.bytes as usize..at];
            self.row_start = Cut { bytes: at as u64 + 1, lines: self.lines };
            let length = at - self.last_cut() as usize;
            // An empty line stays with the next row, which decides whether it is an error.
            if !row.trim_ascii_start().is_empty() || length > MAX_LINE_BYTES {
                last_end = self.row_start;
                if length >= PIECE_BYTES {
                    self.cut_at(last_end);
                }
            }
        }
        self.cut_at(last_end);
    }

    fn pass_quote(&mut self, text: &[u8], at: usize) {
        if std::mem::take(&mut self.is_quoted) {
            self.after_quote = at + 1;
        } else {
            self.is_quoted =
                at == self.after_quote || [self.delimiter, b'\n'].contains(&text[at - 1]);
        }
    }

    fn last_cut(&self) -> u64 {
        self.cuts.last().map_or(0, |cut| cut.bytes)
    }

    fn cut_at(&mut self, cut: Cut) {
        if cut.bytes > self.last_cut() {
            self.cuts.push(cut);
        }
    }
}
