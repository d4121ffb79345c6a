//! What is wrong with a cell, before it is known where the cell stands.

use crate::error::Error;
use crate::remedy::Remedy;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Complaint {
    pub reason: String,
    pub remedies: &'static [Remedy],
}

impl Complaint {
    pub fn new(reason: impl Into<String>, remedies: &'static [Remedy]) -> Self {
        Self { reason: reason.into(), remedies }
    }

    /// The error for a whole line.
    pub fn on_line(self, line: u64) -> Error {
        Error::Parse { line, column: None, reason: self.reason, remedies: self.remedies }
    }

    /// The error for a cell. `column` counts from 0.
    pub fn at(self, line: u64, column: usize) -> Error {
        Error::Parse {
            line,
            column: Some(column + 1),
            reason: self.reason,
            remedies: self.remedies,
        }
    }

    /// The error for a `place` that has no line.
    pub fn about(self, place: impl Into<String>) -> Error {
        Error::Column { place: place.into(), reason: self.reason, remedies: self.remedies }
    }
}

impl From<String> for Complaint {
    fn from(reason: String) -> Self {
        Self::new(reason, &[])
    }
}

impl From<&str> for Complaint {
    fn from(reason: &str) -> Self {
        Self::new(reason, &[])
    }
}
