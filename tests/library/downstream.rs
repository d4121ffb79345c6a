//! The four traits, implemented outside the crate and mixed with the built-in parts.

use talweg::nalgebra::{DVectorView, DVectorViewMut};
use talweg::prelude::*;
use talweg::{Epoch, Result, check};

use crate::reference::{minimum, minimum_over_pairs};
use crate::support::*;

const SQUARED: Bare = Bare(|p, y| 0.5 * (p - y) * (p - y), |p, y| p - y);
const LOGISTIC: Bare = Bare(|p, y| (-y * p).exp().ln_1p(), |p, y| -y / (1.0 + (y * p).exp()));
const PSEUDO_HUBER: Bare =
    Bare(|p, y| (p - y).hypot(1.0) - 1.0, |p, y| (p - y) / (p - y).hypot(1.0));
const ABSOLUTE: Bare = Bare(|p, y| (p - y).abs(), |p, y| (p - y).signum());

/// `w·x + b`, through none of the linear kernels. With `slip`, its gradient is wrong.
struct Affine {
    params: Vec<f64>,
    slip: f64,
}

impl Model for Affine {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        self.params.len() - 1
    }

    fn n_penalized(&self) -> usize {
        self.n_features()
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.params.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.params.as_mut_slice().into()
    }

    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        outputs[0] = x.dot(&self.params) + self.params[self.n_features()];
    }

    fn backward(&self, x: Row, derivatives: DVectorView<f64>, mut gradient: DVectorViewMut<f64>) {
        x.add_to(gradient.as_mut_slice(), derivatives[0]);
        gradient[self.n_features()] += derivatives[0] * (1.0 + self.slip);
    }
}

struct Descent(f64);

impl<M: Model<Scalar = f64>> Optimizer<M> for Descent {
    fn epoch(&mut self, model: &mut M, data: &dyn Source, loss: &dyn Objective) -> Result<Epoch> {
        let (value, gradient) = model.loss_and_gradient(data, loss)?;
        model.params_mut().iter_mut().zip(&gradient).for_each(|(w, slope)| *w -= self.0 * slope);
        Ok(Epoch::new(value, 1))
    }
}

#[test]
fn an_optimizer_of_ones_own_matches_gradient_descent() {
    let data = Examples::draw(100, 5, 1.0, 1).dense();
    let loss = SquaredLoss.with_l2(0.1);
    let [own, built_in] = [Descent(0.2).boxed(), GradientDescent::new(Constant::new(0.2)).boxed()]
        .map(|mut optimizer| {
            let mut model = LinearModel::new(5);
            assert_eq!(optimizer.fit(&mut model, &data, &loss, 7).unwrap().updates, 7);
            model
        });
    assert_close(own.params().as_slice(), built_in.params().as_slice(), 1e-13);
}

#[test]
fn the_checks_tell_a_wrong_derivative_from_a_right_one() {
    let data = Examples::draw(30, 2, 1.0, 2).dense();
    for slip in [0.0, 0.01] {
        let mut model = Affine { params: vec![0.3, -0.2, 2.0], slip };
        assert_eq!(check::gradient(&mut model, &data, &SQUARED, 0).unwrap().passed(), slip == 0.0);
    }
    assert!(check::loss(&PSEUDO_HUBER, 0.3, 2.0).passed());
    assert!(!check::loss(&Bare(PSEUDO_HUBER.0, SQUARED.1), 0.3, 2.0).passed());
    assert!(!check::loss(&Bare(SQUARED.0, |_, _| f64::NAN), 0.3, 2.0).passed());
}

fn reached(data: &Dataset, loss: &dyn Objective) -> f64 {
    talweg::fit(data, loss).unwrap().loss(data, loss).unwrap()
}

#[test]
fn auto_fits_a_smooth_loss_that_has_only_a_value_and_a_derivative() {
    for seed in 0..3 {
        let data = Examples::draw(5000, 4, 1.0, seed);
        let raw = |data: &Examples| data.clone().map_rows(|x| x[0] = 1e6 + 1e3 * x[0]).dense();
        assert_relative(reached(&raw(&data), &PSEUDO_HUBER), minimum(&data, &PSEUDO_HUBER), 1e-6);
        let labelled = data.map_targets(f64::signum);
        assert_relative(
            reached(&raw(&labelled), &LOGISTIC),
            minimum(&labelled, &LogisticLoss),
            1e-6,
        );
    }
}

#[test]
fn auto_fits_a_kinked_loss_that_has_only_a_value_and_a_derivative() {
    for (seed, scale) in [(0, 1.0), (1, 1e-9), (2, 1e9)] {
        let data = Examples::draw(120, 1, 1.0, seed).map_targets(|y| scale * y);
        let optimum = minimum_over_pairs(&data, &ABSOLUTE);
        assert_relative(reached(&data.dense(), &ABSOLUTE), optimum, 1e-3);
        assert_relative(reached(&data.dense(), &QuantileLoss::new(0.5)), optimum / 2.0, 1e-3);
    }
}
