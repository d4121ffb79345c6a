//! Threads. Work is split by its size alone, so results never depend on the thread count.

use crate::portable::*;
use core::ops::Range;

/// Below this many multiply-adds, a second thread costs more than it saves.
const MIN_WORK: usize = 1 << 16;
/// The most parts that work is split into. That keeps a large machine busy, and bounds the merging.
const MAX_PARTS: usize = 64;

/// The number of parts to split `work` multiply-adds into. Each part needs its own `overhead`
/// numbers of memory.
pub(crate) fn parts(work: usize, overhead: usize) -> usize {
    let affordable = work / MIN_WORK.max(overhead.saturating_mul(8));
    1 << affordable.clamp(1, MAX_PARTS).ilog2()
}

pub(crate) fn join<A: Send, B: Send>(
    left: impl FnOnce() -> A + Send,
    right: impl FnOnce() -> B + Send,
) -> (A, B) {
    #[cfg(feature = "rayon")]
    return rayon::join(left, right);
    #[cfg(not(feature = "rayon"))]
    (left(), right())
}

/// Like [`join`], for two short pieces of work. A thread outside the pool does one of them itself,
/// which spares it being put to sleep and woken.
fn join_in_place<R: Send>(
    left: impl FnOnce() -> R + Send,
    right: impl FnOnce() -> R + Send,
) -> (R, R) {
    #[cfg(feature = "rayon")]
    if rayon::current_thread_index().is_none() && rayon::current_num_threads() > 1 {
        return beside(left, right);
    }
    join(left, right)
}

/// Runs `work` on a thread of the pool. Many short parallel steps are far cheaper from there, as no
/// thread has to be put to sleep and woken for each.
pub(crate) fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    #[cfg(feature = "rayon")]
    return rayon::scope(|_| work());
    #[cfg(not(feature = "rayon"))]
    work()
}

/// Like [`join`], but `here` stays on this thread, and so need not be `Send`.
pub(crate) fn beside<A, B: Send>(
    here: impl FnOnce() -> A,
    there: impl FnOnce() -> B + Send,
) -> (A, B) {
    #[cfg(feature = "rayon")]
    {
        let mut second = None;
        let first = rayon::in_place_scope(|scope| {
            scope.spawn(|_| second = Some(there()));
            here()
        });
        (first, second.expect("a scope waits for its work"))
    }
    #[cfg(not(feature = "rayon"))]
    (here(), there())
}

/// Maps each of `items`, which are large enough to be worth a thread.
pub(crate) fn map<A: Sync, R: Send>(items: &[A], map: impl Fn(&A) -> R + Sync) -> Vec<R> {
    #[cfg(feature = "rayon")]
    if items.len() > 1 {
        use rayon::prelude::*;
        return items.par_iter().with_max_len(1).map(&map).collect();
    }
    items.iter().map(map).collect()
}

/// Calls `fill` with the number of each of `buffers`, which are large enough to be worth a thread, and returns the results.
/// Neighbouring buffers share cache lines, so each is moved to its thread's own stack while it is filled.
#[cfg(feature = "std")]
pub(crate) fn refill<B: Default + Send, R: Send>(
    buffers: &mut [B],
    fill: impl Fn(usize, &mut B) -> R + Sync,
) -> Vec<R> {
    let fill_one = |(at, place): (usize, &mut B)| {
        let mut buffer = core::mem::take(place);
        let result = fill(at, &mut buffer);
        *place = buffer;
        result
    };
    #[cfg(feature = "rayon")]
    if buffers.len() > 1 {
        use rayon::prelude::*;
        return buffers.par_iter_mut().enumerate().map(fill_one).collect();
    }
    buffers.iter_mut().enumerate().map(fill_one).collect()
}

/// Appends all `parts` to `out`. Most of the time goes to the first touch of new memory, so the threads share that too.
pub(crate) fn append<T: Copy + Default + Send + Sync>(out: &mut Vec<T>, parts: &[&[T]]) {
    #[cfg(feature = "rayon")]
    if let total @ MIN_WORK.. = parts.iter().map(|part| part.len()).sum() {
        use rayon::prelude::*;
        let start = out.len();
        out.par_extend((0..total).into_par_iter().map(|_| T::default()));
        let mut rest = &mut out[start..];
        let places =
            Vec::from_iter(parts.iter().filter_map(|part| rest.split_off_mut(..part.len())));
        return places
            .into_par_iter()
            .zip(parts)
            .for_each(|(place, part)| place.copy_from_slice(part));
    }
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Maps `parts` slices of `range`, and merges the results along a fixed binary tree.
pub(crate) fn reduce<R: Send>(
    range: Range<usize>,
    parts: usize,
    map: &(impl Fn(Range<usize>) -> R + Sync),
    merge: &(impl Fn(R, R) -> R + Sync),
) -> R {
    if parts < 2 || range.len() < 2 {
        return map(range);
    }
    let middle = range.start + range.len() / 2;
    let left = || reduce(range.start..middle, parts / 2, map, merge);
    let right = || reduce(middle..range.end, parts / 2, map, merge);
    let (left, right) = if parts == 2 { join_in_place(left, right) } else { join(left, right) };
    merge(left, right)
}

/// Adds up the vectors that `map` gives for `parts` slices of `0..len`.
pub(crate) fn sum(
    len: usize,
    parts: usize,
    map: impl Fn(Range<usize>) -> Vec<f64> + Sync,
) -> Vec<f64> {
    reduce(0..len, parts, &map, &|mut left: Vec<f64>, right| {
        left.iter_mut().zip(right).for_each(|(sum, term)| *sum += term);
        left
    })
}

/// Splits the rows of `out`, each of `width` entries, into `parts` runs. `fill` writes one run, and
/// is given the number of its first row.
pub(crate) fn fill_rows<T: Send>(
    out: &mut [T],
    width: usize,
    parts: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) {
    let rows = (out.len() / width.max(1)).div_ceil(parts).max(1);
    let run = rows * width.max(1);
    #[cfg(feature = "rayon")]
    if parts > 1 {
        use rayon::prelude::*;
        return out.par_chunks_mut(run).enumerate().for_each(|(i, out)| fill(i * rows, out));
    }
    out.chunks_mut(run).enumerate().for_each(|(i, out)| fill(i * rows, out));
}

/// Like [`fill_rows`], on threads of its own. It is for work that the pool's threads may all be waiting for.
pub(crate) fn fill_rows_outside_pool<T: Send>(
    out: &mut [T],
    width: usize,
    parts: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) {
    #[cfg(feature = "rayon")]
    if parts > 1 && rayon::current_num_threads() > 1 {
        let rows = (out.len() / width).div_ceil(parts.min(rayon::current_num_threads()));
        return std::thread::scope(|scope| {
            for (i, run) in out.chunks_mut(rows * width).enumerate() {
                let fill = &fill;
                scope.spawn(move || fill(i * rows, run));
            }
        });
    }
    let _ = parts;
    fill_rows(out, width, 1, fill);
}
