//! Where a table comes from, and reading it more than once.

use std::fmt;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::encoder::Encoder;
use super::plan::EncodingPlan;
use crate::data::Source;
use crate::error::{Error, Result};
use crate::table::syntax::{Cells, Columns, GapWords, Hints, Sheet};
use crate::text::Stream;
use crate::text::parser::{Bytes, UNNAMED, decode, open};

/// Of input that passes once, this much is looked at before the first row is learned.
const PREVIEW_BYTES: u64 = 1 << 20;

/// A path, [`Columns`], or any reader. The first two convert by themselves.
pub struct Input(Location);

enum Location {
    Path(PathBuf),
    Reader(Bytes),
    Columns(Columns),
}

impl Input {
    /// Standard input, bytes in memory, or anything else that reads.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Self {
        Self(Location::Reader(Box::new(reader)))
    }

    /// Calls `read`. An error in columns then names a row, as they have no lines.
    pub(crate) fn read_by<R>(self, read: impl FnOnce(Self) -> Result<R>) -> Result<R> {
        let Location::Columns(columns) = &self.0 else { return read(self) };
        let columns = columns.clone();
        read(self).map_err(|error| columns.relocate(error))
    }
}

impl From<Columns> for Input {
    fn from(columns: Columns) -> Self {
        Self(Location::Columns(columns))
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self(Location::Path(path.as_ref().into()))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Path(path) => path.fmt(f),
            Location::Reader(_) => f.write_str(UNNAMED),
            Location::Columns(columns) => columns.fmt(f),
        }
    }
}

/// Input that can be looked at before it is parsed.
pub(crate) struct Contents {
    kept: Kept,
    streamed: bool,
}

enum Kept {
    File(PathBuf),
    /// Its start, and whatever is still to come.
    Memory(Shared, Option<Bytes>),
    Columns(Columns),
}

#[derive(Clone)]
struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Contents {
    pub fn new(Input(input): Input, streamed: bool) -> Result<Self> {
        let reader = match input {
            Location::Path(path) if path.is_file() => {
                return Ok(Self { kept: Kept::File(path), streamed });
            }
            Location::Columns(columns) => {
                return Ok(Self { kept: Kept::Columns(columns), streamed: false });
            }
            Location::Path(pipe) => open(&pipe)?.0,
            Location::Reader(reader) => reader,
        };
        let mut reader = decode(reader);
        let mut start = Vec::new();
        let limit = if streamed { PREVIEW_BYTES } else { u64::MAX };
        (&mut reader)
            .take(limit)
            .read_to_end(&mut start)
            .map_err(|cause| Error::io(UNNAMED, cause))?;
        let mut rest = None;
        if start.len() as u64 == limit {
            // The preview ends with a whole line.
            let partial = start.split_off(
                start.iter().rposition(|&byte| byte == b'\n').map_or(start.len(), |end| end + 1),
            );
            rest = Some(Box::new(Cursor::new(partial).chain(reader)) as Bytes);
        }
        Ok(Self { kept: Kept::Memory(Shared(Arc::new(start)), rest), streamed })
    }

    pub fn is_read_once(&self) -> bool {
        self.streamed && matches!(self.kept, Kept::Memory(..))
    }

    /// Whether [`preview`](Self::preview) has only the start.
    pub fn is_partial(&self) -> bool {
        matches!(self.kept, Kept::Memory(_, Some(_)))
    }

    pub fn is_text(&self) -> bool {
        !matches!(self.kept, Kept::Columns(_))
    }

    pub fn is_streamed(&self) -> bool {
        self.streamed
    }

    pub fn path(&self) -> Option<&Path> {
        if let Kept::File(path) = &self.kept { Some(path) } else { None }
    }

    /// The text with its name, without using it up.
    pub fn preview(&self) -> Result<(Bytes, String)> {
        match &self.kept {
            Kept::File(path) => open(path),
            Kept::Columns(_) => {
                Err(Error::Unsupported("columns in memory cannot be read as svmlight"))
            }
            Kept::Memory(start, _) => Ok((Box::new(Cursor::new(start.clone())), UNNAMED.into())),
        }
    }

    /// All of the text.
    pub fn into_bytes(self) -> Result<(Bytes, String)> {
        let (start, name) = self.preview()?;
        Ok(match self.kept {
            Kept::Memory(_, Some(rest)) => (Box::new(start.chain(rest)), name),
            _ => (start, name),
        })
    }

    /// Opens the [preview](Self::preview) as a table.
    pub fn sheet(&self, hints: Hints, gaps: &GapWords) -> Result<BoxedSheet> {
        match &self.kept {
            Kept::Columns(columns) => Ok(Box::new(columns.open(gaps)?)),
            _ => sheet_of(self.preview()?, hints, gaps),
        }
    }

    /// Opens all of it as a table.
    pub fn into_sheet(self, plan: &EncodingPlan) -> Result<BoxedSheet> {
        let (hints, gaps) = (plan.hints, &plan.codebook.gap_words);
        if self.is_text() {
            sheet_of(self.into_bytes()?, hints, gaps)
        } else {
            self.sheet(hints, gaps)
        }
    }

    /// The table's encoded rows, in memory or as a stream.
    pub fn into_rows(self, n_features: usize, plan: Arc<EncodingPlan>) -> Result<Box<dyn Source>> {
        let streamed = self.streamed;
        let path = self.path().map(Path::to_owned);
        let first = Encoder::new(self.into_sheet(&plan)?, plan.clone());
        if !streamed {
            return Ok(Box::new(first.read_all(n_features)?));
        }
        let stream = Stream::once(Box::new(first), n_features);
        let Some(path) = path else { return Ok(Box::new(stream)) };
        let reopen = move |bytes, name| {
            let sheet = sheet_of((bytes, name), plan.hints, &plan.codebook.gap_words)?;
            Ok(Box::new(Encoder::new(sheet, plan.clone())) as _)
        };
        Ok(Box::new(stream.rereading(&path, Box::new(reopen))?))
    }
}

type BoxedSheet = Box<dyn Sheet + Send>;

fn sheet_of((bytes, name): (Bytes, String), hints: Hints, gaps: &GapWords) -> Result<BoxedSheet> {
    Ok(Box::new(Cells::open(bytes, name, hints, gaps)?))
}
