//! Sums of outer products over a sample. They are all that the factored metric reads, so it works
//! on streams and clusters as it does in memory.

use super::Curvature;
use super::triangle::Triangle;
use crate::data::Row;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::into_probabilities;

/// One output's variables: its intercept, if any, and then `width` weights.
#[derive(Clone, Copy)]
pub struct Variables {
    pub intercept: bool,
    pub width: usize,
}

impl Variables {
    pub fn len(self) -> usize {
        usize::from(self.intercept) + self.width
    }

    /// Writes `scale·(1, x)` to `out`, which holds zeros.
    fn write<T: Real>(self, row: Row<T>, scale: f64, out: &mut [f64]) {
        let (intercept, weights) = out[..self.len()].split_at_mut(self.intercept.into());
        intercept.fill(scale);
        row.add_to(weights, scale);
    }
}

/// Collects rows until there are enough for the Gram kernel.
struct Pending<'a> {
    rows: Vec<f64>,
    stride: usize,
    whiten: &'a (dyn Fn(&[f64]) -> Option<Vec<f64>> + Sync),
}

impl Pending<'_> {
    const ROWS: usize = 96;

    /// A new row of zeros to fill in.
    fn next(&mut self, gram: &mut [f64]) -> &mut [f64] {
        if self.rows.len() == Self::ROWS * self.stride {
            self.flush(gram);
        }
        let start = self.rows.len();
        self.rows.resize(start + self.stride, 0.0);
        &mut self.rows[start..]
    }

    fn flush(&mut self, gram: &mut [f64]) {
        if !self.rows.is_empty() {
            let whitened = (self.whiten)(&self.rows);
            kernel::add_gram(whitened.as_ref().unwrap_or(&self.rows), self.stride, gram);
            self.rows.clear();
        }
    }
}

/// The mean of `c·zzᵀ` for one output, where `c` is a row's curvature and `z` is `(1, x)`, times
/// `directions` if there are any.
pub fn of_output<T: Real>(
    curvature: &Curvature<T>,
    variables: Variables,
    output: usize,
    directions: Option<&Triangle>,
) -> Result<Triangle> {
    let Curvature { surface, sample, params, damping } = *curvature;
    let (size, stride) = (variables.len(), Triangle::stride_for(variables.len()));
    let whiten = |rows: &[f64]| directions.map(|directions| directions.times_from_left(rows));
    let values = sample.mean(stride * stride, stride * stride / 16, |batch, gram| {
        let mut pending = Pending { rows: Vec::new(), stride, whiten: &whiten };
        surface.for_each_row(params, batch, |row, outputs, target, weight| {
            surface.curvatures(outputs, target);
            let bend = weight * (outputs[output] + damping);
            if bend > 0.0 && directions.is_none() && 4 * row.values.len() < variables.width {
                add_sparse(row, bend, variables, stride, gram);
            } else if bend > 0.0 {
                variables.write(row, bend.sqrt(), pending.next(gram));
            }
        });
        pending.flush(gram);
    })?;
    Ok(Triangle { size, stride, values })
}

fn add_sparse<T: Real>(
    row: Row<T>,
    bend: f64,
    variables: Variables,
    stride: usize,
    gram: &mut [f64],
) {
    let (first, indices) = (usize::from(variables.intercept), row.indices.unwrap_or_default());
    if variables.intercept {
        gram[0] += bend;
        row.add_to(&mut gram[1..], bend);
    }
    for (at, (&i, x)) in indices.iter().zip(row.values).enumerate() {
        let (sums, scaled) = (&mut gram[(first + i) * stride + first..], bend * x.widen());
        for (&j, other) in indices[at..].iter().zip(&row.values[at..]) {
            sums[j] += scaled * other.widen();
        }
    }
}

/// The mean of `uuᵀ` for a softmax, where `u` holds `p·z·directions` for each class in turn. Off its
/// diagonal blocks, this is minus the Hessian in those directions.
pub fn between_classes<T: Real>(
    curvature: &Curvature<T>,
    variables: Variables,
    directions: &[Triangle],
) -> Result<Triangle> {
    let Curvature { surface, sample, params, .. } = *curvature;
    let (block, size) = (variables.len(), variables.len() * directions.len());
    let (block_stride, stride) = (Triangle::stride_for(block), Triangle::stride_for(size));
    let whiten = |rows: &[f64]| {
        let mut whitened = vec![0.0; rows.len()];
        let mut part = vec![0.0; rows.len() / stride * block_stride];
        for (class, directions) in directions.iter().enumerate() {
            let columns = class * block..(class + 1) * block;
            for (to, from) in part.chunks_mut(block_stride).zip(rows.chunks(stride)) {
                to[..block].copy_from_slice(&from[columns.clone()]);
            }
            let part = directions.times_from_left(&part);
            for (to, from) in whitened.chunks_mut(stride).zip(part.chunks(block_stride)) {
                to[columns.clone()].copy_from_slice(&from[..block]);
            }
        }
        Some(whitened)
    };
    let values = sample.mean(stride * stride, stride * stride / 16, |batch, gram| {
        let mut pending = Pending { rows: Vec::new(), stride, whiten: &whiten };
        surface.for_each_row(params, batch, |row, outputs, _, weight| {
            into_probabilities(outputs);
            let parts = pending.next(gram).chunks_mut(block.max(1)).zip(outputs);
            parts.for_each(|(out, p)| variables.write(row, weight.sqrt() * *p, out));
        });
        pending.flush(gram);
    })?;
    Ok(Triangle { size, stride, values })
}
