//! Telling an [outstanding](crate::online::row::columns::Column::is_outstanding) column from one that has met an outlier.
//!
//! One row with a very large error makes each of its columns look outstanding. The diagonal store cannot see that they
//! all explain the same error. Under wide priors each would make up for the whole of it, and together they would
//! overshoot many times.

use crate::online::common::{Common, Setting};
use crate::online::store::Store;
use crate::online::work::OnlineWork;

/// A column's values seldom lie more than this many scales from its origin.
const FAR_VALUE: f64 = 3.0;

/// Gives the shared prior back to each column of a diagonal store whose weights one row could have caused.
pub fn confirm_outstanding(
    (common, store): (&mut Common, &mut impl Store),
    setting: Setting,
    work: &mut OnlineWork,
) {
    let pull = largest_pull((common, store), setting, work);
    for (slot, column) in common.columns.by_slot.iter_mut().enumerate() {
        let gradient = pull * FAR_VALUE * column.scale;
        let is_beyond_one_row = |output: usize| {
            let mut step = [gradient];
            store.precondition(output, &[slot], &[0.0], &mut step);
            store.weight(output, slot).abs() > step[0]
        };
        column.is_outstanding =
            column.is_outstanding && (0..common.layout.outputs).any(is_beyond_one_row);
    }
}

/// The largest weighted slope of a kept row at the present weights, in the units of the sums.
fn largest_pull(
    (common, store): (&Common, &impl Store),
    setting: Setting,
    work: &mut OnlineWork,
) -> f64 {
    let sample = &common.sample;
    let rows = sample.rows.iter().enumerate().filter(|(_, row)| !row.is_wild);
    let pulls = rows.map(|(at, row)| {
        let (_, slope) = work.judge_kept_row(at, (common, store), setting);
        sample.faded_weight(row) * slope
    });
    common.inflation() * pulls.fold(0.0, f64::max)
}
