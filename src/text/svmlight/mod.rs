//! The svmlight format.

mod line;
mod piece;
mod reader;

use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;

use self::line::IndexRange;
#[cfg(feature = "csv")]
pub(crate) use self::line::stated_first_index;
use self::reader::Lines;
use super::parser::{UNNAMED, open, read_all};
use super::stream::Stream;
use crate::data::{Dataset, MAX_FEATURES, Source};
use crate::error::{self, Error, Result};
use crate::kernel::Real;

/// Reads sparse rows of the form `target index:value index:value … # comment`.
///
/// Indices may come in any order. They count from 1, unless scikit-learn's opening comment says
/// otherwise. `qid:` fields, other comments and empty lines are passed over.
/// A repeated index, or one past [`MAX_FEATURES`], is an error.
///
/// ```
/// use talweg::io::Svmlight;
///
/// let data = Svmlight::new().read_from("+1 3:0.5 1:2\n-1 # no features\n".as_bytes())?;
/// assert_eq!((data.n_rows(), data.n_features()), (2, 3));
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Svmlight<T = f64> {
    precision: PhantomData<T>,
    zero_based: bool,
    n_features: Option<usize>,
}

impl Svmlight {
    /// A reader of one-based files, as wide as their highest index.
    pub fn new() -> Self {
        Self { precision: PhantomData, zero_based: false, n_features: None }
    }
}

impl Default for Svmlight {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> Svmlight<T> {
    /// Sets the type of the features, which is `f64` by default.
    #[must_use]
    pub fn with_precision<U: Real>(self) -> Svmlight<U> {
        Svmlight {
            precision: PhantomData,
            zero_based: self.zero_based,
            n_features: self.n_features,
        }
    }

    /// Counts indices from 0.
    #[must_use]
    pub fn zero_based(self) -> Self {
        Self { zero_based: true, ..self }
    }

    /// Fixes the number of features. A higher index is an error.
    #[must_use]
    pub fn with_features(self, n_features: usize) -> Self {
        Self { n_features: Some(n_features), ..self }
    }

    /// Reads a file into memory.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset<'static, T>> {
        let (file, name) = open(path.as_ref())?;
        read_all(self.parser(file, name)?, self.n_features.unwrap_or(0))
    }

    /// Reads any input into memory.
    pub fn read_from(&self, input: impl Read) -> Result<Dataset<'static, T>> {
        read_all(self.parser(input, UNNAMED.into())?, self.n_features.unwrap_or(0))
    }

    /// Opens a file to be read in chunks. Unless the [number of features](Self::with_features) is
    /// set, this reads it once to find out.
    pub fn stream(&self, path: impl AsRef<Path>) -> Result<Stream<T>> {
        let (file, name) = open(path.as_ref())?;
        let options = *self;
        let reopen = move |file, name| Ok(Box::new(options.parser(file, name)?) as _);
        let mut stream = Stream::once(reopen(file, name)?, self.n_features.unwrap_or(0))
            .rereading(path.as_ref(), Box::new(reopen))?;
        if self.n_features.is_none() {
            let mut widest = 0;
            stream.scan(&mut |chunk| {
                widest = chunk.n_features().max(widest);
                Ok(())
            })?;
            stream.n_features = widest;
        }
        Ok(stream)
    }

    /// Prepares one pass over any input. The [number of features](Self::with_features) must be set.
    pub fn stream_from(&self, input: impl Read + Send + 'static) -> Result<Stream<T>> {
        let name = "the number of features";
        let expected = "given, for input that is read only once";
        let n_features = self.n_features.ok_or(Error::Setting { name, value: 0.0, expected })?;
        Ok(Stream::once(Box::new(self.parser(input, UNNAMED.into())?), n_features))
    }

    fn parser<R: Read>(self, input: R, name: String) -> Result<Lines<R, T>> {
        let limit = self.n_features.unwrap_or(MAX_FEATURES);
        error::setting(
            "the number of features",
            limit as f64,
            limit <= MAX_FEATURES,
            "at most 2²⁶",
        )?;
        Ok(Lines::new(input, name, IndexRange { first: usize::from(!self.zero_based), limit }))
    }
}
