//! The first point: on large data, the optimum of a sample.

use super::super::direction::History;
use super::super::metric::{Detail, Metric};
use super::super::plan::Plan;
use super::super::population::Population;
use super::super::surface::Surface;
use super::super::survey::Survey;
use super::damping::Damping;
use super::{Progress, Solver};
use crate::error::{Error, Result};
use crate::kernel::Real;

impl<'a, T: Real> Solver<'a, T> {
    pub fn new(
        data: Population<'a, T>,
        mut surface: Surface<'a>,
        survey: &'a Survey,
        start: Vec<f64>,
        seed: u64,
    ) -> Result<Self> {
        let plan = Plan::first(survey, surface.layout, data.rows);
        let sample = data.sample(plan.rows, seed)?;
        let (typical, curved) = surface.texture(&sample, &start)?;
        let mut damping = Damping::new(typical, survey.kinked || curved < 0.99);
        if survey.kinked || curved < 0.1 {
            surface.smoothing = typical.recip().min(f64::MAX);
        }

        let (mut warm, mut first_objective) = (None, f64::NAN);
        let untrained = start.iter().all(|&w| w == 0.0);
        if untrained && sample.rows < data.rows && plan.detail != Detail::Diagonal {
            let mut rehearsal = Self::new(sample.clone(), surface, survey, start.clone(), seed)?;
            rehearsal.rough_fit()?;
            let point = rehearsal.surface.evaluate(&data, rehearsal.point.params)?;
            if point.objective <= rehearsal.first_objective {
                (surface, damping.typical) = (rehearsal.surface, rehearsal.damping.typical);
                (warm, first_objective) = (Some(point), rehearsal.first_objective);
            }
        }
        let point = warm.map_or_else(|| surface.evaluate(&data, start), Ok)?;
        if !point.objective.is_finite() {
            return Err(Error::Overflow);
        }

        let mut solver = Self {
            data,
            sample,
            survey,
            surface,
            plan,
            seed,
            first_objective: first_objective.max(point.objective),
            point,
            metric: Metric::default(),
            history: History::default(),
            damping,
            progress: Progress::NONE,
            spent: 0.0,
            last_gain: f64::INFINITY,
            smoothed_as_last_resort: false,
        };
        solver.measure().map(|()| solver)
    }

    /// Fits a sample about as well as it stands for the data, and proves nothing.
    fn rough_fit(&mut self) -> Result<()> {
        let share = 0.1 * self.point.params.len() as f64 / self.data.rows as f64;
        for _ in 0..40 {
            let (direction, target) = (self.direction()?, share * self.point.objective.abs());
            let close = direction.gain <= target.max(self.rounding().powi(2));
            if self.should_sharpen(&direction, 20.0 * target) {
                self.sharpen()?;
            } else if close || !self.step(&direction)? {
                break;
            }
        }
        Ok(())
    }
}
