//! The one rule for divergence.
//!
//! A model is *unusable* on some rows if its loss is ten times their reference. The reference is the
//! higher of two losses: that of a constant prediction, and that of the last good weights. Weights
//! are *good* if they are no worse than the reference. A run has diverged if
//!
//! 1. a number overflows,
//! 2. it stays unusable for about a thousand rows, while neither its loss nor its step size falls, or
//! 3. `fit` would return an unusable model.
//!
//! So a spike that passes is no error, whichever calls feed the rows.
//!
//! An optimizer that clips its gradients is meant to ignore a wild row. A right model then has an
//! enormous loss on that row. So under clipping, each row's loss is capped before it is judged.

/// A loss of this many times the reference is unusable.
const UNUSABLE: f64 = 10.0;
/// Under clipping, a row's loss counts for at most this many times the reference. A model is then
/// unusable if it is far off on a tenth of the rows, and not if it is on a few.
const CAP: f64 = 100.0;
/// Rows are judged in windows of this many, so that one outlier is not taken for a bad model.
const WINDOW_ROWS: u64 = 100;
/// An unusable run is cut into stretches of at least this many rows, and each is compared with the
/// one before it.
pub const STRETCH_ROWS: u64 = 500;
/// A stretch also has this many updates, so that momentum on large batches has time to swing back.
const STRETCH_UPDATES: u64 = 16;
/// A run is improving if its loss falls to this fraction from one stretch to the next.
const IMPROVING: f64 = 0.9;
/// A spike can rise for as long as the step size is too large. So a run also goes on if its step size
/// falls to this fraction. Under 1/√t, that lasts for 25,000 rows.
const COOLING: f64 = 0.99;

/// The mean loss of some rows, and their mean reference.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub rows: u64,
    pub loss: f64,
    /// The loss that is judged. It differs from `loss` only under clipping.
    pub capped: f64,
    pub reference: f64,
}

impl Losses {
    #[inline(always)]
    pub fn new(loss: f64, reference: f64) -> Self {
        Self { rows: 0, loss, capped: loss, reference }
    }

    /// The most that one row's loss counts for under clipping. A reference of zero sets no limit.
    pub fn cap(reference: f64) -> f64 {
        if reference == 0.0 { f64::INFINITY } else { reference + (CAP - 1.0) * reference.abs() }
    }

    /// The means over both sets of rows.
    pub fn and(self, other: Self) -> Self {
        let rows = self.rows.saturating_add(other.rows);
        let share = other.rows as f64 / rows as f64;
        // The means stay finite, so that they can be saved.
        let mean = |own: f64, other: f64| ((1.0 - share) * own + share * other).min(f64::MAX);
        Self {
            rows,
            loss: mean(self.loss, other.loss),
            capped: mean(self.capped, other.capped),
            reference: mean(self.reference, other.reference),
        }
    }

    pub fn is_good(self) -> bool {
        self.capped <= self.reference
    }

    #[inline(always)]
    pub fn is_usable(self) -> bool {
        // A user's own loss may be negative.
        let excess = self.capped - self.reference;
        excess <= (UNUSABLE - 1.0) * self.reference.abs() && self.capped < f64::INFINITY
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    GoOn,
    Diverged,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Judge {
    /// The rows since the last window closed.
    pub window: Losses,
    /// Whether that last window was worse than its reference.
    pub was_worse: bool,
    /// It is `None` unless the last window was unusable.
    pub stretch: Option<Stretch>,
}

/// Part of an unbroken run of unusable windows.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub losses: Losses,
    /// The updates made, and the step size, as it began.
    pub updates: u64,
    pub rate: f64,
    /// The mean loss of the stretch before it, if there was one.
    pub earlier_loss: Option<f64>,
}

impl Judge {
    /// The weight of `rows` new rows in a running mean that remembers about one window.
    pub fn share_of_window(rows: u64) -> f64 {
        (rows as f64 / WINDOW_ROWS as f64).min(1.0)
    }

    /// Takes the latest `losses`, with the updates made so far and the present step size.
    pub fn observe(&mut self, losses: Losses, updates: u64, rate: f64) -> Verdict {
        if !losses.capped.is_finite() {
            return Verdict::Diverged;
        }
        self.window = self.window.and(losses);
        if self.window.rows < WINDOW_ROWS {
            return Verdict::GoOn;
        }
        let window = core::mem::take(&mut self.window);
        self.was_worse = !window.is_good();
        if window.is_usable() {
            self.stretch = None;
            return Verdict::GoOn;
        }

        // A learner may not know its step size.
        let rate = if rate.is_finite() { rate } else { 0.0 };
        let new = |earlier_loss| Stretch { losses: Losses::default(), updates, rate, earlier_loss };
        let stretch = self.stretch.get_or_insert(new(None));
        stretch.losses = stretch.losses.and(window);
        let Losses { rows, loss, .. } = stretch.losses;
        if rows < STRETCH_ROWS || updates.saturating_sub(stretch.updates) < STRETCH_UPDATES {
            return Verdict::GoOn;
        }
        let is_improving = stretch.earlier_loss.is_none_or(|earlier| loss < IMPROVING * earlier);
        let is_cooling = rate < COOLING * stretch.rate;
        *stretch = new(Some(loss));
        if is_improving || is_cooling { Verdict::GoOn } else { Verdict::Diverged }
    }

    /// Whether the weights will have been good on all recent rows, once `losses` are observed. A few
    /// rows alone may suit ruined weights by chance.
    pub fn is_good_with(&self, losses: Losses) -> bool {
        let window = self.window.and(losses);
        losses.is_good() && window.is_good() && (window.rows >= WINDOW_ROWS || !self.was_worse)
    }

    /// Whether the weights have been good on all recent rows.
    pub fn is_good(&self) -> bool {
        !self.was_worse && self.window.is_good()
    }
}
