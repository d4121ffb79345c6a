//! A blow-up is an error, and a spike that passes is not.

use talweg::basis::Standardize;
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
    assert_close(model.params().as_slice(), &[2.0], 1e-12);
}

#[test]
fn every_optimizer_reports_a_blow_up_in_its_first_epoch() {
    let data = Examples::draw(500, 3, 1.0, 0).map_rows(|x| x[0] *= 1e4).dense::<f64>();
    for (size, epochs) in [(1, 1), (1, 5), (10, 1), (500, 1), (500, 200)] {
        let mut model = LinearModel::new(3);
        let mut optimizer = MiniBatch::new(size, Constant::new(0.1));
        let result = optimizer.fit(&mut model, &data, &SquaredLoss, epochs);
        assert!(matches!(result, Err(Error::Diverged { .. })), "{result:?}");
        assert_eq!((model.params().as_slice(), optimizer.steps()), (&[0.0; 4][..], 0));
    }
}

#[test]
fn lone_epochs_and_steps_report_a_blow_up_too() {
    let data = line(&[1.0, 2.0, 3.0], &[2.0, 4.0, 6.0]);
    let mut model = LinearModel::new(1);
    let mut optimizer = GradientDescent::new(Constant::new(0.5));
    let error = (0..2000).find_map(|_| optimizer.epoch(&mut model, &data, &SquaredLoss).err());
    assert!(matches!(error, Some(Error::Diverged { .. })) && model.weights()[0].abs() < 4.0);

    let mut model = LinearModel::<f64>::new(1);
    let mut sgd = Sgd::new(Constant::new(0.5));
    let error = (0..2000).find_map(|_| sgd.step(&mut model, [3.0], 6.0, &SquaredLoss).err());
    assert!(matches!(error, Some(Error::Diverged { .. })) && model.weights()[0].abs() < 4.0);
}

#[test]
fn a_spike_may_pass_but_fit_judges_the_model_that_it_returns() {
    let (data, truth) = synthetic::regression(1_000_000, 100, 0).unwrap();
    let mut model = LinearModel::new(100);
    let report = Sgd::new(InverseSqrt::new(1.0)).fit(&mut model, &data, &SquaredLoss, 1).unwrap();
    assert!(report.history[0] > 1e40, "there was no spike: {report:?}");
    assert!((model.weights() - &truth).amax() < 0.2);

    let mut stepped = LinearModel::new(100);
    let mut sgd = Sgd::new(InverseSqrt::new(1.0));
    for (x, &y) in data.rows().zip(data.targets()).take(100_000) {
        sgd.step(&mut stepped, x, y, &SquaredLoss).unwrap();
    }
    assert!((stepped.weights() - &truth).amax() < 0.5);
    let first_rows = data.slice(0..100).unwrap();
    let mut sgd = Sgd::new(InverseSqrt::new(1.0));
    assert_says(sgd.fit(&mut LinearModel::new(100), &first_rows, &SquaredLoss, 1), "diverged");
}

#[test]
fn steps_one_row_epochs_and_fit_equal_the_naive_loop_through_its_spike() {
    for (width, seed) in
        [5, 10, 20].into_iter().flat_map(|width| (0..10).map(move |seed| (width, seed)))
    {
        let examples = Examples::draw(3000, width, 1.0, seed);
        let mut naive = vec![0.0; width + 1];
        for (t, (x, y)) in examples.x.iter().zip(&examples.y).enumerate() {
            let inputs = || x.iter().chain(&[1.0]);
            let error = inputs().zip(&naive).map(|(x, w)| x * w).sum::<f64>() - y;
            inputs().zip(&mut naive).for_each(|(x, w)| *w -= error * x / (t as f64 + 1.0).sqrt());
        }
        let data = examples.dense::<f64>();
        let [mut by_step, mut by_epoch, mut by_fit] =
            [(); 3].map(|()| (LinearModel::new(width), Sgd::new(InverseSqrt::new(1.0)).in_order()));
        for (at, (x, &y)) in data.rows().zip(data.targets()).enumerate() {
            by_step.1.step(&mut by_step.0, x, y, &SquaredLoss).unwrap();
            by_epoch
                .1
                .epoch(&mut by_epoch.0, &data.slice(at..at + 1).unwrap(), &SquaredLoss)
                .unwrap();
        }
        by_fit.1.fit(&mut by_fit.0, &data, &SquaredLoss, 1).unwrap();
        for (model, _) in [by_step, by_epoch, by_fit] {
            assert_close(model.params(), &naive, 1e-9);
        }
    }
    let mut model = LinearModel::<f64>::new(2);
    let mut sgd = Sgd::new(InverseSqrt::new(1.0));
    sgd.step(&mut model, [2.0, 1.0], 1.0, &SquaredLoss).unwrap();
    assert_eq!(model.params().as_slice(), [2.0, 1.0, 1.0]);
}

