//! From a piece of text to a block, which is the work of one thread.
//!
//! Most rows are plain, and are split and parsed in one sweep. From the first row that is not, the `csv` crate
//! reads the rest of the piece.

use std::ops::Range;

use super::block::{Block, RowOrigin};
use super::complaint::Complaint;
use super::dialect::looks_numeric;
use super::header::Header;
use super::marks::Marks;
use super::records::{Records, text};
use super::slabs::TextPiece;
use super::writer::{BlockWriter, Schema};
use crate::error::Result;
use crate::remedy::Remedy;
use crate::text::parser::{MAX_LINE_BYTES, line_error, number_at};

/// All that is needed to read a table's rows.
pub(super) struct RowFormat {
    pub header: Header,
    pub delimiter: u8,
    pub schema: Schema,
    pub keeps_empty_rows: bool,
    /// By column: whether a numeric slot takes it.
    pub is_numeric: Vec<bool>,
    /// A column whose name is no number. A row with a number there cannot repeat the header.
    telling_column: Option<usize>,
}

/// One row, by column.
struct SplitRow {
    spans: Vec<Range<usize>>,
    /// NaN where the cell has not been parsed.
    numbers: Vec<f64>,
}

impl RowFormat {
    pub fn new(header: Header, delimiter: u8, schema: Schema) -> Self {
        let mut columns = usize::from(header.has_row_labels)..header.names.len();
        let telling_column = columns.find(|&at| header.named && !looks_numeric(&header.names[at]));
        let is_numeric = vec![false; header.names.len()];
        Self { header, delimiter, schema, keeps_empty_rows: false, is_numeric, telling_column }
    }

    /// Returns the block, and the decimal `marks` as they are after it.
    pub fn read(&self, piece: TextPiece, marks: Marks) -> (Block, Marks) {
        let most_rows = piece.text.len() / self.is_numeric.len();
        let mut writer = BlockWriter::new(&self.schema, marks, piece.n_lines.min(most_rows) + 1);
        writer.block.error = self.add_rows(piece, &mut writer).err();
        (writer.block, writer.marks)
    }

    fn add_rows(
        &self,
        TextPiece { text, start, .. }: TextPiece,
        writer: &mut BlockWriter,
    ) -> Result<()> {
        let width = self.is_numeric.len();
        let mut row = SplitRow { spans: vec![0..0; width], numbers: vec![f64::NAN; width] };
        let (mut at, mut line) = (0, start.lines + 1);
        while text.len() <= MAX_LINE_BYTES
            && let Some(end) = self.split_plain(text, at, writer.marks.takes_points(), &mut row)
        {
            self.add_row(text, &row, RowOrigin { line, end: start.bytes + end as u64 }, writer)?;
            (at, line) = (end, line + 1);
        }
        if at == text.len() {
            return Ok(());
        }
        row.numbers.fill(f64::NAN);
        let mut records = Records::new(&text[at..], self.delimiter, line);
        records.keeps_empty_rows = self.keeps_empty_rows;
        while records.advance()? {
            self.check_shape(&records, line)?;
            let letters = records.spans(&mut row.spans);
            let end = start.bytes + (at + records.position()) as u64;
            self.add_row(letters, &row, RowOrigin { line: records.line(), end }, writer)?;
            line = records.next_line();
        }
        Ok(())
    }

