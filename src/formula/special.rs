//! Functions that likelihoods need, and that num-dual lacks. They take `f64` too.

use core::f64::consts::{FRAC_1_SQRT_2, TAU};

use num_dual::{Dual2_64, DualNum};

/// Stirling's series has all its digits from here on.
const STIRLING_FROM: f64 = 10.0;
/// Its coefficients `B₂ₖ / (2k·(2k − 1))`, from the Bernoulli numbers (Abramowitz and Stegun, 6.1.40).
const STIRLING: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360_360.0,
    1.0 / 156.0,
];
/// Below this, the normal distribution's tail comes from a continued fraction.
const NORMAL_TAIL: f64 = -5.0;
/// That many of its terms give all the digits there.
const TAIL_TERMS: u32 = 30;

/// `ln Γ(x)`, for `x > 0`. For a count `y`, `ln y!` is `ln_gamma(y + 1.0)`.
pub fn ln_gamma<D: DualNum<Primitive = f64>>(x: D) -> D {
    if x.re() <= 0.0 {
        return D::from(f64::NAN);
    }
    // Γ(z) = Γ(z + 1) / z.
    let mut z = Dual2_64::from(x.re()).derivative();
    let mut product = Dual2_64::from(1.0);
    while z.re < STIRLING_FROM {
        product *= z;
        z += 1.0;
    }
    let inverse = z.recip();
    let series = STIRLING
        .iter()
        .rev()
        .fold(Dual2_64::from(0.0), |sum, &term| sum * inverse * inverse + term);
    let found = (z - 0.5) * z.ln() - z + 0.5 * TAU.ln() + series * inverse - product.ln();
    compose(x, [found.re, found.v1, found.v2])
}

/// The logarithm of the standard normal distribution function. It keeps its digits far out in both tails.
pub fn ln_normal_cdf<D: DualNum<Primitive = f64>>(x: D) -> D {
    let z = x.re();
    let ln_density = -0.5 * (z * z + TAU.ln());
    if z < NORMAL_TAIL {
        // Laplace's continued fraction (Abramowitz and Stegun, 26.2.14) gives `z` plus the slope.
        let excess = (1..=TAIL_TERMS).rev().fold(0.0, |rest, term| f64::from(term) / (rest - z));
        let slope = excess - z;
        return compose(x, [ln_density - slope.ln(), slope, -slope * excess]);
    }
    let tail = 0.5 * libm::erfc(z.abs() * FRAC_1_SQRT_2);
    let value = if z < 0.0 { tail.ln() } else { (-tail).ln_1p() };
    let slope = (ln_density - value).exp();
    compose(x, [value, slope, -slope * (z + slope)])
}

/// `ln(1 / (1 + e⁻ˣ))`, without overflow. `ln_sigmoid(-x)` is the logarithm of the other class's chance.
pub fn ln_sigmoid<D: DualNum<Primitive = f64>>(x: D) -> D {
    let z = x.re();
    let odds = (-z.abs()).exp();
    let (larger, smaller) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
    compose(
        x,
        [z.min(0.0) - odds.ln_1p(), if z < 0.0 { larger } else { smaller }, -larger * smaller],
    )
}

/// A function of `x`, from its value and its first two derivatives there.
#[inline]
fn compose<D: DualNum<Primitive = f64>>(x: D, [value, slope, curvature]: [f64; 3]) -> D {
    let change = x.clone() - x.re();
    (change.clone() * (0.5 * curvature) + slope) * change + value
}
