//! The metric `P = RᵀR`, as accurate as a QR factorisation of the sampled rows would be.
//!
//! Cholesky on a Gram matrix loses directions whose scale is under 1e-8 of the largest. So if a
//! pivot is small, the Gram matrix is taken again in the directions found so far, where it is well
//! conditioned, and the two factors are multiplied.

use super::active_set;
use super::gram::{self, Variables};
use super::triangle::{Pivot, Triangle};
use super::{Curvature, Detail};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::Layout;

/// Columns that differ from a mix of the others by less than this, relative to their values, count
/// as duplicates.
pub const RANK_TOLERANCE: f64 = 1e-13;
/// Relative pivots under the first need another round. Those under the second are not used at all.
const ACCURATE: f64 = 1e-5;
const TRUSTED: f64 = 1e-8;
const MAX_ROUNDS: usize = 6;

#[derive(Default)]
pub struct Factor {
    /// Independent blocks, each with the parameter that each of its variables stands for.
    blocks: Vec<(Triangle, Vec<usize>)>,
    /// `√Pⱼⱼ` without the penalty, by parameter.
    pub norms: Vec<f64>,
    /// How many times its own rounding error a dropped parameter's slope may be, since it inherits
    /// the errors of the columns that explain it. 1 for the others.
    pub slack: Vec<f64>,
    pub rank: usize,
}

impl Factor {
    pub fn measure<T: Real>(curvature: &Curvature<T>, detail: Detail) -> Result<Self> {
        let (layout, n_params) = (curvature.surface.layout, curvature.params.len());
        let width = if detail == Detail::Intercepts { 0 } else { layout.width };
        let variables = Variables { intercept: layout.intercept, width };
        let (norms, slack) = (vec![0.0; n_params], vec![1.0; n_params]);
        let mut factor = Self { blocks: Vec::new(), norms, slack, rank: 0 };
        for output in 0..layout.outputs {
            factor.add_block(curvature, variables, output)?;
        }
        if layout.outputs > 1 && detail != Detail::Blocks {
            factor.couple_classes(curvature, variables)?;
        }
        for (triangle, params) in &mut factor.blocks {
            for (i, &j) in params.iter().enumerate() {
                if triangle.diagonal(i) != 0.0 {
                    factor.rank += 1;
                } else if curvature.surface.terms.penalty.l1 > 0.0 && j < layout.n_weights() {
                    // The L1 penalty may prefer a duplicate, so it has to be able to move.
                    triangle.row_mut(i)[i] = 1e-7 * factor.norms[j];
                }
            }
        }
        Ok(factor)
    }

    fn add_block<T: Real>(
        &mut self,
        curvature: &Curvature<T>,
        variables: Variables,
        output: usize,
    ) -> Result<()> {
        let (layout, l2) = (curvature.surface.layout, curvature.surface.terms.penalty.l2);
        let weights = layout.weights_of(output).take(variables.width);
        let params: Vec<usize> = layout.intercept_of(output).into_iter().chain(weights).collect();
        let first_weight = usize::from(variables.intercept);

        let mut gram = gram::of_output(curvature, variables, output, None)?;
        for (i, &j) in params.iter().enumerate() {
            self.norms[j] = gram.diagonal(i).sqrt();
            gram.row_mut(i)[i] += if i < first_weight { 0.0 } else { l2 };
        }
        let mut smallest = 1.0;
        let mut root = gram.factor(|_, whole, left| judge(whole, left, 0.0, &mut smallest));

        for _ in 1..MAX_ROUNDS {
            if std::mem::replace(&mut smallest, 1.0) >= ACCURATE {
                break;
            }
            let directions = root.inverse();
            let mut gram = gram::of_output(curvature, variables, output, Some(&directions))?;
            if l2 > 0.0 {
                let rows = directions.values[first_weight * gram.stride..].iter();
                let rows: Vec<f64> = rows.map(|value| value * l2.sqrt()).collect();
                kernel::add_gram(&rows, gram.stride, &mut gram.values);
            }
            let refined = gram.factor(|i, whole, left| {
                let terms = (0..=i).map(|k| directions.row(k)[i].abs() * self.norms[params[k]]);
                let size: f64 = terms.sum();
                let pivot = judge(whole, left, (RANK_TOLERANCE * size).powi(2), &mut smallest);
                if matches!(pivot, Pivot::Drop) && size > 0.0 {
                    self.slack[params[i]] = size * root.diagonal(i) / self.norms[params[i]];
                }
                pivot
            });
            root.values = root.times_from_left(&refined.values);
        }
        self.blocks.push((root, params));
        Ok(())
    }

