//! A model from a formula.

use core::{array, fmt, slice};

use nalgebra::{DMatrixViewMut, DVectorView, DVectorViewMut};
use num_dual::Dual64;

use crate::data::Row;
use crate::model::Model;

/// The step of a central difference, as a fraction of the parameter. It leaves about ten digits.
const DIFFERENCE: f64 = 6e-6;

/// A [`Model`] whose prediction is a formula of `N` parameters and `D` features.
///
/// ```
/// use talweg::formula::Curve;
/// use talweg::prelude::*;
///
/// // The fourth rate is an outlier.
/// let data = Dataset::from_rows(&[1.0, 2.0, 4.0, 6.0, 8.0, 18.0], 1, &[2.0, 3.0, 4.0, 9.0, 4.8, 5.4])?;
/// let mut curve = Curve::new([1.0, 1.0], |[top, half], [x]| top * x / (half + x));
/// let report = Auto::new().fit(&mut curve, &data, &QuantileLoss::new(0.5), Auto::MAX_EPOCHS)?;
/// report.require_convergence()?;
/// assert!((curve.predict_one([10.0])? - 5.0).abs() < 1e-6);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Curve<F, const N: usize, const D: usize> {
    /// The parameters.
    pub values: [f64; N],
    formula: F,
}

/// What a [`Curve`]'s formula returns: one prediction, or an array of them.
pub trait Predictions: Copy {
    /// How many there are.
    const COUNT: usize;
    /// All zero.
    const ZERO: Self;

    /// All of them.
    fn as_slice(&self) -> &[Dual64];
}

impl Predictions for Dual64 {
    const COUNT: usize = 1;
    const ZERO: Self = Self { re: 0.0, eps: 0.0 };

    #[inline(always)]
    fn as_slice(&self) -> &[Self] {
        slice::from_ref(self)
    }
}

impl<const K: usize> Predictions for [Dual64; K] {
    const COUNT: usize = K;
    const ZERO: Self = [<Dual64 as Predictions>::ZERO; K];

    #[inline(always)]
    fn as_slice(&self) -> &[Dual64] {
        self
    }
}

impl<F, P, const N: usize, const D: usize> Curve<F, N, D>
where
    F: Fn([Dual64; N], [Dual64; D]) -> P + Sync,
    P: Predictions,
{
    /// `formula` takes the parameters and a row's features. A fit begins at `start`, and finds the
    /// minimum that is downhill from there.
    pub fn new(start: [f64; N], formula: F) -> Self {
        const { assert!(N > 0, "a curve needs a parameter") };
        Self { values: start, formula }
    }

    #[inline]
    fn at(&self, params: [f64; N], x: Row) -> P {
        (self.formula)(params.map(Dual64::from), array::from_fn(|feature| x.get(feature).into()))
    }

    /// Shows `visit` the number, the value and the gradient of each prediction.
    ///
    /// The formula runs once for each parameter. The compiler shares what those runs have in common, such
    /// as calls of `exp`, which makes this several times faster than dual numbers that hold whole gradients.
    #[inline]
    fn differentiate(&self, x: Row, mut visit: impl FnMut(usize, f64, [f64; N])) {
        let (values, features) = (self.values, array::from_fn(|feature| x.get(feature).into()));
        let mut by_param = [P::ZERO; N];
        for (at, predictions) in by_param.iter_mut().enumerate() {
            let params = array::from_fn(|other| Dual64::new(values[other], f64::from(other == at)));
            *predictions = (self.formula)(params, features);
        }
        for (output, first) in by_param.iter().take(1).flat_map(P::as_slice).enumerate() {
            let gradient: [f64; N] = array::from_fn(|at| by_param[at].as_slice()[output].eps);
            let is_finite = gradient.iter().sum::<f64>().is_finite();
            visit(output, first.re, if is_finite { gradient } else { self.differences(x, output) });
        }
    }

    /// The chain rule can meet 0·∞ where the formula itself is smooth, as `xᵇ` is at `x = 0`.
    #[cold]
    fn differences(&self, x: Row, output: usize) -> [f64; N] {
        array::from_fn(|at| {
            let step = DIFFERENCE * if self.values[at] == 0.0 { 1.0 } else { self.values[at] };
            let [above, below] = [step, -step].map(|step| {
                let mut params = self.values;
                params[at] += step;
                self.at(params, x).as_slice()[output].re
            });
            (above - below) / (2.0 * step)
        })
    }
}

impl<F, P, const N: usize, const D: usize> Model for Curve<F, N, D>
where
    F: Fn([Dual64; N], [Dual64; D]) -> P + Sync,
    P: Predictions,
{
    type Scalar = f64;

    fn n_features(&self) -> usize {
        D
    }

    fn n_outputs(&self) -> usize {
        P::COUNT
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.values.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.values.as_mut_slice().into()
    }

    #[inline]
    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        let predictions = self.at(self.values, x);
        predictions
            .as_slice()
            .iter()
            .enumerate()
            .for_each(|(k, prediction)| outputs[k] = prediction.re);
    }

    #[inline]
    fn backward(&self, x: Row, derivatives: DVectorView<f64>, mut sum: DVectorViewMut<f64>) {
        self.differentiate(x, |output, _, gradient| {
            (0..N).for_each(|at| sum[at] += derivatives[output] * gradient[at]);
        });
    }

    #[inline]
    fn linearize(&self, x: Row, mut outputs: DVectorViewMut<f64>, mut sums: DMatrixViewMut<f64>) {
        self.differentiate(x, |output, value, gradient| {
            outputs[output] = value;
            (0..N).for_each(|at| sums[(at, output)] += gradient[at]);
        });
    }
}

impl<F, const N: usize, const D: usize> fmt::Debug for Curve<F, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Curve").field(&self.values).finish()
    }
}
