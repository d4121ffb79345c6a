//! Losses: how wrong one prediction is.

mod classification;
pub(crate) mod probe;
mod regression;
mod softmax;
mod tweedie;
mod vector;

pub(crate) use classification::sigmoid;
pub use classification::{HingeLoss, LogisticLoss};
pub use regression::{HuberLoss, PoissonLoss, QuantileLoss, SquaredLoss};
pub use softmax::Softmax;
pub(crate) use softmax::{cross_entropy, into_probabilities, softmax_curvature};
pub use tweedie::{GammaLoss, TweedieLoss};
pub use vector::{MultiOutput, VectorLoss};

use crate::error::Result;
use crate::kernel::{self, Real, Steps};
use crate::portable::*;

/// The cost `ℓ(p, y)` of predicting `p` when the target is `y`.
///
/// Implement [`value`](Self::value) and [`derivative`](Self::derivative). The loss then works with
/// every optimizer, through the same code as a built-in one. [`check::loss`](crate::check::loss)
/// tests that your two methods agree.
///
/// [`Online`](crate::Online) also needs the loss to be convex in `p`. [`Auto`](crate::Auto)
/// finds the shape of a loss by trying it, so your own hinge or squared loss is as fast as ours.
///
/// ```
/// use talweg::prelude::*;
///
/// /// √(1 + r²) − 1: like the squared loss near zero, like the absolute loss far away.
/// struct PseudoHuber;
///
/// impl Loss for PseudoHuber {
///     fn value(&self, prediction: f64, target: f64) -> f64 {
///         (prediction - target).hypot(1.0) - 1.0
///     }
///
///     fn derivative(&self, prediction: f64, target: f64) -> f64 {
///         (prediction - target) / (prediction - target).hypot(1.0)
///     }
/// }
///
/// let data = Dataset::from_rows(&[0.0_f64, 1.0, 2.0, 3.0], 1, &[1.1, 2.9, 4.9, 7.1])?;
/// let model = talweg::fit(&data, PseudoHuber)?;
/// assert!((model.weights()[0] - 2.0).abs() < 1e-3);
/// # Ok::<(), talweg::Error>(())
/// ```
pub trait Loss: Sync {
    /// The loss `ℓ(p, y)`.
    fn value(&self, prediction: f64, target: f64) -> f64;

    /// The derivative `∂ℓ/∂p`. At a kink, return any value between the slopes on its two sides.
    fn derivative(&self, prediction: f64, target: f64) -> f64;

    /// The value and the derivative together. Override this if they share costly work.
    #[inline]
    fn value_and_derivative(&self, prediction: f64, target: f64) -> (f64, f64) {
        (self.value(prediction, target), self.derivative(prediction, target))
    }

    /// The second derivative `∂²ℓ/∂p²`. By default it is a finite difference of the first.
    fn curvature(&self, prediction: f64, target: f64) -> f64 {
        // The loss has no known scale, so widen the interval until the difference beats rounding.
        let widest = 1e-4 * (prediction.abs() + target.abs());
        let mut reach = (1e-11 * prediction.abs()).max(1e-12 * widest).max(1e-100);
        loop {
            let low = prediction - reach;
            let high = prediction + reach;
            let left = self.derivative(low, target);
            let right = self.derivative(high, target);
            let resolved = (right - left).abs() > 1e-9 * left.abs().max(right.abs());
            let within = reach < if widest > 0.0 { widest } else { 1e-4 };
            if resolved || !within || !reach.is_finite() {
                return (right - left) / (high - low);
            }
            reach *= 100.0;
        }
    }

    /// Whether the loss is a negative log-likelihood, which
    /// [model-based standard errors](crate::Covariance::model_based) need. By default, only a loss that has
    /// [no dispersion](Self::has_dispersion) is taken for one.
    ///
    /// | the loss is | implement | the errors come from |
    /// | --- | --- | --- |
    /// | the likelihood as it stands | this | its second derivative |
    /// | the same, and you know its expected curvature | `expected_curvature`, and `has_dispersion` as false | that curvature |
    /// | the likelihood times an unknown dispersion | this, and `expected_curvature` | that curvature and Pearson's χ² |
    fn is_likelihood(&self) -> bool {
        !self.has_dispersion()
    }

    /// For a [likelihood](Self::is_likelihood): the mean of the [curvature](Self::curvature) over the targets that
    /// this prediction leads one to expect.
    fn expected_curvature(&self, _prediction: f64) -> Option<f64> {
        None
    }

    /// For a [likelihood](Self::is_likelihood) with an expected curvature: whether it has a dispersion to estimate,
    /// such as the variance of normal noise. If not, the prediction fixes the variance, as for counts and classes.
    fn has_dispersion(&self) -> bool {
        true
    }

    /// Whether the loss is defined for this target. By default, every target is accepted. No other
    /// method is ever called with a target that this one refuses.
    #[inline]
    fn accepts(&self, _target: f64) -> bool {
        true
    }

    /// Whether targets are two classes, which must then be labelled 0/1 or −1/+1.
    fn is_binary(&self) -> bool {
        false
    }

