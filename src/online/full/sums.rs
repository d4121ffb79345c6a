//! Sums of parabolas, with the curvature between all pairs of columns.

use crate::kernel;
use crate::numeric::triangle::Triangle;
use crate::online::row::columns::NARROW_WIDTH;
use crate::portable::*;

/// Dense rows are added to the curvature in blocks of this many.
const GRAM_ROWS: usize = 32;
/// A row is sparse if at most one value in this many is not zero. It is then faster to add by itself
/// than in a block.
const SPARSE_ROW: usize = 6;

/// A sum of parabolas, by its gradient at the present weights and its curvature.
#[derive(Clone, Debug)]
pub struct ParabolaSum {
    pub gradient: Vec<f64>,
    pub curvature: Triangle,
}

impl ParabolaSum {
    pub fn zeros(size: usize) -> Self {
        Self { gradient: vec![0.0; size], curvature: Triangle::zeros(size) }
    }

    /// The gradient, and then the upper triangle of the curvature.
    pub fn numbers_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        let size = self.curvature.size;
        let rows = self.curvature.values.chunks_mut(self.curvature.stride).take(size).enumerate();
        self.gradient.iter_mut().chain(rows.flat_map(move |(i, row)| &mut row[i..size]))
    }

    pub fn scale(&mut self, factor: f64) {
        self.gradient.iter_mut().chain(&mut self.curvature.values).for_each(|sum| *sum *= factor);
    }
}

/// The parabolas of the present round.
#[derive(Clone, Debug)]
pub struct RoundSum {
    pub sum: ParabolaSum,
    /// Dense rows whose curvature has yet to be added to `sum`. Each is scaled by the root of its
    /// curvature, and padded to the curvature's stride.
    pub block: Vec<f64>,
}

impl RoundSum {
    pub fn zeros(size: usize) -> Self {
        Self { sum: ParabolaSum::zeros(size), block: Vec::new() }
    }

    /// Adds the parabolas of centred rows, which start a padded width apart.
    #[inline(always)]
    pub fn add_rows(&mut self, rows: &[f64], slopes: &[f64], curvatures: &[f64]) {
        let size = self.sum.gradient.len();
        let pitch = kernel::padded(size);
        kernel::add_padded_rows(rows, slopes, &mut self.sum.gradient);
        for (at, &curvature) in curvatures[..slopes.len()].iter().enumerate() {
            if curvature > 0.0 {
                self.add_curvature(&rows[at * pitch..][..size], curvature);
            }
        }
    }

    /// Adds `curvature·xxᵀ`.
    #[inline(always)]
    pub fn add_curvature(&mut self, x: &[f64], curvature: f64) {
        let sum = &mut self.sum.curvature;
        let non_zeros = x.iter().map(|&value| usize::from(value != 0.0)).sum::<usize>();
        if SPARSE_ROW * non_zeros <= x.len() {
            return add_sparse(sum, x, curvature);
        }
        let root = curvature.sqrt();
        let end = self.block.len() + sum.stride;
        self.block.extend(x.iter().map(|value| root * value));
        self.block.resize(end, 0.0);
        if end == GRAM_ROWS * sum.stride {
            self.add_block();
        }
    }

    /// Adds the rows that are waiting in the block.
    pub fn add_block(&mut self) {
        if !self.block.is_empty() {
            let sum = &mut self.sum.curvature;
            kernel::add_gram(&self.block, sum.size, sum.stride, &mut sum.values);
            self.block.clear();
        }
    }

    /// Adds another sum, whose block is empty.
    pub fn add(&mut self, other: &Self) {
        kernel::add_scaled(&mut self.sum.gradient, 1.0, &other.sum.gradient);
        kernel::add_scaled(&mut self.sum.curvature.values, 1.0, &other.sum.curvature.values);
    }

    /// The most numbers that the block holds.
    pub fn block_capacity(&self) -> usize {
        GRAM_ROWS * self.sum.curvature.stride
    }
}

fn add_sparse(sum: &mut Triangle, x: &[f64], curvature: f64) {
    let mut slots = [0; NARROW_WIDTH / SPARSE_ROW + 2];
    let mut count = 0;
    for (slot, &value) in x.iter().enumerate() {
        // It has no branch, which could not be predicted.
        slots[count] = slot;
        count += usize::from(value != 0.0);
    }
    for (at, &slot) in slots[..count].iter().enumerate() {
        let row = sum.row_mut(slot);
        let scaled = curvature * x[slot];
        slots[at..count].iter().for_each(|&other| row[other] += scaled * x[other]);
    }
}
