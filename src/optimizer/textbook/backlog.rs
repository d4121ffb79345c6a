//! The one scheme for putting off the penalties and the average.
//!
//! Without a gradient, the plain rule only shrinks a weight, and it shrinks all weights in the same
//! way. So a step updates a few running totals, and a weight follows from them when it is next read
//! (Bottou, 2012, for L2; Xu, 2011, for the average).

use crate::objective::penalty::Penalty;

/// Weights are divided by the scale. Below this, they would near the end of `f32`'s range.
const LEAST_SCALE: f64 = 1e-12;
/// An average needs differences of the scales' sum. Below this scale, those would cancel.
const LEAST_AVERAGED_SCALE: f64 = 1e-3;

/// What some updates owe to a weight that no row has read.
#[derive(Clone, Copy, PartialEq)]
pub struct Backlog {
    /// The product of the L2 factors.
    pub scale: f64,
    /// The sum of the L1 thresholds, each divided by the scale at its time.
    pub threshold: f64,
    /// The sum of the scales of the averaged iterates, and their number.
    pub scale_sum: f64,
    pub averaged: f64,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { scale: 1.0, threshold: 0.0, scale_sum: 0.0, averaged: 0.0 }
    }
}

impl Backlog {
    /// The totals after one more update. It gives `None` if they would lose their precision. All
    /// weights then have to be brought up to date, and that update made in full.
    #[inline(always)]
    pub fn after(self, rate: f64, penalty: Penalty, is_averaged: bool) -> Option<Self> {
        let scale = self.scale * (1.0 - rate * penalty.l2);
        let counted = f64::from(is_averaged);
        (scale >= if is_averaged { LEAST_AVERAGED_SCALE } else { LEAST_SCALE }).then(|| Self {
            scale,
            threshold: self.threshold + rate * penalty.l1 / scale,
            scale_sum: self.scale_sum + counted * scale,
            averaged: self.averaged + counted,
        })
    }
}
