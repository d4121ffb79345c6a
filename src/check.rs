//! Tests for your own [`Loss`] or [`Model`]: derivatives against finite differences.
//!
//! ```
//! use talweg::prelude::*;
//!
//! struct Careless;
//!
//! impl Loss for Careless {
//!     fn value(&self, p: f64, y: f64) -> f64 {
//!         (p - y).powi(2)
//!     }
//!
//!     fn derivative(&self, p: f64, y: f64) -> f64 {
//!         p - y
//!     } // a factor of 2 is missing
//! }
//!
//! assert!(talweg::check::loss(&SquaredLoss, 0.3, 1.0).passed());
//! assert!(!talweg::check::loss(&Careless, 0.3, 1.0).passed());
//! ```

use core::fmt;

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::data::Source;
use crate::error::{Error, Result, same_count};
use crate::kernel::{self, Real};
use crate::loss::Loss;
use crate::model::{Model, params_of};
use crate::numeric::shuffle::generator;
use crate::objective::Objective;
use crate::portable::*;

/// A derivative as the code gives it, and as differences of the value give it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// From `derivative` or `backward`.
    pub analytic: f64,
    /// From central differences, at the step size that agreed best.
    pub numeric: f64,
    /// Their difference plus the possible rounding error, divided by the larger of the two.
    pub relative_error: f64,
    tolerance: f64,
}

impl Comparison {
    /// Whether the two agree: to 1e-6, or to 1e-3 for an `f32` model.
    pub fn passed(&self) -> bool {
        self.relative_error <= self.tolerance
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { analytic, numeric, relative_error, .. } = self;
        let verdict = if self.passed() { "agrees with" } else { "DISAGREES with" };
        write!(f, "derivative {analytic:.6e} {verdict} finite differences {numeric:.6e}")?;
        write!(f, " (relative error {relative_error:.1e})")
    }
}

/// Checks a loss's derivative at one prediction, which should not be at a kink. It also checks
/// `value_and_derivative` and the block methods, and reports the first that disagrees.
pub fn loss(loss: &dyn Loss, prediction: f64, target: f64) -> Comparison {
    let scale = if prediction == 0.0 { 1.0 } else { prediction.abs() };
    let check = |both: &dyn Fn(f64) -> (f64, f64)| {
        let around = |step: f64| {
            let low = prediction - step * scale;
            let high = prediction + step * scale;
            Difference {
                step,
                middle: both(prediction).0,
                low: both(low).0,
                high: loss.value(high, target),
                width: high - low,
                analytic: both(prediction).1,
            }
        };
        best(STEPS.map(around), 1e-6)
    };
    let apart = check(&|p| (loss.value(p, target), loss.derivative(p, target)));
    let joint = check(&|p| loss.value_and_derivative(p, target));
    let in_block = check(&|p| {
        let [mut slope, mut value] = [[p], [0.0]];
        loss.evaluate_block(&mut slope, &[target], &mut value);
        (value[0], slope[0])
    });
    let slope_in_block = check(&|p| {
        let mut slope = [p];
        loss.differentiate_block(&mut slope, &[target]);
        (loss.value(p, target), slope[0])
    });
    let worse = |a: Comparison, b: Comparison| if a.passed() && !b.passed() { b } else { a };
    [joint, in_block, slope_in_block].into_iter().fold(apart, worse)
}

/// Checks the gradient of the whole objective `E` at the model's parameters: `∇E·v` against
/// `(E(w + hv) − E(w − hv)) / 2h`, along a random direction `v`. The model ends as it began.
///
/// Use parameters that are not all zero, since many mistakes vanish there.
///
/// # Errors
/// If `backward` writes outside the [active parameters](Model::active_params), if the
/// [batch methods](Model::forward_batch) disagree with those for single rows, or as for [`Model::loss`].
pub fn gradient<M: Model>(
    model: &mut M,
    data: &dyn Source<M::Scalar>,
    loss: &dyn Objective,
    seed: u64,
) -> Result<Comparison> {
    let (middle, gradient) = model.loss_and_gradient(data, loss)?;
    check_active_params(model, data)?;
    check_batch_methods(model, data, seed)?;
    let start = params_of(model).to_vec();
    let mut rng = generator(seed, 0);
    let scale = |w: f64| if w == 0.0 { 1.0 } else { w.abs() };
    let direction: Vec<f64> =
        start.iter().map(|w| scale(w.widen()) * rng.sample::<f64, _>(StandardNormal)).collect();
    // The objective at a step along the direction, and `∇E·w` at the rounded parameters.
    let mut at = |step: f64| {
        let moved =
            start.iter().zip(&direction).map(|(w, v)| M::Scalar::narrow(w.widen() + step * v));
        model.params_mut().iter_mut().zip(moved).for_each(|(param, value)| *param = value);
        let changes =
            params_of(model).iter().zip(&start).map(|(new, old)| new.widen() - old.widen());
        let linear: f64 = changes.zip(&gradient).map(|(change, slope)| change * slope).sum();
        let value = model.loss(data, loss);
        model.params_mut().copy_from_slice(&start);
        value.map(|value| (value, linear))
    };
    let single = size_of::<M::Scalar>() < 8;
    let mut differences = Vec::new();
    // The smallest steps would not change an `f32` at all.
    for step in STEPS.into_iter().filter(|&step| !single || step > 1e-6) {
        let (low, before) = at(-step)?;
        let (high, after) = at(step)?;
        let width = 2.0 * step;
        differences.push(Difference {
            step,
            middle,
            low,
            high,
            width,
            analytic: (after - before) / width,
        });
    }
    Ok(best(differences, tolerance::<M>()))
}

