//! Setting the solver up at its first point.

use alloc::rc::Rc;

use super::super::choice::{Occasion, Prelude, choose};
use super::super::cost::Facts;
use super::super::problem::{LossKind, Point, Problem, RowSet, Survey, TypicalLoss};
use super::damping::Damping;
use super::dual_ascent::Ascent;
use super::progress::StallDetector;
use super::smoothing::ENOUGH_CURVED;
use super::state::{Accuracy, Phase, Pilot, Solver, Stage};
use super::stepper::Stepper;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::portable::*;

/// The rows in the small sample, which are enough to find a median loss.
const SMALL_SAMPLE_ROWS: usize = 4096;
/// A loss counts as partly straight unless this fraction of the rows has curvature.
const ALL_CURVED: f64 = 0.99;
/// The most steps in a pilot fit. A smooth loss needs under ten.
const PILOT_STEPS: usize = 40;

impl<'a, T: Real> Solver<'a, T> {
    /// Chooses a method, and measures the objective at `start`. It takes no step.
    pub fn new(
        data: RowSet<'a, T>,
        mut problem: Problem<'a>,
        survey: Rc<Survey>,
        start: Vec<f64>,
        accuracy: Accuracy,
        seed: u64,
    ) -> Result<Self> {
        let is_untrained = start.iter().all(|&param| param == 0.0);
        let plan = choose(Facts::gather(&data, problem, &survey), Occasion::Start { is_untrained });
        let stepper = Stepper::new(&data, survey.clone(), plan, seed)?;

        let mut small_sample = stepper.sample.clone();
        let mut typical = None;
        if problem.loss_shape.kind != LossKind::Squared {
            small_sample = small_sample.sample(SMALL_SAMPLE_ROWS, seed)?;
            typical = Some(TypicalLoss::measure(problem, &small_sample, &start)?);
        }
        let is_kinked = problem.loss_shape.kind == LossKind::Kinked;
        let curved = typical.map_or(1.0, |typical| typical.curved);
        if let Some(typical) = typical.filter(|_| is_kinked || curved < ENOUGH_CURVED) {
            let widths =
                [typical.loss, typical.positive_loss].map(|loss| loss / typical.square_slope);
            problem.smoothing = widths.into_iter().find(|width| width.is_normal()).unwrap_or(1.0);
        }

        let phase = match plan.prelude {
            Prelude::PilotFit if stepper.sample.is_sample() => {
                let sample = stepper.sample.clone();
                let start = start.clone();
                let solver =
                    Self::new(sample, problem, survey.clone(), start, Accuracy::Default, seed)?;
                let first_objective = solver.point.objective();
                Phase::PilotFit(Box::new(Pilot {
                    solver,
                    steps_left: PILOT_STEPS,
                    first_objective,
                }))
            }
            Prelude::DualAscent => Ascent::new(problem, &data, seed)
                .map_or(Phase::Newton, |ascent| Phase::DualAscent(Box::new(ascent))),
            _ => Phase::Newton,
        };
        // The pilot fit is about to replace the first point, so that is not measured on all rows.
        let (point, typical) = match &phase {
            Phase::PilotFit(pilot) => (pilot.solver.point.clone(), pilot.solver.typical),
            _ => {
                let point = evaluate_start(problem, &data, start)?;
                let typical = typical.unwrap_or_else(|| typical_of_squares(problem, &point));
                (point, typical)
            }
        };
        Ok(Self {
            data,
            small_sample,
            survey,
            accuracy,
            problem,
            point,
            typical,
            first_typical: typical,
            stepper,
            damping: Damping::new(is_kinked || curved < ALL_CURVED),
            progress: StallDetector::NONE,
            phase,
            stage: Stage::UNPROVED,
            owes_proof: false,
            restarts: 0,
        })
    }

    /// Starts again from `params`.
    pub(super) fn begin_at(&mut self, params: Vec<f64>) -> Result<()> {
        self.point = evaluate_start(self.problem, &self.data, params)?;
        self.typical = match self.problem.loss_shape.kind {
            LossKind::Squared => typical_of_squares(self.problem, &self.point),
            _ => TypicalLoss::measure(self.problem, &self.small_sample, &self.point.params)?,
        };
        self.first_typical = self.typical;
        Ok(())
    }
}

fn evaluate_start<T: Real>(problem: Problem, data: &RowSet<T>, start: Vec<f64>) -> Result<Point> {
    let point = problem.evaluate(data, start)?;
    if point.objective().is_finite() { Ok(point) } else { Err(Error::Overflow) }
}

/// Under the squared loss, everything about a typical row follows from the mean loss.
fn typical_of_squares(problem: Problem, point: &Point) -> TypicalLoss {
    TypicalLoss {
        loss: point.loss,
        positive_loss: point.loss,
        square_slope: 2.0 * problem.loss_shape.curvature.unwrap_or(1.0) * point.loss,
        curved: 1.0,
    }
}