#[test]
fn a_run_that_stays_unusable_is_an_error_under_every_rule_by_steps_or_chunks() {
    // Adam's spikes may pass several times before one lasts.
    // AdaGrad's steps shrink by themselves, so it is improving for as long as it is unusable.
    for (seed, rule) in
        (0..12).zip([Rule::Plain, Rule::momentum(), Rule::adam()].into_iter().cycle())
    {
        let data = Examples::draw(20_000, 5, 1.0, seed)
            .map_rows(|x| x.iter_mut().for_each(|x| *x *= 30.0))
            .dense::<f64>();
        for size in [0, 1, 7, 250] {
            let mut model = LinearModel::new(5);
            let mut sgd = Sgd::new(Constant::new(10.0)).with_rule(rule);
            let error = (0..20_000).step_by(size.max(1)).find_map(|at| {
                let rows = data.slice(at..(at + size.max(1)).min(20_000)).unwrap();
                match size {
                    0 => sgd
                        .step(
                            &mut model,
                            rows.rows().next().unwrap(),
                            rows.targets()[0],
                            &SquaredLoss,
                        )
                        .err(),
                    _ => sgd.epoch(&mut model, &rows, &SquaredLoss).err(),
                }
            });
            assert!(matches!(error, Some(Error::Diverged { .. })), "{rule:?}, {size}: {error:?}");
            // The weights that it goes back to are usable.
            let [kept, at_zero] =
                [model, LinearModel::new(5)].map(|model| model.loss(&data, &SquaredLoss).unwrap());
            assert!(kept <= 10.0 * at_zero, "{rule:?}, {size}: {kept} for {at_zero}");
        }
    }
}

#[test]
fn noise_on_a_target_without_signal_is_no_error() {
    let mut data = Examples::draw(2000, 5, 1.0, 1);
    data.y.reverse();
    let mut model = LinearModel::<f64>::new(5);
    Sgd::new(Constant::new(0.05)).fit(&mut model, &data.dense(), &SquaredLoss, 50).unwrap();
    assert!(model.weights().amax() < 1.5);
}

#[test]
fn a_large_mean_does_not_hide_a_blow_up() {
    let data = fixture("offset_blowup").dense::<f64>();
    let descent = GradientDescent::new(Constant::new(0.063));
    assert_says(
        descent.clone().fit(&mut LinearModel::new(1), &data, &SquaredLoss, 120),
        "diverged",
    );
    let mut model = LinearModel::new(1);
    let mut descent = descent;
    assert!((0..2000).any(|_| descent.epoch(&mut model, &data, &SquaredLoss).is_err()));
}

#[test]
fn a_blow_up_in_one_rare_row_is_found_and_undone() {
    let x = (0..20_000).map(|i| vec![f64::from(i % 10), f64::from(i == 3001)]).collect();
    let data = Examples {
        x,
        y: (0..20_000).map(|i| 0.5 * f64::from(i % 10) + f64::from(i * 7 % 3) - 3.0).collect(),
    };
    let scaled =
        data.clone().map_rows(|x| (x[0], x[1]) = ((x[0] - 4.5) / 2.9, 141.0 * x[1])).dense::<f64>();
    fn check(mut model: impl Model<Scalar = f64>, data: &Dataset, seed: u64, epochs: usize) {
        let start = model.loss(data, &SquaredLoss).unwrap();
        let result = Sgd::new(Constant::new(0.01)).with_seed(seed).fit(
            &mut model,
            data,
            &SquaredLoss,
            epochs,
        );
        assert!(
            model.loss(data, &SquaredLoss).unwrap()
                <= if result.is_ok() { 10.0 * start } else { start }
        );
        assert!(result.is_err() || epochs == 1);
    }
    for (seed, epochs) in (0..6).zip([1, 2, 5].into_iter().cycle()) {
        check(
            LinearModel::with_basis(Standardize::fit::<f64>(&data.dense()).unwrap()),
            &data.dense(),
            seed,
            epochs,
        );
        check(LinearModel::new(2), &scaled, seed, epochs);
    }
}

#[test]
fn an_adaptive_rule_on_tiny_targets_gets_the_same_verdict_in_chunks() {
    let data = Examples::draw(4000, 3, 1.0, 0).map_targets(|y| 1e-4 * y).dense::<f64>();
    let mut expected = LinearModel::new(3);
    let sgd = Sgd::new(Constant::new(0.1)).with_rule(Rule::adagrad()).in_order();
    sgd.clone().fit(&mut expected, &data, &SquaredLoss, 1).unwrap();
    for size in [1, 5, 100] {
        let mut model = LinearModel::new(3);
        let mut sgd = sgd.clone();
        for start in (0..4000).step_by(size) {
            sgd.epoch(&mut model, &data.slice(start..start + size).unwrap(), &SquaredLoss).unwrap();
        }
        assert_close(model.params(), expected.params().as_slice(), 1e-12);
    }
    let mut model = LinearModel::new(3);
    let mut sgd = sgd;
    data.rows()
        .zip(data.targets())
        .for_each(|(x, &y)| _ = sgd.step(&mut model, x, y, &SquaredLoss).unwrap());
}

