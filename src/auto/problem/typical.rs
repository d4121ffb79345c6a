//! What a typical row's loss is like. An outlier must not set the scale that progress is judged by.

use super::loss_shape::LossKind;
use super::row_set::{Access, RowSet};
use super::smoothed::Problem;
use crate::error::Result;
use crate::kernel::Real;
use crate::objective::Criterion;

/// A row's loss counts for at most this many times the median loss. Squared normal noise stays
/// below that.
const CAP: f64 = 32.0;
/// Losses are binned by their binary exponent, so that a median can be found from sums.
const BINS: usize = 1 << 11;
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
        // Only a kinked loss needs the number of rows in each bin.
        let is_kinked = problem.loss_shape.kind == LossKind::Kinked;
        let n_sums = 2 * BINS + 3 + if is_kinked { BINS } else { 0 };
        let means = rows.mean(Access::Rows, n_sums, 0, |block, _, sums, [outputs, _]| {
            problem.shape.predict(params, block, outputs);
            let (sums, counts) = sums.split_at_mut(2 * BINS + 3);
            let (bins, totals) = sums.as_chunks_mut::<2>().0.split_at_mut(BINS);
            let totals = &mut totals[0];
            let mut curved_weight = 0.0;
            for i in block.present() {
                let target = block.target(i);
                let weight = block.weight(i);
                let outputs = &mut outputs[i * problem.shape.outputs..][..problem.shape.outputs];
                let curved = match problem.criterion {
                    Criterion::Scalar(loss) => loss.curvature(outputs[0], target) > 0.0,
                    _ => true,
                };
                let loss = problem.criterion.evaluate(outputs, &[target]).abs();
                let slope: f64 = outputs.iter().map(|slope| slope * slope).sum();
                let exponent = (loss.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as usize;
                bins[exponent] = [bins[exponent][0] + weight, bins[exponent][1] + weight * loss];
                if is_kinked {
                    counts[exponent] += 1.0;
                }
                *totals = [totals[0] + weight * slope, totals[1] + weight * f64::from(slope > 0.0)];
                curved_weight += weight * f64::from(curved && slope > 0.0);
            }
            sums[2 * BINS + 2] += curved_weight;
        })?;
        let bins = means[..2 * BINS].as_chunks::<2>().0;
        let totals = &means[2 * BINS..];
        let mut cap = CAP * median(bins);
        if is_kinked {
            // The optimum puts a row on a kink for each parameter, and prefers heavy rows. Their
            // losses vanish however noisy the data is, so the cap is at least the median of the others.
            let free_params = if problem.penalty.is_zero() { problem.shape.n_params() } else { 0 };
            let on_kinks =
                if rows.is_sample() { 0.0 } else { free_params as f64 / rows.rows as f64 };
            let counts = totals[3..].iter().copied();
            cap = cap.max(quantile(bins, counts, 0.5 + 0.5 * on_kinks.min(MOST_ON_KINKS)));
        }
        let cap = if problem.loss_shape.classifies { f64::MAX } else { cap };
        Ok(Self {
            loss: bins.iter().map(|&[weight, sum]| sum.min(cap * weight)).sum(),
            positive_loss: median(&bins[1..]),
            square_slope: totals[0],
            curved: if totals[1] > 0.0 { totals[2] / totals[1] } else { 1.0 },
        })
    }
}

/// The mean of the bin that holds the median. A bin is its weight and its weighted sum.
fn median(bins: &[[f64; 2]]) -> f64 {
    quantile(bins, bins.iter().map(|bin| bin[0]), 0.5)
}

/// The mean of the bin in which the bins' `sizes` reach this `fraction` of their sum.
fn quantile(bins: &[[f64; 2]], sizes: impl Iterator<Item = f64> + Clone, fraction: f64) -> f64 {
    let mut left = fraction * sizes.clone().sum::<f64>();
    let found = bins.iter().zip(sizes).find(|&(bin, size)| {
        left -= size;
        bin[0] > 0.0 && left <= 0.0
    });
    found.map_or(0.0, |([weight, sum], _)| sum / weight)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_ignores_the_size_of_a_light_bin() {
        assert_eq!(super::median(&[[0.0, 0.0], [0.2, 0.2], [0.5, 1.5], [0.3, 1e30]]), 3.0);
    }
}
