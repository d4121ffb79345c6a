//! The loop: which kind of step comes next, and when the fit ends.

use super::damped::{Accepted, Marquardt};
use super::landscape::Landscape;
use super::quadratic::{Curvature, Position, Proposal};
use super::quasi_newton::Round;
use super::undetermined::{Trail, is_singular};
use crate::auto::solver::{Accuracy, KINKED_TOLERANCE, SMOOTH_TOLERANCE};
use crate::data::Source;
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{ErasedModel, LinearForm};
use crate::numeric::shuffle::random_at;
use crate::objective::Terms;
use crate::optimizer::fitting::BorrowingRun;
use crate::optimizer::{Epoch, Report};
use crate::portable::*;
use crate::stop::StopReason;

/// A small problem is solved until the gain that is left is this fraction of the scale. The parameters
/// then have about ten digits.
const ALL_DIGITS: f64 = 1e-19;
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
const ROUND_MARGIN: f64 = 1e-2;
/// For this many parameters or fewer, L-BFGS converges fast even at kinks, and goes on to this fraction.
const FEW_PARAMS: (usize, f64) = (32, 1e-10);
/// A loss counts as kinked if it is straight for this share of the rows.
const MOSTLY_STRAIGHT: f64 = 0.9;
/// To leave a saddle, each parameter is changed by up to this fraction.
const NUDGE: f64 = 1e-2;

pub struct LocalSolver<'a, T> {
    landscape: Landscape<'a, T>,
    accuracy: Accuracy,
    position: Position,
    /// It is that of the position, except during a round.
    curvature: Curvature,
    /// The diagonal of the factor at the last position where the gain was small.
    last_pivots: Vec<f64>,
    marquardt: Marquardt,
    /// The damped steps that have been taken, and what those that are not yet judged have gained.
    steps: u32,
    recent_fall: f64,
    round: Option<Round>,
    trail: Trail,
    /// Where the fit had come to rest, before it was nudged.
    before_nudge: Option<Position>,
    blamed: Vec<usize>,
}

/// How a series of steps has ended.
enum Rest {
    Minimum,
    Stalled,
}

impl<'a, T: Real> LocalSolver<'a, T> {
    /// Measures the objective at the model's parameters, once they are within their bounds.
    pub fn new(
        model: &mut dyn ErasedModel<T>,
        data: &'a dyn Source<T>,
        terms: Terms<'a>,
        accuracy: Accuracy,
    ) -> Result<Self> {
        let mut landscape = Landscape::new(model, data, terms)?;
        let given = model.values().to_vec();
        let start = given
            .iter()
            .zip(&landscape.corners)
            .map(|(param, own)| own.limit.clamp(param.widen()))
            .collect();
        let measured =
            landscape.measure(model, start).and_then(|found| match found.0.value.is_finite() {
                true => Ok(found),
                false => Err(landscape.explain_start(model)),
            });
        let (position, curvature) =
            measured.inspect_err(|_| model.values_mut().copy_from_slice(&given))?;
        Ok(Self {
            landscape,
            accuracy,
            last_pivots: Vec::new(),
            marquardt: Marquardt::new(&curvature),
            steps: 0,
            recent_fall: 0.0,
            round: None,
            trail: Trail::new(&position),
            before_nudge: None,
            blamed: Vec::new(),
            position,
            curvature,
        })
    }

