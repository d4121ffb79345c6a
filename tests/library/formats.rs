//! The stored files of format version 2 and later. Every release must open these very files.

use std::path::PathBuf;

use talweg::FeatureHasher;
use talweg::basis::{Gaussian, Polynomial, Sigmoid, Standardize};
use talweg::checkpoint::{Resumable, load, load_model, load_model_with_notes, save};
use talweg::prelude::*;
use talweg::table::{Family, Input, Reader, TableModel, Training};

use crate::runs::{self, ONLINE_RUNS};
use crate::support::*;

/// The file of this name in each version's folder, from the first version that could hold it.
fn stored(name: &str) -> impl Iterator<Item = PathBuf> {
    let first = if ["self-tuning", "sgd-clipped"].contains(&name) { 3 } else { 2 };
    let folder = env!("CARGO_MANIFEST_DIR");
    (first..=4)
        .map(move |version| format!("{folder}/tests/fixtures/format-{version}/{name}.json").into())
}

/// Checks that the stored run, trained once more, equals a run that is trained twice.
fn assert_resumes<O: Resumable>(
    name: &str,
    mut optimizer: O,
    train: impl Fn(&mut LinearModel, &mut O) -> talweg::Result<()>,
) {
    let mut unbroken = LinearModel::new(runs::NARROW);
    train(&mut unbroken, &mut optimizer).unwrap();
    train(&mut unbroken, &mut optimizer).unwrap();
    for path in stored(name) {
        let (mut model, mut loaded): (LinearModel, O) = load(path).unwrap();
        train(&mut model, &mut loaded).unwrap();
        // The file was written on another processor, which may round differently.
        assert_close(model.params(), unbroken.params().as_slice(), 1e-12);
    }
}

#[test]
fn textbook_optimizers_and_a_users_learner_resume() {
    macro_rules! check {
        ($name:expr, $optimizer:expr, $loss:expr) => {
            assert_resumes($name, $optimizer, |model, optimizer| {
                runs::three_epochs(model, optimizer, &$loss)
            });
        };
    }
    runs::each_epoch_run!(check);

    check!("sgd-clipped", runs::clipped_sgd(), SquaredLoss);
    assert_resumes("sgd-steps", runs::stepping_sgd(), runs::fifty_steps);
}

#[test]
fn self_tuning_goes_on_from_what_it_had_learned() {
    let train = |model: &mut LinearModel, optimizer: &mut SelfTuning| {
        runs::three_epochs(model, optimizer, &SquaredLoss).unwrap()
    };
    let held_out = runs::Task::Numbers.rows(runs::NARROW, 0.0, 10_000..12_000);
    let (mut unbroken, mut optimizer) = (LinearModel::new(runs::NARROW), runs::self_tuning());
    train(&mut unbroken, &mut optimizer);
    train(&mut unbroken, &mut optimizer);
    for (version, path) in (3..).zip(stored("self-tuning")) {
        let (before, mut loaded): (LinearModel, SelfTuning) = load(path).unwrap();
        let mut model = before.clone();
        train(&mut model, &mut loaded);
        assert_eq!(loaded.steps(), optimizer.steps());
        assert!(loss_ratio([&model, &before], &held_out, &SquaredLoss) < 1.0);
        // Version 3 was written by a method that started with a smaller step.
        if version > 3 {
            assert_close(model.params(), unbroken.params().as_slice(), 1e-12);
        }
    }
}

#[test]
fn online_goes_on_from_what_it_had_learned() {
    for run in ONLINE_RUNS {
        let loss = run.task.loss();
        let held_out = run.stream(10_000..14_000);
        let later = run.stream(run.rows..5000);
        let best = talweg::fit(&held_out, (&loss).with_l2(1e-4)).unwrap();
        let best = best.loss(&held_out, &loss).unwrap();
        for path in stored(run.name) {
            let (mut model, mut online): (LinearModel, Online) = load(&path).unwrap();
            assert_eq!(online.steps(), run.rows * run.epochs.max(1) as u64);
            let before = model.loss(&held_out, &loss).unwrap();
            for (at, (x, &y)) in later.rows().zip(later.targets()).enumerate() {
                online.step(&mut model, x, y, &loss).unwrap();
                // A learner that had lost its rows would be far worse at first.
                if run.rows >= 40 && at < 100 {
                    let now = model.loss(&held_out, &loss).unwrap();
                    assert!(now < 1.25 * before, "{path:?}, row {at}: {now} after {before}");
                }
            }
            let after = model.loss(&held_out, &loss).unwrap();
            assert!(after < 1.05 * best, "{path:?}: {after} for {best}");
        }
    }
}

#[test]
fn each_online_run_resumes_bit_for_bit_in_the_present_version() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for run in ONLINE_RUNS {
        let unbroken = run.train().unwrap();
        save(&file, &unbroken.0, &unbroken.1).unwrap();
        let [unbroken, resumed] =
            [unbroken, load(&file).unwrap()].map(|(mut model, mut online)| {
                online.epoch(&mut model, &run.stream(1000..1500), &run.task.loss()).unwrap();
                model
            });
        assert_eq!(resumed, unbroken, "{}", run.name);
    }
}

#[test]
fn an_online_run_goes_on_without_the_part_that_makes_it_exact() {
    for run in ONLINE_RUNS {
        let (model, online) = run.train().unwrap();
        let mut stored = serde_json::to_value(&online).unwrap();
        stored.as_object_mut().unwrap().remove("resume").unwrap();
        let (later, loss) = (run.stream(1000..1500), run.task.loss());
        let [exact, lasting] =
            [online, serde_json::from_value(stored).unwrap()].map(|mut online| {
                let mut model = model.clone();
                online.epoch(&mut model, &later, &loss).unwrap();
                model.loss(&run.stream(10_000..12_000), &loss).unwrap()
            });
        assert_relative(lasting, exact, 0.01);
    }
}

