//! All that has been learned.
//!
//! A row's score is the sum of three terms: the starting model's score with the row's offset, a constant called the base,
//! and the stores' weights times the centred row. Other files add the methods, one job to a file.

use super::columns::{Centred, Columns, is_narrow};
use super::design::Design;
use super::diagonal::{Cell, Diagonal};
use super::full::Full;
use super::noise::{Noise, SampleLoss, loss_and_slope};
use super::prior::{Prior, Ridge};
use super::sample::Sample;
use super::store::Store;
use super::sums::{ParabolaSum, RoundSum};
use super::warm::WarmStart;
use super::work::{BLOCK_ROWS, OnlineWork};
use crate::data::Row;
use crate::kernel::{self, Real};
use crate::model::Layout;
use crate::objective::{Criterion, Terms};
use crate::portable::*;

/// The blur is this many standard errors of the prediction.
const BLUR_ERRORS: f64 = 2.0;
/// It is kept between these fractions of a typical error. With less, too few rows would show a
/// kink's curvature. More would inflate the weights.
const BLUR_RANGE: [f64; 2] = [1.0 / 64.0, 0.5];

/// What a call supplies.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub terms: Terms<'a>,
    /// It is infinite if nothing is forgotten.
    pub half_life: f64,
}

#[derive(Clone, Debug)]
pub struct Posterior {
    pub layout: Layout,
    pub columns: Columns,
    /// One for each output.
    pub stores: Vec<Store>,
    /// With the full store, one for each output. Otherwise it is empty.
    pub round_sums: Vec<RoundSum>,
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
    pub watch: Watch,
    pub waiting: Waiting,
}

/// Dense rows from single steps, which the full store has yet to learn.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub values: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    /// They are learned when there are this many.
    pub room: usize,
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
    /// Whether the loss is itself a parabola, so that the sums are exact.
    pub is_quadratic: bool,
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
    /// The part of `weight` from before there was a sample, in a run that an old file holds.
    pub unsampled_weight: f64,
    /// The non-zeros since the diagonal store last brought every slot up to date.
    pub unswept_values: u64,
    /// The sample is audited when it has been offered this many rows.
    pub next_audit: u64,
    /// The rows that it had been offered when new rows last did not suit the units.
    pub last_surprise: u64,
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

/// The signs that an audit is needed early.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watch {
    /// The next row of the sample to look at.
    pub cursor: usize,
    /// How far the losses of the sample's rows have risen, and how far they may.
    pub forgetting: f64,
    pub tolerance: f64,
    /// The weight of recent rows that the units do not suit.
    pub surprise: f64,
}

