//! The gradient's covariance where rows are alike in groups (Liang and Zeger, 1986).
//!
//! Each group's gradient counts as that of one row. The fit hides some of a group's noise as it does a row's, so
//! that is added too. For this purpose, a group is one row at the mean of its rows.

use alloc::collections::BTreeMap;
use core::ops::Range;

use nalgebra::DMatrix;

use super::linearizer::Linearizer;
use super::robust::FirstFindings;
use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::portable::*;

/// One pass sums at most this many numbers (128 MiB). Further groups take further passes.
const MAX_NUMBERS: usize = 1 << 24;

/// The sums of some groups. Each column of a matrix is a group, or one output of a group.
struct GroupSums {
    rows: Vec<f64>,
    gradients: DMatrix<f64>,
    /// The sums of `w·CJ`, of `w·C` and of `w·s`, by output.
    pulls: DMatrix<f64>,
    curvatures: Vec<f64>,
    slopes: Vec<f64>,
}

/// Returns the covariance along the `axes` of unit curvature, and the number of groups. `labels` has each row's group.
pub fn meat<T: Real>(
    linearizer: &Linearizer<T>,
    findings: &FirstFindings,
    axes: &DMatrix<f64>,
    labels: &[usize],
) -> Result<(DMatrix<f64>, f64)> {
    if linearizer.data.n_workers() > 1 {
        return Err(Error::Unsupported("standard errors by group need all rows on one machine"));
    }
    let mut numbers = BTreeMap::new();
    let number = |label| {
        let next = numbers.len();
        *numbers.entry(label).or_insert(next)
    };
    let groups = Vec::from_iter(labels.iter().map(number));
    let n_outputs = findings.dispersions.len();
    let at_once = (MAX_NUMBERS / (linearizer.stride() * (n_outputs + 1))).max(1);
    let [mut shown, mut hidden] = [(); 2].map(|()| DMatrix::zeros(axes.ncols(), axes.ncols()));
    let (mut n_groups, mut squares, mut free) = (0.0, 0.0, 0.0);
    let to_axes = axes.transpose();
    for first in (0..numbers.len().max(1)).step_by(at_once) {
        let sums =
            sum_groups(linearizer, findings, &groups, first..numbers.len().min(first + at_once))?;
        let (gradients, mut pulls) = (&to_axes * sums.gradients, &to_axes * sums.pulls);
        shown += &gradients * gradients.transpose();
        n_groups += sums.rows.iter().filter(|&&rows| rows > 0.0).count() as f64;
        for (at, mut pull) in pulls.column_iter_mut().enumerate() {
            let (rows, curvature) = (sums.rows[at / n_outputs], sums.curvatures[at]);
            if curvature <= 0.0 {
                pull.fill(0.0);
                continue;
            }
            let leverage = (pull.norm_squared() / curvature).min(1.0);
            squares += sums.slopes[at].powi(2) / curvature;
            free += 1.0 - leverage;
            // What is hidden of a single row has been counted already.
            pull *= ((1.0 - 1.0 / rows) * leverage / curvature).sqrt();
        }
        hidden += &pulls * pulls.transpose();
    }
    // If every group has a coefficient of its own, only the rows' own noise is known.
    let of_rows =
        findings.mean_weight * findings.dispersions.iter().sum::<f64>() / n_outputs as f64;
    Ok((shown + hidden * of_rows.max(squares / free.max(1.0)), n_groups))
}

fn sum_groups<T: Real>(
    linearizer: &Linearizer<T>,
    findings: &FirstFindings,
    groups: &[usize],
    wanted: Range<usize>,
) -> Result<GroupSums> {
    let (size, n_outputs, count) =
        (linearizer.n_params(), findings.dispersions.len(), wanted.len());
    let mut sums = GroupSums {
        rows: vec![0.0; count],
        gradients: DMatrix::from_vec(size, count, kernel::zeroed(size * count)),
        pulls: DMatrix::from_vec(size, count * n_outputs, kernel::zeroed(size * count * n_outputs)),
        curvatures: vec![0.0; count * n_outputs],
        slopes: vec![0.0; count * n_outputs],
    };
    let mut n_rows = 0;
    linearizer.scan(|chunk, rows, first_row| {
        n_rows += chunk.len();
        linearizer.for_each_block(rows, |block| {
            findings.correct_slopes(block);
            block.losses.weigh(block.rows);
            for (at, curvatures) in block.losses.curvatures.chunks(n_outputs).enumerate() {
                let (row, output) = (at / n_outputs, at % n_outputs);
                let group = groups.get(first_row + block.rows.rows.get(row));
                let Some(group) =
                    group.filter(|group| wanted.contains(group)).map(|group| group - wanted.start)
                else {
                    continue;
                };
                let (gradient, slope) = (block.jacobian.gradient(at), block.losses.slopes[at]);
                gradient.add_to(sums.gradients.column_mut(group).as_mut_slice(), slope);
                for (other, &curvature) in curvatures.iter().enumerate() {
                    gradient.add_to(
                        sums.pulls.column_mut(group * n_outputs + other).as_mut_slice(),
                        curvature,
                    );
                }
                sums.rows[group] += f64::from(output == 0);
                sums.curvatures[group * n_outputs + output] += curvatures[output];
                sums.slopes[group * n_outputs + output] += slope;
            }
        });
        Ok(())
    })?;
    same_count("groups (one for each row)", n_rows, groups.len()).map(|()| sums)
}
