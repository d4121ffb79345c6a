//! Holding rows out for validation.

use super::buffer::RowBuffer;
use super::dataset::Dataset;
use crate::error::{self, Error, Result};
use crate::kernel::{Real, Rows};
use crate::numeric::shuffle::{generator, mix, shuffle};
use crate::portable::*;

impl<T: Real> Dataset<'_, T> {
    /// Copies the rows at random into `(training, validation)`, each in its original order.
    ///
    /// ```
    /// let (data, _) = talweg::synthetic::regression(100, 3, 0)?;
    /// let (training, validation) = data.split(0.2, 7)?;
    /// assert_eq!((training.n_rows(), validation.n_rows()), (80, 20));
    /// # Ok::<(), talweg::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the share is not between 0 and 1, or either part would be empty.
    pub fn split(
        &self,
        validation_share: f64,
        seed: u64,
    ) -> Result<(Dataset<'static, T>, Dataset<'static, T>)> {
        self.split_by(validation_share, seed, |_| 0)
    }

    /// Like [`split`](Self::split), but treats each target value as a class, and holds out the same
    /// share of every class. Every class keeps at least one row for training. With several targets,
    /// each combination is a class.
    pub fn split_stratified(
        &self,
        validation_share: f64,
        seed: u64,
    ) -> Result<(Dataset<'static, T>, Dataset<'static, T>)> {
        // Adding zero makes one class of 0 and −0.
        let add = |class: u64, target: &f64| mix(class) ^ (target + 0.0).to_bits();
        let batch = self.batch_in_place();
        self.split_by(validation_share, seed, |row| batch.targets_of(row).iter().fold(0, add))
    }

    fn split_by(
        &self,
        validation_share: f64,
        seed: u64,
        class: impl Fn(usize) -> u64,
    ) -> Result<(Dataset<'static, T>, Dataset<'static, T>)> {
        error::fraction("the validation share", validation_share)?;
        let mut order: Vec<usize> = (0..self.n_rows()).collect();
        shuffle(&mut order, &mut generator(seed, 0));
        order.sort_by_key(|&row| class(row));
        let mut validation = Vec::new();
        let mut training = Vec::new();
        for rows in order.chunk_by(|&a, &b| class(a) == class(b)) {
            // Rounding the running total keeps the whole share right.
            let due = (validation_share * (validation.len() + training.len() + rows.len()) as f64)
                .round() as usize;
            let most = (validation_share * rows.len() as f64).ceil() as usize;
            let (held, kept) =
                rows.split_at(due.saturating_sub(validation.len()).min(most).min(rows.len() - 1));
            validation.extend(held);
            training.extend(kept);
        }
        let expected = "a share that leaves both parts a row";
        error::setting("the validation share", validation_share, !validation.is_empty(), expected)?;

        let copy = |rows: &mut [usize]| {
            rows.sort_unstable();
            let mut buffer = RowBuffer::new(self.n_features());
            buffer.extend(self.batch_in_place().with_rows(Rows::listed(rows)));
            buffer.into_dataset().ok_or(Error::Empty)
        };
        Ok((copy(&mut training)?, copy(&mut validation)?))
    }
}
