//! The command, on one machine.

use std::fs::File;

use talweg::prelude::*;

use crate::support::*;

#[test]
fn without_a_file_it_gives_the_published_stack_loss_coefficients() {
    let model = model_of(Folder::new().run("talweg --json"));
    for (found, published) in model.params().iter().zip([0.7156, 1.2953, -0.1521, -39.9197]) {
        assert!((found - published).abs() < 1e-4, "{model:?}");
    }
    let text = printed(Folder::new().run("talweg"));
    assert!(text.contains("(intercept)") && text.contains("R² 0.9136"), "{text}");
}

#[test]
fn every_optimizer_fits_a_file_in_memory_or_streamed() {
    let folder = Folder::new();
    let data = sorted_rows(2000, |score| score);
    folder.write("data.csv", &csv_of(&data, 0..2000));
    for (flags, tolerance) in [
        ("", 1e-6),
        ("--optimizer online --half-life 1e6", 1e-2),
        ("--l2 cv --folds 3", 1e-2),
        ("--optimizer sgd --step constant:0.01 --rule adam --average", 1e-2),
        ("--optimizer sgd", 1e-2),
        ("--optimizer gd --step constant:0.5 --epochs 40", 1e-6),
        ("--optimizer gd --step constant:0.5 --epochs 40 --standardize", 1e-6),
        ("--optimizer sgd --step inverse-sqrt:0.05", 1e-2),
        ("--optimizer minibatch:50 --step inverse-sqrt:0.2 --seed 3", 1e-2),
    ] {
        for stream in ["", "--stream"] {
            let model = model_of(folder.run(&format!("talweg data.csv --json {flags} {stream}")));
            assert_optimal(&model, &data, &SquaredLoss, tolerance);
        }
    }
}

#[test]
fn standard_input_is_one_pass() {
    let folder = Folder::new();
    folder.write("data.csv", &csv_of(&sorted_rows(100, |score| score), 0..100));
    let piped = |line| {
        folder
            .command(line)
            .stdin(File::open(folder.0.path().join("data.csv")).unwrap())
            .output()
            .unwrap()
    };
    let expected = model_of(folder.run("talweg data.csv --optimizer online --json"));
    for line in ["talweg - --stream --json", "talweg - --stream --optimizer sgd --json"] {
        assert!(String::from_utf8_lossy(&piped(line).stderr).contains("the optimizer is online"));
        assert_eq!(model_of(piped(line)), expected);
    }
    assert_fails(piped("talweg - --stream --optimizer auto"), "only once");
    assert_fails(piped("talweg - --save data.csv"), "names the data file");
}

#[test]
fn a_saved_model_predicts_a_new_file_by_column_name() {
    let folder = Folder::new();
    folder.write("old.csv", "a,b,y\n0,0,1\n1,0,3\n0,1,11\n1,1,13\n");
    folder.write("new.csv", "note;b;a\nfirst;2;0,5\nsecond;0;-1\n");
    folder.write("other.csv", "a,c\n1,2\n");
    printed(folder.run("talweg old.csv --save model.json"));
    let text = printed(folder.run("talweg new.csv --predict model.json"));
    let predictions: Vec<f64> = text.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert!(predictions.len() == 2 && (predictions[0] - 22.0).hypot(predictions[1] + 1.0) < 1e-9);
    assert_fails(folder.run("talweg other.csv --predict model.json"), "no column is named \"b\"");
}

#[test]
fn a_saved_classifier_predicts_narrower_and_wider_svmlight_files() {
    let folder = Folder::new();
    folder.write("old.svm", "1 1:1\n-1 2:1\n1 1:1 3:1\n-1 2:1 3:1\n");
    printed(folder.run("talweg old.svm --loss logistic --l2 0.1 --save model.json"));
    for new in ["0 2:1\n0 1:1\n", "0 2:1 9:5\n0 1:1\n"] {
        folder.write("new.svm", new);
        let text = printed(folder.run("talweg new.svm --predict model.json"));
        let classes: Vec<&str> = text.lines().map(|line| line.split(',').next().unwrap()).collect();
        assert_eq!(classes, ["class", "-1", "1"]);
    }
}

#[test]
fn an_error_is_one_message_and_keeps_the_saved_model() {
    let folder = Folder::new();
    folder.write("gap.csv", "a,y\n1,2\n3,\n");
    folder.write("apart.csv", "a,y\n1,0\n2,1\n");
    folder.write("model.json", "kept");
    for (arguments, cause) in [
        ("missing.csv", "missing.csv"),
        ("gap.csv", "line 3, column 2"),
        ("--optimizer gd", "need --step"),
        ("apart.csv --loss logistic", "column \"a\""),
        ("apart.csv --loss logistic", "add an L2 penalty"),
        ("--loss huber", "huber:DELTA"),
        ("--l2 -1", "L2 penalty is -1"),
        ("--optimizer sgd --step constant:0.1", "diverged"),
        ("--start model.json", "not a talweg file"),
    ] {
        assert_fails(folder.run(&format!("talweg {arguments} --save model.json")), cause);
    }
    assert_fails(folder.run("talweg apart.csv --save ./apart.csv"), "names the data file");
    assert_eq!(std::fs::read(folder.0.path().join("model.json")).unwrap(), b"kept");
}