    /// Takes one step, or says why there are no more to take.
    fn advance(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Option<StopReason>> {
        loop {
            let rest = if let Some(mut round) = self.round.take() {
                let here = (&mut self.position, &self.curvature);
                if !round.is_over(enough(self.accuracy, here.1))
                    && round.step((&self.landscape, model), here)?
                {
                    self.round = Some(round);
                    return Ok(None);
                }
                self.end_round(model, &round)?
            } else if self.landscape.has_matrices {
                if self.is_at_minimum() {
                    Some(Rest::Minimum)
                } else if self.take_damped_step(model)? {
                    return Ok(None);
                } else {
                    self.begin_round()
                }
            } else {
                self.begin_round()
            };
            if let Some(rest) = rest {
                return self.conclude(model, rest);
            }
        }
    }

    fn newton_step(&self) -> Proposal {
        let Position { params, gradient, .. } = &self.position;
        self.curvature.step(params, gradient, &self.landscape.corners, |_| 0.0)
    }

    /// The gain below which nothing is left to find.
    fn finest_goal(&self) -> f64 {
        (ALL_DIGITS * self.curvature.scale).max(self.curvature.rounding.powi(2))
    }

    /// Whether Newton's step promises too little to be taken.
    fn is_at_minimum(&mut self) -> bool {
        let Proposal { gain, metric, .. } = self.newton_step();
        self.trail.note(&metric, &self.curvature);
        let goal = self.curvature.scale
            * match self.accuracy {
                Accuracy::Polished if self.landscape.rows <= SMALL_ROWS => 0.0,
                Accuracy::Tolerance(tolerance) => ROUND_MARGIN * tolerance,
                _ => SMOOTH_TOLERANCE / self.landscape.rows,
            };
        let pivots = metric
            .triangle()
            .map_or(Vec::new(), |root| (0..root.size).map(|i| root.diagonal(i)).collect());
        let last = core::mem::replace(&mut self.last_pivots, pivots);
        let is_steady = last.len() == self.last_pivots.len()
            && self.last_pivots.iter().zip(last).all(|(new, old)| new * new >= STEADY * old * old);
        gain <= self.finest_goal() || (gain <= goal && is_steady)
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
                self.begin_round();
            }
        }
        Ok(true)
    }

    fn move_to(&mut self, position: Position, curvature: Curvature) {
        self.landscape.stand_in_for(curvature.straight_share, curvature.scale);
        self.marquardt.note(&curvature);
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

    fn begin_round(&mut self) -> Option<Rest> {
        self.round = Some(Round::new(self.position.params.len()));
        None
    }

    /// A fit comes to rest when a whole round, from fresh curvature, has gained next to nothing.
    fn end_round(&mut self, model: &mut dyn ErasedModel<T>, round: &Round) -> Result<Option<Rest>> {
        if round.steps() > 0 && !self.measure_at(model, self.position.params.clone())? {
            return Ok(Some(Rest::Stalled));
        }
        let (position, curvature) = (&self.position, &self.curvature);
        if round.fall() > enough(self.accuracy, curvature) {
            return Ok(None);
        }
        let allowed = (KINKED_TOLERANCE * curvature.scale).max(self.finest_goal());
        // The test needs about as many gradients as there are kinks, which a large model cannot keep.
        let is_minimum = (!self.landscape.has_matrices && round.steps() > 1)
            || round.neighbours.least_gain(position, curvature, &self.landscape.corners, allowed)
                <= allowed;
        Ok(Some(if is_minimum { Rest::Minimum } else { Rest::Stalled }))
    }

    /// Names the place where the steps have ended. It gives `None` if the fit should go on from nearby.
    fn conclude(
        &mut self,
        model: &mut dyn ErasedModel<T>,
        mut rest: Rest,
    ) -> Result<Option<StopReason>> {
        let mut may_nudge = true;
        if let Some(earlier) = self.before_nudge.take()
            && earlier.value - self.position.value <= SMOOTH_TOLERANCE * self.curvature.scale
        {
            self.measure_at(model, earlier.params)?;
            (rest, may_nudge) = (Rest::Minimum, false);
        }
        let metric = self.newton_step().metric;
        let here = (&self.position, &self.curvature, &metric);
        if let Some((stop, blamed)) =
            self.trail.diagnose((&self.landscape, model), here, &self.marquardt.largest)?
        {
            self.blamed = blamed;
            return Ok(Some(stop));
        }
        if let Rest::Stalled = rest {
            return Ok(Some(StopReason::Stalled));
        }
        // Two like terms that start alike stay alike, and come to rest at a saddle.
        let may_be_saddle =
            metric.shift > 0.0 || (model.form().is_none() && is_singular(&metric, &self.curvature));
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

/// The gain at which a round of L-BFGS ends.
fn enough(accuracy: Accuracy, curvature: &Curvature) -> f64 {
    let fraction = match accuracy {
        Accuracy::Tolerance(tolerance) => ROUND_MARGIN * tolerance,
        Accuracy::Polished if curvature.diagonal.len() <= FEW_PARAMS.0 => FEW_PARAMS.1,
        _ if curvature.straight_share > MOSTLY_STRAIGHT => ROUND_MARGIN * KINKED_TOLERANCE,
        _ => ROUND_MARGIN * SMOOTH_TOLERANCE,
    };
    (fraction * curvature.scale).max(curvature.rounding.powi(2))
}

impl<T: Real> BorrowingRun<T> for LocalSolver<'_, T> {
    fn next_epoch(&mut self, model: &mut dyn ErasedModel<T>) -> Result<Epoch> {
        let stop = self.advance(model);
        // The model holds the last trial, even after an error.
        let earlier =
            self.before_nudge.as_ref().filter(|earlier| earlier.value < self.position.value);
        let best = earlier.unwrap_or(&self.position);
        model
            .values_mut()
            .iter_mut()
            .zip(&best.params)
            .for_each(|(held, &param)| *held = T::narrow(param));
        let mut stop = stop?;
        let is_weight =
            |form: LinearForm| self.blamed.iter().any(|&at| at < form.layout.n_weights());
        if stop == Some(StopReason::Unbounded) && model.form().is_some_and(is_weight) {
            stop = Some(StopReason::Separable);
        }
        let epoch = Epoch::new(best.value, stop.is_none().into());
        Ok(Epoch { passes: self.landscape.take_passes(), stop, ..epoch })
    }

    fn complete(&mut self, model: &dyn ErasedModel<T>, report: &mut Report) -> Result<()> {
        report.blamed_params = core::mem::take(&mut self.blamed);
        if let Some(form) = model.form().filter(|_| report.stop == StopReason::Separable) {
            let weights = report.blamed_params.iter().filter(|&&at| at < form.layout.n_weights());
            report.unbounded_columns = weights.map(|at| at % form.layout.width).collect();
            report.unbounded_columns.sort_unstable();
            report.unbounded_columns.dedup();
        }
        Ok(())
    }
}
