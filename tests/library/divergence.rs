//! A blow-up is an error, and a spike that passes is not.

use talweg::prelude::*;
use talweg::{Error, synthetic};

use crate::support::*;

#[test]
fn a_finite_blow_up_is_an_error_that_keeps_the_last_good_weights() {
    let data = line(&[1.0, 2.0, 3.0], &[2.0, 4.0, 6.0]);
    let mut model = LinearModel::new(1).without_intercept().with_params(&[1.5]).unwrap();
    let mut optimizer = GradientDescent::new(Constant::new(0.5));
    assert_says(optimizer.fit(&mut model, &data, &SquaredLoss, 50), "lower the step size");
    assert!(model.loss(&data, &SquaredLoss).unwrap() <= 28.0 / 3.0, "worse than zero: {model:?}");

    GradientDescent::new(Constant::new(0.1)).fit(&mut model, &data, &SquaredLoss, 50).unwrap();
    assert_close(model.params(), &[2.0], 1e-12);
}

#[test]
fn every_optimizer_reports_a_blow_up_in_its_first_epoch() {
    let data = Examples::draw(500, 3, 1.0, 0).map_rows(|x| x[0] *= 1e4).dense::<f64>();
    for (size, epochs) in [(1, 1), (1, 5), (10, 1), (500, 1), (500, 200)] {
        let (mut model, mut optimizer) =
            (LinearModel::new(3), MiniBatch::new(size, Constant::new(0.1)));
        let result = optimizer.fit(&mut model, &data, &SquaredLoss, epochs);
        assert!(matches!(result, Err(Error::Diverged { .. })), "{result:?}");
        assert_eq!((model.params(), optimizer.steps()), (&[0.0; 4][..], 0));
    }
}

#[test]
fn lone_epochs_and_steps_report_a_blow_up_too() {
    let data = line(&[1.0, 2.0, 3.0], &[2.0, 4.0, 6.0]);
    let (mut model, mut optimizer) =
        (LinearModel::new(1), GradientDescent::new(Constant::new(0.5)));
    let error = (0..50).find_map(|_| optimizer.epoch(&mut model, &data, &SquaredLoss).err());
    assert!(matches!(error, Some(Error::Diverged { .. })) && model.weights()[0].abs() < 4.0);

    let (mut model, mut sgd) = (LinearModel::<f64>::new(1), Sgd::new(Constant::new(0.5)));
    let error = (0..100).find_map(|_| sgd.step(&mut model, &[3.0], 6.0, &SquaredLoss).err());
    assert!(matches!(error, Some(Error::Diverged { .. })) && model.weights()[0].abs() < 4.0);
}

#[test]
fn a_spike_that_passes_is_no_error() {
    let (data, truth) = synthetic::regression(1_000_000, 100, 0).unwrap();
    let mut model = LinearModel::new(100);
    let report = Sgd::new(InverseSqrt::new(1.0)).fit(&mut model, &data, &SquaredLoss, 1).unwrap();
    assert!(report.history[0] > 1e40, "there was no spike: {report:?}");
    assert!((model.weights() - &truth).amax() < 0.2);

    // The spike spans many chunks, and many steps.
    let (mut model, mut sgd) = (LinearModel::new(100), Sgd::new(InverseSqrt::new(1.0)));
    for start in (0..5000).step_by(100) {
        sgd.epoch(&mut model, &data.slice(start..start + 100).unwrap(), &SquaredLoss).unwrap();
    }
    for (x, &y) in data.rows().zip(data.targets()).take(100_000).skip(5000) {
        sgd.step(&mut model, x, y, &SquaredLoss).unwrap();
    }
    assert!((model.weights() - truth).amax() < 0.2);
}

#[test]
fn noise_on_a_target_without_signal_is_no_error() {
    let mut data = Examples::draw(2000, 5, 1.0, 1);
    data.y.reverse();
    let mut model = LinearModel::<f64>::new(5);
    Sgd::new(Constant::new(0.05)).fit(&mut model, &data.dense(), &SquaredLoss, 50).unwrap();
    assert!(model.weights().amax() < 1.5);
}
