//! Each column's origin, scale and limit, as the sample shows them.

use super::design::Design;
use super::kept::{MAX_ROWS, Sample};
use crate::kernel;
use crate::online::row::columns::{Column, differs};
use crate::portable::*;

/// A value may be wild if it lies this many typical distances from its column's centre.
const WILD: f64 = 1000.0;
/// A rare column needs this many values to show what is typical of it.
const LEAST_VALUES: usize = 8;
/// A value is not wild unless it is this many times further out than every ordinary value. So a
/// heavy tail is learned in full, while a sentinel such as 999999999 is not.
const GAP: f64 = 30.0;
/// Sentinels are few numbers. If the far values take more than this many, they are measurements.
const SENTINELS: usize = 2;
/// They are also real if they make up more than this fraction of the rows.
const WILD_FRACTION: f64 = 0.05;
/// In a small sample, this many rows may be wild all the same, if they are at most a third of it.
const WILD_ROWS: f64 = 2.0;

/// A median is taken of about this many evenly spaced values. It only has to be robust.
const MEDIAN_VALUES: usize = 64;

/// The sample's values, sorted into columns.
#[derive(Clone, Debug, Default)]
pub struct SampleColumns {
    /// Where each place's entries end.
    ends: Vec<usize>,
    entries: Vec<Entry>,
    /// One column, with its zeros as one more entry.
    column: Vec<Entry>,
    numbers: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    value: f64,
    weight: f64,
}

/// What the sample shows of one column.
pub struct Summary {
    /// Its scale and limit are zero if it does not vary.
    pub column: Column,
    /// The fraction of the rows in which it varies.
    pub varying: f64,
    /// Whether those rows are too few to show what is typical of it.
    pub is_little_known: bool,
}

impl SampleColumns {
    pub fn reserve(&mut self, n_places: usize, n_values: usize) {
        kernel::reserve(&mut self.ends, n_places);
        kernel::reserve(&mut self.entries, n_values);
        kernel::reserve(&mut self.column, MAX_ROWS + 1);
        kernel::reserve(&mut self.numbers, MAX_ROWS + 1);
    }

    /// A counting sort of the values by their place.
    pub fn gather(&mut self, sample: &Sample, design: &Design) {
        self.ends.clear();
        self.ends.resize(design.n_places(), 0);
        design.places.iter().for_each(|&place| self.ends[place] += 1);
        let mut start = 0;
        for count in &mut self.ends {
            start += core::mem::replace(count, start);
        }
        self.entries.resize(sample.values.len(), Entry::default());
        for (span, &weight) in sample.row_starts.windows(2).zip(&design.weights) {
            for at in span[0]..span[1] {
                let end = &mut self.ends[design.places[at]];
                self.entries[*end] = Entry { value: sample.values[at], weight };
                *end += 1;
            }
        }
    }

    /// Describes the column at `place`, in a sample of `n_rows` rows and this `total` weight. Only
    /// a column that `may_shift`, and that is mostly not zero, gets an origin.
    pub fn summarize(
        &mut self,
        place: usize,
        n_rows: usize,
        total: f64,
        may_shift: bool,
    ) -> Summary {
        let Self { ends, entries, column, numbers } = self;
        let stored = &entries[ends[place - 1]..ends[place]];
        let present: f64 = stored.iter().map(|entry| entry.weight).sum();
        let shifts = may_shift && present > 0.5 * total;
        let centre = if shifts { median_of(numbers, stored, |value| value) } else { 0.0 };
        let zeros = Entry { value: 0.0, weight: (total - present).max(0.0) };
        let zeros = (shifts && stored.len() < n_rows).then_some(zeros);

        // Only the values that differ from the centre are kept, as distances from it.
        column.resize(stored.len() + 1, Entry::default());
        let mut count = 0;
        let mut keep = |&Entry { value, weight }: &Entry| {
            column[count] = Entry { value: value - centre, weight };
            count += usize::from(differs((value - centre).abs(), centre) & (weight > 0.0));
        };
        stored.iter().for_each(&mut keep);
        zeros.iter().for_each(keep);
        let column = &column[..count];
        if column.is_empty() {
            let column = Column { origin: centre, ..Column::default() };
            return Summary { column, varying: 0.0, is_little_known: true };
        }

        let typical = median_of(numbers, column, f64::abs);
        let allowance = WILD_FRACTION.max((WILD_ROWS / n_rows as f64).min(1.0 / 3.0));
        let is_little_known = column.len() < LEAST_VALUES.min(n_rows / 2);
        let limit = if is_little_known {
            f64::MAX
        } else {
            limit(column, WILD * typical, allowance * total)
        };
        let [mut varying, mut wild, mut sum, mut distance] = [0.0; 4];
        let per_weight = total.recip();
        for &Entry { value, weight } in column {
            let share = weight * per_weight;
            if value.abs() > limit {
                wild += share;
            } else {
                varying += share;
                sum += share * value;
                distance += share * value.abs();
            }
        }
        let origin = if shifts { centre + sum / (1.0 - wild) } else { 0.0 };
        let scale = Some(distance / varying).filter(|scale| scale.is_normal()).unwrap_or(typical);
        Summary {
            column: Column { origin, scale, limit, ..Column::default() },
            varying,
            is_little_known,
        }
    }
}

/// Widens `limit` until a gap lies beyond the values within it, and the values outside it are
/// sentinels with at most the `allowed` weight.
fn limit(entries: &[Entry], mut limit: f64, allowed: f64) -> f64 {
    // Usually every value is far inside.
    if entries.iter().fold(true, |all, entry| all & (GAP * entry.value.abs() <= limit)) {
        return limit;
    }
    loop {
        let mut furthest_inside = 0.0_f64;
        let mut nearest_outside = f64::INFINITY;
        let mut weight_outside = 0.0;
        let (mut numbers, mut n_numbers) = ([f64::NAN; SENTINELS], 0);
        for entry in entries {
            if entry.value.abs() <= limit {
                furthest_inside = furthest_inside.max(entry.value.abs());
            } else {
                nearest_outside = nearest_outside.min(entry.value.abs());
                weight_outside += entry.weight;
                if !numbers.contains(&entry.value) {
                    numbers[n_numbers % SENTINELS] = entry.value;
                    n_numbers += 1;
                }
            }
        }
        let are_real = n_numbers > SENTINELS || weight_outside > allowed;
        let furthest = if are_real { nearest_outside } else { furthest_inside };
        limit = limit.max(GAP * furthest);
        if limit < nearest_outside || nearest_outside.is_infinite() {
            return limit;
        }
    }
}

/// About the lower median of `key` over at least one entry.
fn median_of(spare: &mut Vec<f64>, entries: &[Entry], key: impl Fn(f64) -> f64) -> f64 {
    // An odd stride does not fall in step with values that alternate.
    let stride = (entries.len() / MEDIAN_VALUES) | 1;
    let keys = entries.iter().step_by(stride).map(|entry| key(entry.value));
    quantile(spare, keys, 0.5).unwrap_or(0.0)
}

/// The number that this `fraction` of the others lie below.
pub fn quantile(
    spare: &mut Vec<f64>,
    numbers: impl Iterator<Item = f64>,
    fraction: f64,
) -> Option<f64> {
    spare.clear();
    spare.extend(numbers);
    let rank = (fraction * spare.len().checked_sub(1)? as f64) as usize;
    Some(*spare.select_nth_unstable_by(rank, f64::total_cmp).1)
}