fn tolerance<M: Model>() -> f64 {
    if size_of::<M::Scalar>() < 8 { 1e-3 } else { 1e-6 }
}

/// This many rows of each chunk are tried singly. Each costs a whole gradient.
const ROWS: usize = 16;

fn check_batch_methods<M: Model>(model: &M, data: &dyn Source<M::Scalar>, seed: u64) -> Result<()> {
    let compare = |method, single: &[f64], batch: &[f64]| {
        let differences = Vec::from_iter(single.iter().zip(batch).map(|(a, b)| a - b));
        let allowed = tolerance::<M>() * kernel::largest(single);
        match differences.iter().all(|difference| difference.abs() <= allowed) {
            true => Ok(()),
            false => {
                let relative_error = kernel::largest(&differences) / kernel::largest(single);
                Err(Error::BatchMethod { method, relative_error })
            }
        }
    };
    let mut rng = generator(seed, 1);
    let mut activations = Vec::new();
    data.scan(&mut |chunk| {
        let rows = Vec::from_iter(chunk.rows().take(ROWS));
        if rows[0].indices.is_some() || model.n_features() == 0 {
            return Ok(());
        }
        let x = DMatrix::from_fn(model.n_features(), rows.len(), |j, at| rows[at].get(j));
        let mut draw =
            || DMatrix::from_fn(model.n_outputs(), rows.len(), |_, _| rng.sample(StandardNormal));
        let derivatives: DMatrix<f64> = draw();
        // The outputs start at random, which shows one that is added to or left unwritten.
        let mut outputs = [draw(), draw()];
        let mut gradients = [(); 2].map(|()| DVector::zeros(model.params().len()));
        for (at, &row) in rows.iter().enumerate() {
            model.forward(row, outputs[0].column_mut(at));
            model.backward(row, derivatives.column(at), gradients[0].as_view_mut());
        }
        // Minus half of the gradient is there already, which shows one that is replaced.
        gradients[1] = -&gradients[0] / 2.0;
        gradients[0] /= 2.0;
        model.forward_batch(x.as_view(), outputs[1].as_view_mut(), &mut activations);
        compare("forward", outputs[0].as_slice(), outputs[1].as_slice())?;
        model.backward_batch(
            x.as_view(),
            derivatives.as_view(),
            &mut activations,
            gradients[1].as_view_mut(),
        );
        compare("backward", gradients[0].as_slice(), gradients[1].as_slice())
    })
}

fn check_active_params<M: Model>(model: &M, data: &dyn Source<M::Scalar>) -> Result<()> {
    let derivatives = DVector::repeat(model.n_outputs(), 1.0);
    data.scan(&mut |chunk| {
        chunk.rows().take(ROWS).try_for_each(|x| {
            let mut gradient = DVector::zeros(model.params().len());
            model.backward(x, derivatives.as_view(), gradient.as_view_mut());
            model.active_params(x, &mut |range| gradient.rows_range_mut(range).fill(0.0));
            same_count(
                "slopes outside `active_params`",
                0,
                gradient.iter().filter(|&&slope| slope != 0.0).count(),
            )
        })
    })
}

/// No one step size suits every function, so several are tried. The long ones serve a loss that is
/// large beside its change.
const STEPS: [f64; 17] =
    [1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8];

/// Steps up to this show how the function bends near the point.
const LOCAL: f64 = 1e-2;

struct Difference {
    step: f64,
    middle: f64,
    low: f64,
    high: f64,
    width: f64,
    analytic: f64,
}

fn best(differences: impl IntoIterator<Item = Difference>, tolerance: f64) -> Comparison {
    let mut best = Comparison {
        analytic: f64::NAN,
        numeric: f64::NAN,
        relative_error: f64::INFINITY,
        tolerance,
    };
    for Difference { step, middle, low, high, width, analytic } in differences {
        let numeric = (high - low) / width;
        // A step that rounding swamps proves nothing, so the rounding counts against it.
        let error =
            (analytic - numeric).abs() + 4.0 * f64::EPSILON * (low.abs() + high.abs()) / width;
        // At a minimum, the slopes on either side are the only measure.
        let bend = if step <= LOCAL { (low + high - 2.0 * middle).abs() / width } else { 0.0 };
        let flat =
            analytic == 0.0 && low == middle && high == middle && (step >= LOCAL || middle == 0.0);
        let relative_error =
            if flat { 0.0 } else { error / analytic.abs().max(numeric.abs()).max(bend) };
        if relative_error < best.relative_error || best.numeric.is_nan() {
            let relative_error =
                if relative_error.is_nan() { f64::INFINITY } else { relative_error };
            best = Comparison { analytic, numeric, relative_error, tolerance };
        }
    }
    best
}
