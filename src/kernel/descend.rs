//! The fused SGD step: for each dense row `x` in turn, `w ← (1 − η·l2)·w − η·ℓ′·x`.

use pulp::{Simd, WithSimd};

use super::lanes::{ByPrecision, MAX_LANES, before_tail, lanes, load, load_over, store, unpack};
use super::matrix::{Group, Rows};
use super::{Real, dispatch};
use crate::portable::*;

/// The rows that one trip through the loop handles.
const GROUP: usize = 4;

/// The numbers of each step in a run. They are prepared beforehand, so that the kernel has no cases to
/// tell apart.
#[derive(Clone, Debug, Default)]
pub struct StepTable {
    pub targets: Vec<f64>,
    pub offsets: Vec<f64>,
    /// The step size times the row's relative weight, with a minus sign.
    pub gains: Vec<f64>,
    /// The step size times the L2 penalty.
    pub decays: Vec<f64>,
    /// The kernel leaves one number from each step here.
    pub records: Vec<f64>,
}

impl StepTable {
    #[inline]
    pub fn columns(&mut self) -> [&mut Vec<f64>; 5] {
        let Self { targets, offsets, gains, decays, records } = self;
        [targets, offsets, gains, decays, records]
    }
}

/// A run of plain SGD steps on a linear model.
#[derive(Debug)]
pub struct Steps<'a, T> {
    /// Dense rows, each as long as the weights.
    pub values: &'a [T],
    pub rows: Rows<'a>,
    pub table: &'a mut StepTable,
    pub weights: &'a mut [T],
    pub intercept: Option<&'a mut T>,
}

impl<'a> ByPrecision for Steps<'a, ()> {
    type Of<T: 'static> = Steps<'a, T>;
}

impl<'a, T: Real> Steps<'a, T> {
    /// Takes the steps. From a prediction and a target, `evaluate` gives the number to record and the
    /// loss's derivative.
    #[inline(always)]
    pub fn run(self, evaluate: impl Fn(f64, f64) -> (f64, f64)) {
        dispatch(self.kernel(evaluate));
    }

    #[inline(always)]
    pub(super) fn kernel<F>(self, evaluate: F) -> Descend<'a, T, F> {
        let Self { values, rows, table, weights, intercept } = self;
        let bias = intercept.as_deref().map_or(0.0, |bias| bias.widen());
        let constant_feature = f64::from(intercept.is_some());
        let columns = table.columns().map(|column| &mut column[..rows.len()]);
        Descend { values, rows, columns, weights, intercept, bias, constant_feature, evaluate }
    }
}

pub struct Descend<'a, T, F> {
    values: &'a [T],
    rows: Rows<'a>,
    /// Those of the table, with one entry for each row.
    columns: [&'a mut [f64]; 5],
    weights: &'a mut [T],
    intercept: Option<&'a mut T>,
    /// The intercept while the steps last, and its feature, which is 0 if the model has none.
    bias: f64,
    constant_feature: f64,
    evaluate: F,
}

