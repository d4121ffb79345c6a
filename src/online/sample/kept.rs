//! A sample of the rows so far, in bounded memory.
//!
//! It is a priority sample (Duffield, Lund and Thorup, 2005). A row's priority is its importance
//! divided by a uniform random number, and the rows above a threshold are kept. So each row is kept
//! with a known probability. Dividing its weight by that probability makes sums over the sample
//! unbiased. Priorities are stored as base-2 logarithms, because under a half-life they grow
//! without bound.

use alloc::collections::BTreeMap;

use crate::data::Row;
use crate::kernel::{self, Real};
use crate::numeric::shuffle::random_at;
use crate::online::row::columns::LEAST_VALUE;
use crate::portable::*;

/// The most rows in the sample. The smallest error that an audit can notice is inversely
/// proportional to this.
pub const MAX_ROWS: usize = 2048;
/// The fewest rows that can show a column's scale in spite of a few wild values. There is room
/// for this many even if they are long, or if the half-life is short.
pub const LEAST_ROWS: usize = 64;
/// The most non-zero values, unless the rows are long. It bounds the time that a check takes.
pub const MAX_VALUES: usize = 1 << 18;
/// The sample holds at most this many half-lives of rows, as older rows have almost no weight.
const HALF_LIVES: f64 = 12.0;
/// A full sample is thinned to this fraction of its size.
const THINNED: f64 = 0.75;
/// A row's loss may rise this fraction of the way to the best constant's before it counts as forgotten.
const ALLOWED_RISE: f64 = 0.25;

/// A longer run of equal rows is taken for sorted data, and not for one row that was sent again.
const MAX_COPIES: u64 = 8;
/// The earlier estimate of the copies counts as this many rows that were not copies.
const EARLIER_PAIRS: f64 = 4.0;
/// Fewer shared rows, which are under 1% of a full sample, do no harm if they count twice.
const LEAST_SHARED: usize = 16;

/// A kept row, without its features.
#[derive(Clone, Copy, Debug)]
pub struct KeptRow {
    pub target: f64,
    pub offset: f64,
    /// Its sample weight.
    pub weight: f64,
    /// Its number among the rows offered, which seeds its random numbers.
    pub number: u64,
    /// When it came, in half-lives.
    pub time: f64,
    /// The logarithm of its importance, which includes its weight and its time.
    pub importance: f64,
    /// A higher loss on this row is a sign that it is being forgotten.
    pub allowed_loss: f64,
    /// Whether it has a wild value, and so is left out.
    pub is_wild: bool,
}

/// A row's random number, which is above 0 and at most 1.
#[inline(always)]
pub fn uniform(number: u64) -> f64 {
    ((random_at(number) >> 11) + 1) as i64 as f64 / (1_u64 << 53) as f64
}

impl KeptRow {
    /// An ordinary row has an `importance` of about its weight.
    pub fn new(
        (target, offset): (f64, f64),
        weight: f64,
        importance: f64,
        number: u64,
        time: f64,
    ) -> Self {
        let importance = importance.log2() + time;
        Self {
            target,
            offset,
            weight,
            number,
            time,
            importance,
            allowed_loss: f64::MAX,
            is_wild: false,
        }
    }

    fn priority(&self) -> f64 {
        self.importance - uniform(self.number).log2()
    }

    /// Allows its loss to rise from `loss` part of the way to that of the best constant.
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    pub fn allow(&mut self, loss: f64, constant_loss: f64) {
        self.allowed_loss =
            (loss + ALLOWED_RISE * (constant_loss - loss)).min(f64::MAX).max(f64::MIN);
    }

    /// Which of two random halves of the sample it belongs to.
    pub fn half(&self) -> usize {
        (random_at(self.number) & 1) as usize
    }
}

/// The non-zero features of some rows.
#[derive(Clone, Debug, Default)]
pub struct SparseRows {
    /// Where each row ends.
    ends: Vec<usize>,
    features: Vec<usize>,
    values: Vec<f64>,
}

impl SparseRows {
    pub fn push<T: Real>(&mut self, x: Row<T>) {
        let entries = x.iter().filter(|(_, value)| value.widen().abs() > LEAST_VALUE);
        self.features.reserve(x.values.len());
        self.values.reserve(x.values.len());
        for (feature, value) in entries {
            self.features.push(feature);
            self.values.push(value.widen());
        }
        self.ends.push(self.values.len());
    }

