//! The reader's strict mode, in which every cell has to be a number.

use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use super::codebook::Codebook;
use super::encoder::Encoder;
use super::places::Places;
use super::plan::EncodingPlan;
use super::settings::shared_settings;
use crate::data::Dataset;
use crate::error::Result;
use crate::kernel::Real;
use crate::table::syntax::{Cells, GapWords, Hints, Sheet, Wanted};
use crate::text::Stream;
use crate::text::parser::{UNNAMED, open};

/// Reads a table of numbers. It is the strict mode of [`Reader`](crate::table::Reader), which also
/// takes words and gaps. The target is the last column, unless you name another.
///
/// It works out the delimiter (comma, semicolon, tab or spaces), decimal commas and the header, and
/// passes over a title, empty rows, and an unnamed first column of row labels. A missing or
/// non-numeric cell, or a row of the wrong length, is an error that names the line and the column.
///
/// Columns are given by their name in the header, or by their number from 1.
///
/// ```
/// use talweg::io::Csv;
///
/// let text = "House prices\nprice;area;rooms\n210,5;70;3\n180;55,5;2\n";
/// let table = Csv::new().with_target("price").read_from(text.as_bytes())?;
/// assert_eq!(table.feature_names, ["area", "rooms"]);
/// assert_eq!(table.data.targets(), [210.5, 180.0]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Csv<T = f64> {
    wanted: Wanted,
    hints: Hints,
    precision: PhantomData<T>,
}

type StrictParser<R, T> = Encoder<Cells<R>, T>;

/// A table in memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table<T: Real = f64> {
    /// The numbers.
    pub data: Dataset<'static, T>,
    /// From the header, or else the columns' numbers.
    pub feature_names: Vec<String>,
}

impl Csv {
    /// A reader that works everything out.
    pub fn new() -> Self {
        Self { wanted: Wanted::default(), hints: Hints::default(), precision: PhantomData }
    }
}

impl Default for Csv {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> Csv<T> {
    /// Sets the type of the features, which is `f64` by default.
    #[must_use]
    pub fn with_precision<U: Real>(self) -> Csv<U> {
        Csv { wanted: self.wanted, hints: self.hints, precision: PhantomData }
    }

    shared_settings!();

    /// Reads a table that is to be predicted. All targets are then zero. A row of empty cells is then
    /// an error, as passing over it would shift the later predictions.
    #[must_use]
    pub fn without_target(mut self) -> Self {
        self.wanted.no_target = true;
        self
    }

    /// Names the feature columns, in order. The others may then hold anything.
    #[must_use]
    pub fn with_features(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.wanted.features = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Reads a file into memory.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table<T>> {
        let (file, name) = open(path.as_ref())?;
        self.read_named(file, name)
    }

    /// Reads any input into memory.
    pub fn read_from(&self, input: impl Read) -> Result<Table<T>> {
        self.read_named(input, UNNAMED.into())
    }

    /// Opens a file to be read in chunks.
    pub fn stream(&self, path: impl AsRef<Path>) -> Result<Stream<T>> {
        let (file, name) = open(path.as_ref())?;
        let reader = self.clone();
        let reopen = move |file, name| Ok(Box::new(reader.open(file, name)?.0) as _);
        self.stream_named(file, name)?.rereading(path.as_ref(), Box::new(reopen))
    }

    /// Prepares one pass over any input.
    pub fn stream_from(&self, input: impl Read + Send + 'static) -> Result<Stream<T>> {
        self.stream_named(input, UNNAMED.into())
    }

    fn read_named(&self, input: impl Read, name: String) -> Result<Table<T>> {
        let (parser, feature_names) = self.open(input, name)?;
        Ok(Table { data: parser.read_all(feature_names.len())?, feature_names })
    }

    fn stream_named(&self, input: impl Read + Send + 'static, name: String) -> Result<Stream<T>> {
        let (parser, feature_names) = self.open(input, name)?;
        let mut stream = Stream::once(Box::new(parser), feature_names.len());
        stream.feature_names = feature_names;
        Ok(stream)
    }

    /// A parser that stands before the first row, and the names of the features.
    fn open<R: Read>(&self, input: R, name: String) -> Result<(StrictParser<R, T>, Vec<String>)> {
        let cells = Cells::open(input, name, self.hints, &GapWords::default())?;
        let columns = self.wanted.resolve(cells.header())?;
        let names =
            Vec::from_iter(columns.features.iter().map(|&at| cells.header().names[at].clone()));
        let plan = EncodingPlan {
            codebook: Codebook::strict(names.len()),
            places: Places { columns, skips_missing_targets: false, closed: true },
            hints: self.hints,
            ledger: Arc::default(),
        };
        Ok((Encoder::new(Box::new(cells), Arc::new(plan)), names))
    }
}
