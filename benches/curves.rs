//! Fitting a curve by least squares: as a formula, with derivatives by hand, and with the
//! levenberg-marquardt crate. All three have the same start and their default settings.

use std::array;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra_of_peer as peer;
use talweg::formula::{Curve, DualNum};
use talweg::nalgebra::{DVectorView, DVectorViewMut};
use talweg::prelude::*;
use talweg::synthetic;

/// A curve's value at `x`, and its gradient.
trait ByHand<const N: usize>: Fn(&[f64; N], f64) -> (f64, [f64; N]) + Copy + Sync {}

impl<const N: usize, F: Fn(&[f64; N], f64) -> (f64, [f64; N]) + Copy + Sync> ByHand<N> for F {}

/// A model as users write it, with only the required methods.
#[derive(Clone)]
struct HandModel<F, const N: usize>(F, [f64; N]);

impl<F: ByHand<N>, const N: usize> Model for HandModel<F, N> {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        1
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.1.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.1.as_mut_slice().into()
    }

    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        outputs[0] = (self.0)(&self.1, x.get(0)).0;
    }

    fn backward(&self, x: Row, derivatives: DVectorView<f64>, mut sum: DVectorViewMut<f64>) {
        let (_, gradient) = (self.0)(&self.1, x.get(0));
        (0..N).for_each(|at| sum[at] += derivatives[0] * gradient[at]);
    }
}

struct PeerProblem<'a, F, const N: usize> {
    model: HandModel<F, N>,
    x: &'a [f64],
    y: &'a [f64],
}

impl<F: ByHand<N>, const N: usize> LeastSquaresProblem<f64, peer::Dyn, peer::Const<N>>
    for PeerProblem<'_, F, N>
{
    type ResidualStorage = peer::Owned<f64, peer::Dyn>;
    type JacobianStorage = peer::Owned<f64, peer::Dyn, peer::Const<N>>;
    type ParameterStorage = peer::Owned<f64, peer::Const<N>>;

    fn set_params(&mut self, params: &peer::SVector<f64, N>) {
        self.model.1 = (*params).into();
    }

    fn params(&self) -> peer::SVector<f64, N> {
        self.model.1.into()
    }

    fn residuals(&self) -> Option<peer::DVector<f64>> {
        let HandModel(curve, params) = &self.model;
        let residuals = self.x.iter().zip(self.y).map(|(&x, y)| curve(params, x).0 - y);
        Some(Vec::from_iter(residuals).into())
    }

    fn jacobian(&self) -> Option<peer::OMatrix<f64, peer::Dyn, peer::Const<N>>> {
        let HandModel(curve, params) = &self.model;
        let mut jacobian = peer::OMatrix::<f64, peer::Dyn, peer::Const<N>>::zeros(self.x.len());
        for (row, &x) in self.x.iter().enumerate() {
            let (_, gradient) = curve(params, x);
            (0..N).for_each(|at| jacobian[(row, at)] = gradient[at]);
        }
        Some(jacobian)
    }
}

/// The curve's size is fixed for each call, since the peer's solver cannot be generic over it.
macro_rules! compare {
    ($criterion:expr, $name:expr, $truth:expr, $by_hand:expr, $formula:expr) => {
        for rows in [200, 1_000_000] {
            let (x, y) = rows_on($by_hand, $truth, rows);
            let start = array::from_fn(|at| $truth[at] * [1.3, 0.8][at % 2]);
            let (by_hand, formula) = (HandModel($by_hand, start), Curve::new(start, $formula));
            let solve_by_peer = || {
                let problem = PeerProblem { model: by_hand.clone(), x: &x, y: &y };
                LevenbergMarquardt::new().minimize(problem).0.model.1[0]
            };
            let found = [fit(formula, &x, &y), fit(by_hand.clone(), &x, &y)];
            assert!(found.iter().all(|first| (first / solve_by_peer() - 1.0).abs() < 1e-6));

            let mut group = $criterion.benchmark_group(format!("{}, {rows} rows", $name));
            group.sampling_mode(SamplingMode::Flat);
            group.bench_function("formula", |bencher| bencher.iter(|| fit(formula, &x, &y)));
            group
                .bench_function("by hand", |bencher| bencher.iter(|| fit(by_hand.clone(), &x, &y)));
            group.bench_function("levenberg-marquardt", |bencher| bencher.iter(solve_by_peer));
        }
    };
}

fn rows_on<const N: usize>(
    curve: impl ByHand<N>,
    truth: [f64; N],
    rows: usize,
) -> (Vec<f64>, Vec<f64>) {
    let (noise, _) = synthetic::regression(rows, 0, 0).unwrap();
    let x = Vec::from_iter((0..rows).map(|row| 10.0 * row as f64 / rows as f64));
    let y = x
        .iter()
        .zip(noise.targets())
        .map(|(&x, noise)| curve(&truth, x).0 + 0.05 * noise)
        .collect();
    (x, y)
}

/// Returns the first parameter.
fn fit(mut model: impl Model<Scalar = f64>, x: &[f64], y: &[f64]) -> f64 {
    let data = Dataset::from_rows(x, 1, y).unwrap();
    assert!(
        Auto::new().fit(&mut model, &data, &SquaredLoss, Auto::MAX_EPOCHS).unwrap().converged()
    );
    model.params()[0]
}

#[inline(always)]
fn saturation(&[top, half]: &[f64; 2], x: f64) -> (f64, [f64; 2]) {
    let inverse = 1.0 / (half + x);
    (top * x * inverse, [x * inverse, -top * x * inverse * inverse])
}

#[inline(always)]
fn decay(&[size, rate, floor]: &[f64; 3], x: f64) -> (f64, [f64; 3]) {
    let left = (-rate * x).exp();
    (size * left + floor, [left, -size * x * left, 1.0])
}

#[inline(always)]
fn two_peaks(&[a, b, c, d, e, f, g, h]: &[f64; 8], x: f64) -> (f64, [f64; 8]) {
    let peak = |height: f64, centre: f64, width: f64| {
        let z = (x - centre) / width;
        let shape = (-z * z).exp();
        let by_centre = 2.0 * height * shape * z / width;
        [height * shape, shape, by_centre, by_centre * z]
    };
    let (first, second) = (peak(a, b, c), peak(d, e, f));
    (
        first[0] + second[0] + g + h * x,
        [first[1], first[2], first[3], second[1], second[2], second[3], 1.0, x],
    )
}

fn curves(criterion: &mut Criterion) {
    compare!(criterion, "saturation", [3.0, 2.0], saturation, |[top, half], [x]| top * x
        / (half + x));
    compare!(criterion, "decay", [3.0, 0.6, 1.0], decay, |[size, rate, floor], [x]| size
        * (-rate * x).exp()
        + floor);
    compare!(
        criterion,
        "two peaks",
        [3.0, 2.0, 0.8, 2.0, 5.0, 1.5, 1.0, 0.1],
        two_peaks,
        |[a, b, c, d, e, f, g, h], [x]| {
            let (first, second) = ((x - b) / c, (x - e) / f);
            a * (-first * first).exp() + d * (-second * second).exp() + g + h * x
        }
    );
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500));
    targets = curves
}
criterion_main!(benches);
