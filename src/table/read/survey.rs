//! A first pass over a table, to learn what each column holds.

use std::collections::BTreeSet;

use super::classes::MAX_CLASSES;
use super::encoding::Kind;
use super::groups::Groups;
use super::places::{Other, Places};
use super::plan::missing_target;
use super::tally::{ColumnTally, Role};
use crate::error::{Error, Result};
use crate::numeric::parallel;
use crate::remedy::Remedy;
use crate::table::syntax::{Block, Complaint, Header, Sheet, Word, word_in};

/// The most levels that the categories of a table may have together.
pub const MAX_LEVELS: usize = 100_000;

/// What the rows so far have shown.
pub struct TableSurvey<'a> {
    places: &'a Places,
    header: &'a Header,
    /// One for each feature's column.
    tallies: Vec<ColumnTally>,
    /// The weighted mean of each such column's numbers, and their weight.
    means: Vec<f64>,
    weights: Vec<f64>,
    /// The rows that have weight.
    n_rows: usize,
    n_levels: usize,
    /// The target's distinct labels, if they are wanted.
    pub labels: Option<BTreeSet<String>>,
    groups: Groups,
    pub groups_of_rows: Vec<usize>,
    /// How many rows start with "Total", and the line of the last row if it does.
    n_totals: usize,
    last_is_total: Option<u64>,
}

impl<'a> TableSurvey<'a> {
    pub fn new(
        places: &'a Places,
        header: &'a Header,
        roles: &[Role],
        collects_labels: bool,
    ) -> Self {
        Self {
            places,
            header,
            tallies: roles.iter().copied().map(ColumnTally::new).collect(),
            means: vec![0.0; roles.len()],
            weights: vec![0.0; roles.len()],
            n_rows: 0,
            n_levels: 0,
            labels: collects_labels.then(BTreeSet::new),
            groups: Groups::default(),
            groups_of_rows: Vec::new(),
            n_totals: 0,
            last_is_total: None,
        }
    }

    /// Reads all of `sheet`. Returns its blocks if it `keeps` them.
    pub fn run(&mut self, sheet: &mut (dyn Sheet + Send), keeps: bool) -> Result<Vec<Block>> {
        let mut kept = Vec::new();
        let mut blocks = sheet.next_blocks()?;
        while !blocks.is_empty() {
            let is_short = blocks.len() == 1;
            let add_all = || {
                blocks.into_iter().try_for_each(|mut block| {
                    self.add(&block)?;
                    block.error.take().map_or(Ok(()), Err)?;
                    kept.extend(keeps.then_some(block));
                    Ok(())
                })
            };
            let (added, next) = match is_short {
                true => (add_all(), sheet.next_blocks()),
                false => parallel::beside(add_all, || sheet.next_blocks()),
            };
            blocks = added.and(next)?;
        }
        Ok(kept)
    }

    /// Takes the rows one by one, so that no sum depends on where the blocks end.
    fn add(&mut self, block: &Block) -> Result<()> {
        // For each of the block's words that has been seen: its number as a level or a group.
        let mut numbers = vec![None; block.words().len()];
        for row in 0..block.len() {
            let Some(weight) = self.places.weight(block, row)? else { continue };
            let line = block.origins[row].line;
            self.last_is_total = block.totals.binary_search(&row).ok().map(|_| line);
            self.n_totals += usize::from(self.last_is_total.is_some());
            let word_of = |other| block.cell(row, self.places.slot(other)?).err();
            let (group, label) = (word_of(Other::Groups), word_of(Other::Target));
            if let Some(word) = group {
                if weight > 0.0 && word.is_gap() {
                    let remedies = &[Remedy::Edit("fill it in"), Remedy::ListGaps];
                    return Err(block.blame(
                        row,
                        word.slot,
                        Complaint::new("the row's group is missing", remedies),
                    ));
                }
                let group =
                    numbers[word.index].get_or_insert_with(|| self.groups.number(word.text));
                self.groups_of_rows.push(*group);
            }
            if weight == 0.0 {
                continue;
            }
            self.n_rows += 1;
            let cells = &block.row(row)[..self.tallies.len()];
            if self.add_numbers(cells, weight) {
                for word in
                    cells.iter().filter_map(|&cell| word_in(cell)).map(|index| block.word(index))
                {
                    let is_new =
                        self.tallies[word.slot].add(word, &mut numbers[word.index], line, weight);
                    self.n_levels += usize::from(is_new);
                }
                self.check_levels(line)?;
            }
            if let Some(word) = label.filter(|word| numbers[word.index].replace(0).is_none()) {
                self.add_label(word).map_err(|complaint| block.blame(row, word.slot, complaint))?;
            }
        }
        Ok(())
    }

    /// Updates the means (West, 1979), with no branch so that the loop uses vectors. Returns whether any cell is a word.
    fn add_numbers(&mut self, cells: &[f64], weight: f64) -> bool {
        let mut has_word = false;
        for ((mean, total), &cell) in self.means.iter_mut().zip(&mut self.weights).zip(cells) {
            let next_total = *total + weight;
            let next_mean = *mean + weight / next_total * (cell - *mean);
            *total = if cell.is_nan() { *total } else { next_total };
            *mean = if cell.is_nan() { *mean } else { next_mean };
            has_word |= cell.is_nan();
        }
        has_word
    }

    fn check_levels(&self, line: u64) -> Result<()> {
        if self.n_levels <= MAX_LEVELS {
            return Ok(());
        }
        let widest = (0..self.tallies.len()).max_by_key(|&at| self.tallies[at].n_levels());
        let reason = format!("the levels pass the limit of {MAX_LEVELS}");
        let complaint = Complaint::new(reason, &[Remedy::Ignore, Remedy::Edit("hash it")]);
        Err(self.blame(widest.unwrap_or_default(), line, complaint))
    }

    fn add_label(&mut self, word: Word) -> Result<(), Complaint> {
        let Some(labels) = &mut self.labels else { return Ok(()) };
        if word.is_gap() {
            return Err(missing_target());
        }
        labels.insert(word.text.into());
        if labels.len() > MAX_CLASSES {
            return Err(format!("the labels pass the limit of {MAX_CLASSES} classes").into());
        }
        Ok(())
    }

    fn blame(&self, feature: usize, line: u64, complaint: Complaint) -> Error {
        self.header.blame(line, self.places.columns.features[feature], complaint)
    }

    /// The roles for another pass. They differ if a column of mostly words has numbers too.
    pub fn next_roles(&self) -> Vec<Role> {
        self.tallies.iter().map(|tally| tally.next_role(self.n_rows)).collect()
    }

    /// What each feature's column has turned out to be.
    pub fn kinds(&self) -> Result<Vec<Kind>> {
        if let (1, Some(line)) = (self.n_totals, self.last_is_total) {
            let reason = "the last row looks like a total; remove it, or move it up if it is data";
            return Err(Complaint::from(reason).at(line, 0));
        }
        let kind = |(at, tally): (usize, &ColumnTally)| {
            let kind = tally.kind(self.n_rows, self.means[at]);
            kind.map_err(|(line, complaint)| self.blame(at, line, complaint))
        };
        self.tallies.iter().enumerate().map(kind).collect()
    }
}
