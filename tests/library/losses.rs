//! Losses at their extremes, and what is measured with them.

use proptest::prelude::*;
use talweg::nalgebra::dmatrix;
use talweg::prelude::*;
use talweg::{GammaLoss, TweedieLoss, check, metrics};

use crate::support::*;

#[test]
fn the_log_loss_neither_overflows_nor_rounds_to_zero() {
    assert_eq!(LogisticLoss.value_and_derivative(-1000.0, 1.0), (1000.0, -1.0));
    assert_relative(LogisticLoss.value(40.0, 1.0), 4.248354e-18, 1e-6);
}

#[test]
fn the_log_loss_of_a_block_is_that_of_its_rows() {
    let sizes = (-400..=400).map(|at| 2_f64.powf(0.025 * f64::from(at))).chain([0.0, 1e300]);
    let predictions = Vec::from_iter(sizes.flat_map(|size| [size, -size]));
    for label in [-1.0, 0.0, 1.0] {
        let labels = vec![label; predictions.len()];
        let [mut slopes, mut lone_slopes, mut values] = [(); 3].map(|()| predictions.clone());
        LogisticLoss.evaluate_block(&mut slopes, &labels, &mut values);
        LogisticLoss.differentiate_block(&mut lone_slopes, &labels);
        for (at, &prediction) in predictions.iter().enumerate() {
            let (value, slope) =
                (LogisticLoss.value(prediction, label), LogisticLoss.derivative(prediction, label));
            for (found, expected) in
                [(values[at], value), (slopes[at], slope), (lone_slopes[at], slope)]
            {
                assert!(
                    (found - expected).abs() <= 1e-15 * expected.abs() + 1e-307,
                    "at {prediction}"
                );
            }
        }
    }
}

#[test]
fn losses_that_are_found_in_blocks_add_up_to_those_of_single_steps() {
    let weights = Vec::from_iter((0..2500).map(|row| 1.0 + f64::from(row % 3)));
    let offsets = Vec::from_iter((0..2500).map(|row| f64::from(row % 5)));
    let data = Examples::draw(2500, 3, 1.0, 0).binary().dense::<f64>();
    let data = data.with_weights(weights).unwrap().with_offsets(offsets).unwrap();
    let by_rows = Bare(|p, y| LogisticLoss.value(p, y), |p, y| LogisticLoss.derivative(p, y));
    let [found, expected] = [&LogisticLoss as &dyn Objective, &by_rows].map(|loss| {
        Sgd::new(Constant::new(0.1)).epoch(&mut LinearModel::new(3), &data, loss).unwrap().loss
    });
    assert_relative(found, expected, 1e-13);
}

#[test]
fn softmax_works_on_scores_far_from_zero() {
    let model = LinearModel::new(0).with_outputs(3).with_params(&[-1000.0, -1001.0, -1002.0]);
    let model = model.unwrap();
    let data = targets_only(vec![2.0]);
    let probabilities = model.predict_probabilities(&data).unwrap();
    assert_close(probabilities.as_slice(), &[0.665241, 0.244728, 0.090031], 1e-6);
    assert_relative(model.loss(&data, &Softmax::new(3)).unwrap(), -0.090031_f64.ln(), 1e-5);
}

#[test]
fn a_long_f32_sum_does_not_stick() {
    let data = Dataset::<f32>::from_rows(Vec::new(), 0, vec![1.0; 1 << 25]).unwrap();
    let mut model = LinearModel::new(0).without_intercept();
    assert_eq!(model.loss(&data, &HingeLoss).unwrap(), 1.0);
    let epoch = Sgd::new(Constant::new(0.1)).in_order().epoch(&mut model, &data, &HingeLoss);
    assert_eq!(epoch.unwrap().loss, 1.0);
}