    /// Checks the loss's own settings, before any training.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// [`value_and_derivative`](Self::value_and_derivative) for a block of rows. It replaces each
    /// prediction by the derivative, and writes the loss to `values`. Batches, `Auto` and `Online`
    /// spend much of their time here.
    ///
    /// The default loop becomes vector instructions if your methods are plain arithmetic. The
    /// standard library's `exp` and `ln` prevent that. Those of [`simd`](crate::simd) do not, so
    /// override this method to use them, as [`LogisticLoss`] does. [`check::loss`](crate::check::loss)
    /// tests that it agrees with your other methods.
    ///
    /// ```
    /// use talweg::{Loss, check, simd};
    ///
    /// /// AdaBoost's loss, for the labels −1 and 1.
    /// struct Exponential;
    ///
    /// impl Loss for Exponential {
    ///     fn value(&self, prediction: f64, label: f64) -> f64 {
    ///         (-label * prediction).exp()
    ///     }
    ///
    ///     fn derivative(&self, prediction: f64, label: f64) -> f64 {
    ///         -label * self.value(prediction, label)
    ///     }
    ///
    ///     fn evaluate_block(&self, predictions: &mut [f64], labels: &[f64], values: &mut [f64]) {
    ///         simd::vectorized(
    ///             #[inline(always)]
    ///             move || {
    ///                 for ((prediction, label), value) in predictions.iter_mut().zip(labels).zip(values) {
    ///                     *value = simd::exp(-label * *prediction);
    ///                     *prediction = -label * *value;
    ///                 }
    ///             },
    ///         );
    ///     }
    ///
    ///     fn prefers_blocks(&self) -> bool {
    ///         true
    ///     }
    /// }
    ///
    /// assert!(check::loss(&Exponential, 0.3, -1.0).passed());
    /// ```
    fn evaluate_block(&self, predictions: &mut [f64], targets: &[f64], values: &mut [f64]) {
        kernel::vectorized(
            #[inline(always)]
            move || {
                for ((prediction, &target), value) in
                    predictions.iter_mut().zip(targets).zip(values)
                {
                    (*value, *prediction) = self.value_and_derivative(*prediction, target);
                }
            },
        );
    }

    /// Like [`evaluate_block`](Self::evaluate_block), without the values. `Online` uses it.
    fn differentiate_block(&self, predictions: &mut [f64], targets: &[f64]) {
        kernel::vectorized(
            #[inline(always)]
            move || {
                for (prediction, &target) in predictions.iter_mut().zip(targets) {
                    *prediction = self.derivative(*prediction, target);
                }
            },
        );
    }

    /// [`curvature`](Self::curvature) for a block of rows. `Auto` uses it.
    fn curvature_block(&self, predictions: &[f64], targets: &[f64], curvatures: &mut [f64]) {
        for ((curvature, &prediction), &target) in
            curvatures.iter_mut().zip(predictions).zip(targets)
        {
            *curvature = self.curvature(prediction, target);
        }
    }

    /// Whether [`evaluate_block`](Self::evaluate_block) is much faster than single rows. Plain SGD then
    /// takes only the derivative in each step, and finds the losses that it reports a block at a time.
    #[inline]
    fn prefers_blocks(&self) -> bool {
        false
    }

    /// This method and those below hold hot loops, and affect only speed. As trait methods, they are
    /// compiled for each loss, even one behind `dyn Loss`.
    #[doc(hidden)]
    fn descend_f32(&self, steps: Steps<f32>) {
        descend(self, steps);
    }

    #[doc(hidden)]
    fn descend_f64(&self, steps: Steps<f64>) {
        descend(self, steps);
    }

    #[doc(hidden)]
    fn accepts_all(&self, targets: &[f64]) -> bool {
        targets.iter().fold(true, |all, &target| all & self.accepts(target))
    }
}

/// Takes the steps. Each records its loss, or its prediction if the loss prefers blocks.
#[inline(always)]
fn descend<T: Real>(loss: &(impl Loss + ?Sized), steps: Steps<T>) {
    steps.run(
        #[inline(always)]
        |prediction, target| match loss.prefers_blocks() {
            true => (prediction, loss.derivative(prediction, target)),
            false => loss.value_and_derivative(prediction, target),
        },
    );
}

/// Pointers forward everything, so that the loss behind them keeps its compiled loops.
macro_rules! forward_loss {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<L: Loss + ?Sized> Loss for $pointer {
            fn value(&self, prediction: f64, target: f64) -> f64 {
                (**self).value(prediction, target)
            }
            fn derivative(&self, prediction: f64, target: f64) -> f64 {
                (**self).derivative(prediction, target)
            }
            fn value_and_derivative(&self, prediction: f64, target: f64) -> (f64, f64) {
                (**self).value_and_derivative(prediction, target)
            }
            fn curvature(&self, prediction: f64, target: f64) -> f64 {
                (**self).curvature(prediction, target)
            }
            fn expected_curvature(&self, prediction: f64) -> Option<f64> {
                (**self).expected_curvature(prediction)
            }
            fn is_likelihood(&self) -> bool {
                (**self).is_likelihood()
            }
            fn has_dispersion(&self) -> bool {
                (**self).has_dispersion()
            }
            fn accepts(&self, target: f64) -> bool {
                (**self).accepts(target)
            }
            fn is_binary(&self) -> bool {
                (**self).is_binary()
            }
            fn validate(&self) -> Result<()> {
                (**self).validate()
            }
            fn evaluate_block(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
                (**self).evaluate_block(outputs, targets, values)
            }
            fn differentiate_block(&self, predictions: &mut [f64], targets: &[f64]) {
                (**self).differentiate_block(predictions, targets)
            }
            fn prefers_blocks(&self) -> bool {
                (**self).prefers_blocks()
            }
            fn descend_f32(&self, steps: Steps<f32>) {
                (**self).descend_f32(steps)
            }
            fn descend_f64(&self, steps: Steps<f64>) {
                (**self).descend_f64(steps)
            }
            fn curvature_block(&self, predictions: &[f64], targets: &[f64], second: &mut [f64]) {
                (**self).curvature_block(predictions, targets, second)
            }
            fn accepts_all(&self, targets: &[f64]) -> bool {
                (**self).accepts_all(targets)
            }
        }
    )*};
}

forward_loss!(&L, Box<L>);
