//! Predicting every row of a file, on all cores.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use super::model::TableModel;
use super::prediction::Prediction;
use crate::data::{Row, Source};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::numeric::parallel;
use crate::table::read::codebook::Entries;
use crate::table::read::input::Input;
use crate::table::read::notice::{Ledger, Notice};
use crate::table::read::reader::{Opened, Reader};
use crate::text::parser::number;

/// One thread predicts about this many scores at a time.
const SCORES_PER_TASK: usize = 1 << 12;
/// The results of this many tasks are held before they are passed on. That bounds a stream's memory.
const TASKS_AT_ONCE: usize = 64;

/// Takes a row, and what had to be made up for it.
type RowVisitor<'a> = &'a mut dyn FnMut(Row, &Ledger);

impl TableModel {
    /// Predicts every row of a file or of [`Columns`](crate::table::Columns), which need no target. Columns
    /// are found by name, or by position if there is no header.
    pub fn predict(&self, input: impl Into<Input>, reader: &Reader) -> Result<Vec<Prediction<'_>>> {
        let mut predictions = Vec::new();
        let take = |part: Vec<_>| {
            predictions.extend(part);
            Ok(())
        };
        Collector::new(self, Vec::push, take).run(input.into(), reader)?;
        Ok(predictions)
    }

    /// Like [`predict`](Self::predict), but writes CSV: the `prediction`, or the `class` and a column
    /// `pLABEL` for each class. Returns the notices of all rows together.
    ///
    /// Labels are made harmless: what a spreadsheet would take for a formula gets an apostrophe in
    /// front, and control characters are spelled out. Unless the reader is streamed, an error in the
    /// input leaves nothing written.
    pub fn write_predictions(
        &self,
        input: impl Into<Input>,
        reader: &Reader,
        mut output: impl Write,
    ) -> Result<Vec<Notice>> {
        let classes = &self.encoding.classes;
        let labels: HashMap<&str, _> =
            classes.iter().map(|label| (label.as_str(), as_cell(label))).collect();
        let add = |text: &mut Vec<u8>,
                   Prediction { value, label, probabilities, .. }: Prediction| {
            // Writing to memory cannot fail.
            let _ = match label {
                Some(label) => text.write_all(&labels[label]),
                None => write!(text, "{value:?}"),
            };
            probabilities.iter().for_each(|probability| _ = write!(text, ",{probability:?}"));
            text.push(b'\n');
        };

        let mut held = Vec::from(if self.family.classifies() { "class" } else { "prediction" });
        for label in classes.iter().filter(|_| self.family.has_probabilities()) {
            held.push(b',');
            held.extend(as_cell(&format!("p{label}")));
        }
        held.push(b'\n');
        let describe = |cause| Error::io("output", cause);
        let take = |text: Vec<u8>| {
            held.extend(&text);
            if reader.streamed && !text.is_empty() {
                output.write_all(&std::mem::take(&mut held)).map_err(describe)?;
            }
            Ok(())
        };
        let ledger = Collector::new(self, add, take).run(input.into(), reader)?;
        output.write_all(&held).and_then(|()| output.flush()).map_err(describe)?;
        Ok(ledger.notices(&self.encoding.columns))
    }
}

/// Each thread `add`s its predictions to a list of its own. Then `take` gets those lists in order.
struct Collector<'a, Add, Take> {
    model: &'a TableModel,
    add: Add,
    take: Take,
    ledger: Ledger,
    n_rows: usize,
}

impl<'a, Add, Take> Collector<'a, Add, Take> {
    fn new(model: &'a TableModel, add: Add, take: Take) -> Self {
        Self { model, add, take, ledger: Ledger::default(), n_rows: 0 }
    }

    fn run<Item: Send>(mut self, input: Input, reader: &Reader) -> Result<Ledger>
    where
        Add: Fn(&mut Vec<Item>, Prediction<'a>) + Sync,
        Take: FnMut(Vec<Item>) -> Result<()>,
    {
        let TableModel { encoding, family, .. } = self.model;
        input.read_by(|input| match reader.open_by(input, encoding, *family, false)? {
            Opened::Svmlight(rows) => rows.scan(&mut |chunk| {
                let batch = chunk.batch();
                self.collect(&[batch.len()], |_, rows, visit| {
                    rows.for_each(|row| visit(batch.row_with_offset(row), &Ledger::default()));
                    Ok(())
                })
            }),
            Opened::Table(contents, plan, _) => {
                let mut sheet = contents.into_sheet(&plan)?;
                plan.prepare(&mut *sheet);
                loop {
                    let mut blocks = plan.look_up(sheet.next_blocks()?);
                    let failed = blocks.iter().position(|coded| coded.block.error.is_some());
                    blocks.truncate(failed.map_or(usize::MAX, |at| at + 1));
                    let lengths = Vec::from_iter(blocks.iter().map(|coded| coded.block.len()));
                    self.collect(&lengths, |at, rows, visit| {
                        let mut entries = Entries::default();
                        for row in rows {
                            let offset = plan.features(&blocks[at], row, &mut entries)?.offset;
                            let ledger = std::mem::take(&mut entries.ledger);
                            visit(plan.codebook.row(&entries).with_offset(offset), &ledger);
                        }
                        Ok(())
                    })?;
                    let Some(last) = blocks.pop() else { return Ok(()) };
                    last.block.error.map_or(Ok(()), Err)?;
                }
            }
        })?;
        if self.n_rows == 0 { Err(Error::Empty) } else { Ok(self.ledger) }
    }

    /// Predicts some blocks of these `lengths`. `show` takes a block's number, and shows a range of its rows.
    fn collect<Item: Send>(
        &mut self,
        lengths: &[usize],
        show: impl Fn(usize, Range<usize>, RowVisitor) -> Result<()> + Sync,
    ) -> Result<()>
    where
        Add: Fn(&mut Vec<Item>, Prediction<'a>) + Sync,
        Take: FnMut(Vec<Item>) -> Result<()>,
    {
        let (model, add) = (self.model, &self.add);
        let step = SCORES_PER_TASK.div_ceil(model.linear.n_outputs());
        let tasks = Vec::from_iter(lengths.iter().enumerate().flat_map(|(block, &length)| {
            (0..length).step_by(step).map(move |first| (block, first..length.min(first + step)))
        }));
        let perform = |(block, rows): &(usize, Range<usize>)| {
            let (mut items, mut total) = (Vec::new(), Ledger::default());
            let outcome = show(*block, rows.clone(), &mut |row, ledger| {
                total.add(ledger);
                add(&mut items, model.predict_row(row, ledger));
            });
            (items, total, outcome)
        };
        for (items, ledger, outcome) in
            tasks.chunks(TASKS_AT_ONCE).flat_map(|tasks| parallel::map(tasks, perform))
        {
            self.ledger.add(&ledger);
            (self.take)(items).and(outcome)?;
        }
        self.n_rows += lengths.iter().sum::<usize>();
        Ok(())
    }
}

/// A label as a cell of CSV.
fn as_cell(label: &str) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let _ = writer.write_record([as_text(label)]);
    let mut cell = writer.into_inner().unwrap_or_default();
    cell.pop();
    cell
}

/// A label that acts neither on a terminal nor on a spreadsheet, which may part cells at semicolons.
fn as_text(label: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    let defuse = |piece: &str| {
        let is_formula = piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@'])
            && number::<f64>(piece.as_bytes()).is_none();
        format!(
            "{}{}",
            if is_formula { "'" } else { "" },
            String::from_iter(piece.chars().map(spell))
        )
    };
    Vec::from_iter(label.split(';').map(defuse)).join(";")
}
