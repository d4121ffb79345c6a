//! `EarlyStopping`, against a loop that scores each epoch by hand.

use talweg::prelude::*;
use talweg::{EarlyStopping, synthetic};

use crate::support::*;

fn optimizers() -> [Box<dyn Optimizer<LinearModel>>; 5] {
    [
        Sgd::new(Constant::new(0.02)).boxed(),
        Sgd::new(Constant::new(0.05)).with_averaging().boxed(),
        GradientDescent::new(Constant::new(3.0)).boxed(),
        SelfTuning::new().boxed(),
        Auto::new().boxed(),
    ]
}

#[test]
fn it_leaves_the_best_model_of_any_optimizer_and_waits_as_long_as_it_is_told() {
    for (seed, patience) in [(0, 1), (1, 3), (2, 6)] {
        let (training, validation) =
            synthetic::classification(400, 80, seed).unwrap().0.split(0.4, 0).unwrap();
        let loss = LogisticLoss.with_l2(1e-5);
        let score = |model: &LinearModel| model.loss(&validation, &LogisticLoss).unwrap();
        for (mut plain, wrapped) in optimizers().into_iter().zip(optimizers()) {
            let mut models = vec![LinearModel::new(80)];
            let best_at = |models: &[LinearModel]| {
                (0..models.len())
                    .min_by(|&a, &b| score(&models[a]).total_cmp(&score(&models[b])))
                    .unwrap()
            };
            let mut keep = |model: &LinearModel, _: &_| {
                models.push(model.clone());
                models.len() - 1 - best_at(&models) < patience
            };
            plain.fit_while(&mut LinearModel::new(80), &training, &loss, 500, &mut keep).unwrap();

            let mut model = LinearModel::new(80);
            let mut stopping = EarlyStopping::new(wrapped, &validation, patience);
            let report = stopping.fit(&mut model, &training, &loss, 500).unwrap();
            assert_eq!(
                (&model, report.history.len()),
                (&models[best_at(&models)], models.len() - 1)
            );
            assert_eq!((report.stop, report.gap), (StopReason::NoImprovement, None));
            assert_eq!(stopping.lowest_loss(), Some(score(&model)));
        }
    }
}

#[test]
fn lone_epochs_an_epoch_limit_and_an_error_leave_the_best_model_too() {
    // Each epoch halves the way to 1, and the validation row wants 0.75.
    let (training, validation) = (targets_only(vec![1.0]), targets_only(vec![0.75]));
    let halving = || EarlyStopping::new(GradientDescent::new(Constant::new(0.5)), &validation, 3);
    let (mut model, mut stopping) = (LinearModel::new(0), halving());
    let epochs =
        (1..).find(|_| stopping.epoch(&mut model, &training, &SquaredLoss).unwrap().stop.is_some());
    assert_eq!((epochs, model.intercept()), (Some(5), 0.75));

    for (limit, stop) in [(2, StopReason::EpochLimit), (3, StopReason::NoImprovement)] {
        let mut model = LinearModel::new(0);
        let report = halving().fit(&mut model, &training, &SquaredLoss, limit).unwrap();
        assert_eq!((report.stop, model.intercept()), (stop, 0.75));
    }

    let mut model = LinearModel::new(0);
    let failing = GradientDescent::new(|step: u64| if step < 3 { 0.5 } else { f64::NAN });
    assert_says(
        EarlyStopping::new(failing, &validation, 9).fit(&mut model, &training, &SquaredLoss, 9),
        "step size",
    );
    assert_eq!(model.intercept(), 0.75);
}

#[test]
fn it_keeps_the_proof_of_a_last_model_and_refuses_bad_settings_before_training() {
    let data = Examples::draw(300, 3, 1.0, 0).binary().dense::<f64>();
    let mut model = LinearModel::new(3);
    let report = EarlyStopping::new(Auto::new().with_tolerance(1e-9), &data, 5)
        .fit(&mut model, &data, &LogisticLoss, 99)
        .unwrap();
    assert!(report.converged() && report.gap.is_some(), "{report:?}");

    let mut sgd = Sgd::new(Constant::new(0.1));
    let narrow = line(&[1.0], &[1.0]);
    assert_says(
        EarlyStopping::new(&mut sgd, &data, 0).fit(&mut model, &data, &LogisticLoss, 9),
        "patience",
    );
    assert_says(
        EarlyStopping::new(&mut sgd, &narrow, 2).fit(&mut model, &data, &LogisticLoss, 9),
        "features",
    );
    assert_eq!(sgd.steps(), 0);
}
