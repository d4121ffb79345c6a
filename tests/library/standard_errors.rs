//! `Covariance`, against statsmodels and against formulas in nalgebra.

use talweg::nalgebra::{DMatrix, DVector};
use talweg::prelude::*;
use talweg::{Covariance, Error, GammaLoss, TweedieLoss};

use crate::support::*;

#[track_caller]
fn assert_digits<'a>(found: impl IntoIterator<Item = &'a f64>, expected: &[f64], tolerance: f64) {
    let ratios =
        Vec::from_iter(found.into_iter().zip(expected).map(|(found, expected)| found / expected));
    assert_close(&ratios, &vec![1.0; expected.len()], tolerance);
}

fn both(model: &LinearModel, data: &dyn Source, loss: &dyn Objective) -> [Covariance; 2] {
    [Covariance::hc0, Covariance::model_based].map(|estimate| estimate(model, data, loss).unwrap())
}

#[test]
fn coefficients_and_both_errors_match_statsmodels() {
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../fixtures/statsmodels.json")).unwrap();
    let numbers =
        |value: &serde_json::Value| serde_json::from_value::<Vec<f64>>(value.clone()).unwrap();
    for case in cases {
        let data = Examples {
            x: serde_json::from_value(case["x"].clone()).unwrap(),
            y: numbers(&case["y"]),
        };
        for (name, fits) in case["fits"].as_object().unwrap() {
            let loss: &dyn Objective = match name.as_str() {
                "squared" => &SquaredLoss,
                "logistic" => &LogisticLoss,
                "poisson" => &PoissonLoss,
                "gamma" => &GammaLoss,
                _ => &TweedieLoss::new(1.5),
            };
            for plain in [data.dense(), data.sparse()] {
                let weighted = plain.clone().with_weights(numbers(&case["weights"])).unwrap();
                let weighted = weighted.with_offsets(numbers(&case["offsets"])).unwrap();
                for (rows, expected) in [(plain, &fits[0]), (weighted, &fits[1])] {
                    let model = talweg::fit(&rows, loss).unwrap();
                    assert_digits(model.params(), &numbers(&expected["params"]), 1e-6);
                    let [robust, by_model] = both(&model, &Chunked(&rows, 9), loss);
                    assert_digits(&robust.standard_errors(), &numbers(&expected["robust"]), 1e-6);
                    assert_digits(&by_model.standard_errors(), &numbers(&expected["model"]), 1e-6);
                }
            }
        }
    }
}

#[test]
fn a_users_loss_with_a_ridge_gets_the_sandwich_and_errors_of_predictions() {
    let loss = Bare(|p, y| (p - y).hypot(1.0) - 1.0, |p, y| (p - y) / (p - y).hypot(1.0));
    for seed in 0..3 {
        let data = Examples::draw(200, 3, 1.0, seed);
        let model = talweg::fit(&data.dense(), loss.with_l2(0.1)).unwrap();
        let mut bread = DMatrix::from_diagonal(&DVector::from_vec(vec![20.0, 20.0, 20.0, 0.0]));
        let mut meat = DMatrix::zeros(4, 4);
        let with_one = |x: &[f64]| DVector::from_vec([x, &[1.0]].concat());
        for (x, y) in data.x.iter().zip(&data.y) {
            let error = model.predict_one(x).unwrap() - y;
            let outer = with_one(x) * with_one(x).transpose();
            bread += &outer / error.hypot(1.0).powi(3);
            meat += outer * (error / error.hypot(1.0)).powi(2);
        }
        let inverse = bread.try_inverse().unwrap();
        let expected = &inverse * meat * &inverse;
        let found = Covariance::hc0(&model, &data.dense(), &loss.with_l2(0.1)).unwrap();
        assert!((found.matrix() - &expected).amax() < 1e-6 * expected.amax());
        let x = with_one(&[1.0, -2.0, 0.5]);
        let error = found.prediction_error(&model, [1.0, -2.0, 0.5]).unwrap();
        assert_relative(error, x.dot(&(expected * &x)).sqrt(), 1e-6);
    }
}

