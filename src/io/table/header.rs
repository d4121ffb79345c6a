//! Finding where the title ends, whether there is a header, and where the rows start.

use std::collections::BTreeMap;

use super::super::text::{line_error, quoted};
use super::dialect::{Line, looks_numeric, plain};
use crate::error::{Error, Result};

pub(super) struct Header {
    /// One per column: its name, or else its number.
    pub names: Vec<String>,
    /// Whether the first column has no name, as when R or pandas write row labels.
    pub has_row_labels: bool,
    /// The records before the first row.
    pub skipped: usize,
    pub line: u64,
}

const ADVICE: &str = "say whether the file has a header (`with_header`, or `--header true|false`)";

impl Header {
    /// `stated` is whether the user says that there is a header.
    pub fn find(lines: &[Line], stated: Option<bool>) -> Result<Self> {
        let width = usual_width(lines).ok_or(Error::Empty)?;
        let numbers = |line: &Line| line.cells.iter().filter(|cell| looks_numeric(cell)).count();
        let is_header = |line: &Line| line.cells.len() == width && numbers(line) == 0;
        // Above a header, any line that starts with text and has another width is a title. With no
        // header, such a line could be a broken row, so only a lone piece of text is one.
        let starts_with_text = |line: &Line| {
            line.cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| !looks_numeric(cell))
        };
        let preamble = lines
            .iter()
            .take_while(|line| line.cells.len() != width && starts_with_text(line))
            .count();
        let headed = stated.unwrap_or_else(|| lines.get(preamble).is_some_and(is_header));
        let is_lone_text =
            |line: &&Line| line.cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
        let mut first = if headed {
            preamble
        } else {
            lines[..preamble].iter().take_while(is_lone_text).count()
        };
        // A title's own commas can give it the table's width. Its cells then start with spaces.
        if headed && stated.is_none() && lines[first].is_prose {
            first += usize::from(
                lines.get(first + 1).is_some_and(|next| is_header(next) && !next.is_prose),
            );
        }
        let line = lines.get(first).ok_or(Error::Empty)?;

        if !headed && stated.is_none() {
            check_is_a_row(line, &lines[first + 1..], width)?;
        }
        let name = |column: usize| match line.cells.get(column) {
            Some(name) if headed && !name.is_empty() => name.clone(),
            _ => (column + 1).to_string(),
        };
        let width = if headed { line.cells.len() } else { width };
        let has_row_labels = headed && width > 1 && line.cells[0].is_empty();
        Ok(Self {
            names: (0..width).map(name).collect(),
            has_row_labels,
            skipped: first + usize::from(headed),
            line: line.number,
        })
    }
}

/// The width that most lines have. A tie goes to the wider, as a short line lacks something.
fn usual_width(lines: &[Line]) -> Option<usize> {
    let mut counts = BTreeMap::new();
    let is_title = |line: &&Line| line.cells.len() == 1 && !looks_numeric(&line.cells[0]);
    let titles = lines.iter().take_while(is_title).count().min(lines.len().saturating_sub(1));
    lines[titles..].iter().for_each(|line| *counts.entry(line.cells.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map(|(width, _)| width)
}

/// Refuses a first line that might be a header after all.
fn check_is_a_row(line: &Line, rest: &[Line], width: usize) -> Result<()> {
    let is_text = |cell: &String| !cell.is_empty() && !looks_numeric(cell);
    if line.cells.len() != width && line.cells.iter().all(|cell| !looks_numeric(cell)) {
        let (column, reason) = (
            line.cells.len().min(width) + 1,
            format!("the header has {} cells, but the rows have {width}", line.cells.len()),
        );
        return Err(Error::Parse { line: line.number, column: Some(column), reason });
    }
    let numeric_below = |column: usize| {
        rest.iter().any(|row| row.cells.get(column).is_some_and(|cell| looks_numeric(cell)))
    };
    if let Some(column) =
        (0..line.cells.len()).find(|&at| is_text(&line.cells[at]) && numeric_below(at))
    {
        let reason = format!(
            "{} is not a number; if this line holds names, {ADVICE}",
            quoted(&line.cells[column])
        );
        return Err(Error::Parse { line: line.number, column: Some(column + 1), reason });
    }
    // Columns are often named 0, 1, 2, … or by years.
    let whole: Option<Vec<i64>> =
        line.cells.iter().filter(|cell| !cell.is_empty()).map(|cell| cell.parse().ok()).collect();
    let counts_up = whole.is_some_and(|whole| {
        whole.len() > 2 && whole.is_sorted_by(|a, b| a.checked_add(1) == Some(*b))
    });
    let fractional_below = |column: usize| {
        rest.iter()
            .filter(|row| row.cells.get(column).is_some_and(|cell| plain(cell).contains('.')))
            .count()
    };
    if counts_up
        && rest.len() > 2
        && (1..width).all(|column| fractional_below(column) == rest.len())
    {
        return Err(line_error(
            line.number,
            format!("these numbers may be column names; {ADVICE}"),
        ));
    }
    Ok(())
}
