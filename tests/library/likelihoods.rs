//! Losses with several outputs, several targets or parameters of their own.

use talweg::formula::{
    DualNum, VectorFormula, fit_curve, ln_gamma, ln_normal_cdf, ln_sigmoid, num_dual,
};
use talweg::nalgebra::{DMatrix, DVectorViewMut};
use talweg::prelude::*;
use talweg::{Covariance, MultiOutput, PenaltyPath, VectorLoss};

use crate::support::*;
use crate::{censored, mean_and_variance, negative_binomial, ordinal};

/// From `tests/fixtures/likelihood_values.py`. It is empty if the case has no such numbers.
fn peer_numbers(case: &str, name: &str) -> Vec<f64> {
    let mut file: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/likelihoods.json")).unwrap();
    let numbers = if name == "x" { file["x"].take() } else { file["cases"][case][name].take() };
    serde_json::from_value(numbers).unwrap_or_default()
}

fn peer_data(case: &str) -> Dataset<'static> {
    let [x, y, offsets] = ["x", "y", "offsets"].map(|name| peer_numbers(case, name));
    let y = DMatrix::from_row_slice(x.len() / 2, 2 * y.len() / x.len(), &y);
    let data = Dataset::from_rows(x, 2, y).unwrap();
    if offsets.is_empty() { data } else { data.with_offsets(offsets).unwrap() }
}

#[test]
fn parameters_and_errors_match_statsmodels_and_scipy() {
    let cases: [(_, &dyn Objective); 3] = [
        ("negative binomial", &negative_binomial::loss()),
        ("ordinal", &ordinal::loss::<4>()),
        ("censored", &censored::loss()),
    ];
    for (case, loss) in cases {
        let data = peer_data(case);
        let model = LinearModel::new(2).for_loss(loss);
        let mut model = if case == "ordinal" { model.without_intercept() } else { model };
        let report = Auto::new().fit(&mut model, &Chunked(&data, 50), loss, 100).unwrap();
        assert_eq!((report.stop, report.gap), (StopReason::LocalMinimum, None));
        assert_close(model.params(), &peer_numbers(case, "params"), 1e-6);
        let by_model = Covariance::model_based(&model, &data, loss).unwrap();
        assert_close(&by_model.standard_errors(), &peer_numbers(case, "model"), 1e-6);
        let robust = Covariance::hc0(&model, &Chunked(&data, 7), loss).unwrap();
        assert_close(&robust.standard_errors(), &peer_numbers(case, "robust"), 1e-6);
    }
    let [x, y, params, errors] =
        ["x", "y", "params", "model"].map(|name| peer_numbers("curve", name));
    let fit = fit_curve(&x, &y, [1.0; 3], |[a, b, c], [x, z]| a * (-b * x).exp() + c * z).unwrap();
    assert_close(&fit.params, &params, 1e-7);
    assert_close(&fit.errors, &errors, 1e-7);
}

/// Normal noise whose `ln σ` is the second output. It has no second derivatives of its own.
struct Normal {
    n_params: usize,
}

impl VectorLoss for Normal {
    fn n_outputs(&self) -> usize {
        2
    }

    fn n_params(&self) -> usize {
        self.n_params
    }

    fn is_likelihood(&self) -> bool {
        true
    }

    fn evaluate(&self, mut outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
        let (log_sd, z) = (outputs[1], (outputs[0] - targets[0]) / outputs[1].exp());
        outputs.copy_from_slice(&[z / log_sd.exp(), 1.0 - z * z]);
        log_sd + z * z / 2.0
    }
}

