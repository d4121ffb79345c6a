//! Reading a file for training.

use std::sync::Arc;

use super::classes::{Origin, arrange};
use super::codebook::Codebook;
use super::encoded::Encoded;
use super::encoder::{Encoder, EncodingPlan, Places};
use super::encoding::{EncodedColumn, Encoding, TableLayout};
use super::family::Family;
use super::groups::Groups;
use super::input::{Input, Text};
use super::settings::shared_settings;
use super::sparse::Opening;
use super::survey::{ColumnTally, Role, TableSurvey};
use crate::error::{Error, Result};
use crate::table::syntax::{Cells, GapWords, Header, Hints, OffsetColumn, Wanted};

/// Reads a table with words, gaps and labels, or an svmlight file, and encodes it.
///
/// It reads every kind of table that its strict mode, [`Csv`](crate::io::Csv), does. Columns are
/// given by name, or by their number from 1. No row is dropped unless you ask for that. Anything
/// that could be read in two ways is an error.
///
/// | a column with | becomes |
/// | --- | --- |
/// | numbers | a feature |
/// | numbers and gaps (empty, `NA`, `N/A`, `NaN`, `?`, `null`) | a feature with the mean in the gaps, and one that marks them |
/// | mostly words | a sparse feature for each level, and one for gaps |
/// | a word among numbers, or few rows to each of many words | an error, unless it is [categorical](Self::with_categorical) or [ignored](Self::ignoring) |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reader {
    pub(crate) wanted: Wanted,
    pub(crate) hints: Hints,
    categorical: Vec<String>,
    classes: Vec<String>,
    pub(crate) gap_words: GapWords,
    skips_missing_targets: bool,
    pub(crate) streamed: bool,
    svmlight: bool,
    pub(crate) zero_based: bool,
    pub(crate) n_features: Option<usize>,
}

/// A file that is about to be read by an encoding.
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub(crate) enum Opened {
    Svmlight(Encoded<'static>),
    Table(Text, Arc<EncodingPlan>, Encoding),
}

impl Opened {
    pub fn encode(self, family: Family) -> Result<Encoded<'static>> {
        let (text, plan, encoding) = match self {
            Self::Svmlight(rows) => return Ok(rows),
            Self::Table(text, plan, encoding) => (text, plan, encoding),
        };
        let read_once = text.is_read_once();
        let ledger = plan.ledger.clone();
        let rows = text.into_rows(encoding.n_features, move |bytes, name| {
            Encoder::open(bytes, name, plan.clone())
        })?;
        Ok(Encoded::new(rows, encoding, family, read_once, ledger))
    }
}

impl Reader {
    /// A reader that works everything out, with the target in the last column.
    pub fn new() -> Self {
        Self::default()
    }

    shared_settings!();

