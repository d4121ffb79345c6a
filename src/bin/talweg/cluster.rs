//! Fitting one model to several shards, on threads or on several machines.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

use clap::Args;
use talweg::cluster::{Cluster, Worker, run_threads};
use talweg::io::{Csv, Svmlight};
use talweg::table::Encoded;
use talweg::{Error, Model, Result, Source};

use crate::input::Reading;
use crate::messages::{Outcome, flag, say};
use crate::options::Options;
use crate::{output, training};

#[derive(Args)]
#[group(conflicts_with = "predict", requires = "files")]
#[command(next_help_heading = "Shards (without --hosts, several files get a thread each)")]
pub struct Workers {
    /// A file with one host:port a line, the same for every process. The links are not encrypted
    #[arg(long, value_name = "FILE", requires = "process")]
    hosts: Option<PathBuf>,
    /// This process's line in that file, from 0
    #[arg(long, value_name = "I", requires = "hosts")]
    process: Option<usize>,
    /// Report the exchanges and bytes on standard error
    #[arg(long)]
    traffic: bool,
}

impl Workers {
    pub fn are_asked_for(&self) -> bool {
        self.hosts.is_some() || self.traffic
    }

    /// Returns what this process has to print.
    pub fn fit(&self, shards: &[PathBuf], options: &Options, reading: &Reading) -> Outcome<String> {
        // Timely's threads panic when a link breaks. The error that follows says so once.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !std::thread::current().name().is_some_and(|name| name.starts_with("timely:")) {
                report_panic(panic);
            }
        }));
        let work =
            |worker: &Worker, shard: &Path| train(worker, shard, options, reading, self.traffic);
        match (self.hosts.as_ref().zip(self.process), shards) {
            (Some((hosts, process)), [shard]) => {
                let hosts = fs::read_to_string(hosts)
                    .map_err(|error| format!("{}: {error}", hosts.display()))?;
                let hosts = hosts.trim_start_matches('\u{feff}').lines().map(str::trim);
                let hosts = hosts.filter(|line| !line.is_empty() && !line.starts_with('#'));
                Ok(Cluster::new(hosts, process).run(|worker| work(worker, shard))?)
            }
            (Some(_), _) => Err("with --hosts, each process takes one shard".into()),
            (None, _) => {
                Ok(run_threads(shards.len(), |worker| work(worker, &shards[worker.index()]))?
                    .concat())
            }
        }
    }
}

/// Returns what this worker has to print.
fn train(
    worker: &Worker,
    path: &Path,
    options: &Options,
    reading: &Reading,
    reports_traffic: bool,
) -> Result<String> {
    let is_svmlight = reading.svmlight
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svm"));
    let input = match open(path, reading, is_svmlight, reading.stream) {
        // A table without rows may still have a header.
        Err(Error::Empty) => {
            open(path, reading, is_svmlight, true).ok().filter(|(_, names)| !names.is_empty())
        }
        Err(error @ Error::Parse { .. }) => {
            return Err(Error::Format {
                name: path.display().to_string(),
                reason: error.describe(flag),
            });
        }
        input => Some(input?),
    };
    let local = input.as_ref().map(|(source, _)| &**source);
    let data = if is_svmlight { worker.sparse_shard(local)? } else { worker.shard(local)? };
    let names = input.as_ref().map_or(&[][..], |(_, names)| names);
    // Columns in another order would be fitted as if they were the same. Shards without a header,
    // whose names are numbers, have nothing to compare.
    let named = names.iter().any(|name| name.parse::<usize>().is_err());
    if !agree(worker, named.then_some(names))? {
        return Err(Error::Cluster("the shards' columns differ in name or order".into()));
    }

    let start = options.starting_model()?;
    let leads = worker.index() == 0;
    let data = Encoded::from_source(
        &data,
        names,
        start.as_ref().map(|model| model.family()).or(options.loss).unwrap_or_default(),
    )?;
    let data = match reading.offset.as_ref().or(reading.exposure.as_ref()) {
        Some(column) => data.with_offset_from(column, reading.exposure.is_some()),
        None => data,
    };
    let fitted = training::train(options, &data, start.as_ref(), leads).map_err(|error| {
        error.downcast().map_or_else(|other| Error::Cluster(other.to_string()), |error| *error)
    })?;
    let bits: Vec<u64> =
        fitted.fit.model.linear().params().iter().map(|param| param.to_bits()).collect();
    if !agree(worker, Some(bits))? {
        return Err(Error::Cluster("the workers ended with different models".into()));
    }
    if reports_traffic && leads {
        let traffic = worker.traffic();
        say(&format!("{} exchanges, {} bytes from each worker", traffic.exchanges, traffic.bytes));
    }
    // Process 0 prints, so its choice of format holds for all.
    let json = worker.gather(options.json.into())?[0] > 0.0;
    let text = output::describe(&fitted, &data, json)?;
    fitted.notes.iter().filter(|_| leads).for_each(|note| say(note));
    Ok(if leads { text } else { String::new() })
}

/// A shard's rows and the names of its features. Shards hold only numbers, since each worker would
/// encode words and gaps in its own way.
fn open(
    path: &Path,
    reading: &Reading,
    is_svmlight: bool,
    stream: bool,
) -> Result<(Box<dyn Source>, Vec<String>)> {
    let names_columns = [&reading.target, &reading.weights, &reading.offset, &reading.exposure]
        .iter()
        .any(|column| column.is_some())
        || !reading.ignore.is_empty();
    if !reading.missing.is_empty() || reading.skip_missing_targets {
        return Err(talweg::Error::Unsupported("a cluster's shards may have no gaps"));
    }
    if !reading.categorical.is_empty()
        || reading.fold_by.is_some()
        || (is_svmlight && names_columns)
    {
        return Err(Error::Unsupported(
            "shards have no categories or groups, and svmlight has no target, weights or other columns to name",
        ));
    }
    if is_svmlight {
        let svmlight =
            if reading.zero_based { Svmlight::new().zero_based() } else { Svmlight::new() };
        let svmlight = reading.features.into_iter().fold(svmlight, Svmlight::with_features);
        return Ok((
            if stream { Box::new(svmlight.stream(path)?) } else { Box::new(svmlight.read(path)?) },
            Vec::new(),
        ));
    }
    let mut csv =
        reading.target.iter().fold(Csv::new().ignoring(&reading.ignore), Csv::with_target);
    csv = reading.weights.iter().fold(csv, Csv::with_weights);
    csv = reading.offset.iter().fold(csv, Csv::with_offset);
    csv = reading.exposure.iter().fold(csv, Csv::with_exposure);
    csv = reading.header.into_iter().fold(csv, Csv::with_header);
    csv = if reading.decimal_comma { csv.with_decimal_comma() } else { csv };
    csv = if reading.decimal_point { csv.with_decimal_point() } else { csv };
    if stream {
        let rows = csv.stream(path)?;
        let names = rows.feature_names().to_vec();
        return Ok((Box::new(rows), names));
    }
    csv.read(path).map(|table| (Box::new(table.data) as _, table.feature_names))
}

/// Whether all workers that have a `value` have the same one.
fn agree(worker: &Worker, value: Option<impl Hash>) -> Result<bool> {
    let hash = |value| BuildHasherDefault::<DefaultHasher>::default().hash_one(value) >> 12;
    let mut hashes = worker.gather(value.map_or(-1.0, |value| hash(value) as f64))?;
    hashes.retain(|&hash| hash >= 0.0);
    Ok(hashes.iter().all(|&hash| hash == hashes[0]))
}
