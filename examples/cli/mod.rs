//! The command line that the `fit` and `cluster` examples share.

pub mod input;
pub mod options;
pub mod output;
pub mod saved;
mod survey;
pub mod training;

use std::error::Error;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

/// Parses the arguments and runs `program`. Any error is one message, and exit status 1.
pub fn main<A: clap::Parser>(program: impl FnOnce(A) -> Result<(), Box<dyn Error>>) -> ExitCode {
    let outcome = match A::try_parse() {
        Ok(arguments) => program(arguments),
        Err(help) if !help.use_stderr() => help.print().map_err(Box::from),
        Err(usage) => Err(usage.to_string().trim_start_matches("error: ").trim_end().into()),
    };
    let reader_left = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(reader_left) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
