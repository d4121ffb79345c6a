//! The mean and the variance of each column.

use super::source::{Source, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::portable::*;

/// A standard deviation below this fraction of the mean is rounding, so the column is constant.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// Weighted moments over the rows of all workers. A sparse row counts with its zeros.
pub(crate) struct ColumnMoments {
    pub means: Vec<f64>,
    /// The population variances. That of a constant column is exactly zero.
    pub variances: Vec<f64>,
    /// Whether every row stores a value in the column, so that centring it adds no non-zeros.
    pub is_always_stored: Vec<bool>,
}

impl ColumnMoments {
    /// Takes two passes. The second measures from the means of the first, so that a large mean does
    /// not cancel the digits of the variance (Chan, Golub and LeVeque, 1983).
    pub fn measure<T: Real>(data: &dyn Source<T>) -> Result<Self> {
        /// The sums take four numbers for each column, and the moments of the two passes take five.
        const NUMBERS_PER_COLUMN: usize = 9;
        crate::error::has_memory(NUMBERS_PER_COLUMN, data.n_features())?;
        let rough = Self::around(data, &vec![0.0; data.n_features()])?;
        Self::around(data, &rough.means)
    }

    /// The standard deviation of a column, or 1 if it is constant. It is safe to divide by.
    pub fn scale(&self, column: usize) -> f64 {
        if self.variances[column] == 0.0 { 1.0 } else { self.variances[column].sqrt() }
    }

    /// The moments, from one pass that sums each value's distance from its column's `origin`.
    fn around<T: Real>(data: &dyn Source<T>, origin: &[f64]) -> Result<Self> {
        let width = origin.len();
        let mut sums = vec![0.0; 4 * width + 4];
        let (distances, rest) = sums.split_at_mut(width);
        let (squares, rest) = rest.split_at_mut(width);
        // Each pair is a number of rows and their weight. `stored` counts only sparse rows.
        let [stored @ .., dense, all] = rest.as_chunks_mut::<2>().0 else { unreachable!() };
        let count = |pair: &mut [f64; 2], weight: f64| *pair = [pair[0] + 1.0, pair[1] + weight];
        scan_numbered(data, width, |chunk, _| {
            let batch = chunk.batch();
            for position in batch.present() {
                let row = batch.row(position);
                let weight = batch.weight(position);
                count(all, weight);
                if row.indices.is_none() {
                    count(dense, weight);
                    add_dense_row(row.values, weight, origin, distances, squares);
                    continue;
                }
                for (column, value) in row.iter() {
                    let distance = value.widen() - origin[column];
                    distances[column] += weight * distance;
                    squares[column] += weight * distance * distance;
                    count(&mut stored[column], weight);
                }
            }
            Ok(())
        })?;
        data.all_reduce(&mut sums)?;
        Self::from_sums(&sums, origin)
    }

    /// `sums` has the layout that [`around`](Self::around) gives it.
    fn from_sums(sums: &[f64], origin: &[f64]) -> Result<Self> {
        let (distances, rest) = sums.split_at(origin.len());
        let (squares, rest) = rest.split_at(origin.len());
        let [stored @ .., dense, [rows, weight]] = rest.as_chunks::<2>().0 else { unreachable!() };
        if *rows == 0.0 {
            return Err(Error::Empty);
        }
        let mut moments = Self { means: vec![], variances: vec![], is_always_stored: vec![] };
        for (column, origin) in origin.iter().enumerate() {
            let is_always_stored = dense[0] + stored[column][0] == *rows;
            // A row that stores nothing here lies at minus the origin.
            let zeros = if is_always_stored { 0.0 } else { weight - dense[1] - stored[column][1] };
            let shift = (distances[column] - zeros * origin) / weight;
            let variance = (squares[column] + zeros * origin * origin) / weight - shift * shift;
            let mean = origin + shift;
            let is_constant = variance <= (ROUNDING * mean).powi(2) && variance.is_finite();
            moments.means.push(mean);
            moments.variances.push(if is_constant { 0.0 } else { variance });
            moments.is_always_stored.push(is_always_stored);
        }
        Ok(moments)
    }
}

fn add_dense_row<T: Real>(
    values: &[T],
    weight: f64,
    origin: &[f64],
    distances: &mut [f64],
    squares: &mut [f64],
) {
    let columns = values.iter().zip(origin).zip(distances.iter_mut().zip(squares));
    kernel::vectorized(
        #[inline(always)]
        || {
            for ((value, origin), (distance_sum, square_sum)) in columns {
                let distance = value.widen() - origin;
                *distance_sum += weight * distance;
                *square_sum += weight * distance * distance;
            }
        },
    );
}
