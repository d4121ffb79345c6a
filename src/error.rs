//! The one error type.

use core::fmt;

use crate::portable::*;
use crate::remedy::{Remedy, advice};
use crate::stop::StopReason;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Everything that can go wrong.
///
/// Rows and columns of data in memory count from 0. Lines and columns of files count from 1.
/// `Debug` prints the same message as `Display`, since that is what `?` in `main` shows.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is nothing to learn from.
    #[error("the data has no rows, or every row has weight zero")]
    Empty,

    /// Two sizes that must agree do not.
    #[error("wrong number of {what}: expected {expected}, found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The count that was needed.
        expected: usize,
        /// The count that was given.
        found: usize,
    },

    /// A feature is NaN or infinite.
    #[error("row {row}, column {column} (counting from 0) is {value}; features must be finite")]
    NonFinite {
        /// The row.
        row: usize,
        /// The column.
        column: usize,
        /// The value found there.
        value: f64,
    },

    /// A basis function gave NaN or infinity.
    #[error("basis function {function} is not finite on row {row} (counting from 0)")]
    Basis {
        /// The row.
        row: usize,
        /// The position of the function in the basis.
        function: usize,
    },

    /// A target is not finite, or the loss does not accept it.
    #[error("the target of row {row} (counting from 0) is {value}; expected {expected}")]
    Target {
        /// The row.
        row: usize,
        /// The value found there.
        value: f64,
        /// A description of the valid values.
        expected: &'static str,
    },

    /// A sample weight is negative or not finite.
    #[error("the weight of row {row} (counting from 0) is {value}; expected a finite number ≥ 0")]
    Weight {
        /// The row.
        row: usize,
        /// The value found there.
        value: f64,
    },

    /// An offset is NaN or infinite.
    #[error("the offset of row {row} (counting from 0) is {value}; expected a finite number")]
    Offset {
        /// The row.
        row: usize,
        /// The value found there.
        value: f64,
    },

    /// A class of a softmax has no rows, and no penalty limits its weights.
    #[error(
        "no row has class {0}, so there is no optimum; add rows of that class, or an L2 penalty"
    )]
    MissingClass(usize),

    /// The arrays of a sparse matrix contradict each other.
    #[error("sparse row {row} (counting from 0): {reason}")]
    Sparse {
        /// The row.
        row: usize,
        /// What is wrong with it.
        reason: &'static str,
    },

    /// A setting is out of range.
    #[error("{name} is {value}, but must be {expected}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// Its value.
        value: f64,
        /// A description of the valid values.
        expected: &'static str,
    },

    /// No number lies within a parameter's bounds.
    #[error(
        "the bounds of {name} contradict each other: no number is at least {low} and at most {high}"
    )]
    Bounds {
        /// The parameter, or a table's column.
        name: String,
        /// The highest lower bound that it was given.
        low: f64,
        /// The lowest upper bound.
        high: f64,
    },

    /// Training has blown up: a number overflowed, the model stayed unusable for about a thousand
    /// rows without improving, or `fit` would have returned an unusable model. The model is back at
    /// its last good weights.
    #[error("training diverged by update {step}{}", remedy_for_divergence(*rate))]
    Diverged {
        /// The updates made when the blow-up was found.
        step: u64,
        /// The step size at that point, or NaN if the optimizer does not say.
        rate: f64,
    },

    /// The objective cannot be computed in `f64`.
    #[error(
        "the objective is not finite at the starting weights; \
         rescale values beyond 1e140, and check that the loss is defined there"
    )]
    Overflow,

    /// At the starting parameters, some number that a fit needs is NaN or infinite.
    #[error(
        "{what}{} is not finite at the starting parameters; start where the model and the loss are defined",
        row.map_or(String::new(), |row| format!(" of row {row} (counting from 0)"))
    )]
    Start {
        /// The prediction, the loss, or a derivative.
        what: &'static str,
        /// The first row to blame, if there is one on this worker.
        row: Option<usize>,
    },

    /// The data does not fix some parameters.
    #[error("the fit did not converge: {stop}{}", list_params(params))]
    Undetermined {
        /// [`NoEffect`](StopReason::NoEffect) or [`Unbounded`](StopReason::Unbounded).
        stop: StopReason,
        /// The parameters to blame.
        params: Vec<usize>,
    },

    /// The one-line `fit` ended short of the optimum.
    #[error("the fit did not converge: {0}")]
    NotConverged(StopReason),

    /// There is no optimum, because some rows are fitted ever better as certain weights grow.
    #[error(
        "there is no optimum: some rows are separable by {}, so nothing limits the weights; add an L2 penalty",
        list_columns(columns, names)
    )]
    NoOptimum {
        /// The columns whose weights grow.
        columns: Vec<usize>,
        /// Their names, where the data has any.
        names: Vec<String>,
    },

    /// The system refuses the memory that training would need.
    #[error(
        "training needs about {} MiB more memory than the system gives; use fewer features, or hash them",
        bytes >> 20
    )]
    Memory {
        /// What was asked for.
        bytes: usize,
    },
    /// Standard errors would mislead. It says why.
    #[error("there are no standard errors, as {0}")]
    NoStandardErrors(&'static str),

    /// A text file is malformed, or past a limit.
    #[error("{}", self.describe(Remedy::method))]
    Parse {
        /// The line.
        line: u64,
        /// The column of a table, where one is to blame.
        column: Option<usize>,
        /// What is wrong there.
        reason: String,
        /// The ways past it.
        remedies: &'static [Remedy],
    },
    /// A table is refused for something that has no line, such as a column in memory.
    #[error("{}", self.describe(Remedy::method))]
    Column {
        /// The column, and the row where one is to blame.
        place: String,
        /// What is wrong there.
        reason: String,
        /// The ways past it.
        remedies: &'static [Remedy],
    },

    /// Reading or writing failed.
    #[cfg(feature = "std")]
    #[error("{name}: {cause}")]
    Io {
        /// The path, or "input" for a reader.
        name: String,
        /// The operating system's error.
        cause: std::io::Error,
    },

    /// A file differs from what an earlier pass read.
    #[error("{0} changed while it was being used; train on a copy that nothing writes to")]
    Changed(String),

    /// A source that can be read only once was asked for a second pass.
    #[error(
        "this input can be read only once; use one epoch of a stochastic optimizer on one machine, or save it to a file"
    )]
    Exhausted,

    /// A model or checkpoint cannot be saved, or a saved one cannot be used.
    #[error("{name}: {reason}")]
    Format {
        /// The path.
        name: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The optimizer cannot do what was asked of it. The message names one that can.
    #[error("{0}")]
    Unsupported(&'static str),

    /// The method needs all rows on one worker.
    #[error("{0} cannot be distributed; use Auto, Online, MiniBatch or GradientDescent")]
    NotDistributed(&'static str),

    /// Two learners cannot be merged. It says how they differ.
    #[error("the learners cannot be merged, as they differ in {0}")]
    Mismatch(&'static str),

    /// A model's batch method does not give what its method for single rows does.
    #[error("`{method}_batch` disagrees with `{method}`, by a relative {relative_error:.1e}")]
    BatchMethod {
        /// `forward` or `backward`.
        method: &'static str,
        /// The largest difference, divided by the largest value.
        relative_error: f64,
    },

    /// Another worker failed, vanished or disagrees.
    #[error("cluster: {0}")]
    Cluster(String),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// The ways past an error in a table, if any are known.
    pub fn remedies(&self) -> &'static [Remedy] {
        match self {
            Self::Parse { remedies, .. } | Self::Column { remedies, .. } => remedies,
            _ => &[],
        }
    }

    /// The message, with your program's name for each remedy in place of the reader's method.
    pub fn describe<'a>(&self, name_of: impl Fn(Remedy) -> Option<&'a str>) -> String {
        let (place, reason) = match self {
            Self::Parse { line, column: None, reason, .. } => (format!("line {line}"), reason),
            Self::Parse { line, column: Some(column), reason, .. } => {
                (format!("line {line}, column {column}"), reason)
            }
            Self::Column { place, reason, .. } => (place.clone(), reason),
            other => return other.to_string(),
        };
        format!("{place}: {reason}{}", advice(self.remedies(), name_of))
    }

    #[cfg(feature = "std")]
    pub(crate) fn io(name: impl core::fmt::Display, cause: std::io::Error) -> Self {
        let name = name.to_string();
        Self::Io { name, cause }
    }
}

/// An optimizer that has no step size to report may have none to lower.
fn remedy_for_divergence(rate: f64) -> String {
    if rate.is_nan() {
        return "; standardise the features and the targets, start from better weights, or check \
                the derivatives"
            .into();
    }
    format!(
        ", at step size {rate:.3e}; lower the step size, standardise the features, or use SelfTuning"
    )
}

/// The `names` of some columns or parameters, or else their numbers.
fn list(numbers: &[usize], names: &[String]) -> String {
    /// A message names at most this many, so that it stays readable.
    const SHOWN: usize = 12;
    let name = |at: usize| {
        names.get(at).map_or_else(|| numbers[at].to_string(), |name| format!("{name:?}"))
    };
    let mut list = (0..numbers.len().min(SHOWN)).map(name).collect::<Vec<_>>().join(", ");
    if numbers.len() > SHOWN {
        list += &format!(" and {} more", numbers.len() - SHOWN);
    }
    list
}

fn list_params(params: &[usize]) -> String {
    match params.len() {
        0 => String::new(),
        1 => format!(" (parameter {}, counting from 0)", params[0]),
        _ => format!(" (parameters {}, counting from 0)", list(params, &[])),
    }
}

fn list_columns(columns: &[usize], names: &[String]) -> String {
    let list = list(columns, names);
    match columns.len() {
        0 => "the intercept".into(),
        1 => format!("column {list}{}", if names.is_empty() { " (counting from 0)" } else { "" }),
        _ => format!("columns {list}{}", if names.is_empty() { " (counting from 0)" } else { "" }),
    }
}

#[inline]
pub(crate) fn same_count(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Shape { what, expected, found })
}

