//! A line search for a step that meets the weak Wolfe conditions.

use crate::error::Result;

/// The usual constant of the first Wolfe condition (Nocedal and Wright, section 3.1).
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// The usual constant of the second Wolfe condition.
const CURVATURE: f64 = 0.9;
/// When values cannot be told apart, a step is accepted if its uphill slope is at most this
/// fraction of the first downhill slope (Hager and Zhang, 2005).
const OVERSHOOT: f64 = 0.8;
/// A step that is too short grows by this factor.
const EXTENSION: f64 = 4.0;
/// A step that overflows shrinks to this fraction.
const AFTER_OVERFLOW: f64 = 0.01;
/// The next trial lies at least this fraction of the way into the interval.
const LEAST_CUT: f64 = 1e-9;
/// After the first trials, and once a point with a lower value is known, it lies at least this far in.
const LEAST_LATER_CUT: f64 = 0.2;
/// Interpolation is trusted for this many trials, and then each at least halves the interval.
const TRUSTED_TRIALS: usize = 2;

/// The function's value and slope, at some length of the step.
#[derive(Clone, Copy)]
pub struct Trial {
    pub length: f64,
    pub value: f64,
    pub slope: f64,
}

pub struct Wolfe {
    /// The function at a length of zero.
    pub start: Trial,
    /// Values that differ by less cannot be told apart, and slopes decide.
    pub noise: f64,
    /// Whether the length may be above 1.
    pub may_extend: bool,
    pub max_trials: usize,
}

impl Wolfe {
    /// A point that meets the conditions, or at least a lower one, with its length. Also returns the
    /// number of trials. `try_length` gives a point with its value and its slope.
    pub fn search<P>(
        self,
        mut try_length: impl FnMut(f64) -> Result<(P, f64, f64)>,
    ) -> Result<(Option<(P, f64)>, usize)> {
        let Self { start, noise, may_extend, max_trials } = self;
        let mut low = start;
        let mut high = None;
        let mut lower_point = None;
        let mut length = 1.0;
        for attempt in 0..max_trials {
            let (point, value, slope) = try_length(length)?;
            let trial = Trial { length, value, slope };
            let fell = value < start.value + SUFFICIENT_DECREASE * length * start.slope - noise;
            let level = value <= start.value + noise && slope <= -OVERSHOOT * start.slope;
            if !(slope.is_finite() && (fell || level)) {
                high = Some(trial);
            } else if slope >= CURVATURE * start.slope || (high.is_none() && !may_extend) {
                return Ok((Some((point, length)), attempt + 1));
            } else {
                low = trial;
                lower_point = Some((point, length));
            }
            length = high.map_or(EXTENSION * length, |high| between(low, high, attempt, noise));
        }
        Ok((lower_point, max_trials))
    }
}

/// The next length to try. It fits a curve made of one parabola and one straight piece through both
/// trials, and takes its minimum. That is exact for least squares, and close for Huber's loss and
/// for smoothed kinks.
fn between(low: Trial, high: Trial, attempt: usize, noise: f64) -> f64 {
    let width = high.length - low.length;
    let rise = high.slope - low.slope;
    let excess = (high.value - low.value - low.slope * width) / (rise * width);
    // Without values to go by, it is the secant of the slopes.
    let excess = if rise * width > noise { excess } else { 0.5 };
    let straight_first = (1.0 - 2.0 * excess).max(0.0);
    let curved = 1.0 - (1.0 - 2.0 * excess).abs();
    let fraction = straight_first + curved * -low.slope / rise;
    let fraction = match fraction {
        _ if !high.value.is_finite() || !rise.is_finite() => AFTER_OVERFLOW,
        // Exponential losses fit that curve badly, so later trials must shrink the interval.
        0.0..1.0 if attempt < TRUSTED_TRIALS => fraction.clamp(LEAST_CUT, CURVATURE),
        0.0..1.0 => fraction.clamp(if low.length > 0.0 { LEAST_LATER_CUT } else { LEAST_CUT }, 0.5),
        _ => LEAST_LATER_CUT,
    };
    low.length + fraction * width
}