#[test]
fn it_says_what_it_encoded_and_names_flags_in_its_errors() {
    let folder = Folder::new();
    folder.write("raw.csv", "size,town,sold\n1,a,no\n,b,yes\n3,a,yes\n4,b,no\n5,a,no\n");
    let output = folder.run("talweg raw.csv --loss logistic --l2 0.1 --json");
    let said = "target \"sold\"; classes \"no\", \"yes\"; 4 features; categories \"town\" (2); gaps filled in \"size\"\n\
                gaps in \"size\" that were filled with the average: 1\n";
    assert_eq!(String::from_utf8_lossy(&output.stderr), said);
    let json: serde_json::Value = serde_json::from_str(&printed(output)).unwrap();
    assert!(
        json["features"][3] == "town=b"
            && json["classes"][1] == "yes"
            && json["gap"].as_f64().unwrap() < 1e-6
    );
    folder.write("typo.csv", "size,y\n1,2\nl0,3\n");
    assert_fails(folder.run("talweg typo.csv"), "(--categorical)");
}

#[test]
fn a_long_fit_that_never_ends_leaves_the_saved_model_alone() {
    let folder = Folder::new();
    folder.write("model.json", "kept");
    let mut fit = folder
        .command(
            "talweg --optimizer gd --step constant:1e-12 --epochs 4000000000 --save model.json",
        )
        .spawn()
        .unwrap();
    let saved = (0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        folder.0.path().join("model.json.partial").exists()
    });
    fit.kill().and_then(|()| fit.wait()).unwrap();
    assert!(saved && std::fs::read(folder.0.path().join("model.json")).unwrap() == b"kept");
}

#[test]
fn the_flags_that_cross_validation_prints_give_its_model() {
    let folder = Folder::new();
    let text = printed(folder.run("talweg --l1 cv"));
    let flags =
        text.lines().find_map(|line| line.strip_prefix("for the same model, use ")).unwrap();
    let [chosen, again] =
        ["--l1 cv", flags].map(|flags| model_of(folder.run(&format!("talweg --json {flags}"))));
    assert!((chosen.params() - again.params()).amax() < 1e-6, "{chosen:?} and {again:?}");
}

#[test]
fn it_reports_what_it_made_up_and_names_a_missing_folder() {
    let folder = Folder::new();
    folder.write("data.csv", "k,x,y\na,1,2\nb,2,5\na,3,\nb,4,9\n");
    folder.write("new.csv", "k,x\nc,\n");
    let said = |line| String::from_utf8(folder.run(line).stderr).unwrap();
    assert_fails(folder.run("talweg data.csv"), "--skip-missing-targets");
    assert!(
        said("talweg data.csv --skip-missing-targets --save m.json").contains("missing target: 1")
    );
    let notices = said("talweg new.csv --predict m.json");
    assert!(notices.contains("gaps in \"x\"") && notices.contains("such as \"c\""), "{notices}");
    assert_fails(folder.run("talweg --save nowhere/m.json"), "cannot save in the folder");
}

#[test]
fn it_prints_the_published_stack_loss_errors_and_takes_exposures_and_folds() {
    let folder = Folder::new();
    let json: serde_json::Value =
        serde_json::from_str(&printed(folder.run("talweg --errors model --json"))).unwrap();
    for (at, published) in [0.1349, 0.3680, 0.1563, 11.8960].into_iter().enumerate() {
        assert!((json["standard_errors"][0][at].as_f64().unwrap() - published).abs() < 1e-4);
    }
    assert!((json["intervals"][0][3][0].as_f64().unwrap() + 65.018).abs() < 1e-3);
    let text = printed(folder.run("talweg --errors model"));
    assert!(
        ["std. error", "11.90", "-65.018", "-14.821"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert_fails(folder.run("talweg --errors --loss quantile:0.5"), "kink");
    assert!(
        printed(folder.run("talweg --l2 cv --forward --folds 2"))
            .contains("within a standard error")
    );

    folder.write("claims.csv", "years,claims\n2,3\n4,9\n");
    printed(folder.run("talweg claims.csv --loss poisson --exposure years --save model.json"));
    let predictions = printed(folder.run("talweg claims.csv --predict model.json"));
    assert!((predictions.lines().last().unwrap().parse::<f64>().unwrap() - 8.0).abs() < 1e-6);
}