/// Checks the loss itself, the block path of a gradient, and the fused path of a step.
fn check_every_path(loss: impl Loss, prediction: f64, target: f64) {
    let above = prediction + 1e-6;
    let below = prediction - 1e-6;
    let slope = (loss.value(above, target) - loss.value(below, target)) / 2e-6;
    assert!(check::loss(&loss, prediction, target).passed());
    let mut model = LinearModel::new(0).with_params(&[prediction]).unwrap();
    let (_, gradient) = model.loss_and_gradient(&targets_only(vec![target; 9]), &loss).unwrap();
    Sgd::new(Constant::new(1e-3)).step(&mut model, [], target, &loss).unwrap();
    let stepped = (prediction - model.intercept()) / 1e-3;
    assert_close(&[loss.derivative(prediction, target), gradient[0], stepped], &[slope; 3], 1e-6);
}

#[test]
fn derivatives_hold_on_both_sides_of_each_kink() {
    for side in [-1e-3, 1e-3] {
        check_every_path(HuberLoss::new(0.5), 2.5 + side, 2.0);
        check_every_path(HuberLoss::new(0.5), 1.5 + side, 2.0);
        check_every_path(QuantileLoss::new(0.8), 2.0 + side, 2.0);
        check_every_path(HingeLoss, 1.0 + side, 1.0);
        check_every_path(HingeLoss, -1.0 + side, 0.0);
    }
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn smooth_losses_agree_with_their_differences(p in -6.0..6.0_f64, count in 0..20, label: bool) {
        let count = f64::from(count);
        let label = f64::from(label);
        let losses: [(&dyn Loss, f64); 5] = [(&SquaredLoss, count), (&GammaLoss, count + 0.5), (&TweedieLoss::new(1.3), count), (&PoissonLoss, count), (&LogisticLoss, label)];
        for (loss, y) in losses {
            check_every_path(loss, p, y);
            let bend = (loss.derivative(p + 1e-5, y) - loss.derivative(p - 1e-5, y)) / 2e-5;
            assert_close(&[loss.curvature(p, y)], &[bend], 1e-7);
        }
    }

    #[test]
    fn gradients_of_penalised_softmax_models_pass_the_check(seed: u64) {
        let data = Examples::draw(20, 3, 0.7, seed).three_classes();
        let mut random = Random::new(seed);
        let params: Vec<f64> = (0..12).map(|_| random.normal()).collect();
        let mut model = LinearModel::new(3).with_outputs(3).with_params(&params).unwrap();
        let loss = Softmax::new(3).with_l1(0.1).with_l2(0.2);
        prop_assert!(check::gradient(&mut model, &data.sparse(), &loss, seed).unwrap().passed());
        prop_assert!(model.params().as_slice() == params);
    }
}

#[test]
fn both_label_conventions_give_the_same_fit() {
    let zero_one = Examples::draw(200, 3, 1.0, 0).binary();
    let signed = zero_one.clone().map_targets(|y| 2.0 * y - 1.0);
    for loss in [&LogisticLoss as &dyn Objective, &HingeLoss] {
        let fit = |data: &Examples| talweg::fit::<f64>(&data.dense(), loss).unwrap();
        assert_eq!(fit(&zero_one), fit(&signed));
    }
}

#[test]
fn a_classifier_gives_labels_probabilities_and_their_scores() {
    let model = LinearModel::from_coefficients(&[3.0_f64.ln()], 0.0).unwrap();
    let x = dmatrix![1.0; -1.0; 2.0];
    let y = [1.0, 1.0, -1.0];
    let labels = model.predict_labels(&x).unwrap();
    let probabilities = model.predict_probabilities(&x).unwrap();
    assert_eq!(labels, [1, 0, 1]);
    assert_close(probabilities.as_slice(), &[0.25, 0.75, 0.1, 0.75, 0.25, 0.9], 1e-15);
    assert_eq!(metrics::accuracy(&labels, &y).unwrap(), 1.0 / 3.0);
    let expected = -(0.75_f64 * 0.25 * 0.1).ln() / 3.0;
    assert_relative(metrics::log_loss(&probabilities, &y).unwrap(), expected, 1e-14);
}
