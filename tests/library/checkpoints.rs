//! Saving and resuming.

use std::fs;

use talweg::basis::{Gaussian, Standardize};
use talweg::checkpoint::{self, load, load_model, save, save_model};
use talweg::prelude::*;
use talweg::{Error, Real};

use crate::support::*;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/model-v1.json");
const CHECKPOINT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-v1.json");

type Run<T = f64> = (LinearModel<T>, MiniBatch<InverseSqrt>);

#[test]
fn resuming_equals_the_unbroken_run_bit_for_bit() {
    fn check<T>(
        data: &Dataset<T>,
        loss: &dyn Objective,
        optimizer: &MiniBatch<InverseSqrt>,
        path: &std::path::Path,
    ) where
        T: Real + serde::Serialize + serde::de::DeserializeOwned,
    {
        let mut unbroken = LinearModel::new(data.n_features());
        optimizer.clone().fit(&mut unbroken, data, loss, 10).unwrap();
        // The first checkpoint is of a run that has not started.
        let mut model = LinearModel::new(data.n_features());
        let mut optimizer = optimizer.clone();
        for epochs in [4, 6] {
            save(path, &model, &optimizer).unwrap();
            (model, optimizer) = load::<LinearModel<T>, MiniBatch<InverseSqrt>>(path).unwrap();
            optimizer.fit(&mut model, data, loss, epochs).unwrap();
        }
        assert_eq!(model, unbroken);
    }
    let data = Examples::draw(40, 16, 0.2, 0);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    let weights = [0.1, 0.7].repeat(20);
    for (size, rule) in [1, 3].into_iter().flat_map(|size| rules().map(|rule| (size, rule))) {
        let plain =
            MiniBatch::new(size, InverseSqrt::new(0.05)).with_rule(rule).with_seed(u64::MAX);
        for optimizer in [plain.clone(), plain.with_averaging()] {
            for (l1, l2) in [(0.0, 0.0), (0.01, 0.0), (0.0, 0.1)] {
                let loss = SquaredLoss.with_l1(l1).with_l2(l2);
                check::<f32>(&data.dense(), &loss, &optimizer, &path);
                check::<f64>(
                    &data.sparse().with_weights(&weights).unwrap(),
                    &loss,
                    &optimizer,
                    &path,
                );
            }
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_model_comes_back_with_its_basis() {
    let data = Examples::draw(30, 1, 1.0, 1).dense::<f64>();
    let file = tempfile::NamedTempFile::new().unwrap();
    let bumps =
        LinearModel::with_basis(Gaussian::new([-1.0, 0.3], 0.7)).fit_least_squares(&data).unwrap();
    save_model(&file, &bumps).unwrap();
    assert_eq!(load_model::<LinearModel<f64, Gaussian>>(&file).unwrap(), bumps);
    assert_says(load_model::<LinearModel<f64, Standardize>>(&file), "other types");
    assert_says(load_model::<LinearModel<f32, Gaussian>>(&file), "precision");
    assert_says(load::<LinearModel<f64, Gaussian>, Sgd<Constant>>(&file), "no optimizer");
}

/// Every release must pass this and the next test on these very files.
#[test]
fn the_model_of_format_one_opens() {
    let (model, notes): (LinearModel, Option<serde_json::Value>) =
        checkpoint::load_model_with_notes(MODEL).unwrap();
    assert_eq!(model, LinearModel::from_coefficients(&[0.1, -2.5], 3.0).unwrap());
    assert_eq!(notes.unwrap()["features"][1], "rooms");
}

#[test]
fn the_checkpoint_of_format_one_resumes() {
    let data = Dataset::from_rows(&[1.0, 0.0, 2.0, 1.0, -1.0, 3.0], 2, &[1.0, 4.0, 5.0]).unwrap();
    let (mut resumed, mut loaded): Run = load(CHECKPOINT).unwrap();
    assert_eq!(loaded.steps(), 8);
    loaded.fit(&mut resumed, &data, &SquaredLoss, 6).unwrap();

    let mut unbroken = LinearModel::new(2);
    let optimizer = MiniBatch::new(2, InverseSqrt::new(0.1)).with_rule(Rule::adam());
    optimizer.with_averaging().with_seed(7).fit(&mut unbroken, &data, &SquaredLoss, 10).unwrap();
    // The file was written on another processor, which may round differently.
    assert_close(resumed.params().as_slice(), unbroken.params().as_slice(), 1e-12);
}

#[test]
fn a_damaged_or_newer_file_is_a_clear_error() {
    let whole = fs::read_to_string(CHECKPOINT).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let open = |text: &str| -> talweg::Result<Run> {
        fs::write(&file, text).unwrap();
        load(&file)
    };
    for length in 0..whole.trim_end().len() {
        assert_says(open(&whole[..length]), "truncated");
    }
    for (from, to, cause) in [
        ("\"version\":1", "\"version\":5", "upgrade talweg"),
        ("\"talweg\"", "\"other\"", "not a talweg file"),
        ("\"identity\":2", "\"identity\":3", "parameters"),
        ("\"identity\":2", "\"identity\":4000000000", "parameters"),
        ("\"n_params\":3", "\"n_params\":4", "parameters"),
        ("\"second\":[", "\"second\":[1.0,", "state"),
        ("\"second\":[", "\"second\":[-", "state"),
        ("\"averaging\":true", "\"averaging\":false", "state"),
        ("\"steps\":8", "\"steps\":2", "consistent"),
        ("{\"MiniBatch\":2}", "{\"MiniBatch\":0}", "batch size"),
        ("{\"MiniBatch\":2}", "\"Sgd\"", "the optimizer is Sgd"),
    ] {
        let result = open(&whole.replace(from, to));
        assert!(matches!(result, Err(Error::Format { .. })), "{to}");
        assert_says(result, cause);
    }
}

#[test]
fn a_failed_save_leaves_the_previous_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.json");
    let good = LinearModel::<f64>::new(1);
    save_model(&path, &good).unwrap();
    let mut broken = good.clone();
    broken.params_mut()[0] = f64::NAN;
    assert_says(save_model(&path, &broken), "finite");
    assert_says(checkpoint::save_model_with_notes(&path, &good, &[f64::NAN]), "would not load");
    assert_says(save_model(folder.path(), &good), "not a regular file");
    assert_eq!(load_model::<LinearModel>(&path).unwrap(), good);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_reader_never_sees_half_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.json");
    let model = LinearModel::<f64>::new(20_000);
    save_model(&path, &model).unwrap();
    let whole = fs::read(&path).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..20).for_each(|_| save_model(&path, &model).unwrap()));
        while !writer.is_finished() {
            assert!(fs::read(&path).unwrap() == whole);
        }
    });
}