    /// Splits the line that starts at `at`, and returns the place after it. It gives up unless the line has just the table's
    /// cells, not all empty, and any quotes enclose a whole cell that has no quote or line end in it.
    #[inline]
    fn split_plain(
        &self,
        text: &[u8],
        mut at: usize,
        parses: bool,
        row: &mut SplitRow,
    ) -> Option<usize> {
        let last = self.is_numeric.len() - 1;
        let mut is_blank = true;
        let cells = row.spans.iter_mut().zip(&mut row.numbers).zip(&self.is_numeric);
        for (column, ((span, number), &is_numeric)) in cells.enumerate() {
            let separator = if column == last { b'\n' } else { self.delimiter };
            // The place after the separator, if the cell can end at `end`.
            let after = |end: usize| match *text.get(end)? {
                byte if byte == separator => Some(end + 1),
                b'\r' if text.get(end + 1) == Some(&separator) => Some(end + 2),
                _ => None,
            };
            if is_numeric
                && parses
                && let Some((value, end)) = number_at(text, at)
                && let Some(next) = after(end)
                && value.is_finite()
                && !self.schema.is_gap_code(value)
            {
                (*span, *number, at, is_blank) = (at..end, value, next, false);
                continue;
            }
            let rest = &text[at..];
            let quote = usize::from(*rest.first()? == b'"');
            let stop = if quote == 1 { b'"' } else { self.delimiter };
            let length = rest[quote..].iter().position(|&byte| byte == stop || byte == b'\n')?;
            (*span, *number) = (at + quote..at + quote + length, f64::NAN);
            let is_empty = text[span.clone()].trim_ascii_start().is_empty();
            if (is_empty && self.delimiter == b' ') || (quote == 1 && text[span.end] != b'"') {
                return None;
            }
            at = after(span.end + quote)?;
            is_blank &= is_empty;
        }
        (!is_blank).then_some(at)
    }

    /// `next_line` is the one after the row before.
    fn check_shape(&self, records: &Records, next_line: u64) -> Result<()> {
        let (found, width) = (records.len(), self.is_numeric.len());
        let blame =
            |column, reason: String| Err(Complaint::from(reason).at(records.line(), column));
        if self.keeps_empty_rows && width == 1 && records.line() > next_line {
            return Err(line_error(
                next_line,
                "this empty line may be a row; remove it, or write NA",
            ));
        }
        if let Some(column) = records.swallowing_cell(width) {
            return blame(column, "a quote here seems to take in the rows below; remove it, or write it twice inside quotes".into());
        }
        let extra = (width..found).find(|&column| !records.cell(column).is_empty());
        match extra.or((found < width).then_some(found)) {
            Some(column) => {
                blame(column, format!("the row has {found} cells, but the table has {width}"))
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn add_row(
        &self,
        letters: &[u8],
        row: &SplitRow,
        origin: RowOrigin,
        writer: &mut BlockWriter,
    ) -> Result<()> {
        let written = |column: usize| letters[row.spans[column].clone()].trim_ascii();
        if self.telling_column.is_some_and(|column| row.numbers[column].is_nan()) {
            let Header { names, has_row_labels, .. } = &self.header;
            // Where files have been joined, a byte-order mark may come before it.
            let is_name =
                |at: usize| text(written(at)).trim_matches(['\u{feff}', '"']) == names[at];
            if (usize::from(*has_row_labels)..names.len()).all(is_name) {
                let remedies = &[Remedy::Edit("remove it"), Remedy::StateHeader];
                return Err(
                    Complaint::new("this line repeats the header", remedies).on_line(origin.line)
                );
            }
        }
        if row.numbers[0].is_nan() && is_total(&text(written(0))) {
            writer.block.totals.push(writer.block.len());
        }
        let mut has_word = false;
        let first = writer.block.cells.len();
        writer.block.cells.extend(self.schema.slots.iter().map(|slot| {
            let number = if slot.is_numeric { row.numbers[slot.column] } else { f64::NAN };
            has_word |= number.is_nan();
            number
        }));
        for (at, slot) in self.schema.slots.iter().enumerate().take_while(|_| has_word) {
            if writer.block.cells[first + at].is_nan() {
                writer.block.cells[first + at] = writer.cell(at, written(slot.column));
            }
        }
        writer.block.origins.push(origin);
        Ok(())
    }
}

fn is_total(cell: &str) -> bool {
    ["total", "totals", "grand total", "sum"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}
