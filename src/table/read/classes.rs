//! Class labels as the user wrote them.

use super::family::Family;
use super::spelling::{Vocabulary, canonical};
use crate::error::{Error, Result};
use crate::remedy::Remedy;
use crate::table::syntax::Complaint;
use crate::text::parser::quoted_list;

/// The most classes that a target may have.
pub const MAX_CLASSES: usize = 1024;

/// Finds a label's class. Svmlight's numbers go by their value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Labels {
    by_text: Vocabulary,
    /// Sorted, if all labels are numbers.
    by_value: Vec<(f64, usize)>,
}

fn value_of(label: &str) -> Option<f64> {
    label.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value + 0.0)
}

impl Labels {
    pub fn new(classes: &[String]) -> Self {
        let values: Option<Vec<_>> =
            classes.iter().zip(0..).map(|(label, class)| Some((value_of(label)?, class))).collect();
        let mut by_value = values.unwrap_or_default();
        // Both are the usual ways to write the lower of two classes.
        if by_value == [(0.0, 0), (1.0, 1)] {
            by_value.push((-1.0, 0));
        }
        by_value.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { by_text: Vocabulary::new(classes), by_value }
    }

    pub fn of_text(&self, label: &str) -> Result<Option<usize>, String> {
        Ok(self
            .by_text
            .find(label)?
            .or_else(|| self.of_value(value_of(label).filter(|&value| value == -1.0)?)))
    }

    pub fn of_value(&self, value: f64) -> Option<usize> {
        self.by_value
            .binary_search_by(|known| known.0.total_cmp(&(value + 0.0)))
            .ok()
            .map(|at| self.by_value[at].1)
    }
}

/// Where a list of labels comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Stated,
    AllRows,
    /// Here a lone 0, 1 or −1 implies the other class.
    FirstRows,
}

impl Origin {
    pub fn of_rows(are_all: bool) -> Self {
        if are_all { Self::AllRows } else { Self::FirstRows }
    }
}

/// The classes of these labels: in order as numbers if all are, and else as text.
pub(crate) fn arrange(
    mut labels: Vec<String>,
    family: Family,
    origin: Origin,
) -> Result<Vec<String>> {
    let count = labels.len();
    crate::error::setting(
        "the number of classes",
        count as f64,
        count <= MAX_CLASSES,
        "at most 1024",
    )?;
    labels.sort_by_cached_key(|label| (canonical(label), label.len(), label.clone()));
    labels.dedup_by_key(|label| canonical(label));
    if labels.iter().all(|label| value_of(label).is_some()) {
        labels.sort_by(|a, b| {
            value_of(a).partial_cmp(&value_of(b)).unwrap_or(std::cmp::Ordering::Equal)
        });
    }
    if origin != Origin::Stated {
        let remedies = &[Remedy::Edit("write them alike"), Remedy::ListClasses];
        let blame = |doubt| Complaint::new(doubt, remedies).about("the target");
        Vocabulary::new(&labels).check_distinct().map_err(blame)?;
    }
    match &labels[..] {
        [] => return Err(Error::Empty),
        [only] => match value_of(only).filter(|_| origin == Origin::FirstRows) {
            Some(0.0 | -1.0) => labels.push("1".into()),
            Some(1.0) => labels.insert(0, "0".into()),
            _ => return Err(Error::NotConverged(crate::StopReason::OneClass)),
        },
        [_, _, _, ..] if family != Family::Softmax => {
            let shown = quoted_list(&labels[..3]);
            let reason = format!(
                "it has {} labels, such as {shown}; {family} takes two, and softmax any number",
                labels.len()
            );
            return Err(Error::Format { name: "the target".into(), reason });
        }
        _ => {}
    }
    Ok(labels)
}
