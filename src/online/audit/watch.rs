//! When an audit is due: in its turn, or because the rows show that it should not wait.

use crate::online::common::{Common, Setting};
use crate::online::sample::kept::LEAST_ROWS;
use crate::online::store::Store;
use crate::online::work::OnlineWork;

/// An audit is due when the rows have grown by this fraction, or after this fraction of a half-life.
const AUDIT_GROWTH: f64 = 1.0;
/// The same fraction while there are few rows for each column, as each audit then improves the fit.
const EARLY_AUDIT_GROWTH: f64 = 0.5;
/// The rows are few up to this many for each column.
const FEW_ROWS_PER_COLUMN: usize = 8;
/// Under a short half-life, audits may be this many sample sizes apart, which bounds their cost.
const SAMPLES_PER_AUDIT: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Watch {
    /// The sample is audited when it has been offered this many rows.
    pub next_audit: u64,
    /// The rows that it had been offered at the last audit.
    pub last_audit: u64,
    /// It is also audited once there have been more wild rows than this, as they may be real.
    pub allowed_wild_rows: u64,
    /// The rows that it had been offered when an alarm last called for an audit.
    pub last_alarm: u64,
    /// The next row of the sample to look at.
    pub cursor: usize,
    /// How far the losses of the sample's rows have risen, and how far they may.
    pub forgetting: f64,
    pub tolerance: f64,
}

impl Watch {
    pub fn new() -> Self {
        Self { next_audit: 1, ..Self::default() }
    }

    #[inline]
    pub fn is_audit_due(&self, common: &Common, setting: Setting) -> bool {
        let sample = &common.sample;
        // The last chance to fit all the rows exactly comes just before the first are dropped.
        let is_last_chance = sample.threshold.is_none() && sample.is_full(setting.half_life);
        sample.offered >= self.next_audit
            || is_last_chance
            || common.totals.wild_rows > self.allowed_wild_rows
    }

    /// Scores the sample's next `n_rows` rows, and goes on for as long as their losses are too high.
    /// Returns whether the weights are forgetting them, by a CUSUM test (Page, 1954).
    pub fn is_forgetting(
        &mut self,
        n_rows: usize,
        (common, store): (&Common, &impl Store),
        setting: Setting,
        work: &mut OnlineWork,
    ) -> bool {
        if !common.can_audit() {
            return false;
        }
        for looked in 1..=common.sample.len() {
            self.cursor = (self.cursor + 1) % common.sample.len();
            let row = common.sample.rows[self.cursor];
            if row.is_wild {
                continue;
            }
            let (loss, _) = work.judge_kept_row(self.cursor, (common, store), setting);
            let rise = common.sample.represented_weight(&row) * (loss - row.allowed_loss);
            let forgetting = self.forgetting + rise.max(-0.5 * self.tolerance);
            if forgetting > self.tolerance || loss.is_nan() {
                return true;
            }
            self.forgetting = forgetting.max(0.0);
            if looked >= n_rows && rise <= 0.0 {
                break;
            }
        }
        false
    }

    /// Starts to watch afresh after an audit.
    pub fn reset(&mut self, common: &Common, tolerance: f64, setting: Setting) {
        let offered = common.sample.offered;
        let are_few = common.sample.threshold.is_none()
            && common.sample.len() < FEW_ROWS_PER_COLUMN * common.columns.len();
        let growth = if are_few { EARLY_AUDIT_GROWTH } else { AUDIT_GROWTH };
        // What has set off an alarm may well go on, so the waits then start short again.
        let calm_rows = offered.saturating_sub(self.last_alarm) as f64;
        let least = setting.half_life.min(offered.min(LEAST_ROWS as u64) as f64);
        let most = setting.half_life.max((SAMPLES_PER_AUDIT * common.sample.len()) as f64);
        let wait = growth * calm_rows.max(least).min(most);
        let next_audit = offered + (wait as u64).max(1);
        // Their number may double, so a steady share of sentinels costs few audits.
        let wild = common.sample.rows.iter().filter(|row| row.is_wild);
        let recent: f64 = wild.map(|row| common.sample.represented_weight(row) / row.weight).sum();
        let allowed_wild_rows = common.totals.wild_rows.saturating_add(recent as u64);
        *self = Self {
            next_audit,
            last_audit: offered,
            allowed_wild_rows,
            last_alarm: self.last_alarm,
            tolerance,
            ..Self::default()
        };
    }
}
