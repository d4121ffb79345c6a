//! The inverse of the Hessian, even where columns are collinear or dependent.
//!
//! Sums of products lose twice as many digits as the rows themselves would. So if a variable is nearly a
//! mix of the earlier ones, a second pass sums what is left of it instead. A variable of which nothing is left
//! gives a *null direction*, along which the parameters can move without changing the loss.

use nalgebra::{DMatrix, DVector};

use super::linearizer::{Linearizer, Residual};
use super::matrix::map_columns;
use super::sums::{Estimator, SandwichSums};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::numeric::triangle::{Pivot, RANK_TOLERANCE, Triangle};
use crate::portable::*;

/// If a variable has less than this fraction of its curvature to itself, one pass may leave the errors
/// fewer than six correct digits. Differences of a loss's slopes are no more accurate.
pub const COLLINEAR: f64 = 1e-7;
/// One pass cannot tell a smaller fraction from rounding errors.
const UNRESOLVED: f64 = 1e-12;
/// A number counts as zero if it is within this many rounding errors.
pub const ROUNDING_ERRORS: f64 = 100.0;

pub struct Bread {
    pub sums: SandwichSums,
    /// A direction of unit curvature for each variable that is not dropped. They are conjugate, so the
    /// inverse Hessian is `axes·axesᵀ`.
    pub axes: DMatrix<f64>,
    /// The null directions, as moves of the parameters.
    pub nulls: Vec<Vec<f64>>,
    /// The magnitude of the first pass, whose variables are the parameters.
    pub magnitude: DMatrix<f64>,
    /// Whether the loss clearly curves downwards in some direction.
    pub is_saddle: bool,
}

impl Bread {
    /// Changes the `linearizer`'s variables if that saves digits. `penalty` gives the L2 penalty's curvatures and
    /// slopes, for rows of some total weight. Only HC0 counts that curvature.
    pub fn new<T: Real>(
        linearizer: &mut Linearizer<T>,
        estimator: Estimator,
        penalty: impl Fn(f64) -> [DVector<f64>; 2],
    ) -> Result<Self> {
        let measure = |linearizer: &Linearizer<T>| {
            let mut sums = SandwichSums::measure(linearizer, estimator)?;
            let [ridges, _] = penalty(sums.weight);
            if estimator == Estimator::Hc0 && ridges.iter().any(|&ridge| ridge > 0.0) {
                let mut ridge = DMatrix::from_diagonal(&ridges);
                for _ in 0..2 {
                    map_columns(&mut ridge, |column| linearizer.make_variables(column));
                    ridge.transpose_mut();
                }
                sums.hessian += &ridge;
                sums.magnitude += ridge;
            }
            Ok(sums)
        };
        let mut sums = measure(linearizer)?;
        let magnitude = sums.magnitude.clone();
        let slopes = &sums.gradient + &penalty(sums.weight)[1];
        let blocks = |(at, param): (usize, &T)| {
            linearizer.terms.limit(at).rounded::<T>().blocks(param.widen(), slopes[at])
        };
        let is_held = Vec::from_iter(linearizer.model.values().iter().enumerate().map(blocks));

        let mut least = vec![0.0; is_held.len()];
        let factor_magnitude = |sums: &SandwichSums, least: &[f64]| {
            factor(&sums.magnitude, |at, whole, left| {
                !is_held[at] && left > least[at].max(UNRESOLVED * whole)
            })
        };
        let mut root = factor_magnitude(&sums, &least);
        let is_collinear = |&at: &usize| {
            !is_held[at] && root.diagonal(at).powi(2) < COLLINEAR * magnitude[(at, at)]
        };
        let residual = |variable| Residual { variable, direction: root.null_direction(variable) };
        linearizer.residuals = (0..root.size).filter(is_collinear).map(residual).collect();
        if !linearizer.residuals.is_empty() {
            match measure(linearizer) {
                Err(Error::Exhausted) => linearizer.residuals.clear(),
                again => sums = again?,
            }
            // A residual is nothing if it is within the rounding of its terms.
            for Residual { variable, direction } in &linearizer.residuals {
                let terms: f64 = direction
                    .iter()
                    .enumerate()
                    .map(|(at, part)| part.abs() * magnitude[(at, at)].sqrt())
                    .sum();
                least[*variable] = (ROUNDING_ERRORS * RANK_TOLERANCE * terms).powi(2);
            }
            root = factor_magnitude(&sums, &least);
        }

        // Where the Hessian is far below the magnitude, the loss ignores a direction, as a softmax does.
        let mut is_saddle = false;
        let root = factor(&sums.hessian, |at, whole, left| {
            let size = root.diagonal(at).powi(2);
            is_saddle |= size > 0.0 && left < -COLLINEAR.sqrt() * size;
            size > 0.0 && left > (COLLINEAR * size).max(UNRESOLVED * whole)
        });
        let (kept, dropped): (Vec<usize>, Vec<usize>) =
            (0..root.size).partition(|&at| root.diagonal(at) > 0.0);
        let mut nulls = Vec::from_iter(
            dropped.into_iter().filter(|&at| !is_held[at]).map(|at| root.null_direction(at)),
        );
        nulls.iter_mut().for_each(|null| linearizer.make_params(null));
        let inverse = root.inverse();
        let axes = DMatrix::from_fn(root.size, kept.len(), |at, axis| inverse.row(at)[kept[axis]]);
        Ok(Self { sums, axes, nulls, magnitude, is_saddle })
    }
}

/// The Cholesky factor of `matrix`. `keeps` gets a variable's number, its diagonal entry, and what the
/// earlier variables leave of that.
fn factor(matrix: &DMatrix<f64>, mut keeps: impl FnMut(usize, f64, f64) -> bool) -> Triangle {
    Triangle::of_symmetric(matrix)
        .factor(|at, whole, left| if keeps(at, whole, left) { Pivot::Keep } else { Pivot::Drop })
}
