//! Estimates `P` of the Hessian, from a sample, that are cheap to solve with.

mod active_set;
mod diagonal;
mod factor;
mod gram;
mod triangle;

pub(super) use factor::{Factor, RANK_TOLERANCE};

use self::diagonal::Diagonal;
use super::population::Population;
use super::surface::Surface;
use crate::error::Result;
use crate::kernel::Real;

/// How much of the Hessian a metric holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    /// Each feature's mean and variance: the data, standardised.
    Diagonal,
    /// A factor for each class of a softmax, without the terms between classes.
    Blocks,
    Full,
    /// The intercepts alone, in full.
    Intercepts,
}

/// The Hessian to estimate.
#[derive(Clone, Copy)]
pub(super) struct Curvature<'a, T> {
    pub surface: Surface<'a>,
    pub sample: &'a Population<'a, T>,
    pub params: &'a [f64],
    /// Added to every row's curvature, to keep steps short where the loss is straight.
    pub damping: f64,
}

pub(super) enum Metric {
    Diagonal(Diagonal),
    Factor(Factor),
}

impl Default for Metric {
    /// A metric of no directions, to stand in until the first is measured.
    fn default() -> Self {
        Self::Factor(Factor::default())
    }
}

impl Metric {
    pub fn measure<T: Real>(curvature: &Curvature<T>, detail: Detail) -> Result<Self> {
        match detail {
            Detail::Diagonal => Diagonal::measure(curvature).map(Self::Diagonal),
            _ => Factor::measure(curvature, detail).map(Self::Factor),
        }
    }

    /// Replaces `vector` by `P⁻¹·vector`. Weights that are not `free` stay at zero.
    pub fn solve(&self, vector: &mut [f64], free: Option<&[bool]>) {
        match self {
            Self::Diagonal(diagonal) => diagonal.solve(vector, free),
            Self::Factor(factor) => factor.solve(vector),
        }
    }

    /// `Σⱼ |params[j]|·√Pⱼⱼ`: the size of the terms that rounding acts on in a prediction.
    pub fn magnitude(&self, params: &[f64]) -> f64 {
        let norms = match self {
            Self::Diagonal(diagonal) => &diagonal.norms,
            Self::Factor(factor) => &factor.norms,
        };
        norms.iter().zip(params).map(|(norm, param)| norm * param.abs()).sum()
    }
}
