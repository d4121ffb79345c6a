//! The loop.

use super::certificate::{duality_gap, penalty_gap};
use super::direction::{Direction, History};
use super::endings::{has_no_optimum, is_exact_fit};
use super::line_search::LineSearch;
use super::metric::{Curvature, Detail, Factor, Metric};
use super::plan::Plan;
use super::population::Population;
use super::surface::{Point, Surface};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::objective::Criterion;
use crate::stop::StopReason;

pub(super) struct Solver<'a, T> {
    data: Population<'a, T>,
    sample: Population<'a, T>,
    survey: &'a Survey,
    surface: Surface<'a>,
    plan: Plan<'a>,
    seed: u64,
    point: Point,
    first_objective: f64,
    metric: Metric,
    history: History,
    /// Extra curvature for every row, as a part of `typical_curvature`.
    damping: f64,
    typical_curvature: f64,
    /// Whether the loss is straight for some rows, where Newton steps overshoot.
    piecewise: bool,
    /// Passes since the metric was measured.
    spent: f64,
    last_gain: f64,
    /// A proof is tried once the estimated gap is below the tolerance and below this.
    retry_below: f64,
    /// The lowest value and gain so far, and the steps since either fell.
    record: (f64, f64),
    idle: usize,
    smoothed_as_last_resort: bool,
}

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
        let (mut typical_curvature, curved) = surface.texture(&sample, &start)?;
        let piecewise = survey.kinked || curved < 0.99;
        if survey.kinked || curved < 0.1 {
            surface.smoothing = typical_curvature.recip().min(f64::MAX);
        }

        let mut warm = None;
        let mut first_objective = f64::NAN;
        if sample.rows < data.rows
            && plan.detail != Detail::Diagonal
            && start.iter().all(|&w| w == 0.0)
        {
            let mut rehearsal = Self::new(sample.clone(), surface, survey, start.clone(), seed)?;
            rehearsal.rough_fit()?;
            let point = rehearsal.surface.evaluate(&data, rehearsal.point.params)?;
            if point.objective <= rehearsal.first_objective {
                (surface, typical_curvature) = (rehearsal.surface, rehearsal.typical_curvature);
                (warm, first_objective) = (Some(point), rehearsal.first_objective);
            }
        }
        let point = warm.map_or_else(|| surface.evaluate(&data, start), Ok)?;
        if !point.objective.is_finite() {
            return Err(Error::Overflow);
        }
        let damping = if piecewise { 0.01 } else { 0.0 };
        let curvature = Curvature {
            surface,
            sample: &sample,
            params: &point.params,
            damping: damping * typical_curvature,
        };
        let metric = Metric::measure(&curvature, plan.detail)?;
        Ok(Self {
            data,
            sample,
            survey,
            surface,
            plan,
            seed,
            first_objective: first_objective.max(point.objective),
            point,
            metric,
            history: History::default(),
            damping,
            typical_curvature,
            piecewise,
            spent: 0.0,
            last_gain: f64::INFINITY,
            retry_below: f64::INFINITY,
            record: (f64::INFINITY, f64::INFINITY),
            idle: 0,
            smoothed_as_last_resort: false,
        })
    }

    pub fn point(&self) -> &Point {
        &self.point
    }

    /// Takes one step, or says why there are no more to take.
    pub fn advance(&mut self) -> Result<Option<StopReason>> {
        loop {
            let direction = self.direction()?;
            if let Some(stop) = self.verdict(&direction)? {
                return Ok(Some(stop));
            }
            if self.should_sharpen(&direction, self.target()) {
                self.sharpen()?;
            } else if self.step(&direction)? {
                return Ok(None);
            } else if !self.recover()? {
                return self.give_up().map(Some);
            }
        }
    }

    /// Fits a sample about as well as it stands for the data, and proves nothing.
    fn rough_fit(&mut self) -> Result<()> {
        let share = 0.1 * self.point.params.len() as f64 / self.data.rows as f64;
        for _ in 0..40 {
            let (direction, target) = (self.direction()?, share * self.point.objective.abs());
            if self.should_sharpen(&direction, 20.0 * target) {
                self.sharpen()?;
            } else if direction.gain <= target.max(self.rounding().powi(2))
                || !self.step(&direction)?
            {
                break;
            }
        }
        Ok(())
    }

    /// The next direction. If progress is slow, and passes have already cost as much as a better
    /// metric would, it measures that first.
    fn direction(&mut self) -> Result<Direction> {
        let direction =
            self.history.direction(self.surface, &self.point, &self.metric, self.plan.detail);
        let expected = if self.plan.detail == Detail::Diagonal { 0.2 } else { 0.03 };
        let slow = direction.gain > expected * self.last_gain;
        if slow && self.spent >= self.plan.grown().cost().max(1.0) {
            self.grow()?;
            return self.direction();
        }
        Ok(direction)
    }

    fn step(&mut self, direction: &Direction) -> Result<bool> {
        let patience = if self.plan.detail == Detail::Full { 15 } else { 200 };
        if !(direction.gain > 0.0 && direction.gain.is_finite()) || self.idle > patience {
            return Ok(false);
        }
        let (noise, mut spent) = (self.noise(), self.spent);
        let max_trials = if self.sample.rows < self.data.rows { 3 } else { 40 };
        let found = self.line(direction).run(max_trials, &mut spent)?;
        self.spent = spent;
        let Some((point, length)) = found else { return Ok(false) };

        let progressed =
            point.value < self.record.0 - noise || direction.gain < 0.5 * self.record.1;
        if progressed {
            self.record = (point.value.min(self.record.0), direction.gain.min(self.record.1));
        }
        self.idle = if progressed { 0 } else { self.idle + 1 };
        self.last_gain = direction.gain;
        if length >= 1.0 {
            self.damping = if self.damping > 1e-12 { 0.1 * self.damping } else { 0.0 };
        } else if self.piecewise && length < 0.3 {
            self.damping = (10.0 * self.damping).clamp(1e-3, 10.0);
        }
        let from = std::mem::replace(&mut self.point, point);
        self.history.record(self.surface, from, &self.point);
        Ok(true)
    }

    fn line<'b>(&'b self, direction: &'b Direction) -> LineSearch<'b, T> {
        LineSearch {
            surface: self.surface,
            data: &self.data,
            from: &self.point,
            direction,
            noise: self.noise(),
        }
    }

    fn verdict(&mut self, direction: &Direction) -> Result<Option<StopReason>> {
        let objective = self.point.objective;
        if objective < 0.01 * self.first_objective {
            let populations = [&self.sample, &self.data];
            if let Some(stop) = has_no_optimum(self.surface, self.survey, &self.point, populations)?
            {
                return Ok(Some(stop));
            }
        }
        let floor = self.rounding().powi(2);
        if direction.gain <= floor
            && objective <= 1e7 * floor
            && self.is_exact(&self.point, f64::EPSILON)?
        {
            return self.after_rounding(StopReason::ExactFit, 0.0).map(Some);
        }
        let estimate = self.estimate(direction);
        if self.point.bias + estimate > self.target() || estimate >= self.retry_below {
            return Ok(None);
        }
        let (gap, rank) = self.prove()?;
        if gap <= self.target() {
            return self.after_rounding(StopReason::Converged, objective - gap).map(Some);
        }
        self.retry_below = estimate * (self.target() / gap).clamp(0.03, 0.3);
        if gap.is_infinite() && self.plan.finest() == Detail::Full {
            if self.plan.can_grow() {
                self.retry_below = f64::INFINITY;
                self.grow()?;
                let direction = self.direction()?;
                return self.verdict(&direction);
            }
            return self.leap(direction, rank);
        }
        Ok(None)
    }

    /// The gap that a proof would find, without the smoothing's part.
    fn estimate(&self, direction: &Direction) -> f64 {
        if self.plan.finest() == Detail::Full || self.surface.terms.penalty.is_zero() {
            return 2.0 * direction.gain.max(0.0) * self.data.weight / self.sample.weight;
        }
        penalty_gap(self.surface, &self.point, |j| (self.point.gradient[j], 0.0))
            .max(direction.gain)
    }

    /// A bound on the gap, and the rank of the curvature that gave it.
    fn prove(&self) -> Result<(f64, usize)> {
        let detail =
            if self.plan.finest() == Detail::Full { Detail::Full } else { Detail::Intercepts };
        let measured;
        let factor = match &self.metric {
            Metric::Factor(factor)
                if self.plan.detail == detail && self.spent == 0.0 && self.damping == 0.0 =>
            {
                factor
            }
            _ => {
                measured =
                    Factor::measure(&Curvature { damping: 0.0, ..self.curvature() }, detail)?;
                &measured
            }
        };
        let spread = self.data.weight / self.sample.weight;
        Ok((duality_gap(self.surface, &self.point, factor, &self.sample, spread)?, factor.rank))
    }

    /// Newton steps creep along the exponential tail of a loss. This jumps to its end. If some
    /// direction then has no curvature left, only separated rows were holding it.
    fn leap(&mut self, direction: &Direction, rank: usize) -> Result<Option<StopReason>> {
        if self.piecewise {
            return Ok(None);
        }
        let far = self.line(direction).point_at(1024.0)?;
        if far.value >= self.point.value || far.value.is_nan() {
            return Ok(None);
        }
        let near = std::mem::replace(&mut self.point, far);
        self.history.clear();
        self.measure()?;
        let lost_rank = matches!(&self.metric, Metric::Factor(factor) if factor.rank < rank);
        if lost_rank
            && self.surface.terms.penalty.is_zero()
            && self.surface.terms.criterion.is_classifier()
        {
            self.point = near;
            return Ok(Some(StopReason::Separable));
        }
        self.retry_below = f64::INFINITY;
        Ok(None)
    }

    /// An `f32` model holds rounded parameters, which must pass the same test.
    fn after_rounding(&self, stop: StopReason, lower_bound: f64) -> Result<StopReason> {
        let rounded: Vec<f64> = self.point.params.iter().map(|&w| T::narrow(w).widen()).collect();
        if rounded == self.point.params {
            return Ok(stop);
        }
        let point = self.surface.evaluate(&self.data, rounded)?;
        Ok(if point.objective - lower_bound <= self.survey.tolerance * lower_bound.abs() {
            stop
        } else if self.is_exact(&point, T::epsilon().widen())? {
            StopReason::ExactFit
        } else {
            StopReason::Precision
        })
    }

    fn is_exact(&self, point: &Point, epsilon: f64) -> Result<bool> {
        is_exact_fit(self.surface, self.survey, point, &self.data, epsilon)
    }

    fn should_sharpen(&self, direction: &Direction, target: f64) -> bool {
        let remaining = if self.plan.finest() == Detail::Full {
            direction.gain
        } else {
            0.1 * self.estimate(direction)
        };
        self.surface.smoothing > 0.0
            && self.point.bias > (0.7 * target).max(self.noise())
            && remaining <= 0.1 * self.point.bias
    }

    fn sharpen(&mut self) -> Result<()> {
        let (typical, curved) = self.surface.texture(&self.sample, &self.point.params)?;
        let smooth_enough = !self.survey.kinked && !self.smoothed_as_last_resort && curved >= 0.1;
        self.typical_curvature = typical;
        self.resmooth(if smooth_enough {
            0.0
        } else {
            (self.surface.smoothing / 4.0).min(typical.recip())
        })
    }

    fn resmooth(&mut self, smoothing: f64) -> Result<()> {
        self.surface.smoothing = smoothing;
        self.point = self.surface.evaluate(&self.data, std::mem::take(&mut self.point.params))?;
        (self.record, self.idle, self.retry_below) =
            ((f64::INFINITY, f64::INFINITY), 0, f64::INFINITY);
        self.history.clear();
        self.measure()
    }

    /// Tries the next remedy after a failed step. Returns whether there was one.
    fn recover(&mut self) -> Result<bool> {
        let (stale, stuck) = (!self.history.is_empty(), self.idle > 10);
        self.history.clear();
        if self.plan.can_grow() {
            self.idle = 0;
            self.grow()?;
        } else if stale && !stuck {
            self.measure()?;
        } else if self.damping < 1.0 && !stuck {
            self.damping = (100.0 * self.damping).max(1e-4);
            self.measure()?;
        } else if self.surface.smoothing == 0.0
            && !self.smoothed_as_last_resort
            && matches!(self.surface.terms.criterion, Criterion::Scalar(_))
        {
            (self.smoothed_as_last_resort, self.piecewise, self.damping) = (true, true, 0.01);
            self.resmooth(1e-3 / self.typical_curvature)?;
        } else {
            return Ok(false);
        }
        self.retry_below = f64::INFINITY;
        Ok(true)
    }

    fn give_up(&self) -> Result<StopReason> {
        if self.is_exact(&self.point, f64::EPSILON)? {
            return self.after_rounding(StopReason::ExactFit, 0.0);
        }
        let coarse = self.rounding().powi(2) > 0.01 * self.target();
        Ok(if coarse { StopReason::Precision } else { StopReason::Stalled })
    }

    fn grow(&mut self) -> Result<()> {
        let plan = self.plan.grown();
        if plan.rows != self.plan.rows {
            // The old sample goes first, so that both are never held.
            self.sample = self.data.clone();
            self.sample = self.data.sample(plan.rows, self.seed)?;
        }
        self.plan = plan;
        self.measure()
    }

    fn measure(&mut self) -> Result<()> {
        self.metric = Metric::measure(&self.curvature(), self.plan.detail)?;
        (self.spent, self.last_gain) = (0.0, f64::INFINITY);
        if self.plan.detail == Detail::Full {
            self.history.clear();
        }
        Ok(())
    }

    fn curvature(&self) -> Curvature<'_, T> {
        let damping = self.damping * self.typical_curvature;
        Curvature {
            surface: self.surface,
            sample: &self.sample,
            params: &self.point.params,
            damping,
        }
    }

    /// The gap to reach. Half the tolerance is left for rounding to `f32`.
    fn target(&self) -> f64 {
        let share = if size_of::<T>() < 8 { 0.5 } else { 1.0 };
        share * self.survey.tolerance / (1.0 + self.survey.tolerance) * self.point.objective.abs()
    }

    /// The rounding error of a prediction, in units whose square is a loss.
    fn rounding(&self) -> f64 {
        2.0 * f64::EPSILON * self.metric.magnitude(&self.point.params)
    }

    /// The rounding error of the objective.
    fn noise(&self) -> f64 {
        let value = self.point.value.abs();
        1e-14 * value + (self.rounding() * (value / self.data.rows as f64).sqrt()).min(1e-3 * value)
    }
}
