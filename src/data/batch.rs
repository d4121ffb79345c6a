//! The view of data that training loops work on.

use core::ops::Range;

use super::dataset::Dataset;
use super::row::Row;
use crate::kernel::{self, Matrix, Real, Rows};

/// Some rows of a data set, in some order. `targets`, `weights` and `offsets` are indexed by the row's number
/// in the data set. The methods take a position in the batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch<'a, T> {
    pub matrix: Matrix<'a, T>,
    pub rows: Rows<'a>,
    pub targets: &'a [f64],
    /// The targets of each row. Code that takes only a loss of one prediction may count on 1.
    pub n_targets: usize,
    pub weights: Option<&'a [f64]>,
    pub offsets: Option<&'a [f64]>,
}

impl<T: Real> Dataset<'_, T> {
    pub(crate) fn batch(&self) -> Batch<'_, T> {
        Batch { matrix: self.features.matrix(), ..self.batch_in_place() }
    }

    /// Like `batch`, for code that reads only blocks. A column-major matrix then needs no copy.
    pub(crate) fn batch_in_place(&self) -> Batch<'_, T> {
        let matrix = self.features.in_place();
        let rows = Rows::first(self.n_rows());
        Batch {
            matrix,
            rows,
            targets: self.targets(),
            n_targets: self.n_targets,
            weights: self.weights(),
            offsets: self.offsets(),
        }
    }
}

impl<'a, T: Real> Batch<'a, T> {
    /// A batch of one row.
    pub fn single(row: &'a Row<'a, T>, targets: &'a [f64], bounds: &'a mut [usize; 2]) -> Self {
        let matrix = row.matrix(bounds);
        let offsets = (row.offset != 0.0).then_some(core::slice::from_ref(&row.offset));
        Self {
            matrix,
            rows: Rows::first(1),
            targets,
            n_targets: targets.len(),
            weights: None,
            offsets,
        }
    }

    pub fn len(self) -> usize {
        self.rows.len()
    }

    /// The number of multiply-adds in one pass, for a model with this many `outputs`.
    pub fn work(self, outputs: usize) -> usize {
        /// One row's loss costs about this many multiply-adds.
        const LOSS_WORK: usize = 8;
        self.len().saturating_mul(self.matrix.row_size() + LOSS_WORK).saturating_mul(outputs)
    }

    /// Starts fetching the rows a little after `position`, and their entries of a per-row `column`.
    #[inline(always)]
    pub fn prefetch<C>(self, position: usize, column: &[C]) {
        /// Rows are fetched this many positions ahead, which hides the latency of memory.
        const AHEAD: usize = 6;
        let soon = self.rows.peek(position + AHEAD);
        let later = self.rows.peek(position + 2 * AHEAD);
        kernel::prefetch(column, later);
        kernel::prefetch(self.targets, later);
        match self.matrix {
            Matrix::Sparse { row_starts, indices, values } => {
                kernel::prefetch(row_starts, later);
                let span =
                    row_starts.get(soon..soon + 2).map_or(0..0, |bounds| bounds[0]..bounds[1]);
                kernel::prefetch_all(&indices[span.clone()]);
                kernel::prefetch_all(&values[span]);
            }
            Matrix::Dense { values, width } => kernel::prefetch_all(
                values.get(soon * width..(soon + 1) * width).unwrap_or_default(),
            ),
            Matrix::Columns { .. } => {}
        }
    }

    /// Starts fetching the dense row at `position`, which may lie past the batch, and its target.
    #[inline(always)]
    pub fn prefetch_row(self, position: usize) {
        let Matrix::Dense { values, width } = self.matrix else {
            return self.prefetch(position, self.targets);
        };
        let row = self.rows.peek(position);
        kernel::prefetch(self.targets, row);
        kernel::prefetch_span(values, row * width, width);
    }

    pub fn with_rows(self, rows: Rows<'a>) -> Self {
        Self { rows, ..self }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        self.with_rows(self.rows.slice(range))
    }

    /// Consecutive batches of at most `size` rows.
    pub fn blocks(self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(size).map(move |at| self.slice(at..self.len().min(at + size)))
    }

