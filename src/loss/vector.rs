//! Losses of several outputs.

use nalgebra::{DMatrixViewMut, DVectorView, DVectorViewMut};

use crate::numeric::scratch;
use crate::portable::*;

/// The cost of one row that has several predictions or several targets, or whose loss has parameters
/// of its own. Wrap it in [`MultiOutput`] to train with it. The module [`formula`](crate::formula)
/// makes one without derivatives by hand.
///
/// A row's *outputs* are its predictions, followed by the loss's [parameters](Self::n_params).
/// [`fit`](crate::fit) and [`LinearModel::for_loss`](crate::LinearModel::for_loss) make a model that
/// has them all.
///
/// ```
/// use talweg::nalgebra::DVectorViewMut;
/// use talweg::prelude::*;
/// use talweg::{MultiOutput, VectorLoss};
///
/// /// The lower and upper quartile at once.
/// struct Quartiles;
///
/// impl VectorLoss for Quartiles {
///     fn n_outputs(&self) -> usize {
///         2
///     }
///
///     fn evaluate(&self, mut outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
///         let mut total = 0.0;
///         for (output, q) in outputs.iter_mut().zip([0.25, 0.75]) {
///             total += QuantileLoss::new(q).value(*output, targets[0]);
///             *output = QuantileLoss::new(q).derivative(*output, targets[0]);
///         }
///         total
///     }
/// }
///
/// let (data, _) = talweg::synthetic::regression(20_000, 2, 0)?;
/// let model = talweg::fit(&data, MultiOutput(Quartiles))?;
/// assert!(model.intercepts().all(|b| (b.abs() - 0.674).abs() < 0.05));
/// # Ok::<(), talweg::Error>(())
/// ```
pub trait VectorLoss: Sync {
    /// The number of outputs for each row, including any [parameters](Self::n_params).
    fn n_outputs(&self) -> usize;

    /// Replaces one row's outputs by the loss's derivatives, and returns the loss.
    fn evaluate(&self, outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64;

    /// The number of [targets](crate::Dataset::new) for each row, such as a time and a mark for
    /// censoring. It is 1 by default.
    fn n_targets(&self) -> usize {
        1
    }

    /// How many of the last outputs are parameters of the loss, such as a scale, a dispersion or
    /// thresholds. They are learned with the weights, and are the same for all rows. They get no
    /// offset, and a linear model does not penalise them.
    fn n_params(&self) -> usize {
        0
    }

    /// Whether the loss is defined for these targets. By default, all are accepted.
    fn accepts(&self, _targets: &[f64]) -> bool {
        true
    }

    /// Whether the loss is the negative logarithm of the targets' probability, up to a constant.
    /// [Model-based standard errors](crate::Covariance::model_based) need that.
    fn is_likelihood(&self) -> bool {
        false
    }

    /// Writes the second derivatives with respect to the outputs. By default they are finite
    /// differences of the first.
    fn curvature(&self, outputs: DVectorView<f64>, targets: &[f64], second: DMatrixViewMut<f64>) {
        let slopes_at = |outputs: &mut [f64]| _ = self.evaluate(outputs.into(), targets);
        differences(&slopes_at, outputs.into(), targets, second);
    }
}

/// A [`VectorLoss`] as an [`Objective`](crate::Objective).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MultiOutput<L>(pub L);

/// A difference reaches at most this fraction of the size of its output and the targets.
const WIDEST: f64 = 1e-4;
/// It starts at this fraction of that, since the loss may bend on a far smaller scale.
const FIRST: f64 = 1e-8;
/// It is widened until some slope changes by this fraction, which leaves about nine digits.
const RESOLVED: f64 = 1e-7;
/// Each try is this many times wider than the last.
const WIDENING: f64 = 100.0;

/// Central differences of the slopes. The outputs have no known units, so each finds its own step.
fn differences(
    slopes_at: &dyn Fn(&mut [f64]),
    outputs: &[f64],
    targets: &[f64],
    mut second: DMatrixViewMut<f64>,
) {
    let count = outputs.len();
    let target_size = targets.iter().fold(0.0, |size: f64, target| size.max(target.abs()));
    scratch::with(|spare: &mut Vec<f64>| {
        spare.resize(3 * count, 0.0);
        let (below, rest) = spare.split_at_mut(count);
        let (above, rises) = rest.split_at_mut(count);
        for (k, &output) in outputs.iter().enumerate() {
            let size = Some(output.abs() + target_size).filter(|&size| size > 0.0).unwrap_or(1.0);
            let mut reach = FIRST * WIDEST * size;
            let width = loop {
                for (slopes, moved) in
                    [(&mut *below, output - reach), (&mut *above, output + reach)]
                {
                    slopes.copy_from_slice(outputs);
                    slopes[k] = moved;
                    slopes_at(slopes);
                }
                let is_resolved =
                    |l: usize| (above[l] - below[l]).abs() > RESOLVED * above[l].abs();
                if (0..count).any(is_resolved) || !(reach * WIDENING).lt(&(2.0 * WIDEST * size)) {
                    break (output + reach) - (output - reach);
                }
                reach *= WIDENING;
            };
            (0..count).for_each(|l| second[(l, k)] = (above[l] - below[l]) / width);
            rises[k] = width * above[k].abs().max(below[k].abs());
        }
        // Each mixed derivative was measured twice. The step that moved the loss more has lost fewer digits.
        for k in 0..count {
            for l in 0..k {
                let better = if rises[k] > rises[l] { second[(l, k)] } else { second[(k, l)] };
                (second[(l, k)], second[(k, l)]) = (better, better);
            }
        }
    });
}
