//! The loop: which kind of step comes next, and when the fit ends.

use super::damped::{Accepted, Marquardt};
use super::landscape::Landscape;
use super::quadratic::{Curvature, Position, Proposal};
use super::quasi_newton::LbfgsRound;
use super::sharpening::{Sharpening, SolvedStage};
use super::stationary::is_stationary;
use super::sums::StandIn;
use super::undetermined::{Trail, is_singular};
use crate::auto::solver::{Accuracy, KINKED_TOLERANCE, SMOOTH_TOLERANCE};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::ErasedModel;
use crate::numeric::shuffle::random_at;
use crate::portable::*;
use crate::stop::StopReason;

/// A small problem is solved until the gain that is left is this fraction of the scale. The parameters
/// then have about ten digits.
const ALL_DIGITS: f64 = 1e-19;
/// Dependent parameters turn rounding errors into gains of up to this fraction.
const NOISE_IF_SINGULAR: f64 = 1e-15;
/// It is small if it has at most this many rows. A larger one is solved to a thousandth of a standard error.
const SMALL_ROWS: f64 = 1e5;
/// A gain is trusted only if the last step kept this fraction of every pivot. On the way to infinity, each
/// step loses more.
const STEADY: f64 = 0.8;
/// Damped steps are judged this many at a time.
const JUDGED_STEPS: u32 = 8;
/// They are slow if they gain less than this fraction of the scale, and also if the last of them still
/// gains this fraction of what they all did.
const SLOW: f64 = 1e-2;
/// A round ends when its gains are this fraction of the tolerance. What is left can be many times those.
const MARGIN: f64 = 1e-2;
/// For this many parameters or fewer, more digits are cheap even at kinks, so it goes on to this fraction.
const FEW_PARAMS: (usize, f64) = (32, 1e-10);
/// A finer envelope would be lost in rounding.
const FINEST_SMOOTHING: f64 = 1e-8;
/// A loss may be kinked if it is straight for this share of the rows.
const MOSTLY_STRAIGHT: f64 = 0.5;
/// To leave a saddle, each parameter is changed by up to this fraction.
const NUDGE: f64 = 1e-2;

pub struct LocalSolver<'a, T: Real> {
    pub landscape: Landscape<'a, T>,
    accuracy: Accuracy,
    position: Position,
    /// It is that of the position, except during a round.
    curvature: Curvature,
    /// The diagonal of the factor at the last position.
    last_pivots: Vec<f64>,
    /// Whether the gain there was no more than rounding errors could cause.
    was_at_noise: bool,
    marquardt: Marquardt,
    /// The damped steps that have been taken, and what those that are not yet judged have gained.
    steps: u32,
    recent_fall: f64,
    phase: NextStep,
    /// It is `None` until the loss has been probed.
    has_convex_kinks: Option<bool>,
    has_sharpening_failed: bool,
    trail: Trail,
    /// Where the fit had come to rest, before it was nudged.
    before_nudge: Option<Position>,
    pub blamed: Vec<usize>,
}

/// The kind of step that comes next.
#[derive(Default)]
enum NextStep {
    #[default]
    Damped,
    QuasiNewton(Box<LbfgsRound>),
    Sharpening(Sharpening),
}

impl<'a, T: Real> LocalSolver<'a, T> {
    /// Measures the objective at `start`, which is within the bounds.
    pub fn new(
        mut landscape: Landscape<'a, T>,
        model: &mut dyn ErasedModel<T>,
        start: Vec<f64>,
        accuracy: Accuracy,
    ) -> Result<Self> {
        let (position, curvature) = landscape.measure(model, start)?;
        if !position.value.is_finite() {
            return Err(landscape.explain_start(model));
        }
        Ok(Self {
            landscape,
            accuracy,
            last_pivots: Vec::new(),
            was_at_noise: false,
            marquardt: Marquardt::new(&curvature),
            steps: 0,
            recent_fall: 0.0,
            phase: NextStep::Damped,
            has_convex_kinks: None,
            has_sharpening_failed: false,
            trail: Trail::new(&position, &curvature),
            before_nudge: None,
            blamed: Vec::new(),
            position,
            curvature,
        })
    }

    /// The lowest point so far.
    pub fn best(&self) -> &Position {
        let earlier =
            self.before_nudge.as_ref().filter(|earlier| earlier.value < self.position.value);
        earlier.unwrap_or(&self.position)
    }

