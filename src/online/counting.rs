//! Making a tally of rows.

use super::common::{Common, Setting};
use super::sample::kept::{KeptRow, uniform};
use super::sample::noise::loss_and_slope;
use super::sample::tally::{RowOutcome, RowSums, RowTally};
use super::warm::Evidence;
use crate::data::Row;
use crate::kernel::Real;
use crate::objective::Criterion;
use crate::portable::*;

/// Each reason to keep a row in the sample raises its importance at most this many times.
const MAX_IMPORTANCE: f64 = 1000.0;
/// Wild rows together get about this fraction of the importance of a reason, so that an audit can see whether
/// they are real.
const WILD_SHARE: f64 = 0.1;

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
    /// One over the typical size of the constant's slope and of `xᵀPx`.
    /// Multiplying by these is faster than dividing each row's numbers.
    per_constant_slope: f64,
    per_variance: f64,
    wild_importance: f64,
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
            per_variance: common.units.mean_variance.recip(),
            wild_importance: WILD_SHARE * common.totals.steps as f64
                / (common.totals.wild_rows + 1) as f64,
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

    /// How much the sample should favour a row. Two kinds of row matter most to a fit. One pulls
    /// hard, at the best constant or at the present weights, as a rare event does. The other has high leverage.
    #[inline(always)]
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    fn importance(self, row: RowOutcome) -> f64 {
        let own_slope = if row.is_wild { 0.0 } else { row.slope };
        let rarity = row.constant_slope.max(own_slope) * self.per_constant_slope;
        let leverage = row.variance * self.per_variance;
        let leverage = if row.is_wild { self.wild_importance } else { leverage };
        1.0 + rarity.min(MAX_IMPORTANCE) + leverage.min(MAX_IMPORTANCE)
    }

    /// How much older rows have faded by the end of the first row. A new row's weight is multiplied
    /// by this instead.
    #[inline(always)]
    pub fn growth(self) -> f64 {
        growth(self.time_before + self.time_per_row)
    }

    /// Adds a row to `sums`.
    #[inline(always)]
    pub fn count_row(self, sums: &mut RowSums, row: RowOutcome) {
        // Unlike `min`, this comparison needs no extra instructions for NaN.
        let most_variance = MAX_IMPORTANCE * self.common.units.mean_variance;
        sums.rows += 1;
        sums.wild_rows += u64::from(row.is_wild);
        sums.weight += row.weight * row.growth;
        sums.variance += if row.variance < most_variance { row.variance } else { most_variance };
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
        entry.allow(row.loss, self.common.constant_loss(criterion, (row.target, x.offset), spare));
        entry.is_wild = row.is_wild;
        tally.candidates.push(entry);
        tally.features.push(x);
    }
}

/// The factor by which older rows fade in this many half-lives.
#[inline(always)]
pub fn growth(time: f64) -> f64 {
    if time == 0.0 { 1.0 } else { time.exp2() }
}

/// Lets the learner compete with a warm start on one row. Returns the loss of the model, which
/// is a mix of the two.
#[inline]
pub fn compare_with_start(
    (common, criterion): (&Common, Criterion),
    lead: &mut Evidence,
    row: RowOutcome,
    [start_scores, own_scores]: [&[f64]; 2],
    spare: &mut Vec<f64>,
) -> f64 {
    let Some(warm) = &common.warm else { return row.loss };
    if !(row.is_wild || common.round.is_repeat || common.totals.rows == 0) {
        let start_loss = loss_and_slope(criterion, start_scores, row.target, spare).0;
        lead.add(row.weight * (start_loss - row.loss) / common.units.base_noise.temperature());
    }
    let mix = |(start, own): (&f64, &f64)| start + warm.share * (own - start);
    spare.clear();
    spare.extend(start_scores.iter().zip(own_scores).map(mix));
    criterion.evaluate(spare, &[row.target])
}
