//! A block of rows, linearised: the model's gradients, and the loss's first two derivatives.

use crate::data::{Batch, Dataset, Row};
use crate::kernel::{self, Real, Rows};
use crate::model::ErasedModel;
use crate::numeric::triangle::Triangle;
use crate::objective::Criterion;
use crate::portable::*;

/// A dense block has about this many gradients. Matrix products then run at speed, and a small
/// model's block stays in the first-level cache.
const BLOCK_GRADIENTS: usize = 128;
/// Dense products are about this many times faster, for each pair of parameters, than sparse ones.
const DENSE_SPEED: usize = 16;

/// Shows `work` the rows of a `chunk` that have weight. The model need not be defined on the others.
pub fn with_present_rows<T: Real, R>(chunk: &Dataset<T>, work: impl FnOnce(Batch<T>) -> R) -> R {
    let batch = chunk.batch();
    if batch.weights.is_none() {
        return work(batch);
    }
    work(batch.with_rows(Rows::listed(&Vec::from_iter(batch.present()))))
}

/// The gradient of each output of each row of a block.
#[derive(Default)]
pub struct Jacobian {
    n_params: usize,
    n_outputs: usize,
    /// The gradients, each padded to `stride` numbers.
    pub values: Vec<f64>,
    pub stride: usize,
    /// Whether a block is one row, whose gradients hold only the parameters at `places`.
    is_sparse: bool,
    places: Vec<usize>,
    /// Parameters that every sparse gradient holds, whether the row reads them or not.
    pub always_active: Vec<usize>,
    /// The whole gradients of a sparse row. They are zero between two rows.
    whole: Vec<f64>,
    combined: Vec<f64>,
}

impl Jacobian {
    /// Prepares for blocks of `rows`.
    pub fn prepare<T: Real>(&mut self, model: &dyn ErasedModel<T>, rows: Batch<T>) {
        (self.n_params, self.n_outputs) = (model.values().len(), model.sizes().n_outputs);
        self.stride = Triangle::stride_for(self.n_params);
        self.places.clear();
        rows.present().take(1).for_each(|at| model.list_active(rows.row(at), &mut self.places));
        self.is_sparse = DENSE_SPEED * self.places.len().pow(2) < self.n_params.pow(2);
        self.whole.clear();
        self.whole.resize(if self.is_sparse { self.n_outputs * self.stride } else { 0 }, 0.0);
    }

    pub fn block_rows(&self) -> usize {
        if self.is_sparse { 1 } else { BLOCK_GRADIENTS.div_ceil(self.n_outputs) }
    }

    /// Finds the gradients of a `block`, and writes its `outputs` without offsets.
    pub fn measure<T: Real>(
        &mut self,
        model: &dyn ErasedModel<T>,
        block: Batch<T>,
        outputs: &mut Vec<f64>,
    ) {
        let rows = (block.matrix, block.rows);
        outputs.resize(block.len() * self.n_outputs, 0.0);
        self.values.clear();
        if !self.is_sparse {
            self.values.resize(outputs.len() * self.stride, 0.0);
            return model.linearize_rows(rows, outputs, &mut self.values, self.stride);
        }
        model.linearize_rows(rows, outputs, &mut self.whole, self.stride);
        self.places.clone_from(&self.always_active);
        model.list_active(block.row(0), &mut self.places);
        self.places.sort_unstable();
        self.places.dedup();
        for gradient in self.whole.chunks_mut(self.stride) {
            self.values.extend(self.places.iter().map(|&at| core::mem::take(&mut gradient[at])));
        }
    }

    /// The number of gradients in the block, and the distance from one to the next.
    fn count_and_pitch(&self) -> (usize, usize) {
        if self.is_sparse {
            (self.n_outputs, self.places.len())
        } else {
            (self.values.len() / self.stride, self.stride)
        }
    }

