//! What a typical row's loss is like. An outlier must not set the scale that progress is judged by.

use super::loss_shape::LossKind;
use super::row_set::{Access, RowSet};
use super::smoothed::Problem;
use crate::error::Result;
use crate::kernel::Real;
use crate::objective::Criterion;
use crate::portable::*;

/// A row's loss counts for at most this many times the median loss. Squared normal noise stays
/// below that.
const CAP: f64 = 32.0;
/// Losses are binned by their binary exponent, so that a median can be found from sums.
const BINS: usize = 1 << 11;
/// Rows are evaluated this many at a time.
const BLOCK_ROWS: usize = 256;
/// At most this share of the rows is taken to lie on kinks, so that no single outlier is typical.
const MOST_ON_KINKS: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub struct TypicalLoss {
    /// The mean loss, with outliers capped. A classifier's targets cannot be far out, so its losses
    /// are not capped.
    pub loss: f64,
    /// The median of the losses that are not zero.
    pub positive_loss: f64,
    pub square_slope: f64,
    /// Among the rows that have a slope, the fraction that also has curvature.
    pub curved: f64,
}

impl TypicalLoss {
    pub fn measure<T: Real>(problem: Problem, rows: &RowSet<T>, params: &[f64]) -> Result<Self> {
        let (shape, criterion) = (problem.shape, problem.criterion);
        // Each row's loss and weight.
        let mut losses = Vec::new();
        let mut totals = [0.0; 3];
        let (mut outputs, mut spare) = (Vec::new(), Vec::new());
        rows.scan(Access::Rows, |batch| {
            for block in batch.blocks(BLOCK_ROWS) {
                shape.predict(params, block, &mut outputs);
                spare.resize(3 * block.len(), 1.0);
                let (targets, rest) = spare.split_at_mut(block.len());
                let (values, curvatures) = rest.split_at_mut(block.len());
                let Some(targets) = block.present_targets(targets) else { continue };
                match criterion {
                    Criterion::Scalar(loss) => loss.curvature_block(&outputs, targets, curvatures),
                    _ => curvatures.fill(1.0),
                }
                criterion.evaluate_block(&mut outputs, targets, values);
                for i in block.present() {
                    let slope: f64 = outputs[i * shape.outputs..][..shape.outputs]
                        .iter()
                        .map(|slope| slope * slope)
                        .sum();
                    let terms = [
                        slope,
                        f64::from(slope > 0.0),
                        f64::from(slope > 0.0 && curvatures[i] > 0.0),
                    ];
                    totals
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(total, term)| *total += block.weight(i) * term / rows.weight);
                    losses.push((values[i].abs(), block.weight(i) / rows.weight));
                }
            }
        })?;
        let mut bins = histogram(&losses, rows.source.n_workers() > 1);
        rows.source.all_reduce(bins.as_flattened_mut())?;
        rows.source.all_reduce(&mut totals)?;
        let bins = &bins[..];
        let mut cap = CAP * median(bins);
        if problem.loss_shape.kind == LossKind::Kinked {
            // The optimum puts a row on a kink for each parameter, and prefers heavy rows. Their
            // losses vanish however noisy the data is, so the cap is at least the median of the others.
            let free_params = if problem.penalty.is_zero() { problem.shape.n_params() } else { 0 };
            let on_kinks =
                if rows.is_sample() { 0.0 } else { free_params as f64 / rows.rows as f64 };
            let counts = bins.iter().map(|bin| bin[2]);
            cap = cap.max(quantile(bins, counts, 0.5 + 0.5 * on_kinks.min(MOST_ON_KINKS)));
        }
        let cap = if problem.loss_shape.classifies { f64::MAX } else { cap };
        Ok(Self {
            loss: bins.iter().map(|&[weight, sum, _]| sum.min(cap * weight)).sum(),
            positive_loss: median(&bins[1..]),
            square_slope: totals[0],
            curved: if totals[1] > 0.0 { totals[2] / totals[1] } else { 1.0 },
        })
    }
}

/// A bin is its weight, its weighted sum and its number of rows. The first has the zeros. Empty bins at
/// the ends are left out, unless the bins are `shared` with other workers.
fn histogram(losses: &[(f64, f64)], shared: bool) -> Vec<[f64; 3]> {
    let exponent = |loss: f64| (loss.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as usize;
    let exponents = losses.iter().map(|&(loss, _)| exponent(loss)).filter(|&own| own > 0);
    let (least, most) = match shared {
        true => (1, BINS - 1),
        false => (exponents.clone().min().unwrap_or(1), exponents.max().unwrap_or(0)),
    };
    let mut bins = vec![[0.0; 3]; most + 2 - least];
    for &(loss, weight) in losses {
        let bin = &mut bins[(exponent(loss) + 1).saturating_sub(least)];
        *bin = [bin[0] + weight, bin[1] + weight * loss, bin[2] + 1.0];
    }
    bins
}

/// The mean of the bin that holds the median.
fn median(bins: &[[f64; 3]]) -> f64 {
    quantile(bins, bins.iter().map(|bin| bin[0]), 0.5)
}

/// The mean of the bin in which the bins' `sizes` reach this `fraction` of their sum.
fn quantile(bins: &[[f64; 3]], sizes: impl Iterator<Item = f64> + Clone, fraction: f64) -> f64 {
    let mut left = fraction * sizes.clone().sum::<f64>();
    let found = bins.iter().zip(sizes).find(|&(bin, size)| {
        left -= size;
        bin[0] > 0.0 && left <= 0.0
    });
    found.map_or(0.0, |([weight, sum, _], _)| sum / weight)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_ignores_the_size_of_a_light_bin() {
        assert_eq!(
            super::median(&[[0.0; 3], [0.2, 0.2, 1.0], [0.5, 1.5, 1.0], [0.3, 1e30, 1.0]]),
            3.0
        );
    }
}
