//! What the benchmarks measure against.

use talweg::Loss;

/// The squared loss as a user would write it, with only the two required methods.
pub struct DownstreamSquared;

impl Loss for DownstreamSquared {
    fn value(&self, prediction: f64, target: f64) -> f64 {
        0.5 * (prediction - target) * (prediction - target)
    }

    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        prediction - target
    }
}

/// Reads every value once, as fast as one core can: the limit for any pass over the data.
pub fn read_once(values: &[f64]) -> f64 {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let (groups, rest) = values.as_chunks::<32>();
            let mut sums = [0.0; 32];
            for group in groups {
                sums.iter_mut().zip(group).for_each(|(sum, value)| *sum += value);
            }
            sums.iter().chain(rest).sum()
        },
    )
}
