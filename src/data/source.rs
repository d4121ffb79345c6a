//! The one interface between the optimizers and the place where the data lives.

use super::dataset::Dataset;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::numeric::shuffle::mix;
use crate::portable::*;

/// What a scan shows its chunks to.
pub(crate) type Visit<'a, T> = dyn FnMut(&Dataset<'_, T>) -> Result<()> + 'a;

/// Rows that can be read in chunks: from memory, a file, or one worker's share of a cluster.
///
/// [`Dataset`] is a source of one chunk. Implement the first two methods to train on a database,
/// a generator, or a file format of your own.
///
/// ```
/// use talweg::prelude::*;
///
/// /// y = 2x + 1, made ten rows at a time.
/// struct Line;
///
/// impl Source<f64> for Line {
///     fn n_features(&self) -> usize {
///         1
///     }
///
///     fn scan(
///         &self,
///         visit: &mut dyn FnMut(&Dataset) -> talweg::Result<()>,
///     ) -> talweg::Result<()> {
///         (0..100).try_for_each(|chunk| {
///             let x: Vec<f64> = (0..10).map(|i| f64::from(10 * chunk + i)).collect();
///             let y: Vec<f64> = x.iter().map(|x| 2.0 * x + 1.0).collect();
///             visit(&Dataset::from_rows(&x, 1, &y)?)
///         })
///     }
/// }
///
/// assert!((talweg::fit(&Line, SquaredLoss)?.weights()[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), talweg::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source of `{T}` examples",
    note = "pair features with targets first, as in `Dataset::new(&x, &y)?`",
    note = "the data and the model must have the same precision, `f32` or `f64`"
)]
pub trait Source<T: Real = f64> {
    /// The number of columns.
    fn n_features(&self) -> usize;

    /// Passes every row of this worker to `visit` once, in chunks, and stops at the first error.
    /// Every scan must show the same rows in the same order. A source that cannot repeat itself
    /// returns [`Error::Exhausted`].
    fn scan(&self, visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>) -> Result<()>;

    /// Like [`scan`](Self::scan), for an optimizer that shuffles each chunk. If it can, a source
    /// should draw each chunk from all parts of its data. The same `seed` must give the same
    /// chunks.
    fn scan_shuffled(
        &self,
        seed: u64,
        visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let _ = seed;
        self.scan(visit)
    }

    /// Replaces `sums` by their totals over all workers. Every worker must get exactly the same
    /// bits.
    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        let _ = sums;
        Ok(())
    }

    /// How many workers share the data.
    fn n_workers(&self) -> usize {
        1
    }

    /// This worker's number, from 0. [`Online`](crate::Online) and [`MiniBatch`](crate::MiniBatch)
    /// need it if there are several workers.
    fn worker_index(&self) -> usize {
        0
    }

    /// Whether the optimizer's last epoch had these same rows, so that they are no new evidence.
    /// [`fit`](crate::Optimizer::fit) wraps its data to say so from the second epoch on.
    fn is_repeat(&self) -> bool {
        false
    }

    /// The local rows, if they lie in memory, so that a sample of them needs no copy.
    #[doc(hidden)]
    fn in_memory(&self) -> Option<&Dataset<'_, T>> {
        None
    }
}

impl<T: Real> Source<T> for Dataset<'_, T> {
    fn n_features(&self) -> usize {
        self.features.n_features()
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset<'_, T>) -> Result<()>) -> Result<()> {
        visit(self)
    }

    fn in_memory(&self) -> Option<&Dataset<'_, T>> {
        Some(self)
    }
}

/// Scans chunks that suit a model of `n_features`, each with the number of its first row.
pub(crate) fn scan_numbered<T: Real>(
    source: &dyn Source<T>,
    n_features: usize,
    mut visit: impl FnMut(&Dataset<'_, T>, usize) -> Result<()>,
) -> Result<()> {
    let mut first_row = 0;
    source.scan(&mut |chunk| {
        chunk.features.check_width(n_features)?;
        visit(chunk, first_row)?;
        first_row += chunk.n_rows();
        Ok(())
    })
}

/// Every worker's `own` numbers, in the order of the workers.
pub(crate) fn gather<T: Real>(source: &dyn Source<T>, own: &[f64]) -> Result<Vec<Vec<f64>>> {
    let index = source.worker_index();
    // Each worker marks its place, so that two in one place are noticed.
    let mut lengths = vec![[0.0; 2]; source.n_workers()];
    lengths.get_mut(index).into_iter().for_each(|entry| *entry = [1.0, own.len() as f64]);
    source.all_reduce(lengths.as_flattened_mut())?;
    if lengths.iter().any(|&[workers, _]| workers != 1.0) {
        return Err(Error::Cluster("each worker's source needs its own `worker_index`".into()));
    }
    let start =
        |worker: usize| lengths[..worker].iter().map(|&[_, len]| len as usize).sum::<usize>();
    let mut all = vec![0.0; start(lengths.len())];
    all[start(index)..start(index + 1)].copy_from_slice(own);
    source.all_reduce(&mut all)?;
    Ok((0..lengths.len()).map(|worker| all[start(worker)..start(worker + 1)].to_vec()).collect())
}

/// Checks that every worker passes the same numbers, since each takes its decisions alone. The
/// `fingerprint` is that of its objective.
pub(crate) fn check_agreement<T: Real>(
    source: &dyn Source<T>,
    fingerprint: impl FnOnce() -> u64,
    lists: &[&[f64]],
    params: &[T],
) -> Result<()> {
    if source.n_workers() == 1 {
        return Ok(());
    }
    let numbers = lists.iter().flat_map(|list| list.iter().copied().chain([list.len() as f64]));
    let numbers = numbers.chain(params.iter().map(|param| param.widen()));
    let hash = numbers.fold(fingerprint(), |hash, number| mix(hash ^ number.to_bits()));
    // The variance of these small integers is exact, and zero only if all are the same.
    let own = [hash & 0xfff, (hash >> 12) & 0xfff, (hash >> 24) & 0xfff].map(|part| part as f64);
    let mut sums = [own, own.map(|part| part * part)];
    source.all_reduce(sums.as_flattened_mut())?;
    if (0..3).all(|i| source.n_workers() as f64 * sums[1][i] == sums[0][i] * sums[0][i]) {
        return Ok(());
    }
    Err(Error::Cluster("the workers differ in their loss, settings or starting model".into()))
}