#[cfg(feature = "serde")]
#[test]
fn a_resumed_run_has_the_errors_of_the_unbroken_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let [unbroken, before, after] = [None, Some(5000), Some(5001)].map(|pause| {
        let mut model = LinearModel::<f64>::new(1);
        let mut sgd = Sgd::new(Constant::new(0.01));
        let mut errors = Vec::new();
        for i in 0..5100 {
            if pause == Some(i) {
                talweg::checkpoint::save(&file, &model, &sgd).unwrap();
                (model, sgd) = talweg::checkpoint::load(&file).unwrap();
            }
            let x = f64::from(i % 7);
            errors.extend(
                sgd.step(&mut model, [if i == 5000 { 1e200 } else { x }], 2.0 * x, &SquaredLoss)
                    .err()
                    .map(|_| i),
            );
        }
        (model, errors)
    });
    assert!(before == unbroken && after == unbroken && unbroken.1 == [5000]);
    assert_close(unbroken.0.params(), &[2.0, 0.0], 1e-4);
}

#[test]
fn ordinary_noise_outliers_and_resets_are_no_error_between_steps() {
    for (seed, kind) in (0..7).map(|kind| (kind as u64, kind)) {
        let (mut data, loss) = with_loss(Examples::draw(3000, 5, 0.6, seed), kind);
        if kind < 3 {
            data = data.map_targets(|y| y + 1e3);
            data.y[2000] = 1e5;
        }
        let stored = data.sparse::<f64>();
        let mut sgd = Sgd::new(Constant::new(0.02));
        let mut model = model_for(&stored, &loss);
        for (i, (x, &y)) in stored.rows().zip(stored.targets()).enumerate() {
            if i == 1500 {
                model.params_mut().fill(0.0);
            }
            sgd.step(&mut model, x, y, &loss)
                .unwrap_or_else(|error| panic!("{kind}, {i}: {error}"));
        }
    }
}

#[test]
fn under_clipping_a_few_wild_rows_are_no_divergence_but_a_wild_step_size_is() {
    for (seed, wild, spacing) in
        [(0, 999.0, 2000), (1, -1e6, 400), (2, 1e30, 2000), (3, 999.0, 100)]
    {
        let mut examples = Examples::draw(2000, 2, 1.0, seed);
        let best = talweg::least_squares(&examples.dense::<f64>()).unwrap();
        examples.x.iter_mut().skip(8 * seed as usize).step_by(spacing).for_each(|x| x[0] = wild);
        let data = examples.dense::<f64>();
        for rule in [Rule::Plain, Rule::adam()] {
            let mut model = LinearModel::new(2);
            let mut optimizer =
                MiniBatch::new(8, Constant::new(0.01)).with_rule(rule).with_clipping(1.0);
            optimizer.fit(&mut model, &data, &SquaredLoss, 20).unwrap();
            assert_close(model.params(), best.params().as_slice(), 0.25);

            let mut model = LinearModel::new(2);
            let mut sgd = Sgd::new(Constant::new(0.003)).with_rule(rule).with_clipping(1.0);
            for (x, &y) in (0..5).flat_map(|_| data.rows().zip(data.targets())) {
                sgd.step(&mut model, x, y, &SquaredLoss).unwrap();
            }
            assert_close(model.params(), best.params().as_slice(), 0.25);
        }
        let mut too_fast = Sgd::new(Constant::new(1e3)).with_clipping(1.0);
        assert_says(too_fast.fit(&mut LinearModel::new(2), &data, &SquaredLoss, 3), "diverged");
    }
}

#[test]
fn steps_find_a_blow_up_that_only_a_rare_column_shows() {
    // The column is in one row of 32, so a guard that only looked at regular intervals could miss it.
    for phase in 0..32 {
        let (mut model, mut sgd) = (LinearModel::<f64>::new(2), Sgd::new(Constant::new(0.01)));
        let data = Examples::draw(5000, 1, 1.0, phase as u64);
        let error = data.x.iter().zip(&data.y).enumerate().find_map(|(at, (x, &y))| {
            sgd.step(&mut model, [x[0], 20.0 * f64::from(at % 32 == phase)], y, &SquaredLoss).err()
        });
        assert!(matches!(error, Some(Error::Diverged { .. })) && sgd.steps() < 2000, "{phase}");
        assert!(model.weights()[1].abs() < 10.0, "{phase}: {model:?}");
    }
}
