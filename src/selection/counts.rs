//! Noticing a short table whose weights are counts of rows. Folds and robust errors take each row as one
//! observation, and would be wrong on it.

use alloc::collections::BTreeSet;

use crate::data::Source;
use crate::error::Result;
use crate::kernel::Real;
use crate::numeric::shuffle::mix;

/// A short table has at most this many rows.
const SHORT_ROWS: f64 = 1000.0;
/// It also has at most this many rows for each of the model's weights.
const SHORT_ROWS_PER_WEIGHT: f64 = 20.0;
/// Whole weights look like counts if their mean is at least this.
const COUNTS_MEAN: f64 = 20.0;
/// This mean is enough if rows repeat their features, as a table of counts does for each outcome.
const COUNTS_MEAN_WITH_REPEATS: f64 = 3.0;

/// `data` has this many `rows` and this total `weight`, over all workers.
pub fn looks_like_counts<T: Real>(
    data: &dyn Source<T>,
    rows: f64,
    weight: f64,
    has_whole_weights: bool,
) -> Result<bool> {
    let is_short = rows <= SHORT_ROWS.min(SHORT_ROWS_PER_WEIGHT * (data.n_features() + 1) as f64);
    let mean = weight / rows;
    Ok(is_short
        && has_whole_weights
        && (mean >= COUNTS_MEAN || (mean >= COUNTS_MEAN_WITH_REPEATS && repeats_features(data)?)))
}

fn repeats_features<T: Real>(data: &dyn Source<T>) -> Result<bool> {
    let mut seen = BTreeSet::new();
    let mut repeats = [0.0];
    data.scan(&mut |chunk| {
        let batch = chunk.batch();
        for row in batch.present() {
            let add = |hash: u64, (feature, value): (usize, T)| {
                mix(mix(hash ^ feature as u64) ^ value.widen().to_bits())
            };
            repeats[0] += f64::from(!seen.insert(batch.row(row).iter().fold(0, add)));
        }
        Ok(())
    })?;
    data.all_reduce(&mut repeats).map(|()| repeats[0] > 0.0)
}
