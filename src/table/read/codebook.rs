//! From one cell to its features, by an encoding that is already fixed.

use super::classes::Labels;
use super::encoding::{Encoding, Kind};
use super::notice::Ledger;
use super::spelling::Vocabulary;
use crate::data::Row;
use crate::kernel::Real;
use crate::table::syntax::GapWords;

/// An encoding, arranged for looking things up.
#[derive(Debug)]
pub struct Codebook {
    /// By column: its first feature, and what its cells become.
    columns: Vec<(usize, Code)>,
    /// By column: how many from there on are each one feature as they stand.
    plain_runs: Vec<usize>,
    pub labels: Option<Labels>,
    pub gap_words: GapWords,
    /// Without categories, rows are dense.
    pub sparse: bool,
    /// Whether every cell has to be a number, so that nothing counts as a gap.
    pub is_strict: bool,
}

#[derive(Debug)]
enum Code {
    Number { fill: Option<f64>, mean: Option<f64> },
    Levels { levels: Box<Vocabulary>, shares: Vec<f64> },
}

/// One row's features, and what had to be made up for it and for earlier rows.
#[derive(Default)]
pub struct Entries<T = f64> {
    pub indices: Vec<usize>,
    pub values: Vec<T>,
    pub ledger: Ledger,
}

/// A cell, as far as it has been read.
pub enum CellValue<'a, T> {
    Number(T),
    Word(&'a str),
    Gap,
}

impl Codebook {
    pub fn new(encoding: &Encoding) -> Self {
        let code = |kind: &Kind| match kind {
            &Kind::Number { fill, mean } => Code::Number { fill, mean },
            Kind::Category { levels, shares } => {
                Code::Levels { levels: Box::new(Vocabulary::new(levels)), shares: shares.clone() }
            }
        };
        let columns: Vec<_> =
            encoding.spans().map(|(span, column)| (span.start, code(&column.kind))).collect();
        let sparse = columns.iter().any(|(_, code)| matches!(code, Code::Levels { .. }));
        let labels = (!encoding.classes.is_empty()).then(|| Labels::new(&encoding.classes));
        let mut plain_runs = vec![0; columns.len() + 1];
        for (at, (_, code)) in columns.iter().enumerate().rev() {
            if let Code::Number { fill: None, .. } = code {
                plain_runs[at] = plain_runs[at + 1] + 1;
            }
        }
        Self {
            columns,
            plain_runs,
            labels,
            gap_words: encoding.gap_words.clone(),
            sparse,
            is_strict: false,
        }
    }

    /// The codebook of a table that has `n_columns` columns of numbers, and no gaps.
    pub fn strict(n_columns: usize) -> Self {
        let number = |column| (column, Code::Number { fill: None, mean: None });
        let columns = (0..n_columns).map(number).collect();
        let gap_words = GapWords::default();
        let plain_runs = (0..=n_columns).rev().collect();
        Self { columns, plain_runs, labels: None, gap_words, sparse: false, is_strict: true }
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        matches!(self.columns[column].1, Code::Number { .. })
    }

    pub fn is_gap(&self, cell: &str) -> bool {
        self.gap_words.contains(cell)
    }

    /// The level that `word` stands for, if the column is a category and has it.
    pub fn level(&self, column: usize, word: &str) -> Option<usize> {
        let Code::Levels { levels, .. } = &self.columns[column].1 else { return None };
        levels.find(word).ok()?
    }

    /// Adds the row's `cells` from `column` on, for as long as each is a feature as it stands. Returns how many are.
    #[inline]
    pub fn encode_numbers<T: Real>(
        &self,
        column: usize,
        cells: &[f64],
        entries: &mut Entries<T>,
    ) -> usize {
        let mut run = &cells[column..][..self.plain_runs[column]];
        let is_usable = |cell: f64| T::narrow(cell).is_finite();
        // A loop that cannot stop early uses vectors.
        if !run.iter().fold(true, |all, &cell| all & is_usable(cell)) {
            run = &run[..run.iter().take_while(|&&cell| is_usable(cell)).count()];
        }
        entries.values.extend(run.iter().map(|&cell| T::narrow(cell)));
        if self.sparse && !run.is_empty() {
            let first = self.columns[column].0;
            entries.indices.extend(first..first + run.len());
        }
        run.len()
    }

    #[inline]
    pub fn encode_level<T: Real>(&self, column: usize, level: usize, entries: &mut Entries<T>) {
        entries.indices.push(self.columns[column].0 + level);
        entries.values.push(T::one());
    }

    /// Adds a cell's features. Returns whether its level is known, or why it cannot be used.
    #[inline]
    pub fn encode<T: Real>(
        &self,
        column: usize,
        cell: CellValue<T>,
        entries: &mut Entries<T>,
    ) -> Result<bool, String> {
        let (first, code) = &self.columns[column];
        let Entries { indices, values, ledger } = entries;
        let mut push = |at: usize, value: f64| {
            indices.push(first + at);
            values.push(T::narrow(value));
        };
        match (code, cell) {
            (Code::Number { fill, .. }, CellValue::Number(value)) => {
                push(0, value.widen());
                fill.iter().filter(|_| !self.sparse).for_each(|_| push(1, 0.0));
            }
            (Code::Number { fill, mean }, _) => {
                push(0, fill.or(*mean).ok_or("the value is missing, and this model has no mean to fill it with; fit it again")?);
                fill.iter().for_each(|_| push(1, 1.0));
                ledger.add_gap(column);
            }
            (Code::Levels { levels, shares }, cell) => {
                let word = if let CellValue::Word(word) = cell { word } else { "" };
                let Some(level) = levels.find(word)? else {
                    shares.iter().enumerate().for_each(|(level, &share)| push(level, share));
                    if word.is_empty() {
                        ledger.add_gap(column)
                    } else {
                        ledger.add_unseen(column, word)
                    }
                    return Ok(word.is_empty());
                };
                push(level, 1.0);
            }
        }
        Ok(true)
    }

    pub fn row<'a, T>(&self, entries: &'a Entries<T>) -> Row<'a, T> {
        Row {
            indices: self.sparse.then_some(&entries.indices),
            values: &entries.values,
            offset: 0.0,
        }
    }
}
