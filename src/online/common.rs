//! What both learners know beside their sums.
//!
//! A row's score is the sum of three terms: the starting model's score with the row's offset, a constant called the base,
//! and the stores' weights times the centred row.

use super::row::columns::{KnownColumns, is_narrow};
use super::row::prior::{Prior, Ridge};
use super::sample::kept::{LEAST_ROWS, Sample};
use super::sample::noise::{Noise, loss_and_slope};
use super::warm::WarmStart;
use crate::data::Row;
use crate::kernel::Real;
use crate::model::Layout;
use crate::objective::{Criterion, Terms};
use crate::portable::*;

/// The blur is this many standard errors of the prediction.
const BLUR_ERRORS: f64 = 2.0;
/// It is kept between these fractions of a typical error. With less, too few rows would show a
/// kink's curvature. More would inflate the weights.
const BLUR_RANGE: [f64; 2] = [1.0 / 64.0, 0.5];

/// The first guess at the prior is that all columns together explain this many typical errors.
const PRIOR_ERRORS: f64 = 2.0;
/// The intercept is expected within this many typical errors of the base, which is hardly a limit.
/// The classes of a softmax share this variance, or the first row of a rare class would upset all the others.
const INTERCEPT_ERRORS: f64 = 20.0;
/// A weight counts as at most this many times the first, and at least its inverse, so that no sum
/// overflows.
const MAX_WEIGHT_RATIO: f64 = 1e100;

/// This many effective rows give the scale of the noise to within a factor of about two.
const LEAST_EFFECTIVE_ROWS: f64 = 16.0;
/// Room is made beforehand for at most this many slots. A model may be far wider than the features that occur.
const RESERVED_SLOTS: usize = 1 << 22;

/// The number of slots to make room for.
pub fn reserved_slots(layout: Layout) -> usize {
    (layout.width + 1).min(RESERVED_SLOTS)
}

/// What a call supplies.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub terms: Terms<'a>,
    /// It is infinite if nothing is forgotten.
    pub half_life: f64,
}

#[derive(Clone, Debug)]
pub struct Common {
    pub layout: Layout,
    pub columns: KnownColumns,
    pub sample: Sample,
    pub warm: Option<WarmStart>,
    /// By output: the best shift of the starting model's scores, and the best constant score.
    /// Without a warm start they are the same.
    pub base: Vec<f64>,
    pub constant: Vec<f64>,
    pub units: Units,
    pub ridge: Ridge,
    pub totals: Totals,
    pub round: Round,
    /// The non-zeros since the diagonal store last brought every slot up to date.
    pub unswept_values: u64,
}

/// The scales that the learner has measured.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    /// The noise of the base's predictions, and of the present ones.
    pub base_noise: Noise,
    pub noise: Noise,
    /// The best constant's mean loss, and the mean size of its slope.
    pub constant_loss: f64,
    pub constant_slope: f64,
    /// The mean number of values in a row that vary, and at least 1.
    pub row_size: f64,
    /// The mean of `xᵀPx` in the last round.
    pub mean_variance: f64,
    /// The prior variance of a weight, as a multiple of the first guess at it.
    pub signal: f64,
    /// The number of weights that the data has determined.
    pub determined: f64,
    /// The slopes' variance divided by the curvature. Times `xᵀPx`, it is a prediction's variance.
    pub dispersion: f64,
    /// The [effective rows](Common::effective_rows) for each unit of weight.
    pub rows_per_weight: f64,
    /// How many times a row is sent, on average. Its copies are no evidence against the ridge.
    pub copies: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// The rows so far, with and without those of repeated epochs.
    pub steps: u64,
    pub rows: u64,
    /// How many times a row has been left out for a wild value.
    pub wild_rows: u64,
    /// The half-lives that have passed.
    pub time: f64,
    /// Sample weights are divided by the first one, so that their size does not matter.
    pub unit_weight: f64,
    /// The faded weight of the rows before this round.
    pub weight: f64,
    /// The weight that the sums give those rows. It is more while rows are being repeated.
    pub evidence: f64,
    /// A checksum of the loss and the penalties at the last audit, or zero before the first.
    pub objective: u64,
}

