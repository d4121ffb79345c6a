//! The inverse of the Hessian, and the choice among parameters that predict alike.
//!
//! Dependent columns leave *null directions*, along which no prediction changes. The inverse holds one
//! variable of each still. Its results are then moved along them, to the weights of least norm.

use nalgebra::{DMatrix, DVector, DVectorViewMut};

use super::sums::SandwichSums;
use super::variables::Centring;
use crate::error::Result;
use crate::kernel;
use crate::numeric::triangle::{Pivot, Triangle};
use crate::portable::*;

/// A variable depends on the earlier ones if they leave less than this fraction of its curvature.
/// Rounding errors in the sums can leave nearly as much.
const DEPENDENT: f64 = 1e-11;
/// A direction is null if the terms of its predictions cancel to this fraction.
const CANCELLED: f64 = 1e-8;

pub struct Bread {
    pub inverse: DMatrix<f64>,
    pub root: Triangle,
    /// The least fraction of its curvature that any free variable has to itself.
    pub independence: f64,
    rank: usize,
    /// The null directions, as columns whose weights are orthonormal.
    nulls: DMatrix<f64>,
    /// The same columns, with zeros for the intercepts.
    null_weights: DMatrix<f64>,
    pub centring: Centring,
}

impl Bread {
    /// It gives `None` if some direction has almost no curvature, and yet changes predictions.
    pub fn new(sums: &SandwichSums) -> Option<Self> {
        let centring = sums.centring.clone();
        let size = sums.hessian.nrows();
        let hessian = Triangle::of_symmetric(&sums.hessian);
        let root =
            hessian.factor(
                |_, whole, left| {
                    if left > DEPENDENT * whole.abs() { Pivot::Keep } else { Pivot::Drop }
                },
            );

        let dropped = Vec::from_iter((0..size).filter(|&at| root.diagonal(at) == 0.0));
        let mut nulls = Vec::new();
        for &at in &dropped {
            let direction = DVector::from(root.null_direction(at));
            nulls.push(Some(direction).filter(|direction| is_null(direction, sums))?);
        }
        let (nulls, null_weights) = orthonormalize(nulls, &centring);
        let own_share = |at: usize| root.diagonal(at).powi(2) / sums.hessian[(at, at)];
        let independence =
            (0..size).map(own_share).filter(|&share| share > 0.0).fold(1.0, f64::min);
        let factor = root.inverse();
        let factor = DMatrix::from_fn(size, size, |i, j| factor.row(i)[j]);
        Some(Self {
            inverse: &factor * factor.transpose(),
            root,
            independence,
            rank: size - dropped.len(),
            nulls,
            null_weights,
            centring,
        })
    }

    /// Takes the null directions of `other`. `convert` turns its variables into ours.
    pub fn take_nulls(&mut self, other: &Self, convert: impl Fn(&mut [f64])) {
        let mut nulls = Vec::from_iter(other.nulls.column_iter().map(|null| null.into_owned()));
        nulls.iter_mut().for_each(|null| convert(null.as_mut_slice()));
        (self.nulls, self.null_weights) = orthonormalize(nulls, &self.centring);
    }

    /// The covariance `H⁻¹MH⁻¹` of the variables that are free.
    pub fn sandwich(&self, sums: &SandwichSums) -> Result<DMatrix<f64>> {
        Ok(&self.inverse * sums.meat(self.rank)? * &self.inverse)
    }

    /// Moves values of the `variables` to those that predict alike, and have the weights of least
    /// norm. The intercepts of a softmax then sum to zero.
    pub fn identify(&self, variables: &mut [f64]) {
        let size = variables.len();
        let mut vector = DVectorViewMut::from_slice(variables, size);
        let along = self.null_weights.tr_mul(&vector);
        vector.gemv(-1.0, &self.nulls, &along, 1.0);
        let layout = self.centring.layout;
        if layout.outputs > 1 && layout.intercept {
            let per_output = self.centring.per_output();
            let mean = variables.iter().step_by(per_output).sum::<f64>() / layout.outputs as f64;
            variables.iter_mut().step_by(per_output).for_each(|intercept| *intercept -= mean);
        }
    }

    /// [`identify`](Self::identify) for a model's parameters.
    pub fn identified_params(&self, mut params: Vec<f64>) -> Vec<f64> {
        if self.rank < params.len() {
            params = self.centring.variables_of(&params);
            self.identify(&mut params);
            self.centring.make_params(&mut params);
        }
        params
    }
}

/// Whether a direction leaves all predictions as they are. The sketches show that to twice as many
/// digits as the Hessian does. For a softmax, only the differences between outputs count.
fn is_null(direction: &DVector<f64>, sums: &SandwichSums) -> bool {
    let per_output = sums.centring.per_output();
    let by_output =
        DMatrix::from_column_slice(per_output, direction.len() / per_output, direction.as_slice());
    let moves = sums.sketches.tr_mul(&by_output);
    let terms = sums.sketches.abs().tr_mul(&by_output.abs()).amax();
    let is_still = |moves: &[f64]| match moves {
        [only] => only.abs() <= CANCELLED * terms,
        _ => moves.iter().all(|other| (other - moves[0]).abs() <= CANCELLED * terms),
    };
    moves.transpose().as_slice().chunks(by_output.ncols()).all(is_still)
}

/// Makes the weights of the directions orthonormal, by the method of Gram and Schmidt. Returns them
/// with and without their intercepts.
fn orthonormalize(
    directions: Vec<DVector<f64>>,
    centring: &Centring,
) -> (DMatrix<f64>, DMatrix<f64>) {
    let size = centring.layout.n_params();
    let weights_of = |direction: &DVector<f64>| {
        direction.map_with_location(|at, _, value| {
            if at % centring.per_output() < centring.first_weight() { 0.0 } else { value }
        })
    };
    let mut wholes: Vec<DVector<f64>> = Vec::new();
    let mut weights: Vec<DVector<f64>> = Vec::new();
    // The direction that ends at a softmax's last intercept raises all intercepts alike, and has no weights.
    let is_skipped = |direction: &DVector<f64>| {
        let own = direction.iter().rposition(|&value| value != 0.0);
        centring.layout.outputs > 1
            && centring.layout.intercept
            && own == Some(size - centring.per_output())
    };
    for mut direction in directions.into_iter().filter(|direction| !is_skipped(direction)) {
        // The second sweep removes what rounding has left of the first.
        for (whole, weights) in wholes.iter().zip(&weights).chain(wholes.iter().zip(&weights)) {
            let along = weights.dot(&direction);
            direction.axpy(-along, whole, 1.0);
        }
        let length = kernel::norm(weights_of(&direction).as_slice());
        if length > 0.0 {
            weights.push(weights_of(&direction) / length);
            wholes.push(direction / length);
        }
    }
    let matrix =
        |columns: &[DVector<f64>]| DMatrix::from_fn(size, columns.len(), |i, j| columns[j][i]);
    (matrix(&wholes), matrix(&weights))
}
