//! Rows that are ready to fit.

use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::classes::{Labels, MAX_CLASSES, Origin, arrange};
use super::encoding::Encoding;
use super::family::Family;
use super::notice::{Ledger, Notice};
use crate::data::{Dataset, Mapped, Source};
use crate::error::{Error, Result};
use crate::remedy::Remedy;
use crate::table::syntax::{Complaint, OffsetColumn};

/// A file's rows as numbers, with their [`Encoding`]. It is a [`Source`] for any optimizer.
pub struct Encoded<'a> {
    rows: Mapped<'a, f64>,
    pub(crate) encoding: Encoding,
    pub(crate) family: Family,
    pub(crate) read_once: bool,
    /// Each row's group, if a column gives them.
    pub(crate) groups: Option<Vec<usize>>,
    /// It is set when the file has been read to its end.
    ledger: Arc<OnceLock<Ledger>>,
}

impl<'a> Encoded<'a> {
    /// Rows that are numbers already, such as a cluster's shard. `names` may be empty. A classifier's
    /// labels are the distinct targets, which on a cluster must be whole numbers from −1 to 1023.
    pub fn from_source(rows: &'a dyn Source, names: &[String], family: Family) -> Result<Self> {
        let labels = if family.classifies() { distinct_targets(rows)? } else { Vec::new() };
        let classes = if family.classifies() {
            arrange(labels.iter().map(f64::to_string).collect(), family, Origin::AllRows)?
        } else {
            Vec::new()
        };
        let encoding = Encoding::numeric(names, rows.n_features(), classes);
        encoding.check()?;
        Self::relabelled(Mapped::of(rows), encoding, family, false)
    }

    /// For rows [from a source](Self::from_source) that has offsets: says which column they came from,
    /// so that the model reads it when it predicts a file.
    #[must_use]
    pub fn with_offset_from(mut self, column: impl Into<String>, is_exposure: bool) -> Self {
        self.encoding.offset = Some(OffsetColumn { name: column.into(), is_exposure });
        self
    }

    pub(crate) fn new(
        rows: Box<dyn Source>,
        encoding: Encoding,
        family: Family,
        read_once: bool,
        ledger: Arc<OnceLock<Ledger>>,
    ) -> Self {
        Self { rows: Mapped::owning(rows), encoding, family, read_once, groups: None, ledger }
    }

    /// For rows whose targets are still the user's labels, and not the numbers of the classes.
    pub(crate) fn relabelled(
        mut rows: Mapped<'a, f64>,
        encoding: Encoding,
        family: Family,
        read_once: bool,
    ) -> Result<Self> {
        if family.classifies() {
            let labels = Rc::new(Labels::new(&encoding.classes));
            let mut first_row = 0;
            rows = rows.map(encoding.n_features, move |chunk| {
                let targets = classes_of(&labels, &chunk, first_row)?.into();
                first_row += chunk.n_rows();
                Ok(Dataset { targets, ..chunk })
            })?;
        }
        Ok(Self { rows, encoding, family, read_once, groups: None, ledger: Arc::default() })
    }

    /// How the file became these rows.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The gaps that were filled, the levels that were unseen, and the rows that were skipped. For
    /// streamed input they are known after the first pass.
    pub fn notices(&self) -> Vec<Notice> {
        self.ledger.get().map(|ledger| ledger.notices(&self.encoding.columns)).unwrap_or_default()
    }

    /// Whether it allows only one pass, as streamed standard input does.
    pub fn is_read_once(&self) -> bool {
        self.read_once
    }
}

pub(crate) fn classes_of(labels: &Labels, chunk: &Dataset, first_row: usize) -> Result<Vec<f64>> {
    let class = |(row, &value): (usize, &f64)| match labels.of_value(value) {
        Some(class) => Ok(class as f64),
        None if chunk.weights().is_some_and(|weights| weights[row] == 0.0) => Ok(0.0),
        None => {
            let reason = format!("{value} is not among the classes that set up the model");
            let place = format!("the target of row {} (counting from 0)", first_row + row);
            Err(Complaint::new(reason, &[Remedy::ListClasses]).about(place))
        }
    };
    chunk.targets().iter().enumerate().map(class).collect()
}

/// In order, over all workers.
pub(crate) fn distinct_targets(rows: &dyn Source) -> Result<Vec<f64>> {
    let mut values = Vec::<f64>::new();
    let mut first_row = 0;
    let shared = rows.n_workers() > 1;
    let is_small = |value: f64| value.fract() == 0.0 && (-1.0..MAX_CLASSES as f64).contains(&value);
    rows.scan(&mut |chunk| {
        for row in chunk.batch_in_place().present() {
            let value = chunk.targets()[row] + 0.0;
            if let Err(at) = values.binary_search_by(|known| known.total_cmp(&value)) {
                if values.len() == MAX_CLASSES || (shared && !is_small(value)) {
                    let expected = "one of at most 1024 labels, which on a cluster are whole numbers from -1 to 1023";
                    return Err(Error::Target { row: first_row + row, value, expected });
                }
                values.insert(at, value);
            }
        }
        first_row += chunk.n_rows();
        Ok(())
    })?;
    if shared {
        let mut seen = [0.0; MAX_CLASSES + 1];
        values.iter().for_each(|value| seen[(value + 1.0) as usize] = 1.0);
        rows.all_reduce(&mut seen)?;
        values = (0..seen.len()).filter(|&at| seen[at] > 0.0).map(|at| at as f64 - 1.0).collect();
    }
    Ok(values)
}

impl Source for Encoded<'_> {
    fn n_features(&self) -> usize {
        self.encoding.n_features
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset) -> Result<()>) -> Result<()> {
        self.rows.scan(visit)
    }

    fn scan_shuffled(
        &self,
        seed: u64,
        visit: &mut dyn FnMut(&Dataset) -> Result<()>,
    ) -> Result<()> {
        self.rows.scan_shuffled(seed, visit)
    }

    fn all_reduce(&self, sums: &mut [f64]) -> Result<()> {
        self.rows.all_reduce(sums)
    }

    fn n_workers(&self) -> usize {
        self.rows.n_workers()
    }

    fn worker_index(&self) -> usize {
        self.rows.worker_index()
    }

    fn in_memory(&self) -> Option<&Dataset<'_>> {
        self.rows.in_memory()
    }
}

impl fmt::Debug for Encoded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoded").field("encoding", &self.encoding).finish_non_exhaustive()
    }
}
