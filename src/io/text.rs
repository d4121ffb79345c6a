//! What the text formats have in common.

use std::fs::File;
use std::path::Path;

use crate::data::{Dataset, RowBuffer};
use crate::error::{Error, Result};
use crate::kernel::Real;

/// The longest line that a reader accepts: 32 MiB.
pub const MAX_LINE_BYTES: usize = 32 << 20;

/// What errors call input that has no path.
pub(super) const UNNAMED: &str = "input";

/// A reader, part way through its input.
pub(super) trait Parser<T> {
    /// Adds the next row to `rows`, or returns `false` at the end.
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool>;
}

pub(super) fn read_all<T: Real>(
    mut parser: impl Parser<T>,
    n_features: usize,
) -> Result<Dataset<'static, T>> {
    let mut rows = RowBuffer::new(n_features);
    while parser.next_row(&mut rows)? {}
    rows.into_dataset().ok_or(Error::Empty)
}

/// The file, and its name for errors.
pub(super) fn open(path: &Path) -> Result<(File, String)> {
    let name = path.display().to_string();
    File::open(path).map_err(|cause| Error::io(&name, cause)).map(|file| (file, name))
}

/// A number that is finite as a `T`.
#[inline]
pub(super) fn number<T: Real>(text: &str) -> Option<T> {
    text.parse().ok().map(T::narrow).filter(|value| value.is_finite())
}

/// Why [`number`] refused `text`.
pub(super) fn not_a_number<T: Real>(text: &str) -> String {
    match text.parse::<f64>() {
        Ok(_) => format!("{} is not a finite {}", quoted(text), T::NAME),
        Err(_) => format!("{} is not a number", quoted(text)),
    }
}

/// The start of a user's text, safe to show in a message.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

pub(super) fn line_error(line: u64, reason: impl Into<String>) -> Error {
    Error::Parse { line, column: None, reason: reason.into() }
}
