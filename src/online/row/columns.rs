//! Each column's origin and scale, and rows as the learner sees them.
//!
//! The learner's state is indexed by *slot*. Slot 0 is the intercept. A narrow model has a slot for
//! every feature, and a wide one only for the features that have occurred.

use crate::data::{Batch, Row};
use crate::kernel::{self, Matrix, Real, Rows};
use crate::model::Layout;
use crate::portable::*;

/// The most features in a narrow model, which gets the full store. Its steps cost O(d²).
pub const NARROW_WIDTH: usize = 512;
/// The most entries in the curvature matrices of a narrow model, over all its outputs.
const NARROW_ENTRIES: usize = 1 << 22;
/// The square of a smaller value would underflow, so it counts as zero.
pub const LEAST_VALUE: f64 = 1e-140;
/// Values that differ by less than this fraction differ only by rounding.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// Whether a model is small enough for the full store.
pub fn is_narrow(layout: Layout) -> bool {
    layout.width <= NARROW_WIDTH
        && layout.outputs.saturating_mul(layout.width.pow(2)) <= NARROW_ENTRIES
}

/// Whether a value at this distance from `origin` is a different number.
pub fn differs(distance: f64, origin: f64) -> bool {
    distance > LEAST_VALUE.max(ROUNDING * origin.abs())
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Column {
    pub feature: usize,
    /// Values are measured from here. It is zero for a column that is mostly zero.
    pub origin: f64,
    /// The typical distance of the values that vary, or zero if none has varied.
    pub scale: f64,
    /// A value further from the origin is wild. It is zero until the column is *admitted*, which
    /// gives it a ridge and lets its weight move.
    pub limit: f64,
    /// Whether its effect is clearly too large for the prior that the columns share. It then has the prior of
    /// a column that is alone in the model.
    pub is_outstanding: bool,
}

impl Column {
    pub fn is_admitted(&self) -> bool {
        self.limit > 0.0
    }

    /// Takes note of a value at this `distance` from the origin, before the column is admitted. The
    /// smallest so far becomes the scale, because a larger one may be wild.
    pub fn note_value(&mut self, distance: f64) {
        self.scale = if self.scale > 0.0 { self.scale.min(distance) } else { distance };
    }
}

#[derive(Clone, Debug)]
pub struct KnownColumns {
    pub by_slot: Vec<Column>,
    /// For a wide model, each feature's slot or 0. It is empty for a narrow one.
    slots: Vec<u32>,
    /// The slots whose origin is not zero, in order of feature, so that sums over them are repeatable.
    pub shifted: Vec<usize>,
    /// For a narrow model, copies of each slot's origin and limit, side by side for vector loops.
    origins: Vec<f64>,
    limits: Vec<f64>,
    least_limit: f64,
    intercept: bool,
}

/// A row with each column's origin subtracted, and with the intercept's 1. It is indexed by slot.
#[derive(Clone, Debug, Default)]
pub struct Centred {
    slots: Vec<usize>,
    values: Vec<f64>,
    sparse: bool,
}

impl Centred {
    pub fn row(&self) -> Row<'_> {
        Row { indices: self.sparse.then_some(&self.slots), values: &self.values, offset: 0.0 }
    }

    fn push(&mut self, slot: usize, value: f64) {
        self.slots.push(slot);
        self.values.push(value);
    }

    fn retain(&mut self, keeps: impl Fn(usize, f64) -> bool) {
        let mut count = 0;
        for at in 0..self.slots.len() {
            self.slots[count] = self.slots[at];
            self.values[count] = self.values[at];
            count += usize::from(keeps(self.slots[at], self.values[at]));
        }
        self.slots.truncate(count);
        self.values.truncate(count);
    }

    pub fn reserve(&mut self, n_slots: usize) {
        kernel::reserve(&mut self.slots, n_slots);
        kernel::reserve(&mut self.values, n_slots);
    }
}

impl KnownColumns {
    pub fn new(layout: Layout) -> Self {
        let n_features = if is_narrow(layout) { layout.width } else { 0 };
        let columns = (0..n_features).map(|feature| Column { feature, ..Column::default() });
        Self::with_columns(layout, columns)
    }

