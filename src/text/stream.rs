//! A text file as a [`Source`].

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{fmt, io};

use super::blocks::Blocks;
use super::parser::{Bytes, Parser, decode, is_gzip, open};
use crate::data::{Dataset, RowBuffer, Source};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::numeric::parallel;

/// The size of a chunk's numbers. It bounds the memory, and is large enough to mix rows well.
const CHUNK_BYTES: usize = 8 << 20;
/// This many rows show how much room a chunk needs.
const TELLING_ROWS: usize = 256;

pub(crate) type BoxedParser<T> = Box<dyn Parser<T> + Send>;
type Reopen<T> = Box<dyn Fn(Bytes, String) -> Result<BoxedParser<T>> + Send + Sync>;

/// Text that is parsed anew on each pass, 8 MiB of numbers at a time, so its size does not matter.
///
/// An optimizer that shuffles gets chunks from all parts of the file, so the order of the file's
/// rows does not matter. That takes one extra pass at the start. For gzip or UTF-16, it also takes
/// a temporary copy of the text.
///
/// A file that changes while the stream exists is an [error](Error::Changed). Standard input, a
/// pipe or any other reader allows [one pass](Error::Exhausted).
///
/// ```
/// use talweg::io::Svmlight;
/// use talweg::prelude::*;
///
/// let input = "1 1:0.5 3:1\n-1 2:1\n".as_bytes(); // or std::io::stdin()
/// let stream = Svmlight::new().with_features(3).stream_from(input)?;
/// let mut model = LinearModel::new(stream.n_features());
/// Sgd::new(Constant::new(0.1)).fit(&mut model, &stream, &LogisticLoss, 1)?;
/// # Ok::<(), talweg::Error>(())
/// ```
pub struct Stream<T = f64> {
    pub(super) n_features: usize,
    pub(crate) feature_names: Vec<String>,
    /// The parser that the next scan takes over, if one is open already.
    opened: Mutex<Option<BoxedParser<T>>>,
    file: Option<Rereadable<T>>,
}

struct Rereadable<T> {
    path: PathBuf,
    reopen: Reopen<T>,
    stamp: Stamp,
    /// The checksum of the first complete pass. It catches an edit that keeps the file's size and
    /// time.
    digest: OnceLock<u64>,
    /// The blocks that the first complete pass found.
    blocks: OnceLock<Blocks>,
    /// The parser's text in a file that can be read in any order, and where in that it starts.
    text: Mutex<Option<(File, u64)>>,
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(path: &Path) -> io::Result<Option<Stamp>> {
    let metadata = path.metadata()?;
    Ok(metadata.is_file().then(|| (metadata.len(), metadata.modified().ok())))
}

impl<T: Real> Stream<T> {
    pub(crate) fn once(parser: BoxedParser<T>, n_features: usize) -> Self {
        Self { n_features, feature_names: Vec::new(), opened: Mutex::new(Some(parser)), file: None }
    }

    /// Allows more passes, if `path` is a regular file.
    pub(crate) fn rereading(self, path: &Path, reopen: Reopen<T>) -> Result<Self> {
        let describe = |cause| Error::io(path.display(), cause);
        let Some(stamp) = stamp(path).map_err(describe)? else { return Ok(self) };
        let path = std::path::absolute(path).map_err(describe)?;
        let file = Some(Rereadable {
            path,
            reopen,
            stamp,
            digest: OnceLock::new(),
            blocks: OnceLock::new(),
            text: Mutex::new(None),
        });
        Ok(Self { file, ..self })
    }

    /// The names of a table's feature columns. Svmlight has none.
    pub fn feature_names(&self) -> &[String] {
        &self.feature_names
    }

    fn next_parser(&self) -> Result<BoxedParser<T>> {
        if let Some(parser) = self.opened.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(parser);
        }
        let file = self.file.as_ref().ok_or(Error::Exhausted)?;
        let (input, name) = open(&file.path)?;
        (file.reopen)(input, name)
    }

    /// Checks that the file is as it was: by its size and time, and by the `digest` of a whole pass.
    fn check_unchanged(&self, digest: Option<u64>) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let same_rows = digest.is_none_or(|digest| *file.digest.get_or_init(|| digest) == digest);
        match stamp(&file.path) {
            Ok(stamp) if stamp == Some(file.stamp) && same_rows => Ok(()),
            Ok(_) => Err(Error::Changed(file.path.display().to_string())),
            Err(cause) => Err(Error::io(file.path.display(), cause)),
        }
    }
}

