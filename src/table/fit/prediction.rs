//! Predictions in the user's own terms.

use std::collections::HashMap;
use std::sync::Arc;

use super::model::TableModel;
use crate::data::Row;
use crate::error::{Error, Result};
use crate::loss::{into_probabilities, sigmoid};
use crate::model::{Linear, Model, params_of};
use crate::table::read::codebook::{CellValue, Codebook, Entries};
use crate::table::read::encoding::EncodedColumn;
use crate::table::read::notice::{Ledger, Notice};
use crate::table::syntax::{OffsetColumn, offset_of};
use crate::text::parser::{not_a_number, number, quoted};

/// What a [`TableModel`] says of one row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction<'a> {
    /// A regression's prediction in the target's units: a count, and not its logarithm. For a
    /// classifier, the winning score.
    pub value: f64,
    /// A classifier's label, as the training file had it.
    pub label: Option<&'a str>,
    /// By [class](crate::table::Encoding::classes). A regression or a hinge has none.
    pub probabilities: Vec<f64>,
    /// The gaps that were filled in this row, and its unseen levels.
    pub notices: Vec<Notice>,
}

impl TableModel {
    /// Predicts one record of `(column, cell)` pairs, in any order. Other columns are passed over.
    ///
    /// # Errors
    /// If a column is not there, or a numeric one has a word.
    pub fn predict_record<N: AsRef<str>, C: AsRef<str>>(
        &self,
        record: impl IntoIterator<Item = (N, C)>,
    ) -> Result<Prediction<'_>> {
        if self.encoding.columns.is_empty() && self.encoding.n_features > 0 {
            return Err(Error::Unsupported(
                "this model's features have no names; give `linear()` a sparse row",
            ));
        }
        let record: Vec<(N, C)> = record.into_iter().collect();
        let cells: HashMap<&str, &str> =
            record.iter().map(|(name, cell)| (name.as_ref(), cell.as_ref().trim())).collect();
        let codebook = self.codebook.get_or_init(|| Arc::new(Codebook::new(&self.encoding)));
        let mut entries = Entries::default();
        let blame = |name: &str, reason: String| Error::Format {
            name: format!("column {}", quoted(name)),
            reason,
        };
        let cell_of =
            |name: &str| cells.get(name).ok_or_else(|| blame(name, "the record lacks it".into()));
        let number_in = |name: &str, text: &str| {
            number(text.as_bytes()).ok_or_else(|| blame(name, not_a_number::<f64>(text)))
        };
        for (at, EncodedColumn { name, .. }) in self.encoding.columns.iter().enumerate() {
            let cell = match *cell_of(name)? {
                gap if codebook.is_gap(gap) => CellValue::Gap,
                text if codebook.is_numeric(at) => CellValue::Number(number_in(name, text)?),
                word => CellValue::Word(word),
            };
            codebook.encode(at, cell, &mut entries).map_err(|reason| blame(name, reason))?;
        }
        let mut row = codebook.row(&entries);
        if let Some(OffsetColumn { name, is_exposure }) = &self.encoding.offset {
            let offset = match *cell_of(name)? {
                gap if codebook.is_gap(gap) => Err("it cannot be a gap".into()),
                text => offset_of(*is_exposure, number_in(name, text)?),
            };
            row = row.with_offset(offset.map_err(|reason| blame(name, reason))?);
        }
        Ok(self.predict_row(row, &entries.ledger))
    }

    /// Svmlight features that training never saw have no weight.
    pub(super) fn predict_row(&self, row: Row, ledger: &Ledger) -> Prediction<'_> {
        let mut scores = vec![0.0; self.linear.n_outputs()];
        Linear { layout: self.linear.layout(), params: params_of(&self.linear) }
            .forward_row(row, &mut scores);
        row.add_offset(&mut scores);
        let best = (0..scores.len())
            .fold(0, |best, class| if scores[class] > scores[best] { class } else { best });
        let value = scores[best];
        let class = if scores.len() == 1 { usize::from(scores[0] > 0.0) } else { best };
        match scores[..] {
            _ if !self.family.has_probabilities() => scores.clear(),
            [score] => scores = vec![sigmoid(-score), sigmoid(score)],
            _ => _ = into_probabilities(&mut scores),
        }
        Prediction {
            value: self.family.response(value),
            label: self.encoding.classes.get(class).map(String::as_str),
            probabilities: scores,
            notices: ledger.notices(&self.encoding.columns),
        }
    }
}
