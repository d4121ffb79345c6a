//! Which columns are features, the target, the weights, the offsets and the groups.

use std::collections::HashMap;

use super::header::Header;
use crate::error::Result;
use crate::text::parser::{line_error, quoted, quoted_list};

/// The user's choice, by name or by number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub target: Option<String>,
    pub no_target: bool,
    pub features: Option<Vec<String>>,
    pub ignored: Vec<String>,
    pub weights: Option<String>,
    pub offset: Option<OffsetColumn>,
    pub groups: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OffsetColumn {
    pub name: String,
    /// Whether the offset is the logarithm of the column's numbers.
    pub is_exposure: bool,
}

/// Where a table has its offsets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OffsetPlace {
    pub column: usize,
    pub is_exposure: bool,
}

/// The offset that a cell's `number` stands for.
pub(crate) fn offset_of(is_exposure: bool, number: f64) -> Result<f64, String> {
    /// It stands for the logarithm of 0. It is finite, and its exponential is 0 beside any real score.
    const NO_EXPOSURE: f64 = -1e4;
    match is_exposure {
        false => Ok(number),
        true if number > 0.0 => Ok(number.ln()),
        true if number == 0.0 => Ok(NO_EXPOSURE),
        true => Err(format!("the exposure is {number}, but must be at least 0")),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnRoles {
    pub features: Vec<usize>,
    pub target: Option<usize>,
    pub weights: Option<usize>,
    pub offset: Option<OffsetPlace>,
    pub groups: Option<usize>,
}

impl Wanted {
    pub fn resolve(&self, header: &Header) -> Result<ColumnRoles> {
        let width = header.names.len();
        // A name that occurs twice maps to `None`.
        let mut by_name = HashMap::new();
        for (column, name) in header.names.iter().enumerate() {
            by_name.entry(name.as_str()).and_modify(|found| *found = None).or_insert(Some(column));
        }
        let find = |name: &String| {
            let by_number = || {
                name.parse()
                    .ok()
                    .filter(|number| (1..=width).contains(number))
                    .map(|n: usize| n - 1)
            };
            let (found, problem) = match by_name.get(name.as_str()) {
                Some(found) => (*found, "more than one column is"),
                None => (by_number(), "no column is"),
            };
            found.ok_or_else(|| {
                let names = &header.names[..width.min(12)];
                let more = if width > names.len() { ", …" } else { "" };
                line_error(
                    header.line,
                    format!(
                        "{problem} named {}; the columns are {}{more}",
                        quoted(name),
                        quoted_list(names)
                    ),
                )
            })
        };
        let find_all = |names: &Vec<String>| names.iter().map(find).collect::<Result<Vec<usize>>>();

        let weights = self.weights.as_ref().map(find).transpose()?;
        let place = |OffsetColumn { name, is_exposure }: &OffsetColumn| {
            find(name).map(|column| OffsetPlace { column, is_exposure: *is_exposure })
        };
        let offset = self.offset.as_ref().map(place).transpose()?;
        let groups = self.groups.as_ref().map(find).transpose()?;
        let named = self.features.as_ref().map(find_all).transpose()?;
        let mut free = vec![true; width];
        let taken = find_all(&self.ignored)?
            .into_iter()
            .chain(weights)
            .chain(offset.map(|place| place.column))
            .chain(groups)
            .chain(header.has_row_labels.then_some(0));
        taken.chain(named.iter().flatten().copied()).for_each(|column| free[column] = false);
        let no_room = || line_error(header.line, "no column is left for the target");
        let target = match &self.target {
            _ if self.no_target => None,
            Some(name) => Some(find(name)?),
            None => Some(free.iter().rposition(|&free| free).ok_or_else(no_room)?),
        };
        if target.is_some() && [offset.map(|place| place.column), groups].contains(&target) {
            return Err(line_error(
                header.line,
                "the target's column cannot also give the offsets or the folds",
            ));
        }
        let rest = || (0..width).filter(|&column| free[column] && Some(column) != target).collect();
        Ok(ColumnRoles { features: named.unwrap_or_else(rest), target, weights, offset, groups })
    }
}
