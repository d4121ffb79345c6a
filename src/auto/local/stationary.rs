//! Recognising a minimum at a kink.
//!
//! No gradient vanishes there. But the gradients on its different sides have a weighted mean that does,
//! and bundle methods stop by that test (Kiwiel, 1985).

use alloc::collections::VecDeque;

use super::quadratic::{Corners, Curvature, Position};
use crate::kernel;
use crate::numeric::active_set::{self, Variable};
use crate::numeric::triangle::{Pivot, Triangle};
use crate::portable::*;

/// Gradients outnumber the parameters, so this fraction is added to the diagonal of their products.
const RIDGE: f64 = 1e-10;

/// The points that were evaluated last.
pub struct Neighbours {
    points: VecDeque<Position>,
    capacity: usize,
}

impl Neighbours {
    pub fn new(capacity: usize) -> Self {
        Self { points: VecDeque::new(), capacity }
    }

    pub fn add(&mut self, point: &Position) {
        if point.value.is_finite() {
            self.points.truncate(self.capacity - 1);
            self.points.push_front(point.clone());
        }
    }

    /// The least gain that Newton's step from `centre` promises, for any mean of the gradients that were
    /// found within `reach` of it. Distance is measured by the rise of the quadratic model.
    pub fn least_gain(
        &self,
        centre: &Position,
        curvature: &Curvature,
        corners: &[Corners],
        reach: f64,
    ) -> f64 {
        let is_inside = |at: usize| {
            let (Corners { limit, l1 }, value) = (corners[at], centre.params[at]);
            limit.low < value && value < limit.high && (l1 == 0.0 || value != 0.0)
        };
        let metric = curvature.metric(is_inside, |_| 0.0);
        let is_near = |point: &&Position| {
            let offset =
                Vec::from_iter(point.params.iter().zip(&centre.params).map(|(a, b)| a - b));
            (point.value - centre.value).abs().max(0.5 * metric.square_length(&offset)) <= reach
        };
        let near = Vec::from_iter([centre].into_iter().chain(self.points.iter().filter(is_near)));
        let whitened = |point: &&Position| {
            let slope = |at: usize| point.gradient[at] + corners[at].l1.copysign(centre.params[at]);
            metric.whiten(&Vec::from_iter((0..corners.len()).map(slope)))
        };
        let shares = shortest_mean(&Vec::from_iter(near.iter().map(whitened)));
        let mut mean = vec![0.0; corners.len()];
        near.iter()
            .zip(shares)
            .for_each(|(point, share)| kernel::add_scaled(&mut mean, share, &point.gradient));
        let gain =
            |gradient: &[f64]| curvature.step(&centre.params, gradient, corners, |_| 0.0).gain;
        gain(&mean).min(gain(&centre.gradient))
    }
}

/// The shares, which sum to 1, of the shortest mean of some `vectors`. A further entry in each vector asks
/// for that sum, which leaves a least-squares problem with bounds (Wolfe, 1976).
fn shortest_mean(vectors: &[Vec<f64>]) -> Vec<f64> {
    let squares = vectors.iter().map(|vector| kernel::dot(vector, vector));
    let further = squares.fold(f64::MIN_POSITIVE, f64::max);
    let mut products = Triangle::zeros(vectors.len());
    for (i, left) in vectors.iter().enumerate() {
        for (j, right) in vectors.iter().enumerate().skip(i) {
            products.row_mut(i)[j] =
                kernel::dot(left, right) / further + 1.0 + if i == j { RIDGE } else { 0.0 };
        }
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
