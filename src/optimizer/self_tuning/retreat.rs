//! Holding a run to the best weights that it has had.
//!
//! Every so often the average, the probe and the best weights so far are scored on the same few rows. If
//! the run has become clearly worse, it goes back and takes shorter steps.

use crate::portable::*;

/// A loss is clearly worse than another if it exceeds it by this fraction.
const MARGIN: f64 = 0.25;
/// A retreat divides the steps by this. Two checks that find an improvement undo that.
const CUT: f64 = 4.0;
/// Once the loss has fallen this many times, the sums of earlier gradients are out of scale.
pub const NEW_SCALE: f64 = 10.0;

/// The objectives of three sets of weights on the same rows.
#[derive(Clone, Copy)]
pub struct Standings {
    pub best: f64,
    pub average: f64,
    pub probe: f64,
    /// What the hardest batch of the epoch would add to the best weights' loss, if it were among those rows.
    pub hardest: f64,
}

/// What a run should do after a check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Course {
    GoOn,
    /// Go on, with the average as the best weights.
    Advance,
    /// Start again from the average, which is the best and has a far lower loss than the last start.
    Rescale,
    /// Start again from the probe, since the average lags far behind it.
    CatchUp,
    /// Start again from the best weights.
    GoBack,
}

impl Course {
    pub fn restarts(self) -> bool {
        !matches!(self, Self::GoOn | Self::Advance)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Retreat {
    /// It is empty after the model's owner has edited it.
    pub best: Vec<f64>,
    /// The factor on every step. It is at most 1.
    pub pace: f64,
    /// The size of the loss at the last check, and the largest since the last restart. Zero means unknown.
    pub level: f64,
    pub highest_level: f64,
    /// What rare rows of earlier epochs add to the loss. The checked rows may well have none of them.
    pub rare_loss: f64,
}

/// Whether `loss` exceeds `other` by a good part of the loss's size, which is `level`.
pub fn is_clearly_worse(loss: f64, other: f64, level: f64) -> bool {
    other.is_finite() && (loss.is_nan() || loss > other + MARGIN * level)
}

impl Retreat {
    pub fn starting_at(best: Vec<f64>) -> Self {
        Self { best, pace: 1.0, ..Self::default() }
    }

    pub fn course(&self, Standings { best, average, probe, hardest }: Standings) -> Course {
        let level = |loss: f64| loss.abs().max(hardest).max(self.rare_loss);
        let is_clearly_worse = |loss: f64, other: f64| is_clearly_worse(loss, other, level(other));
        if is_clearly_worse(probe, best) || (is_clearly_worse(average, best) && probe >= best) {
            Course::GoBack
        } else if is_clearly_worse(average, probe.min(best)) {
            Course::CatchUp
        } else if average > best {
            Course::GoOn
        } else if NEW_SCALE * level(average) < self.highest_level {
            Course::Rescale
        } else {
            Course::Advance
        }
    }

    /// Takes note of a check. The caller moves the weights.
    pub fn note(&mut self, course: Course, standings: Standings) {
        let (loss, factor) = match course {
            Course::GoOn => (standings.best, 1.0),
            Course::Advance | Course::Rescale => (standings.average, CUT.sqrt()),
            Course::CatchUp => (standings.probe, 1.0),
            Course::GoBack => (standings.best, CUT.recip()),
        };
        self.pace = (factor * self.pace).clamp(f64::EPSILON, 1.0);
        self.level = loss.abs().max(standings.hardest).max(self.rare_loss).min(f64::MAX);
        self.highest_level =
            self.level.max(if course.restarts() { 0.0 } else { self.highest_level });
    }

    /// The memory of rare rows halves with each epoch that does not renew it.
    pub fn end_epoch(&mut self, Standings { best, hardest, .. }: Standings) {
        let rare_loss = if hardest > best.abs() { hardest.min(f64::MAX) } else { 0.0 };
        self.rare_loss = rare_loss.max(0.5 * self.rare_loss);
    }
}
