//! Recognising a minimum at a kink.
//!
//! No gradient vanishes there. But the gradients on its different sides have a weighted mean that does,
//! and bundle methods stop by that test (Kiwiel, 1985).

use super::landscape::Landscape;
use super::quadratic::{Corners, Curvature, Position};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::ErasedModel;
use crate::numeric::active_set::{self, Variable};
use crate::numeric::triangle::{Pivot, Triangle};
use crate::portable::*;

/// Gradients may outnumber the parameters, so this fraction is added to the diagonal of their products.
const RIDGE: f64 = 1e-10;
/// The most gradients that are gathered.
const MAX_GRADIENTS: usize = 200;
/// A probe that lands too far away is tried again at this fraction of its distance.
const SHORTENING: f64 = 0.1;

/// Whether the gradients around `centre` have a mean from which Newton's step promises at most `allowed`.
/// Each new gradient is taken a little way along that step, where the objective has changed no more.
pub fn is_stationary<T: Real>(
    (landscape, model): (&Landscape<T>, &mut dyn ErasedModel<T>),
    (centre, curvature): (&Position, &Curvature),
    allowed: f64,
) -> Result<bool> {
    let corners = &landscape.corners;
    let is_inside = |at: usize| {
        let (Corners { limit, l1 }, value) = (corners[at], centre.params[at]);
        limit.low < value && value < limit.high && (l1 == 0.0 || value != 0.0)
    };
    let mut counts = Vec::from_iter((0..corners.len()).map(is_inside));
    let mut gradients = vec![centre.gradient.clone()];
    let mut mean = centre.gradient.clone();
    while gradients.len() < MAX_GRADIENTS {
        let proposal = curvature.step(&centre.params, &mean, corners, |_| 0.0);
        if proposal.gain <= allowed {
            return Ok(true);
        }
        let mut length = 0.25 * allowed / proposal.gain;
        let probe = loop {
            let between = centre
                .params
                .iter()
                .zip(&proposal.params)
                .map(|(from, to)| from + length * (to - from));
            let probe = landscape.evaluate(model, between.collect())?;
            length *= SHORTENING;
            if probe.value <= centre.value + allowed || !length.is_normal() {
                break probe;
            }
        };
        if gradients.contains(&probe.gradient) || !probe.value.is_finite() {
            break;
        }
        gradients.push(probe.gradient);

        // A parameter at a corner counts from the time that it first wants to leave.
        proposal.metric.free.iter().for_each(|&at| counts[at] = true);
        let metric = curvature.metric(|at| counts[at], |_| 0.0);
        let whitened = |gradient: &Vec<f64>| {
            let slope =
                |at: usize| corners[at].free_slope(centre.params[at], gradient[at]).unwrap_or(0.0);
            metric.whiten(&Vec::from_iter((0..corners.len()).map(slope)))
        };
        let shares = shortest_mean(&Vec::from_iter(gradients.iter().map(whitened)));
        mean.fill(0.0);
        gradients
            .iter()
            .zip(shares)
            .for_each(|(gradient, share)| kernel::add_scaled(&mut mean, share, gradient));
    }
    Ok(false)
}

/// The shares, which sum to 1, of the shortest mean of some `vectors`. A further entry in each vector asks
/// for that sum, which leaves a least-squares problem with bounds (Wolfe, 1976).
fn shortest_mean(vectors: &[Vec<f64>]) -> Vec<f64> {
    let squares = vectors.iter().map(|vector| kernel::dot(vector, vector));
    let further = squares.fold(f64::MAX, f64::min).max(f64::MIN_POSITIVE);
    let mut products = Triangle::zeros(vectors.len());
    for (i, left) in vectors.iter().enumerate() {
        for (j, right) in vectors.iter().enumerate().skip(i) {
            products.row_mut(i)[j] = kernel::dot(left, right) / further + 1.0;
        }
        products.row_mut(i)[i] *= 1.0 + RIDGE;
    }
    let root = products.factor(|_, _, left| if left > 0.0 { Pivot::Keep } else { Pivot::Drop });
    let variable = |at| Variable::new(at, 0.0, -1.0, 0.0).within(0.0, f64::INFINITY);
    let mut shares = vec![0.0; vectors.len()];
    active_set::solve(&root, (0..vectors.len()).map(variable).collect(), &mut shares);
    let total: f64 = shares.iter().sum();
    shares.into_iter().map(|share| share / total).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_shortest_mean_leaves_out_a_vector_that_only_lengthens_it() {
        let shares = super::shortest_mean(&[vec![1.0, 3.0], vec![5.0, 0.5], vec![1.0, -1.0]]);
        assert!(
            shares.iter().zip([0.25, 0.0, 0.75]).all(|(a, b)| (a - b).abs() < 1e-8),
            "{shares:?}"
        );
    }
}
