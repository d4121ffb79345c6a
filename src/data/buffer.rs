//! Growing a data set row by row.

use alloc::borrow::Cow;

use super::batch::Batch;
use super::dataset::Dataset;
use super::features::{Features, Order, Pattern};
use super::row::Row;
use crate::kernel::{self, Matrix, Real};
use crate::numeric::parallel;
use crate::portable::*;

/// Rows that are known to be valid. The first row decides whether storage is dense or sparse, and how
/// many targets each row has.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowBuffer<T> {
    n_features: usize,
    values: Vec<T>,
    /// Where each sparse row starts. It is empty for dense storage.
    starts: Vec<usize>,
    indices: Vec<usize>,
    n_rows: usize,
    targets: Vec<f64>,
    /// Empty while every weight is 1.
    weights: Vec<f64>,
    /// Empty while every offset is 0.
    offsets: Vec<f64>,
}

impl<T: Real> RowBuffer<T> {
    pub fn new(n_features: usize) -> Self {
        Self { n_features, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.n_rows
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
            + 8 * (self.indices.len() + self.starts.len() + self.targets.len())
    }

    /// Extends a checksum by these rows. A change to any one number changes it.
    pub fn digest(&self, start: u64) -> u64 {
        let sum = digest_of(start, &self.values, |value| value.widen().to_bits());
        let sum = digest_of(sum, &self.targets, f64::to_bits);
        let sum = digest_of(sum, &self.weights, f64::to_bits);
        let sum = digest_of(sum, &self.offsets, f64::to_bits);
        let sum = digest_of(sum, &self.indices, |index| index as u64);
        digest_of(sum, &self.starts, |start| start as u64)
    }

    /// Makes room for about this many `bytes` of rows like those so far, so that they are not moved
    /// as they grow. Memory that is not written to costs nothing.
    pub fn reserve(&mut self, bytes: usize) {
        let factor = bytes.div_ceil(self.bytes().max(1));
        let n_values = factor * self.values.len();
        let n_indices = factor * self.indices.len();
        kernel::reserve(&mut self.values, n_values);
        kernel::reserve(&mut self.indices, n_indices);
    }

    /// Empties the buffer for rows of `n_features`, and keeps its memory.
    pub fn reset(&mut self, n_features: usize) {
        self.n_features = n_features;
        self.n_rows = 0;
        self.values.clear();
        self.starts.clear();
        self.indices.clear();
        self.targets.clear();
        self.weights.clear();
        self.offsets.clear();
    }

    /// A sparse row that reaches past the width widens the buffer.
    pub fn push(&mut self, row: Row<T>, targets: &[f64], weight: f64) {
        if self.targets.is_empty() && row.indices.is_some() {
            self.starts.push(0);
        }
        match (row.indices, self.starts.is_empty()) {
            (None, true) => self.values.extend_from_slice(row.values),
            (Some(_), true) => self.values.extend((0..self.n_features).map(|j| row.get(j))),
            (_, false) => {
                match row.indices {
                    Some(indices) => self.indices.extend_from_slice(indices),
                    None => self.indices.extend(0..row.values.len()),
                }
                self.values.extend_from_slice(row.values);
                self.starts.push(self.values.len());
                self.n_features = self.n_features.max(self.indices.last().map_or(0, |j| j + 1));
            }
        }
        if weight != 1.0 || !self.weights.is_empty() {
            self.weights.resize(self.n_rows, 1.0);
            self.weights.push(weight);
        }
        if row.offset != 0.0 || !self.offsets.is_empty() {
            self.offsets.resize(self.n_rows, 0.0);
            self.offsets.push(row.offset);
        }
        self.targets.extend(targets);
        self.n_rows += 1;
    }

    /// Adds the rows of `parts`, which are stored as these are. There is room for `n_rows` such rows afterwards.
    pub fn append(&mut self, parts: &[&Self], n_rows: usize) {
        let (mut n_values, first_row) = (self.values.len(), self.n_rows);
        for part in parts {
            if self.starts.is_empty() {
                self.starts.extend(part.starts.first());
            }
            self.starts.extend(part.starts.iter().skip(1).map(|start| n_values + start));
            n_values += part.values.len();
            for (own, added, usual) in
                [(&mut self.weights, &part.weights, 1.0), (&mut self.offsets, &part.offsets, 0.0)]
            {
                if !(own.is_empty() && added.is_empty()) {
                    own.resize(self.n_rows, usual);
                    own.extend(added);
                    own.resize(self.n_rows + part.n_rows, usual);
                }
            }
            self.targets.extend(&part.targets);
            self.n_rows += part.n_rows;
        }
        if self.values.capacity() < n_values {
            // Huge pages are not asked for. On a virtual machine they made this slower.
            let per_row = (n_values - self.values.len()).div_ceil(self.n_rows - first_row);
            let room = n_values - self.values.len() + per_row * n_rows.saturating_sub(self.n_rows);
            self.values.reserve(room);
            self.indices.reserve(if self.starts.is_empty() { 0 } else { room });
        }
        parallel::append(
            &mut self.values,
            &Vec::from_iter(parts.iter().map(|part| &part.values[..])),
        );
        parallel::append(
            &mut self.indices,
            &Vec::from_iter(parts.iter().map(|part| &part.indices[..])),
        );
    }

    pub fn extend(&mut self, batch: Batch<T>) {
        let Matrix::Columns { values, height, width } = batch.matrix else {
            return (0..batch.len()).for_each(|i| {
                self.push(batch.row_with_offset(i), batch.targets_of(i), batch.weight(i))
            });
        };
        // Column by column for a few rows at a time, so that neighbouring reads share pages.
        for block in batch.blocks(256) {
            let mut rows = vec![T::zero(); block.len() * width];
            for (j, column) in values.chunks(height).enumerate() {
                (0..block.len()).for_each(|i| rows[i * width + j] = column[block.rows.get(i)]);
            }
            for (i, row) in rows.chunks(width).enumerate() {
                self.push(
                    Row::dense(row).with_offset(block.offset(i)),
                    block.targets_of(i),
                    block.weight(i),
                );
            }
        }
    }

    /// The rows so far, if there are any.
    pub fn dataset(&self) -> Option<Dataset<'_, T>> {
        let Self { n_rows, n_features, values, starts, indices, targets, weights, offsets } = self;
        let pattern = Pattern { row_starts: starts.into(), indices: indices.into() };
        assemble(
            (*n_rows, *n_features),
            values.into(),
            pattern,
            [targets, weights, offsets].map(|numbers| numbers[..].into()),
        )
    }

