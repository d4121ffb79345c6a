//! What the command line leaves open, worked out from the data. All workers find the same.

use talweg::prelude::*;
use talweg::{Error, Result};

use super::options::{Method, Options, Step};

const MAX_CLASSES: usize = 1024;

/// How to train.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub step: Option<Step>,
    pub epochs: Option<usize>,
    pub standardize: bool,
}

impl Recipe {
    /// With `--step`, a textbook optimizer runs on the data as it is. Without, it gets a step that
    /// suits the rows' length, and standardised features wherever that leaves the optimum the same.
    pub fn choose(options: &Options, data: &dyn Source, one_pass: bool) -> Result<Self> {
        let Options { step, epochs, standardize, .. } = *options;
        let batch = match options.optimizer {
            Method::Auto => return Ok(Self { step, epochs, standardize }),
            Method::GradientDescent => f64::INFINITY,
            Method::Sgd => 1.0,
            Method::MiniBatch(size) => size as f64,
        };
        if step.is_some() || one_pass {
            let step = step.or(Some(Step::InverseSqrt(InverseSqrt::new(0.01))));
            return Ok(Self {
                step,
                epochs: epochs.or(Some(if one_pass { 1 } else { 20 })),
                standardize,
            });
        }

        let RowMeans { rows, stored, square } = RowMeans::of(data)?;
        let width = data.n_features() as f64;
        let constrained = options.l1 != 0.0 || options.l2 != 0.0 || options.no_intercept;
        let standardize =
            standardize || (stored > 0.5 * width && !constrained && options.start.is_none());
        let square = if standardize { width } else { square };
        // One over a bound on the curvature of least squares.
        let rate = 1.0 / (square + 1.0 + options.l2.max(0.0));
        let step = match options.optimizer {
            Method::GradientDescent => Step::Constant(Constant::new(rate)),
            _ => Step::InverseSqrt(InverseSqrt::new(rate)),
        };
        let for_1000_updates = 1000.0 / (rows / batch).ceil().max(1.0);
        Ok(Self {
            step: Some(step),
            epochs: epochs.or(Some(for_1000_updates.max(20.0) as usize)),
            standardize,
        })
    }
}

/// The highest label, plus 1.
pub fn count_classes(data: &dyn Source) -> Result<usize> {
    let (mut seen, mut row) = ([0.0; MAX_CLASSES], 0);
    data.scan(&mut |chunk| {
        for (i, &value) in chunk.targets().iter().enumerate() {
            let expected = "a class from 0 to 1023; for more, pass --classes";
            if chunk.weights().is_none_or(|weights| weights[i] > 0.0) {
                *seen.get_mut(value as usize).ok_or(Error::Target {
                    row: row + i,
                    value,
                    expected,
                })? = 1.0;
            }
        }
        row += chunk.n_rows();
        Ok(())
    })?;
    data.all_reduce(&mut seen)?;
    Ok(seen.iter().rposition(|&seen| seen > 0.0).map_or(2, |last| (last + 1).max(2)))
}

/// The number of rows, with a row's mean number of stored values and mean squared length.
struct RowMeans {
    rows: f64,
    stored: f64,
    square: f64,
}

impl RowMeans {
    fn of(data: &dyn Source) -> Result<Self> {
        let mut sums = [0.0; 3];
        data.scan(&mut |chunk| {
            for row in chunk.rows() {
                sums[0] += 1.0;
                sums[1] += row.iter().count() as f64;
                sums[2] += row.iter().map(|(_, x)| x * x).sum::<f64>();
            }
            Ok(())
        })?;
        data.all_reduce(&mut sums)?;
        let [rows, stored, square] = sums;
        if rows == 0.0 {
            return Err(Error::Empty);
        }
        Ok(Self { rows, stored: stored / rows, square: square / rows })
    }
}
