//! From a table's records to rows of numbers.

use std::io::{Chain, Cursor, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::super::text::{Parser, not_a_number, number, quoted};
use super::columns::{Columns, Wanted};
use super::dialect::{Dialect, plain, read_start};
use super::header::Header;
use super::records::{Records, text};
use crate::data::{Row, RowBuffer};
use crate::error::{Error, Result};
use crate::kernel::Real;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Options {
    pub wanted: Wanted,
    pub header: Option<bool>,
    pub decimal_comma: bool,
}

type Decoded<R> = Chain<Cursor<Vec<u8>>, DecodeReaderBytes<R, Vec<u8>>>;

pub(super) struct TableParser<R, T> {
    records: Records<Decoded<R>>,
    columns: Columns,
    marks: Marks,
    values: Vec<T>,
}

impl<R: Read, T: Real> TableParser<R, T> {
    /// A parser that stands before the first row, and the names of the features.
    pub fn new(input: R, name: String, options: &Options) -> Result<(Self, Vec<String>)> {
        let mut input =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let (start, complete) = read_start(&mut input).map_err(|cause| Error::io(&name, cause))?;
        let dialect = Dialect::detect(&start, complete)?;
        let header = Header::find(&dialect.lines, options.header)?;
        let columns = options.wanted.resolve(&header)?;
        let names = columns.features.iter().map(|&column| header.names[column].clone()).collect();

        let mut records = Records::new(
            Cursor::new(start).chain(input),
            name,
            dialect.delimiter,
            dialect.lone_returns,
        );
        (0..header.skipped).try_for_each(|_| records.advance().map(|_| ()))?;
        let marks = Marks {
            comma_allowed: options.decimal_comma || dialect.has_decimal_comma(),
            point: false,
            comma: false,
        };
        Ok((Self { records, columns, marks, values: Vec::new() }, names))
    }

    fn error(&self, column: usize, reason: String) -> Error {
        Error::Parse { line: self.records.line(), column: Some(column + 1), reason }
    }

    fn number<N: Real>(&mut self, column: usize) -> Result<N> {
        self.marks.read(self.records.cell(column)).map_err(|reason| self.error(column, reason))
    }
}

impl<R: Read, T: Real> Parser<T> for TableParser<R, T> {
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool> {
        if !self.records.advance()? {
            return Ok(false);
        }
        let (found, width) = (self.records.len(), self.columns.width);
        let extra = (width..found).find(|&column| !self.records.cell(column).is_empty());
        if let Some(column) = extra.or((found < width).then_some(found)) {
            return Err(
                self.error(column, format!("the row has {found} cells, but the table has {width}"))
            );
        }
        self.values.clear();
        for feature in 0..self.columns.features.len() {
            let value = self.number(self.columns.features[feature])?;
            self.values.push(value);
        }
        let target = self.columns.target.map_or(Ok(0.0), |column| self.number(column))?;
        let weight = self.columns.weights.map_or(Ok(1.0), |column| self.number(column))?;
        if let Some(column) = self.columns.weights.filter(|_| !(0.0..1e290).contains(&weight)) {
            return Err(self.error(column, "a weight must be at least 0, and below 1e290".into()));
        }
        rows.push(Row::dense(&self.values), target, weight);
        Ok(true)
    }
}

/// The decimal marks seen so far. If both occur, one of them may be grouping thousands.
struct Marks {
    comma_allowed: bool,
    point: bool,
    comma: bool,
}

impl Marks {
    #[inline]
    fn read<N: Real>(&mut self, cell: &[u8]) -> Result<N, String> {
        match str::from_utf8(cell).ok().and_then(number) {
            Some(value) if !self.comma_allowed => Ok(value),
            _ => self.read_carefully(&text(cell)),
        }
    }

    fn read_carefully<N: Real>(&mut self, cell: &str) -> Result<N, String> {
        if cell.is_empty() {
            return Err("the cell is empty".into());
        }
        let value = number(&plain(cell)).ok_or_else(|| not_a_number::<N>(cell) + advice(cell))?;
        self.point |= cell.contains('.');
        self.comma |= cell.contains(',');
        let problem = if self.comma && !self.comma_allowed {
            "might have a decimal comma or a thousands separator; remove the separators, or say \
             that it is a decimal comma (`with_decimal_comma`, or `--decimal-comma`)"
        } else if self.comma && self.point {
            "has a different decimal mark than earlier cells; use one mark, and no thousands separators"
        } else {
            return Ok(value);
        };
        Err(format!("{} {problem}", quoted(cell)))
    }
}

fn advice(cell: &str) -> &'static str {
    let digits = |mark: &[char]| cell.split(mark).all(|part| part.parse::<f64>().is_ok());
    if digits(&[]) {
        ""
    } else if digits(&[',', '.', ' ', '\'', '\u{a0}', '\u{202f}', '|']) {
        "; write no thousands separators, and part cells with commas, semicolons or tabs"
    } else {
        "; give it a numeric value, or leave the column out"
    }
}
