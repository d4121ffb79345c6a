//! The examples that take no input show what they say that they show.

use crate::support::*;

/// The numbers on the last printed line that starts with `start`.
fn numbers(text: &str, start: &str) -> Vec<f64> {
    let line = text.lines().rfind(|line| line.trim_start().starts_with(start)).unwrap();
    let words = line.trim_start()[start.len()..].split([' ', ',', '%']);
    words.filter_map(|word| word.parse().ok()).collect()
}

fn run(example: &str) -> impl Fn(&str) -> Vec<f64> + use<> {
    let text = printed(Folder::new().run(example));
    assert!(!text.contains("DISAGREES"), "{text}");
    move |start| numbers(&text, start)
}

#[test]
fn million_recovers_the_true_weights() {
    let line = run("million");
    for method in ["closed form", "Auto", "Online", "GD  ", "SGD, average"] {
        assert!(*line(method).last().unwrap() < 0.02, "{method}");
    }
}

#[test]
fn the_custom_loss_and_model_beat_the_built_in_ones() {
    let line = run("custom_loss");
    assert!(line("own loss, Auto")[0] <= line("own loss, SGD")[0]);
    assert!(line("own loss, SGD")[0] < line("squared loss")[0]);
    let line = run("custom_model");
    assert!(line("network")[0] > 0.95 && line("linear")[0] < 0.1);
}

#[test]
fn the_network_beats_a_linear_model() {
    let line = run("network");
    assert!(line("network accuracy")[0] > line("linear accuracy")[0] + 0.1);
}

#[test]
fn a_penalty_and_early_stopping_cure_overfitting() {
    let line = run("curve_fitting");
    assert!(line("degree 12, with L2")[0] < line("degree 12, which")[0]);
    let line = run("early_stopping");
    assert!(line("best")[0] < line("1000 epochs on")[0]);
}

#[test]
fn a_constant_step_follows_a_drifting_stream() {
    let losses = run("drifting_stream")("200000");
    assert!(losses[0] < 0.01 && losses[1] > 0.1, "{losses:?}");
}

#[test]
fn hashed_words_tell_spam() {
    let text = printed(Folder::new().run("text_classification"));
    let chances: Vec<f64> = text.lines().map(|line| numbers(line, "")[0]).collect();
    assert!(chances[0] > 80.0 && chances[1] < 20.0, "{text}");
}

#[test]
fn the_custom_rule_optimizer_and_factorization_learn() {
    let line = run("custom_rule");
    assert!(["SGD", "minibatch", "GD"].iter().all(|method| line(method)[0] < 0.1));
    let line = run("svrg");
    assert!(line("SVRG")[0] < 1e-9 && line("SGD")[0] > 1e-3);
    assert!(run("factorization")("R²")[0] > 0.95);
}

#[test]
fn thompson_sampling_loses_fewer_clicks_than_greed_or_chance() {
    let line = run("thompson");
    assert!(line("Thompson sampling")[0] < line("always the favourite")[0]);
    assert!(4.0 * line("Thompson sampling")[0] < line("at random")[0]);
}

#[test]
fn the_service_goes_on_from_its_checkpoint() {
    let folder = Folder::new();
    let [first, second] = [(); 2].map(|()| printed(folder.run("serving run.json")));
    assert_eq!([&first, &second].map(|text| numbers(text, "starting after")[0]), [0.0, 20_000.0]);
    // A constant has a loss of 0.405, and the truth 0.297.
    assert!(numbers(&second, "mean loss")[0] < 0.33, "{second}");
}

#[test]
fn each_formula_finds_its_true_parameters_within_three_errors() {
    for example in
        ["confidence_band", "censored", "negative_binomial", "ordinal", "mean_and_variance"]
    {
        let text = printed(Folder::new().run(example));
        assert_eq!(text.lines().count(), 2, "{text}");
        for line in text.lines() {
            let [found, error, truth] = numbers(line, "")[..] else { panic!("{line}") };
            assert!((found - truth).abs() < 3.0 * error && error < 0.3 * truth, "{line}");
        }
    }
}
