//! A proven bound on how far the objective is above its minimum.
//!
//! Give each row a slope `β`. If `v`, the mean of `β·x`, is something that the penalty can balance,
//! convex duality bounds the excess by the Fenchel–Young gaps of the rows and of the penalty. The
//! rows' own slopes have `v` equal to the gradient, so the sampled rows' slopes are moved as a
//! Newton step would move them, to cancel it. `v` is then summed afresh: the factor is not trusted,
//! and a direction that the sample misses shows up as a gradient that was not cancelled.

use super::metric::{Factor, RANK_TOLERANCE};
use super::population::Population;
use super::surface::{Point, Surface};
use crate::data::Row;
use crate::error::Result;
use crate::kernel::Real;
use crate::loss::{Loss, into_probabilities};
use crate::objective::Criterion;
use crate::penalty::{Penalty, soft_threshold};

/// A classifier's slope that must move by more than this part of itself is on its way to zero, so
/// the optimum may be at infinity.
const MAX_RELATIVE_MOVE: f64 = 0.5;

/// The terms behind a move round too, but count for at most this many slopes. Without a limit, a
/// wild step would excuse any gradient.
const MAX_CANCELLATION: f64 = 1e4;

/// The bound, which is infinite if there is none. `factor` is the undamped curvature of `sample` at
/// `point`, and `spread` is the weight of the data over that of the sample.
pub(super) fn duality_gap<T: Real>(
    surface: Surface,
    point: &Point,
    factor: &Factor,
    sample: &Population<T>,
    spread: f64,
    typical_slope: f64,
) -> Result<f64> {
    let (layout, n_params) = (surface.layout, point.params.len());
    let step =
        &factor.newton_step(&point.params, &point.gradient, layout, surface.terms.penalty.l1);
    // For each parameter: the change in `v`, the size of its terms, and the size of the terms
    // behind the moves. Then the rows' gaps.
    let means = sample.mean(3 * n_params + 1, 40 * layout.outputs, |batch, sums| {
        let (sums, gap) = sums.as_chunks_mut::<3>();
        let mut moves = vec![Move::default(); layout.outputs];
        surface.for_each_row(&point.params, batch, |row, outputs, target, weight| {
            for (k, moved) in moves.iter_mut().enumerate() {
                let terms = entries(surface, row, k).map(|(j, x)| spread * x * step[j]);
                (moved.change, moved.size) =
                    terms.fold((0.0, 0.0), |(sum, size), t| (sum + t, size + t.abs()));
            }
            let row_gap = match surface.terms.criterion {
                Criterion::Scalar(loss) => {
                    move_scalar(surface, loss, [outputs[0], target], &mut moves[0])
                }
                Criterion::Softmax(_) => move_softmax(outputs, target as usize, &mut moves),
            };
            gap[0] += weight * row_gap / spread;
            for (k, moved) in moves.iter().enumerate() {
                let (change, slope) =
                    (moved.change / spread, moved.slope.abs() + moved.change.abs());
                let size = moved.size.min(MAX_CANCELLATION * (slope + typical_slope));
                entries(surface, row, k).for_each(|(j, x)| {
                    let ([v, slopes, sizes], x) = (sums[j], weight * x);
                    sums[j] = [v + change * x, slopes + slope * x.abs(), sizes + size * x.abs()];
                });
            }
        });
    })?;
    let (sums, rows_gap) = means.as_chunks::<3>();
    let slope = |j: usize| {
        let [change, slopes, sizes] = sums[j];
        (point.gradient[j] + change, RANK_TOLERANCE * (factor.slack[j] * slopes + sizes))
    };
    let balanced =
        (layout.n_weights()..n_params).map(slope).all(|(slope, noise)| slope.abs() <= noise);
    let gap = point.bias + rows_gap[0] + penalty_gap(surface, point, slope);
    Ok(if balanced && !gap.is_nan() { gap } else { f64::INFINITY })
}

