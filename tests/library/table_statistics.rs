//! Offsets, standard errors and folds, from a table to a saved model.

use talweg::Covariance;
use talweg::prelude::*;
use talweg::table::{Encoded, Family, Input, Reader, Strength, TableModel, Training};

use crate::support::*;

fn input(text: &str) -> Input {
    Input::from_reader(std::io::Cursor::new(text.to_owned()))
}

fn read(reader: Reader, text: &str) -> talweg::Result<Encoded<'static>> {
    reader.read(input(text), Family::Poisson)
}

/// Region a has 2 claims a year, and region b has 6.
const CLAIMS: &str = "claims,region,years\n3,a,2\n9,a,4\n2,b,0.5\n10,b,1.5\n";

#[test]
fn a_saved_model_applies_its_exposure_wherever_it_predicts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let reader = || Reader::new().with_target("claims").with_exposure("3");
    Training::new().fit(&read(reader(), CLAIMS).unwrap()).unwrap().model.save(&file).unwrap();
    let model = TableModel::load(&file).unwrap();
    let values = |text, reader| {
        model
            .predict(input(text), &reader)
            .map(|rows| Vec::from_iter(rows.iter().map(|row| row.value)))
    };
    assert_close(
        &values("years,region\n10,a\n0.5,b\n", Reader::new()).unwrap(),
        &[20.0, 3.0],
        1e-8,
    );
    assert_close(
        &values("region,log\na,0\n", Reader::new().with_offset("log")).unwrap(),
        &[2.0],
        1e-8,
    );
    assert_relative(
        model.predict_record([("region", "b"), ("years", "2")]).unwrap().value,
        12.0,
        1e-8,
    );
    let scores = model.scores(&model.read(input(CLAIMS), &Reader::new()).unwrap()).unwrap();
    assert_relative(scores.tally.mean_absolute_error(), 1.0, 1e-8);

    assert_says(values("region,id\na,1\n", Reader::new()), "needs the column \"years\"");
    assert_says(model.predict_record([("region", "b")]), "years");
    assert_says(model.predict_record([("region", "b"), ("years", "-1")]), "at least 0");
    for bad in ["0", "-1", "NA", "", "inf"] {
        assert_says(read(reader(), &CLAIMS.replace("0.5", bad)), "line 4, column 3");
    }
}

#[test]
fn an_exposure_is_refused_where_it_would_not_multiply_the_prediction() {
    let reader = Reader::new().with_target("claims").with_exposure("years");
    assert_says(reader.read(input(CLAIMS), Family::Squared), "an exposure needs");
    let without = read(Reader::new().with_target("claims").ignoring(["years"]), CLAIMS).unwrap();
    let model = Training::new().fit(&without).unwrap().model;
    assert_says(model.predict(input(CLAIMS), &reader), "without an exposure");
    let additive =
        reader.clone().with_offset("years").read(input(CLAIMS), Family::Squared).unwrap();
    let model = Training::new().fit(&additive).unwrap().model;
    assert_says(model.predict(input(CLAIMS), &reader), "an exposure needs");
}

#[test]
fn a_row_with_no_exposure_counts_for_nothing() {
    let reader = || Reader::new().with_target("claims").with_exposure("years");
    let fit = |text: &str| Training::new().fit(&read(reader(), text).unwrap()).unwrap().model;
    let model = fit(&format!("{CLAIMS}0,a,0\n0,c,0\n"));
    assert_close(model.linear().params(), fit(CLAIMS).linear().params().as_slice(), 1e-9);
    assert_eq!(model.predict_record([("region", "b"), ("years", "0")]).unwrap().value, 0.0);
    assert_eq!(model.predict(input("region,years\na,0\n"), &Reader::new()).unwrap()[0].value, 0.0);
}

#[test]
fn a_table_without_names_has_its_offsets_by_position() {
    let text = "5,1.5,0.5\n9,2.5,2.5\n8,3.5,-0.5\n";
    let data =
        Reader::new().with_target("1").with_offset("3").read(input(text), Family::Squared).unwrap();
    let model = Training::new().fit(&data).unwrap().model;
    for rows in ["0,4.5,100.5\n", "4.5,100.5\n"] {
        assert_relative(model.predict(input(rows), &Reader::new()).unwrap()[0].value, 111.0, 1e-9);
    }
    assert_says(model.predict(input("4.5\n"), &Reader::new()), "needs the column");
}