    /// Names columns that are categories whatever they hold, such as numeric codes.
    #[must_use]
    pub fn with_categorical(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { categorical: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Names a column that says which rows belong together, such as a customer's number. It is then
    /// no feature, and cross-validation keeps each group in one fold. Standard errors go by group too.
    #[must_use]
    pub fn with_groups(mut self, column: impl Into<String>) -> Self {
        self.wanted.groups = Some(column.into());
        self
    }

    /// Lists the classes, for input that is read once and may not show them all at its start.
    #[must_use]
    pub fn with_classes(self, labels: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { classes: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lists the words that stand for a gap, in place of the usual ones. An empty cell always does.
    /// A model remembers them.
    #[must_use]
    pub fn with_missing(self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { gap_words: GapWords(Some(words.into_iter().map(Into::into).collect())), ..self }
    }

    /// Skips the rows whose target is a gap. [`Encoded::notices`] has their number.
    #[must_use]
    pub fn skipping_missing_targets(self) -> Self {
        Self { skips_missing_targets: true, ..self }
    }

    /// Parses the file anew on each pass, so that memory does not grow with its rows. A reader or a
    /// pipe then allows one pass, and its first MiB has to show every level, gap and class.
    #[must_use]
    pub fn streamed(self) -> Self {
        Self { streamed: true, ..self }
    }

    /// Reads svmlight, even if the first lines do not look like it.
    #[must_use]
    pub fn as_svmlight(self) -> Self {
        Self { svmlight: true, ..self }
    }

    /// Counts svmlight indices from 0.
    #[must_use]
    pub fn zero_based(self) -> Self {
        Self { zero_based: true, ..self }
    }

    /// Fixes the number of svmlight features. That saves a stream one pass.
    #[must_use]
    pub fn with_features(self, n_features: usize) -> Self {
        Self { n_features: Some(n_features), ..self }
    }

    /// Reads `input` for training. `family` says whether the target is a number or a label.
    ///
    /// # Errors
    /// [`Error::Parse`], with the line, the column and the setting that would decide the matter.
    pub fn read(&self, input: impl Into<Input>, family: Family) -> Result<Encoded<'static>> {
        family.check_offset(self.wanted.offset.as_ref())?;
        let text = Text::new(input.into(), self.streamed)?;
        let stated = family.classifies() && !self.classes.is_empty();
        let classes = if stated {
            arrange(self.classes.clone(), family, Origin::Stated)?
        } else {
            Vec::new()
        };
        if let Some(opening) = self.svmlight_opening(&text)? {
            let known = Encoding {
                first_index: usize::from(!self.zero_based),
                classes,
                ..Encoding::default()
            };
            return opening.encode(text, known, Some(family), self.n_features);
        }
        let (encoding, places, groups) = self.survey(&text, family, classes)?;
        let mut rows = self.table(text, self.hints, places, encoding).encode(family)?;
        rows.groups = groups;
        Ok(rows)
    }

    /// Learns a table's encoding, and any groups of its rows. `classes` is empty unless they are stated.
    fn survey(
        &self,
        text: &Text,
        family: Family,
        mut classes: Vec<String>,
    ) -> Result<(Encoding, Places, Option<Vec<usize>>)> {
        let open = || {
            text.preview()
                .and_then(|(bytes, name)| Cells::open(bytes, name, self.hints, &self.gap_words))
        };
        let mut cells = open()?;
        let columns = self.wanted.resolve(&cells.header)?;
        let declared = Wanted {
            features: Some(self.categorical.clone()),
            no_target: true,
            ..Wanted::default()
        };
        let declared = declared.resolve(&cells.header)?.features;
        let role = |at| if declared.contains(at) { Role::Declared } else { Role::Unknown };
        let mut roles: Vec<Role> = columns.features.iter().map(role).collect();
        let target = columns.target.unwrap_or_default();
        let weights = columns.weights;
        let offset = columns.offset;
        let survey = TableSurvey {
            target,
            weights,
            collects_labels: family.classifies() && classes.is_empty(),
            skips_missing_targets: self.skips_missing_targets,
            gap_words: &self.gap_words,
        };
        // A column of mostly words that has numbers too takes a second pass.
        let (tallies, labels, groups) = loop {
            let features = || columns.features.iter().copied().zip(roles.iter().copied());
            let numeric = features().filter(|&(_, role)| role == Role::Unknown).map(|(at, _)| at);
            cells.expect_numbers(
                numeric
                    .chain(weights)
                    .chain(offset.map(|place| place.column))
                    .chain((!family.classifies()).then_some(target)),
            );
            let mut tallies: Vec<ColumnTally> =
                features().map(|(at, role)| ColumnTally::new(at, role)).collect();
            let mut groups = columns.groups.map(Groups::new);
            let labels = survey.run(&mut cells, &mut tallies, groups.as_mut())?;
            let next_roles: Vec<Role> = tallies.iter().map(ColumnTally::next_role).collect();
            if next_roles == roles {
                break (tallies, labels, groups);
            }
            roles = next_roles;
            cells = open()?;
        };

        let Header { names, named, .. } = &cells.header;
        let column = |(&at, tally): (&usize, ColumnTally)| {
            Ok(EncodedColumn { name: names[at].clone(), kind: tally.into_kind(&cells)? })
        };
        let encoded: Vec<EncodedColumn> =
            columns.features.iter().zip(tallies).map(column).collect::<Result<_>>()?;
        if survey.collects_labels {
            classes = arrange(labels, family, Origin::of_rows(!text.is_partial()))?;
        }
        let layout = TableLayout {
            width: names.len(),
            named: *named,
            hints: self.hints,
            target: (names[target].clone(), target),
            positions: columns.features.clone(),
        };
        let encoding = Encoding {
            n_features: encoded.iter().map(EncodedColumn::n_features).sum(),
            columns: encoded,
            first_index: 1,
            classes,
            layout: Some(layout),
            gap_words: self.gap_words.clone(),
            offset: offset.map(|place| OffsetColumn {
                name: names[place.column].clone(),
                is_exposure: place.is_exposure,
            }),
        };
        Ok((
            encoding,
            Places {
                features: columns.features,
                target: Some(target),
                weights,
                offset,
                closed: true,
            },
            groups.map(|groups| groups.of_rows),
        ))
    }

    pub(crate) fn table(
        &self,
        text: Text,
        hints: Hints,
        places: Places,
        encoding: Encoding,
    ) -> Opened {
        let codebook = Codebook::new(&encoding);
        let skips_missing_targets = self.skips_missing_targets;
        let plan =
            EncodingPlan { codebook, places, hints, skips_missing_targets, ledger: Arc::default() };
        Opened::Table(text, Arc::new(plan), encoding)
    }

    /// The file's opening if it is svmlight, which has no columns to choose among.
    pub(crate) fn svmlight_opening(&self, text: &Text) -> Result<Option<Opening>> {
        let opening =
            Some(Opening::read(text)?).filter(|opening| self.svmlight || opening.is_svmlight);
        match opening {
            Some(_) if self.wanted != Wanted::default() || !self.categorical.is_empty() => {
                Err(Error::Unsupported(
                    "svmlight has no columns to name, so leave out `with_target`, `with_weights` and any other setting that names one",
                ))
            }
            _ => Ok(opening),
        }
    }
}
