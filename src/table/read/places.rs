//! Where a table has its features and its other columns, and what a row weighs.

use crate::error::Result;
use crate::table::syntax::{Block, ColumnRoles, OffsetPlace, Slot, offset_of};

/// Sums of weights below this stay finite.
const MAX_WEIGHT: f64 = 1e290;

/// The columns that are read. In a block the features come first, and the others follow in the order of `others`.
#[derive(Clone, Debug)]
pub struct Places {
    pub columns: ColumnRoles,
    pub skips_missing_targets: bool,
    /// Whether a level that the encoding lacks is an error. Otherwise it counts as the average row.
    pub closed: bool,
}

#[derive(Clone, Copy)]
pub enum Other {
    Target,
    Weights,
    Offset,
    Groups,
}

impl Places {
    #[inline]
    fn others(&self) -> [Option<usize>; 4] {
        let ColumnRoles { target, weights, offset, groups, .. } = self.columns;
        [target, weights, offset.map(|place| place.column), groups]
    }

    /// `is_numeric` takes a feature's number.
    pub fn slots(&self, is_numeric: impl Fn(usize) -> bool, has_labels: bool) -> Vec<Slot> {
        let features = self.columns.features.iter().enumerate();
        let features = features.map(|(at, &column)| (Some(column), is_numeric(at)));
        let others = self.others().into_iter().zip([!has_labels, true, true, false]);
        let slot = |(column, is_numeric): (Option<usize>, bool)| {
            Some(Slot { column: column?, is_numeric })
        };
        features.chain(others).filter_map(slot).collect()
    }

    #[inline]
    pub fn slot(&self, other: Other) -> Option<usize> {
        let others = self.others();
        let before = others[..other as usize].iter().flatten().count();
        others[other as usize].map(|_| self.columns.features.len() + before)
    }

    /// The row's sample weight, or `None` if the row is skipped.
    #[inline]
    pub fn weight(&self, block: &Block, row: usize) -> Result<Option<f64>> {
        let target = || self.slot(Other::Target).map(|slot| block.cell(row, slot));
        if self.skips_missing_targets && matches!(target(), Some(Err(word)) if word.is_gap()) {
            return Ok(None);
        }
        let weight =
            self.slot(Other::Weights).map_or(Ok(1.0), |slot| given_weight(block, row, slot))?;
        if let Some(OffsetPlace { is_exposure: true, .. }) = self.columns.offset
            && let Some(slot) = self.slot(Other::Offset)
            && weight > 0.0
            && matches!(block.cell(row, slot), Ok(0.0))
        {
            // Every model predicts no events for such a row, so it says nothing about the coefficients.
            return match target() {
                Some(Ok(0.0)) => Ok(Some(0.0)),
                Some(Ok(_)) => {
                    Err(block.blame(row, slot, "the exposure is 0, but the target is not"))
                }
                _ => Ok(Some(weight)),
            };
        }
        Ok(Some(weight))
    }

    /// The row's offset, which is 0 if there is no column for it.
    #[inline]
    pub fn offset(&self, block: &Block, row: usize) -> Result<f64> {
        let Some((place, slot)) = self.columns.offset.zip(self.slot(Other::Offset)) else {
            return Ok(0.0);
        };
        let offset = match block.cell(row, slot) {
            Ok(number) => offset_of(place.is_exposure, number).map_err(Into::into),
            Err(word) if word.is_gap() => Err("an offset or exposure cannot be a gap".into()),
            Err(word) => Err(word.why_no_number::<f64>()),
        };
        offset.map_err(|complaint| block.blame(row, slot, complaint))
    }
}

fn given_weight(block: &Block, row: usize, slot: usize) -> Result<f64> {
    // A weight cannot be a gap, so here a code such as 0 is only a number.
    let code = block.cell(row, slot).err().filter(|word| word.is_gap());
    match code
        .and_then(|word| word.text.parse().ok())
        .map_or_else(|| block.number(row, slot), Ok)?
    {
        weight @ 0.0..MAX_WEIGHT => Ok(weight),
        _ => Err(block.blame(row, slot, "a weight must be at least 0, and below 1e290")),
    }
}