/// The penalty's Fenchel–Young gap. `slope` gives each weight's `v + l2·w`, and its rounding error.
pub(super) fn penalty_gap(
    surface: Surface,
    point: &Point,
    slope: impl Fn(usize) -> (f64, f64),
) -> f64 {
    let Penalty { l1, l2 } = surface.terms.penalty;
    let (mut gap, mut largest) = (0.0, 0.0_f64);
    for (j, &weight) in point.params[..surface.layout.n_weights()].iter().enumerate() {
        let (slope, noise) = slope(j);
        let balance = if weight == 0.0 { slope.max(-l1).min(l1) } else { -l1.copysign(weight) };
        let slope = balance + soft_threshold(slope - balance, noise);
        if l2 > 0.0 {
            // `u` is the L1 penalty's share of `v`, and the L2 penalty balances the rest.
            let u = (slope - l2 * weight).max(-l1).min(l1);
            gap += (slope - u).powi(2) / (2.0 * l2) + l1 * weight.abs() + u * weight;
        } else {
            gap += l1 * weight.abs() + slope * weight;
            largest = if slope.is_nan() { f64::INFINITY } else { largest.max(slope.abs()) };
        }
    }
    // Without L2, all slopes shrink until L1 can balance them, and the lower bound with them.
    match largest > l1 {
        true if l1 == 0.0 => f64::INFINITY,
        true => gap + (1.0 - l1 / largest) * (point.objective - gap).abs(),
        false => gap,
    }
}

/// One output's parameters that `row` touches, with their features.
fn entries<T: Real>(
    surface: Surface,
    row: Row<T>,
    output: usize,
) -> impl Iterator<Item = (usize, f64)> {
    let start = surface.layout.weights_of(output).start;
    let weights = row.iter().map(move |(j, x)| (start + j, x.widen()));
    weights.chain(surface.layout.intercept_of(output).map(|at| (at, 1.0)))
}

/// A change to one output of one row, and then to the loss's `slope` there.
#[derive(Clone, Copy, Default)]
struct Move {
    change: f64,
    /// The size of the terms that add up to the change.
    size: f64,
    slope: f64,
}

/// Turns a move of the prediction into a move of the slope, as far as the loss has such slopes.
/// Returns how much the row's gap grows.
fn move_scalar(
    surface: Surface,
    loss: &dyn Loss,
    [prediction, target]: [f64; 2],
    moved: &mut Move,
) -> f64 {
    let (tangent, curvature) = surface.bend(loss, prediction, target);
    let (distance, change) = (moved.change, curvature * moved.change);
    *moved = Move { change: 0.0, size: curvature * moved.size, slope: tangent.slope };
    let vanishing =
        loss.is_binary() && surface.smoothing == 0.0 && curvature < 1.01 * tangent.slope.abs();
    if change == 0.0 || (vanishing && change.abs() > MAX_RELATIVE_MOVE * tangent.slope.abs()) {
        return 0.0;
    }
    // The conjugate grows by at most `change` times the distance to where the loss is that steep.
    let mut reach = 1.1 * distance + (8.0 * f64::EPSILON * tangent.at).copysign(distance);
    let mut gap = 0.0;
    for _ in 0..12 {
        let rise = loss.derivative(tangent.at + reach, target) - tangent.slope;
        let possible = if rise / change >= 1.0 { change } else { rise };
        if possible / change > moved.change / change {
            (moved.change, gap) = (possible, possible * (reach + tangent.at - prediction));
        }
        if possible == change {
            break;
        }
        reach *= 2.0;
    }
    gap
}

/// The same for a softmax, whose gap is a KL divergence, which χ² bounds.
fn move_softmax(scores: &mut [f64], class: usize, moves: &mut [Move]) -> f64 {
    into_probabilities(scores);
    let mean =
        |of: fn(&Move) -> f64| scores.iter().zip(&*moves).map(|(p, m)| p * of(m)).sum::<f64>();
    let (mean_shift, mean_size) = (mean(|m| m.change), mean(|m| m.size));
    let movable = (0..scores.len())
        .all(|k| scores[k] == 0.0 || mean_shift - moves[k].change <= MAX_RELATIVE_MOVE);
    let others: f64 = (0..scores.len()).filter(|&k| k != class).map(|k| scores[k]).sum();
    let mut gap = 0.0;
    for (k, (&p, moved)) in scores.iter().zip(moves).enumerate() {
        let shift = if movable { moved.change - mean_shift } else { 0.0 };
        gap += p * shift * shift;
        let slope = if k == class { -others } else { p };
        *moved = Move { change: p * shift, size: p * (moved.size + mean_size), slope };
    }
    gap
}
