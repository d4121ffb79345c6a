//! `Auto` and `Covariance` on models that are not linear.

use talweg::formula::{Curve, DualNum, Formula, fit_curve, ln_sigmoid};
use talweg::nalgebra::{DVectorView, DVectorViewMut};
use talweg::prelude::*;
use talweg::{Covariance, Error, Report};

use crate::network::{Activation, Network};
use crate::support::*;

/// Evenly spaced points from 0 up to 10, with normal noise.
fn sample(rows: usize, truth: impl Fn(f64) -> f64, noise: f64, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut random = Random::new(seed);
    let x = Vec::from_iter((0..rows).map(|row| 10.0 * row as f64 / rows as f64));
    let y = x.iter().map(|&x| truth(x) + noise * random.normal()).collect();
    (x, y)
}

fn run<M: Model>(model: &mut M, data: &dyn Source<M::Scalar>, loss: &dyn Objective) -> Report {
    Auto::new().fit(model, data, loss, Auto::MAX_EPOCHS).unwrap()
}

/// The lowest objective that random changes of the parameters, of many sizes, can find.
fn lowest_nearby(
    mut model: impl Model<Scalar = f64> + Clone,
    data: &Dataset,
    loss: &dyn Objective,
) -> f64 {
    let mut random = Random::new(0);
    let mut lowest = model.loss(data, loss).unwrap();
    for trial in 0..600 {
        let mut moved = model.clone();
        moved
            .params_mut()
            .apply(|param| *param *= 1.0 + 0.1_f64.powi(2 + trial % 5) * random.normal());
        let value = moved.loss(data, loss).unwrap();
        if value < lowest {
            (lowest, model) = (value, moved);
        }
    }
    lowest
}

#[test]
fn a_curve_reaches_one_minimum_in_any_units_under_any_loss() {
    for seed in 0..9 {
        let (x, mut y) = sample(
            [14, 50, 300][seed as usize % 3],
            |x| 1.0 + 3.0 / (1.0 + (x / 3.0).powi(2)),
            0.03,
            seed,
        );
        for kind in 0..4 {
            // The robust losses get an outlier.
            y[5] += if kind == 1 { 2.0 } else { 0.0 };
            let [first, others @ ..] =
                [(1.0, 1.0), (1e-9, 1e8), (1e8, 1e-9)].map(|(across, up)| {
                    let loss: Box<dyn Objective> = match kind {
                        0 => Box::new(SquaredLoss),
                        1 => Box::new(HuberLoss::new(0.03 * up)),
                        2 => Box::new(QuantileLoss::new(0.5)),
                        _ => Box::new(Formula::new(move |p, y| {
                            ((p - y) / (0.3 * up)).powi(2).ln_1p()
                        })),
                    };
                    let data = line(
                        &Vec::from_iter(x.iter().map(|x| across * x)),
                        &Vec::from_iter(y.iter().map(|y| up * y)),
                    );
                    // The first dose is zero, where the chain rule gives NaN.
                    let mut curve =
                        Curve::new([2.0 * up, 4.0 * across, 1.0, 0.5 * up], |[a, k, h, b], [x]| {
                            a / ((x / k).powd(h) + 1.0) + b
                        });
                    assert_eq!(run(&mut curve, &data, &loss).stop, StopReason::LocalMinimum);
                    assert_relative(
                        curve.loss(&data, &loss).unwrap(),
                        lowest_nearby(curve, &data, &loss),
                        1e-6,
                    );
                    let [a, k, h, b] = curve.values;
                    [a / up, k / across, h, b / up]
                });
            others.iter().for_each(|other| assert_close(other, &first, 1e-4));
            assert_close(&first, &[3.0, 3.0, 2.0, 1.0], 0.15);
        }
    }
}

