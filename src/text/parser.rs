//! What the text formats have in common.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::data::{Dataset, RowBuffer};
use crate::error::{Error, Result};
use crate::kernel::Real;

/// The longest line that a reader accepts: 32 MiB.
pub const MAX_LINE_BYTES: usize = 32 << 20;

/// What errors call input that has no path.
pub(crate) const UNNAMED: &str = "input";

/// A reader, part way through its input.
pub(crate) trait Parser<T> {
    /// Adds the next row to `rows`, or returns `false` at the end.
    fn next_row(&mut self, rows: &mut RowBuffer<T>) -> Result<bool>;

    /// The bytes of text up to the end of the last row.
    fn position(&self) -> u64;

    /// Goes on with other rows of the same file.
    fn resume(&mut self, rows: Vec<u8>);
}

pub(crate) type Decoded<R> = DecodeReaderBytes<R, Vec<u8>>;

/// UTF-8, from whatever a byte-order mark says.
pub(crate) fn decode<R: Read>(input: R) -> Decoded<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// A reader, or nothing more.
pub(crate) struct Rest<R>(pub Option<R>);

impl<R: Read> Read for Rest<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(0), |input| input.read(buffer))
    }
}

pub(crate) type Bytes = Box<dyn Read + Send>;

pub(crate) fn read_all<T: Real>(
    mut parser: impl Parser<T>,
    n_features: usize,
) -> Result<Dataset<'static, T>> {
    let mut rows = RowBuffer::new(n_features);
    while parser.next_row(&mut rows)? {}
    rows.into_dataset().ok_or(Error::Empty)
}

/// The file's contents, and its name for errors. A name that ends in `.gz` is unpacked.
pub(crate) fn open(path: &Path) -> Result<(Bytes, String)> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| Error::io(&name, cause))?;
    Ok((
        if is_gzip(path) {
            Box::new(flate2::read::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        },
        name,
    ))
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// A number that is finite as a `T`.
#[inline(always)]
pub(crate) fn number<T: Real>(text: &[u8]) -> Option<T> {
    fast_float2::parse(text).ok().map(T::narrow).filter(|value| value.is_finite())
}

/// The number that starts with a digit at `text[at]`, or with a minus and a digit, and the place after it.
#[inline(always)]
pub(crate) fn number_at(text: &[u8], at: usize) -> Option<(f64, usize)> {
    // The parser would branch on the sign, which the processor cannot predict.
    let is_negative = *text.get(at)? == b'-';
    let start = at + usize::from(is_negative);
    let digits = text.get(start..).filter(|rest| rest.first().is_some_and(u8::is_ascii_digit))?;
    let (size, length) = fast_float2::parse_partial::<f64, _>(digits).ok()?;
    Some((f64::from_bits(size.to_bits() | u64::from(is_negative) << 63), start + length))
}

/// Why [`number`] refused `text`.
pub(crate) fn not_a_number<T: Real>(text: &str) -> String {
    match text.parse::<f64>() {
        Ok(_) => format!("{} is not a finite {}", quoted(text), T::NAME),
        Err(_) => format!("{} is not a number", quoted(text)),
    }
}

/// The start of a user's text, safe to show in a message.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

/// Several such texts, parted by commas.
pub(crate) fn quoted_list(texts: &[String]) -> String {
    Vec::from_iter(texts.iter().map(|text| quoted(text))).join(", ")
}

pub(crate) fn line_error(line: u64, reason: impl Into<String>) -> Error {
    Error::Parse { line, column: None, reason: reason.into(), remedies: &[] }
}