impl Posterior {
    pub fn new(layout: Layout, warm: Option<WarmStart>, unit_weight: f64) -> Self {
        let size = layout.width + 1;
        let store = if is_narrow(layout) {
            Store::Full(Box::new(Full::new(vec![0.0; size], ParabolaSum::zeros(size))))
        } else {
            Store::Diagonal(Diagonal { cells: vec![Cell::default()], duals: Vec::new() })
        };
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
            is_quadratic: false,
        };
        let totals = Totals {
            steps: 0,
            rows: 0,
            wild_rows: 0,
            time: 0.0,
            unit_weight,
            weight: 0.0,
            evidence: 0.0,
            unsampled_weight: 0.0,
            unswept_values: 0,
            next_audit: 1,
            last_surprise: 0,
            objective: 0,
        };
        Self {
            layout,
            columns: Columns::new(layout),
            stores: vec![store; layout.outputs],
            round_sums: (0..layout.outputs)
                .filter(|_| is_narrow(layout))
                .map(|_| RoundSum::zeros(size))
                .collect(),
            sample: Sample::new(),
            warm,
            base: vec![0.0; layout.outputs],
            constant: vec![0.0; layout.outputs],
            units,
            ridge: Ridge { learned: 1.0, intercept: 1.0, penalty: 0.0, lasso: 0.0 },
            totals,
            round: Round::NEW,
            watch: Watch::default(),
            waiting: Waiting::default(),
        }
    }

    /// Makes room, so that no later row allocates.
    pub fn reserve(&mut self, work: &mut OnlineWork) {
        let width = self.layout.width;
        self.reserve_slots();
        self.sample.reserve(width);
        if self.is_narrow() {
            kernel::reserve(&mut self.waiting.values, BLOCK_ROWS * width);
            kernel::reserve(&mut self.waiting.targets, BLOCK_ROWS);
            kernel::reserve(&mut self.waiting.weights, BLOCK_ROWS);
            kernel::reserve(&mut self.waiting.offsets, BLOCK_ROWS);
        }
        for sum in &mut self.round_sums {
            let capacity = sum.block_capacity();
            kernel::reserve(&mut sum.block, capacity);
        }
        work.reserve(self.layout, self.sample.value_capacity(width));
    }

    /// Makes room for a slot for every feature. That also puts the slots on huge pages.
    pub fn reserve_slots(&mut self) {
        let width = self.layout.width;
        self.columns.reserve(width + 1);
        for store in &mut self.stores {
            if let Store::Diagonal(store) = store {
                kernel::reserve(&mut store.cells, width + 1);
                if !store.duals.is_empty() {
                    kernel::reserve(&mut store.duals, width + 1);
                }
            }
        }
    }

    /// Starts fetching what is known of the features of two sparse rows that are to come.
    #[inline]
    pub fn prefetch(&self, soon: &[usize], later: &[usize]) {
        if let Store::Diagonal(first) = &self.stores[0] {
            self.columns.prefetch(soon, later, |slot| {
                kernel::prefetch(&first.cells[..], slot);
                if !first.duals.is_empty() {
                    kernel::prefetch(&first.duals[..], slot);
                }
            });
        }
    }

    #[inline]
    pub fn is_narrow(&self) -> bool {
        !self.round_sums.is_empty()
    }

    /// Gives the diagonal store a cell for each new slot.
    #[inline]
    pub fn add_cells(&mut self) {
        for store in &mut self.stores {
            if let Store::Diagonal(store) = store {
                store.cells.resize(self.columns.len(), Cell::default());
                if self.ridge.lasso > 0.0 || !store.duals.is_empty() {
                    store.duals.resize(self.columns.len(), 0.0);
                }
            }
        }
    }

    /// Each output's store, with its prior.
    pub fn stores_with_priors(&mut self) -> impl Iterator<Item = (&mut Store, Prior<'_>)> {
        let Self { layout, columns, stores, warm, ridge, .. } = self;
        let start = warm.as_ref().map_or(&[][..], |warm| &warm.params);
        let ridge = *ridge;
        let columns = &columns.by_slot;
        let layout = *layout;
        let prior = move |output| Prior::new(ridge, columns, start, layout, output);
        stores.iter_mut().enumerate().map(move |(output, store)| (store, prior(output)))
    }

    pub fn sample_losses<'a>(&'a self, setting: Setting<'a>, design: &'a Design) -> SampleLoss<'a> {
        SampleLoss { sample: &self.sample, design, criterion: setting.terms.criterion }
    }

    /// The row's offset, plus the starting model's score if there is one.
    #[inline(always)]
    pub fn start_score<T: Real>(&self, x: Row<T>, output: usize) -> f64 {
        self.warm.as_ref().map_or(x.offset, |warm| warm.score(x, self.layout, output))
    }

    /// The loss of the best constant on a row with this `offset`, and the size of its slope.
    #[inline]
    pub fn constant_loss_and_slope(
        &self,
        criterion: Criterion,
        (target, offset): (f64, f64),
        spare: &mut Vec<f64>,
    ) -> (f64, f64) {
        match self.constant[..] {
            [constant] => loss_and_slope(criterion, &[constant + offset], target, spare),
            _ => loss_and_slope(criterion, &self.constant, target, spare),
        }
    }

    /// Sets the learner's `scores` for a row, from the starting model's and the `centred` row.
    pub fn score(&self, centred: &Centred, start_scores: &[f64], scores: &mut [f64]) {
        for (output, store) in self.stores.iter().enumerate() {
            scores[output] =
                start_scores[output] + self.base[output] + store.predict(centred.row());
        }
    }

    /// Centres `x`, and sets the starting model's scores and the learner's.
    #[inline]
    pub fn centre_and_score<T: Real>(
        &self,
        x: Row<T>,
        centred: &mut Centred,
        start_scores: &mut [f64],
        scores: &mut [f64],
    ) {
        self.columns.centre(x, centred);
        for (output, score) in start_scores.iter_mut().enumerate() {
            *score = self.start_score(x, output);
        }
        self.score(centred, start_scores, scores);
    }

    /// The ratio of a row's weight in the sums to its true weight. It is above 1 while rows are
    /// being repeated.
    #[inline(always)]
    pub fn inflation(&self) -> f64 {
        Some(self.totals.evidence / self.totals.weight)
            .filter(|ratio| ratio.is_normal())
            .unwrap_or(1.0)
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