#[test]
fn every_rules_state_of_format_one_is_carried_over() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let row = Dataset::from_rows(&[0.0, 0.0], 2, &[1.0]).unwrap();
    // With the error at −1: v = 0.5·4 − 1, and G = 3 + 1.
    for (rule, first, second, change) in [
        (r#""Plain""#, "", "", 1.0),
        (r#"{"Momentum":{"beta":0.5}}"#, "0,0,4", "", -1.0),
        (r#"{"AdaGrad":{"epsilon":1e-300}}"#, "", "1,1,3", 0.5),
    ] {
        let model = r#"{"basis":{"identity":2},"outputs":1,"intercept":true,"params":[0,0,0]}"#;
        let settings = format!(
            r#"{{"method":"Sgd","rule":{rule},"shuffle":true,"seed":0,"averaging":false,"average_from":0}}"#
        );
        let counts = r#"{"steps":1,"epochs":1,"averaged":0,"rows":1,"weight":1.0}"#;
        let state = format!(
            r#"{{"counts":{counts},"n_params":3,"first":[{first}],"second":[{second}],"iterate":[],"iterate_sum":[]}}"#
        );
        let optimizer =
            format!(r#"{{"schedule":{{"constant":0.1}},"settings":{settings},"state":{state}}}"#);
        fs::write(&file, format!(r#"{{"format":"talweg","version":1,"precision":"f64","model":{model},"optimizer":{optimizer}}}"#)).unwrap();
        let (mut model, mut sgd): (LinearModel, Sgd<Constant>) = load(&file).unwrap();
        sgd.epoch(&mut model, &row, &SquaredLoss).unwrap();
        assert_close(model.params(), &[0.0, 0.0, 0.1 * change], 1e-15);
    }
}

#[cfg(unix)]
#[test]
fn only_its_owner_may_read_a_file_that_holds_rows() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [new, replaced, model_only] =
        ["new", "replaced", "model"].map(|name| folder.path().join(name));
    let mut model = LinearModel::new(1);
    let mut online = Online::new();
    for x in [1.5, 123.456789, 7.0] {
        online.step(&mut model, [x], 2.0 * x, &SquaredLoss).unwrap();
    }
    for path in [&replaced, &model_only] {
        fs::write(path, "").unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o664)).unwrap();
    }
    save(&new, &model, &online).unwrap();
    save(&replaced, &model, &online).unwrap();
    save_model(&model_only, &model).unwrap();
    for (path, holds_rows, mode) in
        [(new, true, 0o600), (replaced, true, 0o600), (model_only, false, 0o664)]
    {
        assert_eq!(fs::read_to_string(&path).unwrap().contains("123.456789"), holds_rows);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[cfg(unix)]
#[test]
fn a_save_follows_a_dangling_link_and_spares_a_read_only_file() {
    let folder = tempfile::tempdir().unwrap();
    let model = LinearModel::<f64>::new(1);
    let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("target", &link).unwrap();
    save_model(&link, &model).unwrap();
    assert!(link.is_symlink());
    fs::set_permissions(&target, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    assert_says(save_model(&link, &LinearModel::<f64>::new(2)), "read-only");
    assert_eq!(load_model::<LinearModel>(&target).unwrap(), model);
}

#[test]
fn notes_that_would_lose_an_infinity_are_not_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let model = LinearModel::<f64>::new(1);
    let save =
        |best: f64| talweg::checkpoint::save_model_with_notes(&file, &model, &vec![Some(best)]);
    save(1.0).unwrap();
    assert_says(save(f64::INFINITY), "inf");
    let (_, notes): (LinearModel, Option<Vec<f64>>) =
        talweg::checkpoint::load_model_with_notes(&file).unwrap();
    assert_eq!(notes, Some(vec![1.0]));
}