    /// It leaves out the offset.
    #[inline(always)]
    pub fn row(self, position: usize) -> Row<'a, T> {
        Row::of(self.matrix, self.rows.get(position))
    }

    /// The row's target, or the first of several.
    #[inline(always)]
    pub fn target(self, position: usize) -> f64 {
        self.targets[self.rows.get(position) * self.n_targets]
    }

    #[inline(always)]
    pub fn targets_of(self, position: usize) -> &'a [f64] {
        &self.targets[self.rows.get(position) * self.n_targets..][..self.n_targets]
    }

    #[inline(always)]
    pub fn weight(self, position: usize) -> f64 {
        if let Some(weights) = self.weights { weights[self.rows.get(position)] } else { 1.0 }
    }

    #[inline(always)]
    pub fn offset(self, position: usize) -> f64 {
        if let Some(offsets) = self.offsets { offsets[self.rows.get(position)] } else { 0.0 }
    }

    #[inline(always)]
    pub fn row_with_offset(self, position: usize) -> Row<'a, T> {
        self.row(position).with_offset(self.offset(position))
    }

    /// One row's prediction, from the model's `output` for it.
    #[inline(always)]
    pub fn prediction(self, position: usize, output: f64) -> f64 {
        self.offsets.map_or(output, |offsets| output + offsets[self.rows.get(position)])
    }

    /// Adds each row's offset to its `outputs`, of which all rows have the same number.
    #[inline(always)]
    pub fn add_offsets(self, outputs: &mut [f64]) {
        self.add_offsets_except(outputs, 0);
    }

    /// The same, where the last `loss_params` outputs of each row are no predictions.
    #[inline(always)]
    pub fn add_offsets_except(self, outputs: &mut [f64], loss_params: usize) {
        if self.offsets.is_some() && self.len() > 0 {
            let per_row = outputs.len() / self.len();
            for (position, outputs) in outputs.chunks_mut(per_row).enumerate() {
                let predictions = &mut outputs[..per_row - loss_params];
                predictions.iter_mut().for_each(|output| *output += self.offset(position));
            }
        }
    }

    /// The positions whose weight is not zero.
    pub fn present(self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&position| self.weight(position) > 0.0)
    }

    /// The targets as one slice, or `None` if no row has weight. A row without weight may have a
    /// target that the loss does not accept, so it gets that of a row with weight.
    #[inline]
    pub fn present_targets<'b>(self, spare: &'b mut [f64]) -> Option<&'b [f64]>
    where
        'a: 'b,
    {
        if self.weights.is_none() && self.n_targets == 1 {
            return Some(self.gather(self.targets, spare));
        }
        let stand_in = self.present().next()?;
        let source = |at: usize| if self.weight(at) > 0.0 { at } else { stand_in };
        let spare = &mut spare[..self.len() * self.n_targets];
        if self.n_targets == 1 {
            for (at, target) in spare.iter_mut().enumerate() {
                self.rows.prefetch(self.targets, at);
                *target = self.target(source(at));
            }
        } else {
            for (at, targets) in spare.chunks_mut(self.n_targets).enumerate() {
                targets.copy_from_slice(self.targets_of(source(at)));
            }
        }
        Some(spare)
    }

    /// This batch's entries of a per-row `column`, as one slice. They are copied to `spare` if they
    /// are not contiguous.
    #[inline]
    pub fn gather<'b>(self, column: &'b [f64], spare: &'b mut [f64]) -> &'b [f64] {
        if let Some(range) = self.rows.as_range() {
            return &column[range];
        }
        let spare = &mut spare[..self.len()];
        self.gather_into(column, spare);
        spare
    }

    /// Copies this batch's entries of a per-row `column` to `out`, which is as long as the batch.
    #[inline]
    pub fn gather_into(self, column: &[f64], out: &mut [f64]) {
        if let Some(range) = self.rows.as_range() {
            return out.copy_from_slice(&column[range]);
        }
        for (i, out) in out.iter_mut().enumerate() {
            self.rows.prefetch(column, i);
            *out = column[self.rows.get(i)];
        }
    }
}
