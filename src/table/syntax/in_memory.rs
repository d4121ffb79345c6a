//! A table that a program holds as named columns.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::block::{Block, RowOrigin, Sheet, Slot, cell_of_word, word_in};
use super::complaint::Complaint;
use super::gaps::GapWords;
use super::header::Header;
use super::marks::Marks;
use super::writer::{BlockWriter, Schema};
use crate::error::{Error, Result};
use crate::numeric::parallel;
use crate::text::parser::quoted;

/// A block has about this many cells, as one from a piece of text has.
const BLOCK_CELLS: usize = 1 << 14;
/// This many blocks are made at once, so that each core has several.
const BLOCKS_AT_ONCE: usize = 64;

/// Named columns of numbers or words, with gaps. They go wherever a file does.
///
/// A column of words is a category, even if they look like numbers. `None` and NaN are gaps, and so are the
/// [words that stand for one](crate::table::Reader) in a file.
///
/// ```
/// use talweg::table::{Columns, Family, Reader, Training};
///
/// let columns = Columns::new()
///     .with("area", [Some(50.0), Some(70.0), None, Some(90.0), Some(60.0), Some(80.0)])
///     .with("heating", ["gas", "oil", "gas", "gas", "oil", "oil"])
///     .with("price", [150, 200, 190, 270, 170, 230]);
/// let data = Reader::new().with_target("price").read(columns, Family::Squared)?;
/// let model = Training::new().fit(&data)?.model;
///
/// let new = Columns::new().with("heating", ["gas"]).with("area", [100]);
/// assert!((model.predict(new, &Reader::new())?[0].value - 300.0).abs() < 1e-6);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Columns(Vec<Arc<NamedColumn>>);

#[derive(Default)]
struct NamedColumn {
    name: String,
    /// Numbers, and NaNs that stand for words, as in a block.
    cells: Vec<f64>,
    words: Vec<String>,
    is_category: bool,
}

/// One cell of [`Columns`]: a float, an integer, a `bool`, a string, or an `Option` of or reference to one.
pub trait Value {
    #[doc(hidden)]
    fn datum(&self) -> Datum<'_>;
}

/// No other crate can name this, so none can implement [`Value`].
#[derive(Debug)]
pub enum Datum<'a> {
    Float(f64),
    Integer(i128),
    Text(&'a str),
}

macro_rules! values {
    ($($type:ty),+: |$value:ident| $datum:expr) => {$(
        impl Value for $type {
            #[inline]
            fn datum(&self) -> Datum<'_> {
                let $value = self;
                $datum
            }
        }
    )+};
}

values!(f32: |value| Datum::Float(f64::from(*value)));
values!(f64: |value| Datum::Float(*value));
values!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize: |value| Datum::Integer(*value as i128));
values!(str, String: |value| Datum::Text(value));
values!(bool: |value| Datum::Text(if *value { "true" } else { "false" }));

impl<V: Value> Value for Option<V> {
    fn datum(&self) -> Datum<'_> {
        self.as_ref().map_or(Datum::Float(f64::NAN), V::datum)
    }
}

impl<V: Value + ?Sized> Value for &V {
    fn datum(&self) -> Datum<'_> {
        V::datum(self)
    }
}

impl Columns {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a copy of a column, from a slice or any iterator. Clones of the result share it.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, values: impl IntoIterator<Item: Value>) -> Self {
        let mut column = NamedColumn { name: name.into(), ..NamedColumn::default() };
        let mut known = HashMap::<String, f64>::new();
        let mut word = |text: &str| {
            *known.entry_ref(text).or_insert_with(|| {
                column.words.push(text.into());
                cell_of_word(column.words.len() - 1)
            })
        };
        let cells = values.into_iter().map(|value| match value.datum() {
            Datum::Float(number) if number.is_finite() => number,
            Datum::Float(number) if number.is_nan() => word(""),
            Datum::Float(infinite) => word(&infinite.to_string()),
            Datum::Integer(number) if number.abs() < 1 << f64::MANTISSA_DIGITS => {
                number as i64 as f64
            }
            // It may be an identifier, which must keep all its digits.
            Datum::Integer(long) => word(&long.to_string()),
            Datum::Text(text) => {
                column.is_category = true;
                word(text)
            }
        });
        column.cells = cells.collect();
        self.0.push(Arc::new(column));
        self
    }

    fn n_rows(&self) -> usize {
        self.0.first().map_or(0, |column| column.cells.len())
    }

    pub(crate) fn open(&self, gaps: &GapWords) -> Result<ColumnSheet> {
        if let Some(column) = self.0.iter().find(|column| column.cells.len() != self.n_rows()) {
            let reason =
                format!("it has {} rows, but the first has {}", column.cells.len(), self.n_rows());
            return Err(Complaint::from(reason).about(format!("column {}", quoted(&column.name))));
        }
        let names = self.0.iter().map(|column| column.name.clone()).collect();
        let header = Header { names, has_row_labels: false, skipped: 0, line: 0, named: true };
        Ok(ColumnSheet { columns: self.clone(), header, schema: Schema::new(gaps), next_row: 0 })
    }

    /// Puts the row and the name in place of the line and the number that an error in a file has.
    pub(crate) fn relocate(&self, error: Error) -> Error {
        let Error::Parse { line, column, reason, remedies } = error else { return error };
        let name = column
            .map_or("the columns".into(), |at| format!("column {}", quoted(&self.0[at - 1].name)));
        let row = line
            .checked_sub(1)
            .map_or(String::new(), |row| format!(", row {row} (counting from 0)"));
        Complaint { reason, remedies }.about(name + &row)
    }
}

impl fmt::Debug for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.0.iter().map(|column| (&column.name, column.cells.len())))
            .finish()
    }
}

pub(crate) struct ColumnSheet {
    columns: Columns,
    header: Header,
    schema: Schema,
    next_row: usize,
}

impl ColumnSheet {
    fn block(&self, rows: Range<usize>) -> Block {
        let mut writer = BlockWriter::new(&self.schema, Marks::default(), rows.len());
        for row in rows {
            for (at, slot) in self.schema.slots.iter().enumerate() {
                let NamedColumn { cells, words, .. } = &*self.columns.0[slot.column];
                let cell = cells[row];
                let cell = match word_in(cell) {
                    Some(word) => writer.cell(at, words[word].as_bytes()),
                    None if slot.is_numeric && !self.schema.is_gap_code(cell) => cell,
                    None => writer.cell(at, (cell + 0.0).to_string().as_bytes()),
                };
                writer.block.cells.push(cell);
            }
            writer.block.origins.push(RowOrigin { line: row as u64 + 1, end: 0 });
        }
        writer.block
    }
}

impl Sheet for ColumnSheet {
    fn header(&self) -> &Header {
        &self.header
    }

    fn has_words(&self, column: usize) -> bool {
        self.columns.0[column].is_category
    }

    fn choose(&mut self, slots: Vec<Slot>, _: bool) {
        self.schema.slots = slots.into();
    }

    fn next_blocks(&mut self) -> Result<Vec<Block>> {
        let length = BLOCK_CELLS.div_ceil(self.schema.slots.len().max(1));
        let end = self.columns.n_rows().min(self.next_row + BLOCKS_AT_ONCE * length);
        let starts =
            Vec::from_iter((std::mem::replace(&mut self.next_row, end)..end).step_by(length));
        Ok(parallel::map(&starts, |&start| self.block(start..end.min(start + length))))
    }
}
