//! Confidence intervals, and the reasons for having none.

use core::f64::consts::FRAC_PI_2;
use core::fmt;

use crate::portable::*;

/// A parameter's standard error, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Interval {
    /// The standard error.
    pub error: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// Why a parameter has no standard error. It prints as a phrase for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoInterval {
    /// It is at one of its bounds. The other errors take it as known.
    AtBound,
    /// Other parameters can stand in for it, as for a constant or a confounded column.
    Undetermined,
    /// The L2 penalty moves it by more than a fraction of its error.
    Penalized,
}

impl fmt::Display for NoInterval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtBound => "it is at its bound",
            Self::Undetermined => "the data cannot tell it from other coefficients",
            Self::Penalized => "the penalty biases it",
        })
    }
}

/// The `t` for which Student's distribution has the probability `confidence` between `−t` and `t`.
///
/// With `t = √ν·tan θ`, the density of `θ` is proportional to `cos θ` to the power `ν − 1`. Simpson's rule
/// integrates that, and bisection finds the angle.
pub fn student_quantile(degrees_of_freedom: f64, confidence: f64) -> f64 {
    /// With more degrees of freedom, the distribution is the normal one to eight digits.
    const NORMAL: f64 = 1e9;
    /// A normal distribution has nothing left beyond this many standard deviations.
    const TAIL: f64 = 9.0;
    /// These give about seven digits.
    const PANELS: u32 = 200;
    const BISECTIONS: usize = 40;
    let freedom = degrees_of_freedom.min(NORMAL);
    // The cosine itself would be rounded too coarsely for so high a power.
    let density = |angle: f64| {
        (0.5 * (freedom - 1.0) * (-angle.sin().powi(2)).max(f64::EPSILON - 1.0).ln_1p()).exp()
    };
    let integral = |end: f64| {
        let at = |panel: f64| density(end * panel / f64::from(PANELS));
        end * (0..PANELS)
            .map(f64::from)
            .map(|panel| at(panel) + 4.0 * at(panel + 0.5) + at(panel + 1.0))
            .sum::<f64>()
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2.min(TAIL / freedom.sqrt()));
    let goal = confidence * integral(high);
    for _ in 0..BISECTIONS {
        let middle = 0.5 * (low + high);
        *(if integral(middle) < goal { &mut low } else { &mut high }) = middle;
    }
    freedom.sqrt() * low.tan()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        for (freedom, confidence, expected) in [
            (1.0, 0.95, 12.706_205),
            (2.0, 0.99, 9.924_843),
            (7.0, 0.95, 2.364_624),
            (30.0, 0.9, 1.697_261),
            (f64::INFINITY, 0.95, 1.959_964),
        ] {
            let found = super::student_quantile(freedom, confidence);
            assert!((found - expected).abs() < 2e-6, "{freedom}: {found}");
        }
    }
}
