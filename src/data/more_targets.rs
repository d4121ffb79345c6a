//! Reading some of a source's columns as further targets.

use alloc::borrow::ToOwned;

use super::buffer::RowBuffer;
use super::mapped::Mapped;
use super::row::Row;
use super::source::Source;
use crate::error::{self, Result};
use crate::kernel::Real;
use crate::portable::*;

/// Shows `source` with some of its feature `columns` as further targets of each row.
///
/// The readers of files give one target. This lets a stream, or a shard of one, serve a
/// [`VectorLoss`](crate::VectorLoss) that takes several. The new targets follow the old one, in the
/// order of `columns`, and the remaining features close up. Columns count from 0.
///
/// ```
/// use talweg::prelude::*;
///
/// // An age, a mark for censoring and a dose, with a time as the target.
/// let rows = Dataset::from_rows(&[61.0, 1.0, 0.5, 48.0, 0.0, 2.0], 3, &[12.0, 30.0])?;
/// let data = talweg::with_more_targets(&rows, &[1])?;
/// data.scan(&mut |chunk| {
///     assert_eq!((chunk.n_features(), chunk.targets()), (2, &[12.0, 1.0, 30.0, 0.0][..]));
///     Ok(())
/// })?;
/// # Ok::<(), talweg::Error>(())
/// ```
///
/// # Errors
/// If a column does not exist, or is named twice.
pub fn with_more_targets<'a, T: Real>(
    source: &'a dyn Source<T>,
    columns: &[usize],
) -> Result<impl Source<T> + use<'a, T>> {
    let width = source.n_features();
    for (at, &column) in columns.iter().enumerate() {
        let is_valid = column < width && !columns[..at].contains(&column);
        let expected = "below the number of features, and named once";
        error::setting("a column of targets", column as f64, is_valid, expected)?;
    }
    let columns = columns.to_vec();
    let n_features = width - columns.len();
    Mapped::of(source).map(n_features, move |chunk| {
        chunk.features.check_width(width)?;
        let batch = chunk.batch();
        let mut rows = RowBuffer::new(n_features);
        let (mut indices, mut values, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..batch.len() {
            let x = batch.row_with_offset(at);
            batch.targets_of(at).clone_into(&mut targets);
            targets.extend(columns.iter().map(|&column| x.get(column).widen()));
            indices.clear();
            values.clear();
            for (feature, value) in x.iter().filter(|(feature, _)| !columns.contains(feature)) {
                indices.push(feature - columns.iter().filter(|&&column| column < feature).count());
                values.push(value);
            }
            let kept = Row { indices: x.indices.map(|_| &indices[..]), values: &values, ..x };
            rows.push(kept, &targets, batch.weight(at));
        }
        Ok(rows.into_dataset().unwrap_or(chunk))
    })
}