/// The rows since the last round ended.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub rows: u64,
    /// How far older rows have faded since. The round's own weights are divided by it instead.
    pub fading: f64,
    pub weight: f64,
    pub variance_sum: f64,
    /// Whether these rows have been learned before.
    pub is_repeat: bool,
}

impl Round {
    pub const NEW: Self =
        Self { rows: 0, fading: 1.0, weight: 0.0, variance_sum: 0.0, is_repeat: false };
}

impl Common {
    pub fn new(layout: Layout, warm: Option<WarmStart>, unit_weight: f64) -> Self {
        // The first row is audited at once, which replaces all these units.
        let units = Units {
            base_noise: Noise::UNIT,
            noise: Noise::UNIT,
            constant_loss: 0.0,
            constant_slope: 1.0,
            row_size: 1.0,
            mean_variance: 1.0,
            signal: 1.0,
            determined: 0.0,
            dispersion: 1.0,
            rows_per_weight: 0.0,
            copies: 1.0,
        };
        let totals = Totals {
            steps: 0,
            rows: 0,
            wild_rows: 0,
            time: 0.0,
            unit_weight,
            weight: 0.0,
            evidence: 0.0,
            objective: 0,
        };
        Self {
            layout,
            columns: KnownColumns::new(layout),
            sample: Sample::new(),
            warm,
            base: vec![0.0; layout.outputs],
            constant: vec![0.0; layout.outputs],
            units,
            ridge: Ridge {
                learned: 1.0,
                outstanding: 1.0,
                intercept: 1.0,
                penalty: 0.0,
                lasso: 0.0,
            },
            totals,
            round: Round::NEW,
            unswept_values: 0,
        }
    }

    /// Whether the learner is the one with the full store.
    #[inline]
    pub fn is_narrow(&self) -> bool {
        is_narrow(self.layout)
    }

