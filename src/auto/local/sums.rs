//! The sums over rows that a quadratic model is made from.

use super::jacobian::{Jacobian, RowLosses};
use crate::data::Batch;
use crate::kernel::{self, Real};
use crate::model::ErasedModel;
use crate::numeric::shuffle::random_at;
use crate::numeric::triangle::Triangle;
use crate::numeric::{parallel, scratch};
use crate::objective::Criterion;
use crate::portable::*;

/// The diagonal is estimated from this many random sums of rows, and so to within about a third.
const SKETCHES: usize = 16;
/// A model of one's own takes about this many multiply-adds for a row, however small it is.
const LEAST_ROW_WORK: usize = 32;
/// On a straight loss, no row counts as closer to its kink than this fraction of a typical row. Rows
/// that are nearer would hold the fit where it is.
const LEAST_STRAIGHT_LOSS: f64 = 0.1;
/// Towards the next pass's typical loss, a row counts for at most this multiple of the last. Then neither
/// a quarter of outliers nor three quarters of exact fits decide it.
const MOST_STRAIGHT_LOSS: f64 = 4.0;

/// The curvature that a row is given where its loss is straight: `share·ℓ′² / |ℓ|`, for a loss that
/// is not too near zero.
///
/// With a share of 1, that is the parabola of iteratively reweighted least squares.
#[derive(Clone, Copy, Default)]
pub struct StandIn {
    pub share: f64,
    /// The loss of a typical straight row, or zero if that is not known yet.
    pub typical_loss: f64,
}

impl StandIn {
    /// For a loss that is straight on this share of the rows. The more rows have a curvature of their own,
    /// the less is needed, and Newton's method converges the faster.
    pub fn new(straight_share: f64, typical_loss: f64) -> Self {
        let typical_loss = if typical_loss > 0.0 { typical_loss } else { 1.0 };
        Self { share: straight_share.powi(2), typical_loss }
    }
}

/// The parts of one vector of sums.
pub struct SplitSums<'a> {
    /// The Gauss–Newton matrix, and what has to be added to it to get its
    /// [magnitude](RowLosses::excess_to_magnitude). Without matrices, `hessian` is the magnitude's diagonal.
    pub hessian: &'a mut [f64],
    pub excess: &'a mut [f64],
    pub gradient: &'a mut [f64],
    /// For each output, the squared slopes and the curvatures' sizes.
    pub by_output: &'a mut [[f64; 2]],
    pub totals: &'a mut [f64; 5],
}

/// The places in the totals. The last two count the outputs that have a slope.
pub const LOSS: usize = 0;
pub const SQUARED_OUTPUTS: usize = 1;
pub const STRAIGHT_LOSS: usize = 2;
pub const STRAIGHT: usize = 3;
pub const SLOPED: usize = 4;

/// One pass, at the model's present parameters.
#[derive(Clone, Copy)]
pub struct CurvaturePass<'a, T> {
    pub model: &'a dyn ErasedModel<T>,
    pub criterion: Criterion<'a>,
    pub stand_in: StandIn,
    pub has_matrices: bool,
    /// The parameters that a typical row reads.
    pub n_active: usize,
}

/// Memory that each thread keeps from pass to pass.
#[derive(Default)]
struct PassMemory {
    jacobian: Jacobian,
    losses: RowLosses,
    spare: Vec<f64>,
}

