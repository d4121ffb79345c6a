//! Borrowed features, and the rows of them that a kernel visits.

use core::ops::Range;

use super::memory::{prefetch, prefetch_all};

#[derive(Clone, Copy, Debug)]
pub enum Matrix<'a, T> {
    Dense {
        values: &'a [T],
        width: usize,
    },
    Sparse {
        row_starts: &'a [usize],
        indices: &'a [usize],
        values: &'a [T],
    },
    /// Column-major values. Only the block kernels accept them, and only in stored order.
    Columns {
        values: &'a [T],
        height: usize,
        width: usize,
    },
}

impl<T: Copy> Matrix<'_, T> {
    pub fn is_sparse(self) -> bool {
        matches!(self, Matrix::Sparse { .. })
    }

    /// The number of rows to take at a time, so that they are still cached when they are read
    /// again. Rows should fit the first-level cache. Columns are fast only in long runs, so their
    /// blocks are larger.
    pub fn block_rows(self) -> usize {
        match self {
            Matrix::Columns { width, .. } => ((1 << 18) / width).clamp(512, 2048),
            _ => rows_in::<T>(16 << 10, self.row_size()),
        }
    }

    /// The mean number of stored values in a row, rounded up.
    pub fn row_size(self) -> usize {
        match self {
            Matrix::Dense { width, .. } | Matrix::Columns { width, .. } => width,
            Matrix::Sparse { row_starts, .. } => (row_starts[row_starts.len() - 1] - row_starts[0])
                .div_ceil((row_starts.len() - 1).max(1)),
        }
    }
}

/// A range within some order of the rows. Kernels look past its end to prefetch.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// `None` is the stored order.
    order: Option<&'a [usize]>,
    start: usize,
    len: usize,
}

impl<'a> Rows<'a> {
    pub fn first(len: usize) -> Self {
        Self { order: None, start: 0, len }
    }

    pub fn listed(order: &'a [usize]) -> Self {
        Self { order: Some(order), start: 0, len: order.len() }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        debug_assert!(range.end <= self.len);
        Self { start: self.start + range.start, len: range.len(), ..self }
    }

    /// The rows as a range, if they are in stored order.
    #[inline(always)]
    pub fn as_range(self) -> Option<Range<usize>> {
        self.order.is_none().then_some(self.start..self.start + self.len)
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> usize {
        match self.order {
            None => self.start + position,
            Some(order) => order[self.start + position],
        }
    }

    /// Prefetches the entry of a per-row `column` for a row some way after `position`.
    #[inline(always)]
    pub fn prefetch(self, column: &[f64], position: usize) {
        if self.order.is_some() {
            prefetch(column, self.peek(position + 32));
        }
    }

    /// How many rows ahead to prefetch, for dense rows of `width` numbers. That hides the latency
    /// of memory. In stored order, it is a power of two.
    #[inline(always)]
    pub fn ahead<T>(self, width: usize) -> usize {
        match self.order {
            None => rows_in::<T>(12 << 10, width).next_power_of_two(),
            Some(_) => rows_in::<T>(12 << 10, width).min(48),
        }
    }

    /// Like `get`, but the position may lie past the data. The result may then be out of range too.
    #[inline(always)]
    pub fn peek(self, position: usize) -> usize {
        match self.order {
            None => self.start + position,
            Some(order) => order.get(self.start + position).copied().unwrap_or(0),
        }
    }
}

/// `N` dense rows that a kernel works on together, and the `N` that it prefetches meanwhile.
pub struct Group<const N: usize> {
    /// Where each row starts. The whole row is in bounds.
    pub starts: [usize; N],
    upcoming: [usize; N],
}

impl<const N: usize> Group<N> {
    /// The rows from `position` on, which are `width` long and start `pitch` apart in `len` values.
    /// `ahead` is from [`Rows::ahead`].
    #[inline(always)]
    pub fn new(
        len: usize,
        [width, pitch]: [usize; 2],
        rows: Rows,
        position: usize,
        ahead: usize,
    ) -> Self {
        let mut starts = [0; N];
        let mut upcoming = [0; N];
        if let Some(order) = rows.order {
            for i in 0..N {
                starts[i] = order[rows.start + position + i] * pitch;
                upcoming[i] = rows.peek(position + ahead + i) * pitch;
                assert!(starts[i] + width <= len);
            }
        } else {
            // One core reads memory fastest as several distant streams. So the next span of rows
            // is fetched as `N` runs, side by side.
            let row = rows.start + position;
            let span = N * ahead;
            let next = (row | (span - 1)) + 1 + (row & (span - 1)) / N;
            for i in 0..N {
                starts[i] = (row + i) * pitch;
                upcoming[i] = (next + i * ahead) * pitch;
            }
            assert!(starts[N - 1] + width <= len);
        }
        Self { starts, upcoming }
    }

    /// Prefetches column `at` for the first or the second half of the upcoming rows. A kernel reads
    /// its rows twice, and with one half each time, memory is kept busy throughout.
    #[inline(always)]
    pub fn prefetch<T>(&self, values: &[T], second_half: bool, at: usize) {
        let half = if second_half { N / 2..N } else { 0..N / 2 };
        for i in half {
            prefetch(values, self.upcoming[i] + at);
        }
    }
}

/// How many rows of `width` numbers take about `bytes`.
#[inline(always)]
fn rows_in<T>(bytes: usize, width: usize) -> usize {
    (bytes / (width * size_of::<T>()).max(1)).clamp(4, 256).next_multiple_of(4)
}

/// Shows `visit` the position, indices and values of each sparse row, and prefetches what the
/// processor would not: rows out of order, and weights that are too many to stay cached.
#[inline(always)]
pub fn for_each_sparse<T, W>(
    matrix: Matrix<T>,
    rows: Rows,
    weights: *const [W],
    mut visit: impl FnMut(usize, &[usize], &[T]),
) {
    /// Weights of up to this size stay in the second-level cache, and need no prefetching.
    const CACHED_BYTES: usize = 1 << 20;
    let Matrix::Sparse { row_starts, indices, values } = matrix else { return };
    if let Some(range) = rows.as_range().filter(|_| weights.len() * size_of::<W>() <= CACHED_BYTES)
    {
        for (position, ends) in row_starts[range.start..=range.end].windows(2).enumerate() {
            visit(position, &indices[ends[0]..ends[1]], &values[ends[0]..ends[1]]);
        }
        return;
    }
    for position in 0..rows.len() {
        let span = |ahead: usize| {
            let row = rows.peek(position + ahead);
            row_starts.get(row..row + 2).map_or(0..0, |bounds| bounds[0]..bounds[1])
        };
        // Each stage needs what the one before fetched: row starts, then entries, then their weights.
        prefetch(row_starts, rows.peek(position + 8));
        prefetch_all(&indices[span(4)]);
        prefetch_all(&values[span(4)]);
        indices[span(1)].iter().for_each(|&j| prefetch(weights, j));
        visit(position, &indices[span(0)], &values[span(0)]);
    }
}
