//! Whether to stop, and what to call the result.

use super::super::method::{Correction, Direction, intercept_correction};
use super::super::problem::{LossKind, Point};
use super::super::proof::{
    F32_ROUNDING, F64_ROUNDING, ROUNDING, move_slopes, own_slopes, receding_alone,
    receding_columns, rounding_loss, separates,
};
use super::state::{Solver, Stage};
use crate::error::Result;
use crate::kernel::Real;
use crate::portable::*;
use crate::stop::StopReason;

/// Separable classes are looked for once the objective has fallen to this fraction of a typical
/// starting loss.
const NEARLY_ZERO: f64 = 0.01;
/// Below this fraction, a regression is checked for counts that are all fitted exactly, apart from
/// zeros.
const VANISHED: f64 = 1e-6;
/// An exact fit is looked for once the objective is within this many squared rounding errors.
const NEAR_ROUNDING: f64 = 1e7;
/// After a failed proof, the estimated gap has to fall by a factor in this range before the next
/// try.
const RETRY: (f64, f64) = (0.03, 0.3);
/// A penalty usually proves a fit by itself. An iterative correction is costly, so it waits until
/// the gain is this fraction of the target.
const CORRECTION_DELAY: f64 = 1e-6;
/// A correction is solved to this fraction of the rounding error that the bound allows.
const CORRECTION_MARGIN: f64 = 0.3;
/// A gap of this fraction of the scale proves about seven digits of the coefficients.
const ALL_DIGITS: f64 = 1e-14;
/// Convergence is fast if each gain is below this fraction of the last. On the way to infinity it is not.
const FAST: f64 = 0.1;
/// A stall is blamed on precision if rounding alone accounts for this fraction of the target.
const COARSE: f64 = 0.01;

pub(super) enum Decision {
    Stop(Ending),
    GoOn,
    /// The plan or the goal has changed, and the direction is out of date.
    Reconsider,
}

pub struct Ending {
    pub stop: StopReason,
    pub gap: Option<f64>,
    /// The columns that separate the rows.
    pub columns: Vec<usize>,
}

impl From<StopReason> for Ending {
    fn from(stop: StopReason) -> Self {
        Self { stop, gap: None, columns: Vec::new() }
    }
}

impl Ending {
    fn separable(columns: Vec<usize>) -> Self {
        Self { columns, ..StopReason::Separable.into() }
    }
}

enum Proof {
    Gap(f64),
    NoOptimum(Vec<usize>),
}