    /// Takes the columns of slots 1, 2 and so on. Their features are below the layout's width.
    pub fn with_columns(layout: Layout, columns: impl Iterator<Item = Column>) -> Self {
        let intercept = Column { scale: 1.0, limit: 1.0, ..Column::default() };
        let by_slot: Vec<Column> = core::iter::once(intercept).chain(columns).collect();
        let mut slots = kernel::zeroed(if is_narrow(layout) { 0 } else { layout.width });
        for (slot, column) in by_slot.iter().enumerate().skip(1).filter(|_| !is_narrow(layout)) {
            slots[column.feature] = slot as u32;
        }
        let mut columns = Self {
            by_slot,
            slots,
            shifted: Vec::new(),
            origins: Vec::new(),
            limits: Vec::new(),
            least_limit: f64::MAX,
            intercept: layout.intercept,
        };
        columns.update(0..columns.len());
        columns
    }

    pub fn len(&self) -> usize {
        self.by_slot.len()
    }

    /// The slot of a feature that has occurred.
    pub fn slot_of(&self, feature: usize) -> usize {
        self.slots.get(feature).map_or(feature + 1, |&slot| slot as usize)
    }

    /// Takes note of the `new_values` that [`inspect`](Self::inspect) found, and empties the list.
    pub fn note_values(&mut self, new_values: &mut Vec<(usize, f64)>) {
        for (slot, distance) in new_values.drain(..) {
            self.by_slot[slot].note_value(distance);
        }
    }

    /// Admits a column if it has varied.
    pub fn admit(&mut self, slot: usize) {
        let column = &mut self.by_slot[slot];
        if !column.is_admitted() && column.scale > 0.0 {
            // Its first values do not show what is wild.
            column.limit = f64::MAX;
        }
    }

    /// Admits every column that has varied.
    pub fn admit_all(&mut self) {
        (0..self.len()).for_each(|slot| self.admit(slot));
        self.copy_narrow_columns();
    }

    /// No admitted column, apart from the intercept, has a lower limit.
    pub fn least_limit(&self) -> f64 {
        self.least_limit
    }

    fn copy_narrow_columns(&mut self) {
        let Self { by_slot, slots, origins, limits, .. } = self;
        if slots.is_empty() {
            origins.clear();
            origins.extend(by_slot.iter().map(|column| column.origin));
            limits.clear();
            limits.extend(by_slot.iter().map(|column| column.limit));
        }
    }

    /// Takes note of new origins and limits. The changed slots and the shifted ones are all among
    /// `candidates`.
    pub fn update(&mut self, candidates: impl Iterator<Item = usize>) {
        self.copy_narrow_columns();
        let Self { by_slot, shifted, least_limit, .. } = self;
        shifted.clear();
        for slot in candidates.filter(|&slot| slot > 0) {
            let column = &by_slot[slot];
            if column.is_admitted() {
                *least_limit = least_limit.min(column.limit);
            }
            if column.origin != 0.0 {
                shifted.push(slot);
            }
        }
        shifted.sort_unstable_by_key(|&slot| by_slot[slot].feature);
    }

    /// Makes room for every slot. Memory that is not written to costs nothing.
    pub fn reserve(&mut self, n_slots: usize) {
        kernel::reserve(&mut self.by_slot, n_slots);
        kernel::reserve(&mut self.shifted, n_slots);
    }

    /// Starts fetching the slots of `later` features, and shows `visit` those that come `soon`.
    #[inline]
    pub fn prefetch(&self, soon: &[usize], later: &[usize], visit: impl Fn(usize)) {
        soon.iter()
            .filter_map(|&feature| self.slots.get(feature))
            .for_each(|&slot| visit(slot as usize));
        later.iter().for_each(|&feature| kernel::prefetch(&self.slots[..], feature));
    }

    /// The slot of a feature. In a wide model, it gets one if it has none yet.
    #[inline]
    pub fn add_slot(&mut self, feature: usize) -> usize {
        if self.slots.get(feature) == Some(&0) {
            self.slots[feature] = self.by_slot.len() as u32;
            self.by_slot.push(Column { feature, ..Column::default() });
        }
        self.slot_of(feature)
    }

    /// [`centre`](Self::centre) for a wide model. A feature that occurs for the first time gets a slot.
    #[inline]
    pub fn add_slots_and_centre<T: Real>(&mut self, x: Row<T>, out: &mut Centred) {
        self.look_up(x, out);
        for at in 0..out.slots.len() {
            if out.slots[at] == 0 && out.values[at].abs() > LEAST_VALUE {
                out.slots[at] = self.add_slot(x.indices.map_or(at, |features| features[at]));
            }
        }
        self.subtract_origins(x, out);
    }

    /// Writes `x` to `out`. Features that have no slot are left out.
    pub fn centre<T: Real>(&self, x: Row<T>, out: &mut Centred) {
        if !self.slots.is_empty() {
            self.look_up(x, out);
            return self.subtract_origins(x, out);
        }
        out.sparse = false;
        out.values.resize(self.len(), 0.0);
        self.centre_narrow(x, &mut out.values);
    }

