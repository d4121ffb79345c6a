//! Borrowed features, and the rows of them that a kernel visits.

use std::ops::Range;

use super::memory::{prefetch, prefetch_all};

#[derive(Clone, Copy, Debug)]
pub enum Matrix<'a, T> {
    Dense { values: &'a [T], width: usize },
    Sparse { offsets: &'a [usize], indices: &'a [usize], values: &'a [T] },
}

impl<T: Copy> Matrix<'_, T> {
    pub fn is_sparse(self) -> bool {
        matches!(self, Matrix::Sparse { .. })
    }

    /// The mean number of stored values in a row, rounded up.
    pub fn row_size(self) -> usize {
        match self {
            Matrix::Dense { width, .. } => width,
            Matrix::Sparse { offsets, .. } => {
                (offsets[offsets.len() - 1] - offsets[0]).div_ceil((offsets.len() - 1).max(1))
            }
        }
    }
}

/// A window on an order of rows. Kernels look past its end to prefetch.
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

    /// Like `get`, for a position that may lie past the data; the result may, too.
    #[inline(always)]
    pub fn peek(self, position: usize) -> usize {
        match self.order {
            None => self.start + position,
            Some(order) => order.get(self.start + position).copied().unwrap_or(0),
        }
    }
}

/// How many rows of `width` numbers to prefetch ahead: enough to hide the latency of memory, and
/// few enough to stay in the first-level cache.
#[inline(always)]
pub fn lookahead<T>(width: usize) -> usize {
    (8192 / (width * size_of::<T>()).max(1)).clamp(4, 48)
}

/// The `N` dense rows from `position` on.
#[inline(always)]
pub fn group<'a, T, const N: usize>(
    values: &'a [T],
    width: usize,
    rows: Rows,
    position: usize,
) -> [&'a [T]; N] {
    let mut group = [&values[..0]; N];
    for (i, row) in group.iter_mut().enumerate() {
        *row = &values[rows.get(position + i) * width..][..width];
    }
    group
}

/// Where the `N` dense rows from `position` on start, for prefetching.
#[inline(always)]
pub fn upcoming<const N: usize>(width: usize, rows: Rows, position: usize) -> [usize; N] {
    let mut starts = [0; N];
    for (i, start) in starts.iter_mut().enumerate() {
        *start = rows.peek(position + i) * width;
    }
    starts
}

/// Prefetches for the sparse rows after `position`. Each stage needs what the one before fetched:
/// offsets, then entries, then their weights.
#[inline(always)]
pub fn prefetch_sparse<T, W>(matrix: Matrix<T>, rows: Rows, position: usize, weights: &[W]) {
    let Matrix::Sparse { offsets, indices, values } = matrix else { return };
    let span = |ahead: usize| {
        let row = rows.peek(position + ahead);
        offsets.get(row..row + 2).map_or(0..0, |bounds| bounds[0]..bounds[1])
    };
    prefetch(offsets, rows.peek(position + 8));
    prefetch_all(&indices[span(4)]);
    prefetch_all(&values[span(4)]);
    indices[span(1)].iter().for_each(|&j| prefetch(weights, j));
}
