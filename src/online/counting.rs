//! Making a tally of rows.

use super::common::{Common, Setting};
use super::sample::kept::{KeptRow, uniform};
use super::sample::noise::loss_and_slope;
use super::sample::tally::{RowOutcome, RowSums, RowTally};
use super::warm::Evidence;
use crate::data::Row;
use crate::kernel::Real;
use crate::portable::*;

/// Each reason to keep a row in the sample raises its importance at most this many times.
const MAX_IMPORTANCE: f64 = 1000.0;

/// One row adds at most this many times its weight to the surprise. So it takes a twentieth of the
/// rows to call for an audit, and a few outliers do not.
pub const MAX_SURPRISE: f64 = 20.0;
/// A row takes at most this many times its weight off the surprise, so that sums of them stay finite.
const MAX_RELIEF: f64 = 1e100;

/// Where some consecutive rows stand, after those that the learner has absorbed.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    common: &'a Common,
    pub setting: Setting<'a>,
    /// The rows in between, and the half-lives that pass over them.
    pub rows_before: u64,
    pub time_before: f64,
    /// The half-lives that pass over each row. It is zero if nothing is forgotten.
    pub time_per_row: f64,
    /// The sample's [bar](super::sample::kept::Sample::bar) after the absorbed rows.
    bar: f64,
    /// One over the typical size of the constant's slope, of a row's pull, of `xᵀPx` and of a loss.
    /// Multiplying by these is faster than dividing each row's numbers.
    per_constant_slope: f64,
    per_slope: f64,
    per_variance: f64,
    per_loss: f64,
}

impl<'a> Run<'a> {
    /// The rows that come next.
    #[inline]
    pub fn next(common: &'a Common, setting: Setting<'a>) -> Self {
        let bar = common.sample.bar(common.sample.time);
        Self {
            common,
            setting,
            rows_before: 0,
            time_before: 0.0,
            time_per_row: 1.0 / setting.half_life,
            bar,
            per_constant_slope: common.units.constant_slope.recip(),
            per_slope: common.units.noise.slope.recip(),
            per_variance: common.units.mean_variance.recip(),
            per_loss: common.typical_loss().recip(),
        }
    }

    /// The run that starts `rows` rows later.
    #[inline(always)]
    pub fn after(self, rows: usize) -> Self {
        Self {
            rows_before: self.rows_before + rows as u64,
            time_before: self.time_before + rows as f64 * self.time_per_row,
            ..self
        }
    }

    /// How much the sample should favour a row. Two kinds of row matter most to a fit. One has a
    /// rare target, so that its slope at the best constant is steep. The other has high leverage. A
    /// row that pulls hard lies where the loss is steep, and so has more leverage than its variance
    /// shows.
    #[inline(always)]
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    fn importance(self, row: RowOutcome) -> f64 {
        let rarity = row.constant_slope * self.per_constant_slope;
        let pull = row.weight * row.slope;
        let steepness = (pull * self.per_slope).max(1.0).min(MAX_IMPORTANCE);
        let leverage = steepness * row.variance * self.per_variance;
        1.0 + rarity.min(MAX_IMPORTANCE) + leverage.min(MAX_IMPORTANCE)
    }

    /// How much older rows have faded by the end of the first row. A new row's weight is multiplied
    /// by this instead.
    #[inline(always)]
    pub fn growth(self) -> f64 {
        if self.time_per_row == 0.0 { 1.0 } else { (self.time_before + self.time_per_row).exp2() }
    }

    /// Adds a row to `sums`, with its [`surprise`](Self::surprise).
    #[inline(always)]
    pub fn count_row(self, sums: &mut RowSums, row: RowOutcome, surprise: f64) {
        // Unlike `min` and `max`, these comparisons need no extra instructions for NaN.
        let most_variance = MAX_IMPORTANCE * self.common.units.mean_variance;
        let least_surprise = sums.least_surprise + surprise;
        sums.rows += 1;
        sums.wild_rows += u64::from(row.is_wild);
        sums.weight += row.weight * row.growth;
        sums.variance += if row.variance < most_variance { row.variance } else { most_variance };
        sums.surprise += surprise;
        sums.least_surprise = if least_surprise > 0.0 { least_surprise } else { 0.0 };
    }

    /// What a row adds to the surprise. A row that is repeated adds nothing.
    #[inline(always)]
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    pub fn surprise(self, row: RowOutcome) -> f64 {
        let excess = (row.loss - self.common.units.constant_loss) * self.per_loss;
        let excess =
            if row.is_wild { MAX_SURPRISE } else { excess.min(MAX_SURPRISE).max(-MAX_RELIEF) };
        if self.common.round.is_repeat { 0.0 } else { row.weight * row.growth * excess }
    }

    /// Whether the first row has a priority that is high enough for the sample.
    #[inline(always)]
    pub fn is_candidate(self, row: RowOutcome) -> bool {
        let random = uniform(self.common.sample.offered + self.rows_before + 1);
        !self.common.round.is_repeat
            & (row.weight * row.growth * self.importance(row) > self.bar * random)
    }

    /// Adds the first row to the tally's candidates for the sample.
    #[cold]
    pub fn add_candidate<T: Real>(
        self,
        tally: &mut RowTally,
        row: RowOutcome,
        x: Row<T>,
        spare: &mut Vec<f64>,
    ) {
        let number = self.common.sample.offered + self.rows_before + 1;
        let time = self.common.sample.time + self.time_before + self.time_per_row;
        let importance = row.weight * self.importance(row);
        let mut entry = KeptRow::new((row.target, x.offset), row.weight, importance, number, time);
        let criterion = self.setting.terms.criterion;
        entry.allow(
            row.loss,
            self.common.constant_loss_and_slope(criterion, (row.target, x.offset), spare).0,
        );
        entry.is_wild = row.is_wild;
        tally.candidates.push(entry);
        tally.features.push(x);
    }

    /// Lets the learner compete with a warm start on one row. Returns the loss of the model, which
    /// is a mix of the two.
    pub fn compare_with_start(
        self,
        lead: &mut Evidence,
        row: RowOutcome,
        [start_scores, own_scores]: [&[f64]; 2],
        spare: &mut Vec<f64>,
    ) -> f64 {
        let Some(warm) = &self.common.warm else { return row.loss };
        let criterion = self.setting.terms.criterion;
        if !(row.is_wild || self.common.round.is_repeat || self.common.totals.rows == 0) {
            let start_loss = loss_and_slope(criterion, start_scores, row.target, spare).0;
            lead.add(
                row.weight * (start_loss - row.loss) / self.common.units.base_noise.temperature(),
            );
        }
        let mix = |(start, own): (&f64, &f64)| start + warm.share * (own - start);
        spare.clear();
        spare.extend(start_scores.iter().zip(own_scores).map(mix));
        criterion.evaluate(spare, &[row.target])
    }
}
