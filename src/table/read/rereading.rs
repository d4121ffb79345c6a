//! Reading another file for a model that exists.

use std::collections::HashSet;

use super::encoding::Encoding;
use super::family::Family;
use super::input::{Contents, Input};
use super::places::Places;
use super::reader::{Opened, Reader, plan};
use crate::error::{Error, Result};
use crate::remedy::Remedy;
use crate::table::syntax::{ColumnRoles, Complaint, Header, Hints, OffsetColumn, Wanted};
use crate::text::parser::{line_error, quoted};

impl Reader {
    /// Opens `input` for a model's `encoding` and `family`.
    pub(crate) fn open_by(
        &self,
        input: Input,
        encoding: &Encoding,
        family: Family,
        with_target: bool,
    ) -> Result<Opened> {
        family.check_offset(self.wanted.offset.as_ref())?;
        let has_exposure = self.wanted.offset.as_ref().is_some_and(|offset| offset.is_exposure);
        if has_exposure && !with_target && encoding.offset.is_none() {
            return Err(Error::Unsupported(
                "this model was trained without an exposure, so its predictions are no rates",
            ));
        }
        let text = Contents::new(input, self.streamed)?;
        if let Some(opening) = self.svmlight_opening(&text)? {
            if !encoding.is_plain() || encoding.offset.is_some() {
                return Err(Error::Unsupported(
                    "this model reads words, gaps or offsets from a table, and cannot read svmlight",
                ));
            }
            let known = Encoding {
                first_index: encoding.first_index.min(usize::from(!self.zero_based)),
                ..encoding.clone()
            };
            // Features that training never saw do no harm to a prediction.
            let widest = if with_target { encoding.n_features } else { crate::data::MAX_FEATURES };
            let width = self.n_features.or((self.streamed || with_target).then_some(widest));
            let family = with_target.then_some(family);
            return opening.encode(text, known, family, width).map(Opened::Svmlight);
        }
        let known = encoding.layout.as_ref().map(|layout| Hints {
            header: layout.hints.header.or((!layout.named).then_some(false)),
            ..layout.hints
        });
        let known = known.unwrap_or_default();
        let hints = Hints {
            header: self.hints.header.or(known.header),
            decimal_mark: self.hints.decimal_mark.or(known.decimal_mark),
        };

        let mut encoding = encoding.clone();
        if self.gap_words.0.is_some() {
            encoding.gap_words = self.gap_words.clone();
        }
        // The header comes from a preview, as the rows of a pipe can be read only once, and need the plan.
        let header = text.sheet(hints, &encoding.gap_words)?.header().clone();
        let places = self.locate(&encoding, &header, with_target)?;
        if let Some(place) = places.columns.offset {
            let name = header.names[place.column].clone();
            encoding.offset = Some(OffsetColumn { name, is_exposure: place.is_exposure });
        }
        if encoding.columns.is_empty() {
            encoding.columns =
                Encoding::numeric(&encoding.feature_names().collect::<Vec<_>>(), 0, Vec::new())
                    .columns;
        }
        Ok(Opened::Table(text, plan(&encoding, places, hints), encoding))
    }

    /// Finds an encoding's columns in a table: by name if both have names, and else by position.
    fn locate(&self, encoding: &Encoding, header: &Header, with_target: bool) -> Result<Places> {
        let layout = encoding.layout.as_ref();
        let width = header.names.len();
        let mut wanted = Wanted { no_target: !with_target, ..self.wanted.clone() };
        wanted.weights = wanted.weights.filter(|_| with_target);
        wanted.groups = wanted.groups.filter(|_| with_target);
        if wanted.offset.is_none() {
            wanted.offset = own_offset(encoding, header, with_target)?;
        }
        wanted.ignored.retain(|name| with_target || header.names.contains(name));
        let names = || encoding.columns.iter().map(|column| column.name.clone());
        let numbered = names().all(|name| name.parse::<usize>().is_ok());
        let count =
            if encoding.columns.is_empty() { encoding.n_features } else { encoding.columns.len() };
        let features = match layout {
            _ if layout.map_or(!numbered, |layout| layout.named) && header.named => {
                // A user may give a column's number, but these are names even if they look like one.
                let present: HashSet<&String> = header.names.iter().collect();
                let target = layout
                    .filter(|_| with_target && wanted.target.is_none())
                    .map(|layout| layout.target.0.clone());
                if let Some(name) = names().chain(target).find(|name| !present.contains(name)) {
                    let similar = header
                        .names
                        .iter()
                        .find(|other| other.to_lowercase() == name.to_lowercase());
                    let hint = similar.map_or(String::new(), |other| {
                        format!("; {} differs in case", quoted(other))
                    });
                    return Err(line_error(
                        header.line,
                        format!(
                            "no column is named {}, and the model needs it{hint}",
                            quoted(&name)
                        ),
                    ));
                }
                wanted.features = Some(names().collect());
                wanted.target = wanted.target.or(layout.map(|layout| layout.target.0.clone()));
                None
            }
            Some(layout) if width == layout.width => Some(layout.positions.clone()),
            Some(layout) if width + 1 == layout.width && !with_target => Some(
                layout.positions.iter().map(|&at| at - usize::from(at > layout.target.1)).collect(),
            ),
            _ if width == count && !with_target && wanted.offset.is_none() => {
                Some((0..width).collect())
            }
            // Without names, format version 1 has the columns' numbers.
            None if numbered && !encoding.columns.is_empty() => {
                wanted.features = Some(names().collect());
                None
            }
            _ => {
                wanted.no_target = false;
                None
            }
        };
        let columns = wanted.resolve(header)?;
        let by_layout =
            features.as_ref().and(layout).filter(|_| with_target).map(|layout| layout.target.1);
        let features = features.unwrap_or(columns.features);
        if features.len() != count {
            return Err(line_error(
                header.line,
                format!(
                    "the table has {width} columns, and no names that show which are the model's {count}"
                ),
            ));
        }
        let target = by_layout.or(columns.target).filter(|_| with_target);
        let columns = ColumnRoles { features, target, groups: None, ..columns };
        Ok(Places { columns, skips_missing_targets: self.skips_missing_targets, closed: false })
    }
}

/// The column of this table that has the offsets which the model was trained with, if it was.
fn own_offset(
    encoding: &Encoding,
    header: &Header,
    with_target: bool,
) -> Result<Option<OffsetColumn>> {
    let Some(own) = &encoding.offset else { return Ok(None) };
    let width = header.names.len();
    let name = match (&encoding.layout, own.name.parse::<usize>()) {
        // Only the reader of a cluster's shard knows whether this is a name or a number.
        (None, _) => Some(own.name.clone()),
        (Some(layout), _) if layout.named => {
            Some(own.name.clone()).filter(|name| header.named && header.names.contains(name))
        }
        (Some(layout), Ok(number)) if width == layout.width => Some(number.to_string()),
        (Some(layout), Ok(number)) if width + 1 == layout.width && !with_target => {
            Some((number - usize::from(number > layout.target.1)).to_string())
        }
        _ => None,
    };
    let name = name.ok_or_else(|| {
        let remedies = &[Remedy::Edit("add it"), Remedy::NameOffset, Remedy::NameExposure];
        let reason = format!("the model needs the column {}", quoted(&own.name));
        Complaint::new(reason, remedies).on_line(header.line)
    })?;
    Ok(Some(OffsetColumn { name, ..own.clone() }))
}
