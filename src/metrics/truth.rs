//! The targets that predictions are compared with.

use alloc::borrow::Cow;

use crate::data::{Dataset, IntoTargets, check_targets};
use crate::error::{Error, Result, same_count};
use crate::kernel::Real;

/// What predictions are compared with: either [targets](IntoTargets), or a `&Dataset` with its
/// weights.
pub trait Truth<'a> {
    /// The targets, and any weights.
    fn into_truth(self) -> (Cow<'a, [f64]>, Option<&'a [f64]>);
}

impl<'a, Y: IntoTargets<'a>> Truth<'a> for Y {
    fn into_truth(self) -> (Cow<'a, [f64]>, Option<&'a [f64]>) {
        (self.into_targets(), None)
    }
}

impl<'a, T: Real> Truth<'a> for &'a Dataset<'_, T> {
    fn into_truth(self) -> (Cow<'a, [f64]>, Option<&'a [f64]>) {
        (self.targets().into(), self.weights())
    }
}

/// Calls `visit(row, target, weight)` for each row that has weight.
pub fn for_each_row<'a>(
    n_rows: usize,
    truth: impl Truth<'a>,
    mut visit: impl FnMut(usize, f64, f64) -> Result<()>,
) -> Result<()> {
    let (targets, weights) = truth.into_truth();
    same_count("targets", n_rows, targets.len())?;
    check_targets(&targets, 1)?;
    let rows = (0..n_rows).map(|row| (row, weights.map_or(1.0, |weights| weights[row])));
    rows.filter(|&(_, weight)| weight > 0.0)
        .try_for_each(|(row, weight)| visit(row, targets[row], weight))
}

/// The target that has stood for class 0 so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Classes(Option<f64>);

pub fn class_of(classes: &mut Classes, row: usize, target: f64, n_classes: usize) -> Result<usize> {
    let class = target as usize;
    let whole = class < n_classes && (class as f64 == target || target == -1.0);
    if whole && (class > 0 || *classes.0.get_or_insert(target) == target) {
        return Ok(class);
    }
    Err(Error::Target {
        row,
        value: target,
        expected: "the number of a class, with only one of 0 and -1",
    })
}