    /// One of the gradients. They go by row, and within a row by output.
    pub fn gradient(&self, at: usize) -> Row<'_> {
        let values = &self.values[at * self.count_and_pitch().1..];
        match self.is_sparse {
            true => Row {
                indices: Some(&self.places),
                values: &values[..self.places.len()],
                offset: 0.0,
            },
            false => Row::dense(&values[..self.n_params]),
        }
    }

    /// Replaces each gradient's entry for `param`, which is always active, by its product with `direction`.
    pub fn substitute(&mut self, param: usize, direction: &[f64]) {
        let place = if self.is_sparse {
            self.places.partition_point(|&other| other < param)
        } else {
            param
        };
        let (count, pitch) = self.count_and_pitch();
        for at in 0..count {
            self.values[at * pitch + place] = self.gradient(at).dot(direction);
        }
    }

    /// Sets `out` to `JAJᵀ` for each row. Both triangles of the symmetric `A` have to be filled.
    pub fn sandwiches(&self, matrix: &Triangle, out: &mut Vec<f64>) {
        let (count, pitch) = self.count_and_pitch();
        let images = match self.is_sparse {
            true => (0..count)
                .flat_map(|at| {
                    self.places.iter().map(move |&place| self.gradient(at).dot(matrix.row(place)))
                })
                .collect(),
            false => matrix.times_from_left(&self.values),
        };
        out.clear();
        for at in 0..count {
            let of_row = (at - at % self.n_outputs..).take(self.n_outputs);
            out.extend(of_row.map(|other| {
                kernel::dot(&images[at * pitch..][..pitch], &self.values[other * pitch..][..pitch])
            }));
        }
    }

    /// Adds `Jᵀ·factors` to `sum`, which is padded. There is a factor for each output of each row.
    pub fn add_gradient(&self, factors: &[f64], sum: &mut [f64]) {
        if !self.is_sparse {
            return kernel::add_padded_rows(&self.values, factors, sum);
        }
        for (gradient, factor) in self.values.chunks(self.places.len().max(1)).zip(factors) {
            self.places.iter().zip(gradient).for_each(|(&at, slope)| sum[at] += factor * slope);
        }
    }

    /// Adds `JᵀCJ` to the upper triangle of a padded `matrix`. `middles` has each row's symmetric `C`.
    pub fn add_products(&mut self, middles: &[f64], matrix: &mut [f64]) {
        let Self { n_params, n_outputs, stride, is_sparse, .. } = *self;
        let length = if is_sparse { self.places.len().max(1) } else { stride };
        let is_identity =
            n_outputs == 1 && middles.iter().fold(true, |all, &middle| all & (middle == 1.0));
        if !is_identity {
            combine(&self.values, middles, (n_outputs, length), &mut self.combined);
        }
        let combined = if is_identity { &self.values } else { &self.combined };
        if !is_sparse {
            return kernel::add_products(combined, &self.values, n_params, stride, matrix);
        }
        for (left, right) in combined.chunks(length).zip(self.values.chunks(length)) {
            for (first, &factor) in left.iter().enumerate().filter(|(_, factor)| **factor != 0.0) {
                let sums = &mut matrix[self.places[first] * stride..];
                let later = self.places[first..].iter().zip(&right[first..]);
                later.for_each(|(&at, slope)| sums[at] += factor * slope);
            }
        }
    }
}

/// Sets `combined` to `CJ` for each row. A row has `n_outputs` gradients of this `length`.
fn combine(
    gradients: &[f64],
    middles: &[f64],
    (n_outputs, length): (usize, usize),
    combined: &mut Vec<f64>,
) {
    combined.resize(gradients.len(), 0.0);
    kernel::vectorized(
        #[inline(always)]
        || {
            let by_row = combined
                .chunks_exact_mut(n_outputs * length)
                .zip(gradients.chunks_exact(n_outputs * length));
            let mut mixes = middles.chunks_exact(n_outputs);
            for (combined, gradients) in by_row {
                for (sum, mix) in combined.chunks_exact_mut(length).zip(&mut mixes) {
                    sum.iter_mut().zip(gradients).for_each(|(sum, slope)| *sum = mix[0] * slope);
                    for (output, &factor) in
                        mix.iter().enumerate().skip(1).filter(|(_, factor)| **factor != 0.0)
                    {
                        let gradient = &gradients[output * length..];
                        sum.iter_mut()
                            .zip(gradient)
                            .for_each(|(sum, slope)| *sum += factor * slope);
                    }
                }
            }
        },
    );
}

/// What the loss makes of a block. No number here includes a sample weight.
#[derive(Default)]
pub struct RowLosses {
    pub outputs: Vec<f64>,
    pub values: Vec<f64>,
    pub slopes: Vec<f64>,
    /// A square matrix for each row.
    pub curvatures: Vec<f64>,
    targets: Vec<f64>,
}

impl RowLosses {
    /// Adds the offsets to the model's `outputs`, and works out the rest from those.
    pub fn evaluate<T: Real>(&mut self, criterion: Criterion, block: Batch<T>) {
        block.add_offsets_except(&mut self.outputs, criterion.n_params());
        self.targets.resize(block.len() * block.n_targets, 0.0);
        self.values.resize(block.len(), 0.0);
        self.curvatures.resize(self.outputs.len() * criterion.n_outputs(), 0.0);
        self.slopes.clone_from(&self.outputs);
        if let Some(targets) = block.present_targets(&mut self.targets) {
            criterion.evaluate_block(&mut self.slopes, targets, &mut self.values);
            criterion.curvatures(&self.outputs, targets, &mut self.curvatures);
        }
    }

    /// Multiplies each row's loss and its derivatives by its sample weight.
    pub fn weigh<T: Real>(&mut self, block: Batch<T>) {
        if block.weights.is_none() {
            return;
        }
        for numbers in [&mut self.values, &mut self.slopes, &mut self.curvatures] {
            let per_row = numbers.len() / block.len();
            for (at, row) in numbers.chunks_mut(per_row).enumerate() {
                row.iter_mut().for_each(|number| *number *= block.weight(at));
            }
        }
    }

    /// Sets `excess` to what turns each row's curvature into the diagonal matrix of its diagonal's absolute
    /// values, which is never indefinite. Returns whether any of that is not zero.
    pub fn excess_to_magnitude(&self, n_outputs: usize, excess: &mut Vec<f64>) -> bool {
        if n_outputs == 1
            && self.curvatures.iter().fold(true, |all, &curvature| all & (curvature >= 0.0))
        {
            return false;
        }
        excess.clear();
        excess.extend(self.curvatures.iter().map(|curvature| -curvature));
        for matrix in excess.chunks_mut(n_outputs * n_outputs) {
            matrix.iter_mut().step_by(n_outputs + 1).for_each(|entry| *entry += entry.abs());
        }
        excess.iter().any(|&entry| entry != 0.0)
    }
}
