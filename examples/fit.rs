//! Fits a linear model to a table or an svmlight file, or predicts one with a saved model.
//!
//! ```text
//! cargo run --release --example fit -- houses.csv --target price --save model.json
//! cargo run --release --example fit -- new-houses.csv --predict model.json
//! ```

mod cli;

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use cli::input::{self, Input, Reading};
use cli::options::{LossKind, Options};
use cli::saved::Described;
use cli::training::Job;
use talweg::prelude::*;

/// Fits a linear model to a file.
#[derive(Parser)]
#[command(name = "fit")]
struct Arguments {
    /// A table, a .svm file, or - for standard input [default: Brownlee's stack loss data]
    file: Option<PathBuf>,
    /// Print a saved model's prediction for each row, instead of fitting
    #[arg(long, value_name = "MODEL", requires = "file", conflicts_with = "Options")]
    predict: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    reading: Reading,
}

fn main() -> ExitCode {
    cli::main(|Arguments { file, predict: model, options, reading }| {
        if let (Some(file), Some(model)) = (&file, model) {
            return predict(file, &Described::load(&model)?, reading);
        }
        file.iter().try_for_each(|file| options.check_spares(file))?;
        let Input { source, names } = match &file {
            Some(file) => reading.open(file, &reading.table())?,
            None => input::read_table(&reading.table(), &include_bytes!("data/stackloss.csv")[..])?,
        };
        let one_pass = reading.stream
            && file.as_deref().is_some_and(|file| input::is_stdin(file) || !file.is_file());
        let job = Job { options: &options, data: &*source, names: &names, one_pass, leads: true };
        let text = cli::output::describe(&job, &job.run()?, options.json)?;
        Ok(io::stdout().write_all(text.as_bytes())?)
    })
}

/// Writes CSV: the prediction, or the class and then the probability of each class.
fn predict(file: &Path, saved: &Described, reading: Reading) -> Result<(), Box<dyn Error>> {
    // Columns are found by name, so their order and any others do not matter.
    let width = if reading.is_svmlight(file) { 0 } else { saved.model.n_features() };
    let numbers = || (1..=width).map(|number| number.to_string()).collect();
    let columns = if saved.names.is_empty() || reading.header == Some(false) {
        numbers()
    } else {
        saved.names.clone()
    };
    let input = reading.open(file, &reading.table().with_features(columns).without_target())?;
    let model = widened(&saved.model, input.source.n_features())?;
    let kind = saved.loss.kind;

    let mut out = BufWriter::new(io::stdout().lock());
    let n_probabilities =
        if kind.classifies() && kind != LossKind::Hinge { model.n_outputs().max(2) } else { 0 };
    write!(out, "{}", if kind.classifies() { "class" } else { "prediction" })?;
    (0..n_probabilities).try_for_each(|class| write!(out, ",p{class}"))?;
    writeln!(out)?;
    let scanned = input.source.scan(&mut |chunk| {
        let written = if kind.classifies() {
            let probabilities = model.predict_probabilities(chunk)?;
            model.predict_labels(chunk)?.iter().zip(probabilities.row_iter()).try_for_each(
                |(label, row)| {
                    write!(out, "{label}")?;
                    row.iter().take(n_probabilities).try_for_each(|p| write!(out, ",{p:?}"))?;
                    writeln!(out)
                },
            )
        } else {
            model
                .predict(chunk)?
                .iter()
                .try_for_each(|&score| writeln!(out, "{:?}", kind.response(score)))
        };
        written.map_err(|cause| talweg::Error::Io { name: "standard output".into(), cause })
    });
    out.flush()?;
    Ok(scanned?)
}

/// Svmlight features that training never saw have weight zero.
fn widened(model: &LinearModel, n_features: usize) -> talweg::Result<LinearModel> {
    let n_features = n_features.max(model.n_features());
    let weights = model.weight_matrix().into_owned().resize_vertically(n_features, 0.0);
    let params: Vec<f64> = weights.iter().copied().chain(model.intercepts()).collect();
    LinearModel::new(n_features).with_outputs(model.n_outputs()).with_params(&params)
}
