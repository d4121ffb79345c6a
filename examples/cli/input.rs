//! Opening the user's file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use talweg::io::{Csv, Stream, Svmlight};
use talweg::{Error, Result, Source};

#[derive(Args, Clone)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Read the file anew on each pass, in chunks, instead of holding it in memory
    #[arg(long)]
    pub stream: bool,
    /// The target's column, by name or by number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// A column to leave out; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    /// A column of sample weights
    #[arg(long, value_name = "COLUMN")]
    pub weights: Option<String>,
    /// Whether the table has a header, if that is unclear
    #[arg(long, value_name = "true|false")]
    pub header: Option<bool>,
    /// Read 1,234 as a decimal number, if that is unclear
    #[arg(long)]
    pub decimal_comma: bool,
    /// Read svmlight, whatever the file's name
    #[arg(long)]
    pub svmlight: bool,
    /// Svmlight indices count from 0
    #[arg(long)]
    pub zero_based: bool,
    /// The number of svmlight features; saves a pass with --stream
    #[arg(long, value_name = "N")]
    pub features: Option<usize>,
}

pub struct Input {
    pub source: Box<dyn Source + Send + Sync>,
    /// Empty for svmlight.
    pub names: Vec<String>,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

impl Reading {
    pub fn is_svmlight(&self, path: &Path) -> bool {
        self.svmlight
            || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svm"))
    }

    pub fn table(&self) -> Csv {
        let mut csv = Csv::new().ignoring(&self.ignore);
        if let Some(column) = &self.target {
            csv = csv.with_target(column);
        }
        if let Some(column) = &self.weights {
            csv = csv.with_weights(column);
        }
        if let Some(header) = self.header {
            csv = csv.with_header(header);
        }
        if self.decimal_comma { csv.with_decimal_comma() } else { csv }
    }

    /// Opens `path`, or standard input for `-`. A table is read by `csv`.
    pub fn open(&self, path: &Path, csv: &Csv) -> Result<Input> {
        let streamed = |stream: Stream| Input {
            names: stream.feature_names().to_vec(),
            source: Box::new(stream),
        };
        let svmlight = if self.zero_based { Svmlight::new().zero_based() } else { Svmlight::new() };
        let svmlight = self.features.map_or(svmlight, |count| svmlight.with_features(count));
        match (self.is_svmlight(path), self.stream, is_stdin(path)) {
            (true, true, true) => svmlight.stream_from(io::stdin()).map(streamed),
            (true, true, false) => svmlight.stream(path).map(streamed),
            (false, true, true) => csv.stream_from(io::stdin()).map(streamed),
            (false, true, false) => csv.stream(path).map(streamed),
            (true, false, _) => Ok(Input {
                source: Box::new(svmlight.read_from(watched(path)?)?),
                names: Vec::new(),
            }),
            (false, false, _) => read_table(csv, watched(path)?),
        }
    }
}

pub fn read_table(csv: &Csv, input: impl Read) -> Result<Input> {
    let table = csv.read_from(input)?;
    Ok(Input { source: Box::new(table.data), names: table.feature_names })
}

/// The file's bytes, with a progress bar if there are many.
fn watched(path: &Path) -> Result<Box<dyn Read>> {
    if is_stdin(path) {
        return Ok(Box::new(io::stdin()));
    }
    let file =
        File::open(path).map_err(|cause| Error::Io { name: path.display().to_string(), cause })?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let bar = if size > 30 << 20 { ProgressBar::new(size) } else { ProgressBar::hidden() };
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}");
    Ok(Box::new(bar.with_style(style.expect("the template is valid")).wrap_read(file)))
}
