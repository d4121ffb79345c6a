//! What a user can do about a table that is refused.

use core::fmt;

use crate::portable::*;

/// A way past an [error](crate::Error::remedies). It prints as a phrase for the user.
///
/// Most are settings of the table readers. A program that has its own names for those, as a command has
/// flags, gives them to [`Error::describe`](crate::Error::describe).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Change the data, as this phrase says.
    Edit(&'static str),
    /// List the words that stand for a gap.
    ListGaps,
    /// Skip the rows that have no target.
    SkipMissingTargets,
    /// Say whether there is a header.
    StateHeader,
    /// Say that the comma is the decimal mark.
    DecimalComma,
    /// Say that the point is the decimal mark.
    DecimalPoint,
    /// Say that the column is a category.
    Categorical,
    /// Leave the column out.
    Ignore,
    /// List the classes.
    ListClasses,
    /// Name the target's column.
    NameTarget,
    /// Name the column of offsets.
    NameOffset,
    /// Name the column of exposures.
    NameExposure,
}

impl Remedy {
    /// The phrase, and the reader's method that applies it.
    fn words(self) -> (&'static str, Option<&'static str>) {
        let (phrase, method) = match self {
            Self::Edit(phrase) => return (phrase, None),
            Self::ListGaps => ("list the words that are gaps", "`with_missing`"),
            Self::SkipMissingTargets => ("skip such rows", "`skipping_missing_targets`"),
            Self::StateHeader => ("say whether the file has a header", "`with_header`"),
            Self::DecimalComma => ("say that it is a decimal comma", "`with_decimal_comma`"),
            Self::DecimalPoint => ("say that it is a decimal point", "`with_decimal_point`"),
            Self::Categorical => ("say that the column is a category", "`with_categorical`"),
            Self::Ignore => ("leave the column out", "`ignoring`"),
            Self::ListClasses => ("list the classes", "`with_classes`"),
            Self::NameTarget => ("name another target", "`with_target`"),
            Self::NameOffset => ("name a column of offsets", "`with_offset`"),
            Self::NameExposure => ("name a column of exposures", "`with_exposure`"),
        };
        (phrase, Some(method))
    }

    pub(crate) fn method(self) -> Option<&'static str> {
        self.words().1
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().0)
    }
}

/// The end of a message, such as "; do this, or do that (its name)".
pub(crate) fn advice<'a>(
    remedies: &[Remedy],
    name_of: impl Fn(Remedy) -> Option<&'a str>,
) -> String {
    let phrase = |(at, &remedy): (usize, &Remedy)| {
        let link = match at {
            0 => "; ",
            _ if at + 1 == remedies.len() => ", or ",
            _ => ", ",
        };
        let name = name_of(remedy).map_or(String::new(), |name| format!(" ({name})"));
        format!("{link}{remedy}{name}")
    };
    remedies.iter().enumerate().map(phrase).collect()
}
