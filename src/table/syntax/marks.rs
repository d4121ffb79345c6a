//! Decimal marks, and telling them from thousands separators.

use super::complaint::Complaint;
use super::dialect::{Dialect, looks_numeric, plain};
use crate::kernel::Real;
use crate::remedy::Remedy;
use crate::text::parser::{not_a_number, number, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Point,
    Comma,
}

/// The decimal marks seen so far. If both occur, one of them may be grouping thousands.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Marks {
    comma_allowed: bool,
    /// Whether `1.200` might be over a thousand.
    point_doubtful: bool,
    point: bool,
    comma: bool,
}

/// Whether a number's `mark` could be a thousands separator. `None` if it has no such mark.
fn could_group(cell: &str, mark: char) -> Option<bool> {
    let (whole, part) = cell.split_once(mark).filter(|_| looks_numeric(cell))?;
    let whole = whole.trim_start_matches(['+', '-', '−']);
    Some(
        part.len() == 3
            && part.bytes().all(|byte| byte.is_ascii_digit())
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0'),
    )
}

impl Marks {
    /// Beside semicolons, a comma is decimal and a point is in doubt. Elsewhere, it is the other way
    /// round. One cell that cannot be grouping thousands settles a doubt, if it is in one of the
    /// `columns` that are read as numbers.
    pub fn new(dialect: &Dialect, columns: &[usize], stated: Option<Mark>) -> Self {
        let cells = || {
            dialect
                .lines
                .iter()
                .flat_map(|line| columns.iter().filter_map(|&at| Some((at, line.cells.get(at)?))))
        };
        let proves = |mark| cells().any(|(_, cell)| could_group(cell, mark) == Some(false));
        // Tabs come from any country, so there it takes a column like 950 beside 1.200.
        let mixed = || {
            let is_hundreds =
                |cell: &str| cell.len() == 3 && cell.bytes().all(|byte| byte.is_ascii_digit());
            let hundreds: std::collections::HashSet<usize> =
                cells().filter(|(_, cell)| is_hundreds(cell)).map(|(at, _)| at).collect();
            cells().any(|(at, cell)| hundreds.contains(&at) && could_group(cell, '.') == Some(true))
        };
        let continental = dialect.separators.delimiter == b';' || stated == Some(Mark::Comma);
        Self {
            comma_allowed: stated != Some(Mark::Point) && (continental || proves(',')),
            point_doubtful: stated != Some(Mark::Point)
                && !proves('.')
                && (continental || (dialect.separators.delimiter == b'\t' && mixed())),
            point: false,
            comma: false,
        }
    }

    /// Whether a number with a decimal point is right, and shows nothing new.
    #[inline]
    pub fn takes_points(&self) -> bool {
        !self.point_doubtful && (self.point || !self.comma_allowed)
    }

    /// The cell's number, if it is written as earlier ones were.
    #[inline]
    pub fn read_usual(&self, cell: &[u8]) -> Option<f64> {
        /// Programs write no longer numbers.
        const LONGEST: usize = 32;
        if self.takes_points() {
            return number(cell);
        }
        let mut buffer = [0; LONGEST];
        let copy = buffer.get_mut(..cell.len())?;
        for (copied, &byte) in copy.iter_mut().zip(cell) {
            *copied = match byte {
                b',' if self.comma => b'.',
                b'.' => return None,
                other => other,
            };
        }
        number(copy)
    }

    /// Reads any number, and takes note of its mark.
    pub fn read(&mut self, cell: &str) -> Result<f64, Complaint> {
        const UNGROUP: Remedy = Remedy::Edit("remove the separators");
        let value = number(plain(cell).as_bytes()).ok_or_else(|| why_no_number::<f64>(cell))?;
        let point = self.point || cell.contains('.');
        let comma = self.comma || cell.contains(',');
        let (problem, remedies): (_, &[_]) = if comma && !self.comma_allowed {
            (
                "might have a decimal comma or a thousands separator",
                &[UNGROUP, Remedy::DecimalComma],
            )
        } else if comma && point {
            (
                "has a different decimal mark than earlier cells; use one mark, and no thousands separators",
                &[],
            )
        } else if self.point_doubtful && could_group(cell, '.') == Some(true) {
            (
                "might have a decimal point or a thousands separator",
                &[UNGROUP, Remedy::DecimalPoint],
            )
        } else {
            *self = Self { point, comma, point_doubtful: self.point_doubtful && !point, ..*self };
            return Ok(value);
        };
        Err(Complaint::new(format!("{} {problem}", quoted(cell)), remedies))
    }
}

pub(super) fn why_no_number<N: Real>(cell: &str) -> String {
    if cell.is_empty() {
        "the cell is empty".into()
    } else {
        not_a_number::<N>(cell) + advice(cell)
    }
}

fn advice(cell: &str) -> &'static str {
    let digits = |mark: &[char]| cell.split(mark).all(|part| part.parse::<f64>().is_ok());
    if digits(&[]) {
        ""
    } else if digits(&[',', '.', ' ', '\'', '\u{a0}', '\u{202f}', '|']) {
        "; write no thousands separators, and part cells with one kind of delimiter"
    } else {
        "; give it a numeric value, or leave the column out"
    }
}
