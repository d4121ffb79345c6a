//! Features from text, without a vocabulary.

use super::MAX_FEATURES;
use super::features::Features;
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::shuffle::mix;

/// Turns words or categories into sparse features by hashing them, so no vocabulary is kept.
///
/// A token adds ±1 to one of `2^bits` columns. The signs make collisions cancel on average. The
/// hash is fixed for good, so saved models stay valid: it is 64-bit FNV-1a of the token's bytes,
/// then the SplitMix64 finaliser; the low bits are the column and the top bit means minus.
///
/// ```
/// use talweg::FeatureHasher;
/// use talweg::prelude::*;
///
/// let hasher = FeatureHasher::new(16)?;
/// let texts = ["win money now", "lunch at noon", "win a prize", "see you at noon"];
/// let x = hasher.counts::<f64, _>(texts.map(str::split_whitespace))?;
/// let model = talweg::fit(&Dataset::new(x, &[1.0, 0.0, 1.0, 0.0])?, LogisticLoss.with_l2(0.01))?;
///
/// assert_eq!(model.predict_labels(hasher.counts([["win", "big"]])?)?, [1]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureHasher {
    bits: u32,
}

impl FeatureHasher {
    /// A hasher with `2^bits` columns. 18 to 22 bits suit most text.
    ///
    /// # Errors
    /// Unless `bits` is from 1 to 26.
    pub fn new(bits: u32) -> Result<Self> {
        let valid = (1..=MAX_FEATURES.ilog2()).contains(&bits);
        error::setting("the number of hash bits", bits.into(), valid, "from 1 to 26")?;
        Ok(Self { bits })
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        1 << self.bits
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
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        let mut entries = Vec::new();
        for row in rows {
            entries.clear();
            entries.extend(row.into_iter().map(|(name, value)| self.entry(name.as_ref(), value)));
            entries.sort_by_key(|&(index, _)| index);
            for same in entries.chunk_by(|a, b| a.0 == b.0) {
                indices.push(same[0].0);
                values.push(same.iter().map(|&(_, value)| value).sum());
            }
            offsets.push(indices.len());
        }
        Features::from_csr(offsets, indices, values, self.n_features())
    }

    fn entry<T: Real>(&self, name: &[u8], value: T) -> (usize, T) {
        let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = mix(name.iter().fold(0xcbf2_9ce4_8422_2325, step));
        (hash as usize & (self.n_features() - 1), if hash >> 63 == 0 { value } else { -value })
    }
}
