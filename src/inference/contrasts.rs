//! The usual choice among linear models that predict alike.
//!
//! The dummies of all levels of a category can trade any constant with the intercept, and the classes of a
//! softmax can trade one with each other. Both are made to sum to zero.

use nalgebra::DMatrix;

use crate::model::Layout;
use crate::objective::{Criterion, Limit, Terms};
use crate::portable::*;

/// Sums of curvatures are equal if they differ by less than this fraction.
const ROUNDING: f64 = 1e-10;

pub struct Contrasts {
    layout: Layout,
    /// Sets of columns, in each of which every row has one 1 and otherwise zeros.
    categories: Vec<Vec<usize>>,
    centres_classes: bool,
}

impl Contrasts {
    /// `products` has the weighted sums of the products of the parameters' columns.
    pub fn find(layout: Layout, products: &DMatrix<f64>, terms: Terms) -> Self {
        let is_free = |param: usize| {
            let Limit { low, high, .. } = terms.limit(param);
            (low, high) == (Limit::NONE.low, Limit::NONE.high)
        };
        let centres_classes =
            matches!(terms.criterion, Criterion::Softmax(_)) && (0..layout.n_params()).all(is_free);
        let mut contrasts = Self { layout, categories: Vec::new(), centres_classes };
        let Some(one) =
            layout.intercept_of(0).filter(|_| (layout.n_weights()..layout.n_params()).all(is_free))
        else {
            return contrasts;
        };
        let agree = |a: f64, b: f64| (a - b).abs() <= ROUNDING * a;
        let is_dummy = |&column: &usize| {
            products[(column, column)] > 0.0
                && agree(products[(column, column)], products[(column, one)])
                && (0..layout.outputs)
                    .all(|output| is_free(layout.weights_of(output).start + column))
        };
        let mut dummies = Vec::from_iter((0..layout.width).filter(is_dummy));
        while !dummies.is_empty() {
            let mut levels: Vec<usize> = Vec::new();
            for &column in &dummies {
                if levels.iter().all(|&level| products[(level, column)] == 0.0) {
                    levels.push(column);
                }
            }
            let total = levels.iter().map(|&level| products[(level, level)]).sum();
            if levels.len() > 1 && agree(products[(one, one)], total) {
                dummies.retain(|column| levels.binary_search(column).is_err());
                contrasts.categories.push(levels);
            } else {
                dummies.remove(0);
            }
        }
        contrasts
    }

    /// It is a linear map, which changes no prediction.
    pub fn apply(&self, params: &mut [f64]) {
        let Self { layout, .. } = *self;
        for output in 0..layout.outputs {
            for levels in &self.categories {
                let first = layout.weights_of(output).start;
                params[layout.n_weights() + output] +=
                    centre(params, levels.iter().map(|level| first + level));
            }
        }
        if self.centres_classes {
            for column in 0..layout.width {
                centre(params, (column..layout.n_weights()).step_by(layout.width));
            }
            centre(params, layout.n_weights()..layout.n_params());
        }
    }
}

/// Subtracts their mean from the parameters at `places`, and returns it.
fn centre(params: &mut [f64], places: impl ExactSizeIterator<Item = usize> + Clone) -> f64 {
    let mean = places.clone().map(|at| params[at]).sum::<f64>() / places.len() as f64;
    places.for_each(|at| params[at] -= mean);
    mean
}
