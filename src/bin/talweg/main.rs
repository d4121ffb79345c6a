//! The `talweg` command. It fits a linear model to a table or an svmlight file, or predicts one with a saved model.

#[cfg(feature = "timely")]
mod cluster;
mod input;
mod messages;
mod options;
mod output;
mod saving;
mod training;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use talweg::table::{Input, TableModel};

use crate::input::Reading;
use crate::messages::{Outcome, say};
use crate::options::Options;

/// Fits a linear model to a file.
#[derive(Parser)]
#[command(name = "talweg", version)]
struct Arguments {
    /// A table, an svmlight file, or - for standard input [default: Brownlee's stack loss data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print a saved model's prediction for each row, instead of fitting
    #[arg(long, value_name = "MODEL", requires = "files", conflicts_with = "Options")]
    predict: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    reading: Reading,
    #[cfg(feature = "timely")]
    #[command(flatten)]
    workers: cluster::Workers,
}

fn main() -> ExitCode {
    messages::conclude(match Arguments::try_parse() {
        Ok(arguments) => run(&arguments),
        Err(help) if !help.use_stderr() => help.print().map_err(Box::from),
        Err(usage) => Err(usage.to_string().trim_start_matches("error: ").trim_end().into()),
    })
}

fn run(arguments: &Arguments) -> Outcome {
    let Arguments { files, predict, options, reading, .. } = arguments;
    files.iter().try_for_each(|file| options.check_spares(file))?;
    #[cfg(feature = "timely")]
    if predict.is_none() && (files.len() > 1 || arguments.workers.are_asked_for()) {
        return print(&arguments.workers.fit(files, options, reading)?);
    }
    let input = match &files[..] {
        [] => Input::from_reader(&include_bytes!("data/stackloss.csv")[..]),
        [path] if path == Path::new("-") => Input::from_reader(io::stdin()),
        [path] => path.into(),
        _ if predict.is_some() => return Err("--predict takes one file".into()),
        _ => {
            return Err(
                "give one file; for several shards, install talweg with --features cli,timely"
                    .into(),
            );
        }
    };
    let Some(model) = predict else { return fit(input, options, reading) };
    let model = TableModel::load(model)?;
    let notices = model.write_predictions(input, &reading.reader(), io::stdout().lock())?;
    notices.iter().for_each(|notice| say(&notice.to_string()));
    Ok(())
}

fn fit(input: Input, options: &Options, reading: &Reading) -> Outcome {
    let start = options.starting_model()?;
    let reader = reading.reader();
    let data = match &start {
        Some(model) => model.read(input, &reader)?,
        None => {
            reader.with_classes(options.classes()).read(input, options.loss.unwrap_or_default())?
        }
    };
    let fitted = training::train(options, &data, start.as_ref(), true)?;
    let text = output::describe(&fitted, &data, options.json)?;
    say(&data.encoding().to_string());
    fitted.notes.iter().for_each(|note| say(note));
    print(&text)
}

fn print(text: &str) -> Outcome {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
