//! Starting the command and the examples, and reading what they print.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;
use talweg::prelude::*;
use tempfile::TempDir;

/// The path of the command and of each example. With the features of this test, cargo has usually built them already.
static PROGRAMS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let features = [
        ("timely", cfg!(feature = "timely")),
        ("nalgebra-sparse", cfg!(feature = "nalgebra-sparse")),
    ];
    let build = Command::new(env!("CARGO"))
        .args(["build", "--examples", "--message-format=json", "-Fcli"])
        .args(features.iter().filter(|(_, on)| *on).map(|(name, _)| format!("-F{name}")))
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .output()
        .unwrap();
    let entry = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    let command = ("talweg".into(), env!("CARGO_BIN_EXE_talweg").into());
    printed(build).lines().filter_map(entry).chain([command]).collect()
});

/// A scratch folder that programs run in.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// `line` is a program's name and its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(&PROGRAMS[words.next().unwrap()]);
        command.args(words).current_dir(&self.0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }
}

#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Status 1, nothing printed, and one message that holds `part`.
#[track_caller]
pub fn assert_fails(output: Output, part: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{message}");
    assert!(message.starts_with("error: ") && message.contains(part), "{message}");
}

/// The model in a line of `--json`.
#[track_caller]
pub fn model_of(output: Output) -> LinearModel {
    let mut json: Value = serde_json::from_str(&printed(output)).unwrap();
    let weights: Vec<Vec<f64>> = serde_json::from_value(json["weights"].take()).unwrap();
    let intercepts: Vec<f64> = serde_json::from_value(json["intercepts"].take()).unwrap();
    let model = LinearModel::new(weights[0].len()).with_outputs(weights.len());
    model.with_params(&[weights.concat(), intercepts].concat()).unwrap()
}

/// Three features, and targets that `target` makes of a noisy linear score. The rows are sorted.
pub fn sorted_rows(rows: usize, target: fn(f64) -> f64) -> Dataset<'static> {
    let (data, _) = talweg::synthetic::regression(rows, 3, 0).unwrap();
    let mut rows: Vec<_> = data.rows().zip(data.targets()).collect();
    rows.sort_by(|a, b| a.1.total_cmp(b.1));
    let x: Vec<f64> = rows.iter().flat_map(|(x, _)| x.iter().map(|(_, x)| x)).collect();
    Dataset::from_rows(x, 3, rows.iter().map(|(_, y)| target(**y)).collect::<Vec<f64>>()).unwrap()
}

pub fn csv_of(data: &Dataset, rows: std::ops::Range<usize>) -> String {
    let line = |(x, y): (Row, &f64)| format!("{},{},{},{y}\n", x.get(0), x.get(1), x.get(2));
    let lines = data.rows().zip(data.targets()).take(rows.end).skip(rows.start).map(line);
    lines.fold("a,b,c,y\n".into(), |text, line| text + &line)
}

#[track_caller]
pub fn assert_optimal(model: &LinearModel, data: &Dataset, loss: &dyn Objective, tolerance: f64) {
    let mut best = LinearModel::new(data.n_features()).with_outputs(model.n_outputs());
    Auto::new().with_tolerance(1e-10).fit(&mut best, data, loss, 100).unwrap();
    let excess = model.loss(data, loss).unwrap() / best.loss(data, loss).unwrap() - 1.0;
    assert!(excess.abs() <= tolerance, "the excess is {excess:e}");
}