#[test]
fn a_learned_noise_level_has_its_closed_form_in_any_units_and_gets_no_offset() {
    let loss = MultiOutput(Normal { n_params: 1 });
    for (unit, seed) in [(1e-9, 0), (1.0, 1), (1e8, 2)] {
        let rows =
            Examples::draw(300, 3, 1.0, seed).map_targets(|y| unit * y).map_rows(|x| x[0] += 1.7e9);
        let offsets = Vec::from_iter((0..300).map(|row| unit * f64::from(row % 3)));
        let data = rows.dense::<f64>().with_offsets(offsets).unwrap();
        let (model, plain) =
            (talweg::fit(&data, &loss).unwrap(), talweg::least_squares(&data).unwrap());
        let sd = (2.0 * plain.loss(&data, &SquaredLoss).unwrap()).sqrt();
        assert_relative(model.loss_params()[0].exp(), sd, 1e-6);
        assert!((model.weights() - plain.weights()).amax() < 1e-6 * unit);
        assert!(
            (model.predict(&data).unwrap() - plain.predict(&data).unwrap()).amax() < 1e-5 * unit
        );

        let [own, of_plain] = [(&model, &loss as &dyn Objective), (&plain, &SquaredLoss)]
            .map(|(model, loss)| Covariance::model_based(model, &data, loss).unwrap());
        let shrinkage = (296.0_f64 / 300.0).sqrt();
        assert_relative(own.standard_errors()[0], shrinkage * of_plain.standard_errors()[0], 1e-5);
        assert_relative(own.standard_errors()[4], 600_f64.powf(-0.5), 1e-5);
        let x = &rows.x[0];
        let expected = shrinkage * of_plain.prediction_error(&plain, x).unwrap();
        assert_relative(own.prediction_error(&model, x).unwrap(), expected, 1e-5);
    }
}

#[test]
fn differences_of_slopes_give_the_fit_and_the_errors_of_exact_curvature() {
    for (unit, seed) in [(1e-7, 0), (1.0, 1), (1e6, 2)] {
        let data = Examples::draw(400, 3, 0.6, seed).map_targets(|y| unit * y).sparse::<f64>();
        let [own, exact] =
            [&MultiOutput(Normal { n_params: 0 }) as &dyn Objective, &mean_and_variance::loss()]
                .map(|loss| {
                    let model = talweg::fit(&data, loss).unwrap();
                    (Covariance::robust(&model, &data, loss).unwrap().standard_errors(), model)
                });
        assert!((own.1.params() - exact.1.params()).component_div(&exact.0).amax() < 1e-6);
        assert_close(&own.0.component_div(&exact.0), &[1.0; 8], 1e-6);
    }
}

#[test]
fn a_noise_level_that_can_shrink_for_ever_is_named() {
    let exact = line(&[0.0, 1.0, 2.0, 3.0, 5.0], &[1.1, 3.1, 5.1, 7.1, 11.1]);
    assert_says(talweg::fit(&exact, MultiOutput(Normal { n_params: 1 })), "runs off");
    // One row has a column to itself, which fits it exactly and can give it no noise.
    for rows in [30, 3000] {
        let mut lone = Examples::draw(rows, 2, 1.0, 0).map_rows(|x| x[1] = 0.0);
        lone.x[0][1] = 1.0;
        assert!(talweg::fit(&lone.dense::<f64>(), mean_and_variance::loss()).is_err());
    }
}

fn two_squares() -> impl Objective + Copy {
    VectorFormula::new(|[p, q], [y, z]| ((p - y).powi(2) + (q - z).powi(2)) / 2.0)
}

/// Two targets for each row, and the same rows with each target alone.
fn two_targets() -> (Dataset<'static>, [Examples; 2]) {
    let first = Examples::draw(200, 6, 0.5, 0);
    let second = first.clone().map_targets(|y| y * y - 3.0 * y);
    let y = DMatrix::from_fn(200, 2, |row, k| [&first, &second][k].y[row]);
    (Dataset::from_rows(first.x.concat(), 6, y).unwrap(), [first, second])
}