    /// Centres up to 32 rows of a narrow model, into padded rows. Bit `i` of the result says whether
    /// row `i` has only ordinary values.
    #[inline(always)]
    pub fn centre_block<T: Real>(&self, block: Batch<T>, out: &mut [f64]) -> u32 {
        let pitch = kernel::padded(self.len());
        let rows = out.chunks_mut(pitch).take(block.len());
        let Matrix::Dense { values, .. } = block.matrix else {
            let centre = |(at, out): (usize, &mut [f64])| {
                u32::from(self.centre_narrow(block.row(at), &mut out[..self.len()])) << at
            };
            return rows.enumerate().map(centre).sum();
        };
        rows.for_each(|row| row[0] = f64::from(self.intercept));
        let bounds = [&self.origins[1..], &self.limits[1..]];
        kernel::centre_rows((values, block.rows), bounds, (&mut out[1..], pitch))
    }

    /// Centres one row of a narrow model. Returns whether it has only ordinary values.
    #[inline(always)]
    fn centre_narrow<T: Real>(&self, x: Row<T>, out: &mut [f64]) -> bool {
        out[0] = f64::from(self.intercept);
        // A sparse row that stores every value is laid out as a dense one is.
        let Some(features) = x.indices.filter(|features| features.len() + 1 < out.len()) else {
            let bounds = [&self.origins[1..], &self.limits[1..]];
            return kernel::centre_rows((x.values, Rows::first(1)), bounds, (&mut out[1..], 0))
                == 1;
        };
        out[1..].fill(0.0);
        self.shifted.iter().for_each(|&slot| out[slot] = -self.origins[slot]);
        features
            .iter()
            .zip(x.values)
            .for_each(|(feature, value)| out[feature + 1] += value.widen());
        let is_within = |slot: usize| out[slot].abs() <= self.limits[slot];
        self.shifted.iter().all(|&slot| is_within(slot))
            && features.iter().all(|feature| is_within(feature + 1))
    }

    /// Whether a narrow model's dense row has only ordinary values.
    #[inline]
    pub fn is_within_limits<T: Real>(&self, x: &[T]) -> bool {
        let columns = self.origins[1..].iter().zip(&self.limits[1..]);
        x.iter().zip(columns).fold(true, |all, (value, (origin, limit))| {
            all & ((value.widen() - origin).abs() <= *limit)
        })
    }

    /// Copies a wide row, with each feature's slot or 0.
    #[inline]
    fn look_up<T: Real>(&self, x: Row<T>, out: &mut Centred) {
        out.sparse = true;
        out.values.clear();
        out.values.extend(x.values.iter().map(|value| value.widen()));
        out.slots.clear();
        match x.indices {
            Some(features) => {
                out.slots.extend(features.iter().map(|&feature| self.slots[feature] as usize))
            }
            None => out.slots.extend(self.slots.iter().map(|&slot| slot as usize)),
        }
    }

    #[inline]
    fn subtract_origins<T: Real>(&self, x: Row<T>, out: &mut Centred) {
        for &slot in &self.shifted {
            let Column { feature, origin, .. } = self.by_slot[slot];
            match x.indices.map_or(Ok(feature), |features| features.binary_search(&feature)) {
                Ok(at) => out.values[at] -= origin,
                Err(_) => out.push(slot, -origin),
            }
        }
        let counts = |slot: usize, value: f64| (slot > 0) & (value.abs() > LEAST_VALUE);
        let entries = out.slots.iter().zip(&out.values);
        if !entries.fold(true, |all, (&slot, &value)| all & counts(slot, value)) {
            out.retain(counts);
        }
        if self.intercept {
            out.push(0, 1.0);
        }
    }

    /// Returns whether a centred row has a wild value. Its values in columns that have not been
    /// admitted go to `new_values`, as slots with distances.
    pub fn inspect(&self, x: Row, new_values: &mut Vec<(usize, f64)>) -> bool {
        x.iter().fold(false, |is_wild, (slot, value)| {
            is_wild | self.inspect_value(slot, value, new_values)
        })
    }

    /// [`inspect`](Self::inspect) for one value.
    #[inline]
    pub fn inspect_value(
        &self,
        slot: usize,
        value: f64,
        new_values: &mut Vec<(usize, f64)>,
    ) -> bool {
        let column = &self.by_slot[slot];
        let distance = value.abs();
        let is_beyond = distance > column.limit && differs(distance, column.origin);
        if is_beyond && !column.is_admitted() {
            new_values.push((slot, distance));
        }
        is_beyond && column.is_admitted()
    }
}
