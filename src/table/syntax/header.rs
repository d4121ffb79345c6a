//! Finding where the title ends, whether there is a header, and where the rows start.

use std::collections::{BTreeSet, HashSet};

use super::complaint::Complaint;
use super::dialect::{Line, looks_numeric, plain};
use super::gaps::GapWords;
use crate::error::{Error, Result};
use crate::remedy::Remedy;
use crate::text::parser::quoted;

#[derive(Clone)]
pub(crate) struct Header {
    /// One per column: its name, or else its number.
    pub names: Vec<String>,
    /// Whether the first column has no name, as when R or pandas write row labels.
    pub has_row_labels: bool,
    /// The records before the first row.
    pub skipped: usize,
    /// It is 0 for columns in memory.
    pub line: u64,
    /// Whether the names come from the file.
    pub named: bool,
}

/// The error for a first line that may or may not be a header.
fn unclear(reason: impl Into<String>) -> Complaint {
    Complaint::new(reason, &[Remedy::StateHeader])
}

impl Header {
    /// `stated` is whether the user says that there is a header.
    pub fn find(lines: &[Line], stated: Option<bool>, gaps: &GapWords) -> Result<Self> {
        let width = usual_width(lines).ok_or(Error::Empty)?;
        if stated != Some(false)
            && let Some(header) = Self::above_row_labels(lines, width)
        {
            return Ok(header);
        }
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
        let headed = match stated {
            Some(stated) => stated,
            None => {
                lines.get(preamble).is_some_and(is_header)
                    && !is_row_of_words(&lines[preamble], &lines[preamble + 1..], gaps)?
            }
        };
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
            check_is_a_row(line, &lines[first + 1..], width, gaps)?;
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
            named: headed,
        })
    }

    /// The error for a cell of a file, with its column's name.
    pub fn blame(&self, line: u64, column: usize, mut complaint: Complaint) -> Error {
        if self.named && self.line > 0 {
            complaint.reason = format!("in {}, {}", quoted(&self.names[column]), complaint.reason);
        }
        complaint.at(line, column)
    }

    /// R's `write.table` gives the column of row labels no cell in the header. To be sure that no
    /// other name is missing, the labels must be distinct words, or whole numbers that count up.
    fn above_row_labels(lines: &[Line], width: usize) -> Option<Self> {
        let (line, rows) = lines.split_first()?;
        let labels: Vec<&str> = rows.iter().map(|row| row.cells[0].as_str()).collect();
        let distinct = labels.iter().collect::<HashSet<_>>().len() == labels.len();
        let numbers: Option<Vec<u64>> = labels.iter().map(|label| label.parse().ok()).collect();
        let counted = numbers.is_some_and(|numbers| {
            numbers.iter().zip(1..).all(|(&number, row)| number == row)
                || (rows.len() > 4 && numbers.is_sorted())
        });
        let words = labels.iter().all(|label| !looks_numeric(label));
        let names = line.cells.iter().all(|cell| !cell.is_empty() && !looks_numeric(cell));
        let is_short = line.stored + 1 == width
            && line.cells.len() == line.stored
            && width > 2
            && !line.is_prose;
        // A title with one comma fewer has the real header below it.
        let data_follows = rows.first()?.cells.iter().any(|cell| looks_numeric(cell));
        (is_short && names && data_follows && distinct && (counted || words)).then(|| Self {
            names: [String::new()].into_iter().chain(line.cells.clone()).collect(),
            has_row_labels: true,
            skipped: 1,
            line: line.number,
            named: true,
        })
    }
}

/// A first line of words is a row if none of them stands above numbers, and they come again below.
fn is_row_of_words(line: &Line, rest: &[Line], gaps: &GapWords) -> Result<bool> {
    let (empty, words): (Vec<usize>, Vec<usize>) =
        (0..line.cells.len()).partition(|&column| gaps.contains(&line.cells[column]));
    if words.iter().any(|&column| has_numbers(rest, column)) {
        return Ok(false);
    }
    // A header may come again too, but only as a whole.
    let others = || rest.iter().filter(|row| row.cells != line.cells);
    let comes_again =
        |&&column: &&usize| others().any(|row| row.cells.get(column) == line.cells.get(column));
    let has_gap_word =
        empty.iter().any(|&column| !line.cells[column].is_empty() && has_numbers(rest, column));
    match words.iter().filter(comes_again).count() {
        0 if !has_gap_word => Ok(false),
        count if 2 * count > words.len() => Ok(true),
        _ => Err(unclear("these words may be column names").on_line(line.number)),
    }
}

