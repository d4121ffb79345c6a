//! Features from text and named fields, without a vocabulary.

use super::MAX_FEATURES;
use super::features::Features;
use super::row::Row;
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::numeric::shuffle::mix;
use crate::portable::*;

/// The crosses are held in place, so that a hasher stays `Copy`.
const MAX_CROSSES: usize = 32;
/// The offset basis of 64-bit FNV-1a.
const FNV_START: u64 = 0xcbf2_9ce4_8422_2325;
/// The multiplier of 64-bit FNV-1a.
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// Turns words or categories into sparse features by hashing them, so no vocabulary is kept.
///
/// A token adds +1 or −1 to one of `2^bits` columns. The signs make collisions cancel on average.
/// The hash will never change, so saved models stay valid. It is 64-bit FNV-1a of the token's
/// bytes, followed by the SplitMix64 finaliser. The low bits give the column, and a set top bit
/// gives −1. A hasher can be saved as the notes of a checkpoint.
///
/// ```
/// use talweg::FeatureHasher;
/// use talweg::prelude::*;
///
/// let hasher = FeatureHasher::new(16)?;
/// let texts = ["win money now", "lunch at noon", "win a prize", "see you at noon"];
/// let x = hasher.counts::<f64, _>(texts.map(str::split_whitespace))?;
/// let model =
///     talweg::fit(&Dataset::new(x, &[1.0, 0.0, 1.0, 0.0])?, LogisticLoss.with_l2(0.01))?;
///
/// assert_eq!(model.predict_labels(hasher.counts([["win", "big"]])?)?, [1]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureHasher {
    pub(crate) bits: u32,
    /// Pairs of hashed names, the lower first.
    crosses: [[u64; 2]; MAX_CROSSES],
    n_crosses: usize,
}

/// One named value of a record, for [`FeatureHasher::row`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<T = f64> {
    name: u64,
    token: u64,
    value: T,
}

impl<T: Real> Field<T> {
    /// The token `name=level`. A name may come several times, as for the words of a text.
    pub fn category(name: impl AsRef<[u8]>, level: impl AsRef<[u8]>) -> Self {
        let name = fnv(FNV_START, name.as_ref());
        Self { name, token: fnv(fnv(name, b"="), level.as_ref()), value: T::one() }
    }

    /// The token `name`, with a value.
    pub fn number(name: impl AsRef<[u8]>, value: T) -> Self {
        let name = fnv(FNV_START, name.as_ref());
        Self { name, token: name, value }
    }
}

/// Memory for [`FeatureHasher::row`], which grows to the longest record and is then reused.
#[derive(Clone, Debug, Default)]
pub struct HashedRow<T = f64> {
    fields: Vec<Field<T>>,
    entries: Vec<(usize, T)>,
    indices: Vec<usize>,
    values: Vec<T>,
}

fn fnv(start: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(start, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME))
}

impl FeatureHasher {
    /// A hasher with `2^bits` columns. 18 to 22 bits suit most text.
    ///
    /// # Errors
    /// Unless `bits` is from 1 to 26.
    pub fn new(bits: u32) -> Result<Self> {
        let valid = (1..=MAX_FEATURES.ilog2()).contains(&bits);
        error::setting("the number of hash bits", bits.into(), valid, "from 1 to 26")?;
        Ok(Self { bits, crosses: Default::default(), n_crosses: 0 })
    }

    /// Adds a feature for each pair of [fields](Field) with these two names. Its value is the
    /// product of their values. Its hash is the finaliser of `a ^ finaliser(b)`, where `a ≤ b` are
    /// the FNV hashes of the two tokens.
    ///
    /// # Errors
    /// If that would make more than 32 crosses.
    pub fn with_cross(self, first: impl AsRef<[u8]>, second: impl AsRef<[u8]>) -> Result<Self> {
        self.with_hashed_cross([first.as_ref(), second.as_ref()].map(|name| fnv(FNV_START, name)))
    }

    pub(crate) fn with_hashed_cross(mut self, [a, b]: [u64; 2]) -> Result<Self> {
        if !self.crosses().contains(&[a.min(b), a.max(b)]) {
            let count = self.n_crosses + 1;
            error::setting(
                "the number of crosses",
                count as f64,
                count <= MAX_CROSSES,
                "at most 32",
            )?;
            self.crosses[count - 1] = [a.min(b), a.max(b)];
            self.n_crosses = count;
        }
        Ok(self)
    }

