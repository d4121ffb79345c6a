//! A user's own loss is as well served as ours, and a user's own learner cannot go wrong unnoticed.

use talweg::nalgebra::DVector;
use talweg::prelude::*;
use talweg::{Learner, PenaltyPath, Real, Result, Stochastic, StopReason};

use crate::support::*;

#[test]
fn a_two_method_hinge_or_square_takes_the_same_steps_as_the_built_in_one() {
    let hinge = Bare(|p, y| (1.0 - y * p).max(0.0), |p, y| if y * p < 1.0 { -y } else { 0.0 });
    let square = Bare(|p, y| 0.5 * (p - y) * (p - y), |p, y| p - y);
    let numbers = Examples::draw(1500, 1200, 0.01, 0);
    let labels = numbers.clone().map_targets(f64::signum);
    let cases: [(_, &dyn Objective, &dyn Objective); 2] =
        [(labels, &hinge, &HingeLoss), (numbers, &square, &SquaredLoss)];
    for (examples, own, built_in) in cases {
        let data = examples.sparse::<f64>();
        let [own_fit, built_in_fit] =
            [own, built_in].map(|loss| run_auto(Auto::new(), &data, &loss.with_l2(1e-4)));
        assert_eq!(own_fit.1.passes, built_in_fit.1.passes);
        assert_close(own_fit.0.params(), built_in_fit.0.params().as_slice(), 1e-9);
    }
}

#[test]
fn a_square_without_its_half_has_the_lasso_path_of_half_the_penalties() {
    let data = Examples::draw(2000, 10, 1.0, 1).dense::<f64>();
    let own = Bare(|p, y| (p - y) * (p - y), |p, y| 2.0 * (p - y));
    let own = PenaltyPath::l1().with_penalties([1.0, 0.2, 0.02]).fit(&data, own).unwrap();
    let built_in =
        PenaltyPath::l1().with_penalties([0.5, 0.1, 0.01]).fit(&data, SquaredLoss).unwrap();
    for ((_, own), (_, built_in)) in own.iter().zip(&built_in) {
        assert_close(own.params(), built_in.params().as_slice(), 1e-6);
    }
}

#[test]
fn a_loss_that_is_not_convex_gets_no_proof() {
    let cauchy =
        Bare(|p, y| ((p - y) * (p - y)).ln_1p(), |p, y| 2.0 * (p - y) / (1.0 + (p - y) * (p - y)));
    let data = targets_only(vec![0.0, 0.1, -0.1, 20.0, 20.1, 19.9, 20.0, 20.0]);
    let report =
        Auto::new().fit(&mut LinearModel::new(0), &data, &cauchy, Auto::MAX_EPOCHS).unwrap();
    assert_eq!((report.stop, report.gap), (StopReason::LocalMinimum, None));
    assert!((0.0..0.2).contains(&talweg::fit(&data, cauchy).unwrap().intercept()));
}

/// Plain SGD, which applies penalties only if it is told to.
struct Forgetful {
    penalizes: bool,
}

impl Learner for Forgetful {
    type State = ();

    fn rate(&self, (): &()) -> f64 {
        0.01
    }

    fn learn<M: Model>(
        &mut self,
        (): &mut (),
        model: &mut M,
        examples: talweg::Examples<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<f64> {
        let mut total = 0.0;
        for example in examples {
            let mut gradient = DVector::zeros(model.params().len());
            total += example.add_gradient(model, loss, 1.0, (&mut gradient).into());
            model.params_mut().zip_apply(&gradient, |w, g| *w -= Real::narrow(0.01 * g));
            if self.penalizes {
                let weight = model.params()[0].widen();
                model.params_mut()[0] = Real::narrow(loss.proximal(weight, 0.01));
            }
        }
        Ok(total)
    }
}

#[test]
fn a_learner_applies_a_penalty_or_is_refused() {
    let data = line(&[-1.0, 1.0], &[-2.0, 2.0]);
    let fit = |penalizes, loss: &dyn Objective| {
        let mut model = LinearModel::new(1).without_intercept();
        Stochastic::new(Forgetful { penalizes })
            .fit(&mut model, &data, loss, 1000)
            .map(|_| model.weights()[0])
    };
    assert_relative(fit(false, &SquaredLoss).unwrap(), 2.0, 1e-6);
    assert_relative(fit(true, &SquaredLoss.with_l2(1.0)).unwrap(), 1.0, 1e-6);
    assert_says(fit(false, &SquaredLoss.with_l2(1.0)), "penalty");
    assert_says(fit(false, &SquaredLoss.with_l1(1.0)), "penalty");
}
