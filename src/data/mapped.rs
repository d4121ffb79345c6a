//! The one way to wrap a [`Source`]: its chunks are changed on their way to the reader.

use super::dataset::Dataset;
use super::source::{Source, Visit};
use crate::error::Result;
use crate::kernel::Real;
use crate::portable::*;

/// Changes a chunk, and shows the result to its second argument in any number of pieces.
type Change<'a, T> = Box<dyn FnMut(&Dataset<'_, T>, &mut Visit<'_, T>) -> Result<()> + 'a>;

/// Another source, seen through a series of changes.
///
/// Every pass starts with a fresh clone of each change. So a change may keep state, such as the
/// number of rows that it has seen.
pub(crate) struct Mapped<'a, T: Real> {
    inner: Inner<'a, T>,
    n_features: usize,
    changes: Vec<Box<dyn Fn() -> Change<'a, T> + 'a>>,
    /// Rows that lie in memory are changed only once, and kept here.
    resident: Option<Dataset<'a, T>>,
}

enum Inner<'a, T> {
    Borrowed(&'a dyn Source<T>),
    Owned(Box<dyn Source<T>>),
}

impl<'a, T: Real> Mapped<'a, T> {
    /// A view of `source` that changes nothing yet.
    pub fn of(source: &'a dyn Source<T>) -> Self {
        Self::unchanged(source.n_features(), Inner::Borrowed(source))
    }

    /// Like [`of`](Self::of), for a source that nothing else holds.
    pub fn owning(source: Box<dyn Source<T>>) -> Self {
        Self::unchanged(source.n_features(), Inner::Owned(source))
    }

    fn unchanged(n_features: usize, inner: Inner<'a, T>) -> Self {
        Self { inner, n_features, changes: Vec::new(), resident: None }
    }

    /// Replaces each chunk by one of `n_features` features.
    pub fn map(
        mut self,
        n_features: usize,
        change: impl for<'b> FnMut(Dataset<'b, T>) -> Result<Dataset<'b, T>> + Clone + 'a,
    ) -> Result<Self> {
        let resident = match self.inner {
            Inner::Borrowed(source) if self.changes.is_empty() => {
                source.in_memory().map(Dataset::borrowed)
            }
            _ => self.resident.take(),
        };
        let resident = resident.map(change.clone()).transpose()?;
        let mut change = change;
        let mapped =
            self.map_in_pieces(n_features, move |chunk, visit| visit(&change(chunk.borrowed())?));
        Ok(Self { resident, ..mapped })
    }

    /// Like [`map`](Self::map), for rows that grow too much to be held all at once. They are worked
    /// out again on each pass, even if the original rows lie in memory.
    pub fn map_in_pieces(
        mut self,
        n_features: usize,
        change: impl FnMut(&Dataset<'_, T>, &mut Visit<'_, T>) -> Result<()> + Clone + 'a,
    ) -> Self {
        self.changes.push(Box::new(move || Box::new(change.clone())));
        Self { n_features, resident: None, ..self }
    }

    fn inner(&self) -> &dyn Source<T> {
        match &self.inner {
            Inner::Borrowed(source) => *source,
            Inner::Owned(source) => &**source,
        }
    }

    /// Makes one pass. `scan` reads the inner source, in whichever order was asked for.
    fn pass(
        &self,
        visit: &mut Visit<'_, T>,
        scan: impl FnOnce(&mut Visit<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if let Some(rows) = &self.resident {
            return visit(rows);
        }
        let mut changes: Vec<_> = self.changes.iter().map(|start| start()).collect();
        scan(&mut |chunk| pass_through(&mut changes, chunk, visit))
    }
}

fn pass_through<T: Real>(
    changes: &mut [Change<'_, T>],
    chunk: &Dataset<'_, T>,
    visit: &mut Visit<'_, T>,
) -> Result<()> {
    match changes {
        [] => visit(chunk),
        [first, later @ ..] => first(chunk, &mut |changed| pass_through(later, changed, visit)),
    }
}

impl<T: Real> Source<T> for Mapped<'_, T> {
    fn n_features(&self) -> usize {
        self.n_features
    }

    fn scan(&self, visit: &mut Visit<'_, T>) -> Result<()> {
        self.pass(visit, |visit| self.inner().scan(visit))
    }

    fn scan_shuffled(&self, seed: u64, visit: &mut Visit<'_, T>) -> Result<()> {
        self.pass(visit, |visit| self.inner().scan_shuffled(seed, visit))
    }

    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        self.inner().all_reduce(sums)
    }

    fn n_workers(&self) -> usize {
        self.inner().n_workers()
    }

    fn worker_index(&self) -> usize {
        self.inner().worker_index()
    }

    fn is_repeat(&self) -> bool {
        self.inner().is_repeat()
    }

    fn in_memory(&self) -> Option<&Dataset<'_, T>> {
        if self.changes.is_empty() { self.inner().in_memory() } else { self.resident.as_ref() }
    }
}
