//! Parsing some whole lines, which is the work of one thread.

use super::line::{IndexRange, LineEntries};
use crate::data::Row;
use crate::kernel::Real;
use crate::text::parser::number_at;

/// The rows of some lines.
#[derive(Default)]
pub struct Piece<T> {
    pub rows: Vec<ParsedRow>,
    indices: Vec<usize>,
    values: Vec<T>,
    /// The bytes and the lines that were read, up to any error.
    pub bytes: usize,
    pub lines: u64,
    /// What is wrong with the line after those.
    pub error: Option<String>,
    unusual: LineEntries<T>,
}

#[derive(Clone, Copy)]
pub struct ParsedRow {
    pub target: f64,
    /// Where its line ends in the text, and where its entries end in the piece.
    pub line_end: usize,
    entries_end: usize,
}

impl<T: Real> Piece<T> {
    /// Replaces the rows by those of `text`.
    pub fn parse(&mut self, text: &[u8], range: IndexRange) {
        self.rows.clear();
        self.indices.clear();
        self.values.clear();
        self.bytes = 0;
        self.lines = 0;
        self.error = None;
        while self.bytes < text.len() {
            let rest = &text[self.bytes..];
            let plain = self.add_plain_line(rest, range);
            match plain.map_or_else(|| self.add_any_line(rest, range), Ok) {
                Ok((target, length)) => {
                    self.bytes += length;
                    self.lines += 1;
                    let line_end = self.bytes;
                    let entries_end = self.values.len();
                    self.rows.extend(target.map(|target| ParsedRow {
                        target,
                        line_end,
                        entries_end,
                    }));
                }
                Err(reason) => return self.error = Some(reason),
            }
        }
    }

    pub fn features(&self, row: usize) -> Row<'_, T> {
        let span = self.entries_before(row)..self.rows[row].entries_end;
        Row { indices: Some(&self.indices[span.clone()]), values: &self.values[span], offset: 0.0 }
    }

    fn entries_before(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |last| self.rows[last].entries_end)
    }

    /// Adds the entries of the first line, and returns its target and its length. It gives up unless
    /// the line is as programs write it, with single spaces and with indices that rise.
    #[inline]
    fn add_plain_line(&mut self, text: &[u8], range: IndexRange) -> Option<(Option<f64>, usize)> {
        let sign = usize::from(text.starts_with(b"+1"));
        let (target, mut at) = number_at(text, sign).filter(|(target, _)| target.is_finite())?;
        let mut least_column = 0;
        while *text.get(at)? == b' ' {
            let (index, n_digits) = index_at(&text[at + 1..]);
            at += 1 + n_digits;
            if n_digits == 0 {
                break;
            }
            let column = index.wrapping_sub(range.first);
            if *text.get(at)? != b':' || !(least_column..range.limit).contains(&column) {
                return None;
            }
            let (value, end) = number_at(text, at + 1)?;
            self.values.push(Some(T::narrow(value)).filter(|value| value.is_finite())?);
            self.indices.push(column);
            least_column = column + 1;
            at = end;
        }
        at += usize::from(text.get(at) == Some(&b'\r'));
        (*text.get(at)? == b'\n').then_some((Some(target), at + 1))
    }

    /// Does the same for any line. A blank one has no target.
    #[inline(never)]
    fn add_any_line(
        &mut self,
        text: &[u8],
        range: IndexRange,
    ) -> Result<(Option<f64>, usize), String> {
        let known = self.entries_before(self.rows.len());
        self.indices.truncate(known);
        self.values.truncate(known);
        let line = first_line(text);
        let target = self.unusual.parse(line, range)?;
        if target.is_some() {
            self.indices.extend(&self.unusual.indices);
            self.values.extend(&self.unusual.values);
        }
        Ok((target, line.len()))
    }
}

/// The value of the digits that `text` starts with, and their number.
#[inline(always)]
fn index_at(text: &[u8]) -> (usize, usize) {
    /// No valid index has more, and so many cannot overflow.
    const MAX_DIGITS: usize = 9;
    let digits = text.iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(index, count), digit| (10 * index + usize::from(digit - b'0'), count + 1))
}

/// The first line of `text`, with its end.
pub fn first_line(text: &[u8]) -> &[u8] {
    text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default()
}
