//! Checking that a loss accepts the targets.

use super::criterion::Criterion;
use crate::data::{Batch, check_targets};
use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Real};

/// Checks the targets of one pass chunk by chunk, and totals what it sees on the way.
pub(crate) struct TargetCheck<'a> {
    criterion: Criterion<'a>,
    /// Whether the labels 0 and −1 have occurred. Both at once would be three classes.
    seen: [bool; 2],
    /// The rows whose weight is not zero.
    pub rows: usize,
    pub weight: f64,
}

pub(crate) fn check_takes_offsets(criterion: Criterion) -> Result<()> {
    match criterion {
        Criterion::Softmax(_) => Err(Error::Unsupported(
            "an offset raises all classes of a softmax alike, and so would have no effect; leave it out",
        )),
        _ => Ok(()),
    }
}

/// Checks the targets of a single step.
#[inline]
pub(crate) fn check_lone_target(criterion: Criterion, targets: &[f64]) -> Result<()> {
    if let (Criterion::Scalar(loss), &[target]) = (criterion, targets)
        && loss.accepts(target)
        && !loss.is_binary()
        && target.is_finite()
    {
        return Ok(());
    }
    check_count(criterion, targets.len())?;
    check_targets(targets, targets.len())?;
    let admitted = TargetCheck::new(criterion).admit(targets, 1.0);
    admitted.map_err(|expected| Error::Target { row: 0, value: targets[0], expected })
}

fn check_count(criterion: Criterion, n_targets: usize) -> Result<()> {
    same_count("targets of each row, for this loss", criterion.n_targets(), n_targets)
}

impl<'a> TargetCheck<'a> {
    pub fn new(criterion: Criterion<'a>) -> Self {
        Self { criterion, seen: [false; 2], rows: 0, weight: 0.0 }
    }

    /// `batch` is a whole chunk, in stored order, that starts at row `first_row`.
    pub fn add<T: Real>(&mut self, batch: Batch<T>, first_row: usize) -> Result<()> {
        check_count(self.criterion, batch.n_targets)?;
        if batch.offsets.is_some() {
            check_takes_offsets(self.criterion)?;
        }
        if batch.weights.is_none() && self.admit(batch.targets, 1.0).is_ok() {
            return Ok(());
        }
        batch.present().try_for_each(|i| {
            let row = first_row + i;
            let value = batch.target(i);
            let admitted = self.admit(batch.targets_of(i), batch.weight(i));
            admitted.map_err(|expected| Error::Target { row, value, expected })
        })
    }

    /// Counts all of `targets` if they are valid. Otherwise it counts none, and returns what was
    /// expected.
    fn admit(&mut self, targets: &[f64], weight: f64) -> Result<(), &'static str> {
        self.check(targets)?;
        let mut seen = self.seen;
        if matches!(self.criterion, Criterion::Scalar(loss) if loss.is_binary()) {
            let count = |label: f64| kernel::sum(targets, |target| f64::from(target == label));
            let counts = [count(0.0), count(-1.0), count(1.0)];
            seen = [seen[0] || counts[0] > 0.0, seen[1] || counts[1] > 0.0];
            if seen == [true; 2] || counts.iter().sum::<f64>() < targets.len() as f64 {
                return Err("two classes, labelled either 0 and 1, or -1 and +1");
            }
        }
        self.seen = seen;
        let rows = targets.len() / self.criterion.n_targets();
        self.rows += rows;
        self.weight += weight * rows as f64;
        Ok(())
    }

    fn check(&self, targets: &[f64]) -> Result<(), &'static str> {
        let accepted = "a target that the loss accepts (a count, for one, cannot be negative)";
        let (all, expected) = match self.criterion {
            Criterion::Scalar(loss) => (loss.accepts_all(targets), accepted),
            Criterion::Vector(loss) => {
                (targets.chunks(loss.n_targets()).all(|targets| loss.accepts(targets)), accepted)
            }
            Criterion::Softmax(classes) => {
                let is_class = |&target: &f64| (target as usize).min(classes - 1) as f64 == target;
                (
                    targets.iter().all(is_class),
                    "a whole number from 0 to the number of classes less 1",
                )
            }
        };
        if all { Ok(()) } else { Err(expected) }
    }
}
