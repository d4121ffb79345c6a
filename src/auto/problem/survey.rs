//! The first look at the data: its size, its targets, and the kind of loss.

use super::loss_shape::{LossShape, Prober};
use crate::data::{Batch, Source};
use crate::error::{Error, Result};
use crate::kernel::{self, Matrix, Real};
use crate::objective::{Criterion, TargetCheck};
use crate::portable::*;

/// The number of rows that are looked at to find a column's origin.
const GLANCE: usize = 8;
/// Sums of the squares of larger values could overflow.
const MAX_VALUE: f64 = 1e150;

/// Facts about the whole problem. They are the same on every worker.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The rows that have weight.
    pub rows: usize,
    pub weight: f64,
    /// The mean number of values that a row stores.
    pub row_size: usize,
    pub sparse: bool,
    /// The standard deviation of the targets, or infinity if they are all the same.
    pub target_spread: f64,
    /// Whether there is one class, or every target is a count of zero. A prediction of zero does
    /// not fit those.
    pub one_class: bool,
    /// The classes that have rows.
    pub classes: Vec<usize>,
    /// For dense data, a value near each column that lies far from zero, and else zero.
    pub origin: Vec<f64>,
    /// The mean absolute value of the offsets.
    pub offset_size: f64,
    pub loss_shape: LossShape,
}

/// A bit for each column in which this worker has a value.
pub struct UsedColumns(pub Vec<u64>);

impl Survey {
    pub fn take<T: Real>(
        data: &dyn Source<T>,
        criterion: Criterion,
    ) -> Result<(Self, UsedColumns)> {
        let width = data.n_features();
        let mut targets = TargetCheck::new(criterion);
        let mut prober = Prober::new(criterion);
        // The prober counts the classes of a loss that has one output.
        let n_classes = if criterion.n_outputs() > 1 { criterion.n_outputs() } else { 0 };
        let mut classes = vec![0.0; n_classes];
        let mut moments = TargetMoments::default();
        let mut used = vec![0_u64; width.div_ceil(64)];
        let mut origin = Vec::new();
        let [mut values, mut sparse, mut offset_sum] = [0.0; 3];
        let mut first_row = 0;
        data.scan(&mut |chunk| {
            let batch = chunk.batch_in_place();
            let rows_before = targets.rows;
            targets.add(batch, first_row)?;
            first_row += batch.len();
            if chunk.features.largest > MAX_VALUE {
                return Err(Error::Overflow);
            }
            values += (batch.matrix.row_size() * (targets.rows - rows_before)) as f64;
            if let Matrix::Sparse { row_starts, indices, .. } = batch.matrix {
                sparse += 1.0;
                let stored = &indices[row_starts[0]..row_starts[batch.len()]];
                for &j in stored {
                    if used[j / 64] & (1 << (j % 64)) == 0 {
                        used[j / 64] |= 1 << (j % 64);
                    }
                }
            } else if origin.is_empty() {
                used.fill(u64::MAX);
                origin = origins_of(batch);
            }
            prober.add(batch);
            if batch.offsets.is_some() {
                offset_sum += batch.present().map(|i| batch.offset(i).abs()).sum::<f64>();
            }
            if classes.is_empty() {
                moments.add(batch);
            } else {
                batch.present().for_each(|i| classes[batch.target(i) as usize] += 1.0);
            }
            Ok(())
        })?;

        let has_origin = f64::from(!origin.is_empty());
        let mut totals =
            [targets.rows as f64, targets.weight, values, sparse, has_origin, offset_sum];
        data.all_reduce(&mut totals)?;
        data.all_reduce(&mut classes)?;
        let [rows, weight, values, sparse, origins, offset_sum] = totals;
        if rows == 0.0 {
            return Err(Error::Empty);
        }
        origin.resize(if sparse > 0.0 { 0 } else { width }, 0.0);
        data.all_reduce(&mut origin)?;
        origin.iter_mut().for_each(|origin| *origin /= origins);
        let (loss_shape, two_classes) = prober.finish(data)?;
        if loss_shape.classifies && n_classes == 0 {
            classes = two_classes.into();
        }
        let (mean, deviation) = if loss_shape.classifies {
            (0.0, 0.0)
        } else {
            moments.over_workers(data, targets.weight, weight)?
        };
        let classes: Vec<usize> =
            (0..classes.len()).filter(|&class| classes[class] > 0.0).collect();
        let varies = deviation > 4.0 * f64::EPSILON * mean.abs();
        let survey = Self {
            rows: rows as usize,
            weight,
            row_size: (values / rows) as usize,
            sparse: sparse > 0.0,
            target_spread: if varies { deviation } else { f64::INFINITY },
            one_class: classes.len() < 2
                && mean == 0.0
                && deviation == 0.0
                && (loss_shape.classifies || criterion.evaluate(&mut [0.0], &[0.0]) != 0.0),
            classes,
            origin,
            offset_size: offset_sum / rows,
            loss_shape,
        };
        Ok((survey, UsedColumns(used)))
    }

    /// The number of stored values.
    pub fn values(&self) -> usize {
        self.rows.saturating_mul(self.row_size)
    }
}

/// Each column's origin. It is the column's first value if rows from all over the chunk differ from
/// that by less than half, so that subtracting it is exact. Otherwise it is zero.
fn origins_of<T: Real>(batch: Batch<T>) -> Vec<f64> {
    let (values, width, strides) = match batch.matrix {
        Matrix::Dense { values, width } => (values, width, [width, 1]),
        Matrix::Columns { values, height, width } => (values, width, [1, height]),
        Matrix::Sparse { .. } => return Vec::new(),
    };
    let origin = |j: usize| {
        let at = |k: usize| values[k * batch.len() / GLANCE * strides[0] + j * strides[1]].widen();
        let near = (1..GLANCE).all(|k| (at(k) - at(0)).abs() < 0.5 * at(0).abs());
        if near { at(0) } else { 0.0 }
    };
    (0..width).map(origin).collect()
}

/// Weighted sums of the targets' distances from the first of them, so that no digits cancel.
#[derive(Default)]
struct TargetMoments {
    origin: Option<f64>,
    sum: f64,
    squares: f64,
}

impl TargetMoments {
    /// `batch` is a whole chunk.
    fn add<T: Real>(&mut self, batch: Batch<T>) {
        let Some(first) = batch.present().next() else { return };
        let origin = *self.origin.get_or_insert(batch.target(first));
        if batch.weights.is_none() {
            self.sum += kernel::sum(batch.targets, |y| y - origin);
            self.squares += kernel::sum(batch.targets, |y| (y - origin) * (y - origin));
            return;
        }
        for i in batch.present() {
            self.sum += batch.weight(i) * (batch.target(i) - origin);
            self.squares += batch.weight(i) * (batch.target(i) - origin).powi(2);
        }
    }

    /// The mean and the standard deviation, given the weight of this worker's rows and of all.
    fn over_workers<T: Real>(self, data: &dyn Source<T>, own: f64, all: f64) -> Result<(f64, f64)> {
        let origin = self.origin.unwrap_or(0.0);
        let mut mean = [own / all * origin + self.sum / all];
        data.all_reduce(&mut mean)?;
        let shift = origin - mean[0];
        let mut variance = [(self.squares + shift * (2.0 * self.sum + own * shift)) / all];
        data.all_reduce(&mut variance)?;
        Ok((mean[0], variance[0].max(0.0).sqrt()))
    }
}
