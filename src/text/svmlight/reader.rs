//! Reading svmlight text a slab at a time, and parsing each slab on all cores.

use std::io::{BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use super::line::{IndexRange, stated_first_index};
use super::piece::{Piece, first_line};
use crate::data::RowBuffer;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::numeric::parallel;
use crate::text::parser::{Decoded, MAX_LINE_BYTES, Parser, Rest, decode, line_error};

/// The most text in one read. It is long enough to repay waking the threads, and still fits the cache.
const SLAB_BYTES: usize = 1 << 20;
/// A piece has about this much text, so that a slab has work for many threads.
const PIECE_BYTES: usize = 32 << 10;

type Buffered<R> = BufReader<Chain<Cursor<Vec<u8>>, Rest<Decoded<R>>>>;

fn buffered<R: Read>(start: Vec<u8>, rest: Option<Decoded<R>>) -> Buffered<R> {
    BufReader::with_capacity(SLAB_BYTES, Cursor::new(start).chain(Rest(rest)))
}

pub struct Lines<R, T> {
    input: Buffered<R>,
    name: String,
    slab: Slab<T>,
    /// The piece and the row in it that come next.
    piece: usize,
    row: usize,
    /// The bytes and the lines before that piece.
    bytes: u64,
    lines: u64,
}

/// The lines of one read, parsed.
struct Slab<T> {
    /// Only the first `n_pieces` are in use. The others keep their memory.
    pieces: Vec<Piece<T>>,
    n_pieces: usize,
    range: IndexRange,
    /// Whether there has been no row yet.
    in_preamble: bool,
}

impl<R: Read, T: Real> Lines<R, T> {
    pub fn new(input: R, name: String, range: IndexRange) -> Self {
        let input = buffered(Vec::new(), Some(decode(input)));
        let slab = Slab { pieces: Vec::new(), n_pieces: 0, range, in_preamble: true };
        Self { input, name, slab, piece: 0, row: 0, bytes: 0, lines: 0 }
    }

    /// Parses the whole lines that one read brings. Returns `false` at the end of the input.
    fn read_slab(&mut self) -> Result<bool> {
        let text = match self.input.fill_buf() {
            Ok([]) => return Ok(false),
            Ok(text) => text,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return Ok(true),
            Err(cause) => return Err(Error::io(&self.name, cause)),
        };
        if let Some(last) = text.iter().rposition(|&byte| byte == b'\n') {
            self.slab.parse(&text[..=last]);
            self.input.consume(last + 1);
        } else {
            // This line runs on into the next read.
            let mut line = Vec::new();
            let read =
                (&mut self.input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
            if read.map_err(|cause| Error::io(&self.name, cause))? > MAX_LINE_BYTES {
                return Err(line_error(
                    self.lines + 1,
                    "the line is longer than the limit of 32 MiB",
                ));
            }
            self.slab.parse(&line);
        }
        self.piece = 0;
        Ok(true)
    }
}

impl<T: Real> Slab<T> {
    fn parse(&mut self, mut text: &[u8]) {
        let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        while self.in_preamble
            && let Some(line) = lines.next()
        {
            self.range.first = stated_first_index(line).unwrap_or(self.range.first);
            self.in_preamble = line.first().is_none_or(|&byte| byte == b'#');
        }
        let mut texts = Vec::new();
        while !text.is_empty() {
            let middle = text.len().min(PIECE_BYTES);
            let (front, rest) = text.split_at(middle + first_line(&text[middle..]).len());
            texts.push(front);
            text = rest;
        }
        self.n_pieces = texts.len();
        self.pieces.resize_with(self.pieces.len().max(texts.len()), Piece::default);
        let range = self.range;
        parallel::refill(&mut self.pieces[..texts.len()], |at, piece| {
            piece.parse(texts[at], range)
        });
    }
}

impl<R: Read, T: Real> Parser<T> for Lines<R, T> {
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool> {
        while self.piece < self.slab.n_pieces || self.read_slab()? {
            let Some(piece) = self.slab.pieces[..self.slab.n_pieces].get(self.piece) else {
                continue;
            };
            if let Some(row) = piece.rows.get(self.row) {
                rows.push(piece.features(self.row), &[row.target], 1.0);
                self.row += 1;
                return Ok(true);
            }
            if let Some(reason) = &piece.error {
                return Err(line_error(self.lines + piece.lines + 1, reason));
            }
            self.bytes += piece.bytes as u64;
            self.lines += piece.lines;
            self.piece += 1;
            self.row = 0;
        }
        Ok(false)
    }

    fn position(&self) -> u64 {
        let line_end = |row: usize| self.slab.pieces[self.piece].rows[row].line_end;
        self.bytes + self.row.checked_sub(1).map_or(0, line_end) as u64
    }

    fn resume(&mut self, rows: Vec<u8>) {
        // The preamble has to be read first. Any error in it comes up in an ordinary pass.
        if self.slab.in_preamble {
            drop(self.next_row(&mut RowBuffer::new(0)));
        }
        self.input = buffered(rows, None);
        self.slab.n_pieces = 0;
        self.row = 0;
    }
}