#[test]
fn exact_data_gives_all_digits_even_from_two_terms_that_start_alike() {
    let (x, y) = sample(40, |x| 3.0 * (-2.0 * x).exp() + (-0.2 * x).exp(), 0.0, 0);
    let fit =
        fit_curve(&x, &y, [1.0; 4], |[a, b, c, d], [x]| a * (-b * x).exp() + c * (-d * x).exp())
            .unwrap();
    let mut params = fit.params;
    params.sort_by(f64::total_cmp);
    assert_close(&params, &[0.2, 1.0, 2.0, 3.0], 1e-11);
    assert!(fit.errors.iter().all(|&error| error < 1e-12));
}

#[test]
fn a_minimum_at_a_kink_of_the_model_or_at_a_singular_jacobian_is_found() {
    for seed in 0..20 {
        let (x, y) = sample(25, |x| (x - 5.2).max(0.0), 0.5, seed);
        let data = line(&x, &y);
        let mut stick =
            Curve::new(
                [1.0, 4.1, 0.1],
                |[slope, knee, level], [x]| {
                    if x > knee { slope * (x - knee) + level } else { level }
                },
            );
        assert!(run(&mut stick, &data, &SquaredLoss).converged(), "{seed}");
        let [slope, knee, level] = stick.values;
        for moved in [knee - 1e-5, knee + 1e-5] {
            let mut other = stick;
            other.values = [slope, moved, level];
            assert!(
                other.loss(&data, &SquaredLoss).unwrap() > stick.loss(&data, &SquaredLoss).unwrap()
            );
        }
    }
    // The intercept would be negative.
    let (x, y) = sample(30, |x| x - 1.0, 0.1, 0);
    let mut curve = Curve::new([1.0, 1.0], |[slope, root], [x]| slope * x + root * root);
    assert!(run(&mut curve, &line(&x, &y), &SquaredLoss).converged());
    let through_origin =
        x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / x.iter().map(|x| x * x).sum::<f64>();
    assert_close(&curve.values, &[through_origin, 0.0], 1e-5);
}

#[test]
fn a_bad_start_an_idle_parameter_and_a_runaway_are_each_named() {
    let (x, y) = sample(30, |x| x + 0.02 * x * x, 0.05, 0);
    let data = line(&x, &y);
    let mut curve = Curve::new([1.0, 4.0], |[a, k], [x]| a * (k - x).ln());
    let error = Auto::new().fit(&mut curve, &data, &SquaredLoss, 10).unwrap_err();
    assert!(matches!(error, Error::Start { what: "the prediction", row: Some(12) }), "{error}");
    assert_eq!(curve.values, [1.0, 4.0]);
    let log_loss = Formula::new(|p, y| p - y * p.ln());
    assert_says(
        Auto::new().fit(&mut Curve::new([-1.0], |[a], [_]| a), &data, &log_loss, 10),
        "the loss of row 0",
    );

    let ending = |report: Report| (report.stop, report.blamed_params);
    let mut unused = Curve::new([1.0, 1.0], |[a, _], [x]| a * x);
    assert_eq!(ending(run(&mut unused, &data, &SquaredLoss)), (StopReason::NoEffect, vec![1]));
    assert_says(
        fit_curve(&x, &y, [0.0, 0.0], |[a, k], [x]| a * (k * x).exp_m1()),
        "(parameters 0, 1,",
    );
    for centre in [25.0, 100.0] {
        let mut far =
            Curve::new([1.0, centre, 1.0], |[a, c, w], [x]| a * (-((x - c) / w).powi(2)).exp());
        let report = run(&mut far, &data, &SquaredLoss);
        assert!(!report.converged() || far.loss(&data, &SquaredLoss).unwrap() < 1.0, "{report:?}");
    }

    // The data bends upwards, so a saturating curve does best as a straight line.
    for loss in [&SquaredLoss as &dyn Objective, &HuberLoss::new(0.05), &QuantileLoss::new(0.5)] {
        let mut ratio = Curve::new([1.0, 1.0], |[a, k], [x]| a * x / (k + x));
        assert_eq!(ending(run(&mut ratio, &data, loss)), (StopReason::Unbounded, vec![0, 1]));
    }
    assert_says(fit_curve(&x, &y, [10.0, 0.1], |[a, k], [x]| -a * (-k * x).exp_m1()), "runs off");
    let (x, y) = sample(30, |x| f64::from(x > 5.1), 0.0, 0);
    assert_says(
        fit_curve(&x, &y, [1.0, 4.0], |[k, c], [x]| ln_sigmoid(k * (x - c)).exp()),
        "runs off",
    );
}

