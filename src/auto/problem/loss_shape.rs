//! The shape that a loss has on the data's own targets.

use crate::data::{Batch, Source};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::probe;
use crate::objective::Criterion;
use crate::portable::*;

/// This many rows have the loss probed in depth.
const PROBED_ROWS: usize = 8;
/// The labels that two classes may have.
const LABELS: [f64; 3] = [-1.0, 0.0, 1.0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossKind {
    /// `½c(p − y)²`, for any `c`.
    Squared,
    Smooth,
    Kinked,
}

/// It is the same on every worker.
#[derive(Clone, Copy, Debug)]
pub struct LossShape {
    pub kind: LossKind,
    /// The `c` of a squared loss.
    pub curvature: Option<f64>,
    /// Whether the targets are classes.
    pub classifies: bool,
    /// Whether they are, and the loss is a hinge for each class.
    pub is_hinge: bool,
    pub is_convex: bool,
}

/// Probes a loss on the chunks of one pass.
pub struct Prober<'a> {
    criterion: Criterion<'a>,
    suits_classes: bool,
    /// It is `None` before the first row, and once any row has shown that the loss is not squared.
    curvature: Option<f64>,
    has_probed: bool,
    kink_votes: f64,
    has_fallen: bool,
    /// How many targets are each of the labels, and how many are none of them.
    labels: [f64; 3],
    other_targets: f64,
}

impl<'a> Prober<'a> {
    pub fn new(criterion: Criterion<'a>) -> Self {
        let suits_classes = criterion.suits_classes();
        Self {
            criterion,
            suits_classes,
            curvature: None,
            has_probed: false,
            kink_votes: 0.0,
            has_fallen: false,
            labels: [0.0; 3],
            other_targets: 0.0,
        }
    }

    /// `batch` is a whole chunk.
    pub fn add<T: Real>(&mut self, batch: Batch<T>) {
        let Criterion::Scalar(loss) = self.criterion else { return };
        let present: Vec<f64>;
        let targets = if batch.weights.is_none() {
            batch.targets
        } else {
            present = batch.present().map(|row| batch.target(row)).collect();
            &present
        };
        if let (Some(&first), false) = (targets.first(), self.has_probed) {
            // A round target gives the curvature without rounding.
            self.curvature =
                probe::parabola_curvature(loss, if loss.accepts(1.0) { 1.0 } else { first });
        }
        self.curvature = self.curvature.filter(|&c| probe::is_parabola_for_all(loss, c, targets));
        if self.suits_classes {
            let counts =
                LABELS.map(|label| kernel::sum(targets, |target| f64::from(target == label)));
            self.labels = [0, 1, 2].map(|at| self.labels[at] + counts[at]);
            self.other_targets += targets.len() as f64 - counts.iter().sum::<f64>();
        }
        if !self.has_probed && !targets.is_empty() {
            self.has_probed = true;
            let mut probed: Vec<f64> =
                targets.iter().copied().step_by(targets.len().div_ceil(PROBED_ROWS)).collect();
            probed.sort_by(f64::total_cmp);
            probed.dedup();
            for target in probed {
                let own = probe::parabola_curvature(loss, target);
                self.curvature = self.curvature.filter(|_| own.is_some());
                let has_kink = own.is_none() && probe::has_kink(loss, target);
                self.kink_votes += if has_kink { 1.0 } else { -1.0 };
                self.has_fallen |= own.is_none() && probe::derivative_falls(loss, target);
            }
        }
    }

    /// The shape over all workers, and the rows of each of two classes.
    pub fn finish<T: Real>(self, data: &dyn Source<T>) -> Result<(LossShape, [f64; 2])> {
        let [minus_ones, zeros, ones] = self.labels;
        let mut totals = [minus_ones, zeros, ones, self.other_targets, self.kink_votes];
        data.all_reduce(&mut totals)?;
        let [minus_ones, zeros, ones, other_targets, kink_votes] = totals;
        let flags = [self.has_fallen, self.has_probed, self.curvature.is_some()].map(f64::from);
        let mut findings = [flags[0], flags[1], flags[2], self.curvature.unwrap_or(0.0)];
        data.all_reduce(&mut findings)?;
        let [fallen, probed, squared, curvature_sum] = findings;

        let curvature = (squared > 0.0 && squared == probed).then_some(curvature_sum / squared);
        let kind = match curvature {
            Some(_) => LossKind::Squared,
            None if kink_votes > 0.0 => LossKind::Kinked,
            None => LossKind::Smooth,
        };
        let has_margins = |negative: f64, rows: f64| match self.criterion {
            Criterion::Scalar(loss) => rows == 0.0 || probe::rewards_margins(loss, negative),
            _ => false,
        };
        let has_labels = self.suits_classes
            && other_targets == 0.0
            && has_margins(-1.0, minus_ones)
            && has_margins(0.0, zeros);
        let classifies = self.criterion.is_classifier() || has_labels;
        let is_hinge_for = |(&label, rows): (&f64, f64)| match self.criterion {
            Criterion::Scalar(loss) => rows == 0.0 || probe::Hinge::probe(loss, label).is_some(),
            _ => false,
        };
        let is_hinge = classifies
            && kind == LossKind::Kinked
            && LABELS.iter().zip([minus_ones, zeros, ones]).all(is_hinge_for);
        Ok((
            LossShape { kind, curvature, classifies, is_hinge, is_convex: fallen == 0.0 },
            [minus_ones + zeros, ones],
        ))
    }
}
