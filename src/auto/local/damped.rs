//! Levenberg and Marquardt's step, with the damping rule of Nielsen (1999).

use super::landscape::Landscape;
use super::quadratic::{Curvature, Position};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::ErasedModel;
use crate::portable::*;

/// The usual first damping.
const FIRST_DAMPING: f64 = 1e-3;
/// After a step that gained all that it promised, the damping falls to this fraction.
const FASTEST_EASING: f64 = 0.03;
/// A step may shrink a parameter's curvature to this fraction, beyond the fall of the objective. One that
/// shrinks it further has jumped to a plateau, from which no gradient leads back.
const LEAST_KEPT_CURVATURE: f64 = 1e-3;
/// The most trials for one step. The damping has then grown by a factor of over 10¹⁰⁰.
const MAX_TRIALS: usize = 26;

pub struct Marquardt {
    damping: f64,
    /// The largest curvature that each parameter has had. Damping in proportion to that is free of units
    /// (Moré, 1978).
    pub largest: Vec<f64>,
}

/// A step that was taken.
pub struct Accepted {
    pub position: Position,
    pub curvature: Curvature,
    pub fall: f64,
}

impl Marquardt {
    pub fn new(curvature: &Curvature) -> Self {
        Self { damping: FIRST_DAMPING, largest: curvature.diagonal.clone() }
    }

    pub fn note(&mut self, curvature: &Curvature) {
        self.largest
            .iter_mut()
            .zip(&curvature.diagonal)
            .for_each(|(most, own)| *most = most.max(*own));
    }

    /// Tries ever shorter steps until one lowers the objective. It gives up once they promise no more than
    /// the `goal`.
    pub fn step<T: Real>(
        &mut self,
        (landscape, model): (&mut Landscape<T>, &mut dyn ErasedModel<T>),
        (from, curvature): (&Position, &Curvature),
        goal: f64,
    ) -> Result<Option<Accepted>> {
        let noise = landscape.noise(from, curvature);
        let first_damping = self.damping;
        let mut growth = 2.0;
        for _ in 0..MAX_TRIALS {
            let damping = |at: usize| self.damping * self.largest[at];
            let proposal =
                curvature.step(&from.params, &from.gradient, &landscape.corners, damping);
            if proposal.gain <= goal && self.damping > first_damping {
                break;
            } else if proposal.gain <= goal {
                return self.step_undamped((landscape, model), (from, curvature), goal);
            }
            let (position, found) = landscape.measure(model, proposal.params)?;
            let fall = landscape.fall(from, &position, noise);
            let least_kept = LEAST_KEPT_CURVATURE * (found.scale / curvature.scale).min(1.0);
            let is_kept = |(new, old): (&f64, &f64)| *new >= least_kept * old;
            if fall > 0.0 && found.diagonal.iter().zip(&curvature.diagonal).all(is_kept) {
                let easing = 1.0 - (2.0 * fall / proposal.gain - 1.0).powi(3);
                self.damping = (self.damping * easing.max(FASTEST_EASING)).max(f64::MIN_POSITIVE);
                return Ok(Some(Accepted { position, curvature: found, fall }));
            }
            self.damping *= growth;
            growth *= 2.0;
        }
        self.damping = first_damping;
        Ok(None)
    }

    /// The damping alone has made the step negligible, so it is eased until the step is not.
    fn step_undamped<T: Real>(
        &mut self,
        (landscape, model): (&mut Landscape<T>, &mut dyn ErasedModel<T>),
        (from, curvature): (&Position, &Curvature),
        goal: f64,
    ) -> Result<Option<Accepted>> {
        let gain = |damping: f64| {
            curvature
                .step(&from.params, &from.gradient, &landscape.corners, |at| {
                    damping * self.largest[at]
                })
                .gain
        };
        if gain(0.0) <= goal {
            return Ok(None);
        }
        let mut eased =
            core::iter::successors(Some(self.damping), |damping| Some(damping * FASTEST_EASING))
                .take_while(|damping| damping.is_normal());
        let Some(damping) = eased.find(|&damping| gain(damping) > goal) else { return Ok(None) };
        self.damping = damping;
        self.step((landscape, model), (from, curvature), goal)
    }
}