#[test]
fn timestamps_lose_no_digits() {
    let data = Examples::draw(500, 2, 1.0, 0);
    let late = data.clone().map_rows(|x| x[0] += 1.7e9);
    let errors = |data: Dataset, x: [f64; 2]| {
        let model = talweg::fit(&data, SquaredLoss).unwrap();
        let covariance = Covariance::hc0(&model, &data, &SquaredLoss).unwrap();
        [covariance.standard_errors()[0], covariance.prediction_error(&model, x).unwrap()]
    };
    for rows in [late.dense(), late.sparse()] {
        assert_digits(&errors(rows, [1.7e9 + 1.0, 0.0]), &errors(data.dense(), [1.0, 0.0]), 1e-5);
    }
}

#[test]
fn collinear_columns_lose_no_digits() {
    // The second column becomes the first plus a little of itself, which scales its error exactly.
    const LITTLE: f64 = 1.0 / 131_072.0;
    let data = Examples::draw(500, 2, 1.0, 0).counts();
    let collinear = data.clone().map_rows(|x| *x = vec![x[0], x[0] + LITTLE * x[1], x[0]]);
    let errors = |model: &LinearModel, data: Dataset| {
        both(model, &data, &PoissonLoss).map(|found| found.standard_errors()[1])
    };
    // A second fit would agree only to `Auto`'s tolerance, so the first is rewritten in the new columns.
    let model = talweg::fit(&data.dense::<f64>(), PoissonLoss).unwrap();
    let scaled = model.weights()[1] / LITTLE;
    let params = [model.weights()[0] - scaled, scaled, 0.0, model.intercept()];
    let rewritten = LinearModel::new(3).with_params(&params).unwrap();
    assert_digits(
        &errors(&rewritten, collinear.dense()).map(|error| LITTLE * error),
        &errors(&model, data.dense()),
        1e-7,
    );
}

#[test]
fn dummies_beside_an_intercept_get_the_errors_of_effects_that_sum_to_zero() {
    for kind in [0, 3, 4] {
        let (data, loss) = with_loss(Examples::draw(900, 2, 1.0, kind as u64), kind);
        let level = |x: &[f64]| usize::from(x[1] > -1.3) + usize::from(x[1] > 0.4);
        let dummies = data
            .clone()
            .map_rows(|x| *x = [&x[..1], &[0, 1, 2].map(|k| f64::from(level(x) == k))].concat());
        let effects =
            dummies.clone().map_rows(|x| *x = vec![x[0], x[1] - x[3], x[2] - x[3]]).dense();
        let reference = talweg::fit(&effects, &loss).unwrap();
        let to_dummies = DMatrix::from_row_slice(
            5,
            4,
            [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, -1, -1, 0], [0, 0, 0, 1]].as_flattened(),
        )
        .map(f64::from);
        for rows in [dummies.dense(), dummies.sparse()] {
            let model = talweg::fit(&rows, &loss).unwrap();
            for (found, expected) in
                both(&model, &rows, &loss).iter().zip(both(&reference, &effects, &loss))
            {
                assert_close(
                    found.coefficients(),
                    (&to_dummies * reference.params()).as_slice(),
                    1e-7,
                );
                let matrix = &to_dummies * expected.matrix() * to_dummies.transpose();
                assert!((found.matrix() - &matrix).amax() < 1e-6 * matrix.amax());
                let error = found.prediction_error(&model, &dummies.x[5]).unwrap();
                assert_relative(
                    error,
                    expected.prediction_error(&reference, effects.rows().nth(5).unwrap()).unwrap(),
                    1e-6,
                );
            }
        }
    }
}

#[test]
fn a_softmax_of_two_classes_has_half_the_errors_of_the_logistic_loss() {
    let data = Examples::draw(500, 2, 1.0, 0).binary().map_rows(|x| x[0] += 5.0).dense();
    for l2 in [0.0, 1e-4] {
        let loss = LogisticLoss.with_l2(l2);
        let softmax = Softmax::new(2).with_l2(2.0 * l2);
        let expected = both(&talweg::fit(&data, loss).unwrap(), &data, &loss);
        for (found, expected) in
            both(&talweg::fit(&data, softmax).unwrap(), &data, &softmax).iter().zip(expected)
        {
            let half = expected.standard_errors() / 2.0;
            assert_digits(&found.standard_errors(), &[0, 1, 0, 1, 2, 2].map(|at| half[at]), 1e-6);
        }
    }
}