    #[inline]
    pub fn prior(&self, output: usize) -> Prior<'_> {
        let start = self.warm.as_ref().map_or(&[][..], |warm| &warm.params);
        Prior::new(self.ridge, &self.columns.by_slot, start, self.layout, output)
    }

    /// Sets the learned ridges from the present units.
    pub fn update_ridge(&mut self) {
        let base = self.units.base_noise;
        let noise = self.units.noise;
        // This is the temperature over the base's squared error, in an order that cannot overflow.
        let unit = self.inflation() * (noise.error / base.error) * (noise.slope / base.error);
        let alone = unit * self.units.copies / PRIOR_ERRORS.powi(2);
        let learned = alone * self.units.row_size / self.units.signal;
        self.ridge.outstanding = alone.min(learned).clamp(f64::MIN_POSITIVE, f64::MAX);

        self.ridge.learned = learned.clamp(f64::MIN_POSITIVE, f64::MAX);
        self.ridge.intercept = (unit * self.layout.outputs as f64 / INTERCEPT_ERRORS.powi(2))
            .clamp(f64::MIN_POSITIVE, f64::MAX);
    }

    /// Admits the new columns, and sets every ridge. Returns the user's penalty as it was.
    pub fn update_prior(&mut self, setting: Setting) -> f64 {
        self.columns.admit_all();
        self.update_ridge();
        let penalty = (setting.terms.penalty.l2 * self.totals.evidence).min(f64::MAX);
        self.ridge.lasso = (setting.terms.penalty.l1 * self.totals.evidence).min(f64::MAX);
        core::mem::replace(&mut self.ridge.penalty, penalty)
    }

    /// The size that is first expected of a weight, times its column's scale.
    pub fn first_guess(&self) -> f64 {
        PRIOR_ERRORS * self.units.base_noise.error / self.units.row_size.sqrt()
    }

    /// The unit in which a loss is compared with the best constant's mean loss.
    #[inline]
    pub fn typical_loss(&self) -> f64 {
        self.units.base_noise.error * self.units.constant_slope
    }

    /// A sample weight, relative to that of the first row.
    #[inline(always)]
    pub fn relative_weight(&self, weight: f64) -> f64 {
        (weight / self.totals.unit_weight).clamp(1.0 / MAX_WEIGHT_RATIO, MAX_WEIGHT_RATIO)
    }

    /// A few rows would show false scales, unless they are all that there have been.
    pub fn can_audit(&self) -> bool {
        self.sample.len() > 0 && self.sample.offered >= self.totals.rows.min(LEAST_ROWS as u64)
    }

    /// The row's offset, plus the starting model's score if there is one.
    #[inline(always)]
    pub fn start_score<T: Real>(&self, x: Row<T>, output: usize) -> f64 {
        self.warm.as_ref().map_or(x.offset, |warm| warm.score(x, self.layout, output))
    }

    /// The loss of the best constant on a row with this `offset`.
    pub fn constant_loss(
        &self,
        criterion: Criterion,
        (target, offset): (f64, f64),
        spare: &mut Vec<f64>,
    ) -> f64 {
        spare.clear();
        spare.extend(self.constant.iter().map(|constant| constant + offset));
        criterion.evaluate(spare, &[target])
    }

    /// The size of that loss's slope.
    #[inline]
    pub fn constant_slope(
        &self,
        criterion: Criterion,
        (target, offset): (f64, f64),
        spare: &mut Vec<f64>,
    ) -> f64 {
        match criterion {
            Criterion::Scalar(loss) => loss.derivative(self.constant[0] + offset, target).abs(),
            _ => loss_and_slope(criterion, &self.constant, target, spare).1,
        }
    }

    /// The ratio of a row's weight in the sums to its true weight. It is above 1 while rows are
    /// being repeated.
    #[inline(always)]
    pub fn inflation(&self) -> f64 {
        Some(self.totals.evidence / self.totals.weight)
            .filter(|ratio| ratio.is_normal())
            .unwrap_or(1.0)
    }

    /// How many rows of equal pull would tell as much as those so far (Kish, 1965). Where events are rare,
    /// that is a few for each event.
    pub fn effective_rows(&self) -> f64 {
        self.units.rows_per_weight * self.totals.weight
    }

    /// Whether the rows can speak against a warm start. A classifier's loss has a natural scale. Under any
    /// other, a few events say little about how large the next will be.
    pub fn can_judge_start(&self, setting: Setting) -> bool {
        setting.terms.criterion.is_classifier()
            || self.effective_rows() >= LEAST_EFFECTIVE_ROWS
            || self.sample.threshold.is_some()
    }

    /// The number of rows that have not faded.
    pub fn recent_rows(&self, setting: Setting) -> f64 {
        (self.totals.rows as f64).min(setting.half_life / core::f64::consts::LN_2).max(1.0)
    }

    /// The number of rows before this round, or the half-life if that is fewer.
    #[inline(always)]
    pub fn rows_before_round(&self, setting: Setting) -> f64 {
        let in_round = if self.round.is_repeat { 0 } else { self.round.rows };
        (self.totals.rows.saturating_sub(in_round) as f64).min(setting.half_life)
    }

    /// How far to blur the loss of a row whose `xᵀPx` is `variance`.
    #[inline(always)]
    pub fn blur(&self, variance: f64) -> f64 {
        self.blur_rule()(variance)
    }

    /// [`blur`](Self::blur), for many rows.
    #[inline(always)]
    pub fn blur_rule(&self) -> impl Fn(f64) -> f64 + use<> {
        let noise = self.units.noise;
        let temperature = noise.temperature() * self.inflation();
        let [least, most] = BLUR_RANGE.map(|fraction| fraction * noise.error);
        move |variance| (BLUR_ERRORS * (temperature * variance).sqrt()).max(least).min(most)
    }
}