#[test]
fn separable_rows_are_named_under_a_loss_that_is_not_convex() {
    let focal = Formula::new(|score, y| {
        let margin = score * (y * 2.0 - 1.0);
        -(ln_sigmoid(-margin) * 2.0).exp() * ln_sigmoid(margin)
    });
    for (rows, seed) in (0..8).flat_map(|seed| [(40, seed), (5000, seed)]) {
        let mut data = Examples::draw(rows, 3, 1.0, seed).binary().map_rows(|x| x[1..].fill(0.0));
        let model = talweg::fit(&data.dense::<f64>(), focal).unwrap();
        assert!(model.weights()[0] > 0.0 && model.weights().rows(1, 2).amax() == 0.0);
        for row in 0..2 {
            (data.x[row][2], data.y[row]) = (1.0, 1.0);
        }
        assert_says(talweg::fit(&data.dense::<f64>(), focal), "separable by column 2");
        let with_other_dummy = data.clone().map_rows(|x| x[1] = 1.0 - x[2]);
        assert_says(talweg::fit(&with_other_dummy.dense::<f64>(), focal), "separable");
        assert!(talweg::fit(&with_other_dummy.dense::<f64>(), focal.with_l2(1e-3)).is_ok());
        data.y = data.x.iter().map(|x| f64::from(x[0] > 0.3)).collect();
        assert_says(talweg::fit(&data.dense::<f64>(), focal), "separable");
    }
}

/// `a·x`, whose `backward` belongs to another model.
struct Careless([f64; 1]);

impl Model for Careless {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        1
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.0.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.0.as_mut_slice().into()
    }

    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        outputs[0] = self.0[0] * x.get(0);
    }

    fn backward(&self, x: Row, derivatives: DVectorView<f64>, mut gradient: DVectorViewMut<f64>) {
        gradient[0] -= derivatives[0] * x.get(0);
    }
}

#[test]
fn a_wrong_derivative_does_not_pass_for_convergence() {
    let (x, y) = sample(30, |x| 2.0 * x, 0.1, 0);
    for loss in [&SquaredLoss as &dyn Objective, &QuantileLoss::new(0.5)] {
        assert_eq!(run(&mut Careless([1.0]), &line(&x, &y), loss).stop, StopReason::Stalled);
    }
}

#[test]
fn wide_sparse_rows_name_a_word_that_separates_and_leave_unused_weights_alone() {
    let loss = LogisticLoss.with_bounds([0], -100.0..);
    // Each of 2,100 words has rows of both classes, except for the one that is `lacking` a class.
    let words = Vec::from_iter((0..3).flat_map(|_| (0..2100).map(|word| 400 * word + 7)));
    let fit = |lacking: usize| {
        let labels = Vec::from_iter(
            (0..words.len()).map(|row| f64::from(row / 2100 != 1 || row % 2100 == lacking)),
        );
        let offsets = Vec::from_iter(0..=words.len());
        let data =
            Dataset::from_csr(offsets, &words, vec![1.0; words.len()], 1 << 20, labels).unwrap();
        let mut model = LinearModel::<f64>::new(1 << 20).without_intercept();
        run(&mut model, &data, &loss).require_convergence().map(|()| model)
    };
    let model = fit(usize::MAX).unwrap();
    assert_close(&[model.weights()[407], model.weights()[408]], &[2_f64.ln(), 0.0], 1e-3);
    assert_says(fit(5), "separable by column 2007");
}

