//! The first look at the data: its size, its targets, and whether the loss has kinks.

use super::smoothing::has_kink;
use super::surface::Surface;
use crate::data::{Batch, Source, check_agreement, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::objective::{Criterion, TargetCheck};

/// Facts about the whole problem. They are the same on every worker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    /// The rows that have weight.
    pub rows: usize,
    pub weight: f64,
    /// The mean number of values that a row stores.
    pub row_size: usize,
    pub sparse: bool,
    /// The standard deviation of the targets, or infinity if they are all the same.
    pub target_spread: f64,
    /// Whether there is one class, or every target is zero.
    pub one_class: bool,
    pub kinked: bool,
    pub tolerance: f64,
}

impl Survey {
    pub fn take<T: Real>(
        data: &dyn Source<T>,
        n_features: usize,
        surface: Surface,
        start: &[f64],
        tolerance: Option<f64>,
    ) -> Result<Self> {
        let (layout, criterion) = (surface.layout, surface.terms.criterion);
        check_agreement(data, &[&surface.terms.fingerprint(), start, tolerance.as_slice()])?;
        let mut targets = TargetCheck::new(criterion);
        let mut classes =
            vec![0.0; if criterion.is_classifier() { layout.outputs.max(2) } else { 0 }];
        let ([mut values, mut sparse, mut kinks], mut moments) = ([0.0; 3], Moments::default());
        scan_numbered(data, n_features, |chunk, first_row| {
            let (batch, rows_before) = (chunk.batch_in_place(), targets.rows);
            targets.add(batch, first_row)?;
            values += (batch.matrix.row_size() * (targets.rows - rows_before)) as f64;
            sparse += f64::from(batch.matrix.is_sparse());
            if let (Criterion::Scalar(loss), 0) = (criterion, rows_before) {
                kinks +=
                    batch.present().take(3).filter(|&i| has_kink(loss, batch.target(i))).count()
                        as f64;
            }
            if classes.is_empty() {
                moments.add(batch);
            } else {
                batch.present().for_each(|i| classes[batch.target(i) as usize] += 1.0);
            }
            Ok(())
        })?;

        let mut totals = [targets.rows as f64, targets.weight, values, sparse, kinks];
        data.all_reduce(&mut totals)?;
        data.all_reduce(&mut classes)?;
        let [rows, weight, values, sparse, kinks] = totals;
        if rows == 0.0 {
            return Err(Error::Empty);
        }
        let n_present = classes.iter().filter(|&&count| count > 0.0).count();
        let unbounded = layout.intercept || surface.terms.penalty.is_zero();
        if let Some(class) = classes.iter().position(|&n| n == 0.0 && n_present > 1 && unbounded) {
            return Err(Error::MissingClass(class));
        }
        let (mean, deviation) = moments.over_workers(data, targets.weight, weight)?;
        let varies = deviation > 4.0 * f64::EPSILON * mean.abs();
        let sparse = sparse > 0.0 && n_features == layout.width;
        Ok(Self {
            rows: rows as usize,
            weight,
            row_size: if sparse { (values / rows) as usize } else { layout.width },
            sparse,
            target_spread: if varies { deviation } else { f64::INFINITY },
            one_class: if classes.is_empty() {
                mean == 0.0 && deviation == 0.0
            } else {
                n_present == 1
            },
            kinked: kinks > 0.0,
            tolerance: tolerance.unwrap_or(if kinks > 0.0 { 1e-3 } else { 1e-6 }),
        })
    }
}

/// Weighted sums of the targets' offsets from the first of them, so that no digits cancel.
#[derive(Default)]
struct Moments {
    origin: Option<f64>,
    sum: f64,
    squares: f64,
}

impl Moments {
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
