//! What the command says on standard error.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use talweg::{Error, Remedy};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The flag that applies a remedy.
pub fn flag(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::ListGaps => "--missing",
        Remedy::SkipMissingTargets => "--skip-missing-targets",
        Remedy::StateHeader => "--header true|false",
        Remedy::DecimalComma => "--decimal-comma",
        Remedy::DecimalPoint => "--decimal-point",
        Remedy::Categorical => "--categorical",
        Remedy::Ignore => "--ignore",
        Remedy::ListClasses => "--classes",
        Remedy::NameTarget => "--target",
        Remedy::NameOffset => "--offset",
        Remedy::NameExposure => "--exposure",
        _ => return None,
    })
}

/// Any error is one message, and exit status 1. It is none if a reader of the output has seen enough.
pub fn conclude(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let cause = match error.downcast_ref() {
        Some(Error::Io { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    if cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message =
        error.downcast_ref().map_or(error.to_string(), |error: &Error| error.describe(flag));
    say(&format!("error: {message}"));
    ExitCode::FAILURE
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn say(text: &str) {
    let harmless = text.replace(|c: char| c.is_control() && c != '\n', " ");
    let _ = writeln!(io::stderr(), "{harmless}");
}