    /// Merges the blocks of a softmax. In their directions, the Hessian's diagonal blocks are `I`.
    fn couple_classes<T: Real>(
        &mut self,
        curvature: &Curvature<T>,
        variables: Variables,
    ) -> Result<()> {
        let block = variables.len();
        let directions: Vec<Triangle> =
            self.blocks.iter().map(|(root, _)| root.inverse()).collect();
        let mut hessian = gram::between_classes(curvature, variables, &directions)?;
        let mut roots = Triangle::zeros(hessian.size);
        for i in 0..hessian.size {
            let (root, start) = (&self.blocks[i / block].0, i / block * block);
            roots.row_mut(i)[start..start + block].copy_from_slice(root.row(i - start));
            let row = hessian.row_mut(i);
            row.iter_mut().for_each(|value| *value = -*value);
            row[..start + block].fill(0.0);
            row[i] = f64::from(root.diagonal(i - start) != 0.0);
        }
        let params: Vec<usize> = self.blocks.drain(..).flat_map(|(_, params)| params).collect();
        // Adding the same to every class changes only the penalty, so the last class's pivots are
        // zero or faint, and rounding would make steps along them wild. Only L1 needs them.
        let unneeded = curvature.surface.terms.penalty.l1 == 0.0;
        let coupling = hessian.factor(|i, _, left| {
            if left > if unneeded && i + block >= params.len() { ACCURATE } else { 1e-10 } {
                return Pivot::Keep;
            }
            let alike = params.iter().skip(i % block).step_by(block);
            let size: f64 = alike.map(|&j| self.norms[j]).sum();
            self.slack[params[i]] *= (size / self.norms[params[i]]).min(1e6);
            Pivot::Drop
        });
        roots.values = roots.times_from_left(&coupling.values);
        self.blocks.push((roots, params));
        Ok(())
    }

    /// Replaces `vector` by `P⁻¹·vector`, which is zero for the parameters that `P` lacks.
    pub fn solve(&self, vector: &mut [f64]) {
        let gradient = vector.to_vec();
        vector.fill(0.0);
        for (root, params) in &self.blocks {
            let mut part: Vec<f64> = params.iter().map(|&j| gradient[j]).collect();
            root.solve_transposed(&mut part);
            root.solve(&mut part);
            params.iter().zip(part).for_each(|(&j, value)| vector[j] = value);
        }
    }

    /// The `δ` that minimises `gradient·δ + ½δᵀPδ + l1·‖weights + δ‖₁`.
    pub fn newton_step(
        &self,
        params: &[f64],
        gradient: &[f64],
        layout: Layout,
        l1: f64,
    ) -> Vec<f64> {
        let mut step: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        if l1 == 0.0 {
            self.solve(&mut step);
            return step;
        }
        step.fill(0.0);
        for (root, indices) in &self.blocks {
            let variable = |&index: &usize| {
                let l1 = if index < layout.n_weights() { l1 } else { 0.0 };
                active_set::Variable::new(index, params[index], gradient[index], l1)
            };
            active_set::solve(root, indices.iter().map(variable).collect(), &mut step);
        }
        step
    }
}

/// Drops a pivot that is lost in `noise`, and notes the `smallest` of the others.
fn judge(whole: f64, left: f64, noise: f64, smallest: &mut f64) -> Pivot {
    if !whole.is_finite() || left.max(1e-12 * whole) <= noise {
        return Pivot::Drop;
    }
    *smallest = smallest.min(left / whole);
    if left >= TRUSTED * whole { Pivot::Keep } else { Pivot::Defer(TRUSTED * whole) }
}