    pub fn row(&self, at: usize) -> Row<'_> {
        let span = at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at];
        Row { indices: Some(&self.features[span.clone()]), values: &self.values[span], offset: 0.0 }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The features of all the rows.
    pub fn features(&self) -> &[usize] {
        &self.features
    }

    pub fn clear(&mut self) {
        self.ends.clear();
        self.features.clear();
        self.values.clear();
    }

    /// Makes room for `n_rows` rows of this `width`.
    pub fn reserve(&mut self, n_rows: usize, width: usize) {
        kernel::reserve(&mut self.ends, n_rows);
        kernel::reserve(&mut self.features, n_rows * width);
        kernel::reserve(&mut self.values, n_rows * width);
    }
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub rows: Vec<KeptRow>,
    /// The rows' non-zero features, as compressed sparse rows.
    pub row_starts: Vec<usize>,
    pub features: Vec<usize>,
    pub values: Vec<f64>,
    /// The rows offered so far, and the half-lives that have passed over them.
    pub offered: u64,
    pub time: f64,
    /// The priority that a row has to exceed. It is `None` while every row is kept.
    pub threshold: Option<f64>,
    /// The number of non-zero values at which it is full.
    pub max_values: usize,
}

impl Sample {
    pub fn new() -> Self {
        Self {
            rows: Vec::new(),
            row_starts: vec![0],
            features: Vec::new(),
            values: Vec::new(),
            offered: 0,
            time: 0.0,
            threshold: None,
            max_values: MAX_VALUES,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, at: usize) -> Row<'_> {
        let span = self.row_starts[at]..self.row_starts[at + 1];
        Row {
            indices: Some(&self.features[span.clone()]),
            values: &self.values[span],
            offset: self.rows[at].offset,
        }
    }

    /// The most values that it can ever hold, with rows of `width` features.
    pub fn value_capacity(&self, width: usize) -> usize {
        (self.max_values + self.longest_row().min(width)).min(MAX_ROWS.saturating_mul(width))
    }

    /// A longer row would crowd out too many others, and is not kept.
    fn longest_row(&self) -> usize {
        self.max_values / 4
    }

    pub fn reserve(&mut self, width: usize) {
        let n_values = self.value_capacity(width);
        kernel::reserve(&mut self.rows, MAX_ROWS);
        kernel::reserve(&mut self.row_starts, MAX_ROWS + 1);
        kernel::reserve(&mut self.features, n_values);
        kernel::reserve(&mut self.values, n_values);
    }

    /// At this `time`, a row is kept if its importance divided by its random number is above this.
    pub fn bar(&self, time: f64) -> f64 {
        self.threshold.map_or(0.0, |threshold| (threshold - time).exp2())
    }

    /// Adds a row from [`SparseRows`], unless the threshold has since risen above its priority.
    pub fn keep(&mut self, x: Row, row: KeptRow) {
        // The size is settled by the first rows, so that later ones need no new memory.
        if row.number <= LEAST_ROWS as u64 {
            self.max_values = self.max_values.max(LEAST_ROWS * x.values.len());
        }
        let is_above = self.threshold.is_none_or(|threshold| row.priority() > threshold);
        if is_above && x.values.len() <= self.longest_row() {
            self.features.extend(x.indices.unwrap_or_default());
            self.values.extend(x.values);
            self.row_starts.push(self.values.len());
            self.rows.push(row);
        }
    }

    /// Adds the sample of other rows, whose weights are multiplied by `factor`. The newest rows of
    /// both count as equally recent.
    pub fn join(&mut self, other: &Self, factor: f64) {
        let delay = self.time - other.time;
        let shift = factor.log2() + delay;
        let empty = Self {
            offered: self.offered + other.offered,
            time: self.time,
            // A row that passed only the lower threshold has no counterpart in the other sample.
            threshold: [self.threshold, other.threshold.map(|threshold| threshold + shift)]
                .into_iter()
                .flatten()
                .reduce(f64::max),
            max_values: self.max_values.max(other.max_values),
            ..Self::new()
        };
        let own = core::mem::replace(self, empty);
        own.rows.iter().enumerate().for_each(|(at, &row)| self.keep(own.row(at), row));
        for (at, &row) in other.rows.iter().enumerate() {
            let weight = factor * row.weight;
            let importance = row.importance + shift;
            self.keep(other.row(at), KeptRow { weight, time: row.time + delay, importance, ..row });
        }
    }

    /// Lets a kept row stand for itself alone, as if it had been sure to be kept. Returns its new weight.
    pub fn make_sure(&mut self, at: usize) -> f64 {
        let row = &mut self.rows[at];
        row.importance = row.importance.max(self.threshold.unwrap_or(f64::MIN));
        self.represented_weight(&self.rows[at])
    }

    /// Thins the sample if it is full.
    pub fn make_room(&mut self, half_life: f64, spare: &mut Vec<f64>) {
        while self.is_full(half_life) {
            self.thin(spare);
        }
    }

    pub fn is_full(&self, half_life: f64) -> bool {
        let max_rows = ((HALF_LIVES * half_life) as usize).clamp(LEAST_ROWS, MAX_ROWS);
        self.len() >= max_rows || self.values.len() >= self.max_values
    }