impl<T: Real> CurvaturePass<'_, T> {
    fn lengths(self) -> [usize; 5] {
        let stride = Triangle::stride_for(self.model.values().len());
        let [hessian, excess] = if self.has_matrices { [stride * stride; 2] } else { [stride, 0] };
        [hessian, excess, stride, 2 * self.criterion.n_outputs(), SLOPED + 1]
    }

    pub fn n_sums(self) -> usize {
        self.lengths().iter().sum()
    }

    pub fn split(self, mut sums: &mut [f64]) -> SplitSums<'_> {
        let [hessian, excess, gradient, by_output, totals] =
            self.lengths().map(|len| sums.split_off_mut(..len).unwrap_or_default());
        let totals = &mut totals.as_chunks_mut().0[0];
        SplitSums { hessian, excess, gradient, by_output: by_output.as_chunks_mut().0, totals }
    }

    /// The sums of `rows`, which all have weight.
    pub fn sum(self, rows: Batch<T>) -> Vec<f64> {
        let products =
            if self.has_matrices { self.criterion.n_outputs() * self.n_active } else { 1 };
        let row_work = self.n_active.saturating_mul(products) + LEAST_ROW_WORK;
        let parts = parallel::parts(rows.len().saturating_mul(row_work), self.n_sums());
        parallel::sum(rows.len(), parts, |range| {
            let mut sums = kernel::zeroed(self.n_sums());
            let (own_rows, split) = (rows.slice(range.clone()), &mut self.split(&mut sums));
            scratch::with(|memory| match self.has_matrices {
                true => self.add_matrices(own_rows, split, memory),
                false => self.add_diagonal(
                    own_rows,
                    (range.start, SKETCHES.div_ceil(parts)),
                    split,
                    memory,
                ),
            });
            sums
        })
    }

    fn add_matrices(self, rows: Batch<T>, sums: &mut SplitSums, memory: &mut PassMemory) {
        let PassMemory { jacobian, losses, spare } = memory;
        jacobian.prepare(self.model, rows);
        for block in rows.blocks(jacobian.block_rows()) {
            jacobian.measure(self.model, block, &mut losses.outputs);
            self.add_losses(block, losses, sums);
            jacobian.add_gradient(&losses.slopes, sums.gradient);
            jacobian.add_products(&losses.curvatures, sums.hessian);
            if losses.excess_to_magnitude(self.criterion.n_outputs(), spare) {
                jacobian.add_products(spare, sums.excess);
            }
        }
    }

    /// The square of `Σ ±√c·J`, with random signs, has the mean `Σ c·J²` (Martens, Sutskever and Swersky,
    /// 2012). So the diagonal takes one more backward pass, and no gradients of single rows.
    fn add_diagonal(
        self,
        rows: Batch<T>,
        (first_row, n_sketches): (usize, usize),
        sums: &mut SplitSums,
        memory: &mut PassMemory,
    ) {
        let PassMemory { losses, spare: roots, .. } = memory;
        let (n_params, n_outputs) = (self.model.values().len(), self.criterion.n_outputs());
        let mut sketch = kernel::zeroed(n_params);
        let mut draws = (first_row * n_outputs) as u64..;
        self.model.score(&mut |scorer| {
            for group in rows.blocks(rows.len().div_ceil(n_sketches).max(1)) {
                for block in group.blocks(scorer.block_rows(rows.matrix).div_ceil(n_outputs)) {
                    losses.outputs.resize(block.len() * n_outputs, 0.0);
                    scorer.forward(block.matrix, block.rows, &mut losses.outputs);
                    self.add_losses(block, losses, sums);
                    scorer.backward(
                        block.matrix,
                        block.rows,
                        &losses.slopes,
                        &mut sums.gradient[..n_params],
                    );
                    let matrices = losses.curvatures.chunks(n_outputs * n_outputs);
                    let diagonals =
                        matrices.flat_map(|matrix| matrix.iter().step_by(n_outputs + 1));
                    let root = |(c, draw): (&f64, u64)| {
                        c.abs().sqrt().copysign(random_at(draw) as i64 as f64)
                    };
                    roots.clear();
                    roots.extend(diagonals.zip(&mut draws).map(root));
                    scorer.backward(block.matrix, block.rows, roots, &mut sketch);
                }
                for (sum, entry) in sums.hessian.iter_mut().zip(&mut sketch) {
                    *sum += core::mem::take(entry).powi(2);
                }
            }
        });
    }

    /// Evaluates the loss at the block's outputs, and leaves it weighted. Adds all that needs no Jacobian.
    fn add_losses(self, block: Batch<T>, losses: &mut RowLosses, sums: &mut SplitSums) {
        losses.evaluate(self.criterion, block);
        let n_outputs = self.criterion.n_outputs();
        let RowLosses { outputs, values, slopes, curvatures, .. } = losses;
        let is_plain = n_outputs == 1
            && block.weights.is_none()
            && curvatures.iter().fold(true, |all, &curvature| all & (curvature > 0.0));
        if is_plain {
            sums.by_output[0][0] += kernel::dot(slopes, slopes);
            sums.by_output[0][1] += kernel::sum(curvatures, |curvature| curvature);
            sums.totals[SQUARED_OUTPUTS] += kernel::weighted_squares(outputs, curvatures);
            sums.totals[SLOPED] += block.len() as f64;
        }
        for (row, value) in values.iter().enumerate().filter(|_| !is_plain) {
            let weight = block.weight(row);
            for (output, [squares, sizes]) in sums.by_output.iter_mut().enumerate() {
                let at = row * n_outputs + output;
                let (slope, curvature) = (slopes[at], &mut curvatures[at * n_outputs + output]);
                if *curvature == 0.0 && slope != 0.0 {
                    let StandIn { share, typical_loss } = self.stand_in;
                    let least_loss = LEAST_STRAIGHT_LOSS * typical_loss;
                    let cap =
                        if share > 0.0 { MOST_STRAIGHT_LOSS * typical_loss } else { f64::MAX };
                    *curvature =
                        share * slope * slope / (value.abs() + least_loss).max(f64::MIN_POSITIVE);
                    sums.totals[STRAIGHT] += weight;
                    sums.totals[STRAIGHT_LOSS] += weight * value.abs().min(cap);
                }
                *squares += weight * slope * slope;
                *sizes += weight * curvature.abs();
                sums.totals[SQUARED_OUTPUTS] +=
                    weight * curvature.abs() * outputs[at] * outputs[at];
                sums.totals[SLOPED] += if slope == 0.0 { 0.0 } else { weight };
            }
        }
        losses.weigh(block);
        sums.totals[LOSS] += kernel::sum(&losses.values, |value| value);
    }
}