impl<T: Real> Source<T> for Stream<T> {
    fn n_features(&self) -> usize {
        self.n_features
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>) -> Result<()> {
        self.check_unchanged(None)?;
        let mut parser = self.next_parser()?;
        let mut digest = 0;
        let mut blocks = self.file.as_ref().map(|_| Blocks::new(parser.position()));
        // Returns whether there is more.
        let mut parse = |rows: &mut RowBuffer<T>| {
            rows.reset(self.n_features);
            let mut more = true;
            while more && rows.bytes() < CHUNK_BYTES {
                let before = rows.bytes();
                // If the file has changed, that is the cause to name.
                more = parser
                    .next_row(rows)
                    .or_else(|error| self.check_unchanged(None).and(Err(error)))?;
                if rows.len() == TELLING_ROWS {
                    rows.reserve(CHUNK_BYTES + CHUNK_BYTES / 8);
                }
                blocks
                    .iter_mut()
                    .for_each(|blocks| blocks.add_row(parser.position(), rows.bytes() - before));
            }
            digest = rows.digest(digest);
            Ok::<_, Error>(more)
        };
        let mut show = |rows: &RowBuffer<T>| rows.dataset().map_or(Ok(()), |chunk| visit(&chunk));
        let [mut rows, mut next] = [(); 2].map(|()| RowBuffer::new(self.n_features));
        let mut more = parse(&mut rows)?;
        while more {
            // A file is parsed a chunk ahead. A pipe is not, as an error would have to wait for it.
            more = match self.file {
                Some(_) => {
                    let (shown, parsed) = parallel::beside(|| show(&rows), || parse(&mut next));
                    std::mem::swap(&mut rows, &mut next);
                    shown.and(parsed)?
                }
                None => show(&rows).and_then(|()| parse(&mut rows))?,
            };
        }
        show(&rows)?;
        if let (Some(file), Some(mut blocks)) = (&self.file, blocks) {
            blocks.close(parser.position());
            file.blocks.get_or_init(|| blocks);
        }
        self.check_unchanged(Some(digest))
    }

    fn scan_shuffled(
        &self,
        seed: u64,
        visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let Some(file) = &self.file else { return self.scan(visit) };
        if file.blocks.get().is_none() {
            self.scan(&mut |_| Ok(()))?;
        }
        let Some(blocks) = file.blocks.get().filter(|blocks| blocks.n_chunks(CHUNK_BYTES) > 1)
        else {
            return self.scan(visit);
        };
        self.check_unchanged(None)?;
        let describe = |cause| Error::io(file.path.display(), cause);
        // Taken out of its lock, as `visit` may scan too.
        let kept = file.text.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (text, skip) = kept.map_or_else(|| file.open_text(blocks.end()), Ok)?;
        let mut parser = self.next_parser()?;
        let mut rows = RowBuffer::new(self.n_features);
        blocks.mix((&text, skip), blocks.n_chunks(CHUNK_BYTES), seed, |chunk| {
            parser.resume(chunk.map_err(describe)?);
            rows.reset(self.n_features);
            // These rows have been read before, so only a change can make them fail.
            while parser
                .next_row(&mut rows)
                .map_err(|_| Error::Changed(file.path.display().to_string()))?
            {}
            rows.dataset().map_or(Ok(()), |chunk| visit(&chunk))
        })?;
        *file.text.lock().unwrap_or_else(PoisonError::into_inner) = Some((text, skip));
        self.check_unchanged(None)
    }
}

impl<T> Rereadable<T> {
    /// The file itself if it holds the parser's `length` bytes of text as they are, and else a copy.
    fn open_text(&self, length: u64) -> Result<(File, u64)> {
        let describe = |cause| Error::io(self.path.display(), cause);
        // Parsers skip a byte-order mark.
        let skip =
            [0, "\u{feff}".len() as u64].into_iter().find(|skip| length + skip == self.stamp.0);
        if let Some(skip) = skip.filter(|_| !is_gzip(&self.path)) {
            return Ok((File::open(&self.path).map_err(describe)?, skip));
        }
        let folder =
            || format!("the folder for temporary files, {}", std::env::temp_dir().display());
        let mut copy = tempfile::tempfile().map_err(|cause| Error::io(folder(), cause))?;
        io::copy(&mut decode(open(&self.path)?.0), &mut copy).map_err(describe)?;
        Ok((copy, 0))
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.file.as_ref().map(|file| &file.path);
        let mut fields = f.debug_struct("Stream");
        fields.field("path", &path).field("n_features", &self.n_features).finish_non_exhaustive()
    }
}