    pub fn into_dataset(self) -> Option<Dataset<'static, T>> {
        let pattern = Pattern { row_starts: self.starts.into(), indices: self.indices.into() };
        let by_row = [self.targets, self.weights, self.offsets].map(Cow::from);
        assemble((self.n_rows, self.n_features), self.values.into(), pattern, by_row)
    }
}

fn digest_of<N: Copy>(start: u64, numbers: &[N], bits: impl Fn(N) -> u64) -> u64 {
    /// This many sums run side by side, so that none waits for another's multiplication.
    const LANES: usize = 8;
    let add =
        |sum: u64, word: u64| (sum.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1;
    let (groups, rest) = numbers.as_chunks::<LANES>();
    let sums = groups.iter().fold([0; LANES], |sums, group| {
        core::array::from_fn(|lane| add(sums[lane], bits(group[lane])))
    });
    sums.into_iter().chain(rest.iter().map(|&number| bits(number))).fold(start, add)
}

fn assemble<'a, T: Real>(
    (n_rows, n_features): (usize, usize),
    values: Cow<'a, [T]>,
    pattern: Pattern<'a>,
    [targets, weights, offsets]: [Cow<'a, [f64]>; 3],
) -> Option<Dataset<'a, T>> {
    let n_targets = targets.len().checked_div(n_rows)?;
    let order = if pattern.row_starts.is_empty() { Order::Rows } else { Order::Sparse(pattern) };
    let offsets = (!offsets.is_empty()).then_some(offsets);
    let features =
        Features { n_rows, n_features, largest: kernel::largest(&values), values, order, offsets };
    let weights = (!weights.is_empty()).then_some(weights);
    Some(Dataset { features, targets, n_targets, weights })
}
