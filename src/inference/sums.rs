//! The first pass over the data.
//!
//! A row has the sample weight `w` and the Jacobian `J`. Its loss has the slopes `s` and the curvature `C`. The
//! Hessian is then `Σ w·JᵀCJ`, and the gradient's observed covariance is `Σ w²·JᵀssᵀJ`.

use nalgebra::{DMatrix, DVector};

use super::linearizer::{LinearizedBlock, Linearizer};
use super::matrix::{outer_products, symmetric};
use crate::data::Batch;
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::loss::probe;
use crate::objective::{Criterion, TargetCheck};
use crate::portable::*;

/// The loss is probed for a kink at this many targets.
const PROBED_ROWS: usize = 8;
/// An output of a user's loss has a kink if the loss is straight for this share of the rows.
const MOSTLY_STRAIGHT: f64 = 0.9;

pub const KINKED: Error = Error::NoStandardErrors(
    "the loss has a kink, or bends too sharply for these rows to show its curvature; use a smooth loss, such as the logistic, or Huber's with a delta near the size of the noise",
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimator {
    Robust,
    Hc0,
    ModelBased,
}

/// None of these includes a penalty.
pub struct SandwichSums {
    pub hessian: DMatrix<f64>,
    /// The same with every row's curvature made diagonal and positive.
    pub magnitude: DMatrix<f64>,
    /// The gradient's observed covariance.
    pub scatter: DMatrix<f64>,
    pub gradient: DVector<f64>,
    /// By output: `Σ w·s²` and `Σ w·|C|`.
    pub squared_slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// Pearson's χ², for a model-based estimate.
    pub pearson: f64,
    pub rows: f64,
    pub weight: f64,
    pub has_whole_weights: bool,
}

/// The sums while they share one vector, so that threads and workers add them at once.
struct SumParts<'a> {
    hessian: &'a mut [f64],
    /// The magnitude minus the Hessian.
    excess: &'a mut [f64],
    scatter: &'a mut [f64],
    gradient: &'a mut [f64],
    /// For each output: its squared slopes, its curvatures, and the rows on which the loss is straight.
    by_output: &'a mut [[f64; 3]],
    pearson: &'a mut f64,
}

impl<'a> SumParts<'a> {
    fn len(stride: usize, n_outputs: usize) -> usize {
        3 * stride * stride + stride + 3 * n_outputs + 1
    }

    fn of(mut sums: &'a mut [f64], stride: usize) -> Self {
        let [hessian, excess, scatter, gradient] =
            [stride * stride, stride * stride, stride * stride, stride]
                .map(|len| sums.split_off_mut(..len).unwrap_or_default());
        let (by_output, rest) = sums.as_chunks_mut();
        Self { hessian, excess, scatter, gradient, by_output, pearson: &mut rest[0] }
    }

    fn add<T: Real>(
        self,
        block: &mut LinearizedBlock<T>,
        (criterion, estimator): (Criterion, Estimator),
        spare: &mut Vec<f64>,
    ) {
        let LinearizedBlock { rows, jacobian, losses } = block;
        let n_outputs = criterion.n_outputs();
        for (at, &slope) in losses.slopes.iter().enumerate() {
            let (weight, output) = (rows.weight(at / n_outputs), at % n_outputs);
            let curvature = &mut losses.curvatures[at * n_outputs + output];
            if let (Criterion::Scalar(loss), Estimator::ModelBased) = (criterion, estimator)
                && let Some(expected) = loss.expected_curvature(losses.outputs[at])
            {
                *curvature = expected;
                *self.pearson += if slope == 0.0 { 0.0 } else { weight * slope * slope / expected };
            }
            let [squared_slopes, curvatures, straight] = &mut self.by_output[output];
            *squared_slopes += weight * slope * slope;
            *curvatures += weight * curvature.abs();
            *straight += f64::from(*curvature == 0.0 && slope != 0.0);
        }
        outer_products(&losses.slopes, n_outputs, |row| rows.weight(row), spare);
        jacobian.add_products(spare, self.scatter);
        losses.weigh(*rows);
        jacobian.add_gradient(&losses.slopes, self.gradient);
        jacobian.add_products(&losses.curvatures, self.hessian);
        if losses.excess_to_magnitude(n_outputs, spare) {
            jacobian.add_products(spare, self.excess);
        }
    }
}

impl SandwichSums {
    pub fn measure<T: Real>(linearizer: &Linearizer<T>, estimator: Estimator) -> Result<Self> {
        let (criterion, size, stride) =
            (linearizer.terms.criterion, linearizer.n_params(), linearizer.stride());
        let mut sums = kernel::zeroed(SumParts::len(stride, criterion.n_outputs()));
        let mut targets = TargetCheck::new(criterion);
        let (mut kink_votes, mut fractions) = (None, 0.0);

        linearizer.scan(|chunk, rows, first_row| {
            targets.add(chunk, first_row)?;
            kink_votes =
                kink_votes.or_else(|| (rows.len() > 0).then(|| vote_on_kinks(criterion, rows)));
            fractions += (0..rows.len()).map(|row| rows.weight(row).fract()).sum::<f64>();
            linearizer.add_blocks(rows, &mut sums, |block, sums, [spare, _]| {
                SumParts::of(sums, stride).add(block, (criterion, estimator), spare)
            });
            Ok(())
        })?;
        let mut totals =
            [targets.rows as f64, targets.weight, fractions, kink_votes.unwrap_or(0.0)];
        linearizer.data.all_reduce(&mut totals)?;
        linearizer.data.all_reduce(&mut sums)?;
        let [rows, weight, fractions, kink_votes] = totals;
        let is_finite = kernel::all_finite(&sums);
        let parts = SumParts::of(&mut sums, stride);
        let is_straight = |&[.., straight]: &[f64; 3]| straight > MOSTLY_STRAIGHT * rows;
        if rows == 0.0 {
            return Err(Error::Empty);
        } else if kink_votes > 0.0
            || (matches!(criterion, Criterion::Vector(_))
                && parts.by_output.iter().any(is_straight))
        {
            return Err(KINKED);
        } else if !is_finite {
            return Err(Error::Overflow);
        }
        let hessian = symmetric(parts.hessian, size);
        Ok(Self {
            magnitude: symmetric(parts.excess, size) + &hessian,
            hessian,
            scatter: symmetric(parts.scatter, size),
            gradient: DVector::from_column_slice(&parts.gradient[..size]),
            squared_slopes: parts.by_output.iter().map(|sums| sums[0]).collect(),
            curvatures: parts.by_output.iter().map(|sums| sums[1]).collect(),
            pearson: *parts.pearson,
            rows,
            weight,
            has_whole_weights: fractions == 0.0,
        })
    }
}

/// It is positive if the loss has a kink at most of some targets.
fn vote_on_kinks<T: Real>(criterion: Criterion, rows: Batch<T>) -> f64 {
    let Criterion::Scalar(loss) = criterion else { return 0.0 };
    let vote = |at| if probe::has_kink(loss, rows.target(at)) { 1.0 } else { -1.0 };
    (0..rows.len().min(PROBED_ROWS)).map(vote).sum()
}