/// Asks the system whether it has room for `copies` vectors of `len` numbers. An allocation that fails
/// later would abort the program.
pub(crate) fn has_memory(copies: usize, len: usize) -> Result<()> {
    /// A system that lacks this much would not have got so far.
    const TRIFLE: usize = 1 << 24;
    let bytes = len.saturating_mul(copies).saturating_mul(size_of::<f64>());
    let mut trial = Vec::<u8>::new();
    let outcome = if bytes < TRIFLE { Ok(()) } else { trial.try_reserve_exact(bytes) };
    // An allocation that is never used may be optimised away.
    core::hint::black_box(trial);
    outcome.map_err(|_| Error::Memory { bytes })
}

/// Accepts a setting if it is finite and `valid`.
#[inline]
pub(crate) fn setting(
    name: &'static str,
    value: f64,
    valid: bool,
    expected: &'static str,
) -> Result<()> {
    if valid && value.is_finite() {
        return Ok(());
    }
    Err(Error::Setting { name, value, expected })
}

#[inline]
pub(crate) fn positive(name: &'static str, value: f64) -> Result<()> {
    setting(name, value, value > 0.0, "finite and above 0")
}

#[inline]
pub(crate) fn non_negative(name: &'static str, value: f64) -> Result<()> {
    setting(name, value, value >= 0.0, "finite and at least 0")
}

pub(crate) fn fraction(name: &'static str, value: f64) -> Result<()> {
    setting(name, value, value > 0.0 && value < 1.0, "strictly between 0 and 1")
}

pub(crate) fn all_finite(name: &'static str, values: impl IntoIterator<Item = f64>) -> Result<()> {
    values.into_iter().try_for_each(|value| setting(name, value, true, "finite"))
}