#[test]
fn robust_intervals_cover_under_overdispersion_where_the_models_do_not() {
    let mut covered = [0; 2];
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let x = Vec::from_iter((0..400).map(|_| random.normal()));
        // A third of the rows have three times the mean, and the others have zero.
        let y =
            Vec::from_iter(x.iter().map(|x| {
                if random.uniform() < 1.0 / 3.0 { 3.0 * (1.5 + 0.3 * x).exp() } else { 0.0 }
            }));
        let data = line(&x, &y);
        let model = talweg::fit(&data, PoissonLoss).unwrap();
        for (count, estimate) in
            covered.iter_mut().zip([Covariance::robust, Covariance::model_based])
        {
            let covariance = estimate(&model, &data, &PoissonLoss).unwrap();
            *count += u32::from(
                (model.weights()[0] - 0.3).abs() < 1.96 * covariance.standard_errors()[0],
            );
        }
    }
    assert!((180..=198).contains(&covered[0]) && covered[1] < 130, "{covered:?}");
}

#[test]
fn errors_that_would_mislead_are_refused_with_the_cause() {
    let data = Examples::draw(300, 2, 1.0, 1);
    let refusal = |data: &Examples, loss: &dyn Objective| {
        let rows = data.dense::<f64>();
        Covariance::robust(&run_auto(Auto::new(), &rows, loss).0, &rows, loss)
    };
    assert_says(refusal(&data, &SquaredLoss.with_l1(0.01)), "L1");
    assert_says(refusal(&data, &QuantileLoss::new(0.5)), "kink");
    assert_says(refusal(&data.clone().binary(), &HingeLoss.with_l2(0.1)), "kink");
    assert_says(refusal(&data.pick(&[0, 1, 2]), &SquaredLoss), "no more rows");
    assert_says(
        Covariance::robust(&LinearModel::<f64>::new(2), &data.dense(), &SquaredLoss),
        "not at the optimum",
    );
    assert_says(
        Covariance::model_based(&LinearModel::<f64>::new(2), &data.dense(), &HuberLoss::new(1.0)),
        "robust",
    );
    for rare_rows in [1, 3, 40] {
        let mut separable = data.clone().binary().map_rows(|x| x.push(0.0));
        for row in 0..rare_rows {
            separable.x[row][2] = 1.0;
            separable.y[row] = 1.0;
        }
        let rows = separable.dense::<f64>();
        for model in
            [run_auto(Auto::new(), &rows, &LogisticLoss).0, one_pass(&rows, &LogisticLoss).0]
        {
            for estimate in [Covariance::robust, Covariance::hc0, Covariance::model_based] {
                let outcome = estimate(&model, &rows, &LogisticLoss);
                assert!(
                    matches!(&outcome, Err(Error::NoOptimum { columns, .. }) if columns == &[2]),
                    "{outcome:?}"
                );
            }
        }
    }
}

#[test]
fn hc0_takes_one_pass() {
    struct Counted<'a>(&'a Dataset<'a>, std::cell::Cell<usize>);
    impl Source for Counted<'_> {
        fn n_features(&self) -> usize {
            self.0.n_features()
        }

        fn scan(
            &self,
            visit: &mut dyn FnMut(&Dataset) -> talweg::Result<()>,
        ) -> talweg::Result<()> {
            self.1.set(self.1.get() + 1);
            visit(self.0)
        }
    }
    let data = Examples::draw(5000, 4, 1.0, 0).binary().dense::<f64>();
    let counted = Counted(&data, 0.into());
    Covariance::hc0(&talweg::fit(&data, LogisticLoss).unwrap(), &counted, &LogisticLoss).unwrap();
    assert_eq!(counted.1.get(), 1);
}
