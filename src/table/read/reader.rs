//! Reading a file for training.

use std::sync::Arc;

use super::classes::{Origin, arrange};
use super::codebook::Codebook;
use super::encoded::Encoded;
use super::encoder::encode_all;
use super::encoding::{EncodedColumn, Encoding, TableLayout};
use super::family::Family;
use super::input::{Contents, Input};
use super::places::Places;
use super::plan::EncodingPlan;
use super::settings::shared_settings;
use super::sparse::Opening;
use super::survey::TableSurvey;
use super::tally::Role;
use crate::error::{Error, Result};
use crate::table::syntax::{Block, GapWords, Header, Hints, OffsetColumn, Wanted};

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
    pub(super) skips_missing_targets: bool,
    pub(crate) streamed: bool,
    svmlight: bool,
    pub(crate) zero_based: bool,
    pub(crate) n_features: Option<usize>,
}

/// A file that is about to be read by an encoding.
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub(crate) enum Opened {
    Svmlight(Encoded<'static>),
    Table(Contents, Arc<EncodingPlan>, Encoding),
}

impl Opened {
    pub fn encode(self, family: Family) -> Result<Encoded<'static>> {
        let (text, plan, encoding) = match self {
            Self::Svmlight(rows) => return Ok(rows),
            Self::Table(text, plan, encoding) => (text, plan, encoding),
        };
        let read_once = text.is_read_once();
        let ledger = plan.ledger.clone();
        let rows = text.into_rows(encoding.n_features, plan)?;
        Ok(Encoded::new(rows, encoding, family, read_once, ledger))
    }
}

pub(super) fn plan(encoding: &Encoding, places: Places, hints: Hints) -> Arc<EncodingPlan> {
    Arc::new(EncodingPlan {
        codebook: Codebook::new(encoding),
        places,
        hints,
        ledger: Arc::default(),
    })
}

/// What a survey of a table has found.
struct Surveyed {
    encoding: Encoding,
    places: Places,
    groups: Option<Vec<usize>>,
    /// Unless the table is streamed, its blocks are kept so that they need not be parsed again.
    blocks: Vec<Block>,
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
        input.into().read_by(|input| self.encode(Contents::new(input, self.streamed)?, family))
    }

    fn encode(&self, text: Contents, family: Family) -> Result<Encoded<'static>> {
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
        let Surveyed { encoding, places, groups, mut blocks } =
            self.survey(&text, family, classes)?;
        let plan = plan(&encoding, places, self.hints);
        let mut rows = if text.is_streamed() {
            Opened::Table(text, plan, encoding).encode(family)?
        } else {
            let rows = encode_all(&plan, encoding.n_features, || Ok(std::mem::take(&mut blocks)))?;
            Encoded::new(Box::new(rows), encoding, family, false, plan.ledger.clone())
        };
        rows.groups = groups;
        Ok(rows)
    }

    /// Learns a table's encoding. `classes` is empty unless they are stated.
    fn survey(
        &self,
        text: &Contents,
        family: Family,
        mut classes: Vec<String>,
    ) -> Result<Surveyed> {
        let mut sheet = text.sheet(self.hints, &self.gap_words)?;
        let header = sheet.header().clone();
        let columns = self.wanted.resolve(&header)?;
        let declared = Wanted {
            features: Some(self.categorical.clone()),
            no_target: true,
            ..Wanted::default()
        };
        let declared = declared.resolve(&header)?.features;
        let role = |column: &usize| match declared.contains(column) {
            true => Role::Declared,
            false if sheet.has_words(*column) => Role::Words,
            false => Role::Unknown,
        };
        let mut roles = Vec::from_iter(columns.features.iter().map(role));
        let places =
            Places { columns, skips_missing_targets: self.skips_missing_targets, closed: true };

        // A column of mostly words that has numbers too takes a second pass.
        let (mut survey, blocks) = loop {
            sheet.choose(places.slots(|at| roles[at] == Role::Unknown, family.classifies()), false);
            let mut survey = TableSurvey::new(
                &places,
                &header,
                &roles,
                family.classifies() && classes.is_empty(),
            );
            let blocks = survey.run(&mut *sheet, !text.is_streamed())?;
            let next_roles = survey.next_roles();
            if next_roles == roles {
                break (survey, blocks);
            }
            roles = next_roles;
            sheet = text.sheet(self.hints, &self.gap_words)?;
        };
        let column =
            |(&at, kind): (&usize, _)| EncodedColumn { name: header.names[at].clone(), kind };
        let encoded = places.columns.features.iter().zip(survey.kinds()?).map(column).collect();
        if let Some(labels) = survey.labels.take() {
            classes = arrange(Vec::from_iter(labels), family, Origin::of_rows(!text.is_partial()))?;
        }
        let groups = places.columns.groups.map(|_| survey.groups_of_rows);
        let encoding = self.encoding(&header, &places, encoded, classes);
        Ok(Surveyed { encoding, places, groups, blocks })
    }

    fn encoding(
        &self,
        header: &Header,
        places: &Places,
        columns: Vec<EncodedColumn>,
        classes: Vec<String>,
    ) -> Encoding {
        let Header { names, named, .. } = header;
        let target = places.columns.target.unwrap_or_default();
        let layout = TableLayout {
            width: names.len(),
            named: *named,
            hints: self.hints,
            target: (names[target].clone(), target),
            positions: places.columns.features.clone(),
        };
        Encoding {
            n_features: columns.iter().map(EncodedColumn::n_features).sum(),
            columns,
            first_index: 1,
            classes,
            layout: Some(layout),
            gap_words: self.gap_words.clone(),
            offset: places.columns.offset.map(|place| OffsetColumn {
                name: names[place.column].clone(),
                is_exposure: place.is_exposure,
            }),
        }
    }

    /// The file's opening if it is svmlight, which has no columns to choose among.
    pub(crate) fn svmlight_opening(&self, text: &Contents) -> Result<Option<Opening>> {
        if !(text.is_text() || self.svmlight) {
            return Ok(None);
        }
        let opening =
            Some(Opening::read(text)?).filter(|opening| self.svmlight || opening.is_svmlight);
        match opening {
            Some(_) if self.wanted != Wanted::default() || !self.categorical.is_empty() => {
                Err(Error::Unsupported(
                    "svmlight has no columns to name, so leave out every setting that names one, such as the target or the weights",
                ))
            }
            _ => Ok(opening),
        }
    }
}