impl<T: Real> Solver<'_, T> {
    /// The endings that need no direction.
    pub(super) fn early_verdict(&mut self) -> Result<Option<Ending>> {
        if let Some(ending) = self.zero_at_infinity()? {
            return Ok(Some(ending));
        }
        let by_penalty = !self.problem.penalty.is_zero() && !self.stepper.plan.uses_factor();
        if let (Stage::Searching { retry_below }, true) = (self.stage, by_penalty) {
            let own = own_slopes(&self.point, &self.stepper.measured.norms, self.scale());
            let estimate = own.gap_of_weights(self.problem, &self.point);
            if estimate <= self.target() && estimate < retry_below {
                let mut gap = own.gap(self.problem, &self.point);
                if gap > self.target() {
                    gap = self
                        .gap_after(&intercept_correction(&self.data, self.problem, &self.point)?)?
                        .0;
                }
                self.note_gap(gap, estimate);
            }
        }
        match self.stage {
            Stage::Proved { gap } => self.converged(gap).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn verdict(&mut self, direction: &Direction) -> Result<Decision> {
        let floor = self.rounding().powi(2);
        let smoothing_gap = self.point.smoothing_gap;
        let retry_below = match self.stage {
            Stage::Searching { retry_below } => retry_below,
            Stage::Polishing { .. } if direction.gain + smoothing_gap > self.goal() => {
                return Ok(Decision::GoOn);
            }
            Stage::Polishing { .. } | Stage::Proved { .. } => {
                return self.give_up().map(Decision::Stop);
            }
        };
        if direction.gain <= floor
            && self.point.objective() <= NEAR_ROUNDING * floor
            && self.is_exact()?
        {
            return self.exact_fit().map(Decision::Stop);
        }
        // Where the objective itself vanishes on a tail, no relative gap ever calls for a proof.
        let vanishing = self.survey.loss_shape.kind == LossKind::Smooth
            && self.resists_outliers()
            && self.problem.penalty.is_zero()
            && self.point.objective() < VANISHED * self.first_typical.loss;
        if vanishing && let Proof::NoOptimum(columns) = self.prove()? {
            return Ok(Decision::Stop(Ending::separable(columns)));
        }
        let estimate = 2.0 * direction.gain.max(0.0) * self.stepper.gap_per_gain();
        let patient = !self.problem.penalty.is_zero() && !self.stepper.plan.uses_factor();
        let wanted = (self.target() - smoothing_gap) * if patient { CORRECTION_DELAY } else { 1.0 };
        // While polishing gains digits fast, one proof at its end is enough.
        let can_wait = self.problem.smoothing == 0.0
            && self.polish().is_some_and(|goal| goal < direction.gain)
            && direction.gain < FAST * self.progress.lowest_gain;
        self.owes_proof = can_wait && estimate <= wanted;
        if estimate > wanted || estimate >= retry_below || can_wait {
            return Ok(Decision::GoOn);
        }
        let gap = match self.prove()? {
            Proof::Gap(gap) => gap,
            Proof::NoOptimum(columns) => {
                return Ok(Decision::Stop(Ending::separable(columns)));
            }
        };
        self.note_gap(gap, estimate);
        // Some direction has a slope, and too little curvature in the sample to cancel it.
        if gap.is_infinite() && self.stepper.gap_per_gain() > 1.0 && self.stepper.grow()? {
            self.stage = Stage::UNPROVED;
            return Ok(Decision::Reconsider);
        }
        Ok(match self.stage {
            Stage::Searching { .. } => Decision::GoOn,
            _ => self.verdict(direction)?,
        })
    }

    /// Whether the tolerance has been met, and steps only add digits.
    pub fn is_polishing(&self) -> bool {
        self.owes_proof || matches!(self.stage, Stage::Polishing { .. })
    }

    /// The ending when no more steps will be taken.
    pub fn give_up(&mut self) -> Result<Ending> {
        match self.stage {
            // Polishing narrows the gap by orders of magnitude, which is worth reporting if cheap.
            Stage::Polishing { gap } if gap > ALL_DIGITS * self.scale() => {
                let again = if !self.stepper.plan.uses_factor() {
                    own_slopes(&self.point, &self.stepper.measured.norms, self.scale())
                        .gap(self.problem, &self.point)
                } else if let Proof::Gap(again) = self.prove()? {
                    again
                } else {
                    gap
                };
                return self.converged(gap.min(again));
            }
            Stage::Polishing { gap } | Stage::Proved { gap } => return self.converged(gap),
            Stage::Searching { .. } if self.is_exact()? => return self.exact_fit(),
            Stage::Searching { .. } => {}
        }
        Ok(match self.prove()? {
            Proof::Gap(gap) if gap <= self.target() => self.converged(gap)?,
            Proof::Gap(_) if self.rounding().powi(2) > COARSE * self.target() => {
                StopReason::Precision.into()
            }
            Proof::Gap(gap) => {
                Ending { gap: gap.is_finite().then_some(gap), ..StopReason::Stalled.into() }
            }
            Proof::NoOptimum(columns) => Ending::separable(columns),
        })
    }

    fn note_gap(&mut self, gap: f64, estimate: f64) {
        self.stage = match self.polish() {
            _ if gap > self.target() => Stage::Searching {
                retry_below: estimate * (self.target() / gap).clamp(RETRY.0, RETRY.1),
            },
            Some(_) => Stage::Polishing { gap },
            None => Stage::Proved { gap },
        };
    }

    fn prove(&mut self) -> Result<Proof> {
        // One step solves least squares, and may leave no gradient but rounding errors to cancel.
        let own = own_slopes(&self.point, &self.stepper.measured.norms, self.scale());
        if self.survey.loss_shape.kind == LossKind::Squared
            && own.gap(self.problem, &self.point) == 0.0
        {
            return Ok(Proof::Gap(0.0));
        }
        let negligible = CORRECTION_MARGIN * ROUNDING * (2.0 * self.scale()).sqrt();
        let correction = self.stepper.correction(self.problem, &self.point, negligible)?;
        let (gap, vanishing) = self.gap_after(&correction)?;
        if !vanishing || !self.problem.penalty.is_zero() {
            return Ok(Proof::Gap(gap));
        }
        // Such slopes soon sink below the noise, and a gap would then hide that nothing stops them.
        // Single columns come first: a step may move all levels of a factor but the one to blame.
        let alone = receding_alone(self.problem, &self.data)?;
        if !alone.is_empty() {
            return Ok(Proof::NoOptimum(alone));
        }
        let whole = correction.rows.rows == self.data.rows;
        let columns = if whole {
            receding_columns(self.problem, &correction.step, &self.data)?
        } else {
            None
        };
        Ok(columns.map_or(Proof::Gap(f64::INFINITY), Proof::NoOptimum))
    }

    /// The gap, and whether some slopes would have to vanish.
    fn gap_after(&self, correction: &Correction<T>) -> Result<(f64, bool)> {
        let typical = [self.scale(), self.typical.square_slope.sqrt()];
        let (dual, vanishing) =
            move_slopes(self.problem, &self.point, &self.data, correction, typical)?;
        Ok((dual.gap(self.problem, &self.point), vanishing))
    }

    /// Detects an objective that tends to zero as the weights grow. It tries the small sample
    /// first, which nearly always rules that out.
    fn zero_at_infinity(&self) -> Result<Option<Ending>> {
        let problem = self.problem;
        let params = &self.point.params;
        let unpenalized = problem.penalty.is_zero();
        let stop = match problem.loss_shape.classifies {
            _ if self.survey.one_class && (unpenalized || problem.shape.intercept) => {
                StopReason::OneClass
            }
            true if unpenalized => StopReason::Separable,
            _ => return Ok(None),
        };
        let small = self.point.objective() < NEARLY_ZERO * self.first_typical.loss.max(1.0);
        if !(small
            && separates(problem, params, &self.small_sample)?
            && separates(problem, params, &self.data)?)
        {
            return Ok(None);
        }
        let used =
            |&j: &usize| (0..problem.shape.outputs).any(|k| params[problem.shape.at(j, k)] != 0.0);
        let columns =
            (0..problem.shape.width).filter(used).filter(|_| stop == StopReason::Separable);
        Ok(Some(Ending { columns: columns.collect(), ..stop.into() }))
    }

    fn is_exact(&self) -> Result<bool> {
        let Self { problem, point, data, survey, .. } = self;
        let excused =
            rounding_loss(*problem, &point.params, data, survey.target_spread, F64_ROUNDING)?;
        Ok(!problem.loss_shape.classifies && point.objective().abs() <= excused)
    }

    /// No loss is negative, so the objective is its own gap.
    fn exact_fit(&self) -> Result<Ending> {
        self.after_rounding(StopReason::ExactFit, self.point.objective().abs())
    }

    fn converged(&self, gap: f64) -> Result<Ending> {
        self.after_rounding(StopReason::Converged, gap.max(0.0))
    }

    /// An `f32` model holds rounded parameters. They may add to the gap only what is invisible.
    fn after_rounding(&self, stop: StopReason, gap: f64) -> Result<Ending> {
        let Self { problem, point, data, survey, .. } = self;
        let rounded: Vec<f64> = point.params.iter().map(|&w| T::narrow(w).widen()).collect();
        if rounded == point.params {
            return Ok(Ending { gap: Some(gap), ..stop.into() });
        }
        let excused = rounding_loss(*problem, &rounded, data, survey.target_spread, F32_ROUNDING)?;
        let harm = Point::objective(&problem.evaluate(data, rounded)?) - point.objective();
        let held = harm <= self.target() + excused + self.noise();
        let gap = Some((gap + harm).max(0.0)).filter(|gap| gap.is_finite());
        Ok(Ending { gap, ..if held { stop } else { StopReason::Precision }.into() })
    }
}