#[test]
fn a_tables_errors_belong_to_its_printed_coefficients_even_for_nested_levels() {
    let mut random = Random::new(0);
    let mut text = String::from("state,city,age,y\n");
    for row in 0..600 {
        let city = (6.0 * random.uniform().powi(2)) as usize;
        let age = 40.0 + 10.0 * random.normal();
        let y = city as f64 + 0.1 * age + random.normal() * f64::from(1 + row % 2);
        text += &format!("s{},c{city},{age},{y}\n", city / 3);
    }
    let fit = |text: &str, mut training: Training| {
        training.fit(&Reader::new().read(input(text), Family::Squared).unwrap()).unwrap()
    };
    let plain = fit(&text, Training::new());

    // The coefficients are linear in the targets, so each row's pull on them gives the sandwich.
    let data = Reader::new().read(input(&text), Family::Squared).unwrap();
    let residuals = plain.model.linear().predict(data.in_memory().unwrap()).unwrap();
    let mut variances = vec![0.0; 10];
    for (row, line) in text.lines().skip(1).enumerate() {
        let (start, y) = line.rsplit_once(',').unwrap();
        let y: f64 = y.parse().unwrap();
        let moved = fit(
            &text.replace(line, &format!("{start},{}", 2.0 * y - residuals[row])),
            Training::new(),
        );
        let pulls = moved.model.linear().params() - plain.model.linear().params();
        variances.iter_mut().zip(&pulls).for_each(|(variance, pull)| *variance += pull * pull);
    }
    for training in [Training::new(), Training::new().standardized()] {
        let found = fit(&text, training.with_hc0_errors());
        assert_close(found.model.linear().params(), plain.model.linear().params().as_slice(), 1e-7);
        assert_close(&found.covariance.unwrap().diagonal(), &variances, 1e-8);
    }
    let direct = Covariance::model_based(plain.model.linear(), &data, &SquaredLoss).unwrap();
    let of_table = fit(&text, Training::new().with_model_errors()).covariance.unwrap();
    assert_relative(of_table[(8, 8)], direct.matrix()[(8, 8)], 1e-8);
}

#[test]
fn a_column_of_groups_makes_the_folds_and_is_no_feature() {
    let data = Examples::draw(90, 1, 1.0, 0);
    let mut text = String::from("who,x,y\nnobody,1,NA\n");
    for (row, (x, y)) in data.x.iter().zip(&data.y).enumerate() {
        text += &format!("{},{},{y}\n", ["ann", "bo", "cy", "ANN"][row % 4], x[0]);
    }
    let reader = Reader::new().with_groups("who").skipping_missing_targets();
    let rows = reader.read(input(&text), Family::Squared).unwrap();
    let fit = Training::new().with_l1(Strength::Validated).with_folds(3).fit(&rows).unwrap();
    let path = talweg::PenaltyPath::l1().with_row_folds((0..90).map(|row| row % 4 % 3));
    let expected = path.cross_validate(&data.dense::<f64>(), SquaredLoss).unwrap();
    assert_relative(fit.curve[99].loss, expected.curve[99].loss, 1e-5);
    assert!(fit.one_se_penalty > Some(fit.chosen.unwrap().penalty));
    assert_relative(
        fit.model.predict_record([("x", "1")]).unwrap().value,
        expected.model.predict_one([1.0]).unwrap(),
        1e-2,
    );

    assert_says(Training::new().fit(&rows), "cross-validation");
    assert_says(Training::new().with_l1(Strength::Validated).with_robust_errors().fit(&rows), "L1");
    assert_says(
        reader.read(input(&text.replacen("cy", "", 1)), Family::Squared),
        "group is missing",
    );
}

#[test]
fn bounds_are_in_the_file_s_units_and_levels_keep_their_errors_beside_them() {
    let rows = Examples::draw(90, 2, 1.0, 0);
    let table = |with_dose: bool| {
        let line = |(at, (x, y)): (usize, (&Vec<f64>, &f64))| {
            let (dose, site) = (7.0 * x[0] + 50.0, ["a", "b", "c"][at % 3]);
            let own = if with_dose { format!("{dose},{y}") } else { format!("{}", y - 0.3 * dose) };
            format!("{},{site},{own}\n", x[1])
        };
        let header = if with_dose { "age,site,dose,y\n" } else { "age,site,y\n" };
        let text = header.to_owned()
            + &String::from_iter(rows.x.iter().zip(&rows.y).enumerate().map(line));
        Reader::new().read(input(&text), Family::Squared).unwrap()
    };
    let known = Training::new().with_robust_errors().fit(&table(false)).unwrap();
    for training in [Training::new(), Training::new().standardized()] {
        let fit =
            training.with_bounds("dose", 0.3..).with_robust_errors().fit(&table(true)).unwrap();
        let (params, variances) =
            (fit.model.linear().params().into_owned(), fit.covariance.unwrap().diagonal());
        assert!(params[4] == 0.3 && variances[4].is_nan());
        assert_close(&params.remove_row(4), known.model.linear().params().as_slice(), 1e-8);
        assert_close(
            &variances.remove_row(4),
            known.covariance.as_ref().unwrap().diagonal().as_slice(),
            1e-8,
        );
    }
    let mut lasso = Training::new().with_l1(100.0).with_penalty_factor("site", 0.0);
    let weights = lasso.fit(&table(true)).unwrap().model.linear().weights().into_owned();
    assert!(weights[0] == 0.0 && weights[4] == 0.0 && weights[1] != weights[2]);

    let fit = |training: Training| training.with_bounds("age", 0.0..).fit(&table(true));
    assert_says(fit(Training::new().with_bounds("age", ..-1.0)), "column \"age\" contradict");
    assert_says(fit(Training::new().with_bounds("height", 0.0..)), "no feature of that name");
    assert_says(fit(Training::new().with_bounds("site", 0.0..)), "no number");
}
