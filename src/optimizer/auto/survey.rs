//! The first look at the data: its size, its targets, and whether the loss has kinks.

use super::smoothing::has_kink;
use super::surface::Surface;
use crate::data::{Source, check_agreement, scan_numbered};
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
    /// The standard deviation of the targets, or infinity if it is lost in rounding.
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
        let [mut values, mut sparse, mut kinks, mut sum, mut squares] = [0.0; 5];
        scan_numbered(data, n_features, |chunk, first_row| {
            let (batch, rows_before) = (chunk.batch(), targets.rows);
            targets.add(batch, first_row)?;
            values += (batch.matrix.row_size() * (targets.rows - rows_before)) as f64;
            sparse += f64::from(batch.matrix.is_sparse());
            if let (Criterion::Scalar(loss), 0) = (criterion, rows_before) {
                kinks +=
                    batch.present().take(3).filter(|&i| has_kink(loss, batch.target(i))).count()
                        as f64;
            }
            if !classes.is_empty() {
                batch.present().for_each(|i| classes[batch.target(i) as usize] += 1.0);
            } else if batch.weights.is_none() {
                sum += kernel::sum(batch.targets, |y| y);
                squares += kernel::dot(batch.targets, batch.targets);
            } else {
                for i in batch.present() {
                    sum += batch.weight(i) * batch.target(i);
                    squares += batch.weight(i) * batch.target(i).powi(2);
                }
            }
            Ok(())
        })?;

        let mut totals = [targets.rows as f64, targets.weight, values, sparse, kinks, sum, squares];
        data.all_reduce(&mut totals)?;
        data.all_reduce(&mut classes)?;
        let [rows, weight, values, sparse, kinks, sum, squares] = totals;
        if rows == 0.0 {
            return Err(Error::Empty);
        }
        let n_present = classes.iter().filter(|&&count| count > 0.0).count();
        let unbounded = layout.intercept || surface.terms.penalty.is_zero();
        if let Some(class) = classes.iter().position(|&n| n == 0.0 && n_present > 1 && unbounded) {
            return Err(Error::MissingClass(class));
        }
        let variance = squares / weight - (sum / weight).powi(2);
        let resolved = variance > 1e-14 * squares / weight;
        let sparse = sparse > 0.0 && n_features == layout.width;
        Ok(Self {
            rows: rows as usize,
            weight,
            row_size: if sparse { (values / rows) as usize } else { layout.width },
            sparse,
            target_spread: if resolved { variance.sqrt() } else { f64::INFINITY },
            one_class: if classes.is_empty() { squares == 0.0 } else { n_present == 1 },
            kinked: kinks > 0.0,
            tolerance: tolerance.unwrap_or(if kinks > 0.0 { 1e-3 } else { 1e-6 }),
        })
    }
}
