//! Deciding from its cells whether a column holds numbers or a category.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::encoding::Kind;
use super::spelling::{Vocabulary, canonical};
use crate::remedy::Remedy::{Categorical, Edit, Ignore, ListGaps};
use crate::table::syntax::{Complaint, Word, WordKind};
use crate::text::parser::quoted;

/// A category of `k` levels needs `k` divided by this number of rows for each level. With fewer,
/// its words are more likely identifiers, dates or amounts.
const LEVELS_PER_ROW_NEEDED: f64 = 4.0;
/// This many rows for each level are always enough.
const MOST_ROWS_NEEDED: f64 = 20.0;

/// What is known of a column before a pass.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Unknown,
    /// It has mostly words, so its numbers are levels too.
    Words,
    /// The user says that it is a category.
    Declared,
}

/// The cells of one feature's column that are no numbers.
#[derive(Default)]
pub struct ColumnTally {
    role: Role,
    gaps: usize,
    gap_weight: f64,
    words: usize,
    /// Each distinct word's place in `weights`.
    levels: HashMap<String, usize>,
    weights: Vec<f64>,
    /// With its line.
    first_word: Option<(u64, String)>,
    /// With its line. It is reported only if the column turns out to be numeric.
    first_bad_number: Option<(u64, Complaint)>,
}

impl ColumnTally {
    pub fn new(role: Role) -> Self {
        Self { role, ..Self::default() }
    }

    pub fn n_levels(&self) -> usize {
        self.weights.len()
    }

    /// Returns whether the word is a new level. `level` remembers its number for the rest of its block.
    #[inline]
    pub fn add(&mut self, word: Word, level: &mut Option<usize>, line: u64, weight: f64) -> bool {
        let n_levels = self.n_levels();
        match word.kind {
            WordKind::Gap => {
                self.gaps += 1;
                self.gap_weight += weight;
            }
            WordKind::BadNumber(complaint) => {
                self.first_bad_number.get_or_insert_with(|| (line, (**complaint).clone()));
            }
            WordKind::Plain => {
                let level = *level
                    .get_or_insert_with(|| *self.levels.entry_ref(word.text).or_insert(n_levels));
                if level == n_levels {
                    self.weights.push(0.0);
                    self.first_word.get_or_insert_with(|| (line, word.text.into()));
                }
                self.words += 1;
                self.weights[level] += weight;
            }
        }
        self.n_levels() > n_levels
    }

    fn n_numbers(&self, n_rows: usize) -> usize {
        n_rows - self.gaps - self.words
    }

    pub fn next_role(&self, n_rows: usize) -> Role {
        if (1..self.words).contains(&self.n_numbers(n_rows)) { Role::Words } else { self.role }
    }

    /// The column has `n_rows` cells, and its numbers have this `mean`. A complaint comes with its line.
    pub fn kind(&self, n_rows: usize, mean: f64) -> Result<Kind, (u64, Complaint)> {
        self.first_bad_number.clone().map_or(Ok(()), Err)?;
        if self.words == 0 && self.role == Role::Unknown {
            return Ok(Kind::Number { fill: (self.gaps > 0).then_some(mean), mean: Some(mean) });
        }
        let (line, word) = self.first_word.clone().unwrap_or_default();
        let refuse = |reason: String, remedies| (line, Complaint::new(reason, remedies));
        let word = quoted(&word);
        if self.n_numbers(n_rows) > 0 {
            let reason = format!("{word} is not a number, but other cells are");
            return Err(refuse(reason, &[Edit("correct it"), ListGaps, Categorical, Ignore]));
        }
        let (levels, shares) = self.levels_and_shares();
        if self.role != Role::Declared {
            let (words, distinct) = (self.words, self.n_levels());
            let rows_needed = (distinct as f64 / LEVELS_PER_ROW_NEEDED).min(MOST_ROWS_NEEDED);
            if (words as f64 / distinct as f64) < rows_needed {
                let reason = format!(
                    "{words} cells have {distinct} different words, such as {word}, as identifiers, dates or amounts with units would"
                );
                return Err(refuse(reason, &[Edit("turn them into numbers"), Categorical, Ignore]));
            }
            let distinct = Vocabulary::new(&levels).check_distinct();
            distinct.map_err(|doubt| refuse(doubt, &[Edit("write them alike"), Categorical]))?;
        }
        Ok(Kind::Category { levels, shares })
    }

    /// The levels in order, each under its shortest spelling, and their shares of the weight.
    fn levels_and_shares(&self) -> (Vec<String>, Vec<f64>) {
        let gap = (self.gaps > 0).then_some(("", self.gap_weight));
        let words = self.levels.iter().map(|(word, &level)| (word.as_str(), self.weights[level]));
        let mut spellings = Vec::from_iter(words.chain(gap));
        spellings.sort_by_key(|&(word, _)| (word.len(), word));
        let mut levels = BTreeMap::new();
        for (word, weight) in spellings {
            levels.entry(canonical(word)).or_insert((word, 0.0)).1 += weight;
        }
        let total: f64 = levels.values().map(|(_, weight)| weight).sum();
        levels.into_values().map(|(word, weight)| (word.to_owned(), weight / total)).unzip()
    }
}