fn has_numbers(rows: &[Line], column: usize) -> bool {
    rows.iter().any(|row| row.cells.get(column).is_some_and(|cell| looks_numeric(cell)))
}

fn recurs(line: &Line, rest: &[Line], column: usize) -> bool {
    rest.iter().any(|row| row.cells.get(column) == line.cells.get(column))
}

/// Whether the line's word never comes again, in a column whose other words mostly do.
fn stands_alone(line: &Line, rest: &[Line], column: usize) -> bool {
    let distinct: HashSet<_> = rest.iter().map(|row| row.cells.get(column)).collect();
    !recurs(line, rest, column) && 2 * distinct.len() < rest.len()
}

/// The width that most lines have. A tie goes to the wider, as a short line lacks something.
fn usual_width(lines: &[Line]) -> Option<usize> {
    let is_title = |line: &&Line| line.cells.len() == 1 && !looks_numeric(&line.cells[0]);
    let titles = lines.iter().take_while(is_title).count().min(lines.len().saturating_sub(1));
    let table = &lines[titles..];
    // Empty cells at a line's end may be gaps, or only a delimiter too many.
    let fitting = |width: usize| {
        table.iter().filter(|line| (line.cells.len()..=line.stored).contains(&width)).count()
    };
    let widths: BTreeSet<usize> = table.iter().map(|line| line.cells.len()).collect();
    widths.into_iter().max_by_key(|&width| (fitting(width), width))
}

/// Refuses a first line that might be a header after all.
fn check_is_a_row(line: &Line, rest: &[Line], width: usize, gaps: &GapWords) -> Result<()> {
    let is_text = |cell: &String| !gaps.contains(cell) && !looks_numeric(cell);
    if !(line.cells.len()..=line.stored).contains(&width)
        && line.cells.iter().all(|cell| !looks_numeric(cell))
    {
        let column = line.cells.len().min(width);
        let reason =
            format!("the header has {} cells, but the rows have {width}", line.cells.len());
        return Err(Complaint::from(reason).at(line.number, column));
    }
    if let Some(column) =
        (0..line.cells.len()).find(|&at| is_text(&line.cells[at]) && has_numbers(rest, at))
    {
        let reason =
            format!("{} is not a number, so this line may hold names", quoted(&line.cells[column]));
        return Err(unclear(reason).at(line.number, column));
    }
    let mut words = (0..line.cells.len()).filter(|&column| is_text(&line.cells[column])).peekable();
    let has_only_names =
        words.peek().is_some() && words.all(|column| stands_alone(line, rest, column));
    if may_be_names(line, rest, width, has_only_names) {
        return Err(unclear("these numbers may be column names").on_line(line.number));
    }
    Ok(())
}

/// Columns are often named 0, 1, 2, …, as by pandas, or by years or wavelengths. `has_only_names`
/// says that the line has words, and that none of them looks like a value of its column.
fn may_be_names(line: &Line, rest: &[Line], width: usize, has_only_names: bool) -> bool {
    /// Whole numbers in this range may be years.
    const YEARS: std::ops::Range<i64> = 1900..2100;
    let numeric = || (0..line.cells.len()).filter(|&column| looks_numeric(&line.cells[column]));
    let values: Vec<f64> =
        numeric().filter_map(|column| plain(&line.cells[column]).parse().ok()).collect();
    if has_only_names && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)) {
        return true;
    }
    let whole: Option<Vec<i64>> = numeric().map(|column| line.cells[column].parse().ok()).collect();
    let Some(whole) = whole.filter(|whole| whole.len() > 1 && whole.is_sorted_by(|a, b| a < b))
    else {
        return false;
    };
    let counts_up = whole.is_sorted_by(|a, b| a + 1 == *b);
    let only_numbers = line.cells.iter().all(|cell| cell.is_empty() || looks_numeric(cell));
    // Flags repeat their values, and a first column may well count up from 0.
    let like_the_rest = numeric().all(|column| recurs(line, rest, column))
        || (whole.len() == 2 && rest.first().is_none_or(|next| next.cells[0] == "1"));
    let fractional = |column: usize| {
        rest.iter().all(|row| row.cells.get(column).is_some_and(|cell| plain(cell).contains('.')))
    };
    match whole[0] {
        0 if counts_up => !like_the_rest && (only_numbers || whole.len() > 2),
        year if counts_up
            && YEARS.contains(&year)
            && !like_the_rest
            && (whole.len() > 2 || !only_numbers) =>
        {
            true
        }
        _ => only_numbers && whole.len() > 2 && rest.len() > 2 && (1..width).all(fractional),
    }
}