    pub(crate) fn crosses(&self) -> &[[u64; 2]] {
        &self.crosses[..self.n_crosses]
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        1 << self.bits
    }

    /// One record as a row, with its crosses. It allocates only to grow `memory`.
    ///
    /// ```
    /// use talweg::prelude::*;
    /// use talweg::{FeatureHasher, Field, HashedRow};
    ///
    /// let hasher = FeatureHasher::new(18)?.with_cross("site", "ad")?;
    /// let mut model = LinearModel::new(hasher.n_features());
    /// let mut memory = HashedRow::default();
    /// let record = [
    ///     Field::category("site", "news"),
    ///     Field::category("ad", "shoes"),
    ///     Field::number("bid", 0.4),
    /// ];
    /// Online::new().step(&mut model, hasher.row(&mut memory, record)?, 1.0, &LogisticLoss)?;
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a value is not finite.
    pub fn row<'a, T: Real>(
        &self,
        memory: &'a mut HashedRow<T>,
        fields: impl IntoIterator<Item = Field<T>>,
    ) -> Result<Row<'a, T>> {
        let row = self.hash(memory, fields);
        row.check(0, self.n_features()).map(|()| row)
    }

    /// One row per record, with its crosses.
    ///
    /// # Errors
    /// If a value is not finite.
    pub fn records<T: Real>(
        &self,
        records: impl IntoIterator<Item = impl IntoIterator<Item = Field<T>>>,
    ) -> Result<Features<'static, T>> {
        let mut row_starts = vec![0];
        let mut indices = Vec::new();
        let mut values = Vec::new();
        let mut memory = HashedRow::default();
        for record in records {
            self.hash(&mut memory, record);
            indices.extend_from_slice(&memory.indices);
            values.extend_from_slice(&memory.values);
            row_starts.push(indices.len());
        }
        Features::from_csr(row_starts, indices, values, self.n_features())
    }

    /// One row per list of tokens. For a category, use a token such as `"colour=red"`.
    pub fn counts<T: Real, W: AsRef<[u8]>>(
        &self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = W>>,
    ) -> Result<Features<'static, T>> {
        self.values(rows.into_iter().map(|row| row.into_iter().map(|token| (token, T::one()))))
    }

    /// One row per list of `(name, value)` pairs, for numbers alongside tokens.
    ///
    /// # Errors
    /// If a value is not finite.
    pub fn values<T: Real, W: AsRef<[u8]>>(
        &self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = (W, T)>>,
    ) -> Result<Features<'static, T>> {
        self.records(
            rows.into_iter()
                .map(|row| row.into_iter().map(|(name, value)| Field::number(name, value))),
        )
    }

    fn hash<'a, T: Real>(
        &self,
        memory: &'a mut HashedRow<T>,
        record: impl IntoIterator<Item = Field<T>>,
    ) -> Row<'a, T> {
        let HashedRow { fields, entries, indices, values } = memory;
        let entry = |token: u64, value: T| {
            (
                mix(token) as usize & (self.n_features() - 1),
                if mix(token) >> 63 == 0 { value } else { -value },
            )
        };
        fields.clear();
        fields.extend(record);
        entries.clear();
        entries.extend(fields.iter().map(|field| entry(field.token, field.value)));
        for &[first, second] in self.crosses() {
            for (at, a) in fields.iter().enumerate().filter(|(_, field)| field.name == first) {
                // A name that is crossed with itself gives each pair once.
                let others = fields[if first == second { at } else { 0 }..]
                    .iter()
                    .filter(|field| field.name == second);
                entries.extend(others.map(|b| {
                    entry(a.token.min(b.token) ^ mix(a.token.max(b.token)), a.value * b.value)
                }));
            }
        }
        entries.sort_unstable_by_key(|&(index, _)| index);
        indices.clear();
        values.clear();
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            indices.push(same[0].0);
            values.push(same.iter().map(|&(_, value)| value).sum());
        }
        Row { indices: Some(indices), values, offset: 0.0 }
    }
}
