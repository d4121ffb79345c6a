//! Steps from a triangular factor of a sample's Hessian, which serves for several steps.

use super::super::problem::{Hessian, LossKind, Point};
use super::factor::Factor;
use super::traits::{Correction, Direction, EXPECTED_RATE, StepMethod, Task};
use crate::error::Result;
use crate::kernel::Real;
use crate::numeric::lbfgs::{History, difference};

#[derive(Default)]
pub struct ByFactor(Option<Factored>);

/// A factor, and what has happened since it was measured.
struct Factored {
    factor: Factor,
    history: History,
    passes: f64,
    /// It is infinite before the first step.
    last_gain: f64,
}

fn measure<T: Real>(task: &Task<T>, damping: f64) -> Result<Factor> {
    let hessian = Hessian::new(task.problem, task.sample, &task.point.params, damping);
    Factor::of_all(&hessian, task.origin)
}

impl<T: Real> StepMethod<T> for ByFactor {
    fn direction(&mut self, task: &mut Task<T>, damping: f64, _: f64) -> Result<Direction> {
        let Factored { factor, history, .. } = match &mut self.0 {
            Some(factored) => factored,
            empty => {
                let factor = measure(task, damping)?;
                task.measured.norms.clone_from(&factor.norms);
                let history = History::default();
                empty.insert(Factored { factor, history, passes: 0.0, last_gain: f64::INFINITY })
            }
        };
        let step = if task.problem.penalty.l1 > 0.0 {
            factor.newton_step(task.problem, task.point)
        } else {
            history.descent(&task.point.gradient, |vector| factor.solve(vector))
        };
        Ok(Direction::of_exact_step(task.problem, task.point, step))
    }

    fn correction<'a>(&mut self, task: &mut Task<'_, 'a, T>, _: f64) -> Result<Correction<'a, T>> {
        let factor = match &self.0 {
            // Only a squared loss has the same Hessian at every point.
            Some(kept) if task.problem.loss_shape.kind == LossKind::Squared => &kept.factor,
            _ => &measure(task, 0.0)?,
        };
        let step = factor.newton_step(task.problem, task.point);
        Ok(Correction { step, norms: factor.inherited_norms.clone(), rows: task.sample.clone() })
    }

    fn cost(&self) -> f64 {
        self.0.as_ref().map_or(0.0, |factored| factored.passes)
    }

    fn record(&mut self, from: Point, to: &Point, gain: f64, trials: usize) {
        if let Some(factored) = &mut self.0 {
            let step = difference(from.params, &to.params);
            factored.history.record(step, difference(from.gradient, &to.gradient));
            factored.passes += trials as f64;
            factored.last_gain = gain;
        }
    }

    fn is_slowing(&self, direction: &Direction, enough: f64) -> bool {
        let last_gain = self.0.as_ref().map_or(f64::INFINITY, |factored| factored.last_gain);
        direction.gain > enough.max(EXPECTED_RATE * last_gain)
    }

    fn forget_point(&mut self) -> bool {
        self.0.take().is_some_and(|factored| factored.last_gain.is_finite())
    }

    fn forget_penalty(&mut self) {
        self.0 = None;
    }
}
