//! What the solver remembers from step to step.

use alloc::rc::Rc;

use super::super::problem::{Point, Problem, RowSet, Survey, TypicalLoss};
use super::damping::Damping;
use super::dual_ascent::Ascent;
use super::progress::StallDetector;
use super::stepper::Stepper;
use crate::kernel::Real;
use crate::portable::*;

/// How close to the optimum a fit has to come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accuracy {
    /// The default tolerance, and then all digits if the problem is small.
    Polished,
    Default,
    Tolerance(f64),
}

pub struct Solver<'a, T: Real> {
    pub(super) data: RowSet<'a, T>,
    /// A few rows, which show what a typical row's loss is like.
    pub(super) small_sample: RowSet<'a, T>,
    pub(super) survey: Rc<Survey>,
    pub(super) accuracy: Accuracy,
    pub(super) problem: Problem<'a>,
    pub(super) point: Point,
    /// A typical row's loss now, and at the starting point.
    pub(super) typical: TypicalLoss,
    pub(super) first_typical: TypicalLoss,
    pub(super) stepper: Stepper<'a, T>,
    pub(super) damping: Damping,
    pub(super) progress: StallDetector,
    pub(super) phase: Phase<'a, T>,
    pub(super) stage: Stage,
    /// Whether a proof was due at the last step, and was put off.
    pub(super) owes_proof: bool,
    pub(super) restarts: usize,
}

/// Which algorithm makes the next epoch.
pub enum Phase<'a, T: Real> {
    PilotFit(Box<Pilot<'a, T>>),
    DualAscent(Box<Ascent>),
    Newton,
}

/// A rough fit to a sample, in progress.
pub struct Pilot<'a, T: Real> {
    pub solver: Solver<'a, T>,
    pub steps_left: usize,
    /// The sample's objective at the starting point.
    pub first_objective: f64,
}

/// How far the proof has come.
#[derive(Clone, Copy)]
pub enum Stage {
    /// A proof is tried once the estimated gap is below the target, and below this.
    Searching {
        retry_below: f64,
    },
    /// Later steps only lower the objective, so the gap still holds.
    Polishing {
        gap: f64,
    },
    Proved {
        gap: f64,
    },
}

impl Stage {
    pub const UNPROVED: Self = Self::Searching { retry_below: f64::INFINITY };

    pub fn allow_proof(&mut self) {
        if let Self::Searching { .. } = self {
            *self = Self::UNPROVED;
        }
    }
}