impl<T: Real, F: Fn(f64, f64) -> (f64, f64)> Descend<'_, T, F> {
    /// Takes `N` exact steps with one load of the weights to predict and one to update.
    ///
    /// One step at a time would wait for each update before the next dot product. Instead,
    /// `(w + c₁x₁)·x₂ = w·x₂ + c₁(x₁·x₂)` lets all the dot products start at once.
    #[inline(always)]
    fn trip<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        position: usize,
        ahead: usize,
        (tail, mask): (&mut T::Vector<S>, T::Vector<S>),
    ) {
        let values = self.values;
        let width = self.weights.len();
        let lanes = lanes::<S, T>();
        let whole = before_tail(width, lanes);
        let group = Group::<N>::new(values.len(), [width; 2], self.rows, position, ahead);
        let zero = T::broadcast(simd, T::zero());

        // `dots[i][i]` is `w·xᵢ`, and `dots[i][j]` is `xᵢ·xⱼ` for `j < i`.
        let mut dots = [[zero; N]; N];
        let mut ends = [zero; N];
        for i in 0..N {
            ends[i] = T::times(simd, load_over::<S, T>(values, group.starts[i] + whole), mask);
        }
        add_products::<S, T, N>(simd, &mut dots, ends, *tail);
        let mut at = 0;
        while at < whole {
            group.prefetch(values, false, at);
            let mut parts = [zero; N];
            // SAFETY: the weights and each row hold `width` numbers, and `whole` is at most that.
            unsafe {
                for i in 0..N {
                    parts[i] = load::<S, T>(values, group.starts[i] + at);
                }
                add_products::<S, T, N>(simd, &mut dots, parts, load::<S, T>(self.weights, at));
            }
            at += lanes;
        }
        for second_half in [false, true] {
            group.prefetch(values, second_half, whole);
            group.prefetch(values, second_half, whole + lanes - 1);
        }

        let mut totals = [[0.0; N]; N];
        for i in 0..N {
            for j in 0..i + 1 {
                totals[i][j] = T::total(simd, dots[i][j]);
            }
        }
        // After each row, the weights are `(1 − decay)·w + Σ factors[j]·xⱼ`.
        let mut decay = 0.0;
        let mut factors = [0.0; N];
        let [targets, offsets, gains, decays, records] = &mut self.columns;
        for i in 0..N {
            let at = position + i;
            // SAFETY: `at` is the position of a row, and each column has an entry for every row.
            let (target, offset, gain, own_decay, record) = unsafe {
                let [target, offset, gain, decay] = [&*targets, offsets, gains, decays];
                let entry = |column: &[f64]| *column.get_unchecked(at);
                (
                    entry(target),
                    entry(offset),
                    entry(gain),
                    entry(decay),
                    records.get_unchecked_mut(at),
                )
            };
            let mut prediction = f64::mul_add(1.0 - decay, totals[i][i], self.bias + offset);
            for j in 0..i {
                // The intercept has yet to take the last step, so that no sum has to wait for it.
                let product = totals[i][j] + if j + 1 == i { self.constant_feature } else { -0.0 };
                prediction = f64::mul_add(factors[j], product, prediction);
            }
            if i > 0 {
                self.bias = f64::mul_add(factors[i - 1], self.constant_feature, self.bias);
            }
            let slope;
            (*record, slope) = (self.evaluate)(prediction, target);
            decay = f64::mul_add(own_decay, 1.0 - decay, decay);
            for j in 0..N {
                factors[j] = if j < i { (1.0 - own_decay) * factors[j] } else { gain * slope };
            }
        }
        self.bias = f64::mul_add(factors[N - 1], self.constant_feature, self.bias);

        let shrinkage = T::broadcast(simd, T::narrow(-decay));
        let mut steps = [zero; N];
        for i in 0..N {
            steps[i] = T::broadcast(simd, T::narrow(factors[i]));
        }
        *tail = updated::<S, T, N>(simd, *tail, shrinkage, steps, ends);
        let mut at = 0;
        while at < whole {
            group.prefetch(values, true, at);
            let mut parts = [zero; N];
            // SAFETY: as above.
            unsafe {
                for i in 0..N {
                    parts[i] = load::<S, T>(values, group.starts[i] + at);
                }
                let w = load::<S, T>(self.weights, at);
                store::<S, T>(
                    self.weights,
                    at,
                    updated::<S, T, N>(simd, w, shrinkage, steps, parts),
                );
            }
            at += lanes;
        }
    }
}

/// The weights after `N` steps: `w + shrinkage·w + Σ steps[i]·x[i]`.
///
/// The small terms are summed first, so that rounding does not drop a faint penalty. The last step is
/// added last, because it is the last to be known.
#[inline(always)]
fn updated<S: Simd, T: Real, const N: usize>(
    simd: S,
    w: T::Vector<S>,
    shrinkage: T::Vector<S>,
    steps: [T::Vector<S>; N],
    x: [T::Vector<S>; N],
) -> T::Vector<S> {
    let mut change = T::times(simd, shrinkage, w);
    for i in 0..N - 1 {
        change = T::fused(simd, steps[i], x[i], change);
    }
    T::fused(simd, steps[N - 1], x[N - 1], T::plus(simd, w, change))
}

#[inline(always)]
fn add_products<S: Simd, T: Real, const N: usize>(
    simd: S,
    dots: &mut [[T::Vector<S>; N]; N],
    x: [T::Vector<S>; N],
    w: T::Vector<S>,
) {
    for i in 0..N {
        dots[i][i] = T::fused(simd, x[i], w, dots[i][i]);
        for j in 0..i {
            dots[i][j] = T::fused(simd, x[i], x[j], dots[i][j]);
        }
    }
}

impl<T: Real, F: Fn(f64, f64) -> (f64, f64)> WithSimd for Descend<'_, T, F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let len = self.rows.len();
        let width = self.weights.len();
        let whole = before_tail(width, lanes::<S, T>());
        let ahead = self.rows.ahead::<T>(width);
        // The last vector of weights stays in a register.
        let mut tail = load_over::<S, T>(self.weights, whole);
        let mask = load_over::<S, T>(&[T::one(); MAX_LANES][..width - whole], 0);
        for trip in 0..len / GROUP {
            self.trip::<S, GROUP>(simd, trip * GROUP, ahead, (&mut tail, mask));
        }
        for position in len - len % GROUP..len {
            self.trip::<S, 1>(simd, position, ahead, (&mut tail, mask));
        }
        self.weights[whole..].copy_from_slice(&unpack::<S, T>(tail)[..width - whole]);
        if let Some(intercept) = self.intercept {
            *intercept = T::narrow(self.bias);
        }
    }
}
