//! How a table is written: its delimiter, line ends and decimal mark, from its first lines.

use std::borrow::Cow;
use std::io::{self, Read};

use super::records::{Records, Separators, text};
use super::slabs::Cut;
use crate::error::Result;
use crate::text::parser::MAX_LINE_BYTES;

/// The number of lines that are studied.
const MAX_LINES: usize = 200;
/// See RFC 1952.
const GZIP_START: &[u8] = &[0x1f, 0x8b];

/// One of the first records that are not blank, without its empty cells at the end.
pub(crate) struct Line {
    pub number: u64,
    pub(super) end: Cut,
    pub cells: Vec<String>,
    /// The number of cells with the empty ones.
    pub stored: usize,
    /// Whether a space follows each delimiter, as in a sentence.
    pub is_prose: bool,
}

pub(super) struct Dialect {
    pub separators: Separators,
    pub lines: Vec<Line>,
}

/// Reads enough for several lines. Returns it, and whether that was all.
pub(crate) fn read_start(input: &mut impl Read) -> io::Result<(Vec<u8>, bool)> {
    let mut start = Vec::new();
    let mut line_ends = 0;
    while line_ends < 16 && start.len() <= MAX_LINE_BYTES {
        let before = start.len();
        if input.take(1 << 16).read_to_end(&mut start)? == 0 {
            return Ok((start, true));
        }
        if start.starts_with(GZIP_START) {
            let advice = "this is gzip; unpack it, or give a file whose name ends in .gz";
            return Err(io::Error::new(io::ErrorKind::InvalidData, advice));
        }
        line_ends += start[before..].iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    }
    Ok((start, false))
}

impl Dialect {
    /// Chooses among the delimiters that split most lines. The best gives the most numbers, and the
    /// fewest cells that still hold another delimiter.
    pub fn detect(start: &[u8], complete: bool) -> Result<Self> {
        let count = |end: u8| start.iter().filter(|&&byte| byte == end).count();
        let lone_returns =
            count(b'\r') > 2 * count(b'\n') && !start.windows(2).any(|pair| pair == b"\r\n");
        let line_end = if lone_returns { b'\r' } else { b'\n' };
        let last_end = start.iter().rposition(|&byte| byte == line_end).filter(|_| !complete);
        let whole_lines = &start[..last_end.map_or(start.len(), |end| end + 1)];

        let read = |delimiter| {
            let separators = Separators { delimiter, lone_returns };
            let mut whole_lines = whole_lines.to_vec();
            separators.normalize(&mut whole_lines);
            let mut records = Records::new(&whole_lines, delimiter, 1);
            let mut lines = Vec::new();
            // An error further down comes up again when that row is read.
            while lines.len() < MAX_LINES
                && records
                    .advance()
                    .or_else(|e| if lines.is_empty() { Err(e) } else { Ok(false) })?
            {
                let mut cells: Vec<String> =
                    records.cells().map(|cell| text(cell).into()).collect();
                cells.truncate(
                    cells.iter().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1),
                );
                lines.push(Line {
                    number: records.line(),
                    end: Cut { bytes: records.position() as u64, lines: records.next_line() - 1 },
                    cells,
                    stored: records.len(),
                    is_prose: records.is_prose(),
                });
            }
            Ok(Self { separators, lines })
        };
        let mut best: Result<Self> = read(b',');
        for other in [b';', b'\t']
            .into_iter()
            .filter(|&other| count(other) > 0)
            .filter_map(|other| read(other).ok())
        {
            if other.score() > best.as_ref().ok().and_then(Self::score) {
                best = Ok(other);
            }
        }
        // Spaces come last, since cells of every other kind of table may hold them.
        let score = best.as_ref().ok().and_then(Self::score);
        if score.is_none_or(|score| score <= 0)
            && let Ok(spaced) = read(b' ')
            && spaced.score() > score
        {
            best = Ok(spaced);
        }
        best
    }

    fn score(&self) -> Option<isize> {
        let titles = self.lines.iter().take_while(|line| {
            line.cells.len() < 2 && !line.cells[0].split_whitespace().all(looks_numeric)
        });
        let table = &self.lines[titles.count()..];
        let split = table.iter().filter(|line| line.stored > 1).count();
        let cells = self.lines.iter().flat_map(|line| &line.cells);
        let holds_delimiter = |cell: &str| {
            cell.contains([';', '\t']) || (self.separators.delimiter == b' ' && cell.contains(','))
        };
        let points = cells
            .map(|cell| if looks_numeric(cell) { 1 } else { -isize::from(holds_delimiter(cell)) });
        (2 * split > table.len()).then(|| points.sum())
    }
}

/// Whether a cell is a number with either decimal mark. "nan" and "inf" may well be names.
pub(crate) fn looks_numeric(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit()) && plain(cell).parse::<f64>().is_ok()
}

/// A number's text with a decimal point, and an ASCII minus.
pub(super) fn plain(cell: &str) -> Cow<'_, str> {
    if cell.contains([',', '−']) {
        cell.replacen(',', ".", 1).replace('−', "-").into()
    } else {
        cell.into()
    }
}
