//! Changes of course: a better metric, less smoothing, and what to try when a step fails.

use super::super::direction::Direction;
use super::super::metric::{Curvature, Detail, Metric};
use super::damping::Damping;
use super::{Progress, Solver};
use crate::error::Result;
use crate::kernel::Real;
use crate::objective::Criterion;

impl<T: Real> Solver<'_, T> {
    /// Whether the present smoothing has been solved for, and leaves too much bias.
    pub(super) fn should_sharpen(&self, direction: &Direction, target: f64) -> bool {
        if self.surface.smoothing == 0.0 {
            return false;
        }
        let remaining = match self.plan.finest() {
            Detail::Full => direction.gain,
            _ => 0.1 * self.estimate(direction),
        };
        // With separable classes the slopes are tiny, and leaving early would lose the path.
        let worth = self.point.bias.min(self.point.envelope_term()).max(self.noise());
        let biased = self.point.bias > (0.7 * target).max(self.objective_noise());
        biased && remaining <= 0.1 * worth
    }

    pub(super) fn sharpen(&mut self) -> Result<()> {
        // Damping hides what the L2 penalty still has to gain, so look again with less.
        let hidden = self.surface.terms.penalty.l2 > 0.0 && self.damping.level > 0.1;
        if hidden && self.plan.detail == Detail::Full {
            self.damping.level *= 0.01;
            return self.measure();
        }
        let (point, smoothing) = (&self.point, self.surface.smoothing);
        if !self.survey.kinked && !self.smoothed_as_last_resort {
            let (typical, curved) = self.surface.texture(&self.sample, &point.params)?;
            self.damping.typical = typical;
            return self.resmooth(if curved < 0.1 {
                typical.recip().min(smoothing / 4.0)
            } else {
                0.0
            });
        }
        let mean_square_slope = 2.0 * point.envelope_term().max(self.noise()) / smoothing;
        self.damping.typical = mean_square_slope / point.objective;
        // The bias goes by the smoothing, and less than is needed only makes the problem harder.
        // An envelope that is lost in rounding has no path to follow.
        let least = if point.envelope_term() > 1e3 * self.noise() { 0.25 } else { 1e-4 };
        self.resmooth(smoothing * (0.4 * self.target() / point.bias).clamp(least, 0.5))
    }

    fn resmooth(&mut self, smoothing: f64) -> Result<()> {
        self.surface.smoothing = smoothing;
        self.point = self.surface.evaluate(&self.data, std::mem::take(&mut self.point.params))?;
        self.progress = Progress::NONE;
        self.history.clear();
        self.measure()
    }

    /// Tries the next remedy after a failed step. Returns whether there was one.
    pub(super) fn recover(&mut self) -> Result<bool> {
        let (stale, stuck) = (!self.history.is_empty(), self.progress.idle > 10);
        let smoothable = matches!(self.surface.terms.criterion, Criterion::Scalar(_));
        self.history.clear();
        if self.plan.can_grow() {
            self.progress.idle = 0;
            self.grow()?;
        } else if stale && !stuck {
            self.measure()?;
        } else if self.damping.level < 1.0 && !stuck {
            self.damping.level = (100.0 * self.damping.level).max(1e-4);
            self.measure()?;
        } else if smoothable && self.surface.smoothing == 0.0 && !self.smoothed_as_last_resort {
            self.smoothed_as_last_resort = true;
            self.damping = Damping::new(self.damping.typical, true);
            self.resmooth(1e-3 / self.damping.typical)?;
        } else {
            return Ok(false);
        }
        self.progress.retry_below = f64::INFINITY;
        Ok(true)
    }

    pub(super) fn grow(&mut self) -> Result<()> {
        let plan = self.plan.grown();
        if plan.rows != self.plan.rows {
            // The old sample goes first, so that both are never held.
            self.sample = self.data.clone();
            self.sample = self.data.sample(plan.rows, self.seed)?;
        }
        self.plan = plan;
        self.measure()
    }

    pub(super) fn measure(&mut self) -> Result<()> {
        let mut curvature = self.curvature(self.damping.amount());
        if self.ignores_kinks() {
            curvature.surface.smoothing = 10.0 / self.damping.first_typical;
            curvature.damping = 1e-3 * self.damping.first_typical;
        }
        self.metric = Metric::measure(&curvature, self.plan.detail)?;
        (self.spent, self.last_gain) = (0.0, f64::INFINITY);
        if self.plan.detail == Detail::Full {
            self.history.clear();
        }
        Ok(())
    }

    /// The few rows at a kink give a Hessian of low rank, which a diagonal stands for badly. So a
    /// diagonal only evens out the features' scales, and leaves the rest to L-BFGS.
    pub(super) fn ignores_kinks(&self) -> bool {
        self.plan.detail == Detail::Diagonal && self.surface.smoothing > 0.0
    }

    pub(super) fn curvature(&self, damping: f64) -> Curvature<'_, T> {
        let Self { surface, sample, point, .. } = self;
        Curvature { surface: *surface, sample, params: &point.params, damping }
    }
}