#[test]
fn online_pools_its_stored_rows_with_new_ones() {
    for run in
        ONLINE_RUNS.iter().filter(|run| ["online-full", "online-40-rows"].contains(&run.name))
    {
        // The later rows have targets that are 0.5 higher.
        let all = run.stream(0..2 * run.rows);
        let raise = |(row, y): (usize, &f64)| if (row as u64) < run.rows { *y } else { y + 0.5 };
        let dense = |x: Row| Vec::from_iter((0..run.width).map(|j| x.get(j)));
        let all = Examples {
            x: all.rows().map(dense).collect(),
            y: all.targets().iter().enumerate().map(raise).collect(),
        }
        .dense::<f64>();
        let pooled = talweg::least_squares(&all).unwrap().predict(&all).unwrap();
        for path in stored(run.name) {
            let (mut model, mut online): (LinearModel, Online) = load(&path).unwrap();
            let later = all.slice(run.rows as usize..all.n_rows()).unwrap();
            online.epoch(&mut model, &later, &SquaredLoss).unwrap();
            assert_close(&model.predict(&all).unwrap(), pooled.as_slice(), 0.05);
        }
    }
}

#[test]
fn no_damage_to_one_number_of_an_online_run_causes_a_panic() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let small = ["online-5-rows", "online-full", "online-diagonal"];
    for run in ONLINE_RUNS.iter().filter(|run| small.contains(&run.name)) {
        let later = run.stream(1000..1070);
        for path in stored(run.name) {
            let text = std::fs::read_to_string(path).unwrap();
            // The first number after each key, for the first two times that the key occurs.
            let starts = text.match_indices("\":").map(|(at, _)| at + 2).filter(|&at| {
                let key = &text[text[..at - 2].rfind('"').unwrap()..at];
                text[..at].matches(key).count() <= 2
            });
            for start in starts.map(|at| at + text[at..].find(|c| c != '[').unwrap()) {
                let length = text[start..].find([',', ']', '}']).unwrap();
                for damage in ["0", "-1", "599", "18446744073709551615", "1e300"] {
                    std::fs::write(
                        &file,
                        [&text[..start], damage, &text[start + length..]].concat(),
                    )
                    .unwrap();
                    match load::<LinearModel, Online>(&file) {
                        Ok((mut model, mut online)) => {
                            _ = online.epoch(&mut model, &later, &SquaredLoss)
                        }
                        Err(error) => assert!(matches!(error, talweg::Error::Format { .. })),
                    }
                }
            }
        }
    }
}

#[test]
fn a_table_model_opens() {
    let table = || Input::from_reader(runs::TABLE.as_bytes());
    let rows = Reader::new().read(table(), Family::Logistic).unwrap();
    let fitted = Training::new().with_l2(0.1).fit(&rows).unwrap().model;
    for path in stored("table") {
        let model = TableModel::load(path).unwrap();
        assert_eq!(model.family(), Family::Logistic);
        assert!(model.encoding().feature_names().eq(fitted.encoding().feature_names()));
        assert_relative(
            model.scores(&rows).unwrap().loss,
            fitted.scores(&rows).unwrap().loss,
            1e-6,
        );
        assert_close(model.linear().params(), fitted.linear().params().as_slice(), 1e-6);
        let record = [("port", "Brest"), ("age", ""), ("fare", "60")];
        assert_eq!(model.predict_record(record).unwrap().label, Some("lived"));
    }
}

#[test]
fn every_basis_and_a_hasher_open() {
    macro_rules! check {
        ($name:expr, $basis:expr) => {
            let model = LinearModel::<f64, _>::with_basis($basis);
            let model = model.with_params(&[0.5, -2.0, 3.0]).unwrap();
            for path in stored($name) {
                assert_eq!(model, load_model(path).unwrap());
            }
        };
    }
    check!("polynomial", Polynomial::new(2));
    check!("gaussian", Gaussian::new([-1.0, 0.3], 0.7));
    check!("sigmoid", Sigmoid::new([-1.0, 0.3], 0.7));
    let two_rows = Dataset::from_rows(&[1.0, 10.0, 3.0, 30.0], 2, &[0.0, 0.0]).unwrap();
    check!("standardize", Standardize::fit(&two_rows).unwrap());

    let hasher = FeatureHasher::new(1).unwrap().with_cross("site", "ad").unwrap();
    let model = LinearModel::<f32>::from_coefficients(&[0.1, -2.5], 3.0).unwrap();
    for path in stored("hashed") {
        assert_eq!(load_model_with_notes(path).unwrap(), (model.clone(), Some(hasher)));
    }
}

#[test]
fn an_edit_after_loading_is_kept_in_every_version() {
    fn check<O: Resumable + Optimizer<LinearModel>>(name: &str) {
        let mut later = Examples::draw(50, runs::NARROW, 1.0, 0);
        later.x.iter_mut().for_each(|x| x[0] = 0.0);
        for path in stored(name) {
            let (mut model, mut optimizer): (LinearModel, O) = load(&path).unwrap();
            model.params_mut()[0] = 7.0;
            optimizer.epoch(&mut model, &later.dense(), &SquaredLoss).unwrap();
            assert_close(&[model.weights()[0]], &[7.0], 1e-12);
        }
    }
    check::<Sgd<InverseSqrt>>("sgd-averaged");
    check::<SelfTuning>("self-tuning");
    check::<Online>("online-full");
}