#[test]
fn bands_cover_the_true_curve_and_undetermined_parameters_get_no_error() {
    let truth = |x: f64| 8.0 * x / (1.5 + x);
    let covered = (0..400).filter(|&seed| {
        let (x, y) = sample(60, truth, 0.3, seed);
        let fit = fit_curve(&x, &y, [1.0, 1.0], |[a, k], [x]| a * x / (k + x)).unwrap();
        let miss = fit.curve.predict_one([15.0]).unwrap() - truth(15.0);
        miss.abs() < 2.0 * fit.covariance.prediction_error(&fit.curve, [15.0]).unwrap()
    });
    assert!((368..=392).contains(&covered.count()));

    // Only the product of the first two is known, and with it every prediction.
    let (x, y) = sample(50, |x| 1.0 + 2.0 * x, 0.3, 0);
    let redundant = fit_curve(&x, &y, [1.0, 3.0, 0.0], |[a, b, c], [x]| a * b * x + c).unwrap();
    let plain = fit_curve(&x, &y, [1.0, 0.0], |[a, c], [x]| a * x + c).unwrap();
    assert!(redundant.errors[0].is_nan() && redundant.errors[1].is_nan());
    assert_relative(redundant.errors[2], plain.errors[1], 1e-8);
    let error = redundant.covariance.prediction_error(&redundant.curve, [4.0]).unwrap();
    assert_relative(error, plain.covariance.prediction_error(&plain.curve, [4.0]).unwrap(), 1e-8);

    let mut moved = plain.curve;
    moved.values[0] *= 1.1;
    assert_says(Covariance::robust(&moved, &line(&x, &y), &SquaredLoss), "not at the optimum");
    assert_says(fit_curve(&x[..2], &y[..2], [1.0, 0.0], |[a, c], [x]| a * x + c), "no more rows");
}

#[test]
fn powers_of_a_year_keep_their_digits_in_the_fit_and_in_the_errors() {
    let (x, y) = sample(80, |x| 0.1 * (x - 4.0).powi(3), 0.5, 0);
    let years = Vec::from_iter(x.iter().map(|x| 1990.0 + 3.0 * x));
    let [raw, centred] = [0.0, 2005.0].map(|origin| {
        let x = Vec::from_iter(years.iter().map(|year| year - origin));
        fit_curve(&x, &y, [0.0; 4], |[a, b, c, d], [x]| ((a * x + b) * x + c) * x + d)
            .map(|fit| [fit.params[0], fit.errors[0]])
            .unwrap()
    });
    assert_relative(raw[0], centred[0], 1e-4);
    assert_relative(raw[1], centred[1], 1e-4);
}

#[test]
fn a_network_of_any_size_descends_further_than_a_stochastic_method() {
    let mut rows = Examples::draw(150, 4, 1.0, 0);
    rows.y = rows.x.iter().map(|x| (x[0] * x[1]).sin() + x[2].abs()).collect();
    let (data, loss) = (rows.dense::<f64>(), SquaredLoss.with_l2(1e-3));
    let objective = |model: &Network| model.loss(&data, &loss).unwrap();
    let descend = |model: &mut Network| {
        let report = Auto::new().fit(model, &data, &loss, 400).unwrap();
        assert!(report.history.is_sorted_by(|earlier, later| *later <= earlier * (1.0 + 1e-12)));
        objective(model)
    };
    // The larger one has no matrix.
    for hidden in [6, 400] {
        let [mut model, mut by_adam, mut tuned] =
            [(); 3].map(|()| Network::new(&[4, hidden, 1], Activation::Tanh, 0));
        let mut adam = MiniBatch::new(32, Constant::new(1e-3)).with_rule(Rule::adam());
        adam.fit(&mut by_adam, &data, &loss, 400).unwrap();
        assert!(descend(&mut model) < objective(&by_adam), "{hidden}");

        // Which local minimum is the lower one is chance, so this starts where `SelfTuning` ends.
        SelfTuning::new().fit(&mut tuned, &data, &loss, 400).unwrap();
        let stochastic = objective(&tuned);
        assert!(descend(&mut tuned) < stochastic, "{hidden}");
    }
}