    /// Takes one step, or says why there are no more to take. The model is left with some trial's parameters.
    pub fn advance(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Option<StopReason>> {
        loop {
            match core::mem::take(&mut self.phase) {
                NextStep::Damped if !self.landscape.has_matrices => self.leave_damped_steps()?,
                NextStep::Damped if self.is_at_minimum() => {
                    return self.conclude(model, StopReason::LocalMinimum);
                }
                NextStep::Damped if self.take_damped_step(model)? => return Ok(None),
                NextStep::Damped if self.was_at_noise => {
                    return self.conclude(model, StopReason::LocalMinimum);
                }
                NextStep::Damped => self.leave_damped_steps()?,
                NextStep::Sharpening(sharpening) => return self.sharpen(model, sharpening),
                NextStep::QuasiNewton(mut round) => {
                    let is_over =
                        round.is_over(self.enough()) || self.landscape.is_spent(&self.position);
                    if !is_over
                        && round
                            .step((&self.landscape, model), (&mut self.position, &self.curvature))?
                    {
                        self.phase = NextStep::QuasiNewton(round);
                        return Ok(None);
                    } else if let Some(rest) = self.end_round(model, &round)? {
                        return self.conclude(model, rest);
                    }
                }
            }
        }
    }

    fn newton_step(&self) -> Proposal {
        let Position { params, gradient, .. } = &self.position;
        self.curvature.step(params, gradient, &self.landscape.corners, |_| 0.0)
    }

    /// The gain below which nothing is left to find.
    fn finest_goal(&self) -> f64 {
        (f64::EPSILON.powi(2) * self.curvature.scale).max(self.curvature.rounding.powi(2))
    }

    /// Whether Newton's step promises too little to be taken.
    fn is_at_minimum(&mut self) -> bool {
        let Proposal { gain, metric, .. } = self.newton_step();
        self.trail.note(&metric, &self.curvature);
        let fraction = match self.accuracy {
            Accuracy::Tolerance(tolerance) => MARGIN * tolerance,
            Accuracy::Polished if self.landscape.rows <= SMALL_ROWS => ALL_DIGITS,
            _ => SMOOTH_TOLERANCE / self.landscape.rows,
        };
        let is_at_noise = gain <= NOISE_IF_SINGULAR * self.curvature.scale
            && is_singular(&metric, &self.curvature);
        let stays_at_noise = core::mem::replace(&mut self.was_at_noise, is_at_noise) && is_at_noise;
        let pivots = metric
            .triangle()
            .map_or(Vec::new(), |root| (0..root.size).map(|i| root.diagonal(i)).collect());
        let last = core::mem::replace(&mut self.last_pivots, pivots);
        let is_steady = last.len() == self.last_pivots.len()
            && self.last_pivots.iter().zip(last).all(|(new, old)| new * new >= STEADY * old * old);
        gain <= self.finest_goal()
            || (is_steady && (gain <= fraction * self.curvature.scale || stays_at_noise))
    }

    /// Returns whether it found a step.
    fn take_damped_step(&mut self, model: &mut dyn ErasedModel<T>) -> Result<bool> {
        let goal = self.finest_goal();
        let here = (&self.position, &self.curvature);
        let Some(Accepted { position, curvature, fall }) =
            self.marquardt.step((&mut self.landscape, model), here, goal)?
        else {
            return Ok(false);
        };
        self.move_to(position, curvature);
        self.steps += 1;
        self.recent_fall += fall;
        if self.steps.is_multiple_of(JUDGED_STEPS) {
            let recent = core::mem::take(&mut self.recent_fall);
            if recent < SLOW * self.curvature.scale && fall > SLOW * recent {
                self.leave_damped_steps()?;
            }
        }
        Ok(true)
    }

    fn move_to(&mut self, position: Position, curvature: Curvature) {
        self.landscape.stand_in = StandIn::new(curvature.straight_share, curvature.straight_loss);
        self.marquardt.note(&curvature);
        self.trail.note_sizes(&curvature);
        (self.position, self.curvature) = (position, curvature);
    }

    /// Moves to `params`, unless the curvature there is not finite. Returns whether it did.
    fn measure_at(&mut self, model: &mut dyn ErasedModel<T>, params: Vec<f64>) -> Result<bool> {
        let (position, curvature) = self.landscape.measure(model, params)?;
        let is_finite = position.value.is_finite();
        if is_finite {
            self.move_to(position, curvature);
        }
        Ok(is_finite)
    }

    fn leave_damped_steps(&mut self) -> Result<()> {
        if self.has_convex_kinks.is_none() && self.is_mostly_straight() {
            self.has_convex_kinks = Some(self.landscape.has_convex_kinks()?);
        }
        self.phase = match self.has_convex_kinks {
            Some(true) if !self.has_sharpening_failed && self.curvature.square_slope > 0.0 => {
                NextStep::Sharpening(Sharpening::new(&self.position, &self.curvature))
            }
            _ => NextStep::QuasiNewton(Box::new(LbfgsRound::new(self.position.params.len()))),
        };
        Ok(())
    }

    fn is_mostly_straight(&self) -> bool {
        self.curvature.straight_share > MOSTLY_STRAIGHT
    }

    /// The gain at which a round or a sharpening ends, as a fraction of the scale.
    fn fine_enough(&self) -> f64 {
        match self.accuracy {
            Accuracy::Tolerance(tolerance) => MARGIN * tolerance,
            Accuracy::Polished if self.position.params.len() <= FEW_PARAMS.0 => FEW_PARAMS.1,
            _ if self.is_mostly_straight() => MARGIN * KINKED_TOLERANCE,
            _ => MARGIN * SMOOTH_TOLERANCE,
        }
    }

    fn enough(&self) -> f64 {
        (self.fine_enough() * self.curvature.scale).max(self.curvature.rounding.powi(2))
    }

    /// Solves one stage. Under smoothing the true objective can rise, so the position moves only if it falls.
    fn sharpen(
        &mut self,
        model: &mut dyn ErasedModel<T>,
        mut sharpening: Sharpening,
    ) -> Result<Option<StopReason>> {
        let fraction = self.fine_enough().max(FINEST_SMOOTHING);
        let SolvedStage { position, curvature, gap } =
            sharpening.advance(&mut self.landscape, model, fraction)?;
        if position.value
            <= self.position.value + self.landscape.noise(&self.position, &self.curvature)
        {
            self.move_to(position, curvature);
        }
        if !gap.is_finite() && sharpening.least_gap > KINKED_TOLERANCE {
            self.has_sharpening_failed = true;
        } else if gap.is_finite() && gap > fraction && self.position.value != 0.0 {
            self.phase = NextStep::Sharpening(sharpening);
        } else if sharpening.is_in_doubt {
            return self.conclude(model, StopReason::Stalled);
        } else {
            return self.conclude(model, StopReason::LocalMinimum);
        }
        Ok(None)
    }

    /// A fit comes to rest when a whole round, from fresh curvature, has gained next to nothing.
    fn end_round(
        &mut self,
        model: &mut dyn ErasedModel<T>,
        round: &LbfgsRound,
    ) -> Result<Option<StopReason>> {
        if round.steps() > 0 && !self.measure_at(model, self.position.params.clone())? {
            return Ok(Some(StopReason::Stalled));
        }
        let (position, curvature) = (&self.position, &self.curvature);
        if self.landscape.is_spent(position) {
            return Ok(Some(StopReason::LocalMinimum));
        } else if round.fall() > self.enough() {
            // The way to infinity can be long, and need not be followed once it gains so little.
            let is_running_off = round.fall() <= KINKED_TOLERANCE * curvature.scale
                && !self
                    .trail
                    .merged(&self.landscape, (position, curvature, &self.newton_step().metric))
                    .is_empty();
            return Ok(is_running_off.then_some(StopReason::Stalled));
        }
        let allowed = (KINKED_TOLERANCE * curvature.scale).max(self.finest_goal());
        // The test needs about as many gradients as there are kinks, which a large model cannot keep.
        let is_minimum =
            (!self.landscape.has_matrices && !self.has_sharpening_failed && round.steps() > 1)
                || is_stationary((&self.landscape, model), (position, curvature), allowed)?;
        Ok(Some(if is_minimum { StopReason::LocalMinimum } else { StopReason::Stalled }))
    }

    /// Names the place where the steps have ended. It gives `None` if the fit should go on from nearby.
    fn conclude(
        &mut self,
        model: &mut dyn ErasedModel<T>,
        mut rest: StopReason,
    ) -> Result<Option<StopReason>> {
        let is_linear = model.form().is_some();
        if is_linear && self.has_convex_kinks == Some(true) && self.position.value > 0.0 {
            // There is then a minimum, though few rows may have a slope to show it by.
            return Ok(Some(rest));
        }
        let mut may_nudge = true;
        if let Some(earlier) = self.before_nudge.take()
            && earlier.value - self.position.value <= SMOOTH_TOLERANCE * self.curvature.scale
        {
            self.measure_at(model, earlier.params)?;
            (rest, may_nudge) = (StopReason::LocalMinimum, false);
        }
        let metric = self.newton_step().metric;
        let here = (&self.position, &self.curvature, &metric);
        if let Some((stop, blamed)) =
            self.trail.diagnose((&self.landscape, model), here, &self.marquardt.largest)?
        {
            self.blamed = blamed;
            return Ok(Some(stop));
        }
        if rest == StopReason::Stalled {
            return Ok(Some(rest));
        }
        // Two like terms that start alike stay alike, and come to rest at a saddle.
        let may_be_saddle =
            metric.shift > 0.0 || (!is_linear && is_singular(&metric, &self.curvature));
        if may_nudge && may_be_saddle && self.nudge(model)? {
            return Ok(None);
        }
        Ok(Some(StopReason::LocalMinimum))
    }

    /// Moves to a random point nearby. Returns whether it could.
    fn nudge(&mut self, model: &mut dyn ErasedModel<T>) -> Result<bool> {
        let earlier = self.position.clone();
        let moved = |(at, &param): (usize, &f64)| {
            let draw = random_at(u64::from(self.steps) + at as u64) as i64 as f64 / i64::MAX as f64;
            self.landscape.corners[at].moved(param, NUDGE * draw * param)
        };
        let has_moved =
            self.measure_at(model, earlier.params.iter().enumerate().map(moved).collect())?;
        self.before_nudge = has_moved.then_some(earlier);
        Ok(has_moved)
    }
}
