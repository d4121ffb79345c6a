//! Damping the few batches whose gradient is far longer than that of any other.
//!
//! One wild row would swell the running squares for thousands of updates, and the step size for good.
//! A recent mean is no yardstick, as rare classes and rare large targets also give long gradients. So a
//! batch is compared with the longest gradients of the whole run. If such
//! gradients come often, they belong to the data and are not damped.

use crate::data::Batch;
use crate::kernel::{self, Real};
use crate::numeric::shuffle::mix;
use crate::portable::*;

/// This many batches may be wild. The next longest gradient is the yardstick.
const MAX_WILD: usize = 3;
/// This many norms are kept, so that the yardstick is their median.
const KEPT: usize = 2 * MAX_WILD + 1;
/// A gradient is wild if it is this many times as long as the yardstick.
const WILD: f64 = 5.0;
/// The first batches are only measured, since one of them alone might be wild.
const MEASURED_FIRST: usize = 2;

/// A feature is wild if it is this many times larger than those of all but a few other rows.
const WILD_FEATURE: f64 = 30.0;

/// What an epoch has shown so far.
#[derive(Clone, Debug, Default)]
pub struct EpochRows {
    /// It does not depend on the order of the rows.
    checksum: u64,
    /// For the few rows that have the largest features, those features' sizes in falling order.
    largest: [f64; MAX_WILD + 1],
    least_norm: Option<f64>,
}

impl EpochRows {
    pub fn add_rows<T: Real>(&mut self, rows: Batch<T>) {
        for at in 0..rows.len() {
            let size = kernel::largest(rows.row(at).values);
            self.checksum =
                self.checksum.wrapping_add(mix(mix(rows.target(at).to_bits()) ^ size.to_bits()));
            if size > self.largest[MAX_WILD] {
                self.largest[MAX_WILD] = size;
                self.largest.sort_unstable_by(|a, b| b.total_cmp(a));
            }
        }
    }

    pub fn has_wild_feature(&self) -> bool {
        self.largest[0] > WILD_FEATURE * self.largest[MAX_WILD]
    }

    pub fn add_norm(&mut self, norm: f64) {
        self.least_norm = Some(norm.min(self.least_norm.unwrap_or(f64::MAX)));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Screen {
    /// The largest norms so far, in falling order.
    pub largest: Vec<f64>,
    /// A checksum of the last epoch's rows.
    pub last_checksum: u64,
    pub damped_rows: u64,
    /// Whether the last epoch had a wild gradient, or a wild feature.
    pub has_wild_row: bool,
}

impl Screen {
    pub fn yardstick(&self) -> f64 {
        self.largest.get(self.largest.len() / 2).copied().unwrap_or(0.0)
    }

    /// Takes note of the gradient of a batch of `rows` rows, and returns the factor to scale it by. It
    /// gives `None` if the batch should make no update.
    pub fn admit(&mut self, norm: f64, rows: usize) -> Option<f64> {
        if norm == 0.0 {
            return Some(1.0);
        }
        let is_ready = self.largest.len() >= MEASURED_FIRST;
        // A NaN counts as the largest number, which stays a yardstick that admits everything.
        let norm = norm.min(f64::MAX);
        self.largest.insert(self.largest.partition_point(|&other| other > norm), norm);
        self.largest.truncate(KEPT);
        let limit = WILD * self.yardstick();
        // The first batch can be judged only once there is a second.
        let judged = if is_ready { norm } else { self.largest[0] };
        if judged <= limit {
            return is_ready.then_some(1.0);
        }
        self.has_wild_row = true;
        self.damped_rows += rows as u64;
        // The square makes a gradient count less, the wilder it is.
        Some((limit / norm).powi(2)).filter(|&factor| is_ready && factor > 0.0 && norm < f64::MAX)
    }

    pub fn end_epoch(&mut self, epoch: EpochRows) {
        // A network's units may all be off for a wild feature, and come on only after its batch.
        self.has_wild_row |= epoch.has_wild_feature();
        // If these were the same rows again, so were the wild ones, which must not add up to something
        // common. No wild row explains the shortest gradient, so the yardstick may grow to that.
        if core::mem::replace(&mut self.last_checksum, epoch.checksum) == epoch.checksum {
            let yardstick = self.yardstick().max(epoch.least_norm.unwrap_or(0.0));
            self.largest.fill(yardstick);
        }
    }
}