    /// Raises the threshold, and drops the rows that fall below it.
    fn thin(&mut self, priorities: &mut Vec<f64>) {
        priorities.clear();
        priorities.extend(self.rows.iter().map(KeptRow::priority));
        let last_dropped = ((1.0 - THINNED) * self.len() as f64) as usize;
        // The second half is a copy to select from, so that no priority is worked out twice.
        priorities.extend_from_within(..);
        let threshold =
            *priorities[self.len()..].select_nth_unstable_by(last_dropped, f64::total_cmp).1;
        self.threshold = Some(threshold);

        let mut n_rows = 0;
        let mut start = 0;
        for (at, &priority) in priorities[..self.len()].iter().enumerate() {
            let span = start..self.row_starts[at + 1];
            start = span.end;
            if priority > threshold {
                let to = self.row_starts[n_rows];
                self.features.copy_within(span.clone(), to);
                self.values.copy_within(span.clone(), to);
                self.rows[n_rows] = self.rows[at];
                n_rows += 1;
                self.row_starts[n_rows] = to + span.len();
            }
        }
        self.rows.truncate(n_rows);
        self.row_starts.truncate(n_rows + 1);
        self.features.truncate(self.row_starts[n_rows]);
        self.values.truncate(self.row_starts[n_rows]);
    }

    /// Whether two kept rows have the same features and target.
    fn is_same(&self, at: usize, other: &Self, other_at: usize) -> bool {
        let (x, y) = (self.row(at), other.row(other_at));
        self.rows[at].target == other.rows[other_at].target
            && x.indices == y.indices
            && x.values == y.values
    }

    /// How many times running a row is sent, on average. The kept rows that came one after the other show
    /// that. If they are few, the result stays near the `earlier` one.
    pub fn copies(&self, earlier: f64) -> f64 {
        let follows =
            |&at: &usize| self.rows[at].number.wrapping_sub(self.rows[at - 1].number) == 1;
        let (mut first, mut n_copies) = (0, 0);
        for end in
            (1..=self.len()).filter(|&at| at == self.len() || !self.is_same(at - 1, self, at))
        {
            if self.rows[end - 1].number.wrapping_sub(self.rows[first].number) < MAX_COPIES {
                n_copies += (first + 1..end).filter(follows).count();
            }
            first = end;
        }
        let n_pairs = (1..self.len()).filter(follows).count();
        (n_pairs as f64 + EARLIER_PAIRS * earlier) / ((n_pairs - n_copies) as f64 + EARLIER_PAIRS)
    }

    /// Whether both samples go back to the same stream, as those of a learner and its clone do. A row's
    /// importance depends on all rows before it, so other streams do not match by chance.
    pub fn overlaps(&self, other: &Self) -> bool {
        let key = |row: &KeptRow| (row.number, row.importance.to_bits());
        let places = BTreeMap::from_iter(other.rows.iter().map(key).zip(0..));
        let is_shared = |&at: &usize| {
            places.get(&key(&self.rows[at])).is_some_and(|&place| self.is_same(at, other, place))
        };
        let shared = Vec::from_iter((0..self.len()).filter(is_shared));
        // Two streams of rare events may well begin with the same row many times over.
        shared.len() >= LEAST_SHARED && shared.iter().any(|&at| !self.is_same(at, self, shared[0]))
    }

    /// Whether a row was sure to be kept.
    pub fn is_sure(&self, row: &KeptRow) -> bool {
        self.threshold.is_none_or(|threshold| row.importance >= threshold)
    }

    /// The chance that a row had of being kept.
    pub fn chance(&self, row: &KeptRow) -> f64 {
        self.threshold.map_or(1.0, |threshold| (row.importance - threshold).min(0.0).exp2())
    }

    /// A row's own weight, as it has faded.
    pub fn faded_weight(&self, row: &KeptRow) -> f64 {
        row.weight * (row.time - self.time).exp2()
    }

    /// The weight of all the rows that a kept row stands for.
    pub fn represented_weight(&self, row: &KeptRow) -> f64 {
        self.faded_weight(row) / self.chance(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_sums_estimate_those_of_all_rows() {
        for half_life in [f64::INFINITY, 30_000.0, 20.0] {
            let mut sample = Sample::new();
            let mut exact = 0.0;
            for number in 0..100_000 {
                let x = f64::from(number);
                let weight = f64::from(1 + number % 3);
                sample.time += 1.0 / half_life;
                let importance = weight * f64::from(1 + number % 5);
                let row = KeptRow::new((0.0, 0.0), weight, importance, number as u64, sample.time);
                sample.keep(Row::sparse(&[1], &[x]).unwrap(), row);
                sample.make_room(half_life, &mut Vec::new());
                exact = exact * (-1.0 / half_life).exp2() + weight * x;
            }
            let term = |at| sample.represented_weight(&sample.rows[at]) * sample.row(at).get(1);
            let estimate: f64 = (0..sample.len()).map(term).sum();
            assert!((estimate / exact - 1.0).abs() < 0.1, "{half_life}: {estimate} for {exact}");
        }
    }
}