#[test]
fn several_targets_train_as_each_would_alone() {
    let (both, alone) = two_targets();
    let weights = Vec::from_iter((0..200).map(|row| f64::from(row % 4)));
    let both = both.with_weights(&weights).unwrap();
    let step = Constant::new(0.02);
    let optimizers = || {
        [
            Sgd::new(step).boxed(),
            MiniBatch::new(7, step).with_rule(Rule::adam()).boxed(),
            GradientDescent::new(step).boxed(),
            Auto::new().boxed(),
        ]
    };
    for (k, own) in alone.iter().enumerate() {
        let own = own.dense().with_weights(&weights).unwrap();
        for (mut joint, mut single) in optimizers().into_iter().zip(optimizers()) {
            let (mut model, mut expected) =
                (LinearModel::new(6).with_outputs(2), LinearModel::new(6));
            joint.fit(&mut model, &Chunked(&both, 33), &two_squares().with_l2(0.1), 8).unwrap();
            single.fit(&mut expected, &Chunked(&own, 33), &SquaredLoss.with_l2(0.1), 8).unwrap();
            assert_close(model.weight_matrix().column(k), expected.weights().as_slice(), 1e-8);
        }
    }

    let (both, _) = two_targets();
    let [mut by_steps, mut by_epoch] = [(); 2].map(|()| LinearModel::new(6).with_outputs(2));
    let mut sgd = Sgd::new(step);
    for (x, targets) in both.rows().zip(both.targets().chunks(2)) {
        sgd.step_with_targets(&mut by_steps, x, targets, 1.0, &two_squares()).unwrap();
    }
    Sgd::new(step).in_order().epoch(&mut by_epoch, &both, &two_squares()).unwrap();
    assert_close(by_steps.params(), by_epoch.params().as_slice(), 1e-12);
}

#[test]
fn a_path_and_its_folds_add_up_those_of_each_target() {
    let (both, alone) = two_targets();
    for path in [PenaltyPath::l1(), PenaltyPath::l2()] {
        let given = path.clone().with_penalties([1.0, 0.1, 0.01]);
        let joint = given.cross_validate(&Chunked(&both, 64), two_squares()).unwrap();
        let [first, second] = [0, 1]
            .map(|k| given.cross_validate(&alone[k].dense::<f64>(), SquaredLoss).unwrap().curve);
        (0..3).for_each(|at| {
            assert_relative(joint.curve[at].loss, first[at].loss + second[at].loss, 1e-4)
        });

        let models = path.fit(&both, two_squares()).unwrap();
        let last = &models[models.len() - 1].1;
        assert!(models[0].1.weights().amax() < 0.02 * last.weights().amax());
        let plain = talweg::least_squares(&alone[1].dense::<f64>()).unwrap();
        assert_close(last.weight_matrix().column(1), plain.weights().as_slice(), 0.01);
    }
    let data = peer_data("negative binomial");
    let chosen = PenaltyPath::l1().cross_validate(&data, negative_binomial::loss()).unwrap();
    assert_close(chosen.model.params(), &peer_numbers("negative binomial", "params"), 0.1);
}

#[test]
fn columns_become_targets_and_splits_keep_a_row_s_targets_together() {
    let (both, [first, second]) = two_targets();
    let mut extra = second.y.iter();
    let wider = first.map_rows(|x| x.insert(2, *extra.next().unwrap()));
    let expected = talweg::fit(&both, two_squares()).unwrap();
    for data in [wider.dense::<f64>(), wider.sparse()] {
        let stream = Chunked(&data, 17);
        let model =
            talweg::fit(&talweg::with_more_targets(&stream, &[2]).unwrap(), two_squares()).unwrap();
        assert_close(model.params(), expected.params().as_slice(), 1e-9);
        assert_says(talweg::with_more_targets(&data, &[7]), "a column of targets is 7");
        assert_says(talweg::with_more_targets(&data, &[1, 1]), "named once");
    }
    let (training, validation) = both.split(0.3, 0).unwrap();
    for part in [training, validation] {
        assert_eq!(part.targets().len(), 2 * part.n_rows());
        assert!(part.targets().chunks(2).all(|y| y[1] == y[0] * y[0] - 3.0 * y[0]));
    }
}

