//! Noticing a learner that would drop a penalty, or some of a row's targets.

use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicBool, Ordering};

use nalgebra::DVectorViewMut;

use crate::error::{Error, Result};
use crate::objective::penalty::Penalty;
use crate::objective::{Objective, Terms};

/// Whether a learner has ever asked for the L1 penalty, and for the L2 penalty.
#[derive(Clone, Copy, Default)]
pub struct PenaltiesAsked([bool; 2]);

impl PenaltiesAsked {
    /// Whether it has asked for each part of this `penalty` that is not zero.
    #[inline(always)]
    pub fn cover(self, penalty: Penalty) -> bool {
        (penalty.l1 == 0.0 || self.0[0]) && (penalty.l2 == 0.0 || self.0[1])
    }
}

/// An objective that remembers whether its L1 and its L2 penalty have been asked for.
pub struct PenaltyUse<'a> {
    terms: Terms<'a>,
    asked: [AtomicBool; 2],
    has_dropped_targets: AtomicBool,
}

impl<'a> PenaltyUse<'a> {
    pub fn new(terms: Terms<'a>, earlier: PenaltiesAsked) -> Self {
        Self { terms, asked: earlier.0.map(AtomicBool::new), has_dropped_targets: false.into() }
    }

    /// What the learner has asked for by now. It fails if the learner cannot have applied a penalty.
    pub fn asked(self) -> Result<PenaltiesAsked> {
        if self.has_dropped_targets.into_inner() {
            return Err(Error::Unsupported(
                "this learner passes one target to a loss that takes several; \
                 give `Example::targets` to `Objective::derivatives_for`, or use SelfTuning",
            ));
        }
        let asked = PenaltiesAsked(self.asked.map(AtomicBool::into_inner));
        if !asked.cover(self.terms.penalty) {
            return Err(Error::Unsupported(
                "this learner never asks for the penalty, and so would drop it; \
                 apply `Objective::proximal` in its `learn`, or leave the penalty out",
            ));
        }
        Ok(asked)
    }
}

impl Objective for PenaltyUse<'_> {
    fn l1(&self) -> f64 {
        self.asked[0].store(true, Ordering::Relaxed);
        self.terms.penalty.l1
    }

    fn l2(&self) -> f64 {
        self.asked[1].store(true, Ordering::Relaxed);
        self.terms.penalty.l2
    }

    fn n_loss_params(&self) -> usize {
        self.terms.n_loss_params()
    }

    fn bounds(&self, param: usize) -> RangeInclusive<f64> {
        self.terms.bounds(param)
    }

    fn penalty_factor(&self, param: usize) -> f64 {
        self.terms.penalty_factor(param)
    }

    fn derivatives_for(&self, outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
        if targets.len() != self.terms.criterion.n_targets() {
            self.has_dropped_targets.store(true, Ordering::Relaxed);
        }
        self.terms.derivatives_for(outputs, targets)
    }

    /// Every other use of an objective goes through here, and has both penalties.
    #[inline]
    fn terms(&self) -> Terms<'_> {
        self.asked.iter().for_each(|asked| asked.store(true, Ordering::Relaxed));
        self.terms
    }
}
