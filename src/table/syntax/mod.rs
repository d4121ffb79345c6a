//! From text to cells, for tables as people save them.
//!
//! `dialect`, `header` and `marks` study the first lines to learn how the table is written. `slabs` cuts the text into
//! pieces, and `rows` makes each into a `block` of numbers and words. `cells` joins those parts. `in_memory` makes the same
//! blocks of a program's columns, and `columns` finds the columns that the user named.

mod block;
mod cells;
mod columns;
mod complaint;
mod dialect;
mod gaps;
mod header;
mod in_memory;
mod marks;
mod records;
mod rows;
mod slabs;
mod writer;

pub(crate) use block::{Block, Sheet, Slot, Word, WordKind, word_in};
pub(crate) use cells::{Cells, Hints};
pub(crate) use columns::{ColumnRoles, OffsetColumn, OffsetPlace, Wanted, offset_of};
pub(crate) use complaint::Complaint;
pub(crate) use dialect::read_start;
pub(crate) use gaps::GapWords;
pub(crate) use header::Header;
pub use in_memory::{Columns, Value};
pub(crate) use marks::Mark;
pub use records::MAX_COLUMNS;