#[test]
fn the_wrong_number_of_targets_is_an_error_everywhere() {
    let (both, [first, _]) = two_targets();
    let wrong = "wrong number of targets";
    let mut model = LinearModel::new(6);
    for mut optimizer in [Auto::new().boxed(), Online::new().boxed(), SelfTuning::new().boxed()] {
        assert_says(optimizer.fit(&mut model, &both, &SquaredLoss, 1), wrong);
    }
    assert_says(model.loss(&both, &SquaredLoss), wrong);
    assert_says(talweg::least_squares(&both), wrong);
    assert_says(Covariance::robust(&model, &both, &SquaredLoss), wrong);
    assert_says(PenaltyPath::l1().cross_validate(&both, SquaredLoss), wrong);
    assert_says(PenaltyPath::l2().with_penalties([1.0]).cross_validate(&both, SquaredLoss), wrong);
    assert_says(talweg::metrics::mean_squared_error(model.predict(&both).unwrap(), &both), wrong);
    assert_says(talweg::fit(&first.dense::<f64>(), two_squares()), wrong);
    let mut model = model.with_outputs(2);
    assert_says(
        Sgd::new(Constant::new(0.1)).step(&mut model, [0.0; 6], 1.0, &two_squares()),
        wrong,
    );
    assert_says(Dataset::from_rows(&[1.0, 2.0], 1, &[[1.0, 2.0], [3.0, f64::NAN]]), "row 1");
    assert_says(talweg::fit(&line(&[1.0, 2.0], &[0.0, 4.0]), ordinal::loss::<4>()), "row 1");
}

#[test]
fn several_kinked_outputs_reach_what_each_does_alone() {
    let quartiles = VectorFormula::new(|[low, high], [y]| {
        let [low, high] =
            [(y - low, 0.25), (y - high, 0.75)].map(|(r, q)| r * if r > 0.0 { q } else { q - 1.0 });
        low + high
    });
    for (rows, width, seed) in
        [(15, 1, 0), (40, 2, 1), (60, 3, 2), (200, 5, 3), (1000, 8, 4), (5000, 2, 5)]
    {
        let data = Examples::draw(rows, width, 0.8, seed).map_targets(|y| 1e4 * y).dense::<f64>();
        for l1 in [0.0, 0.02] {
            let alone = [0.25, 0.75].map(|q| {
                let loss = QuantileLoss::new(q).with_l1(l1);
                talweg::fit(&data, loss).unwrap().loss(&data, &loss).unwrap()
            });
            let loss = quartiles.with_l1(l1);
            let model = talweg::fit(&data, loss).unwrap();
            assert_relative(model.loss(&data, &loss).unwrap(), alone[0] + alone[1], 1e-3);
        }
        assert_says(
            Covariance::robust(&talweg::fit(&data, quartiles).unwrap(), &data, &quartiles),
            "kink",
        );
    }
}

#[test]
fn special_functions_keep_their_digits_and_their_derivatives() {
    assert_relative(ln_gamma(0.5), 0.5 * std::f64::consts::PI.ln(), 1e-14);
    assert_relative(ln_gamma(21.0), 2_432_902_008_176_640_000_f64.ln(), 1e-14);
    // From SciPy's `log_ndtr`.
    for (z, expected) in [
        (-40.0, -804.608_442_013_753_9),
        (-5.5, -17.779_376_352_625_26),
        (-1.0, -1.841_021_645_009_263_6),
        (9.0, -1.128_588_405_953_832_4e-19),
    ] {
        assert_relative(ln_normal_cdf(z), expected, 1e-13);
    }
    assert_eq!(ln_sigmoid(-1000.0), -1000.0);
    type Dual = num_dual::Dual2_64;
    type Function = fn(Dual) -> Dual;
    let functions: [(Function, &[f64]); 3] = [
        (ln_gamma, &[1e-3, 0.7, 9.9, 1e4]),
        (ln_normal_cdf, &[-1e5, -5.01, -4.99, 0.3, 6.0]),
        (ln_sigmoid, &[-8.0, 0.2, 30.0]),
    ];
    for (function, points) in functions {
        for &x in points {
            let [below, at, above] =
                [1.0 - 1e-6, 1.0, 1.0 + 1e-6].map(|by| function(Dual::from(by * x).derivative()));
            assert_relative(at.v1, (above.re - below.re) / (2e-6 * x), 1e-6);
            assert_relative(at.v2, (above.v1 - below.v1) / (2e-6 * x), 1e-6);
        }
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_model_keeps_the_parameters_of_its_loss() {
    let model = talweg::fit(&peer_data("censored"), censored::loss()).unwrap();
    let loaded: LinearModel =
        serde_json::from_str(&serde_json::to_string(&model).unwrap()).unwrap();
    assert_eq!((loaded.loss_params().len(), loaded), (1, model));
}
